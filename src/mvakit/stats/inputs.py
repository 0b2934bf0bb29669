"""Checks on the arrays and options that users pass to the statistics."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error
from mvakit.runtime.memory import as_indices


class Scored(NamedTuple):
    """Scored signal and background events. Each class has a positive total; no weight is zero."""

    signal: Bool
    score: Float64
    weight: Float64

    def take(self, rows: Any) -> "Scored":
        rows = as_indices(rows)
        return Scored(self.signal[rows], self.score[rows], self.weight[rows])


def checked_numbers(name: str, given: Any, size: int | None = None) -> Float64:
    """An array with one number for each event."""
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} must hold numbers: {error}.") from None
    if values.ndim != 1 or size not in (None, len(values)):
        events = "event" if size is None else f"of the {size} events"
        raise Error(f"{name} has the shape {values.shape}. Give one number for each {events}.")
    return values


def checked_weights(name: str, given: Any, size: int | None) -> Float64:
    """Finite weights, which are all 1 if none are given."""
    if given is None and size is not None:
        return np.ones(size)
    values = checked_numbers(name, given, size)
    if bad := np.sum(~np.isfinite(values)):
        raise Error(f"{name} is NaN or infinite for {bad} events. Give those a finite weight.")
    return values


def checked_groups(name: str, given: Any, weight: Float64) -> Int64 | None:
    """Ids or names as numbers from 0, for the rows whose weight is not zero."""
    if given is None:
        return None
    values = np.asarray(given)
    if values.shape != weight.shape:
        raise Error(
            f"{name} has the shape {values.shape}. Give one value for each of the "
            f"{len(weight)} rows."
        )
    values = values[weight != 0]
    if values.dtype.kind == "f":
        check_no_nan(name, values)
    try:
        return np.unique(values, return_inverse=True)[1]
    except TypeError:
        raise Error(f"{name} must hold only numbers or only text, with none missing.") from None


def scored_groups(name: str, given: Any, y: Any, weight: Any) -> Int64 | None:
    """`checked_groups` for the rows that `scored` keeps."""
    if given is None:
        return None
    return checked_groups(name, given, checked_weights("weight", weight, len(y)))


def check_no_nan(name: str, values: Float64) -> None:
    if bad := np.isnan(values).sum():
        raise Error(f"{name} is NaN for {bad} events. Leave those out, or give them a value.")


def check_positive_total(name: str, weight: Float64) -> None:
    if not len(weight):
        raise Error(f"There are no events in {name}, or all have the weight zero.")
    if not (total := weight.sum()) > 0:
        raise Error(f"The weights of {name} sum to {total:.6g}, but the total must be positive.")


def scored(y: Any, score: Any, weight: Any, name: str = "score") -> Scored:
    """Check the user's arrays, and drop the events of weight zero."""
    label = checked_numbers("y", y)
    if len(other := label[(label != 0) & (label != 1)]):
        raise Error(f"y holds {other[0]:g}. Give 1 or true for signal, 0 or false for background.")
    events = Scored(
        label == 1,
        checked_numbers(name, score, len(label)),
        checked_weights("weight", weight, len(label)),
    )
    if not (nonzero := events.weight != 0).all():
        events = events.take(nonzero)
    check_no_nan(name, events.score)
    check_positive_total("the signal", events.weight.compress(events.signal))
    check_positive_total("the background", events.weight.compress(~events.signal))
    return events


def check_between(
    name: str, value: Any, low: float, high: float = np.inf, include_low: bool = False
) -> None:
    """Raise an error unless low < value < high, or value == low with `include_low`."""
    given: Any = value  # not converted to float, which a huge integer would overflow
    if not (isinstance(value, Real) and (low < given < high or (include_low and given == low))):
        lower = f"of at least {low:g}" if include_low else f"above {low:g}"
        upper = f" and below {high:g}" if high < np.inf else ""
        raise Error(f"{name} cannot be {value!r}. Give a number {lower}{upper}.")
