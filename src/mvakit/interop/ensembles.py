"""What the importers of XGBoost, LightGBM and scikit-learn models share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32
from mvakit.errors import Error
from mvakit.expressions import quote
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.summary import provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import Link
from mvakit.predictors.trees.assemble import below


@contextmanager
def reading(library: str) -> Iterator[None]:
    """Whatever a missing or mistyped entry of the file raises becomes an `Error`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Error:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else str(e)
        raise Error(
            f"This is not a whole {library} model ({cause[:200]}). Save it again with save_model."
        ) from None


def linked(forest: Forest, function: Any) -> Predictor:
    return chain(forest, Link(function, forest.n_outputs)) if function else forest


def foreign_model(
    predictor: Predictor,
    names: Sequence[str],
    categories: Mapping[int, Sequence[Any]],
    classes: Sequence[Any] = (),
    **facts: Any,
) -> Model:
    """`categories` has, by column, the values that the trees know by their positions."""
    features = tuple(map(quote, names))
    if len(set(features)) != len(features) or len(features) != predictor.n_inputs:
        raise Error(f"The model does not name each of its {predictor.n_inputs} features once.")
    coded = {features[column]: tuple(map(_label, known)) for column, known in categories.items()}
    if not len(classes) and predictor.n_outputs > 1:
        classes = range(predictor.n_outputs)
    return Model(
        Inputs(features, categories=coded),
        (predictor,),
        "foreign",
        tuple(map(str, classes)),
        provenance=provenance(**facts),
    )


def whole_number_ranges(codes: Array) -> Float32:
    """The lowest and highest value of each stretch that rounds down to one of these codes."""
    codes = np.unique(codes)
    if len(codes) and not 0 <= codes[0] <= codes[-1] < 2**24:
        raise ValueError("a category is out of range")
    lows, highs = np.setdiff1d(codes, codes + 1), np.setdiff1d(codes + 1, codes)
    return np.stack([lows.astype(np.float32), below(highs)], axis=1)


def _label(value: Any) -> str:
    """A category as `Expression.labels` writes it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
