"""Methods that learn what ordinary events look like, and score the unusual ones higher."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Float32, Float64, Int64
from mvakit.methods import moments
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, Interval
from mvakit.methods.data import TrainingSet
from mvakit.model.model import ScoreKind
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.links import Link
from mvakit.predictors.radial import Distances
from mvakit.predictors.trees.assemble import TreeArrays, assemble
from mvakit.runtime.jit import inline, kernel


class _AnomalyDetector(Estimator):
    _score_kind: ClassVar[ScoreKind] = "rank"
    _transform: ClassVar[tuple[str, ...]] = ("fill",)

    def anomaly_score(self, X: Any) -> Float64:
        """Higher for more unusual events, as the saved model scores them."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: Any) -> Float64:
        """Minus `anomaly_score`: as in scikit-learn, higher means more ordinary."""
        return -self.anomaly_score(X)


class MahalanobisDistance(_AnomalyDetector):
    """Anomaly detection by the distance from the mean, in standard deviations.

    `anomaly_score` is √((x − μ)ᵀV⁻¹(x − μ)), for the weighted mean μ and covariance V.
    Directions in which the training events do not vary are ignored. There are no parameters.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import MahalanobisDistance
    >>> detector = MahalanobisDistance().fit([[-2], [2]])
    >>> detector.anomaly_score([[0], [6]]).round(3)
    array([0., 3.])

    References
    ----------
    P. C. Mahalanobis, On the generalised distance in statistics, Proc. Natl. Inst. Sci. India 2
    (1936) 49.
    """

    def _train(self, data: TrainingSet) -> Predictor:
        return Distances(
            moments.mean(data.x, data.w)[None], moments.whitening_matrix(data.x, data.w)[None]
        )


class IsolationForest(_AnomalyDetector):
    """Anomaly detection by how few random cuts it takes to isolate an event.

    `anomaly_score` is 2^(−h/c), where h is the mean depth at which the trees isolate the event
    and c is the depth expected of an ordinary one. Ordinary events score about 0.5 or less, and
    unusual ones up to 1. It cannot train on negative weights.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : int, default=256
        The number of events, drawn by weight, from which each tree is grown.
    random_state : int, RandomState or None, default=0
        The seed for the events drawn and the cuts.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import IsolationForest
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(200, 2))
    >>> IsolationForest(n_estimators=20).fit(x).anomaly_score([[0, 0], [5, 5]]) > 0.6
    array([False,  True])

    References
    ----------
    F. T. Liu, K. M. Ting and Z.-H. Zhou, Isolation forest, Proc. IEEE ICDM (2008) 413.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_estimators": [POSITIVE_INTEGER],
        "max_samples": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _subtracts = False  # a weight is the probability of being drawn

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: int = 256,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Predictor:
        rng, n_drawn = self._rng(), min(self.max_samples, len(data))
        if np.ptp(data.w):
            samples = list(
                rng.choice(len(data), (self.n_estimators, n_drawn), p=data.w / data.w.sum())
            )
        else:
            samples = [rng.choice(len(data), n_drawn, False) for _ in range(self.n_estimators)]
        value_per_level = -np.log(2) / (self.n_estimators * max(float(_expected_depth(n_drawn)), 1))
        trees = []
        for rows in samples:
            feature, cut, left, depth, cover = _isolation_tree(data.x[rows], rng)
            values = value_per_level * (depth + _expected_depth(cover)) * (feature < 0)
            right = np.where(feature < 0, -1, left + 1)
            trees.append(TreeArrays(feature, cut, left, right, values, cover=cover))
        return chain(assemble(trees, data.x.shape[1], 0.0), Link("exp"))


def _expected_depth(n: Any) -> Float64:
    """The mean path length of a failed search in a random binary tree of n events."""
    harmonic = np.log(np.maximum(n - 1, 1)) + np.euler_gamma
    return np.where(n > 2, 2 * (harmonic - (n - 1) / n), n - 1.0)


@kernel
def _isolation_tree(
    x: Float32, rng: np.random.Generator
) -> tuple[Int64, Float64, Int64, Int64, Int64]:
    """A tree of random cuts. For each node: feature, cut, left child, depth and number of events.

    The rows of `x` are reordered, so that those of each node lie together.
    """
    max_depth = int(np.ceil(np.log2(len(x))))
    size = 2 << max_depth
    feature, cut, left = np.full(size, -1), np.zeros(size), np.full(size, -1)
    depth, first, cover = np.zeros(size, np.int64), np.zeros(size, np.int64), np.full(size, len(x))
    varying, node, n_nodes = np.empty(x.shape[1], np.int64), 0, 1
    while node < n_nodes:
        events, n_varying = x[first[node] : first[node] + cover[node]], 0
        for j in range(x.shape[1] if depth[node] < max_depth else 0):
            for row in range(1, len(events)):
                if events[row, j] != events[0, j]:
                    varying[n_varying] = j
                    n_varying += 1
                    break
        if n_varying:
            j = feature[node] = varying[rng.integers(0, n_varying)]
            low, high = np.float64(events[:, j].min()), np.float64(events[:, j].max())
            cut[node], left[node] = rng.uniform(low, high), n_nodes
            n_left = _move_left(events, j, cut[node])
            first[n_nodes], first[n_nodes + 1] = first[node], first[node] + n_left
            cover[n_nodes], cover[n_nodes + 1] = n_left, len(events) - n_left
            depth[n_nodes] = depth[n_nodes + 1] = depth[node] + 1
            n_nodes += 2
        node += 1
    return feature[:node], cut[:node], left[:node], depth[:node], cover[:node]


@inline
def _move_left(events: Float32, feature: int, cut: float) -> int:
    """Move the events at or below the cut to the front, and return their number."""
    n_left = 0
    for row in range(len(events)):
        if events[row, feature] <= cut:
            for j in range(events.shape[1]):
                events[row, j], events[n_left, j] = events[n_left, j], events[row, j]
            n_left += 1
    return n_left
