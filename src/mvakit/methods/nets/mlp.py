"""Multilayer perceptrons, for tables of events."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mvakit.arrays import Bool, Float32, Float64
from mvakit.errors import Error
from mvakit.interop.firmware.cost import Cost
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    Options,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT, FixedPointMethod
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.networks import dense_widths, network_designs, smallest_cost
from mvakit.methods.nets.base import (
    AUTO,
    FRACTION_BELOW_ONE,
    Network,
    NetworkClassifier,
    NetworkRegressor,
)
from mvakit.methods.nets.gaussian_process import (
    GaussianProcess,
    distance_keeping_scaling,
    fit_gaussian_process,
)
from mvakit.methods.nets.inspection import InspectableNetwork
from mvakit.methods.nets.quantising import quantisation_summary, quantised
from mvakit.methods.transformations import fit_transformations
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.records.details import Details
from mvakit.stats import effective_size

if TYPE_CHECKING:
    from torch import nn

    from mvakit.methods.nets.training import TrainingParams

_MANY_EVENTS = 50_000
_MOST_WHITENED, _WHITENING_EVENTS = 128, 20_000
_ACTIVATIONS = {"identity", "sigmoid", "logistic", "tanh", "relu", "leaky_relu", "elu", "maxout"}


class _BaseMLP(FixedPointMethod, InspectableNetwork):
    _parameter_constraints: ClassVar[Constraints] = {
        **Network._parameter_constraints,
        "hidden_layer_sizes": [AUTO, *Network._parameter_constraints["hidden_layer_sizes"]],
        "activation": [StrOptions(_ACTIVATIONS)],
        "dropout": [AUTO, FRACTION_BELOW_ONE],
        "batch_norm": ["boolean"],
        "scaling": [StrOptions({"whiten", "gaussianise", "standardise"})],
        "solver": [StrOptions({"muon", "adam", "sgd"})],
        "learning_rate": [StrOptions({"auto", "constant", "cosine", "adaptive"})],
        "learning_rate_init": [AUTO, *Network._parameter_constraints["learning_rate_init"]],
        "max_iter": [AUTO, POSITIVE_INTEGER],
        "output": [StrOptions({"linear", "gaussian_process"})],
        "bits": [Options(Integral, {8, 32})],
        **FIXED_POINT,
    }
    _not_with_fixed_point: ClassVar[dict[str, object]] = {"bits": 32, "output": "linear"}
    _search_space: ClassVar[SearchSpace] = {
        "hidden_layer_sizes": [[64, 64], [128, 128], [128, 128, 128], [256, 256, 256]],
        "dropout": {"low": 0.0, "high": 0.4},
        "learning_rate_init": {"low": 1e-3, "high": 2e-2, "log": True},
        "weight_decay": {"low": 1e-2, "high": 1.0, "log": True},
    }
    _auto_width = 64  # until the events are known

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        activation: Any = "elu",
        dropout: Any = "auto",
        batch_norm: bool = False,
        scaling: str = "whiten",
        output: str = "linear",
        loss: str = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        weight_decay: float = 0.1,
        adversarial: float = 0.0,
        solver: str = "muon",
        momentum: float = 0.9,
        learning_rate: str = "auto",
        learning_rate_init: float | str = "auto",
        averaging: float = 3.0,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-3,
        bits: int = 32,
        fixed_point: Any = False,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.dropout = dropout
        self.batch_norm = batch_norm
        self.scaling = scaling
        self.output = output
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.weight_decay = weight_decay
        self.adversarial = adversarial
        self.solver = solver
        self.momentum = momentum
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.averaging = averaging
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.bits = bits
        self.fixed_point = fixed_point
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def quantise(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make a copy whose weights and activations are 8-bit integers.

        Parameters
        ----------
        X, y, sample_weight : array-like
            Events, in the form that `fit` takes. They fix the range of each layer's integers.

        Returns
        -------
        estimator
            The copy. Its `quantisation_` gives the AUC or RMSE on these events and the size in
            bytes, both before and after.
        """
        data = self._evaluation_set(X, y, sample_weight)
        result = copy.copy(self).set_params(bits=8)
        result._check_options()
        with self._threads():
            result._predictor = quantised(self._float_predictor, data.x[data.w != 0])
            result.quantisation_ = quantisation_summary(
                self._float_predictor, result._predictor, data
            )
        return result

    def _check_options(self) -> None:
        super()._check_options()
        if self.bits == 8 and self.output == "gaussian_process":
            raise Error(
                "A network with output 'gaussian_process' cannot be quantised to 8 bits. "
                "Keep bits at 32, or set output to 'linear'."
            )

    def _uncertainty(self, x: Float32, n_passes: int) -> Float64:
        if self._process is None:
            return super()._uncertainty(x, n_passes)
        with self._threads():
            spread = self._process.spread(self._module_inputs(x))
        return np.outer(spread, np.broadcast_to(self._target_scale[1], self._predictor.n_outputs))

    def _uncertainty_details(self, data: TrainingSet) -> Details:
        if self._process is None:
            return super()._uncertainty_details(data)
        return {"distance": self._process.growth(self._scaled(data), self._seed)}

    def _postprocess(
        self, predictor: Predictor, data: TrainingSet, is_validation: Bool
    ) -> Predictor:
        self.__dict__.pop("quantisation_", None)
        if self.bits == 8:
            predictor = quantised(predictor, data.x)
            measured = data.take(is_validation) if is_validation.any() else data
            self.quantisation_ = quantisation_summary(self._float_predictor, predictor, measured)
        return predictor

    def _details(self, held_out: TrainingSet) -> Details:
        details = super()._details(held_out)
        if self.bits == 8:
            details["quantisation"] = quantisation_summary(
                self._float_predictor, self._predictor, held_out
            )
        return details | self._fixed_point_details(held_out)

    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        return smallest_cost(data, [], clock_mhz)

    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        is_auto = isinstance(self.hidden_layer_sizes, str)
        hidden = dense_widths(budget) if is_auto else self._hidden_sizes()
        return network_designs(self._float_predictor, data, budget, self._rng(), hidden)

    @property
    def _activation(self) -> Any:
        return "sigmoid" if self.activation == "logistic" else self.activation  # as in scikit-learn

    def _hidden_sizes(self) -> list[int]:
        if isinstance(self.hidden_layer_sizes, str):
            return [self._auto_width] * 3
        return super()._hidden_sizes()

    def _train(self, data: TrainingSet) -> Predictor:
        many_events = len(data) >= _MANY_EVENTS
        self._auto_width = 128 if data.x.shape[1] > 64 else 96 if many_events else 64
        return super()._train(data)

    def _memory(self, n_events: int, n_features: int) -> int:
        return n_events * (24 * n_features + 96)

    def _fit_scaling(self, data: TrainingSet) -> Predictor:
        scaling = "gaussianise" if self.scaling == "whiten" else self.scaling
        if self.output == "gaussian_process":
            return distance_keeping_scaling(scaling, data)
        return chain(*fit_transformations((scaling, "fill"), data)[0])

    def _training_params(self, data: TrainingSet, n_events: int) -> "TrainingParams":
        params = super()._training_params(data, n_events)
        if self.max_iter == "auto":
            epochs = (10 + 1500 / n_events**0.5) * (1 if data.classes else 2)
            params = replace(params, max_iter=min(round(epochs), 100))
        if self.learning_rate == "auto":
            schedule = "cosine" if self.max_iter == "auto" else "constant"
            params = replace(params, learning_rate=schedule)
        if self.learning_rate_init == "auto":
            fast = params.learning_rate == "cosine" and self.solver == "muon"
            params = replace(params, learning_rate_init=0.02 if fast else 0.005)
        return params

    def _build(self, data: TrainingSet, n_inputs: int, n_outputs: int) -> "nn.Module":
        from mvakit.methods.nets.layers import Whitening, dense_stack

        sizes = self._layer_sizes(n_inputs, n_outputs)
        dropout = _auto_dropout(data) if self.dropout == "auto" else self.dropout
        spectral = self.output == "gaussian_process"
        stack = dense_stack(sizes, self._activation, dropout, self.batch_norm, spectral)
        if self.scaling == "whiten" and not spectral and n_inputs <= _MOST_WHITENED:
            some = data.x[:: len(data) // _WHITENING_EVENTS + 1]
            stack.insert(0, Whitening(self._module_inputs(some)))
        return stack

    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        from mvakit.methods.nets.layers import as_dense

        network = as_dense(self._module, self._activation)
        self._process: GaussianProcess | None = None
        if self.output == "linear":
            return chain(self._scaling, network)
        trained_on = self._scaled(data.take(~is_validation))
        self._process = fit_gaussian_process(network, trained_on, self._seed)
        return chain(self._scaling, self._process.coordinates, self._process.mean)


def _auto_dropout(data: TrainingSet) -> float:
    """Regression gets little, because its noise would limit the resolution."""
    return float(np.clip(600 / effective_size(data.w), 0.01, 0.1)) if data.classes else 0.01


class MLPClassifier(_BaseMLP, NetworkClassifier):
    """A multilayer perceptron (a dense neural network) for classification.

    It scales its own inputs, and accepts missing values and negative event weights.

    Parameters
    ----------
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        The number of units in each hidden dense layer. "auto" is three layers of 64, of 96 from
        50,000 events on, and of 128 for more than 64 features.
    activation : str, default="elu"
        One of "elu", "relu", "leaky_relu", "tanh", "sigmoid" (or "logistic"), "maxout" and
        "identity". Each comes with a suitable initialisation of the weights.
    dropout : float or "auto", default="auto"
        The fraction of dense units that are dropped in training. "auto" is 600 over the
        effective number of events, kept between 0.01 and 0.1.
    batch_norm : bool, default=False
        Use batch normalisation. It is folded into the saved weights.
    scaling : {"whiten", "gaussianise", "standardise"}, default="whiten"
        How inputs are scaled. A missing value becomes the mean, and sets an indicator input.
        "whiten" gaussianises them and then, if there are at most 128, removes their correlations
        by a linear map that is trained with the network.
    output : {"linear", "gaussian_process"}, default="linear"
        The last layer. With "gaussian_process", `uncertainty` grows with the distance from the
        training events, and far from them the score returns to that of an average event.
    loss : {"auto", "log_loss", "brier"}, default="auto"
        "auto" is "log_loss" (cross entropy), or "brier" if any event has a negative weight.
    alpha : float, default=0.0
        The strength of a penalty on the network's weights β, which is added to the mean loss.
    l1_ratio : float, default=0.0
        The penalty is Σβ² at 0, Σ|β| at 1, and a mixture in between.
    weight_decay : float, default=0.1
        Each step shrinks the network's weights by this times the learning rate.
    adversarial : float, default=0.0
        Also train on inputs that an FGSM attack has shifted by this many standard deviations.
    solver : {"muon", "adam", "sgd"}, default="muon"
        The optimiser. "muon" trains the inner layers with orthogonalised steps, and the rest with
        Adam. It needs fewer epochs.
    momentum : float, default=0.9
        The momentum of "sgd".
    learning_rate : {"auto", "constant", "cosine", "adaptive"}, default="auto"
        The schedule of the learning rate. "adaptive" halves it while the loss stalls. "auto" is
        "cosine", or "constant" if you give `max_iter`.
    learning_rate_init : float or "auto", default="auto"
        The learning rate, reached after a warm-up of at most 50 steps. "auto" is 0.02 for "muon"
        with a cosine schedule, and otherwise 0.005.
    averaging : float, default=3.0
        Keep a running mean of the network's weights over about this many epochs. 0 turns it off.
    batch_size : int or "auto", default="auto"
        Events in a batch. "auto" is 2√n for n training events, kept between 16 and 1,024.
    max_iter : int or "auto", default="auto"
        The largest number of epochs. "auto" is 10 + 1,500/√n for n training events, up to 100.
    early_stopping : bool or "auto", default="auto"
        Keep the epoch of least validation loss. "auto" does so given 20 validation events or more.
    validation_fraction : float, default=0.1
        The fraction of events set aside for early stopping. An analysis supplies its own instead.
    n_iter_no_change : int or None, default=None
        Stop after this many epochs without improvement. None means 3 to 30, fewer for more events,
        and lets a cosine schedule run to its end.
    tol : float, default=1e-3
        The relative fall of the validation loss that counts as an improvement.
    bits : {32, 8}, default=32
        8 quantises weights and activations to 8-bit integers.
    fixed_point : bool or dict, default=False
        Make the model compute in integers, for a trigger. A dict is a budget: `luts`, the number
        of an FPGA's look-up tables, `latency_ns`, and `clock_mhz`, which is 200 unless given.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N", which must exist. "auto" is the first CUDA GPU, or else the CPU.
    random_state : int, RandomState or None, default=0
        The seed. On a CPU, the same seed and number of threads give the same bits.
    n_jobs : int or None, default=None
        The largest number of threads. None allows all cores given to the job.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of input values in one event.
    loss_ : str
        The loss that was used.
    loss_curve_ : list of float
        The training loss in each epoch.
    validation_loss_curve_ : list of float
        The validation loss in each epoch. It is empty without early stopping.
    n_iter_ : int
        The number of epochs that were run.
    best_iter_ : int
        The epoch whose weights were kept.
    quantisation_ : dict
        With `bits=8`, the AUC or RMSE and the size in bytes, before and after quantisation.

    References
    ----------
    I. Loshchilov and F. Hutter, "Decoupled Weight Decay Regularization", arXiv:1711.05101.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier(hidden_layer_sizes=[32], max_iter=300).fit(x, y).predict(x).tolist()
    [0, 1, 1, 0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseMLP._parameter_constraints,
        "loss": [StrOptions({"auto", "log_loss", "brier"})],
    }


@other_parameters_as_in(MLPClassifier)
class MLPRegressor(_BaseMLP, NetworkRegressor):
    """A multilayer perceptron (a dense neural network) for regression.

    It scales its own inputs, and accepts missing values and negative event weights.

    Parameters
    ----------
    dropout : float or "auto", default="auto"
        The fraction of dense units that are dropped in training. "auto" is only 0.01, because the
        noise of dropout limits the resolution.
    loss : {"auto", "squared_error", "huber"}, default="auto"
        "auto" is "squared_error". "huber" is less sensitive to outliers.
    max_iter : int or "auto", default="auto"
        The largest number of epochs. "auto" is 20 + 3,000/√n for n training events, up to 100.

    Attributes
    ----------
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of input values in one event.
    loss_ : str
        The loss that was used.
    loss_curve_ : list of float
        The training loss in each epoch.
    validation_loss_curve_ : list of float
        The validation loss in each epoch. It is empty without early stopping.
    n_iter_ : int
        The number of epochs that were run.
    best_iter_ : int
        The epoch whose weights were kept.
    quantisation_ : dict
        With `bits=8`, the AUC or RMSE and the size in bytes, before and after quantisation.

    References
    ----------
    I. Loshchilov and F. Hutter, "Decoupled Weight Decay Regularization", arXiv:1711.05101.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(300, 2))
    >>> y = x[:, 0] - 2 * x[:, 1]
    >>> MLPRegressor(hidden_layer_sizes=[16], max_iter=20).fit(x, y).score(x, y) > 0.9
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseMLP._parameter_constraints,
        "loss": [StrOptions({"auto", "squared_error", "huber"})],
    }
