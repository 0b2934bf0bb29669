"""Information measures, in bits, for columns of small integer codes.

Signed weights are summed in each cell first, and a cell whose sum is negative counts as empty.
"""

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.stats.weighted import inner_edges


def discretise(values: Array, weight: Float64, bins: int = 16) -> Int64:
    """Each value's index among up to `bins` bins of about equal |weight|. NaN has an extra bin."""
    upper_edges = inner_edges(values, np.abs(weight), bins)
    return np.where(np.isnan(values), len(upper_edges) + 1, np.searchsorted(upper_edges, values))


def entropy(codes: Array, weight: Float64) -> float:
    """H(X) = −Σ p·log₂ p."""
    return _entropy(np.maximum(np.bincount(codes, weight), 0))


def mutual_information(a: Array, b: Array, weight: Float64) -> float:
    """I(X;Y) = H(X) + H(Y) − H(X,Y)."""
    separate, joint = _entropies(a, b, weight)
    return max(separate - joint, 0.0)


def symmetrical_uncertainty(a: Array, b: Array, weight: Float64) -> float:
    """2·I(X;Y)/(H(X) + H(Y)), from 0 for independent columns to 1 for equivalent ones."""
    separate, joint = _entropies(a, b, weight)
    return min(max(2 * (separate - joint) / separate, 0.0), 1.0) if separate > 0 else 0.0


def _entropies(a: Array, b: Array, weight: Float64) -> tuple[float, float]:
    """H(X) + H(Y), and H(X,Y), all from the same contingency table."""
    rows, columns = int(a.max()) + 1, int(b.max()) + 1
    cells = np.bincount(a.astype(np.int64) * columns + b, weight, rows * columns)
    table = np.maximum(cells, 0).reshape(rows, columns)
    return _entropy(table.sum(axis=1)) + _entropy(table.sum(axis=0)), _entropy(table)


def _entropy(cells: Array) -> float:
    filled = cells[cells > 0]
    probabilities = filled / filled.sum()
    return float((probabilities * np.log2(1 / probabilities)).sum())
