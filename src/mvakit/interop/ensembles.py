"""What the importers of XGBoost, LightGBM and scikit-learn models share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32
from mvakit.errors import Error
from mvakit.expressions import quote
from mvakit.interop.categories import Categories, label
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.shifts import Shift
from mvakit.model.summary import provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import Link
from mvakit.predictors.trees.assemble import below


@contextmanager
def as_format_error(library: str) -> Iterator[None]:
    """Turn the exception from a missing or mistyped entry of a model file into an `Error`."""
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


def with_link(forest: Forest, function: Any) -> Predictor:
    """The forest followed by the named link function, or the forest alone for None."""
    return chain(forest, Link(function, forest.n_outputs)) if function else forest


def imported_model(
    predictor: Predictor,
    names: Sequence[str],
    categories: Categories,
    classes: Sequence[Any] = (),
    missing: tuple[float, ...] = (),
    offsets: Sequence[float] = (),
    **origin: str,
) -> Model:
    """Wrap an imported predictor in a `Model`.

    `categories` maps a column to its category values. The trees refer to a category by its position
    in that list. They see each column less its offset. Further keywords go into the model's
    provenance.
    """
    features = tuple(map(quote, names))
    if len(set(features)) != len(features) or len(features) != predictor.n_inputs:
        raise Error(f"The model does not name each of its {predictor.n_inputs} features once.")
    labels = {features[column]: tuple(map(label, known)) for column, known in categories.items()}
    shifts = {name: Shift(float(x)) for name, x in zip(features, offsets, strict=False) if x}
    if not len(classes) and predictor.n_outputs > 1:
        classes = range(predictor.n_outputs)
    return Model(
        Inputs(features, missing, categories=labels, shifts=shifts),
        (predictor,),
        "foreign",
        tuple(map(str, classes)),
        provenance=provenance(**origin),
    )


def ranges_of_codes(codes: Array) -> Float32:
    """The closed ranges, shape (n_ranges, 2), of the values that round down to these codes."""
    codes = np.unique(codes)
    if len(codes) and not 0 <= codes[0] <= codes[-1] < 2**24:
        raise ValueError("a category is out of range")
    lows, highs = np.setdiff1d(codes, codes + 1), np.setdiff1d(codes + 1, codes)
    return np.stack([lows.astype(np.float32), below(highs)], axis=1)
