"""A weighted mean of other methods' scores."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from mvakit.arrays import Array, Float64
from mvakit.stats import effective_size

_PRIOR_EVENTS = 4  # with this many effective errors, the events and the penalty count equally


def blend_weights(scores: Sequence[Float64], y: Array, w: Float64, n_classes: int) -> Float64:
    """Weights that are not negative and sum to 1, from each member's validation scores.

    They minimise the squared error, which for probabilities is the Brier score and, unlike the
    cross entropy, stays bounded under signed weights. Similar members leave that minimum flat,
    so a penalty pulls the weights towards the inverse of each member's own error. It fades with
    the effective number of errors, which is small where a few events dominate the loss.
    """
    size = len(scores)
    equal = np.full(size, 1 / size)
    if not w.sum() > 0:
        return equal
    truth = np.eye(n_classes)[y] if n_classes > 2 else y[:, None]
    residuals = np.stack([(member - truth).ravel() for member in scores])
    share = np.repeat(w / w.sum(), truth.shape[1])
    products = np.einsum("in,jn->ij", residuals * share, residuals)
    sizes = np.einsum("in,in->i", residuals * np.abs(share), residuals)
    if not sizes.min() > 0:
        return np.eye(size)[sizes.argmin()]
    penalty = _PRIOR_EVENTS / effective_size(np.abs(share) * residuals[sizes.argmin()] ** 2)
    form = (products + penalty * np.diag(sizes)) / sizes.min()
    found = minimize(
        lambda a: (a @ form @ a, 2 * form @ a),
        equal,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * size,
        constraints={"type": "eq", "fun": lambda a: a.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-12},
    ).x
    found[found < 0.02] = 0  # not worth its time in scoring
    return found / found.sum() if found.any() else equal
