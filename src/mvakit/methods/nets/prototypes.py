"""Classification by the nearest class mean, in a learned space."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.utils.validation import validate_data

from mvakit import limits
from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import Error
from mvakit.methods.base import _ARRAY, MarginClassifier, _as_our_errors
from mvakit.methods.constraints import Constraints, StrOptions
from mvakit.methods.data import TrainingSet, check_totals, checked_weights
from mvakit.methods.nets.encoder_options import CONSTRAINTS, EncoderOptions
from mvakit.methods.nets.representation import learn_by_masking, rank_scaling
from mvakit.model.shifts import as_float32
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import with_probabilities
from mvakit.records.details import Details, LossCurve
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import effective_size

_TEACHING_EVENTS = 5  # a class with fewer does not shape the space
_AUTO_COMPONENTS = 32
_VALIDATION_SHARE, _MIN_VALIDATION_EVENTS = 0.15, 8
_WIDTHS = np.geomspace(1e-3, 10, 41)  # those tried, in units of the scatter within a class
_WIDTH_EVENTS = 5000


class PrototypeClassifier(MarginClassifier):
    """Classification by the nearest class mean, so that one or a few examples define a class.

    Events are mapped into a space, and each class's prototype is its weighted mean there. The
    probabilities are a softmax of minus the squared distances to the prototypes, whatever the
    sizes of the classes. `add_class` adds a prototype without training again. It accepts missing
    values and negative event weights.

    Parameters
    ----------
    space : {"auto", "classes", "masking", "features"}, default="auto"
        "classes" trains a network to gather each class that has five events or more. "masking"
        trains one to predict hidden features, and needs no labels. "features" is the rank of each
        feature. "auto" is "masking" if `fit` is given unlabelled events, or else "classes" if two
        classes have five events, or else "features".
    hidden_layer_sizes : int or sequence of int, default=(128,)
        The number of units in each hidden layer.
    n_components : int or "auto", default="auto"
        The units in the narrow layer that follows them. "auto" is at most 32.
    learning_rate_init : float, default=0.005
        The learning rate, which then falls along a cosine.
    batch_size : int, default=128
        Events in a batch.
    max_iter : int or "auto", default="auto"
        The number of epochs. "auto" makes about 2,000 batches in all, within 3 to 200 epochs. For
        the space "classes", 15% of the events choose the epoch that is kept, if that makes eight.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N", which must exist. "auto" is the first CUDA GPU, or else the CPU.
    random_state : int, RandomState or None, default=0
        The seed. On a CPU, the same seed and number of threads give the same bits.
    n_jobs : int or None, default=None
        The largest number of threads. None allows all cores given to the job.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes, in order, with those of `add_class`.
    n_features_in_ : int
        The number of features seen by `fit`.
    space_ : str
        The space that was used.
    prototypes_ : ndarray of shape (n_classes, n_dimensions)
        Each class's mean in that space.
    n_iter_ : int
        The number of epochs that were run on the classes, or 1 for the other spaces.

    References
    ----------
    J. Snell, K. Swersky and R. Zemel, "Prototypical Networks for Few-shot Learning",
    arXiv:1703.05175.

    Examples
    --------
    >>> x, y = [[0, 0], [1, 1], [8, 8], [9, 9]], ["muon", "muon", "pion", "pion"]
    >>> classifier = PrototypeClassifier().fit(x, y).add_class("kaon", [[0, 9]])
    >>> classifier.predict([[9, 8], [0, 8]]).tolist()
    ['pion', 'kaon']
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **CONSTRAINTS,
        "space": [StrOptions({"auto", "classes", "masking", "features"})],
    }
    _takes_missing = True
    _unlabelled: Any = None  # what `fit` was given, while it runs
    _pretrained_space: Predictor | None = None  # set by an analysis with `pretrain: true`

    def __init__(
        self,
        space: str = "auto",
        *,
        hidden_layer_sizes: Any = (128,),
        n_components: int | str = "auto",
        learning_rate_init: float = 0.005,
        batch_size: int = 128,
        max_iter: int | str = "auto",
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.space = space
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_components = n_components
        self.learning_rate_init = learning_rate_init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, unlabelled: Any = None) -> Self:
        """Train on events by features. NaN is a missing value; a negative weight subtracts.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The labelled events. A class may have just one.
        unlabelled : array-like, optional
            Further events with the same features, from which to learn the space by masking.

        Returns
        -------
        self
        """
        data = self._training_set(X, y, sample_weight)
        if unlabelled is None:
            return self._fit(data)
        if self.space in ("classes", "features"):
            raise Error(f"The space {self.space!r} cannot use unlabelled events. Choose 'masking'.")
        with _as_our_errors():
            given = validate_data(self, unlabelled, reset=False, **_ARRAY)
        self._unlabelled = as_float32(given, self._shifts)
        try:
            return self._fit(data)
        finally:
            del self._unlabelled

    def add_class(self, label: Any, X: Any, sample_weight: Any = None) -> Self:
        """Define a further class by one or a few examples. The space stays as it is.

        Parameters
        ----------
        label : int or str
            The new class, of the same type as the others.
        X, sample_weight : array-like
            Its examples, as events by features, and their weights.

        Returns
        -------
        self
        """
        x = self._events(X)
        w = checked_weights(sample_weight, len(x))
        if np.ndim(label) or isinstance(label, str) != isinstance(self.classes_[0], str):
            raise Error(f"The label {label!r} is not of the type of {self.classes_.tolist()}.")
        if label in self.classes_.tolist():
            raise Error(f"There is a class {label!r} already. To change it, call fit again.")
        check_totals(np.zeros(len(x), int), w, (str(label),))
        limits.CLASSES.check(len(self.classes_) + 1, "The number of different labels")
        prototype = np.average(self._space.score(x), axis=0, weights=w)
        order = np.argsort(classes := np.append(self.classes_, label))
        self.classes_ = classes[order]
        self.prototypes_: Float64 = np.vstack([self.prototypes_, prototype])[order]
        self._sizes: Float64 = np.append(self._sizes, effective_size(w))[order]
        self._labels = tuple(map(str, self.classes_))
        self._predictor = self._by_distance()
        return self

    def _check_options(self) -> None:
        super()._check_options()
        EncoderOptions.of(self).check(type(self).__name__)

    def _suits_one_thread(self) -> bool:
        from mvakit.methods.nets.torch_state import has_accelerator

        return super()._suits_one_thread() and not has_accelerator()

    def _train(self, data: TrainingSet) -> Predictor:
        self._loss: LossCurve | None = None
        data = replace(data, w=balanced(data.y, data.w)).normalised()
        self.space_ = self._chosen_space(data)
        rng = self._rng()
        aside = None
        if self.space_ == "classes":
            teaches = np.isin(data.y, _teaching_classes(data))
            held_out = data.validation_rows(_VALIDATION_SHARE, rng, _MIN_VALIDATION_EVENTS, teaches)
            aside = held_out if held_out.any() else None
        self._space = self._pretrained_space or self._learn_space(data, aside, rng)
        self.n_iter_ = len(self._loss["training"]) if self._loss else 1
        points = self._space.score(data.x).astype(float)
        members = [data.y == k for k in range(data.n_classes)]
        self.prototypes_ = np.array([np.average(points[m], 0, data.w[m]) for m in members])
        self._sizes = np.array([effective_size(data.w[m]) for m in members])
        self._scatter, self._width = _scatter_and_width(
            points, data, aside, self.prototypes_, self._sizes
        )
        return self._by_distance()

    def _chosen_space(self, data: TrainingSet) -> str:
        if self._unlabelled is not None or self._pretrained_space:
            return "masking"
        can_teach = len(_teaching_classes(data)) > 1
        if self.space == "classes" and not can_teach:
            raise Error(
                f"The space 'classes' needs two classes with {_TEACHING_EVENTS} events or more. "
                "Choose 'masking' or 'features'."
            )
        return self.space if self.space != "auto" else "classes" if can_teach else "features"

    def _learn_space(
        self, data: TrainingSet, aside: Bool | None, rng: np.random.Generator
    ) -> Predictor:
        if self.space_ == "features":
            return rank_scaling(data)
        options = EncoderOptions.of(self)
        if self.space_ == "masking":
            if (more := self._unlabelled) is not None:
                x = np.vstack([data.x, more])
                data = TrainingSet(x, np.zeros(len(x)), np.append(data.w, np.ones(len(more))))
            return learn_by_masking(data, options, rng).space
        from mvakit.methods.nets.encoders import DistanceToCentres

        scaling, classes = rank_scaling(data), _teaching_classes(data)
        data = data.take(teaches := np.isin(data.y, classes))
        data = replace(data, x=scaling.score(data.x), y=np.searchsorted(classes, data.y))
        sizes = options.layer_sizes(data.x.shape[1], _AUTO_COMPONENTS)
        loss = "brier" if (data.w < 0).any() else "log_loss"
        module, self._loss = options.train(
            lambda: DistanceToCentres(sizes, len(classes)),
            data,
            loss,
            rng,
            None if aside is None else aside[teaches],
        )
        return chain(scaling, module.as_predictor())

    def _by_distance(self) -> Predictor:
        """The event's own squared length is the same for all classes, so the rest is linear."""
        # The noise in a mean of few events adds to the distances from it, which is taken off.
        lengths = np.square(self.prototypes_).sum(axis=1) - self._scatter / self._sizes
        weights, bias = 2 * self.prototypes_.T / self._width, -lengths / self._width
        if len(bias) == 2:
            weights, bias = np.diff(weights), np.diff(bias)
        return chain(self._space, with_probabilities(Linear(weights, bias)))

    def _details(self, held_out: TrainingSet) -> Details:
        unit = np.sqrt(self._scatter) or 1.0
        details: Details = {
            "prototypes": {
                "space": self.space_,
                "classes": list(self._labels),
                "events": self._sizes,
                "distances": cdist(self.prototypes_, self.prototypes_) / unit,
            }
        }
        if self._loss:
            details["loss"] = self._loss
        return details


