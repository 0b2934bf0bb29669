"""The whole ONNX file: inputs, missing-value marks and fold routing around the predictors."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.extras import install_command, installed
from mvakit.interop.draft import Draft, NoRunner, id_in_words, takes_ids
from mvakit.interop.onnx.builder import Builder
from mvakit.interop.onnx.hashing import hashed_ids
from mvakit.interop.onnx.parts import routed, value_of
from mvakit.model.model import Model
from mvakit.predictors.flatten import Flatten
from mvakit.predictors.transforms import Interpolate
from mvakit.version import VERSION

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8


def draft_onnx(model: Model, path: Path) -> Draft:
    content = _proto(model).SerializeToString()
    given = f"'features' (float32, events by {model.inputs.width})"
    if takes_ids(model):
        given += f" and 'event_id' (int64: {id_in_words(model)})"
    notes = [f"The graph takes {given} and gives 'score'."]
    run = partial(run_graph, content)
    return Draft({path: content}, notes, "ONNX Runtime", run, 1e-5, takes_ids(model))


def _proto(model: Model) -> ModelProto:
    g = Builder(exact_sums=_has_steep_maps(model))
    scores = _scores(model, g)
    single = model.n_outputs == 1
    g.cast(g.columns(scores, 0) if single else scores, np.float32)
    g.nodes[-1].output[0] = "score"
    declare = helper.make_tensor_value_info
    inputs = [declare("features", TensorProto.FLOAT, ["events", model.inputs.width])]
    if takes_ids(model):
        inputs.append(declare("event_id", TensorProto.INT64, ["events"]))
    output = declare(
        "score", TensorProto.FLOAT, ["events"] if single else ["events", model.n_outputs]
    )
    used = {name for node in g.nodes for name in node.input}
    constants = [constant for constant in g.constants if constant.name in used]
    proto = helper.make_model(
        helper.make_graph(g.nodes, "mvakit_model", inputs, [output], constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="mvakit",
        producer_version=VERSION,
    )
    names = {
        "features": model.features,
        "classes": model.classes,
        "categories": model.inputs.categories,
        "shapes": model.inputs.shapes,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in names.items() if value})
    return proto


def _has_steep_maps(model: Model) -> bool:
    """A calibration or a decorrelation can magnify the last digit of a float32 many times."""
    return any(
        isinstance(part, Flatten) or (isinstance(part, Interpolate) and not part.rounded)
        for predictor in model.predictors
        for part in predictor.parts()
    )


def _scores(model: Model, g: Builder) -> str:
    x = g.cast("features")
    for mark in model.inputs.missing:
        x = g("Where", g("Equal", x, float(np.float32(mark))), np.nan, x)
    if len(model.predictors) == 1:
        return value_of(model.predictors[0], x, g)
    ids = "event_id" if takes_ids(model) else hashed_ids(model.fold_rule, x, g)
    return routed(model.predictors, g.cast(g("Mod", ids, len(model.predictors))), x, g)


def run_graph(content: bytes, x: Float32, ids: Int64) -> Float64:
    if not installed("onnxruntime"):
        raise NoRunner(f"ONNX Runtime is not installed ({install_command('onnxruntime')})")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    given = {"features": x, "event_id": ids}
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        scores = session.run(None, {item.name: given[item.name] for item in session.get_inputs()})
    except Exception as error:  # its exceptions share no other base
        raise Error(f"ONNX Runtime {onnxruntime.__version__} cannot run it: {error}") from None
    return scores[0].astype(np.float64)
