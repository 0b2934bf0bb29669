"""The angular resolution, and whether each event's error holds what it claims."""

from dataclasses import dataclass

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.direction.geometry import Geometry
from mvakit.analysis.direction.training import CONTAINED
from mvakit.arrays import Array, Float64, Int64
from mvakit.records.direction import AnglePoint, AngularResolution
from mvakit.records.method import MethodRecord
from mvakit.records.regression import CoveragePoint
from mvakit.stats.events import per_event, select
from mvakit.stats.metrics import Metric
from mvakit.stats.weighted import (
    Estimate,
    bin_index,
    effective_size,
    equal_edges,
    error_of,
    mean_with_error,
    quantiles,
    terms_of_mean,
)

_MOST_BINS, _EVENTS_A_BIN = 10, 100
_CURVE = np.linspace(0.005, 0.995, 100)


@dataclass(frozen=True)
class Containment(Metric):
    """The distance from the truth within which 68% of the events lie."""

    name = "68% radius"
    direction = -1
    geometry: Geometry
    scale: float  # from the unit of the scores to that of the results

    def is_defined(self, y: Array, weight: Float64) -> bool:
        return bool(weight.sum() > 0)

    def residuals(self, y: Array, scores: Float64) -> Float64:
        return self.scale * self.geometry.distance(y, scores.reshape(len(y), -1))

    def estimate(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> Estimate:
        value, terms = self.event_terms(y, scores, weight, cluster)
        return Estimate(value, error_of(terms))

    def event_terms(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> tuple[float, Float64]:
        value, terms = _quantile_terms(self.residuals(y, scores), weight, CONTAINED)
        return value, per_event(terms, cluster)

    def chance(self, y: Array, weight: Float64) -> float:
        """That of guessing the truth of another event."""
        return self.estimate(y, np.roll(y, len(y) // 2, axis=0), weight).value

    def shortfall(self, value: float) -> float:
        return value**2


def _quantile_terms(values: Float64, weight: Float64, share: float) -> tuple[float, Float64]:
    """A quantile, and each row's term in its error: that of the share, over the density there."""
    step = min(2 * np.sqrt(share * (1 - share) / max(effective_size(weight), 1)), 0.25)
    low, value, high = quantiles(values, weight, share + step * np.array([-1, 0, 1]))
    return float(value), terms_of_mean(share - (values <= value), weight) * (high - low) / (
        2 * step
    )


def angular_performance(
    metric: Containment,
    events: Dataset,
    scores: Float64,
    energy: str | None,
    edges: list[float] | None,
) -> MethodRecord:
    angles, weight, cluster = metric.residuals(events.y, scores), events.weight, events.cluster
    record: MethodRecord = {
        **_resolution(angles, weight, cluster),
        "angle_curve": {"share": _CURVE, "angle": quantiles(angles, weight, _CURVE)},
    }
    if energy:
        record["angle_profile"] = _profile(
            events.spectators[energy], angles, weight, cluster, edges
        )
    n_coordinates = len(metric.geometry.coordinates)
    if scores.ndim > 1 and scores.shape[1] > n_coordinates:
        record |= _coverage(angles, metric.scale * scores[:, n_coordinates], weight, cluster)
    return record


def _resolution(angles: Float64, weight: Float64, cluster: Int64 | None) -> AngularResolution:
    (median, of_median), (radius, of_radius) = (
        _quantile_terms(angles, weight, share) for share in (0.5, CONTAINED)
    )
    return {
        "angle_median": median,
        "angle_median_error": error_of(of_median, cluster),
        "angle_68": radius,
        "angle_68_error": error_of(of_radius, cluster),
    }


def _equal_bins(values: Float64, weight: Float64) -> Float64:
    n_bins = int(np.clip(effective_size(weight) // _EVENTS_A_BIN, 1, _MOST_BINS))
    return equal_edges(values, np.abs(weight), n_bins)


def _profile(
    energy: Float64,
    angles: Float64,
    weight: Float64,
    cluster: Int64 | None,
    chosen: list[float] | None,
) -> list[AnglePoint]:
    if not (known := np.isfinite(energy)).any():
        return []
    edges = np.array(chosen) if chosen else _equal_bins(energy[known], weight[known])
    inside, index = (edges[0] <= energy) & (energy <= edges[-1]), bin_index(energy, edges)
    return [
        {
            "low": edges[k],
            "high": edges[k + 1],
            "energy": float(np.median(energy[rows])),
            "events": int(rows.sum()),
            **_resolution(angles[rows], weight[rows], select(cluster, rows)),
        }
        for k in range(len(edges) - 1)
        if weight[rows := inside & (index == k)].sum() > 0
    ]


def _coverage(
    angles: Float64, errors: Float64, weight: Float64, cluster: Int64 | None
) -> MethodRecord:
    covered, index = angles <= errors, bin_index(errors, _equal_bins(errors, weight))
    profile: list[CoveragePoint] = []
    for rows in (index == k for k in np.unique(index)):
        share, error = mean_with_error(covered[rows], weight[rows], select(cluster, rows))
        profile.append(
            {"estimate": float(np.median(errors[rows])), "coverage": share, "error": error}
        )
    coverage = mean_with_error(covered, weight, cluster)
    return {
        "interval": CONTAINED,
        "coverage": coverage.value,
        "coverage_error": coverage.error,
        "coverage_profile": profile,
    }
