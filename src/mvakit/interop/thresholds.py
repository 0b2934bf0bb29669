"""Round the cuts of trees that compare in float64, so that values on a cut stay on their side.

mvakit's features are float32. The cut `x <= 0.1` passes the float64 value 0.1, but not the float32
nearest to it, which is larger. For the one float32 value that a cut rounds to, the side must
therefore be chosen by what that value was before rounding.
"""

import numpy as np

from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import Error

_ROUNDING_NOISE = 1e-14  # relative; what computing a midpoint in float64 can be off by
_AS_ZERO = 2e-35  # LightGBM's cuts on either side of zero lie within this
_NEGLIGIBLE, _TOLERABLE = 1e-4, 1e-3  # shares of the events that may go the other way at some cut


def between_values(cuts: Float64) -> Float64:
    """Cuts that lie halfway between two values of the training.

    Rounded inputs can still land on one, as 0.2 does between 0.1 and 0.3. The float32 value then
    stands for the short decimal that it prints as.
    """
    rounded = _nearest(cuts)
    decimal = rounded.astype(str).astype(np.float64)
    with np.errstate(invalid="ignore"):
        tie = np.isfinite(decimal) & (abs(decimal - cuts) <= _ROUNDING_NOISE * abs(decimal))
    return np.where(tie, np.where(decimal <= cuts, rounded, np.nextafter(rounded, -np.inf)), cuts)


def bin_edges(edges: Float64) -> Float64:
    """The edges of one feature's bins in scikit-learn's histogram boosting.

    They are midpoints if the feature takes few values. Otherwise they are quantiles, and so mostly
    values that events have, which must stay in the bin below.
    """
    if 2 * _from_float32(edges).sum() > len(edges):
        return between_values(edges)
    # Where most edges end in 5, as 0.15 does, the others are midpoints across an empty value.
    halves = np.char.endswith(np.char.rstrip(_nearest(edges).astype(str), "0."), "5")
    spans_a_gap = ~halves & (2 * halves.sum() > len(edges))
    return np.where(spans_a_gap, between_values(edges), _nearest(edges))


def offset_for(name: str, cuts: Float64, others: Float64, may_shift: bool = True) -> float:
    """What to subtract from a feature, such as a time stamp, so that float32 resolves its cuts.

    `others` are further values that show how its events are spread, such as the lowest and highest.
    """
    cuts, points = _distinct(cuts), _distinct(np.r_[cuts, others])
    if (share := _share_misled(cuts[~_from_float32(cuts)], points)) <= _NEGLIGIBLE:
        return 0.0
    low, centre, high = np.quantile(cuts, [0.25, 0.5, 0.75], method="nearest")
    offset = round(float(centre), -int(np.log10(high - low or 1)))
    if may_shift and (remaining := _share_misled(cuts - offset, points - offset)) < share:
        share = remaining
    else:
        offset = 0.0
    if share > _TOLERABLE:
        raise Error(
            f"The model cuts on {name!r} more finely than float32, in which mvakit holds features, "
            "and no offset mends that. Split the feature in two, such as the night and the time "
            "within it, and train again."
        )
    return offset


def less_offsets(cuts: Float64, offsets: Float64) -> Float64:
    """The cuts on features from which these offsets are subtracted before rounding."""
    rounded = _nearest(cuts - offsets)
    decimal = np.where(abs(cuts) < _AS_ZERO, 0, np.strings.mod("%.13g", cuts).astype(np.float64))
    with np.errstate(invalid="ignore"):
        just_above = (decimal > cuts) & (decimal - cuts <= 4 * np.spacing(abs(cuts)) + _AS_ZERO)
    return np.where(just_above, np.nextafter(rounded, -np.inf), rounded)


def _from_float32(cuts: Float64) -> Bool:
    """Whether each is a float32 value or the mean of two. A large one may as well be an integer."""
    with np.errstate(invalid="ignore"):
        steps = cuts / np.spacing(abs(_nearest(cuts))) * 8
        return (abs(steps - steps.round()) < 1e-6) & (abs(cuts) <= 2**24)


def _distinct(values: Float64) -> Float64:
    values = values[abs(values) < np.finfo(np.float32).max]
    return np.unique(np.where(abs(values) < _AS_ZERO, 0, values))


def _share_misled(cuts: Float64, points: Float64) -> float:
    """Roughly the share of events that rounding takes across a cut, if each gap holds as many."""
    gaps = np.r_[np.inf, np.diff(points), np.inf] if len(points) > 1 else np.ones(2)
    places = np.searchsorted(points, cuts)
    with np.errstate(divide="ignore"):
        blurred = np.spacing(abs(_nearest(cuts))) / 4 / np.minimum(gaps[places], gaps[places + 1])
    return float(np.minimum(blurred, 1).sum() / max(len(points), 1))


def _nearest(cuts: Float64) -> Array:
    with np.errstate(over="ignore"):
        return cuts.astype(np.float32)
