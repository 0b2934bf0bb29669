"""The faintest source that a telescope detects in a bin of energy, and the cuts that give it.

The conditions are those of the Cherenkov Telescope Array, as pyirf has them.
"""

from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.stats.cut import PARTS
from mvakit.stats.merit import li_ma_significance
from mvakit.stats.weighted import quantiles

SIGMAS, FEWEST_EVENTS, LEAST_SHARE = 5.0, 10.0, 0.05  # the last is of the background
_EFFICIENCIES = np.arange(2, 21) / 20
_CONTAINMENTS = np.arange(6, 20) / 20
_FEWEST_SIGNAL = 10  # effective simulated events past the cuts


class SourceEvents(NamedTuple):
    score: Float64
    weight: Float64  # expected events
    part: Int64  # of the cross-validation
    theta2: Float64  # in deg²


class BackgroundEvents(NamedTuple):
    score: Float64
    weight: Float64  # expected events per deg² of θ²
    part: Int64


class BestCuts(NamedTuple):
    threshold: float
    theta2_cut: float
    signal: float  # the expected events past both, in the on region
    background: float
    plain: float  # the factor on the signal that these yields need
    factor: float  # the same, corrected for the choice of the cuts
    error: float


def needed_excess(background: Any, alpha: float) -> Any:
    """The least excess over this background in the on region that counts as a detection."""
    background = np.maximum(background, 1e-12)
    low = np.zeros(np.shape(background))
    high = low + 2 * SIGMAS * np.sqrt(background * (1 + alpha)) + SIGMAS**2 * (1 + alpha)
    for _ in range(50):
        middle = (low + high) / 2
        enough = li_ma_significance(background + middle, background / alpha, alpha) >= SIGMAS
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.maximum(high, np.maximum(FEWEST_EVENTS, LEAST_SHARE * background))


def best_cuts(
    source: SourceEvents, background: BackgroundEvents, alpha: float, min_background: float
) -> BestCuts | None:
    """score ≥ threshold and θ² < cut. None if no cuts keep enough simulated events.

    The quoted factor is cross-validated as the significance of `best_cut` is.
    """
    if not (len(source.score) and len(background.score)):
        return None
    thresholds = np.unique(quantiles(-source.score, source.weight, _EFFICIENCIES))
    radii = np.unique(quantiles(source.theta2, source.weight, _CONTAINMENTS))
    radii = np.nextafter(radii[np.isfinite(radii)], np.inf)
    if not len(radii):
        return None
    shape = PARTS, len(thresholds) + 1, len(radii) + 1

    def passing(score: Float64, terms: Float64, part: Int64, ring: Any) -> Float64:
        """Parts by thresholds by radii."""
        cell = np.ravel_multi_index((part, np.searchsorted(thresholds, -score), ring), shape)
        sums = np.bincount(cell, terms, np.prod(shape)).reshape(shape)[:, :-1, :-1]
        return sums.cumsum(axis=1, dtype=np.float64).cumsum(axis=2)

    ring = np.searchsorted(radii, source.theta2, "right")
    sums = np.array(
        [passing(source.score, source.weight**k, source.part, ring) for k in (1, 2)]
        + [
            passing(background.score, background.weight**k, background.part, 0) * radii**k
            for k in (1, 2)
        ]
    )

    def best(yields: Float64, share: float) -> int | None:
        """`yields` are those of this share of the events."""
        s, s_variance, b, b_variance = yields
        allowed = (s > 0) & (s**2 >= share * _FEWEST_SIGNAL * s_variance)
        allowed &= (b > 0) & (b**2 >= share * min_background * (1 - 1e-9) * b_variance)
        factors = needed_excess(b / share, alpha) / np.where(allowed, s, 1)
        return int(np.where(allowed, factors, np.inf).argmin()) if allowed.any() else None

    total = sums.sum(axis=1)
    if (chosen := best(total, 1.0)) is None:
        return None
    held_out = np.zeros(4)
    for part in range(PARTS):
        index = best(np.delete(sums, part, axis=1).sum(axis=1), 1 - 1 / PARTS)
        held_out += sums[:, part].reshape(4, -1)[:, chosen if index is None else index]
    counted = total.reshape(4, -1)[:, chosen]
    s, s_variance, b, b_variance = held_out if (held_out > 0).all() else counted
    low, excess, high = needed_excess(b + np.sqrt(b_variance) * np.array([-0.1, 0, 0.1]), alpha)
    error = excess / s * np.hypot(np.sqrt(s_variance) / s, (high - low) / 0.2 / excess)
    step, size = np.unravel_index(chosen, total.shape[1:])
    plain = needed_excess(counted[2], alpha) / counted[0]
    return BestCuts(
        -thresholds[step], radii[size], counted[0], counted[2], plain, excess / s, error
    )
