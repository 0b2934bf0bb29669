"""Weighted k-means and Gaussian mixtures. An event's score is the number of its cluster."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.base import ClusterMixin
from sklearn.cluster import kmeans_plusplus

from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error
from mvakit.methods import moments
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import NOT_NEGATIVE, POSITIVE_INTEGER, Constraints, Interval
from mvakit.methods.data import TrainingSet
from mvakit.methods.lloyd import MIN_NET_WEIGHT, lloyd, nearest_centres
from mvakit.model.model import ScoreKind
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain, steps_of
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.radial import Distances
from mvakit.records.details import Details

_N_CLUSTERS = [Interval(Integral, 1, 10_000, closed="both")]
_MIN_VARIANCE = 1e-6  # of a component in any direction, relative to that of all events


class _Clusterer(ClusterMixin, Estimator):
    _parameter_constraints: ClassVar[Constraints] = {
        "n_init": [POSITIVE_INTEGER],
        "max_iter": [POSITIVE_INTEGER],
        "tol": [NOT_NEGATIVE],
        "random_state": ["random_state"],
    }
    _score_kind: ClassVar[ScoreKind] = "label"
    _transform = ("standardise",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters, and store the cluster of each event in `labels_`."""
        self.labels_ = super().fit(X, y, sample_weight).predict(X)
        return self

    def predict(self, X: Any) -> Int64:
        """The number of each event's cluster."""
        return self._scores(X)[:, 0].astype(np.int64)

    def _record_history(self, history: list[float]) -> None:
        self._history, self.n_iter_ = history, len(history)

    def _details(self, held_out: TrainingSet) -> Details:
        return {"loss": {"unit": "iterations", "training": self._history}}


class KMeans(_Clusterer):
    """k-means clustering of weighted events, by Lloyd's algorithm.

    An event belongs to the nearest centre. Clusters are numbered in order along the main axis of
    their centres, so that similar samples give the same numbers.

    Parameters
    ----------
    n_clusters : int, default=3
        The number of clusters.
    n_init : int, default=5
        The number of k-means++ starts. The result with the least mean squared distance is kept.
    max_iter : int, default=300
        The largest number of iterations from each start.
    tol : float, default=1e-6
        Iteration stops when the mean squared distance changes by less than this fraction.
    random_state : int, RandomState or None, default=0
        The seed for the starting centres.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre, with the weights scaled to a
        mean absolute value of 1.
    labels_ : ndarray of shape (n_events,)
        The cluster of each training event.
    n_iter_ : int
        The number of iterations from the best start.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import KMeans
    >>> KMeans(2).fit([[0], [2], [10], [12]]).cluster_centers_.ravel().round(3)
    array([ 1., 11.])

    References
    ----------
    S. P. Lloyd, Least squares quantization in PCM, IEEE Trans. Inf. Theory 28 (1982) 129.

    D. Arthur and S. Vassilvitskii, k-means++: the advantages of careful seeding, Proc. SODA
    (2007) 1027.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_Clusterer._parameter_constraints,
        "n_clusters": _N_CLUSTERS,
    }

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_init: int = 5,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _train(self, data: TrainingSet) -> Predictor:
        origin = moments.mean(data.x, data.w)
        x = data.x - origin
        starts = _initial_centres(x, data.w, self.n_clusters, self.n_init, self._rng())
        runs = (lloyd(x, data.w, start, self.max_iter, self.tol) for start in starts)
        centres, history = min(runs, key=lambda run: run[1][-1])
        centres = centres[_order_along_main_axis(centres)]
        self.cluster_centers_ = centres + origin
        self.inertia_ = float(data.w @ nearest_centres(x, centres)[1])
        self._record_history(history)
        nearness = Linear(centres.T, -np.square(centres).sum(axis=1) / 2 - centres @ origin)
        return chain(nearness, Link("argmax", len(centres)))


class _MixtureParameters(NamedTuple):
    fractions: Float64
    means: Float64
    whitenings: Float64  # for each component, the matrix that gives it unit covariance

    @property
    def log_peak_heights(self) -> Float64:
        """The log of each component's fraction times its peak density, up to a constant."""
        return np.log(self.fractions) + np.linalg.slogdet(self.whitenings)[1]


