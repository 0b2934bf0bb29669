"""A transformer over the objects of an event, with pair features."""

from typing import TYPE_CHECKING, Any, ClassVar

from mvakit import limits
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, SearchSpace, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.base import NetworkClassifier, NetworkRegressor
from mvakit.methods.nets.deepsets import DeepSetsClassifier
from mvakit.methods.nets.object_network import ObjectNetwork

if TYPE_CHECKING:
    from torch import nn

_SCALING_PAIRS = 1 << 20  # enough pairs of slots to fit the scale of the pair features


class _BaseTransformer(ObjectNetwork):
    _auto_events = 175_000
    _max_auto_batch_size = 64
    _uses_pairs = True
    _parameter_constraints: ClassVar[Constraints] = {
        **ObjectNetwork._parameter_constraints,
        "n_heads": [POSITIVE_INTEGER],
        "pair_width": [POSITIVE_INTEGER],
    }
    _search_space: ClassVar[SearchSpace] = {
        "width": [32, 64],
        "depth": [1, 2, 4],
        "learning_rate_init": {"low": 1e-3, "high": 1e-2, "log": True},
    }

    def __init__(
        self,
        collections: Any = None,
        *,
        event_features: Any = None,
        width: int = 32,
        depth: int = 2,
        n_heads: int = 4,
        pair_width: int = 16,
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
        self.width = width
        self.depth = depth
        self.n_heads = n_heads
        self.pair_width = pair_width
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
        if self.width % self.n_heads:
            raise Error(
                f"width must be a multiple of n_heads, {self.n_heads}, but is {self.width}."
            )
        n_weights = 8 * self.depth * self.width**2
        limits.NETWORK_WEIGHTS.check(n_weights, f"A transformer of width {self.width}")

    def _check_events(self, data: TrainingSet) -> None:
        """Refuse before training a network whose stored graph would be refused after it."""
        super()._check_events(data)
        lists = self._object_lists(data)
        if len({objects.n_coordinates for objects in lists} - {0}) > 1:
            raise Error(
                "The pairs of one collection have pt, eta and phi, and those of another x, y, z "
                "and t. Give all the same kind, or remove pairs from one."
            )
        n_slots = sum(len(objects.columns) for objects in lists)
        n_for_features = 70 if any(objects.n_coordinates == 4 for objects in lists) else 50
        per_pair = n_for_features + 3 * self.pair_width + 3 * (1 + self.depth) * self.n_heads
        n_values = n_slots**2 * per_pair + 30 * n_slots * (1 + self.depth) * self.width
        subject = f"A transformer for {n_slots:,} objects in an event, which `max` can lower,"
        limits.NETWORK_VALUES.check(n_values, subject)

    def _encoders(self, data: TrainingSet) -> tuple[list["nn.Module"], int]:
        from mvakit.methods.nets.attention import Transformer
        from mvakit.methods.nets.training import as_tensor

        encoder = Transformer(self._slots, self.width, self.depth, self.n_heads, self.pair_width)
        n_pairs = len(data) * sum(slots.n_slots for slots in self._slots) ** 2
        sample = data.x[:: -(-n_pairs // _SCALING_PAIRS)]
        encoder.fit_scaling(as_tensor(self._module_inputs(sample)))
        return [encoder], 2 * self.width * len(self._slots)


@other_parameters_as_in(DeepSetsClassifier)
class TransformerClassifier(_BaseTransformer, NetworkClassifier):
    """A transformer for classification, in which the objects of an event attend to each other.

    The objects of all collections attend to each other. Where collections have `pairs`, a small
    network of each pair's ln ΔR, ln kt, ln z and ln m², or of its distances in space and time, adds
    to the attention. Each collection is then summed, and dense layers combine the sums with the
    event features. A score depends on neither the order of the objects nor the padding. Time grows
    with the square of the number of objects.

    `X` is a table with lists, which `collections` describes. Without that option it is an array of
    the shape (n_events, n_slots, n_features) in which unused slots are NaN, or a dict of such
    arrays and of event features. The network scales its own inputs, and accepts missing values,
    empty lists and negative event weights.

    Parameters
    ----------
    width : int, default=32
        The number of values that describe an object. It must be a multiple of `n_heads`.
    depth : int, default=2
        The number of attention blocks.
    n_heads : int, default=4
        The number of attention heads in each block.
    pair_width : int, default=16
        The number of hidden units in the network of the pair features.
    batch_size : int or "auto", default="auto"
        Events in a batch. "auto" is 2√n for n training events, kept between 16 and 64.
    max_iter : int or "auto", default="auto"
        The largest number of epochs. "auto" is 175,000/n, kept between 8 and 30.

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
    H. Qu, C. Li and S. Qian, "Particle Transformer for Jet Tagging", arXiv:2202.03772.

    Examples
    --------
    >>> events = {"Jet_pt": [[90.0, 40.0], [], [80.0, 70.0, 60.0], [25.0]] * 25}
    >>> y = [1, 0, 1, 0] * 25
    >>> network = TransformerClassifier({"jets": {"features": ["log(Jet_pt)"], "max": 4}})
    >>> network.fit(events, y).predict({"Jet_pt": [[40.0, 90.0], []]}).tolist()
    [1, 0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseTransformer._parameter_constraints,
        "loss": [StrOptions({"auto", "log_loss", "brier"})],
    }


@other_parameters_as_in(TransformerClassifier)
class TransformerRegressor(_BaseTransformer, NetworkRegressor):
    """A transformer for regression, in which the objects of an event attend to each other.

    The objects of all collections attend to each other. Where collections have `pairs`, a small
    network of each pair's ln ΔR, ln kt, ln z and ln m², or of its distances in space and time, adds
    to the attention. Each collection is then summed, and dense layers combine the sums with the
    event features. A score depends on neither the order of the objects nor the padding. Time grows
    with the square of the number of objects.

    `X` is a table with lists, which `collections` describes. Without that option it is an array of
    the shape (n_events, n_slots, n_features) in which unused slots are NaN, or a dict of such
    arrays and of event features. The network scales its own inputs, and accepts missing values,
    empty lists and negative event weights.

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
    H. Qu, C. Li and S. Qian, "Particle Transformer for Jet Tagging", arXiv:2202.03772.

    Examples
    --------
    >>> import numpy as np
    >>> hits = np.random.default_rng(0).exponential(size=(300, 6, 1))
    >>> hits[::2, 3:] = np.nan
    >>> energy = np.nansum(hits, axis=(1, 2))
    >>> TransformerRegressor(width=16, max_iter=8).fit(hits, energy).score(hits, energy) > 0.8
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseTransformer._parameter_constraints,
        "loss": [StrOptions({"auto", "squared_error", "huber"})],
    }
