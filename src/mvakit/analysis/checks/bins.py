"""Histograms for the report."""

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.records.common import NormalisedHistogram
from mvakit.stats.weighted import histogram, quantiles

_EDGE_EVENTS = 20_000


def logarithmic_edges(
    values: Array, weight: Float64, bins: int = 30, tail: float = 0.005
) -> Float64 | None:
    """Bins of equal ratios, if the values span decades, so that equal widths would hide most.

    >>> logarithmic_edges(np.geomspace(1, 1e4, 999), np.ones(999), 4, 0).round().tolist()
    [1.0, 10.0, 100.0, 1000.0, 10000.0]
    """
    rows = _some_finite(values)
    some, sizes = values[rows].astype(float), np.abs(weight[rows])
    if (some < 0).any() or not sizes @ (some > 0) > 0.9 * sizes.sum():
        return None
    shares = [tail, 0.1, 0.5, 0.9, 1 - tail]
    low, tenth, median, ninth, high = quantiles(some[some > 0], sizes[some > 0], shares)
    is_crowded = median - low < 0.04 * (high - low) or ninth > 30 * tenth
    # Near 0 there is a few events' worth of decades, and small whole numbers would leave gaps.
    low = max(low, tenth / 10)
    if not (is_crowded and high > 30 * low) or (low < 5 and high < 1e4 and not (some % 1).any()):
        return None
    return np.geomspace(low, high, bins + 1)


def _some_finite(values: Array) -> Int64:
    rows = np.flatnonzero(np.isfinite(values))
    return rows[:: len(rows) // _EDGE_EVENTS + 1]


def display_edges(values: Array, weight: Float64, bins: int = 30, tail: float = 0.005) -> Float64:
    """Bins over the bulk of the values; whole numbers get a bin each."""
    if not len(rows := _some_finite(values)):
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
