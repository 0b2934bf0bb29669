"""Whether a fit describes its data."""

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from mvakit.analysis.fit.likelihood import Point

_MANY_EVENTS = 10


def goodness(best: Point, n_free: int) -> float:
    """The p-value of the deviance from the saturated model.

    With many events it follows χ². A bin of few events adds another mean and variance than 1 and
    2, so the χ² is scaled to have the right ones in all (Satterthwaite's approximation).
    """
    bins, fitted = best.bins, np.isfinite(best.likelihood.counts)
    if (freedom := fitted.sum() - n_free) <= 0:
        return 1.0
    few = fitted & (bins.rates < _MANY_EVENTS) & (bins.variance < bins.rates)
    rates, counts = bins.rates[few, None], np.arange(4 * _MANY_EVENTS)
    chances = np.exp(xlogy(counts, rates) - rates - gammaln(counts + 1))
    deviances = 2 * (rates - counts + xlogy(counts, counts / rates))
    means = (chances * deviances).sum(axis=1)
    variances = (chances * deviances**2).sum(axis=1) - means**2
    share = freedom / fitted.sum()
    mean = share * (means.sum() + (fitted & ~few).sum())
    variance = share * (variances.sum() + 2 * (fitted & ~few).sum())
    scale = max(variance / (2 * mean), 1)
    return float(chdtrc(mean / scale, best.deviance / scale))
