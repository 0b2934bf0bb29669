"""From the rows of a series to the windows of its last values, on which a forecast rests.

Training and forecasting both use this module, so that they get exactly the same windows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import Error

_JITTER = 0.25  # of a step: months, or a clock that is read a little late
_UNEVEN_SHARE = 0.05  # of the intervals may be no whole number of steps
_ROUNDING = 1e-6  # of a step, so that a time on the edge of a bin falls into the later one
_BINNING = "To average the rows in bins of time, give their width as `step`."


@dataclass(frozen=True)
class History:
    """The expressions and numbers that make a model a forecast."""

    time: str
    target: str
    series: str  # empty if there is only one
    horizon: int  # in steps
    length: int  # of a window, in steps
    step: float  # in the unit of the time
    is_binned: bool  # whether the rows within a step are averaged
    # Methods learn the difference from a first guess. It is the last value, and these shares of
    # the differences of the earlier ones from it, oldest first.
    guess: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.horizon < 2**31 and 0 < self.length < 2**31 and 0 < self.step < np.inf):
            raise Error("The forecast's horizon, history and step must be positive.")
        if len(self.guess) >= self.length:
            raise Error("The forecast's first guess does not fit its history.")

    def guessed_change(self, window: Float32) -> Float64:
        """From the last value, for each of these windows of the target."""
        return np.einsum("ij,j->i", window[:, : len(self.guess)], np.array(self.guess, np.float64))

    @property
    def expressions(self) -> list[str]:
        return [self.time, self.target, *filter(None, [self.series])]


class Steps(NamedTuple):
    """The steps at which the target is known, series after series and in the order of time."""

    row: Int64  # each one's first row, among those that were given
    time: Float64
    series: Array
    number: Int64  # it counts missing steps too, and no window or horizon reaches another series
    has_history: Array  # whether a whole window lies within its series
    values: Float64  # steps by features


def in_order(time: Float64, series: Array, target: Float64) -> Int64:
    """The rows that have a target."""
    rows = np.flatnonzero(np.isfinite(target))
    return rows[np.lexsort((time[rows], series[rows]))]


def usual_step(time: Float64, series: Array) -> float:
    """The interval of rows that are `in_order` and have no gap between them."""
    intervals = np.diff(time)[series[1:] == series[:-1]]
    if (repeats := intervals == 0).any():
        raise Error(
            f"{repeats.sum():,} rows repeat the time of another. If there are several series, tell "
            f"them apart with `series`. {_BINNING}"
        )
    if not len(intervals):
        raise Error("No series has two rows with a target.")
    short = np.median(intervals[intervals < 1.5 * np.quantile(intervals, 0.1)])
    step = float(f"{np.mean(intervals[np.abs(intervals / short - 1) < 0.5]):.12g}")
    off = np.abs(intervals / step - np.maximum(np.rint(intervals / step), 1)) > _JITTER
    if off.mean() > _UNEVEN_SHARE:
        raise Error(
            f"The times are uneven: {off.mean():.0%} of the intervals are no whole multiple of "
            f"{step:.3g}, and the median is {np.median(intervals):.3g}. {_BINNING}"
        )
    return step


def as_steps(history: History, time: Float64, series: Array, values: Float64, target: int) -> Steps:
    """`values` are rows by features, and `target` is one of their columns."""
    row = in_order(time, series, values[:, target])
    time, series, values = time[row], series[row], values[row]
    if history.is_binned:
        time = np.floor(time / history.step + _ROUNDING) * history.step
        first = np.flatnonzero(np.r_[True, (np.diff(time) != 0) | (series[1:] != series[:-1])])
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            sums = np.add.reduceat(np.where(known, values, 0), first)
            values = sums / np.add.reduceat(known, first, dtype=np.int64)
        row, time, series = row[first], time[first], series[first]
    begins = np.r_[True, series[1:] != series[:-1]]
    apart = history.length + history.horizon  # further than that, distances do not matter
    jumps = np.clip(np.rint(np.diff(time, prepend=time[0]) / history.step), 1, apart)
    number = np.cumsum(np.where(begins, apart, jumps).astype(np.int64))
    since_beginning = number - number[begins][np.cumsum(begins) - 1]
    return Steps(row, time, series, number, since_beginning >= history.length - 1, values)


def windows(steps: Steps, ends: Int64, length: int, target: int) -> Float32:
    """For each of the steps `ends`, each feature's last values, oldest first.

    A missing step repeats the one before. The target's earlier values are given as differences
    from its last, so that what trees have learned holds at any level.
    """
    x = np.empty((len(ends), steps.values.shape[1], length), np.float32)
    last = steps.values[ends, target]
    with np.errstate(over="ignore"):
        for back in range(length):
            values = steps.values[np.searchsorted(steps.number, steps.number[ends] - back + 1) - 1]
            if back:
                values[:, target] -= last
            x[:, :, length - 1 - back] = values
    return x.reshape(len(ends), x.shape[1] * length)
