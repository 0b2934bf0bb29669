"""A binarised network, which is small and robust enough for a trigger."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.base import clone

from mvakit.arrays import Array, Bool, Float32
from mvakit.errors import Error
from mvakit.interop.firmware.cost import Cost
from mvakit.methods import moments
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import Constraints, Interval, SearchSpace, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT, FixedPointMethod
from mvakit.methods.fixed_point.binarised import Sizes, binarised_designs, smallest_cost
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.nets.base import AUTO, Network, NetworkClassifier, checked_count
from mvakit.methods.nets.cnn import CNNClassifier
from mvakit.methods.nets.images import TakesImages
from mvakit.methods.nets.summaries import auc_or_rmse
from mvakit.predictors.base import Predictor
from mvakit.predictors.binarised import Binarised, pack
from mvakit.predictors.compose import chain, steps_of
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns
from mvakit.records.details import Details
from mvakit.records.networks import BitFlipCurve
from mvakit.runtime.threads import parallel

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

_FLIP_RATES = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2)
_AUTO_TOTAL_BITS, _AUTO_MAX_BITS = 1024, 32  # input_bits="auto": in total, and for one feature
_SUBSAMPLE_SIZE = 20_000  # enough events to fit the cuts and the temperature


@other_parameters_as_in(CNNClassifier)
class BinarizedClassifier(FixedPointMethod, TakesImages, NetworkClassifier):
    """A dense network whose weights and activations are ±1, scored with XOR and popcount.

    It trains with the same total weight in each class, and then restores the given totals through
    the bias of its last layer. It accepts missing values and negative event weights, and `X` may
    hold images as for `CNNClassifier`.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(256, 256)
        The number of units in each hidden dense layer.
    input_bits : int or "auto", default="auto"
        The number of bits for each input. Each bit says whether the value exceeds one quantile.
        "auto" aims at 1,024 bits in total, with at most 32 for one input.
    margin : float, default=0.25
        The fraction of its input bits by which the last layer's vote should be won. A wide margin
        withstands more flipped bits.
    flip_rate : float, default=0.0
        Train the network to withstand this fraction of flipped weights, at most 0.25. Each
        training event meets flips at a random rate between 0 and twice this.
    loss : {"auto", "hinge", "brier"}, default="auto"
        "auto" is "hinge", or "brier" if any event has a negative weight.
    learning_rate_init : float, default=0.01
        The learning rate, reached after a warm-up of at most 50 steps.
    batch_size : int or "auto", default="auto"
        Events in a batch. "auto" is 2√n for n training events, kept between 16 and 256.
    max_iter : int, default=20
        The largest number of epochs.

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

    References
    ----------
    M. Courbariaux et al., "Binarized Neural Networks", arXiv:1602.02830.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> bnn = BinarizedClassifier([32], max_iter=5).fit(x, x[:, 0] > 0)
    >>> bnn.predict([[1.5, 0.0], [-1.5, 0.0]]).tolist()
    [True, False]
    """

    _default_loss = "hinge"
    _max_auto_batch_size = 256
    _parameter_constraints: ClassVar[Constraints] = {
        **Network._parameter_constraints,
        "input_bits": [AUTO, Interval(Integral, 1, 255, closed="both")],
        "margin": [Interval(Real, 0, 1, closed="right")],
        "flip_rate": [Interval(Real, 0, 0.25, closed="both")],
        "loss": [StrOptions({"auto", "hinge", "brier"})],
        **FIXED_POINT,
    }
    _search_space: ClassVar[SearchSpace] = {
        "hidden_layer_sizes": [[128, 128], [256, 256], [512, 512]],
        "margin": {"low": 0.1, "high": 0.5},
        "learning_rate_init": {"low": 1e-3, "high": 3e-2, "log": True},
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (256, 256),
        *,
        input_bits: int | str = "auto",
        margin: float = 0.25,
        flip_rate: float = 0.0,
        loss: str = "auto",
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        batch_size: int | str = "auto",
        max_iter: int = 20,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-3,
        fixed_point: Any = False,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_bits = input_bits
        self.margin = margin
        self.flip_rate = flip_rate
        self.loss = loss
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.fixed_point = fixed_point
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def bit_flip_curve(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        rates: Sequence[float] = _FLIP_RATES,
        n_trials: int = 5,
    ) -> "pd.DataFrame":
        """Measure how the accuracy and the AUC fall when weights are flipped at random.

        Parameters
        ----------
        X, y, sample_weight : array-like
            Test events, in the form that `fit` takes.
        rates : sequence of float, default=(0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2)
            The probabilities with which each weight is flipped.
        n_trials : int, default=5
            The number of damaged copies of the network at each rate.

        Returns
        -------
        pandas.DataFrame
            One row for each rate. `accuracy` and `auc` are means over the copies, and `spread`
            is the standard deviation of their accuracies.
        """
        import pandas as pd

        if not all(isinstance(rate, Real) and 0 <= rate <= 1 for rate in rates):
            raise Error(f"rates cannot be {rates!r}. Each is a probability, from 0 to 1.")
        data = self._evaluation_set(X, y, sample_weight)
        with self._threads():
            curve = self._flip_curve(data, rates, checked_count("n_trials", n_trials))
        return pd.DataFrame(curve).set_index("rate")

    def _flip_curve(self, data: TrainingSet, rates: Sequence[float], n_trials: int) -> BitFlipCurve:
        rng = np.random.default_rng(self._seed)
        steps = steps_of(self._predictor)
        curve = BitFlipCurve(rate=[], accuracy=[], spread=[], auc=[])
        for rate in rates:
            copies = (
                chain(*(_with_flipped_bits(step, rate, rng) for step in steps))
                for _ in range(n_trials if rate else 1)
            )
            scores = (copy.score(data.x) for copy in copies)
            accuracy, auc = np.array([(_accuracy(data, s), auc_or_rmse(data, s)) for s in scores]).T
            curve["rate"].append(float(rate))
            curve["accuracy"].append(float(accuracy.mean()))
            curve["spread"].append(float(accuracy.std()))
            curve["auc"].append(float(auc.mean()))
        return curve

    def _sizes(self, data: TrainingSet) -> Sizes:
        count = self.input_bits
        if isinstance(count, str):
            count = int(np.clip(_AUTO_TOTAL_BITS // data.x.shape[1], 1, _AUTO_MAX_BITS))
        return Sizes(count, tuple(self._hidden_sizes()))

    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        return smallest_cost(self._sizes(data), data, clock_mhz)

    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        def train(sizes: Sizes, coded: TrainingSet) -> Binarised:
            # A vote of fewer bits fluctuates more, so its margin grows.
            shrunk = full.hidden[-1] / sizes.hidden[-1] if sizes.hidden else 1
            smaller = clone(self).set_params(
                hidden_layer_sizes=sizes.hidden,
                input_bits=sizes.input_bits,
                margin=min(self.margin * shrunk**0.5, 1.0),
                fixed_point=False,
            )
            return _network_in(smaller._fit(coded)._predictor)

        full, held_out = self._sizes(data), self._held_out(data, self._rng())
        return binarised_designs(train, full, data, held_out, budget)

    def _fit_scaling(self, data: TrainingSet) -> Predictor:
        count, sample = self._sizes(data).input_bits, _subsample(data)
        cuts = parallel(lambda column: _cuts(column, sample.w, count), sample.x.T)
        if not any(map(len, cuts)):  # all features are constant, but a network needs an input
            cuts[0] = np.zeros(1)
        self._cuts = np.concatenate(cuts).astype(np.float32)
        self._columns = np.repeat(np.arange(len(cuts), dtype=np.int32), list(map(len, cuts)))
        return Columns(len(cuts), self._columns)

    def _module_inputs(self, x: Float32) -> Array:
        blocks = moments.blocks(len(x), len(self._cuts))
        return np.vstack([self._scaling.score(x[rows]) > self._cuts for rows in blocks])

    def _build(self, data: TrainingSet, n_inputs: int, n_outputs: int) -> "nn.Module":
        from mvakit.methods.nets.binary_layers import BinaryNetwork

        return BinaryNetwork(self._layer_sizes(n_inputs, n_outputs), self.margin, self.flip_rate)

    def _scaled(self, data: TrainingSet) -> TrainingSet:
        # With unequal totals, the network would learn to always give the commonest class.
        return super()._scaled(_with_equal_class_totals(data))

    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        module: Any = self._module
        log_totals = np.log(np.bincount(data.y, data.w))
        prior = np.diff(log_totals) if data.n_classes == 2 else log_totals - log_totals.mean()
        data = _with_equal_class_totals(data)
        network = module.packed(data.x.shape[1], self._columns, self._cuts)
        sample = _subsample(data.take(is_validation) if is_validation.any() else data)
        factor = _temperature(network.score(sample.x), sample)
        return replace(network, scale=factor * network.scale, bias=factor * network.bias + prior)

    def _details(self, held_out: TrainingSet) -> Details:
        details = super()._details(held_out)
        network: Any = _network_in(self._float_predictor)
        details["network"]["bytes"] = sum(a.nbytes for a in (*network.weights, *network.limits))
        details["bit_flips"] = self._flip_curve(_subsample(held_out), _FLIP_RATES, n_trials=3)
        return details | self._fixed_point_details(held_out)

    def _memory(self, n_events: int, n_features: int) -> int:
        return n_events * (2 * max(_AUTO_TOTAL_BITS, n_features) + 64)


def _network_in(predictor: Predictor) -> Binarised:
    return next(step for step in steps_of(predictor) if isinstance(step, Binarised))


def _with_equal_class_totals(data: TrainingSet) -> TrainingSet:
    totals = np.bincount(data.y, data.w)
    return replace(data, w=data.w * (totals.mean() / totals)[data.y])


def _subsample(data: TrainingSet) -> TrainingSet:
    return data.take(slice(None, None, -(-len(data) // _SUBSAMPLE_SIZE)))


def _cuts(column: Float32, w: Array, count: int) -> Array:
    """The thresholds that turn one feature into bits.

    They are weighted quantiles, each below the largest value. If any value is missing, a first
    threshold separates the missing values from all others.
    """
    present = ~np.isnan(column)
    lowest = [] if present.all() else [np.finfo(np.float32).min]
    if not present.any():
        return np.empty(0)
    values, ranks = column[present], np.arange(1, count + 1) / (count + 1)
    cuts = np.quantile(values, ranks, weights=np.abs(w[present]), method="inverted_cdf")
    if len(lower := values[values < values.max()]):
        return np.unique([*lowest, *np.minimum(cuts, lower.max())])
    return np.array(lowest)


def _temperature(raw: Array, data: TrainingSet) -> float:
    """The factor that turns raw outputs into log-odds.

    It minimises the Brier score, which is safe with negative weights.
    """
    width = raw.shape[1]
    link = Link("sigmoid" if width == 1 else "softmax", width)
    truth = data.y[:, None] == (np.arange(width) if width > 1 else 1)

    def brier(log_factor: float) -> float:
        return np.sum(data.w * np.square(link.score(np.exp(log_factor) * raw) - truth).sum(axis=1))

    return float(np.exp(minimize_scalar(brier, bounds=(-2.0, 2.0), method="bounded").x))


def _with_flipped_bits(network: Predictor, rate: float, rng: np.random.Generator) -> Predictor:
    """A copy in which each binary weight, if it has any, is flipped with the probability `rate`."""
    if not isinstance(network, Binarised):
        return network
    weights = [
        words ^ pack(rng.random((len(words), width)) < rate)
        for words, width in zip(network.weights, network.widths, strict=True)
    ]
    return replace(network, weights=tuple(weights))


def _accuracy(data: TrainingSet, scores: Array) -> float:
    chosen = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5
    return float(np.average(chosen == data.y, weights=data.w))
