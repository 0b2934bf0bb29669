"""Folds that are blocks of time, with gaps between the events that train and those that test."""

from dataclasses import dataclass

import numpy as np

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.columns import TIME
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.neighbours import answers_memory, features_follow, middle_of
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error
from mvakit.expressions.substitution import as_operand

TRAINED_ON = -1  # the fold of events that are not tested
_GAP = 0.02  # of the events, on each side of a block
_FEWEST_STRETCHES, _MEMORIES_A_STRETCH = 40, 5


@dataclass(frozen=True)
class TimeBlocks:
    time: str
    edges: tuple[float, ...]  # between the blocks
    # Fold k trains on the events before `until[k]`, and on those from `again_from[k]` on.
    until: tuple[float, ...]
    again_from: tuple[float, ...]
    first_fold: int = 0  # that of the first block
    # Where neighbours are not independent, the events between two of these are one in every error.
    stretches: tuple[float, ...] = ()

    @property
    def n_tested(self) -> int:
        """The number of folds that have a block. A further one trains on everything."""
        return len(self.edges) + 1 + self.first_fold

    @property
    def fold_expression(self) -> str:
        return " + ".join(f"({as_operand(self.time)} >= {edge!r})" for edge in self.edges)

    def fold_of(self, events: Dataset) -> Int64:
        return np.searchsorted(self.edges, events.columns[TIME], side="right") + self.first_fold

    def stretch_of(self, events: Dataset) -> Int64:
        return np.searchsorted(self.stretches, events.columns[TIME], side="right")

    def may_train(self, events: Dataset, fold: int) -> Bool:
        time = events.columns[TIME]
        return (time < self.until[fold]) | (time >= self.again_from[fold])


def lateness(events: Dataset, rows: Int64, by_block: bool) -> Float64:
    """For each of these rows, the share of those of its class and block that come later.

    Validation takes the latest. Scattered among the others, they would reward learning by heart.
    """
    group = events.fold[rows] + 1 if by_block else np.zeros(len(rows), np.int64)
    if events.classes:
        group = group * len(events.classes) + events.y[rows]
    time, later = events.columns[TIME][rows], np.empty(len(rows))
    for members in (group == k for k in np.unique(group)):
        rising = np.sort(time[members])
        later[members] = 1 - (np.searchsorted(rising, time[members], "right") - 0.5) / len(rising)
    return later


def edges_at(rising: Float64, shares: Float64) -> Float64:
    """Times that have about these shares of the events before them. No event lies on one."""
    steps = np.flatnonzero(np.diff(rising)) + 1
    if not len(steps):
        return np.empty(0)
    nearest = np.searchsorted((steps[1:] + steps[:-1]) / 2, shares * len(rising))
    return np.unique((rising[steps[nearest] - 1] + rising[steps[nearest]]) / 2)


def plan_blocks(events: Dataset, settings: EventSettings, has_answer: bool) -> TimeBlocks:
    assert settings.time
    rows = events.rows_where(events.weight != 0)
    rows = rows[np.argsort(events.columns[TIME][rows], kind="stable")]
    rising, n_folds, split = events.columns[TIME][rows], settings.folds or 1, settings.split
    shares = np.array([1 - split.test]) if split else np.arange(1, n_folds) / n_folds
    if len(edges := edges_at(rising, shares)) < len(shares):
        raise Error(
            f"time: {settings.time} takes too few values for {len(shares) + 1} blocks of events. "
            "Give a finer time, or lower `folds`."
        )
    if settings.time_gap is None:
        # Rounding towards the edge keeps a coarse time, such as a night, from emptying a block.
        at, gap = np.searchsorted(rising, edges), round(_GAP * len(rising))
        before = np.nextafter(rising[np.maximum(at - gap - 1, 0)], np.inf)
        after = rising[np.minimum(at + gap, len(rising) - 1)]
    else:
        before, after = edges - settings.time_gap, edges + settings.time_gap
    stretches = _stretches(events, rows, split.test if split else 1.0) if has_answer else ()
    if split:
        until, again_from = before.tolist(), [np.inf]
    else:
        until, again_from = [-np.inf, *before.tolist()], [*after.tolist(), np.inf]
    first_fold = TRAINED_ON if split else 0
    parts = tuple(edges.tolist()), tuple(until), tuple(again_from)
    return TimeBlocks(settings.time, *parts, first_fold, stretches)


def _stretches(events: Dataset, rows: Int64, tested_share: float) -> tuple[float, ...]:
    """Runs of one label do not make events dependent, unless their features drift as well."""
    some = middle_of(rows)
    lag, memory = answers_memory(events, some)
    if not memory or (events.classes and not features_follow(events.x[some], events.y[some], lag)):
        return ()
    count = max(len(rows) / (_MEMORIES_A_STRETCH * memory), _FEWEST_STRETCHES / tested_share)
    shares = np.arange(1, round(count)) / round(count)
    return tuple(edges_at(events.columns[TIME][rows], shares).tolist())
