"""Figures of merit of a counting experiment. Each takes numbers or arrays.

They are NaN where they have no meaning, such as for a background that is not positive.
"""

from typing import Any

import numpy as np

from mvakit.arrays import Float64
from mvakit.stats.inputs import check_between

_AS_GOOD_AS_KNOWN = 1e-7  # a relative uncertainty
_MOST_STEPS = 100


def asimov_significance(s: Any, b: Any, background_uncertainty: float = 0.0) -> Any:
    """The median discovery significance of s signal events over b background events.

    For a known background,

        Z² = 2((s+b)·ln(1 + s/b) − s).

    With an uncertainty σ on the background, it is the profile-likelihood form

        Z² = 2((s+b)·ln((s+b)(b+σ²)/(b²+(s+b)σ²)) − (b²/σ²)·ln(1 + σ²s/(b(b+σ²)))).

    Parameters
    ----------
    s, b : float or array-like
        The expected signal and background yields.
    background_uncertainty : float, default=0.0
        The relative uncertainty σ/b, so 0.1 for 10%.

    Returns
    -------
    float or ndarray
        Z, with the sign of s. It is NaN where b is not positive.

    References
    ----------
    Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554, arXiv:1007.1727.

    Cowan, Discovery sensitivity for a counting experiment with background uncertainty (note, 2012).

    Examples
    --------
    >>> round(float(asimov_significance(10, 100)), 3)
    0.984
    """
    check_between("background_uncertainty", background_uncertainty, 0, include_low=True)
    return profiled_significance(s, b, background_uncertainty)


def profiled_significance(s: Any, b: Any, uncertainty: Any) -> Any:
    """`asimov_significance`, where each b may have an uncertainty of its own."""
    s, b = np.asarray(s, float), np.where(np.greater(b, 0), b, np.nan)
    known = np.sign(s) * np.sqrt(2 * _half_deviance(s, b))
    if not np.any(uncertainty):
        return known
    # The count in a control region that gives b this error.
    n_off = np.maximum(uncertainty, _AS_GOOD_AS_KNOWN) ** -2.0
    uncertain = _on_off_significance(s + b, n_off, b / n_off)
    return np.where(np.greater(uncertainty, _AS_GOOD_AS_KNOWN), uncertain, known)[()]


def shared_significance(s: Float64, b: Float64, shifts: Float64) -> float:
    """The median significance of several bins, whose backgrounds share their nuisances.

    `shifts` has a row for each nuisance: the relative change of each bin's background at 1σ. The
    combination that moves the total has the constraint of `asimov_significance`, so one bin gives
    that function's value. All others are Gaussian.
    """
    of_total = shifts @ b / b.sum()
    size = max(float(np.linalg.norm(of_total)), _AS_GOOD_AS_KNOWN)
    along = of_total / size
    rest = np.linalg.qr(shifts - np.outer(along, along @ shifts), mode="r")
    slopes = np.vstack([along @ shifts, rest]).T

    def half_chi2(pulls: Float64) -> tuple[float, Float64, Float64]:
        """With its gradient and Hessian. It is convex."""
        expected, factor = b * np.exp(slopes @ pulls), np.exp(size * pulls[0])
        value = _half_deviance(s + b - expected, expected).sum() + pulls[1:] @ pulls[1:] / 2
        value += _half_deviance(1 - factor, factor) / size**2
        gradient = (expected - s - b) @ slopes + np.r_[(factor - 1) / size, pulls[1:]]
        hessian = (slopes.T * expected) @ slopes + np.diag(np.r_[factor, np.ones(len(rest))])
        return value, gradient, hessian

    pulls = np.zeros(slopes.shape[1])
    for _ in range(_MOST_STEPS):
        value, gradient, hessian = half_chi2(pulls)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-14 * value:
            break
        pulls -= step / max(np.abs(slopes @ step).max(), 1)  # no yield moves by more than e
    return float(np.sqrt(2 * value))


def simple_significance(s: Any, b: Any) -> Any:
    """The figure of merit s/√(s+b).

    It is the inverse of the relative Poisson error on the signal yield, so it suits the measurement
    of a signal that is known to exist.

    Parameters
    ----------
    s, b : float or array-like
        The expected signal and background yields.

    Returns
    -------
    float or ndarray
        NaN where s + b is not positive.

    References
    ----------
    Punzi, arXiv:physics/0308063, discusses this customary figure and its drawbacks in searches.

    Examples
    --------
    >>> float(simple_significance(20, 80))
    2.0
    """
    total = np.add(s, b, dtype=float)
    return s / np.sqrt(np.where(total > 0, total, np.nan))


def punzi_merit(efficiency: Any, b: Any, sigmas: float = 3.0) -> Any:
    """Punzi's figure of merit for a search, ε/(a/2 + √b).

    It needs the signal's efficiency ε, but not its cross section.

    Parameters
    ----------
    efficiency : float or array-like
        The signal efficiency ε.
    b : float or array-like
        The expected background yield.
    sigmas : float, default=3.0
        The significance a that the search aims at.

    Returns
    -------
    float or ndarray
        NaN where b is negative.

    References
    ----------
    Punzi, Sensitivity of searches for new signals and its optimization, arXiv:physics/0308063.

    Examples
    --------
    >>> float(punzi_merit(0.5, 9, sigmas=4))
    0.1
    """
    check_between("sigmas", sigmas, 0)
    return efficiency / (sigmas / 2 + np.sqrt(np.where(np.less(b, 0), np.nan, b)))


def li_ma_significance(n_on: Any, n_off: Any, alpha: float) -> Any:
    """Li and Ma's significance of an excess in an on region over an off region.

    With N = n_on + n_off,

        Z² = 2(n_on·ln((1+α)·n_on/(α·N)) + n_off·ln((1+α)·n_off/N)).

    Parameters
    ----------
    n_on, n_off : float or array-like
        The counts in the two regions.
    alpha : float
        The exposure of the on region divided by that of the off region.

    Returns
    -------
    float or ndarray
        Z, which is negative for a deficit. It is NaN where there are no counts.

    References
    ----------
    Li and Ma, Astrophysical Journal 272 (1983) 317, equation 17.

    Examples
    --------
    >>> round(float(li_ma_significance(130, 500, 0.2)), 3)
    2.596
    """
    check_between("alpha", alpha, 0)
    return _on_off_significance(np.asarray(n_on, float), np.asarray(n_off, float), alpha)


def _on_off_significance(n_on: Any, n_off: Any, alpha: Any) -> Any:
    fitted = (n_on + n_off) / (1 + alpha)
    deviance = _half_deviance(n_on - alpha * fitted, alpha * fitted) + _half_deviance(
        n_off - fitted, fitted
    )
    return np.sign(n_on - alpha * n_off) * np.sqrt(2 * deviance)


def _half_deviance(excess: Any, mean: Any) -> Any:
    """Half the Poisson deviance, n·ln(n/mean) − excess, for n = mean + excess.

    The two terms cancel for a small excess, so a series is used there.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        r = excess / mean
        direct = np.where(r == -1, 1.0, (1 + r) * np.log1p(r) - r)
        series = r**2 * (1 / 2 - r * (1 / 6 - r / 12))
        return np.where(mean > 0, mean, np.nan) * np.where(np.abs(r) < 1e-4, series, direct)
