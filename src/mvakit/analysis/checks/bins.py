"""Histograms for the report."""

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.records.common import NormalisedHistogram
from mvakit.stats.weighted import histogram, quantiles

_EDGE_EVENTS = 20_000


def display_edges(values: Array, weight: Float64, bins: int = 30, tail: float = 0.005) -> Float64:
    """Bins over the bulk of the values; whole numbers get a bin each."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[:: len(rows) // _EDGE_EVENTS + 1]
    if not len(rows):
        return np.array([0.0, 1.0])
    some = values[rows].astype(float)
    low, high = quantiles(some, np.abs(weight[rows]), [tail, 1 - tail])
    if low == high:
        low, high = some.min(), some.max()
    if high - low <= 2 * bins and abs(high) < 2**31 and (some == np.round(some)).all():
        return np.arange(low - 0.5, high + 1)
    margin = 0.0 if high > low else max(abs(low) * 0.01, 1e-6)
    return np.linspace(low - margin, high + margin, bins + 1)


def rounded_edges(edges: Float64) -> Float64:
    """About as many bins over the same range, of a round width.

    >>> rounded_edges(np.linspace(3, 97, 6)).tolist()
    [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]
    """
    width = edges[1] - edges[0]
    if width == 1 or not 1e-9 * np.abs(edges).max() < width < 1e300:
        return edges
    widths = np.array([1, 2, 2.5, 5, 10]) * 10.0 ** np.floor(np.log10(width))
    width = widths[np.abs(np.log(widths / width)).argmin()]
    return width * np.arange(np.floor(edges[0] / width), np.ceil(edges[-1] / width) + 1)


def chosen_edges(chosen_bins: dict[str, list[float]], name: str) -> Float64 | None:
    """The bins that the analysis file gives to a named column."""
    edges = chosen_bins.get(name.strip("`"))
    return np.array(edges) if edges else None


def normalised_histogram(
    values: Array, weight: Float64, edges: Float64, cluster: Int64 | None = None
) -> NormalisedHistogram:
    """Each bin's share of the total weight, with its error."""
    sums, variances = histogram(values, weight, edges, cluster)
    total = weight.sum() if weight.sum() > 0 else np.nan
    return {"share": sums / total, "error": np.sqrt(variances) / total}
