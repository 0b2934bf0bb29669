"""The base classes of the network estimators. PyTorch is imported only when it is needed."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvakit import limits
from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.extras import check_installed
from mvakit.methods import moments
from mvakit.methods.base import Estimator, MarginClassifier, Regressor
from mvakit.methods.constraints import (
    NOT_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    Interval,
    StrOptions,
)
from mvakit.methods.data import TrainingSet, checked_weights
from mvakit.methods.nets import summaries
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import with_probabilities
from mvakit.records.details import Details

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from mvakit.methods.nets.training import History, Snapshot, TrainingParams

FRACTION_BELOW_ONE = Interval(Real, 0, 1, closed="left")
AUTO = StrOptions({"auto"})
_MIN_VALIDATION_EVENTS = 20  # with fewer, early_stopping="auto" trains on all events
_MAX_BOUNDARY_VALUES = 1 << 21  # events times features searched for the events nearest the boundary
_EVENTS_WITH_SYMMETRIES, _MOST_TIMES_MAX_ITER = 400_000, 5  # that such a training sees
_N_SUSPECTS, _N_CANDIDATES, _N_TYPICAL = 20, 500, 500


class Network(Estimator):
    """A neural network that is trained with PyTorch.

    A subclass says how to scale the inputs, how to build the PyTorch module, and how to convert the
    trained module into a predictor.
    """

    _takes_missing = True
    _default_loss: ClassVar[str] = "log_loss"
    _max_auto_batch_size: ClassVar[int] = 1024
    _parameter_constraints: ClassVar[Constraints] = {
        "hidden_layer_sizes": ["array-like", POSITIVE_INTEGER],
        "dropout": [FRACTION_BELOW_ONE],
        "solver": [StrOptions({"adam", "sgd"})],
        "momentum": [FRACTION_BELOW_ONE],
        "learning_rate": [StrOptions({"constant", "cosine", "adaptive"})],
        "learning_rate_init": [Interval(Real, 0, None, closed="neither")],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "weight_decay": [NOT_NEGATIVE],
        "averaging": [NOT_NEGATIVE],
        "adversarial": [NOT_NEGATIVE],
        "batch_size": [AUTO, Interval(Integral, 2, None, closed="left")],
        "max_iter": [POSITIVE_INTEGER],
        "early_stopping": [AUTO, "boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [POSITIVE_INTEGER, None],
        "tol": [NOT_NEGATIVE],
        "device": [str],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    hidden_layer_sizes: Any
    loss: str
    batch_size: int | str
    early_stopping: bool | str
    validation_fraction: float
    device: str
    n_jobs: int | None

    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> Float64:
        """Estimate by how much training on each event lowered that event's own loss.

        An event that others do not explain, such as one with a wrong label, has a large influence.

        Parameters
        ----------
        X, y : array-like
            The training events, in the form that `fit` takes.
        sample_weight : array-like or None, default=None
            Each result is multiplied by the event's weight over the mean |weight|, so a negative
            weight gives a negative influence. Leave it out to look for wrong labels.

        Returns
        -------
        ndarray of shape (n_events,)
            The squared gradient of the event's loss with respect to the dense layers, times the
            learning rate, summed over the epochs. Compare it only between events.

        References
        ----------
        G. Pruthi et al., "Estimating Training Data Influence by Tracing Gradient Descent",
        arXiv:2002.08484.
        """
        data = self._evaluation_set(X, y, sample_weight)
        sizes = np.abs(data.w[data.w != 0])
        return self._influence(data, self._snapshots) * (
            data.w / (sizes.mean() if len(sizes) else 1)
        )

    def layer_movement(self) -> "pd.DataFrame":
        """Tell how far training moved each layer's weights.

        Returns
        -------
        pandas.DataFrame
            One row for each weight matrix. `distance` is the length of its change over its length
            at the start. `angle`, in degrees, is the angle by which it turned, which weight decay
            does not affect. A layer with an angle near 0 has learned nothing.
        """
        import pandas as pd

        check_is_fitted(self)
        return pd.DataFrame(self._movement).set_index("layer")

    @abstractmethod
    def _fit_scaling(self, data: TrainingSet) -> Predictor:
        """Fit the transformation from the features to the module's inputs."""

    @abstractmethod
    def _build(self, data: TrainingSet, n_inputs: int, n_outputs: int) -> "nn.Module": ...

    @abstractmethod
    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        """Convert `_scaling` and the trained `_module` into a predictor of the raw outputs."""

    def _check_options(self) -> None:
        check_installed("torch", type(self).__name__)
        if isinstance(rate := getattr(self, "learning_rate", None), Real):
            raise Error(
                "learning_rate is the schedule: 'constant', 'cosine' or 'adaptive'. "
                f"Give the number {rate!r} as learning_rate_init."
            )
        super()._check_options()
        if not all(isinstance(size, Integral) and int(size) > 0 for size in self._hidden_sizes()):
            raise Error(
                f"hidden_layer_sizes cannot be {self.hidden_layer_sizes!r}. "
                "Give the number of units in each layer, such as [128, 128]."
            )
        if self.device not in ("auto", "cpu"):  # a resumed run may never need to import PyTorch
            from mvakit.methods.nets.torch_state import find_device

            find_device(self.device)

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        if len(data) < 2:
            raise Error("A network cannot learn from one sample. Supply more events.")

    def _suits_one_thread(self) -> bool:
        from mvakit.methods.nets.torch_state import has_accelerator

        dense = not (self._takes_arrays or self._takes_collections)
        return dense and super()._suits_one_thread() and not has_accelerator()

    def _hidden_sizes(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        return [int(sizes)] if isinstance(sizes, Integral) else list(sizes)

    def _layer_sizes(self, n_inputs: int, n_outputs: int) -> list[int]:
        sizes = [n_inputs, *map(int, self._hidden_sizes()), n_outputs]
        n_weights = sum(a * b for a, b in pairwise(sizes))
        limits.NETWORK_WEIGHTS.check(n_weights, f"A network with layers of {sizes} units")
        return sizes

    def _train(self, data: TrainingSet) -> Predictor:
        from mvakit.methods.nets.movement import layer_movement, weight_matrices
        from mvakit.methods.nets.torch_state import borrowed_torch_state, find_device
        from mvakit.methods.nets.training import train

        rng, device = self._rng(), find_device(self.device)
        self._seed = int(rng.integers(2**63))
        is_validation = self._held_out(data, rng)
        self._scaling = self._fit_scaling(data)
        self._target_scale = _target_scale(data)
        scaled = self._scaled(data)
        params = self._training_params(data, int(np.sum(~is_validation)))
        perturbable = self._perturbable(data.x) if params.adversarial else None
        with borrowed_torch_state(
            self._seed, self._max_useful_threads(params.batch_size), self.n_jobs, device
        ):
            n_outputs = data.n_classes if data.n_classes > 2 else len(self._target_scale[0])

            def attempt(events: TrainingSet, n_epochs: int) -> tuple[Any, "History", Any]:
                module = self._build(data, scaled.x.shape[1], n_outputs)
                initial, options = weight_matrices(module), replace(params, max_iter=n_epochs)
                trained = train(module, events, is_validation, perturbable, options, device, rng)
                return *trained, initial

            attempts = [attempt(replace(scaled, symmetries=None), params.max_iter)]
            # Turned events cure overtraining, unless the answer turns too. Validation tells which.
            if data.symmetries is not None and attempts[0][1].overtrained:
                most = _MOST_TIMES_MAX_ITER * params.max_iter
                n_epochs = np.clip(_EVENTS_WITH_SYMMETRIES // len(data), params.max_iter, most)
                attempts.append(attempt(scaled, int(n_epochs)))
            self._module, history, initial_weights = min(
                attempts, key=lambda one: min(one[1].validation, default=0)
            )
            self._float_predictor = self._with_output_layer(self._to_predictor(data, is_validation))
            predictor = self._postprocess(self._float_predictor, data, is_validation)
        self.loss_, self.n_iter_, self.best_iter_ = params.loss, len(history.training), history.best
        self.loss_curve_, self.validation_loss_curve_ = history.training, history.validation
        self._snapshots = history.snapshots
        self._movement = layer_movement(initial_weights, weight_matrices(self._module))
        if is_validation.any():
            self._before_validation = predictor
        return predictor

    def _held_out(self, data: TrainingSet, rng: np.random.Generator) -> Bool:
        """Which events are set aside for early stopping. There may be none."""
        if self.early_stopping:
            fewest = _MIN_VALIDATION_EVENTS if self.early_stopping == "auto" else 1
            held_out = data.validation_rows(self.validation_fraction, rng, fewest)
            if held_out.any() or self.early_stopping == "auto":
                return held_out
            raise Error(
                "Early stopping has no validation events of a positive total weight. Raise "
                "validation_fraction, or set early_stopping to false."
            )
        return np.zeros(len(data), bool)

    def _training_params(self, data: TrainingSet, n_events: int) -> "TrainingParams":
        """The options of the training loop, with each `auto` replaced by its value."""
        from mvakit.methods.nets.training import TrainingParams

        options = self.get_params(deep=False)
        if self.loss == "auto":
            default = "brier" if (data.w < 0).any() else self._default_loss
            options["loss"] = default if data.classes else "squared_error"
        if self.batch_size == "auto":
            options["batch_size"] = int(np.clip(2 * n_events**0.5, 16, self._max_auto_batch_size))
        return TrainingParams(
            **{f.name: options[f.name] for f in fields(TrainingParams) if f.name in options}
        )

    def _max_useful_threads(self, batch_size: int) -> int:
        """The number of threads that one batch can keep busy."""
        return max(1, batch_size * max(self._hidden_sizes(), default=1) // 32_768)

    def _with_output_layer(self, raw: Predictor) -> Predictor:
        """Append the step from raw outputs to probabilities, or to the unit of the target."""
        if self._labels:
            return with_probabilities(raw)
        centre, spread = self._target_scale
        return chain(raw, Linear(np.diag(spread), centre))

    def _postprocess(
        self, predictor: Predictor, data: TrainingSet, is_validation: Bool
    ) -> Predictor:
        """A subclass's last change to the finished predictor, such as quantisation."""
        return predictor

    def _scaled(self, data: TrainingSet) -> TrainingSet:
        """The events with their inputs and targets scaled for the module."""
        centre, spread = self._target_scale
        y = data.y if self._labels else (data.y - centre) / spread
        return replace(data, x=self._module_inputs(data.x), y=y)

    def _module_inputs(self, x: Float32) -> Array:
        inputs = np.empty((len(x), self._scaling.n_outputs), np.float32)
        for rows in moments.blocks(*x.shape):
            inputs[rows] = self._scaling.score(x[rows])
        return inputs

    def _evaluation_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Check a user's labelled events, on which the fitted network is to be measured."""
        x, y = self._events(X), np.asarray(y)
        n_targets = len(self._target_scale[0])
        if y.shape != ((len(x),) if n_targets == 1 else (len(x), n_targets)):
            targets = "" if n_targets == 1 else f" and {n_targets} targets"
            raise Error(f"y has the shape {y.shape}, but there are {len(x)} events{targets}.")
        if not self._labels and (y.dtype.kind not in "biuf" or not np.isfinite(y).all()):
            raise Error("y must hold a finite number for each target of each event.")
        y = _class_index(self.classes_, y) if self._labels else y.astype(float)
        return TrainingSet(x, y, checked_weights(sample_weight, len(x)), self._labels)

    def _perturbable(self, x: Float32) -> Bool:
        """Which of the module's inputs an attack may shift: no missing value and no indicator."""
        return np.pad(np.isfinite(x), [(0, 0), (0, self._scaling.n_outputs - x.shape[1])])

    def _torch_state(self) -> AbstractContextManager[None]:
        from mvakit.methods.nets.torch_state import borrowed_torch_state

        return borrowed_torch_state(self._seed, self._max_useful_threads(1024), self.n_jobs)

    def _influence(self, data: TrainingSet, snapshots: Sequence["Snapshot"]) -> Float64:
        """The influence of each event at unit weight."""
        from mvakit.methods.nets.influence import self_influence

        scaled = Network._scaled(self, data)  # a subclass may balance weights, which are not used
        with self._torch_state():
            return self_influence(self._module, snapshots, scaled.x, scaled.y, self.loss_)

    def _suspects(self, data: TrainingSet) -> dict[int, float]:
        """The rows of largest influence, with that influence over the mean.

        To cost less than an epoch, one snapshot from the middle of the training picks candidates.
        """
        middle = self._snapshots[(len(self._snapshots) - 1) // 2]
        counted = np.flatnonzero(data.w)
        rough = self._influence(data, [middle])[counted]
        ranked = counted[np.argsort(-rough, kind="stable")]
        candidates, others = ranked[:_N_CANDIDATES], ranked[_N_CANDIDATES:]
        step = max(len(others) // _N_TYPICAL, 1)
        rows = np.append(candidates, others[step // 2 :: step])
        influence = self._influence(data.take(rows), self._snapshots)
        mean = np.average(
            influence, weights=np.where(np.arange(len(rows)) < _N_CANDIDATES, 1, step)
        )
        largest = np.argsort(-influence, kind="stable")[:_N_SUSPECTS]
        return {int(rows[k]): float(influence[k] / (mean or 1.0)) for k in largest}

    def _details(self, held_out: TrainingSet) -> Details:
        n_weights = sum(parameter.numel() for parameter in self._module.parameters())
        return {
            "loss": {
                "unit": "epochs",
                "training": self.loss_curve_,
                "validation": self.validation_loss_curve_,
                "best": self.best_iter_,
            },
            "network": {"weights": n_weights, "loss": self.loss_},
            "movement": self._movement,
        }


class NetworkClassifier(Network, MarginClassifier):
    def nearest_boundary(self, X: Any, n_events: int = 10) -> Int64:
        """Find the events that lie nearest the decision boundary.

        Parameters
        ----------
        X : array-like
            Events, in the form that `fit` takes.
        n_events : int, default=10
            How many to find.

        Returns
        -------
        ndarray of int
            The rows whose two likeliest classes are closest in probability, nearest first.
        """
        return summaries.nearest_boundary(self._scores(X), checked_count("n_events", n_events))

    def _details(self, held_out: TrainingSet) -> Details:
        data = held_out.take(slice(None, None, -(-held_out.x.size // _MAX_BOUNDARY_VALUES)))
        boundary = summaries.boundary(data, self._predictor.score(data.x), self._inputs)
        return {**super()._details(held_out), "boundary": boundary}


class NetworkRegressor(Network, Regressor):
    """Several targets share the hidden layers. Each counts in units of its standard deviation."""

    _multi_target = True

    def predict(self, X: Any) -> Float64:
        """One value for each event, or events by targets if `y` had several columns."""
        values = self._scores(X)
        return values[:, 0] if values.shape[1] == 1 else values

    def _training_set(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> TrainingSet:
        columns = np.asarray(y)
        if columns.ndim != 2 or columns.shape[1] < 2:
            return super()._training_set(X, y, sample_weight, reset)
        if columns.dtype.kind not in "biuf" or not np.isfinite(columns).all():
            raise Error("y must hold a finite number for each target of each event.")
        data = super()._training_set(X, columns[:, 0], sample_weight, reset)
        return replace(data, y=columns.astype(float, "C"))


def checked_count(name: str, value: Any, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or value < minimum:
        raise Error(f"{name} cannot be {value!r}. Give a whole number from {minimum} up.")
    return int(value)


def _class_index(classes: Array, y: Array) -> Array:
    """The index of each label among the classes of a fitted classifier."""
    known = {label: index for index, label in enumerate(classes.tolist())}
    found, inverse = np.unique(y, return_inverse=True)
    for label in found.tolist():
        if label not in known:
            raise Error(f"The label {label!r} is not among the trained classes, {list(known)}.")
    return np.array([known[label] for label in found.tolist()], np.int32)[inverse]


def _target_scale(data: TrainingSet) -> tuple[Float64, Float64]:
    """The mean and standard deviation of each target. Class labels are not scaled."""
    if data.classes:
        return np.zeros(1), np.ones(1)
    y = data.y.reshape(len(data), -1)
    return moments.mean(y, data.w), moments.spread(y, np.abs(data.w))
