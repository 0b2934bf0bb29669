"""Choosing the range and the step with which each feature becomes an integer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import entropy

from mvakit.arrays import Array, Float64, Int64
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain, steps_of
from mvakit.predictors.fixed_point import Ports, bit_length
from mvakit.predictors.transforms import Fill, Scale
from mvakit.stats.weighted import quantiles

_SAMPLE_VALUES = 200_000
_SATURATED = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)  # shares of the values that an end may cut
_WASTED_BITS = 1.0  # a range may waste this much resolution on the tails
_JUDGED_BINS = 256
_BITS_FOR_CUTS, _WASTED_BITS_FOR_CUTS = 10, 2.0  # a cut on up to 11 bits takes two LUTs


def fit_ports(
    data: TrainingSet,
    bits: int,
    clock_mhz: float,
    groups: Sequence[Int64] = (),
    wasted_bits: float = _WASTED_BITS,
    margin: float = 0.0,
) -> Ports:
    """One port of at most `bits` for each column. A missing value gets the code of the median.

    The columns of each of the `groups`, such as the pixels of an image, share their scale. The
    range of a feature that is no whole number grows by the share `margin` at each end.
    """
    width = data.x.shape[1]
    offsets, steps, medians = np.zeros((3, width))
    highest = np.zeros(width, int)
    alone = np.setdiff1d(np.arange(width), np.concatenate([[], *groups]))
    for columns in (*groups, *alone[:, None]):
        rows = slice(None, None, -(-len(data) * len(columns) // _SAMPLE_VALUES))
        values = data.x[rows][:, columns].ravel().astype(float)
        weights = np.abs(data.w[rows]).repeat(len(columns))
        if (finite := np.isfinite(values)).any():
            values, weights = values[finite], weights[finite]
            low, high = _useful_range(values, weights, wasted_bits)
            whole = bool((values == np.floor(values)).all())
            extra = 0 if whole else margin * (high - low)
            low, high = low - extra, high + extra
            offsets[columns], steps[columns], highest[columns] = _grid(low, high, bits, whole)
            medians[columns] = quantiles(values, weights, 0.5)
    steps[steps == 0] = 1.0
    zeros = np.zeros(width, int)
    ports = Ports(
        width, np.arange(width, dtype=np.int32), offsets, steps, zeros, highest, zeros, clock_mhz
    )
    return replace(ports, missing=ports.score(medians[None])[0].astype(int))


def _useful_range(values: Float64, weights: Float64, wasted_bits: float) -> tuple[float, float]:
    """The range that cuts off least, among those that resolve the values about as well as any.

    Outliers and long tails would otherwise leave most events with the same few codes.
    """
    lows, highs = quantiles(values, weights, [_SATURATED, 1 - np.array(_SATURATED)])
    candidates = []
    for low, below in zip(lows, _SATURATED, strict=True):
        for high, above in zip(highs, _SATURATED, strict=True):
            if low < high:
                counts = np.histogram(values.clip(low, high), _JUDGED_BINS, weights=weights)[0]
                candidates.append((below + above, entropy(counts, base=2), low, high))
    enough = max((bits for _, bits, *_ in candidates), default=0) - wasted_bits
    good = [(low, high) for _, bits, low, high in sorted(candidates) if bits >= enough]
    return good[0] if good else (lows[0], lows[0])


def _grid(low: float, high: float, bits: int, whole: bool) -> tuple[float, float, int]:
    """The offset, step and highest code. Whole numbers need only a subtraction and a shift."""
    if not whole:
        return low, (high - low) / 2**bits, 2**bits - 1 if high > low else 0
    needed = int(bit_length(np.array(high - low)))
    return low, 2.0 ** max(needed - bits, 0), 2 ** min(needed, bits) - 1


def with_flags(ports: Ports, columns: Int64) -> Ports:
    """Append a port of one bit for each of these columns, which is 1 where it is missing."""
    zeros = np.zeros(len(columns), int)
    return replace(
        ports,
        columns=np.append(ports.columns, columns),
        offsets=np.append(ports.offsets, zeros),
        steps=np.append(ports.steps, zeros + 1),
        lowest=np.append(ports.lowest, zeros),
        highest=np.append(ports.highest, zeros),
        missing=np.append(ports.missing, zeros + 1),
    )


def ports_for_cuts(data: TrainingSet, clock_mhz: float) -> Ports:
    """Where a feature has missing values, they get a code of their own, 0, for a cut to find."""
    ports = fit_ports(data, _BITS_FOR_CUTS, clock_mhz, wasted_bits=_WASTED_BITS_FOR_CUTS)
    has_missing = np.isnan(data.x.min(axis=0))
    return replace(
        ports,
        offsets=ports.offsets - has_missing * ports.steps,
        lowest=has_missing,
        highest=ports.highest + has_missing,
        missing=np.where(has_missing, 0, ports.missing),
    )


def narrowed(ports: Ports, bits: Array) -> Ports:
    """The same ranges, with the lower bits of each code dropped."""
    dropped = ports.bits - bits
    codes = ports.lowest >> dropped, ports.highest >> dropped, ports.missing >> dropped
    steps = ports.steps * 2.0**dropped
    return Ports(ports.n_features, ports.columns, ports.offsets, steps, *codes, ports.clock_mhz)


def with_scaling_in_ports(predictor: Predictor) -> Predictor:
    """Let the ports do any scaling and filling that precedes them, so that they take features."""
    steps = list(steps_of(predictor))
    at = next((k for k, step in enumerate(steps) if isinstance(step, Ports)), 0)
    while at and isinstance(before := steps[at - 1], Scale | Fill):
        at -= 1
        steps[at : at + 2] = [_merged(before, steps[at + 1])]  # type: ignore[arg-type]
    return chain(*steps)


def _merged(before: Scale | Fill, ports: Ports) -> Ports:
    if isinstance(before, Scale):
        centre, factor = before.centre[ports.columns], before.factor[ports.columns]
        return replace(ports, offsets=centre + ports.offsets / factor, steps=ports.steps / factor)
    width = before.n_inputs
    present, absent = ports.score(before.score(np.repeat([[0.0], [np.nan]], width, axis=1)))
    is_flag = ports.columns >= width
    return replace(
        ports,
        n_features=width,
        columns=np.append(np.arange(width), before.flagged)[ports.columns].astype(int),
        lowest=np.where(is_flag, present, ports.lowest).astype(int),
        highest=np.where(is_flag, present, ports.highest).astype(int),
        missing=absent.astype(int),
    )
