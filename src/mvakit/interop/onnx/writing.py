"""The whole ONNX file: inputs, missing-value marks and fold routing around the predictors."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.expressions.marks import as_stored
from mvakit.extras import install_command, installed
from mvakit.interop.draft import CannotRunExport, ExportDraft, describe_event_id, needs_event_id
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.interop.onnx.hashing import add_feature_hash
from mvakit.interop.onnx.predictors import add_predictor, add_routing
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.imported_graph import contents
from mvakit.predictors.transforms import Interpolate
from mvakit.version import VERSION


def draft_onnx(model: Model, path: Path) -> ExportDraft:
    content = _model_proto(model).SerializeToString()
    number = "float64" if model.inputs.shifts else "float32"
    inputs = f"'features' ({number}, events by {model.inputs.width})"
    if needs_event_id(model):
        inputs += f" and 'event_id' (int64: {describe_event_id(model)})"
    notes = [f"The graph takes {inputs} and gives 'score'."]
    if model.inputs.definitions or model.inputs.collections or model.inputs.rows:
        notes.append(
            "ONNX cannot hold named columns, `rows` or `collections`. The file's metadata lists "
            "them, and your code must compute the features from them."
        )
    run = partial(run_graph, content)
    draft = ExportDraft({path: content}, notes, "ONNX Runtime", run, 1e-5, needs_event_id(model))
    return _taking_raw_values(draft, model.inputs) if model.inputs.shifts else draft


def _taking_raw_values(draft: ExportDraft, inputs: Inputs) -> ExportDraft:
    """Probe events are as predictors see them, but the graph shifts its features itself."""
    offsets, factors = inputs.column_shifts

    def raw(x: Float32) -> Any:
        return np.where(np.isnan(inputs.marks_to_nan(x)), x, x / factors + offsets)

    def rounded(x: Float32) -> Float32:
        """The raw values hold fewer digits near the offset than float32 does near zero."""
        shifted = ((raw(x) - offsets) * factors).astype(np.float32)
        return np.where(np.isnan(inputs.marks_to_nan(x)), x, shifted)

    return replace(draft, run=lambda x, ids: draft.run(raw(x), ids), adapt_probes=rounded)


def _model_proto(model: Model) -> ModelProto:
    g = GraphBuilder(exact_sums=_needs_exact_sums(model))
    scores = _scores(model, g)
    one_output = model.n_outputs == 1
    g.cast(g.columns(scores, 0) if one_output else scores, np.float32)
    g.nodes[-1].output[0] = "score"
    declare = helper.make_tensor_value_info
    number = TensorProto.DOUBLE if model.inputs.shifts else TensorProto.FLOAT
    inputs = [declare("features", number, ["events", model.inputs.width])]
    if needs_event_id(model):
        inputs.append(declare("event_id", TensorProto.INT64, ["events"]))
    output = declare(
        "score", TensorProto.FLOAT, ["events"] if one_output else ["events", model.n_outputs]
    )
    nodes = (inner for node in g.nodes for inner in contents(node, "NodeProto"))
    used = {name for node in nodes for name in node.input}
    constants = [constant for constant in g.constants if constant.name in used]
    proto = helper.make_model(
        helper.make_graph(g.nodes, "mvakit_model", inputs, [output], constants),
        ir_version=g.ir_version,
        opset_imports=[helper.make_opsetid(*opset) for opset in g.opsets.items()],
        producer_name="mvakit",
        producer_version=VERSION,
    )
    metadata = {
        "features": model.features,
        "classes": model.classes,
        "categories": model.inputs.categories,
        "shapes": model.inputs.shapes,
        "definitions": model.inputs.definitions,
        "rows": model.inputs.rows,
        "collections": {name: asdict(kind) for name, kind in model.inputs.collections.items()},
        "without_marks": model.inputs.without_marks,
        "outputs": model.suffixes,
    }
    helper.set_model_props(
        proto, {key: json.dumps(value) for key, value in metadata.items() if value}
    )
    return proto


def _needs_exact_sums(model: Model) -> bool:
    """Whether a calibration or decorrelation could magnify the rounding of a float32 score."""
    return any(
        isinstance(part, Decorrelate) or (isinstance(part, Interpolate) and not part.rounded)
        for predictor in model.predictors
        for part in predictor.parts()
    )


def _scores(model: Model, g: GraphBuilder) -> str:
    x = g.cast("features")
    for mark in as_stored(model.inputs.missing):
        x = g("Where", g("Equal", x, np.where(model.inputs.takes_marks, mark, np.nan)), np.nan, x)
    if model.inputs.shifts:
        offsets, factors = model.inputs.column_shifts
        x = g.cast(g.cast(g("Mul", g("Sub", x, offsets), factors), np.float32))
    if len(model.predictors) == 1:
        return add_predictor(model.predictors[0], x, g)
    ids = "event_id" if needs_event_id(model) else add_feature_hash(model.fold_rule, x, g)
    return add_routing(model.predictors, g.cast(g("Mod", ids, len(model.predictors))), x, g)


def run_graph(content: bytes, x: Float32, ids: Int64) -> Float64:
    if not installed("onnxruntime"):
        raise CannotRunExport(f"ONNX Runtime is not installed ({install_command('onnxruntime')})")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    inputs = {"features": x, "event_id": ids}
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        scores = session.run(None, {item.name: inputs[item.name] for item in session.get_inputs()})
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise Error(f"ONNX Runtime {onnxruntime.__version__} cannot run it: {error}") from None
    return scores[0].astype(np.float64)
