"""The examples that a forecast learns from, and the blocks of time in which it is tested."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mvakit import limits
from mvakit.analysis.data.columns import GIVEN_TARGET, OFFSET, TIME, EventColumn
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.data.time_blocks import TRAINED_ON, TimeBlocks, edges_at
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error
from mvakit.model.history import History, Steps, as_steps, windows

SERIES = EventColumn("series", "name")
PERSISTENCE = EventColumn("persistence", spectator="hidden")  # the last known value
SHOWN_TIME = EventColumn("time", spectator="hidden")
_FIRST_TRAINING = 0.5  # the share of the examples that are never tested
_GUESSED_ON, _MOST_GUESSED = 0.4, 5000  # the earliest share, on which the first guess is chosen
_MEMORIES = 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0  # what a value counts, over the next one
_CLEARLY = 0.9  # of the squared error of persistence
_FEWEST_EXAMPLES, _FEWEST_TO_TRAIN = 60, 20
# The errors of forecasts within a horizon of each other are correlated.
_HORIZONS_A_STRETCH, _FEWEST_STRETCHES, _MOST_STRETCHES = 5, 5, 40


def series_of(events: Dataset) -> Array:
    return events.columns.get(SERIES, np.zeros(len(events), np.int64))


def as_examples(rows: Dataset, history: History, findings: Findings) -> Dataset:
    """One for each step that can be forecast. `y` is its difference from the first guess."""
    features = rows.inputs.features
    limits.FEATURES.check(len(features) * history.length, "The history of all features")
    target, values = features.index(history.target), rows.x.astype(np.float64)
    values[:, target] = rows.y
    steps = as_steps(history, rows.columns[TIME], series_of(rows), values, target)
    wanted = steps.number + history.horizon
    answers = np.searchsorted(steps.number, wanted).clip(max=len(wanted) - 1)
    ends = np.flatnonzero(steps.has_history & (steps.number[answers] == wanted))
    if len(ends) < _FEWEST_EXAMPLES:
        raise Error(
            f"Only {len(ends)} of the {len(wanted):,} steps have {history.length} steps of history "
            f"and a value {history.horizon} later, but a forecast needs {_FEWEST_EXAMPLES}. Lower "
            "`history` or `horizon`, or supply more."
        )
    findings.note(_describe_steps(steps, history))
    answers = answers[ends]
    last, answer = steps.values[ends, target], steps.values[answers, target]
    x, time = windows(steps, ends, history.length, target), steps.time[answers]
    examples = rows.take(steps.row[answers])
    window = x[:, target * history.length : (target + 1) * history.length]
    early = np.flatnonzero((time <= np.quantile(time, _GUESSED_ON)) & (examples.weight != 0))
    early = thinned(early, _MOST_GUESSED)
    shares = _best_guess(window[early], (answer - last)[early], history.horizon)
    history = replace(history, guess=shares)
    guess = last + history.guessed_change(window)
    inputs = replace(
        rows.inputs,
        shapes=dict.fromkeys(features, (history.length,)),
        shifts={name: s for name, s in rows.inputs.shifts.items() if name != history.target},
        history=history,
    )
    columns = {TIME: time, SHOWN_TIME: time, PERSISTENCE: last, OFFSET: guess, GIVEN_TARGET: answer}
    return replace(
        examples, inputs=inputs, x=x, y=answer - guess, columns=examples.columns | columns
    )


def _best_guess(window: Float32, change: Float64, horizon: int) -> tuple[float, ...]:
    """The simple guess that does best on these examples, if it clearly beats persistence."""
    by_step = np.ascontiguousarray(window.T[:-1], np.float64)
    best, least = np.empty(0), _CLEARLY * np.square(change).sum()
    for shares in _simple_guesses(window.shape[1], horizon):
        shares = (shares / shares.sum())[:-1]
        used = np.flatnonzero(shares)
        loss = np.square(change - np.einsum("j,ji->i", shares[used], by_step[used])).sum()
        if loss < least:
            best, least = shares, loss
    return tuple(best.tolist())


def _simple_guesses(length: int, horizon: int) -> Iterator[Array]:
    """What each step of a window counts in smoothings, and in one or all earlier seasons."""
    age = np.arange(length)[::-1]
    yield from (memory**age for memory in _MEMORIES)
    for season in range(horizon, length + horizon):
        yield age + horizon == season
    for season in range(2, length // 2 + 1):
        yield (age + horizon) % season == 0


def _describe_steps(steps: Steps, history: History) -> str:
    within = steps.series[1:] == steps.series[:-1]
    gaps = np.count_nonzero(np.diff(steps.number)[within] > 1)
    said = f"There are {len(steps.time):,} steps of {history.step:.6g} in {history.time}"
    if history.series:
        said += f", in {np.count_nonzero(~within) + 1:,} series"
    if history.is_binned:
        said += ", each with the mean of its rows"
    if not gaps:
        return f"{said}."
    return (
        f"{said}, and {gaps:,} gap(s). In the history a missing step repeats the last known "
        "values, and no forecast is made from it or for it."
    )


def later_blocks(examples: Dataset, history: History, n_folds: int) -> TimeBlocks:
    """Each fold learns from what was known when its first forecast was made.

    A last fold, which is not tested, learns from everything. It becomes the model.
    """
    rising = np.sort(examples.columns[TIME][examples.weight != 0])
    shares = _FIRST_TRAINING + (1 - _FIRST_TRAINING) * np.arange(n_folds) / n_folds
    edges = edges_at(rising, shares)
    until = edges - (history.horizon - 1) * history.step
    if len(edges) < n_folds or np.searchsorted(rising, until[0]) < _FEWEST_TO_TRAIN:
        raise Error(
            f"The series are too short to test a horizon of {history.horizon} in {n_folds} blocks "
            "of time. Lower `horizon` or `folds`, or supply more."
        )
    tested = rising[rising > edges[0]]
    n_horizons = len(np.unique(tested)) // (_HORIZONS_A_STRETCH * history.horizon)
    count = int(np.clip(n_horizons, _FEWEST_STRETCHES, _MOST_STRETCHES))
    # Those that are only trained on have stretches too, for the checks of the first fold.
    stretches = edges_at(rising[rising < edges[0]], np.arange(1, count) / count)
    stretches = np.r_[stretches, edges[0], edges_at(tested, np.arange(1, count) / count)]
    return TimeBlocks(
        history.time,
        tuple(edges.tolist()),
        (*until.tolist(), np.inf),
        (np.inf,) * (n_folds + 1),
        TRAINED_ON,
        tuple(stretches.tolist()),
    )
