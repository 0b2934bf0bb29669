"""Taking the noise out of a variation.

A fit "measures" a systematic by the noise of its histograms, which the data do not have, and so
loses the real uncertainty. Here the relative change is fitted by a polynomial, of the highest
degree that the variation's own statistical error supports. Its variable is the normal score of the
nominal histogram, in which the shift of a peak is linear and its widening quadratic.

The rule is ours, and tests/fit/test_smoothing.py checks it.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.linalg import solve_triangular
from scipy.special import chdtrc, chdtri, ndtri

from mvakit.arrays import Float64

_HIGHEST_DEGREE = 6
# The p-values below which a term is kept. To drop a real slope would make a result too good.
_SLOPE, _CURVE, _REST = 0.2, 0.005, 0.001


class Noisy(NamedTuple):
    """One side of a variation of one process."""

    yields: Float64
    covariance: Float64  # of the yields, given the nominal ones


def smoothed(nominal: Float64, sides: list[Noisy]) -> tuple[list[Float64], int | None]:
    """Each side with its own total, and the degree: 0 without a shape, None if nothing changed."""
    sizes = np.abs(nominal)
    n_terms = min(_HIGHEST_DEGREE + 1, int(np.count_nonzero(sizes)))
    scores = ndtri(((sizes.cumsum() - sizes / 2) / sizes.sum()).clip(1e-9, 1 - 1e-9))
    basis = nominal[:, None] * hermevander(scores, n_terms - 1)
    fits = [_Fit(basis, side.yields - nominal, side.covariance) for side in sides]

    gains = np.sum([fit.terms**2 for fit in fits], axis=0)
    thresholds = chdtri(len(sides), np.where(np.arange(n_terms) == 1, _SLOPE, _CURVE))
    degree = int(np.flatnonzero(gains > thresholds).max(initial=0))
    # What no polynomial describes, such as a spike, is kept as far as it stands out of the noise.
    rest = sum(fit.chi2 for fit in fits) - gains[: degree + 1].sum()
    freedom = len(sides) * (len(nominal) - degree - 1)
    if not freedom:
        return [side.yields for side in sides], None
    kept = 1 - freedom / rest if chdtrc(freedom, max(rest, 0)) < _REST else 0.0
    results = []
    for side, fit in zip(sides, fits, strict=True):
        curve = nominal + fit.curve(degree)
        curve = np.where(curve * nominal < 0, 0, curve)
        curve += kept * (side.yields - curve)
        results.append(curve + (side.yields.sum() - curve.sum()) * _shares(curve, sizes))
    return results, max(degree, int(kept > 0))


def _shares(curve: Float64, sizes: Float64) -> Float64:
    sizes = np.abs(curve) if curve.any() else sizes
    return sizes / sizes.sum()


class _Fit:
    """Generalised least squares, with terms that are independent and have errors of 1."""

    def __init__(self, basis: Float64, change: Float64, covariance: Float64) -> None:
        self._factor = np.linalg.cholesky(covariance)
        whitened = solve_triangular(self._factor, np.c_[change, basis], lower=True)
        self._directions = np.linalg.qr(whitened[:, 1:])[0]
        self.terms = whitened[:, 0] @ self._directions
        self.chi2 = float(whitened[:, 0] @ whitened[:, 0])

    def curve(self, degree: int) -> Float64:
        return self._factor @ (self._directions[:, : degree + 1] @ self.terms[: degree + 1])
