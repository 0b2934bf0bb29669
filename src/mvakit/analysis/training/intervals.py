"""An interval around each estimate of a regression, by normalised split conformal prediction.

Trees learn how large the residuals are. The interval reaches as many of these sizes below and above
the estimate as it takes to cover the wanted share of events that neither has learned from. The
method is that of Papadopoulos, Gammerman and Vovk (2008), with each side calibrated on its own.
"""

from dataclasses import replace

import numpy as np

from mvakit.arrays import Float64
from mvakit.errors import Error
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.boosting import GradientBoostingRegressor
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.transforms import Interpolate
from mvakit.stats.weighted import effective_size, quantiles

_LEAST_BEYOND = 2  # effective calibration events beyond each bound
_LATEST = 0.25  # of ordered events: the share on which the trees for the size stop
_SMALLEST_SIZE = 0.1  # of the median residual
_UNCLIPPED = 0.99  # larger residuals are clipped, so that a few outliers do not steer the trees


def check_calibration_events(weight: Float64, share: float) -> None:
    needed = _LEAST_BEYOND / ((1 - share) / 2)
    if not weight.sum() > 0 or effective_size(weight) < needed - 1e-9:
        raise Error(
            f"interval: {share:g} needs {np.ceil(needed - 1e-9):.0f} effective validation events "
            f"in each fold, but one has {np.floor(effective_size(weight)):.0f}. Supply more "
            "events, or ask for a lower share."
        )


def with_intervals(
    estimate: Predictor,
    unseen_scores: Float64,
    data: TrainingSet,
    share: float,
    seed: int,
    lateness: Float64 | None = None,
) -> Predictor:
    """A predictor of the estimates of all targets, then their lower and then their upper bounds.

    `unseen_scores` holds for each event an estimate by the same method, trained without that event.
    Residuals on training events would be too small, most of all where the events are noisy.
    `lateness` orders the events, latest first, if neighbours in time are alike.
    """
    validation = data.validation
    assert validation is not None
    residuals = data.y.reshape(len(data), -1) - unseen_scores
    weight = data.w[validation]
    n_independent, others = effective_size(weight), data.take(~validation)
    if lateness is not None:
        in_order = np.argsort(lateness[validation], kind="stable")
        n_independent /= _alike_neighbours(residuals[validation, 0][in_order])
        # Stopped on events among their own, the trees would learn the sizes by heart.
        earlier = lateness[~validation]
        others = replace(others, validation=earlier < np.quantile(earlier, _LATEST))
    # k/(n + 1) of new values lie below the kth of n.
    levels = np.array([1 - share, 1 + share]) / 2
    levels = np.clip(levels + (levels - 0.5) / n_independent, 0, 1)
    sizes, reaches = [], []
    for residual in residuals.T:
        sizes.append(_size_predictor(others, residual[~validation], seed))
        in_sizes = residual[validation] / sizes[-1].score(data.x[validation])[:, 0]
        reaches.append(quantiles(in_sizes, weight, levels))
    one, (below, above) = np.eye(len(sizes)), np.transpose(reaches)
    bounds = np.block([[one, one, one], [0 * one, np.diag(below), np.diag(above)]])
    return chain(Beside((estimate, *sizes)), Linear(bounds, np.zeros(3 * len(sizes))))


def _alike_neighbours(residual: Float64) -> float:
    """How many successive events tell as much as one: 1 + 2Σρ, up to the first ρ below 0."""
    products = np.fft.irfft(np.abs(np.fft.rfft(residual - residual.mean(), 2 * len(residual))) ** 2)
    correlation = np.append(products[1 : len(residual)] / (products[0] or 1.0), -1)
    return float(1 + 2 * correlation[: np.argmax(correlation < 0)].sum())


def _size_predictor(data: TrainingSet, residual: Float64, seed: int) -> Predictor:
    """A predictor of the mean |residual|, which is always positive."""
    typical, largest = np.quantile(np.abs(residual), [0.5, _UNCLIPPED])
    smallest = _SMALLEST_SIZE * typical or 1e-30
    limits = np.array([smallest, max(largest, 2 * smallest)])
    trees = GradientBoostingRegressor(max_depth=3, random_state=seed % 2**32)
    trees._fit(replace(data, y=np.minimum(np.abs(residual), limits[1]), w=np.abs(data.w)))
    return chain(trees._predictor, Interpolate.through([(limits, limits)], rounded=False))
