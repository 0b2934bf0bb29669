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
    estimate: Predictor, unseen_scores: Float64, data: TrainingSet, share: float, seed: int
) -> Predictor:
    """A predictor of the estimates of all targets, then their lower and then their upper bounds.

    `unseen_scores` holds for each event an estimate by the same method, trained without that event.
    Residuals on training events would be too small, most of all where the events are noisy.
    """
    validation = data.validation
    assert validation is not None
    residuals = data.y.reshape(len(data), -1) - unseen_scores
    weight = data.w[validation]
    # k/(n + 1) of new values lie below the kth of n.
    levels = np.array([1 - share, 1 + share]) / 2
    levels += (levels - 0.5) / effective_size(weight)
    sizes, reaches = [], []
    for residual in residuals.T:
        sizes.append(_size_predictor(data.take(~validation), residual[~validation], seed))
        in_sizes = residual[validation] / sizes[-1].score(data.x[validation])[:, 0]
        reaches.append(quantiles(in_sizes, weight, levels))
    one, (below, above) = np.eye(len(sizes)), np.transpose(reaches)
    bounds = np.block([[one, one, one], [0 * one, np.diag(below), np.diag(above)]])
    return chain(Beside((estimate, *sizes)), Linear(bounds, np.zeros(3 * len(sizes))))


def _size_predictor(data: TrainingSet, residual: Float64, seed: int) -> Predictor:
    """A predictor of the mean |residual|, which is always positive."""
    typical, largest = np.quantile(np.abs(residual), [0.5, _UNCLIPPED])
    smallest = _SMALLEST_SIZE * typical or 1e-30
    limits = np.array([smallest, max(largest, 2 * smallest)])
    trees = GradientBoostingRegressor(max_depth=3, random_state=seed % 2**32)
    trees._fit(replace(data, y=np.minimum(np.abs(residual), limits[1]), w=np.abs(data.w)))
    return chain(trees._predictor, Interpolate.through([(limits, limits)], rounded=False))
