"""The inputs of an ONNX graph, and the features that fill them."""

from collections.abc import Iterable
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from mvakit import limits
from mvakit.errors import Error
from mvakit.expressions import parse, quote
from mvakit.model.inputs import Inputs
from mvakit.predictors.imported_graph import contents

_TYPES = {
    number: np.dtype(helper.tensor_dtype_to_np_dtype(number))
    for name, number in TensorProto.DataType.items()
    if name in ("FLOAT", "DOUBLE", "FLOAT16", "BOOL", "STRING")
    or name.removeprefix("U") in ("INT8", "INT16", "INT32", "INT64")
}
_MOST_UNDECIDED = 12  # inputs of which each may be one array or several numbers


class GraphInput(NamedTuple):
    name: str
    dtype: Any
    shape: tuple[int, ...]  # in one event

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_text(self) -> bool:
        return self.dtype.kind == "O"

    def __str__(self) -> str:
        return f"{self.name} ({'×'.join(map(str, self.shape)) or 1})"


class Signature(NamedTuple):
    inputs: list[GraphInput]
    fixed_batch: int  # the number of events that it takes, or 0 for any
    has_event_axis: bool  # without one, it takes one event
    words: tuple[str, ...]  # the texts that it knows

    @property
    def width(self) -> int:
        return sum(item.size for item in self.inputs)

    def shape_for(self, item: GraphInput, n_events: int) -> tuple[int, ...]:
        return (n_events, *item.shape) if self.has_event_axis else item.shape

    def __str__(self) -> str:
        return ", ".join(map(str, self.inputs))


def signature_of(model: Any, n_features: int | None) -> Signature:
    values = model.graph.input
    if not values:
        raise Error("The network has no input.")
    shapes = [_declared_shape(value) for value in values]
    if len(shapes) == 1 and shapes[0][1:] == [0] and n_features:
        shapes[0][1] = n_features
    firsts = {shape[0] if shape else -1 for shape in shapes}
    # Vectors of a fixed length are one event, and so are arrays that differ in their first axis.
    has_event_axis = firsts == {0} or (len(firsts) == 1 and max(map(len, shapes)) > 1)
    inputs = []
    for value, shape in zip(values, shapes, strict=True):
        if not all(shape[has_event_axis:]):
            raise Error(
                f"The input {value.name!r} has the shape {[size or 'any' for size in shape]}, but "
                "only the number of events may be free. Export the network with a fixed number of "
                "objects, and pad the lists to it."
            )
        dtype = _TYPES[value.type.tensor_type.elem_type]
        inputs.append(GraphInput(value.name, dtype, tuple(shape[has_event_axis:])))
    words = _known_words(model) if any(item.is_text for item in inputs) else ()
    signature = Signature(inputs, firsts.pop() if has_event_axis else 1, has_event_axis, words)
    limits.FEATURES.check(signature.width, "The network")
    limits.NETWORK_VALUES.check(signature.width * signature.fixed_batch, "Its batch")
    return signature


def _declared_shape(value: Any) -> list[int]:
    """With 0 for an axis of any length. An input that declares no shape is taken for a matrix."""
    tensor = value.type.tensor_type
    if tensor.elem_type not in _TYPES:
        raise Error(f"The input {value.name!r} is not an array of ordinary numbers or of text.")
    if not tensor.HasField("shape"):
        return [0, 0]
    return [max(size.dim_value, 0) for size in tensor.shape.dim]


def _known_words(model: Any) -> tuple[str, ...]:
    known = {
        text.decode(errors="replace")
        for item in contents(model, "AttributeProto")
        if item.name in ("cats_strings", "keys_strings")
        for text in item.strings
    }
    if not known:
        raise Error("The network takes text, but does not list its categories.")
    return tuple(sorted(known))


def checked_features(features: Any) -> tuple[str, ...]:
    is_list = isinstance(features, Iterable) and not isinstance(features, str | dict | set)
    texts = tuple(features) if is_list else ()
    if not texts or not all(isinstance(text, str) for text in texts):
        raise Error(f"features cannot be {features!r:.80}. Give a list of expressions.")
    seen = set()
    for text in texts:
        parse(text)
        if text in seen:
            raise Error(f"features: {text!r} is listed twice.")
        seen.add(text)
    return tuple(map(str, texts))


def default_features(model: Any, signature: Signature) -> tuple[str, ...]:
    """scikit-learn makes an input of each column of a DataFrame, and those keep their names."""
    inputs = signature.inputs
    if model.producer_name == "skl2onnx" and len(inputs) == signature.width > 1:
        return tuple(quote(item.name) for item in inputs)
    return tuple(f"x{j}" for j in range(signature.width))


def model_inputs(signature: Signature, features: tuple[str, ...]) -> Inputs:
    """The features fill the inputs in order, each with one value or with a whole input."""
    whole = _inputs_filled_whole(signature, len(features))
    categories: dict[str, tuple[str, ...]] = {}
    shapes, start = {}, 0
    for item in signature.inputs:
        names = features[start : start + (1 if item in whole else item.size)]
        start += len(names)
        if item in whole:
            shapes[names[0]] = item.shape
        if item.is_text:
            categories |= dict.fromkeys(names, signature.words)
    return Inputs(features, shapes=shapes, categories=categories)


def _inputs_filled_whole(signature: Signature, n_features: int) -> list[GraphInput]:
    arrays = [item for item in signature.inputs if item.size > 1 and not item.is_text]
    choices: Iterable[list[GraphInput]] = [[], arrays]
    if len(arrays) <= _MOST_UNDECIDED:
        choices = (
            [item for item, is_whole in zip(arrays, flags, strict=True) if is_whole]
            for flags in product((False, True), repeat=len(arrays))
        )
    fitting = [
        whole
        for whole in choices
        if signature.width - sum(item.size - 1 for item in whole) == n_features
    ]
    if len(fitting) == 1:
        return fitting[0]
    problem = "could fill them in several ways" if fitting else "do not fill them"
    raise Error(
        f"The network has the inputs {signature}, and {n_features} features {problem}. Give, in "
        f"that order, one for each of the {signature.width} values, or an array for a whole input."
    )
