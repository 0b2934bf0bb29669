"""Lloyd's algorithm for k-means, with signed weights.

An event is looked at again only when the centres have moved far enough to change its cluster, after
Hamerly, "Making k-means even faster", SIAM Data Mining (2010) 130.
"""

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.methods import moments
from mvakit.predictors.dense_kernel import (
    GROUP_UNITS,
    LANES,
    aligned_zeros,
    dense_layout,
    sum_group,
)
from mvakit.runtime.jit import kernel

MIN_NET_WEIGHT = 0.05  # a cluster counts as empty if Σw is below this fraction of Σ|w|


def nearest_centres(x: Float64, centres: Float64) -> tuple[Int64, Float64]:
    """Each event's nearest centre, and its squared distance from it."""
    labels, slack = np.full(len(x), -1), np.zeros(len(x))
    _moved_sums(x, np.ones(len(x)), centres, np.zeros(len(centres)), labels, slack)
    offsets = (x[rows] - centres[labels[rows]] for rows in moments.blocks(*x.shape))
    return labels, np.concatenate([np.einsum("ij,ij->i", part, part) for part in offsets])


def lloyd(
    x: Float64, w: Float64, centres: Float64, max_iter: int, tol: float
) -> tuple[Float64, list[float]]:
    """The centres, and the mean squared distance at each iteration. `x` has a mean near 0."""
    history: list[float] = []
    labels, slack, moves = np.full(len(x), -1), np.zeros(len(x)), np.zeros(len(centres))
    sums, squares = np.zeros((len(centres), x.shape[1] + 2)), w @ np.einsum("ij,ij->i", x, x)
    total_weight, size = w.sum(), np.abs(w).sum()
    for _ in range(max_iter):
        sums += _moved_sums(x, w, centres, moves, labels, slack)
        of_x, totals, sizes = sums[:, :-2], sums[:, -2:-1], sums[:, -1:]
        history.append(
            float(squares - np.sum(centres * (2 * of_x - totals * centres))) / total_weight
        )
        populated = totals > MIN_NET_WEIGHT * sizes + 1e-14 * size  # which rounding may leave
        moved = np.divide(of_x, totals, out=centres.copy(), where=populated)
        if not populated.all():  # a centre without weight takes over half of the widest cluster
            squared = nearest_centres(x, centres)[1]
            spreads = np.bincount(labels, w * squared, len(centres))
            widest = np.argmax(np.where(populated[:, 0], spreads, -np.inf))
            farthest = x[np.argmax(np.where(labels == widest, squared, -1))]
            moved[populated.argmin()] = 0.999 * moved[widest] + 0.001 * farthest
        moves, centres = np.linalg.norm(moved - centres, axis=1), moved
        settled = len(history) > 1 and abs(history[-2] - history[-1]) <= tol * abs(history[-1])
        if settled and populated.all():
            break
    return centres, history


def _moved_sums(
    x: Float64, w: Float64, centres: Float64, moves: Float64, labels: Int64, slack: Float64
) -> Float64:
    """How each cluster's Σw·x, Σw and Σ|w| change, after the centres have made these moves."""
    # A squared distance is |x|² and a linear function of x, which is a layer of a network.
    layer = dense_layout([-2 * centres.T], [np.square(centres).sum(axis=1)], ["identity"])
    losses = moves + moves.max()

    def of_block(rows: slice) -> Float64:
        changes = np.zeros((len(centres), x.shape[1] + 2))
        _reassign(x[rows], w[rows], layer.parameters, losses, labels[rows], slack[rows], changes)
        return changes

    return moments.summed_over_blocks(of_block, len(x), x.shape[1] // 2)


@kernel
def _reassign(
    x: Float64,
    w: Float64,
    layer: Float64,
    losses: Float64,
    labels: Int64,
    slack: Float64,
    changes: Float64,
) -> None:
    """`slack` is at most how much further an event is from the second centre than from its own.

    An event that has no cluster yet has the label −1, and no slack.
    """
    doubtful, n_doubtful, width = np.empty(len(x), np.uint64), np.uint64(0), x.shape[1]
    for row in range(len(x)):
        slack[row] -= losses[labels[row]]
        doubtful[n_doubtful] = row
        n_doubtful += np.uint64(slack[row] <= 0)
    values, excess = aligned_zeros(width * LANES), aligned_zeros(GROUP_UNITS * LANES)
    best, second, nearest = np.empty(LANES), np.empty(LANES), np.empty(LANES, np.int64)
    squares, n_all = np.empty(LANES), int(np.int64(n_doubtful))
    for start in range(0, n_all, LANES):
        n = min(LANES, n_all - start)
        for i in range(n):
            best[i], second[i], nearest[i], row = np.inf, np.inf, 0, doubtful[start + i]
            square = 0.0
            for j in range(width):
                values[j * LANES + i] = x[row, j]
                square += x[row, j] * x[row, j]
            squares[i] = square
        for first in range(0, len(losses), GROUP_UNITS):
            sum_group(values, width, layer, first * (width + 1), excess, 0)
            for k in range(first, min(first + GROUP_UNITS, len(losses))):
                for i in range(LANES):
                    squared = max(squares[i] + excess[np.uint64((k - first) * LANES + i)], 0.0)
                    second[i] = min(second[i], max(best[i], squared))
                    nearest[i] = k if squared < best[i] else nearest[i]
                    best[i] = min(best[i], squared)
        for i in range(n):
            row = doubtful[start + i]
            before, labels[row] = labels[row], nearest[i]
            slack[row] = np.sqrt(second[i]) - np.sqrt(best[i])
            for k, sign in ((before, -1.0), (nearest[i], 1.0)):
                if k >= 0 and before != nearest[i]:
                    for j in range(width):
                        changes[k, j] += sign * w[row] * x[row, j]
                    changes[k, width] += sign * w[row]
                    changes[k, width + 1] += sign * abs(w[row])
