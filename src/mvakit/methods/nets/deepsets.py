"""Deep Sets: dense layers on a sum over the objects of each collection."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from mvakit import limits
from mvakit.arrays import Bool
from mvakit.methods.base import other_parameters_as_in
from mvakit.methods.constraints import Constraints, SearchSpace, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.base import NetworkClassifier, NetworkRegressor
from mvakit.methods.nets.mlp import MLPClassifier
from mvakit.methods.nets.object_network import ObjectNetwork
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain, steps_of
from mvakit.predictors.objects import Objects

if TYPE_CHECKING:
    from torch import nn


class _BaseDeepSets(ObjectNetwork):
    _auto_events = 450_000
    _search_space: ClassVar[SearchSpace] = {
        "width": [32, 64, 128],
        "depth": [2, 3, 4],
        "learning_rate_init": {"low": 1e-3, "high": 2e-2, "log": True},
    }

    def __init__(
        self,
        collections: Any = None,
        *,
        event_features: Any = None,
        width: int = 64,
        depth: int = 3,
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
        limits.NETWORK_WEIGHTS.check(self.depth * self.width**2, f"A network of width {self.width}")

    def _encoders(self, data: TrainingSet) -> tuple[list["nn.Module"], int]:
        from mvakit.methods.nets.object_layers import SumOfObjects

        sizes = [self.width] * self.depth
        return [SumOfObjects(slots, sizes) for slots in self._slots], self.width * len(self._slots)

    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        from mvakit.methods.nets.layers import as_dense

        module: Any = self._module
        assert isinstance(self._scaling, Beside)
        parts = list(self._scaling.members)
        for k, encoder in enumerate(module.encoders):
            columns, scaling = steps_of(parts[k])
            assert isinstance(scaling, Objects)
            each = chain(scaling.each, encoder.as_dense())
            parts[k] = chain(columns, replace(scaling, each=each, pooling="sum"))
        return chain(Beside(tuple(parts)), as_dense(module.head, "relu"))


@other_parameters_as_in(MLPClassifier)
class DeepSetsClassifier(_BaseDeepSets, NetworkClassifier):
    """Deep Sets for classification: a network over lists of objects, such as jets or particles.

    One small network reads each object of a collection, and its outputs are summed. Dense layers
    then combine the sums with the event features. A score depends on neither the order of the
    objects nor the padding. The trained network consists of plain arrays, and exports to C++ and
    ONNX.

    `X` is a table with lists, which `collections` describes. Without that option it is an array of
    the shape (n_events, n_slots, n_features) in which unused slots are NaN, or a dict of such
    arrays and of event features. The network scales its own inputs, and accepts missing values,
    empty lists and negative event weights.

    Parameters
    ----------
    collections : dict or None, default=None
        For each collection's name, its `features` and optionally `sort`, `max` and `pairs`, as in
        an analysis file. `X` is then a table: an awkward array of records, a dict or a DataFrame.
    event_features : list of str or None, default=None
        With `collections`, the expressions that give one number for each event.
    width : int, default=64
        The number of units in each layer of the network that reads an object.
    depth : int, default=3
        The number of those layers.
    hidden_layer_sizes : int or sequence of int, default=(128, 64)
        The number of units in each dense layer that joins the collections and event features.
    dropout : float, default=0.0
        The fraction of those units that are dropped in training.
    scaling : {"gaussianise", "standardise"}, default="gaussianise"
        How features are scaled. A missing value becomes the mean, and sets an indicator input.
    learning_rate : {"constant", "cosine", "adaptive"}, default="cosine"
        The schedule of the learning rate. "adaptive" halves it while the loss stalls.
    learning_rate_init : float, default=0.005
        The learning rate, reached after a warm-up of at most 50 steps.
    averaging : float, default=0.5
        Keep a running mean of the network's weights over about this many epochs. 0 turns it off.
    batch_size : int or "auto", default="auto"
        Events in a batch. "auto" is 2√n for n training events, kept between 16 and 128.
    max_iter : int or "auto", default="auto"
        The largest number of epochs. "auto" is 450,000/n, kept between 8 and 30.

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
    M. Zaheer et al., "Deep Sets", arXiv:1703.06114.
    P. Komiske, E. Metodiev and J. Thaler, "Energy Flow Networks", arXiv:1810.05165.

    Examples
    --------
    >>> events = {"Jet_pt": [[90.0, 40.0], [], [80.0, 70.0, 60.0], [25.0]] * 25}
    >>> y = [1, 0, 1, 0] * 25
    >>> network = DeepSetsClassifier({"jets": {"features": ["log(Jet_pt)"], "max": 4}})
    >>> network.fit(events, y).predict({"Jet_pt": [[40.0, 90.0], []]}).tolist()
    [1, 0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseDeepSets._parameter_constraints,
        "loss": [StrOptions({"auto", "log_loss", "brier"})],
    }


@other_parameters_as_in(DeepSetsClassifier)
class DeepSetsRegressor(_BaseDeepSets, NetworkRegressor):
    """Deep Sets for regression: a network over lists of objects, such as jets or particles.

    One small network reads each object of a collection, and its outputs are summed. Dense layers
    then combine the sums with the event features. A score depends on neither the order of the
    objects nor the padding. The trained network consists of plain arrays, and exports to C++ and
    ONNX.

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
    M. Zaheer et al., "Deep Sets", arXiv:1703.06114.
    P. Komiske, E. Metodiev and J. Thaler, "Energy Flow Networks", arXiv:1810.05165.

    Examples
    --------
    >>> import numpy as np
    >>> hits = np.random.default_rng(0).exponential(size=(300, 6, 1))
    >>> hits[::2, 3:] = np.nan
    >>> energy = np.nansum(hits, axis=(1, 2))
    >>> DeepSetsRegressor(width=16, max_iter=8).fit(hits, energy).score(hits, energy) > 0.8
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_BaseDeepSets._parameter_constraints,
        "loss": [StrOptions({"auto", "squared_error", "huber"})],
    }
