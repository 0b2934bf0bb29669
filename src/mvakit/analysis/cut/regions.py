"""The on and off regions: their events, their θ² distribution, and leaks."""

from typing import NamedTuple

import numpy as np

from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.groups import grouped
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.errors import Error, listing
from mvakit.records.cut import Theta2Histogram
from mvakit.stats.events import binned_variance, select
from mvakit.stats.merit import li_ma_significance
from mvakit.stats.on_off import best_of_several, rounded_up, theta2_candidates
from mvakit.stats.weighted import inner_edges

_BINS_IN_CUT, _BINS = 5, 30
_FEATURE_BINS = 12
_DEFICIT = 3.5  # σ, after allowing for the number of ranges that are tried
_MOST_OVERLAP = 1 / 3  # of the events in any region may lie in several, at the widest θ² cut
_FEWEST_TO_LEARN, _LEAST_SHARE_TO_LEARN = 500, 0.02  # of the rows within the widest cut


class Regions(NamedTuple):
    """One row for each event and region that it lies in."""

    event: Int64
    position: Int64  # 0 for the on region
    theta2: Float64 | None  # if its cut is still to be chosen

    @property
    def on(self) -> Bool:
        return np.equal(self.position, 0)


def theta2_table(events: Dataset, settings: CutSettings) -> Float64:
    """Events by positions, of which the source's is the first. A missing θ² is infinite."""
    table = np.column_stack([events.spectators[text] for text in settings.positions])
    if (negative := (table < 0).any(axis=0)).any():
        raise Error(
            f"cut: {settings.positions[negative.argmax()]!r} is negative in some events, so it is "
            "no squared angle. If that marks a failed reconstruction, list the value in missing."
        )
    return np.where(np.isnan(table), np.inf, table)


def find_regions(events: Dataset, settings: CutSettings, shown: Bool) -> Regions:
    """The rows of the `shown` events."""
    if not settings.positions:
        inside = [np.nan_to_num(events.spectators[text]) != 0 for text in settings.regions]
        position, event = np.nonzero(np.array(inside) & shown)
        return Regions(event, position, None)
    table = theta2_table(events, settings)
    widest = settings.theta2_cut or _widest_cut(table[shown])
    position, event = np.nonzero((widest > table.T) & shown)
    return Regions(event, position, None if settings.theta2_cut else table[event, position])


def _widest_cut(table: Float64) -> float:
    """Beyond it the regions overlap so much that the off regions count the source too."""
    nearest, second = np.sort(np.sort(table, axis=1)[:, :2], axis=0).T
    nearest = nearest[np.isfinite(nearest)]
    overlapping = np.searchsorted(second, nearest, "right")
    usable = nearest[overlapping <= _MOST_OVERLAP * np.arange(1, len(nearest) + 1)]
    return rounded_up(usable[-1]) if len(usable) else 0.0


def training_regions(events: Dataset, settings: CutSettings) -> tuple[Bool, Bool]:
    """The events that lie only in the on region, and those that lie only in off regions.

    If the θ² cut is still to be chosen, the regions reach as far as gives the most significant
    excess before any other cut. That depends on no feature.
    """
    rows = find_regions(events, settings, events.weight != 0)
    kept = np.ones(len(rows.on), bool)
    if rows.theta2 is not None and len(rows.on):
        radii = theta2_candidates(rows.theta2)
        ring = np.searchsorted(radii, rows.theta2, "right")
        n_on, n_off = (np.bincount(ring, part, len(radii)).cumsum() for part in (rows.on, ~rows.on))
        fewest = np.clip(_LEAST_SHARE_TO_LEARN * len(ring), _FEWEST_TO_LEARN, None)
        enough = n_on + n_off >= min(fewest, len(ring))
        significance = li_ma_significance(n_on, n_off, settings.exposure_ratio)
        kept = ring <= np.where(enough, significance, -np.inf).argmax()
    on, off = (
        np.bincount(rows.event[kept & part], minlength=len(events)) > 0
        for part in (rows.on, ~rows.on)
    )
    return on & ~off, off & ~on


def theta2_histogram(
    settings: CutSettings, run: TrainedAnalysis, passing: Bool, theta2_cut: float
) -> Theta2Histogram:
    """Of the recorded events that pass the cut on the score. The θ² cut is an edge."""
    assert run.recorded is not None
    table = theta2_table(run.recorded, settings)[passing]
    weights = np.broadcast_to(run.recorded.weight[passing, None], table.shape)
    edges = theta2_cut * (np.arange(_BINS + 1) / _BINS_IN_CUT)
    on, off = (
        np.histogram(table[:, part], edges, weights=weights[:, part])[0]
        for part in (slice(1), slice(1, None))
    )
    return {"edges": edges, "on": on, "off": off}