def _teaching_classes(data: TrainingSet) -> Array:
    return np.flatnonzero(np.bincount(data.y) >= _TEACHING_EVENTS)


def _scatter_and_width(
    points: Float64, data: TrainingSet, aside: Bool | None, prototypes: Float64, sizes: Float64
) -> tuple[float, float]:
    """The mean squared distance of events from their class's true mean, and the softmax's width.

    The width minimises the Brier score, with each event left out of its own prototype. Events
    that taught the space lie too close together, so those set `aside` are used if there are any.
    """
    share = data.w / np.bincount(data.y, data.w)[data.y]
    usable = share < 0.9  # one that all but makes up its class cannot be left out
    rows = np.flatnonzero(usable if aside is None else usable & aside)
    rows = rows[:: len(rows) // _WIDTH_EVENTS + 1]
    y, w = data.y[rows], data.w[rows]
    squares, own = cdist(points[rows], prototypes, "sqeuclidean"), (np.arange(len(rows)), y)
    scatter = np.average(squares[own] / (1 - share[rows]), weights=np.abs(w)) if len(rows) else 0.0
    if not scatter > 0:
        return 0.0, cdist(prototypes, prototypes, "sqeuclidean").mean() / 2 or 1.0
    squares[own] /= (1 - share[rows]) ** 2
    squares -= scatter / sizes
    truth = np.eye(len(prototypes))[y]
    losses = [
        w @ np.square(softmax(-squares / (scatter * width), axis=1) - truth).sum(axis=1)
        for width in _WIDTHS
    ]
    return float(scatter), float(scatter * _WIDTHS[np.argmin(losses)])
