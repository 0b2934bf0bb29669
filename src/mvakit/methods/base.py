"""The base classes of all estimators: scikit-learn's conventions and our rules on weights."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mvakit import limits
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error
from mvakit.expressions import quote
from mvakit.methods.constraints import Constraints, SearchSpace, check_constraints
from mvakit.methods.data import TrainingSet, checked_weights, finite_means
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model, ScoreKind
from mvakit.model.shifts import Shift, as_float32, shifts_by_column
from mvakit.model.summary import column_ranges, provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.links import with_log_odds
from mvakit.predictors.transforms import Fill
from mvakit.records.details import Details
from mvakit.runtime import threads

_ARRAY = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}

Documented = TypeVar("Documented", bound=type)
_PARAMETERS = re.compile(r"Parameters\n-+\n((?:.+\n)+)\n")


@contextmanager
def _as_our_errors() -> Iterator[None]:
    try:
        with np.errstate(over="ignore"):
            yield
    except ValueError as error:
        raise Error(str(error)) from None


def _is_plain(array: Any, ndim: int = 2, kinds: str = "f") -> bool:
    """Whether scikit-learn's checks would pass it. They take longer than scoring many events."""
    is_array = type(array) is np.ndarray and array.ndim == ndim and array.size > 0
    return is_array and array.dtype.kind in kinds and array.dtype.char not in "eg"


