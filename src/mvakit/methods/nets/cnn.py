"""Convolutional networks, for waveforms and detector images."""

import copy
from dataclasses import replace
from math import prod
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvakit import limits
from mvakit.arrays import Array, Bool, Float32
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.interop.firmware.cost import Cost
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    HasMethods,
    Interval,
    Options,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.base import FIXED_POINT, FixedPointMethod
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.networks import Tower, network_designs, smallest_cost
from mvakit.methods.nets.base import AUTO, Network, NetworkClassifier, NetworkRegressor
from mvakit.methods.nets.images import TakesImages
from mvakit.methods.nets.inspection import InspectableNetwork
from mvakit.methods.nets.mlp import MLPClassifier
from mvakit.methods.transformations import fit_transformations
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.transforms import Fill, Scale
from mvakit.records.details import Details

if TYPE_CHECKING:
    from torch import nn

    from mvakit.methods.nets.convolution import ImageLayout, TowerPlan

_MAX_SCALING_VALUES = 1 << 22  # enough pixel values to fit the scale of a channel


class _BaseCNN(FixedPointMethod, TakesImages, InspectableNetwork):
    _max_auto_batch_size = 128
    _parameter_constraints: ClassVar[Constraints] = {
        **Network._parameter_constraints,
        "width": [POSITIVE_INTEGER],
        "depth": [AUTO, POSITIVE_INTEGER],
        "residual_blocks": [Interval(Integral, 0, 100, closed="both")],
        "separable": ["boolean"],
        "scale": [Interval(Real, -10, 10, closed="both")],
        "pooling": [StrOptions({"max", "average"})],
        "dimensions": [AUTO, Options(Integral, {1, 2, 3})],
        "channels_last": ["boolean"],
        "module": [HasMethods(["forward", "parameters"]), None],
        **FIXED_POINT,
    }
    _not_with_fixed_point: ClassVar[dict[str, object]] = {"module": None}
    _search_space: ClassVar[SearchSpace] = {
        "width": [8, 16, 32],
        "residual_blocks": [0, 1, 2],
        "learning_rate_init": {"low": 1e-3, "high": 2e-2, "log": True},
    }

    def __init__(
        self,
        module: Any = None,
        *,
        width: int = 16,
        depth: int | str = "auto",
        residual_blocks: int = 1,
        separable: bool = False,
        scale: float = 0.0,
        pooling: str = "max",
        hidden_layer_sizes: Any = (64,),
        dropout: float = 0.1,
        dimensions: int | str = "auto",
        channels_last: bool = False,
        loss: str = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        weight_decay: float = 0.1,
        adversarial: float = 0.0,
        solver: str = "adam",
        momentum: float = 0.9,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.003,
        averaging: float = 0.0,
        batch_size: int | str = "auto",
        max_iter: int = 10,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-3,
        fixed_point: Any = False,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.module = module
        self.width = width
        self.depth = depth
        self.residual_blocks = residual_blocks
        self.separable = separable
        self.scale = scale
        self.pooling = pooling
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.dimensions = dimensions
        self.channels_last = channels_last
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
        self.fixed_point = fixed_point
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def module_(self) -> "nn.Module":
        """The trained PyTorch module. It takes the inputs after they have been scaled."""
        check_is_fitted(self)
        return self._module.get_submodule("body")

    def _check_options(self) -> None:
        super()._check_options()
        require("onnx", type(self).__name__)
        require("onnxruntime", type(self).__name__)
        if self.module is not None:
            require("onnxscript", type(self).__name__)
            if self.separable or self.scale:
                raise Error("separable and scale shape the built-in network, not your module.")

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        if self.module is None:
            for plan in self._plans(data):
                limits.NETWORK_WEIGHTS.check(plan.n_weights, f"A network of width {plan.widths[0]}")

    def _plans(self, data: TrainingSet) -> list["TowerPlan"]:
        from mvakit.methods.nets.convolution import plan_tower

        sizes = self.width, self.depth, self.residual_blocks, self.scale
        return [
            plan_tower(image, *sizes, self.separable, self.pooling) for image in self._images(data)
        ]

    def _images(self, data: TrainingSet) -> list["ImageLayout"]:
        """The layout of each image. If no feature is an array, all features form one waveform."""
        if not data.shapes:
            return [self._image("X", 0, data.x.shape[1:])]
        spans = Inputs(data.features, shapes=data.shapes).spans
        arrays = [name for name in data.features if name in data.shapes]
        return [self._image(name, spans[name].start, data.shapes[name]) for name in arrays]

    def _image(self, name: str, start: int, shape: tuple[int, ...]) -> "ImageLayout":
        from mvakit.methods.nets.convolution import ImageLayout

        n_dimensions = min(len(shape), 2) if isinstance(self.dimensions, str) else self.dimensions
        if len(shape) not in (n_dimensions, n_dimensions + 1) or not prod(shape):
            raise Error(
                f"{name!r} has the shape {shape} in each event, but a {n_dimensions}-dimensional "
                f"convolution takes {n_dimensions} sides and at most one axis of channels. "
                "Set dimensions to 1, 2 or 3 to match, or reshape the array."
            )
        if len(shape) == n_dimensions:
            return ImageLayout(name, start, 1, shape, channels_last=False)
        if self.channels_last:
            return ImageLayout(name, start, shape[-1], shape[:-1], channels_last=True)
        if n_dimensions > 1 and shape[-1] <= 3 < shape[0] == shape[1]:
            raise Error(
                f"{name!r} has the shape {shape} in each event, which would be {shape[0]} channels "
                f"with the sides {shape[1:]}. Set channels_last to true, or transpose the array."
            )
        return ImageLayout(name, start, shape[0], shape[1:], channels_last=False)

    def _fit_scaling(self, data: TrainingSet) -> Predictor:
        """Standardise each scalar by itself, and all pixels of a channel together."""
        centre, factor = np.zeros(data.x.shape[1]), np.ones(data.x.shape[1])
        is_scalar = np.ones(data.x.shape[1], bool)
        for image in self._images(data):
            is_scalar[image.columns] = False
            for channel in image.pixel_columns.reshape(image.channels, -1):
                centre[channel], factor[channel] = _pixel_scale(data.x, channel)
        if is_scalar.any():
            scalars = replace(data, x=data.x[:, is_scalar], features=(), shapes={}, categorical=())
            scale: Any = fit_transformations(("standardise",), scalars)[0][0]
            centre[is_scalar], factor[is_scalar] = scale.centre, scale.factor
        has_missing = ~np.isfinite(data.x[:, is_scalar]).all(axis=0)
        flagged = np.flatnonzero(is_scalar)[has_missing].astype(np.int32)
        return chain(Scale(centre, factor), Fill(np.zeros(len(is_scalar), np.float32), flagged))

    def _build(self, data: TrainingSet, n_inputs: int, n_outputs: int) -> "nn.Module":
        from mvakit.methods.nets.convolution import ConvolutionalNetwork, ImageUnpacker, tower
        from mvakit.methods.nets.layers import dense_stack

        images = self._images(data)
        if self.module is not None:
            custom = ImageUnpacker(copy.deepcopy(self.module).cpu().float(), images, n_inputs)
            custom.check_custom_module(n_inputs, n_outputs, bool(data.classes))
            return custom
        plans = self._plans(data)
        towers = [tower(plan) for plan in plans]
        n_scalars = n_inputs - sum(image.channels * prod(image.sides) for image in images)
        n_head_inputs = n_scalars + sum(plan.n_outputs for plan in plans)
        head = dense_stack(
            self._layer_sizes(n_head_inputs, n_outputs), "relu", self.dropout, batch_norm=True
        )
        return ImageUnpacker(ConvolutionalNetwork(towers, head), images, n_inputs)

    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        from mvakit.methods.nets.convolution import count_multiplications
        from mvakit.methods.nets.onnx_export import as_graph, probe_events

        graph = as_graph(self._module, self._module_inputs(probe_events(data.x)))
        self.n_multiplications_ = count_multiplications(self._module, graph.n_inputs)
        return chain(self._scaling, graph)

    def _details(self, held_out: TrainingSet) -> Details:
        details = super()._details(held_out)
        details["network"]["multiplications"] = self.n_multiplications_
        return details | self._fixed_point_details(held_out)

    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        return smallest_cost(data, self._towers(data), clock_mhz)

    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        layers = self._hidden_sizes(), self._towers(data)
        return network_designs(self._float_predictor, data, budget, self._rng(), *layers)

    def _towers(self, data: TrainingSet) -> list[Tower]:
        return [Tower(plan.image.pixel_columns, plan.widths) for plan in self._plans(data)]

    def _max_useful_threads(self, batch_size: int) -> int:
        return max(1, batch_size * self.n_features_in_ // 4096)


def _pixel_scale(x: Float32, columns: Array) -> tuple[float, float]:
    """The centre of one channel's pixels, and one over their RMS distance from it.

    The centre is the median, which is usually the value of an empty cell or the pedestal.
    """
    values = x[:: -(-len(x) * len(columns) // _MAX_SCALING_VALUES), columns].astype(float)
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    centre = float(np.median(values))
    return centre, 1 / (float(np.sqrt(np.mean(np.square(values - centre)))) or 1.0)


@other_parameters_as_in(MLPClassifier)
class CNNClassifier(_BaseCNN, NetworkClassifier):
    """A convolutional network that classifies waveforms or images.

    `X` has the shape (n_events, n_samples), (n_events, n_rows, n_columns) or (n_events, n_channels,
    n_rows, n_columns). It may also be a dict of such arrays and of scalar features. It scales its
    own inputs, and accepts missing values and negative event weights.

    Each image passes through its own stages. A stage is a convolution, a pooling that halves every
    side, and residual blocks. Dense layers then combine the results with the scalars.

    Parameters
    ----------
    module : torch.nn.Module or None, default=None
        Your own network, of which a copy is trained in place of the built-in one. It receives each
        scaled image as `(n_events, n_channels, *sides)`, then any scalars as one tensor. It returns
        raw outputs, without a sigmoid or softmax, and must be exportable to ONNX.
    width : int, default=16
        The channels of the first stage. Each stage doubles them, up to eight times this.
    depth : int or "auto", default="auto"
        The number of stages. "auto" halves the image until no side is longer than 4.
    residual_blocks : int, default=1
        The number of residual blocks in each stage.
    separable : bool, default=False
        Split each convolution after the first into a mixing of the channels in each pixel and a
        filter for each channel. That takes about a fifth of the multiplications.
    scale : float, default=0.0
        Each step of 1 about doubles the multiplications, and each of −1 halves them. It gives 1.2
        times the residual blocks, 1.1 times the width, and resamples to 1.32 times the pixels.
    pooling : {"max", "average"}, default="max"
        How each stage halves the image.
    hidden_layer_sizes : int or sequence of int, default=(64,)
        The number of units in each hidden dense layer.
    dropout : float, default=0.1
        The fraction of dense units that are dropped in training.
    dimensions : {"auto", 1, 2, 3}, default="auto"
        The number of sides of an image; one further axis holds channels. "auto" is 1 for an array
        with one axis in each event, and otherwise 2.
    channels_last : bool, default=False
        Whether the channels are the last axis of an image, and not the first.
    solver : {"adam", "sgd"}, default="adam"
        The optimiser.
    learning_rate : {"constant", "cosine", "adaptive"}, default="cosine"
        The schedule of the learning rate. "adaptive" halves it while the loss stalls.
    learning_rate_init : float, default=0.003
        The learning rate, reached after a warm-up of at most 50 steps.
    averaging : float, default=0.0
        Keep a running mean of the network's weights over about this many epochs. 0 turns it off.
    batch_size : int or "auto", default="auto"
        Events in a batch. "auto" is 2√n for n training events, kept between 16 and 128.
    max_iter : int, default=10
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
    n_multiplications_ : int
        The multiplications that the convolutions and dense layers do for one event.
    module_ : torch.nn.Module
        The trained PyTorch module. It takes scaled inputs.

    References
    ----------
    K. He et al., "Deep Residual Learning for Image Recognition", arXiv:1512.03385.

    D. Haase and M. Amthor, "Rethinking Depthwise Separable Convolutions", arXiv:2003.13549.

    M. Tan and Q. V. Le, "EfficientNet", arXiv:1905.11946.

    Examples
    --------
    >>> pulses = np.random.default_rng(0).normal(size=(200, 8))
    >>> y = np.arange(200) % 2
    >>> pulses[y == 1, 3:5] += 4
    >>> cnn = CNNClassifier(width=4, max_iter=5).fit(pulses, y)
    >>> cnn.predict(pulses[:4]).tolist()
    [0, 1, 0, 1]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseCNN._parameter_constraints,
        "loss": [StrOptions({"auto", "log_loss", "brier"})],
    }


@other_parameters_as_in(CNNClassifier)
class CNNRegressor(_BaseCNN, NetworkRegressor):
    """A convolutional network that estimates a quantity, such as an energy, from images.

    `X` has the shape (n_events, n_samples), (n_events, n_rows, n_columns) or (n_events, n_channels,
    n_rows, n_columns). It may also be a dict of such arrays and of scalar features. It scales its
    own inputs, and accepts missing values and negative event weights.

    Each image passes through its own stages. A stage is a convolution, a pooling that halves every
    side, and residual blocks. Dense layers then combine the results with the scalars.

    Parameters
    ----------
    loss : {"auto", "squared_error", "huber"}, default="auto"
        "auto" is "squared_error". "huber" is less sensitive to outliers.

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
    n_multiplications_ : int
        The multiplications that the convolutions and dense layers do for one event.
    module_ : torch.nn.Module
        The trained PyTorch module. It takes scaled inputs.

    References
    ----------
    K. He et al., "Deep Residual Learning for Image Recognition", arXiv:1512.03385.

    Examples
    --------
    >>> energy = np.random.default_rng(0).uniform(1, 10, 200)
    >>> pulses = np.outer(energy, [0, 1, 4, 3, 2, 1, 0, 0])
    >>> cnn = CNNRegressor(width=4, max_iter=8).fit(pulses, energy)
    >>> cnn.score(pulses, energy) > 0.8
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseCNN._parameter_constraints,
        "loss": [StrOptions({"auto", "squared_error", "huber"})],
    }
