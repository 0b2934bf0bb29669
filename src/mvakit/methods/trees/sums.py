"""What each event adds to a histogram, as integers, whose sums do not depend on their order.

An event has an even number of 64-bit lanes. Lane 0 holds its weight (in boosting, its hessian)
above a count of one. Then come its weighted targets: a gradient, a value, whether it is signal,
or one for each of more classes. Where effective sizes matter, its squared weight follows.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.jit import kernel

ROOM = 2.0**61  # no sum of absolute values may pass this


class Units(NamedTuple):
    """How to read the lanes."""

    count_bits: int
    weight: float
    target: float
    n_targets: int = 1
    square: float = 0.0  # 0 if there is no such lane

    def counts(self, sums: Int64) -> Int64:
        return sums[..., 0] & ((1 << self.count_bits) - 1)

    def weights(self, sums: Int64) -> Float64:
        return (sums[..., 0] >> self.count_bits) * self.weight

    def targets(self, sums: Int64) -> Float64:
        return sums[..., 1 : 1 + self.n_targets] * np.float64(self.target)


def units_for(n_events: int, most_weight: float, most_target: float) -> Units:
    """The finest units, powers of two, in which sums up to these sizes fit."""
    bits = n_events.bit_length()
    return Units(bits, _unit(most_weight) * 2.0**bits, _unit(most_target))


def weighted_terms(
    y: Array, w: Float64, repeats: Float64, n_classes: int, effective: bool
) -> tuple[Int64, Units]:
    """The lanes of events with classes, or with values if `n_classes` is 0."""
    size, squares = _sizes(w, repeats)
    units = units_for(len(w), size, size * (1 if n_classes else np.abs(y).max()))
    n_targets = n_classes if n_classes > 2 else 1
    units = units._replace(n_targets=n_targets, square=effective * _unit(squares))
    n_lanes = 1 + units.n_targets + effective
    terms = (np.zeros if n_lanes > 2 else np.empty)((len(w), n_lanes + n_lanes % 2), np.int64)
    _fill(terms, np.asarray(y, float), w, repeats, units)
    return terms, units


@kernel
def _sizes(w: Float64, repeats: Float64) -> tuple[float, float]:
    size = squares = 0.0
    for i in range(len(w)):
        size += abs(w[i]) * repeats[i]
        squares += w[i] * w[i] * repeats[i]
    return size, squares


@kernel
def _fill(terms: Int64, y: Array, w: Float64, repeats: Float64, units: Units) -> None:
    per_weight, ratio = 1 / units.weight, units.weight / units.target
    for i in range(len(w)):
        steps = np.copysign(np.ceil(abs(w[i]) * per_weight), w[i])  # no event vanishes
        drawn = steps * repeats[i]
        terms[i, 0] = (np.int64(drawn) << units.count_bits) + 1
        if units.n_targets == 1:
            terms[i, 1] = np.int64(drawn * ratio * y[i])
        else:
            terms[i, 1 + int(y[i])] = np.int64(drawn * ratio)
        if units.square:
            terms[i, 1 + units.n_targets] = np.int64(drawn * steps * units.weight**2 / units.square)


def _unit(most: float) -> float:
    return float(np.ldexp(1.0, np.frexp(most)[1])) / ROOM
