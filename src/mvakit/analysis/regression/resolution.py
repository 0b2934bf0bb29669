"""Bias and resolution of an estimate, against the true value."""

import numpy as np

from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Float64, Int64
from mvakit.records.method import MethodRecord
from mvakit.records.regression import BiasAndResolution, MigrationMatrix, ProfilePoint
from mvakit.stats import effective_size
from mvakit.stats.events import select
from mvakit.stats.metrics import Rmse
from mvakit.stats.weighted import bin_index, mean_with_error, quantiles

_SIGMA = 0.158655  # the share of a Gaussian beyond one standard deviation
_WIDE_RANGE = 30  # a positive target that spans this factor gets relative residuals


def regression_performance(
    events: Dataset, method: MethodResult, logarithmic: bool, edges: list[float] | None
) -> MethodRecord:
    """With a logarithmic target, the RMSE and R² are of the logarithm, and all else in its unit."""
    y, w, estimate = events.y, events.weight, method.scores
    rmse = Rmse().estimate(y, estimate, w, events.cluster)
    variance = mean_with_error((y - mean_with_error(y, w).value) ** 2, w).value
    unexplained = mean_with_error((estimate - y) ** 2, w).value
    record: MethodRecord = {
        "rmse": rmse.value,
        "rmse_error": rmse.error,
        "r2": 1 - unexplained / variance if variance > 0 else np.nan,
    }
    if logarithmic:
        in_logarithms = bias_and_resolution(estimate - y, w, events.cluster)
        record["log_resolution"] = in_logarithms["resolution"]
        record["log_resolution_error"] = in_logarithms["resolution_error"]
        y, estimate = events.columns[GIVEN_TARGET], np.exp(estimate)
    low, high = quantiles(y, np.abs(w), [0.002, 0.998])
    relative = logarithmic or bool(y.min() > 0 and high > _WIDE_RANGE * low)
    residual = estimate / y - 1 if relative else estimate - y
    grid = (np.geomspace if relative else np.linspace)(low, high if high > low else low + 1, 21)
    return record | {
        "relative": relative,
        **bias_and_resolution(residual, w, events.cluster),
        "profile": _profile(y, residual, w, events.cluster, edges),
        "migration": _migration(y, estimate, w, np.array(edges) if edges else grid),
    }


def _profile(
    y: Float64, residual: Float64, w: Float64, cluster: Int64 | None, chosen: list[float] | None
) -> list[ProfilePoint]:
    """Chosen bins leave out the events beyond them. The default ones are equally filled."""
    n_bins = int(np.clip(effective_size(w, event_id=cluster) // 80, 3, 14))
    edges = (
        chosen or np.unique(quantiles(y, np.abs(w), np.linspace(0.002, 0.998, n_bins + 1))).tolist()
    )
    inside = (edges[0] <= y) & (y <= edges[-1]) if chosen else np.ones(len(y), bool)
    index, points = bin_index(y, edges), list[ProfilePoint]()
    for k in np.unique(index[inside]):
        rows = inside & (index == k)
        points.append(
            {
                "low": edges[k],
                "high": edges[min(k + 1, len(edges) - 1)],
                "events": int(rows.sum()),
                "true": float(quantiles(y[rows], np.abs(w[rows]), 0.5)),
                **bias_and_resolution(residual[rows], w[rows], select(cluster, rows)),
            }
        )
    return points


def _migration(y: Float64, estimate: Float64, w: Float64, edges: Float64) -> MigrationMatrix:
    n = len(edges) - 1
    sums = np.bincount(bin_index(y, edges) * n + bin_index(estimate, edges), w, n * n).reshape(n, n)
    totals = sums.sum(axis=1, keepdims=True)
    return {"edges": edges, "shares": sums / np.where(totals > 0, totals, np.nan)}


def bias_and_resolution(residual: Float64, w: Float64, cluster: Int64 | None) -> BiasAndResolution:
    """The median, and half the central 68%, with errors from the quantiles' binomial ones."""
    shares = np.array([_SIGMA, 0.5, 1 - _SIGMA])
    step = np.sqrt(shares * (1 - shares) / max(effective_size(w), 1))
    if cluster is not None:
        points = quantiles(residual, w, shares)
        step = np.fmax(step, [mean_with_error(residual <= p, w, cluster).error for p in points])
    below, (low, median, high), above = quantiles(residual, w, shares + np.outer([-1, 0, 1], step))
    errors = (above - below) / 2
    return {
        "bias": median,
        "bias_error": errors[1],
        "resolution": (high - low) / 2,
        "resolution_error": np.hypot(errors[0], errors[2]) / 2,
    }
