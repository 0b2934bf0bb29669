"""A few functions that stand for a Gaussian kernel, so that `svm` becomes a linear problem."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32, Float64, Int64
from mvakit.methods import moments
from mvakit.predictors.radial import gaussians
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import parallel

_SWEEPS = 12  # of coordinate descent; the fit on all features corrects what is left


class KernelFeatures(NamedTuple):
    """`values` are the kernel's values at the `centres`, times `basis`.

    The functions are orthonormal in the kernel's norm, so its penalty is their ridge penalty.
    """

    centres: Float32
    gamma: float
    basis: Float64  # (n_centres, n_functions)
    values: Float32  # (n_events, n_functions)

    def captured(self) -> Float32:
        """For each event, the share of the kernel's diagonal that the functions reproduce."""
        return np.einsum("ij,ij->i", self.values, self.values)


def nystroem_features(x: Float32, centres: Float32, gamma: float) -> KernelFeatures:
    by_feature = np.array(centres.T, float, order="C")
    eigenvalues, vectors = np.linalg.eigh(gaussians(centres, by_feature, gamma))
    nonzero = eigenvalues > 1e-9 * eigenvalues[-1]
    basis = vectors[:, nonzero] / np.sqrt(eigenvalues[nonzero])
    values = np.empty((len(x), basis.shape[1]), np.float32)
    for rows in moments.blocks(len(x), len(centres)):
        values[rows] = gaussians(x[rows], by_feature, gamma) @ basis
    return KernelFeatures(centres, gamma, basis, values)


def with_exact_solutions(
    features: KernelFeatures,
    x: Float32,
    rows: Int64,
    problems: list[tuple[Float64, Float64]],
    hinge_width: float,
) -> KernelFeatures:
    """Add a function for each problem: its solution on the events `rows`, with the exact kernel.

    A problem gives each of those events a target of ±1 and a cost, scikit-learn's C times its
    weight. No function depends on the problems after its own.
    """
    by_feature = np.array(x[rows].T, float, order="C")
    matrix = np.empty((len(rows), len(rows)), np.float32)

    def fill(block: slice) -> None:
        matrix[block] = gaussians(x[rows[block]], by_feature, features.gamma)

    parallel(fill, moments.blocks(len(rows), len(rows)))
    solved = parallel(lambda problem: _solve_dual(matrix, *problem, hinge_width), problems)
    coefficients, margins = np.transpose(solved, (1, 2, 0))
    values = np.empty((len(x), len(problems)))
    values[rows], others = margins, np.setdiff1d(np.arange(len(x)), rows)

    def evaluate(block: slice) -> None:
        near = gaussians(x[others[block]], by_feature, features.gamma)
        values[others[block]] = np.einsum("ij,jk->ik", near, coefficients)

    parallel(evaluate, moments.blocks(len(others), len(rows)))
    # Gram-Schmidt, in the kernel's norm.
    overlap = features.values[rows].T @ coefficients
    gram = coefficients.T @ margins
    gram += (1e-4 * gram.trace() + 1e-12) * np.eye(len(gram))
    unit = np.linalg.inv(np.linalg.cholesky(gram - overlap.T @ overlap)).T
    values = (values - features.values @ overlap.astype(np.float32)) @ unit
    used = coefficients.any(axis=1)
    basis = np.block(
        [
            [features.basis, -features.basis @ overlap @ unit],
            [np.zeros((used.sum(), len(overlap))), coefficients[used] @ unit],
        ]
    )
    return KernelFeatures(
        np.vstack([features.centres, x[rows[used]]]),
        features.gamma,
        basis,
        np.hstack([features.values, values], dtype=np.float32),
    )


@kernel
def _solve_dual(
    matrix: Float32, targets: Float64, costs: Float64, width: float
) -> tuple[Float64, Float64]:
    """Each event's coefficient and margin, by coordinate descent on the rounded hinge loss."""
    coefficients, margins = np.zeros(len(costs)), np.zeros(len(costs))
    for _ in range(_SWEEPS):
        for i in range(len(costs)):
            shortfall = 1 + width - targets[i] * (margins[i] - coefficients[i])
            pull = min(max(shortfall / (2 * width + max(costs[i], 0.0)), 0.0), 1.0)
            step = targets[i] * costs[i] * pull - coefficients[i]
            coefficients[i] += step
            for j in range(len(costs) if step else 0):
                margins[j] += step * matrix[i, j]
    return coefficients, margins
