"""A process's histogram at +1σ and −1σ, in a form that every fitting program can use."""

import numpy as np

from mvakit.arrays import Float64

# A rate is interpolated in its logarithm, which rules out 0. Further below this share of the
# nominal yield, pyhf's polynomial between ±1σ would turn negative.
_LEAST_RATE = 0.01
_LEAST_MIRRORED = 0.1  # a mirror image below this share of the nominal yield is taken by ratio


def rate_and_shape(nominal: Float64, varied: Float64) -> tuple[float, Float64]:
    """The factor on the total, and the varied yields without it.

    An interference, whose bins nearly cancel, has no total to scale.
    """
    if not _has_total(nominal) or (rate := float(varied.sum() / nominal.sum())) <= 0:
        return 1.0, varied
    return rate, varied / rate


def _has_total(nominal: Float64) -> bool:
    return bool(abs(nominal.sum()) > np.abs(nominal).sum() / 2)


def usable(nominal: Float64, varied: Float64) -> Float64:
    """A variation that all but empties a process leaves it a little of its nominal shape."""
    if _has_total(nominal) and abs(varied.sum()) < _LEAST_RATE * abs(nominal.sum()):
        return _LEAST_RATE * nominal
    return varied


def mirrored(nominal: Float64, varied: Float64) -> Float64:
    """The other side. The rate and the shape are mirrored apart, as cabinetry does.

    >>> mirrored(np.array([10.0, 10.0]), np.array([12.0, 12.0])).tolist()
    [8.0, 8.0]
    >>> mirrored(np.array([10.0, 10.0]), np.array([25.0, 25.0])).tolist()
    [4.0, 4.0]
    """
    rate, shape = rate_and_shape(nominal, varied)
    if not _has_total(nominal):
        return 2 * nominal - shape
    ratios = np.divide(shape, nominal, np.ones(len(shape)), where=nominal != 0)
    other = nominal * _mirrored_factor(ratios)
    return other * (nominal.sum() / other.sum() * _mirrored_factor(np.array(rate)))


def _mirrored_factor(factor: Float64) -> Float64:
    return np.where(2 - factor > _LEAST_MIRRORED, 2 - factor, 1 / np.maximum(factor, 1))
