"""Figures of merit of a counting experiment. Each takes numbers or arrays.

They are NaN where they have no meaning, such as for a background that is not positive.
"""

from typing import Any

import numpy as np

from mvakit.stats.inputs import check_between


def asimov_significance(s: Any, b: Any, background_uncertainty: float = 0.0) -> Any:
    """The median discovery significance of s signal over b background events.

    Z = √(2((s+b)·ln(1+s/b) − s)) (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727).
    With a *relative* `background_uncertainty` δ, and σ = δ·b, it is the profile-likelihood form
    Z² = 2((s+b)·ln((s+b)(b+σ²)/(b²+(s+b)σ²)) − (b²/σ²)·ln(1 + σ²s/(b(b+σ²)))).

    >>> round(float(asimov_significance(10, 100)), 3)
    0.984
    """
    check_between("background_uncertainty", background_uncertainty, 0, least=True)
    s, b = np.asarray(s, float), np.where(np.greater(b, 0), b, np.nan)
    if not background_uncertainty:
        return np.sign(s) * np.sqrt(2 * _deviance(s, b))
    off = background_uncertainty**-2.0  # a control region that fixes b as precisely
    return _on_off(s + b, off, b / off)


def simple_significance(s: Any, b: Any) -> Any:
    """s/√(s+b): the inverse relative error on the size of a signal that is known to exist."""
    total = np.add(s, b, dtype=float)
    return s / np.sqrt(np.where(total > 0, total, np.nan))


def punzi_merit(efficiency: Any, b: Any, sigmas: float = 3.0) -> Any:
    """ε/(a/2 + √b), for a search at a sigmas (Punzi, arXiv:physics/0308063).

    It needs the signal's efficiency ε but not its cross section.
    """
    check_between("sigmas", sigmas, 0)
    return efficiency / (sigmas / 2 + np.sqrt(np.where(np.less(b, 0), np.nan, b)))


def li_ma_significance(n_on: Any, n_off: Any, alpha: float) -> Any:
    """Equation 17 of Li and Ma (ApJ 272, 317), negative for a deficit.

    `alpha` is the exposure of the on region over that of the off region. With N = n_on + n_off,
    Z² = 2(n_on·ln((1+α)·n_on/(α·N)) + n_off·ln((1+α)·n_off/N)).

    >>> round(float(li_ma_significance(130, 500, 0.2)), 3)
    2.596
    """
    check_between("alpha", alpha, 0)
    return _on_off(np.asarray(n_on, float), np.asarray(n_off, float), alpha)


def _on_off(n_on: Any, n_off: Any, alpha: Any) -> Any:
    fitted = (n_on + n_off) / (1 + alpha)
    deviance = _deviance(n_on - alpha * fitted, alpha * fitted) + _deviance(n_off - fitted, fitted)
    return np.sign(n_on - alpha * n_off) * np.sqrt(2 * deviance)


def _deviance(excess: Any, mean: Any) -> Any:
    """n·ln(n/mean) − excess for n = mean + excess, by its series where the two terms cancel."""
    with np.errstate(divide="ignore", invalid="ignore"):
        r = excess / mean
        direct = np.where(r == -1, 1.0, (1 + r) * np.log1p(r) - r)
        series = r**2 * (1 / 2 - r * (1 / 6 - r / 12))
        return np.where(mean > 0, mean, np.nan) * np.where(np.abs(r) < 1e-4, series, direct)
