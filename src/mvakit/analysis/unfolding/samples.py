"""The parts that events play in an unfolding.

A simulated event without a true value is a *fake*, and one that is not reconstructed a *miss*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.data.columns import EXPOSURE, EventColumn
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.groups import event_numbers
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.unfolding.binning import Counts
from mvakit.analysis.unfolding.exposure import Prior
from mvakit.arrays import Bool, Float64, Int32, Int64
from mvakit.stats.events import select

# Only where some rows lack the target or all features: those that have both.
COMPLETE = EventColumn("complete", "condition", in_training=True)


@dataclass(frozen=True)
class Estimates:
    """Events on the scale on which the regressor learned."""

    true: Float64  # only known for simulated events
    value: Float64
    key: Float64  # what decides an event's cell: its estimate, unless a classifier does
    weight: Float64
    sample: Int32
    cluster: Int64 | None = None
    is_exact: bool = False  # whether they are the points of a grid, which have no statistical error

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Bool) -> "Estimates":
        true, value, key, weight = (a[rows] for a in (self.true, self.value, self.key, self.weight))
        cluster = select(self.cluster, rows)
        return Estimates(true, value, key, weight, self.sample[rows], cluster, self.is_exact)

    def scaled(self, samples: list[int], factor: float) -> "Estimates":
        return replace(
            self, weight=self.weight * np.where(np.isin(self.sample, samples), factor, 1)
        )

    def counts(self, index: Int64, size: int) -> Counts:
        counts = Counts.of(index, self.weight, size, self.cluster)
        return replace(counts, covariance=0 * counts.covariance) if self.is_exact else counts


@dataclass(frozen=True)
class Samples:
    """All but the first and `recorded` may be empty."""

    simulated: Estimates
    fakes: Estimates
    misses: Estimates
    recorded: Estimates
    background: Estimates
    prior: Prior | None = None  # where a flux is wanted: the one that `simulated` is weighted to


def split_samples(
    simulated: Dataset,
    recorded: Dataset,
    background: Dataset,
    estimate: Callable[[Dataset], Estimates],
    logarithmic: bool,
) -> Samples:
    needed = always_recorded(recorded)
    found, has_truth = estimate(simulated), ~np.isnan(simulated.y)
    seen = is_reconstructed(simulated, needed)
    complete, prior = found.take(seen & has_truth), None
    if EXPOSURE in simulated.columns:
        exposure = simulated.columns[EXPOSURE][seen & has_truth]
        prior = Prior.for_even_weights(complete.true, exposure, logarithmic, complete.weight.sum())
        complete = replace(complete, weight=prior.weights(complete.true, exposure))
    return Samples(
        complete,
        found.take(seen & ~has_truth),
        found.take(~seen & has_truth),
        estimate(recorded).take(is_reconstructed(recorded, needed)),
        estimate(background).take(is_reconstructed(background, needed)),
        prior,
    )


def always_recorded(recorded: Dataset) -> list[int]:
    """The columns of the features that no recorded event lacks, unless it lacks them all."""
    rows = recorded.grouped_rows or recorded
    some = has_features(rows)
    present = (name for name, values in rows.scalars().items() if not np.isnan(values[some]).any())
    return [rows.inputs.spans[name].start for name in present]


def has_features(rows: Dataset) -> Bool:
    return ~np.isnan(np.fmax.reduce(rows.x, axis=1))


def is_reconstructed(events: Dataset, needed: list[int]) -> Bool:
    """An event that lacks a `needed` feature is of a kind that the data do not hold."""
    rows = events.grouped_rows or events
    found = has_features(rows) & ~np.isnan(rows.x[:, needed]).any(axis=1)
    if rows is events:
        return found
    return (np.bincount(event_numbers(rows), found) > 0)[events.event_number]


def with_complete_events(run: TrainedAnalysis) -> TrainedAnalysis:
    """The run without its fakes and misses, for the checks of its regressors."""
    assert run.recorded is not None
    kept = is_reconstructed(run.events, always_recorded(run.recorded)) & ~np.isnan(run.events.y)
    rows = run.rows and with_complete_events(run.rows)
    if kept.all():
        return replace(run, rows=rows)
    methods = {name: replace(m, scores=m.scores[kept]) for name, m in run.methods.items()}
    return replace(run, events=run.events.take(kept), methods=methods, rows=rows)
