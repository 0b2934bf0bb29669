"""The projected likelihood, which multiplies one-dimensional densities."""

from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from mvakit.arrays import Array, Float64
from mvakit.methods import moments
from mvakit.methods.base import MarginClassifier
from mvakit.methods.constraints import Constraints, Interval, SearchSpace
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import with_probabilities
from mvakit.predictors.transforms import Columns, Fill, Interpolate
from mvakit.records.details import Details, LogRatioCurve
from mvakit.runtime.threads import parallel
from mvakit.stats import effective_size

_GRID_STEP = 0.01
# In σ, and wide enough for every rank that `moments.cumulative_distribution` returns.
_GRID = np.arange(-650, 651) * _GRID_STEP
_MAX_PLOTTED_FEATURES = 12


class _LogDensity(NamedTuple):
    """The log density ratios of one feature, for each output of the classifier."""

    knots: Float64  # (n_knots,)
    log_values: Float64  # (n_outputs, n_knots)
    missing: Float64  # (n_outputs,), for a missing value


class ProjectedLikelihood(MarginClassifier):
    """The projected likelihood ratio, also known as naive Bayes.

    The score is L_s/(L_s + L_b), where each L is the class's total weight times the product of
    its one-dimensional densities. This is the best classifier if the features are independent,
    and it ignores any correlations.

    Each density is a Gaussian kernel estimate. The feature is first mapped to a Gaussian
    distribution, which makes the kernel wider in the tails. A missing value contributes the
    fraction of each class in which that feature is missing.

    Parameters
    ----------
    smoothing : float, default=1.0
        A factor on the width of the kernel.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import ProjectedLikelihood
    >>> x, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> ProjectedLikelihood().fit(x, y).predict([[1.5], [5.5]])
    array([0, 1])

    References
    ----------
    A. Hoecker et al., TMVA: Toolkit for Multivariate Data Analysis, arXiv:physics/0703039.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "smoothing": [Interval(Real, 0, 100, closed="right")]
    }
    _takes_missing = True
    _search_space: ClassVar[SearchSpace] = {"smoothing": {"low": 0.2, "high": 4.0, "log": True}}

    def __init__(self, *, smoothing: float = 1.0) -> None:
        self.smoothing = smoothing

    def _train(self, data: TrainingSet) -> Predictor:
        totals, n_features = np.bincount(data.y, data.w), data.x.shape[1]
        n_effective = min(effective_size(data.w[data.y == k]) for k in range(data.n_classes))
        normalised_weights = data.w / totals[data.y]
        sigma = self.smoothing * 0.9 * max(n_effective, 1) ** -0.2
        floor = 0.5 / n_effective
        densities = parallel(
            lambda column: _fit_log_density(column, data, normalised_weights, sigma, floor),
            data.x.T,
        )
        curves = [(density.knots, row) for density in densities for row in density.log_values]
        n_outputs = len(densities[0].log_values)
        steps = [
            Columns(n_features, np.repeat(np.arange(n_features), n_outputs)),
            Interpolate.through(curves),
            Fill(np.concatenate([density.missing for density in densities]), np.empty(0, np.int32)),
            Linear(np.tile(np.eye(n_outputs), (n_features, 1)), _log_ratios(np.log(totals))),
        ]
        self._densities = densities
        if n_outputs == 1:  # no column has to be repeated
            del steps[0]
        return with_probabilities(chain(*steps))

    def _details(self, held_out: TrainingSet) -> Details:
        importances = [
            _standard_deviation(density, column, held_out.w)
            for density, column in zip(self._densities, held_out.x.T, strict=True)
        ]
        details: Details = {"importance": {"measure": "spread of its term", "values": importances}}
        if held_out.n_classes == 2:
            ranking = np.argsort(np.negative(importances), kind="stable")
            shown = ranking[:_MAX_PLOTTED_FEATURES].tolist()
            names = held_out.column_names
            details["log_ratios"] = [_log_ratio_curve(names[j], self._densities[j]) for j in shown]
        return details


def _fit_log_density(
    column: Array, data: TrainingSet, normalised_weights: Float64, sigma: float, floor: float
) -> _LogDensity:
    """Kernel estimates of one feature's density in each class, with a kernel of width `sigma`.

    `normalised_weights` sum to 1 in each class. `floor`, the weight of half an event, is added
    everywhere, so that no density is zero.
    """
    column = np.ascontiguousarray(column)
    knots, ranks = moments.cumulative_distribution(column, np.abs(data.w))
    gaussian_knots, is_missing = ndtri(ranks), np.isnan(column)
    gaussianised = np.interp(column[~is_missing], knots, gaussian_knots)
    bins = np.rint((gaussianised - _GRID[0]) / _GRID_STEP).astype(int)
    cells = data.y[~is_missing] * len(_GRID) + bins
    counts = np.bincount(
        cells, normalised_weights[~is_missing], data.n_classes * len(_GRID)
    ).astype(float)
    smooth = gaussian_filter1d(
        counts.reshape(data.n_classes, -1), sigma / _GRID_STEP, mode="constant"
    )
    within_kernel = np.maximum(smooth, 0) * max(np.sqrt(2 * np.pi) * sigma / _GRID_STEP, 1)
    log_values = np.array(
        [np.interp(gaussian_knots, _GRID, row) for row in np.log(within_kernel + floor)]
    )
    missing = np.maximum(
        np.bincount(data.y[is_missing], normalised_weights[is_missing], data.n_classes), 0
    )
    return _LogDensity(knots, _log_ratios(log_values), _log_ratios(np.log(missing + floor)))


def _log_ratios(log_values: Float64) -> Float64:
    """For two classes the second's log less the first's, and otherwise each less their mean."""
    return (
        np.diff(log_values, axis=0)
        if len(log_values) == 2
        else log_values - log_values.mean(axis=0)
    )


def _standard_deviation(density: _LogDensity, column: Array, w: Float64) -> float:
    """How much this feature's contribution to the log likelihood varies between events."""
    values = np.column_stack(
        [np.interp(column, density.knots, log_values) for log_values in density.log_values]
    )
    values[np.isnan(column)] = density.missing
    abs_weights = np.abs(w)
    return float(
        np.sqrt(moments.variance(values, abs_weights, moments.mean(values, abs_weights)).sum())
    )


def _log_ratio_curve(name: str, density: _LogDensity) -> LogRatioCurve:
    tail = (
        len(density.knots) // 8 if len(density.knots) > 50 else 0
    )  # the plot leaves out sparse tails
    central = slice(tail, len(density.knots) - tail)
    return {
        "feature": name,
        "x": density.knots[central].tolist(),
        "y": density.log_values[0, central].tolist(),
    }
