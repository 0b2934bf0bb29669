"""A decision tree that sees each event once (Domingos and Hulten, KDD 2000)."""

import warnings
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mvakit import limits
from mvakit.arrays import Float64
from mvakit.errors import Error, listing
from mvakit.methods.base import Classifier, _as_our_errors
from mvakit.methods.chunks import checked_chunk, declared_classes, index_among
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    Interval,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.hoeffding.adaptive import AdaptiveTree
from mvakit.methods.hoeffding.leaves import CELL_DEPTH
from mvakit.methods.hoeffding.saving import growth_of, restore
from mvakit.methods.hoeffding.splitting import HoeffdingParams
from mvakit.methods.hoeffding.stream import StreamingTree
from mvakit.model.contents import TreeGrowth
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.summary import column_ranges, provenance
from mvakit.predictors.base import Predictor
from mvakit.records.details import Details
from mvakit.stats import effective_size

_SHUFFLED_VALUES = 1 << 21


class HoeffdingTreeClassifier(Classifier):
    """A decision tree that learns from a stream of events, in bounded memory.

    `partial_fit` takes one chunk after another. The classes must be mixed throughout the stream,
    but the way it is divided into chunks changes nothing.

    A leaf splits once the gains of its two best features differ by more than Hoeffding's bound, ε =
    √(R² ln(1/δ) / 2n). R is the range of the criterion, and n is the effective number of events in
    the leaf.

    Parameters
    ----------
    criterion : {"entropy", "gini"}, default="entropy"
        The impurity that splits reduce.
    delta : float, default=1e-7
        δ in the bound: the accepted probability of splitting on the wrong feature.
    tie_threshold : float or "auto", default="auto"
        A leaf also splits once ε is below this, even if its two best features are tied. "auto" is
        0.15. With naive Bayes, which needs fuller leaves, it falls to 0.05 beyond 32 leaves.
    leaf_prediction : {"naive_bayes", "purity"}, default="naive_bayes"
        "purity" gives all events of a leaf its fraction of each class. "naive_bayes" refines that
        with the leaf's histograms of the eight features that separate best in it.
    grace_period : int, default=200
        The events that a leaf sees before it first tries to split, and the fewest between attempts.
    min_samples_leaf : int, default=10
        The fewest effective events on each side of a split.
    smoothing : float, default=50.0
        A node's purity is mixed with this many events at its parent's purity.
    max_depth : int or None, default=None
        The largest depth of the tree.
    max_bins : int, default=32
        The first 10,000 events fix this many quantiles of each feature as the possible cuts.
    max_megabytes : float, default=100.0
        The memory for the leaves' histograms. Once it is full the tree stops growing, and only the
        purities of its leaves still improve.
    adaptive : bool, default=False
        Follow a stream that changes. Events are then learned in steps of at least 250, and each
        step is first tested: a branch that has gone stale forgets its old events, or is replaced.
        The classes are weighted to keep the shares that they had in the first 2,000 events.
    random_state : int, RandomState or None, default=0
        The seed with which `fit` shuffles the events.
    n_jobs : int or None, default=None
        The largest number of threads. None allows all cores given to the job.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes.
    n_features_in_ : int
        The number of features.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all splits.

    References
    ----------
    P. Domingos and G. Hulten, "Mining High-Speed Data Streams", KDD 2000.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(30_000, 2))
    >>> tree = HoeffdingTreeClassifier()
    >>> for chunk in np.split(x, 10):
    ...     tree = tree.partial_fit(chunk, chunk[:, 0] > 0, classes=[False, True])
    >>> tree.predict([[1.0, 0.0], [-1.0, 0.0]])
    array([ True, False])
    """

    _takes_missing = True
    _parameter_constraints: ClassVar[Constraints] = {
        "criterion": [StrOptions({"entropy", "gini"})],
        "delta": [Interval(Real, 0, 1, closed="neither")],
        "tie_threshold": [Interval(Real, 0, np.inf, closed="left"), StrOptions({"auto"})],
        "leaf_prediction": [StrOptions({"naive_bayes", "purity"})],
        "grace_period": [POSITIVE_INTEGER],
        "min_samples_leaf": [POSITIVE_INTEGER],
        "smoothing": [Interval(Real, 0, np.inf, closed="left")],
        "max_depth": [Interval(Integral, 1, limits.TREE_DEPTH.most, closed="both"), None],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "max_megabytes": [Interval(Real, 0, np.inf, closed="neither")],
        "adaptive": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _search_space: ClassVar[SearchSpace] = {
        "tie_threshold": {"low": 0.05, "high": 0.4, "log": True},
        "criterion": ["entropy", "gini"],
    }

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        delta: float = 1e-7,
        tie_threshold: float | str = "auto",
        leaf_prediction: str = "naive_bayes",
        grace_period: int = 200,
        min_samples_leaf: int = 10,
        smoothing: float = 50.0,
        max_depth: int | None = None,
        max_bins: int = 32,
        max_megabytes: float = 100.0,
        adaptive: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.delta = delta
        self.tie_threshold = tie_threshold
        self.leaf_prediction = leaf_prediction
        self.grace_period = grace_period
        self.min_samples_leaf = min_samples_leaf
        self.smoothing = smoothing
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.max_megabytes = max_megabytes
        self.adaptive = adaptive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of events, in their order.

        The first call fixes the options and the classes.

        Parameters
        ----------
        X : array-like of shape (n_events, n_features)
            The features. NaN is a missing value.
        y : array-like of shape (n_events,)
            The labels.
        classes : array-like, default=None
            All labels of the stream. The first call needs them, unless its chunk holds them all.
        sample_weight : array-like of shape (n_events,), default=None
            Signed weights, on the same scale in every chunk.

        Returns
        -------
        self
        """
        first = not hasattr(self, "_stream")
        if first:
            self._check_options()
        chunk = checked_chunk(self, X, y, sample_weight, first, sets_shifts=first)
        if first or classes is not None:
            self._declare_classes(np.asarray(chunk.y if classes is None else classes), first)
        labels = index_among(self.classes_, chunk.y)
        if first:
            self._inputs, self._labels = Inputs(chunk.features), tuple(map(str, self.classes_))
            self._ranges = None  # type: ignore[assignment]
            self._stream = self._new_stream(chunk.x.shape[1], len(self._labels))
        if len(chunk):
            with self._threads():
                self._widen_ranges(chunk)
                self._stream.update(chunk.x, labels, chunk.w)
        self.__dict__.pop("_predictor", None)
        return self

    @cached_property
    def _predictor(self) -> Predictor:  # type: ignore[override]
        """The predictor is built on first use, and not after each chunk."""
        return self._present_predictor()

    def _present_predictor(self) -> Predictor:
        return self._stream.to_predictor(self._labels)

    def _declare_classes(self, labels: Any, first: bool) -> None:
        if not labels.size:
            raise Error("No event has a weight and no class is named. Pass classes=.")
        with _as_our_errors():
            classes, _ = declared_classes(labels)
        if not first and not np.array_equal(classes, self.classes_):
            raise Error(f"The classes are {listing(self.classes_)}, not {listing(classes)}.")
        self.classes_ = classes

    def _widen_ranges(self, chunk: TrainingSet) -> None:
        ranges = column_ranges(chunk.x)
        if self._ranges is not None:
            ranges = column_ranges(np.vstack([self._ranges, ranges]))
        self._ranges = ranges

    def _fit(self, data: TrainingSet) -> Self:
        super()._fit(data)
        # `fit` normalises the weights, but a later `partial_fit` receives them as given.
        self._stream.weight_unit *= np.abs(data.w[data.w != 0]).mean()
        return self

    def _train(self, data: TrainingSet) -> Predictor:
        self._stream = self._new_stream(data.x.shape[1], len(self._labels))
        order = self._rng().permutation(len(data))
        for rows in np.array_split(order, min(data.x.size // _SHUFFLED_VALUES + 1, len(data))):
            self._stream.update(data.x.take(rows, axis=0), data.y[rows], data.w[rows])
        if not self._stream.feature_importances().any():
            message = (
                f"The Hoeffding tree made no cut in {effective_size(data.w):,.0f} effective "
                "events. Supply more, raise tie_threshold, or use bdt."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self._present_predictor()

    def _new_stream(self, n_features: int, n_classes: int) -> StreamingTree:
        entropy = self.criterion == "entropy"
        criterion_range = np.log2(n_classes) if entropy else 1 - 1 / n_classes
        tie, deepest = self.tie_threshold, limits.TREE_DEPTH.most - CELL_DEPTH
        params = HoeffdingParams(
            entropy,
            float(criterion_range**2 * np.log(1 / self.delta) / 2),
            (0.15, 0.05 if self.leaf_prediction == "naive_bayes" else 0.15)
            if isinstance(tie, str)
            else (float(tie), float(tie)),
            int(min(self.grace_period, 2**62)),
            float(self.min_samples_leaf),
            min(int(self.max_depth or deepest), deepest),
        )
        sizes = n_features, n_classes, int(self.max_bins), self.max_megabytes
        kind = AdaptiveTree if self.adaptive else StreamingTree
        return kind(*sizes, params, self.smoothing, self.leaf_prediction == "naive_bayes")

    def _growth(self) -> TreeGrowth:
        options = provenance(**self.get_params(deep=False))
        del options["mvakit"], options["random_state"], options["n_jobs"]
        return growth_of(self._stream, options)

    def to_model(self) -> Model:
        """The tree as a model that can be saved, applied and exported, and can go on learning."""
        return replace(super().to_model(), growth=self._growth())

    @classmethod
    def _continued(cls, saved: TreeGrowth, n_classes: int) -> AdaptiveTree:
        """An adaptive tree that goes on from a saved one."""
        if saved.options.keys() - cls._parameter_constraints.keys():
            raise Error("The model's tree has options that need a newer mvakit.")
        tree = cls(**saved.options).set_params(adaptive=True)
        tree._check_options()
        stream = tree._new_stream(len(saved.edges), n_classes)
        assert isinstance(stream, AdaptiveTree)
        restore(stream, saved)
        return stream

    @property
    def feature_importances_(self) -> Float64:
        """Each feature's fraction of the total gain of all splits."""
        check_is_fitted(self)
        return self._stream.feature_importances()

    def _details(self, held_out: TrainingSet) -> Details:
        return {"importance": {"measure": "gain", "values": self.feature_importances_.tolist()}}

    def _memory(self, n_events: int, n_features: int) -> int:
        return int(2e6 * self.max_megabytes) + 16 * n_events

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stream")
