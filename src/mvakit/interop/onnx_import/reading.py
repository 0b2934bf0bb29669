"""From an ONNX file to a model that holds all its weights, and gives only tensors."""

from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from mvakit import limits
from mvakit.errors import Error
from mvakit.interop.files import read_model_bytes, weights_file
from mvakit.predictors.imported_graph import check_content, contents

_OLDEST_OPSET = 9  # which has all the operators that are put around the graph
_OLDEST_IR = 4  # from which on a constant need not be an input


def read_graph(content: bytes, path: Path) -> Any:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise Error("This is not a whole ONNX model. Copy or export it again.")
    _take_in_weights(model, path)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        check_content(model)
        model = _with_usable_version(model)
    except (RuntimeError, onnx.checker.ValidationError, onnx.version_converter.ConvertError) as e:
        raise Error(f"This ONNX model cannot be used ({e}). Export it again.") from None
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return model


def _take_in_weights(model: Any, path: Path) -> None:
    """PyTorch writes the weights of NAME to NAME.data. A model can point to no other file."""
    outside = [tensor for tensor in contents(model, "TensorProto") if tensor.external_data]
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in outside]
    if not outside:
        return
    own = weights_file(path)
    for name in (place.get("location", "") for place in places):
        if name != own.name or own.is_symlink():
            raise Error(
                f"Its weights are in {name!r:.200}, but a model may read no other file than a "
                f"plain {own.name!r} beside it. If you trust it, join the files in Python:\n"
                f"    import onnx; onnx.save(onnx.load({str(path)!r}), 'whole.onnx')"
            )
    if not own.is_file():
        raise Error(f"Its weights are in {own.name!r}, which is not beside it. Copy that too.")
    weights, total = read_model_bytes(own), 0
    for tensor, place in zip(outside, places, strict=True):
        try:
            start = int(place.get("offset", 0))
            stop = start + int(place["length"]) if "length" in place else len(weights)
        except ValueError:
            start = stop = -1
        if not 0 <= start <= stop <= len(weights):
            raise Error(f"{own.name!r} does not hold all its weights. Copy both files again.")
        total += stop - start
        limits.MODEL_TEXT_BYTES.check(total, "The file")
        tensor.raw_data = weights[start:stop]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _with_usable_version(model: Any) -> Any:
    versions = {
        "" if opset.domain == "ai.onnx" else opset.domain: opset.version
        for opset in model.opset_import
        if opset.domain in ("", "ai.onnx", "ai.onnx.ml")
    }
    if all(node.domain == "ai.onnx.ml" for node in model.graph.node):
        versions[""] = _OLDEST_OPSET
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*item) for item in versions.items())
    if versions.get("", _OLDEST_OPSET) < _OLDEST_OPSET:
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    model.ir_version = max(model.ir_version, _OLDEST_IR)
    return model


def take_out_classes(model: Any) -> list[str]:
    """The classes of a classifier of scikit-learn or CatBoost, if the graph is one.

    Both end in a ZipMap, which makes a dict of each event's probabilities. That is removed.
    """
    nodes = model.graph.node
    maps = [node for node in nodes if node.op_type == "ZipMap"]
    naming = maps or [node for node in nodes if str(node.op_type).endswith("Classifier")]
    choices = {
        tuple(text.decode(errors="replace") for text in item.strings) or tuple(map(str, item.ints))
        for node in naming
        for item in node.attribute
        if item.name in ("classlabels_strings", "classlabels_ints", "classlabels_int64s")
    }
    for node in maps:
        node.op_type, node.domain = "Identity", ""
        del node.attribute[:]
    mapped = {name for node in maps for name in node.output}
    for node in nodes:
        if node.op_type == "Identity" and mapped.intersection(node.input):
            mapped.update(node.output)
    for value in (*model.graph.output, *model.graph.value_info):
        if value.name in mapped:
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    return list(choices.pop()) if len(choices) == 1 else []