class GaussianMixture(_Clusterer):
    """A mixture of Gaussians with free covariances, fitted by expectation-maximisation.

    An event belongs to its most probable component. Components are numbered in order along the
    main axis of their means, so that similar samples give the same numbers.

    Parameters
    ----------
    n_components : int, default=3
        The number of Gaussians.
    n_init : int, default=3
        The number of starts, each from k-means. The result with the highest likelihood is kept.
    max_iter : int, default=200
        The largest number of iterations from each start.
    tol : float, default=1e-4
        Iteration stops when the mean log likelihood rises by less than this.
    random_state : int, RandomState or None, default=0
        The seed for the starting centres.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The fraction of the events in each component.
    means_ : ndarray of shape (n_components, n_features)
        The means of the components.
    covariances_ : ndarray of shape (n_components, n_features, n_features)
        Their covariance matrices.
    labels_ : ndarray of shape (n_events,)
        The cluster of each training event.
    n_iter_ : int
        The number of iterations from the best start.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import GaussianMixture
    >>> GaussianMixture(2).fit([[0], [1], [2], [20], [21]]).weights_.round(3)
    array([0.6, 0.4])

    References
    ----------
    A. P. Dempster, N. M. Laird and D. B. Rubin, Maximum likelihood from incomplete data via the
    EM algorithm, J. R. Stat. Soc. B 39 (1977) 1.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_Clusterer._parameter_constraints,
        "n_components": _N_CLUSTERS,
    }

    def __init__(
        self,
        n_components: int = 3,
        *,
        n_init: int = 3,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def predict_proba(self, X: Any) -> Float64:
        """The probability that each event came from each component: (n_events, n_components)."""
        self._events(X)
        *steps, last = steps_of(self._predictor)
        return self._scores(X, chain(*steps, Link("softmax", last.n_inputs)))

    def _train(self, data: TrainingSet) -> Predictor:
        origin, basis = moments.mean(data.x, data.w), moments.varying_directions(data.x, data.w)
        x, n_clusters, abs_weights = data.x - origin, self.n_components, np.abs(data.w)
        starts = _initial_centres(x, data.w, n_clusters, self.n_init, self._rng())
        labels = (nearest_centres(x, lloyd(x, data.w, start, 30, 1e-4)[0])[0] for start in starts)
        z, rounding_covariance = x @ basis, basis.T * _rounding_variances(data.x) @ basis
        runs = (
            self._expectation_maximisation(
                z, data.w, rounding_covariance, np.eye(n_clusters)[:, label]
            )
            for label in labels
        )
        mixture, history = min(runs, key=lambda run: run[1][-1])
        to_features = basis.T @ moments.covariance(x, abs_weights, moments.mean(x, abs_weights))
        means = origin + mixture.means @ to_features
        order = _order_along_main_axis(means)
        self.weights_, self.means_ = mixture.fractions[order], means[order]
        covariance_roots = np.linalg.solve(mixture.whitenings[order], to_features[None])
        self.covariances_ = covariance_roots.swapaxes(1, 2) @ covariance_roots
        self._record_history(history)
        return chain(
            Distances(self.means_, basis @ mixture.whitenings[order], squared=True),
            Linear(-np.eye(n_clusters) / 2, mixture.log_peak_heights[order]),
            Link("argmax", n_clusters),
        )

    def _expectation_maximisation(
        self, z: Float64, w: Float64, rounding_covariance: Float64, responsibilities: Float64
    ) -> tuple[_MixtureParameters, list[float]]:
        """Fit the mixture to whitened `z`. `responsibilities` is (n_components, n_events)."""
        history: list[float] = []
        by_feature = np.ascontiguousarray(z.T)
        for _ in range(self.max_iter):
            parts = [
                _fit_component(z, w * responsibility, w, rounding_covariance)
                for responsibility in responsibilities
            ]
            totals, means, whitenings = map(np.array, zip(*parts, strict=True))
            mixture = _MixtureParameters(totals / totals.sum(), means, whitenings)
            responsibilities = np.empty((len(parts), len(z)))
            for squared, (_, mean, whitening) in zip(responsibilities, parts, strict=True):
                offsets = whitening.T @ by_feature
                offsets -= (mean @ whitening)[:, None]
                np.einsum("ij,ij->j", offsets, offsets, out=squared)
            log_densities = mixture.log_peak_heights[:, None] - responsibilities / 2
            largest = log_densities.max(axis=0)
            responsibilities = np.exp(log_densities - largest)
            responsibilities /= (total := responsibilities.sum(axis=0))
            log_likelihoods = largest + np.log(total)
            history.append(-float(np.average(log_likelihoods, weights=w)))
            if len(history) > 1 and history[-2] - history[-1] <= self.tol:
                break
        return mixture, history


def _rounding_variances(x: Array) -> Float64:
    """The variance due to rounding in each feature, from the smallest step between its values.

    It is added to every component. Otherwise one could collapse onto a repeated value, where the
    likelihood has no upper limit.
    """
    steps = (np.diff(np.unique(column).astype(float)) for column in x.T)
    return np.array([step.min() ** 2 / 12 if len(step) else 0.0 for step in steps])


def _fit_component(
    z: Float64, w: Float64, all_weights: Float64, rounding_covariance: Float64
) -> tuple[float, Float64, Float64]:
    """The total weight, mean and whitening matrix of one component."""
    if not w.sum() > MIN_NET_WEIGHT * np.abs(w).sum():  # empty, or cancelled: let it fade
        w = 1e-12 * all_weights
    mean = w @ z / w.sum()
    values, vectors = np.linalg.eigh(moments.covariance(z, w, mean) + rounding_covariance)
    return w.sum(), mean, vectors / np.sqrt(np.abs(values) + _MIN_VARIANCE)


def _initial_centres(
    x: Float64, w: Float64, n_clusters: int, n_starts: int, rng: np.random.Generator
) -> Iterator[Float64]:
    """Yield `n_starts` sets of k-means++ centres, from the events of positive weight."""
    if not (w > 0).all():
        x, w = x[w > 0], w[w > 0]
    for seed in rng.integers(2**31, size=n_starts):
        with config_context(assume_finite=True, skip_parameter_validation=True):
            size = min(n_clusters, len(x))
            centres = kmeans_plusplus(x, size, sample_weight=w, random_state=seed)[0]
        if (found := len(np.unique(centres, axis=0))) < n_clusters:
            raise Error(
                f"{n_clusters} clusters need as many different events, but there are only {found}. "
                "Ask for fewer clusters, or use features that vary."
            )
        yield centres


def _order_along_main_axis(centres: Float64) -> Array:
    """The order of the centres along their first principal axis."""
    axis = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2][0]
    return np.argsort(centres @ axis * np.sign(axis[np.abs(axis).argmax()]), kind="stable")