def region_give_aways(settings: CutSettings, events: AnalysisEvents) -> dict[str, str]:
    """The features in a range of which the on region has too few events, before any training."""
    if not (settings.observed and events.recorded):
        return {}
    recorded = grouped(events.recorded)
    rows, features = find_regions(recorded, settings, recorded.weight != 0), recorded.scalars()
    return {
        name: "tells on from off events even without a source"
        for name, values in features.items()
        if len(rows.event) and _has_deficit(values, recorded, rows, settings, len(features))
    }


def _has_deficit(
    values: Array, recorded: Dataset, rows: Regions, settings: CutSettings, n_features: int
) -> bool:
    weight, cluster = recorded.weight[rows.event], select(recorded.cluster, rows.event)
    deficit = _largest_deficit(
        values[rows.event], rows.on, weight, cluster, settings.exposure_ratio
    )
    return best_of_several(deficit, (n_features + 1) * _FEATURE_BINS**2 // 2) > _DEFICIT


def check_regions(
    settings: CutSettings, run: TrainedAnalysis, rows: Regions
) -> tuple[Findings, list[str]]:
    """A source only adds events to the on region. Wherever it has too few, something else acts.

    Also returns the methods that this misleads, whose significance means nothing.
    """
    findings, recorded = Findings(), run.recorded
    assert recorded is not None
    if not len(rows.event):
        return findings, []
    trained = {name for method in run.methods.values() for name in method.features}
    features = {name: x for name, x in recorded.scalars().items() if name in trained}
    scores = run.methods[run.leading].recorded_scores
    assert scores is not None
    weight, alpha = recorded.weight[rows.event], settings.exposure_ratio

    def has_deficit(values: Array) -> bool:
        return _has_deficit(values, recorded, rows, settings, len(features))

    of_regions = set(recorded.inputs.columns_for(settings.regions))
    shared = [name for name in features if of_regions >= set(recorded.inputs.columns_for([name]))]
    excess = li_ma_significance(weight[rows.on].sum(), weight[~rows.on].sum(), alpha)
    if excess < -_DEFICIT:
        findings.warn(
            "regions",
            f"Before any cut, the on region has {-excess:.1f}σ fewer events than the off region "
            f"predicts. Check the regions, and alpha, which is {alpha:.4g}.",
        )
    names = [name for name, values in features.items() if has_deficit(values)]
    if not run.simulated:
        names = list(dict.fromkeys([*shared, *names]))
    misled = [name for name, method in run.methods.items() if set(names) & set(method.features)]
    if not names and has_deficit(scores):
        misled = [run.leading]
    if misled:
        findings.warn(
            "leakage",
            f"{listing(names) if names else 'A combination of features'} can give the region "
            "away: it tells on from off events even without a source, so no significance is "
            f"quoted for {listing(misled)}. Train only on features that do not depend on the "
            "position of the source, nor on that of the event in the camera.",
        )
    return findings, misled


def _largest_deficit(
    values: Array, on: Bool, weight: Float64, cluster: Int64 | None, alpha: float
) -> float:
    """In σ, over the ranges of these values. Missing values have the last bin."""
    inner = inner_edges(values, np.ones(len(values)), _FEATURE_BINS)
    inner = np.append(inner[~np.isnan(inner)], np.nan)
    # A value that many events share gets a bin of its own.
    index = np.searchsorted(inner, values, "left") + np.searchsorted(inner, values, "right")
    n_bins = 2 * len(inner) + 1
    sums: list[Array] = [np.bincount(index, weight * region, n_bins) for region in (on, ~on)]
    sums.append(binned_variance(index, weight, n_bins, cluster))
    running = np.pad(np.cumsum(sums, axis=1), ((0, 0), (1, 0)))
    low, high = np.triu_indices(n_bins + 1, 1)
    n_on, n_off, variance = running[:, high] - running[:, low]
    # If the whole on region falls short, no feature is to blame.
    alpha = min(alpha, max(running[0, -1], 1e-9) / max(running[1, -1], 1e-9))
    scale = np.divide(n_on + n_off, variance, out=np.zeros(len(low)), where=variance > 0)
    z = li_ma_significance((n_on * scale).clip(0), (n_off * scale).clip(0), alpha)
    return float(-np.nan_to_num(z).min())