class Learner(BaseEstimator, ABC):
    """Anything fitted to weighted events: estimators and feature selectors."""

    # scikit-learn's constraints on each parameter, checked by `_check_options`.
    _parameter_constraints: ClassVar[Constraints] = {}
    _subtracts: ClassVar[bool] = True  # whether it can train on negative weights
    _multiclass: ClassVar[bool] = True
    _shifts: Mapping[int, Shift] = {}  # of the columns of `X` that float32 cannot hold as they are

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on events by features. NaN is a missing value; a negative weight subtracts."""
        return self._fit(self._training_set(X, y, sample_weight))

    def _fit(self, data: TrainingSet) -> Self:
        """Train on events that may come with feature names and a validation split."""
        self._check_options()
        data = data.normalised()
        self._check_events(data)
        self.n_features_in_ = data.x.shape[1]
        with self._threads():
            self._learn(data)
        return self

    @abstractmethod
    def _learn(self, data: TrainingSet) -> None: ...

    def _check_options(self) -> None:
        """Refuse bad parameters. An analysis calls this before it reads any event."""
        with _as_our_errors():
            check_constraints(self)

    def _check_events(self, data: TrainingSet) -> None:
        """Refuse events that it cannot learn from. An analysis calls this before any training."""
        name = type(self).__name__
        if not self._subtracts and (negative := np.sum(data.w < 0)):
            raise Error(
                f"{name} cannot subtract, and {negative} events have negative weights. Set "
                "negative_weights: ignore | absolute, or from Python pass such weights."
            )
        if data.n_classes > 2 and not self._multiclass:
            raise Error(
                f"Only binary classification is supported. {name} got {data.n_classes} classes."
            )

    def _training_set(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> TrainingSet:
        with _as_our_errors():
            if self.__sklearn_tags__().target_tags.required:
                has_labels = _is_plain(y, 1, "biu") and _is_plain(X) and len(y) == len(X)
                x, y = validate_data(self, X, y, reset=reset, skip_check_array=has_labels, **_ARRAY)
            else:
                x = validate_data(self, X, reset=reset, skip_check_array=_is_plain(X), **_ARRAY)
                y = np.zeros(len(x))
            w = checked_weights(sample_weight, len(x))
            y, classes = self._targets(y, w)
        limits.FEATURES.check(x.shape[1], "The array of events")
        if reset:
            self._shifts = shifts_by_column(x)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        return TrainingSet(
            as_float32(x, self._shifts), y, w, classes, features=tuple(map(quote, names))
        )

    def _targets(self, y: Array, w: Float64) -> tuple[Array, tuple[str, ...]]:
        """The targets as `TrainingSet` holds them, and the names of the classes."""
        return np.asarray(y, np.float64), ()

    def _events(self, X: Any) -> Float32:
        check_is_fitted(self)
        fits = _is_plain(X) and X.shape[1] == self.n_features_in_
        with _as_our_errors():
            if not fits or hasattr(self, "feature_names_in_"):
                X = validate_data(self, X, reset=False, **_ARRAY)
            return as_float32(X, self._shifts)

    def _threads(self) -> Any:
        return threads.limit(getattr(self, "n_jobs", None))

    def _rng(self) -> np.random.Generator:
        seed = getattr(self, "random_state", 0)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return np.random.default_rng(int(seed))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Estimator(Learner):
    """A method. Subclasses supply `_train`, and override whatever else does not suit them.

    `analysis/training/protocol.py` lists what an analysis uses.
    """

    _score_kind: ClassVar[ScoreKind]
    _takes_missing: ClassVar[bool] = False  # otherwise `_train` sees them filled with the mean
    _takes_categories: ClassVar[bool] = False  # whether it uses `TrainingSet.categorical`
    _takes_arrays: ClassVar[bool] = False  # whether it uses `TrainingSet.shapes`
    _takes_collections: ClassVar[bool] = False  # whether it uses `TrainingSet.collections`
    _multi_target: ClassVar[bool] = False  # whether `TrainingSet.y` may have a column a target
    _transform: ClassVar[tuple[str, ...]] = ()  # an analysis's default transformations
    _search_space: ClassVar[SearchSpace] = {}  # what `tune:` searches by default

    def _learn(self, data: TrainingSet) -> None:
        self._inputs = Inputs(data.features, shapes=data.shapes)
        self._labels = data.classes
        self._ranges = column_ranges(data.x)
        # `_train` sets this if it has a predictor that did not learn from the validation events.
        self._before_validation: Predictor | None = None
        self._front: tuple[Predictor, ...] = ()
        if not self._takes_missing:
            self._front = (Fill(finite_means(data.x, data.w).astype("f4"), np.empty(0, np.int32)),)
            data = replace(data, x=self._front[0].score(data.x))
        self._predictor = chain(*self._front, self._train(data))
        if self._before_validation is not None:
            self._before_validation = chain(*self._front, self._before_validation)

    def _fit_in_analysis(self, data: TrainingSet) -> Self:
        """Train on a fold. A user's subclass that overrides `fit` is trained through that."""
        if not self._user_overrides("fit"):
            return self._fit(data)
        self.fit(data.x, data.y, sample_weight=data.w)
        self._before_validation = None  # `fit` chose validation events of its own
        return self

    def _has_own_scoring(self) -> bool:
        """Whether a user's subclass computes scores in a way that no model file can hold."""
        scoring = "predict", "predict_proba", "decision_function", "score_samples"
        return any(map(self._user_overrides, scoring))

    def _user_overrides(self, name: str) -> bool:
        owners = (parent for parent in type(self).__mro__ if name in vars(parent))
        return not next(owners, Estimator).__module__.startswith(("mvakit.", "sklearn."))

    @abstractmethod
    def _train(self, data: TrainingSet) -> Predictor:
        """A predictor of the scores: for two classes one column, the probability of the second."""

    def _details(self, held_out: TrainingSet) -> Details:
        """What the report shows of this fitted method, as plain data for `results.json`.

        An analysis asks the model of its first fold, and passes events that this model never
        saw. The report draws `loss` and `importance` for any method that returns them.
        """
        return {}

    def _memory(self, n_events: int, n_features: int) -> int:
        """Roughly the bytes that training needs beyond its input."""
        return n_events * (20 * n_features + 64)

    def _suits_one_thread(self) -> bool:
        """Whether small samples are best trained on one thread, in a forked process."""
        return getattr(self, "n_jobs", None) in (None, 1)

    def _scores(self, X: Any, predictor: Predictor | None = None) -> Float64:
        x = self._events(X)
        with self._threads():
            return np.asarray((predictor or self._predictor).score(x), np.float64)

    def to_model(self) -> Model:
        """The fitted estimator as a model that can be saved, applied and exported."""
        check_is_fitted(self)
        shifts = {self._inputs.features[j]: shift for j, shift in self._shifts.items()}
        return Model(
            replace(self._inputs, shifts=shifts) if shifts else self._inputs,
            (self._predictor,),
            self._score_kind,
            self._labels,
            ranges=self._ranges,
            provenance=provenance(method=type(self).__name__, options=self.get_params(deep=False)),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")


def class_indices(y: Array, w: Float64) -> tuple[Array, Array]:
    """The classes of the events that have a weight, and each event's index among them."""
    if not _is_plain(y, 1, "biu"):
        check_classification_targets(y)
    classes = np.unique(y if w.all() or not w.any() else y[w != 0])
    if len(classes) < 2:
        raise Error(f"All events are of one class, {str(classes[0])!r}; at least two are needed.")
    limits.CLASSES.check(len(classes), "The number of different labels")
    return classes, np.searchsorted(classes, y).astype(np.int32)


class Classifier(ClassifierMixin, Estimator):
    _score_kind: ClassVar[ScoreKind] = "probability"

    def _targets(self, y: Array, w: Float64) -> tuple[Array, tuple[str, ...]]:
        self.classes_, index = class_indices(y, w)
        return index, tuple(map(str, self.classes_))

    def predict_proba(self, X: Any) -> Float64:
        """Events by `classes_`."""
        scores = self._scores(X)
        if scores.shape[1] > 1:
            return scores
        both = np.empty((2, len(scores)))
        np.subtract(1, scores[:, 0], out=both[0])
        both[1] = scores[:, 0]
        return both.T

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._multiclass
        return tags


class MarginClassifier(Classifier):
    """A classifier whose predictor ends in `links.with_probabilities`."""

    def decision_function(self, X: Any) -> Float64:
        """The log-odds of the second class, or with more classes one value for each."""
        check_is_fitted(self)
        raw = self._scores(X, with_log_odds(self._predictor))
        return raw[:, 0] if raw.shape[1] == 1 else raw


class Regressor(RegressorMixin, Estimator):
    _score_kind: ClassVar[ScoreKind] = "value"

    def predict(self, X: Any) -> Float64:
        return self._scores(X)[:, 0]


def other_parameters_as_in(twin: type) -> Callable[[Documented], Documented]:
    """Complete an estimator's docstring with those of its parameters that the twin's describes."""

    def complete(estimator: Documented) -> Documented:
        own, theirs = (inspect.cleandoc(kind.__doc__ or "") for kind in (estimator, twin))
        entries = {
            name: entry[0]
            for section in _PARAMETERS.findall(theirs) + _PARAMETERS.findall(own)
            for entry in re.finditer(r"^(\w[\w, ]*?) :.*\n(?:    .*\n)*", section, re.MULTILINE)
            for name in entry[1].split(", ")
        }
        names = inspect.signature(estimator).parameters
        described = "".join(dict.fromkeys(entries.get(name, "") for name in names))
        before, title, after = _PARAMETERS.sub("", own).partition("Attributes\n---")
        estimator.__doc__ = f"{before}Parameters\n----------\n{described}\n{title}{after}"
        return estimator

    return complete
