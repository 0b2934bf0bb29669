"""Recurrent networks, for ordered lists of objects and for waveforms."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mvakit import limits
from mvakit.arrays import Int64
from mvakit.extras import require
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, SearchSpace, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.base import NetworkClassifier, NetworkRegressor
from mvakit.methods.nets.deepsets import DeepSetsClassifier
from mvakit.methods.nets.object_network import ObjectList, ObjectNetwork

if TYPE_CHECKING:
    from torch import nn


class _BaseRNN(ObjectNetwork):
    _auto_events = 250_000
    _parameter_constraints: ClassVar[Constraints] = {
        **ObjectNetwork._parameter_constraints,
        "cell": [StrOptions({"gru", "lstm"})],
        "max_steps": [POSITIVE_INTEGER],
        "channels_first": ["boolean"],
    }
    _search_space: ClassVar[SearchSpace] = {
        "cell": ["gru", "lstm"],
        "width": [32, 48, 96],
        "learning_rate_init": {"low": 1e-3, "high": 2e-2, "log": True},
    }

    def __init__(
        self,
        collections: Any = None,
        *,
        event_features: Any = None,
        cell: str = "gru",
        width: int = 48,
        depth: int = 1,
        max_steps: int = 32,
        channels_first: bool = False,
        hidden_layer_sizes: Any = (128, 64),
        dropout: float = 0.0,
        scaling: str = "gaussianise",
        loss: str = "auto",
        weight_decay: float = 0.1,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.005,
        averaging: float = 0.5,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.collections = collections
        self.event_features = event_features
        self.cell = cell
        self.width = width
        self.depth = depth
        self.max_steps = max_steps
        self.channels_first = channels_first
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.scaling = scaling
        self.loss = loss
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.averaging = averaging
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        require("onnx", type(self).__name__)
        require("onnxruntime", type(self).__name__)
        n_weights = 8 * self.depth * self.width**2
        limits.NETWORK_WEIGHTS.check(n_weights, f"A recurrent network of width {self.width}")

    def _is_padded(self, shape: tuple[int, ...]) -> bool:
        return super()._is_padded(shape) and not self.channels_first

    def _object_lists(self, data: TrainingSet) -> list[ObjectList]:
        """If no feature is a list or an array, all features form one waveform."""
        if data.shapes:
            return super()._object_lists(data)
        return [self._waveform("all features", np.arange(data.x.shape[1]))]

    def _waveform(self, name: str, columns: Int64) -> ObjectList:
        """Steps of one or more samples. The last sample is repeated to fill the last step."""
        samples = columns.reshape(-1, columns.shape[-1]).T
        per_step = -(-len(samples) // self.max_steps)
        samples = np.pad(samples, [(0, -len(samples) % per_step), (0, 0)], mode="edge")
        return ObjectList(name, samples.reshape(len(samples) // per_step, -1), ())

    def _encoders(self, data: TrainingSet) -> tuple[list["nn.Module"], int]:
        from mvakit.methods.nets.object_layers import Recurrent

        options = self.cell, self.width, self.depth
        n_summaries = 2 * self.width * len(self._slots)
        return [Recurrent(slots, *options) for slots in self._slots], n_summaries


@other_parameters_as_in(DeepSetsClassifier)
class RNNClassifier(_BaseRNN, NetworkClassifier):
    """A recurrent network (GRU or LSTM) that classifies ordered lists of objects, or waveforms.

    Each collection or waveform is read in order by a recurrent network of its own. Dense layers
    then combine its last state and the sum of its states with the event features. A score depends
    on the order of the objects, which `sort` sets, but not on the padding.

    `X` is a table with lists, which `collections` describes. Without that option it is an array of
    the shape (n_events, n_slots, n_features) in which unused slots are NaN, or a dict of such
    arrays and of event features. The network scales its own inputs, and accepts missing values,
    empty lists and negative event weights. An array of the shape (n_events, n_samples) is a
    waveform.

    Parameters
    ----------
    cell : {"gru", "lstm"}, default="gru"
        The kind of recurrent layer.
    width : int, default=48
        The number of units in each recurrent layer.
    depth : int, default=1
        The number of recurrent layers.
    max_steps : int, default=32
        A waveform with more samples than this is read several samples at a time.
    channels_first : bool, default=False
        Whether an array with two axes in each event is a waveform of channels by samples, and not
        a list of objects by features.
    max_iter : int or "auto", default="auto"
        The largest number of epochs. "auto" is 250,000/n, kept between 8 and 30.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes.
    n_features_in_ : int
        The number of input values in one event, with padding.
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
    K. Cho et al., "Learning Phrase Representations using RNN Encoder-Decoder", arXiv:1406.1078.
    S. Hochreiter and J. Schmidhuber, "Long Short-Term Memory", Neural Computation 9 (1997) 1735.

    Examples
    --------
    >>> pulses = np.random.default_rng(0).normal(size=(200, 8))
    >>> y = np.arange(200) % 2
    >>> pulses[y == 1, 3:5] += 4
    >>> RNNClassifier(width=16, max_iter=5).fit(pulses, y).predict(pulses[:4]).tolist()
    [0, 1, 0, 1]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseRNN._parameter_constraints,
        "loss": [StrOptions({"auto", "log_loss", "brier"})],
    }


@other_parameters_as_in(RNNClassifier)
class RNNRegressor(_BaseRNN, NetworkRegressor):
    """A recurrent network (GRU or LSTM) for regression on ordered lists of objects, or waveforms.

    Each collection or waveform is read in order by a recurrent network of its own. Dense layers
    then combine its last state and the sum of its states with the event features. A score depends
    on the order of the objects, which `sort` sets, but not on the padding.

    `X` is a table with lists, which `collections` describes. Without that option it is an array of
    the shape (n_events, n_slots, n_features) in which unused slots are NaN, or a dict of such
    arrays and of event features. The network scales its own inputs, and accepts missing values,
    empty lists and negative event weights. An array of the shape (n_events, n_samples) is a
    waveform.

    Parameters
    ----------
    loss : {"auto", "squared_error", "huber"}, default="auto"
        "auto" is "squared_error". "huber" is less sensitive to outliers.

    Attributes
    ----------
    n_features_in_ : int
        The number of input values in one event, with padding.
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
    K. Cho et al., "Learning Phrase Representations using RNN Encoder-Decoder", arXiv:1406.1078.
    S. Hochreiter and J. Schmidhuber, "Long Short-Term Memory", Neural Computation 9 (1997) 1735.

    Examples
    --------
    >>> hits = np.random.default_rng(0).exponential(size=(300, 6, 1))
    >>> hits[::2, 3:] = np.nan
    >>> energy = np.nansum(hits, axis=(1, 2))
    >>> RNNRegressor(width=16, max_iter=8).fit(hits, energy).score(hits, energy) > 0.8
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseRNN._parameter_constraints,
        "loss": [StrOptions({"auto", "squared_error", "huber"})],
    }
