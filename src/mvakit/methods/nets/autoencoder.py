"""Anomaly detection by how badly a narrow network reproduces an event."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import pdist, squareform

from mvakit.arrays import Float32, Float64
from mvakit.errors import Error
from mvakit.methods.anomaly import _AnomalyDetector
from mvakit.methods.constraints import Constraints, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.encoder_options import CONSTRAINTS, EncoderOptions
from mvakit.methods.transformations import fit_transformations
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Sum, chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Interpolate
from mvakit.records.details import Details

_MAX_AUTO_COMPONENTS = 32
_DIMENSION_EVENTS, _DIMENSION_NEIGHBOURS = 2000, 20
_VALIDATION_SHARE, _MIN_VALIDATION_EVENTS = 0.1, 20
_LARGEST_RESIDUAL = 2.0**20  # in units of the scaled feature; larger ones count as this


class Autoencoder(_AnomalyDetector):
    """Anomaly detection by the error with which a narrow network reproduces an event.

    The network squeezes each event into a few numbers, and expands them again. It learns to do so
    for ordinary events, and so fails on one that breaks the relations among their features, even
    if each feature alone looks ordinary. `anomaly_score` is the mean squared error over the scaled
    features. It accepts missing values and negative event weights.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(64,)
        The units in each layer before the narrow one. The layers after it mirror them.
    n_components : int or "auto", default="auto"
        The units in the narrow layer. It should be about the number of quantities that vary
        freely. "auto" estimates that from the distances between neighbouring events, and keeps it
        below the number of features and at most 32.
    scaling : {"standardise", "range", "gaussianise"}, default="standardise"
        How features are scaled. "range" suits pixels. "gaussianise" tames long tails, but cannot
        tell how far a value lies beyond those of the training events.
    learning_rate_init : float, default=0.005
        The learning rate, which then falls along a cosine.
    batch_size : int, default=128
        Events in a batch.
    max_iter : int or "auto", default="auto"
        The number of epochs. "auto" makes about 2,000 batches in all, within 3 to 200 epochs. Given
        200 events or more, a tenth are set aside to choose the epoch that is kept.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N", which must exist. "auto" is the first CUDA GPU, or else the CPU.
    random_state : int, RandomState or None, default=0
        The seed. On a CPU, the same seed and number of threads give the same bits.
    n_jobs : int or None, default=None
        The largest number of threads. None allows all cores given to the job.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`.
    n_components_ : int
        The units in the narrow layer.
    n_iter_ : int
        The number of epochs that were run.
    loss_curve_ : list of float
        The training loss in each epoch.

    References
    ----------
    M. Farina, Y. Nakai and D. Shih, "Searching for New Physics with Deep Autoencoders",
    arXiv:1808.08992.

    Examples
    --------
    >>> import numpy as np
    >>> t = np.random.default_rng(0).uniform(-1, 1, 500)
    >>> detector = Autoencoder(max_iter=40).fit(np.column_stack([t, t**3]))
    >>> detector.anomaly_score([[0.7, 0.34], [0.0, 0.5]]) > 0.1
    array([False,  True])
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **CONSTRAINTS,
        "scaling": [StrOptions({"standardise", "range", "gaussianise"})],
    }
    _takes_missing = True
    _transform = ()

    def __init__(
        self,
        hidden_layer_sizes: Any = (64,),
        *,
        n_components: int | str = "auto",
        scaling: str = "standardise",
        learning_rate_init: float = 0.005,
        batch_size: int = 128,
        max_iter: int | str = "auto",
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_components = n_components
        self.scaling = scaling
        self.learning_rate_init = learning_rate_init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        EncoderOptions.of(self).check(type(self).__name__)

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        if len(data) < 2:
            raise Error("A network cannot learn from one sample. Supply more events.")

    def _suits_one_thread(self) -> bool:
        from mvakit.methods.nets.torch_state import has_accelerator

        return super()._suits_one_thread() and not has_accelerator()

    def _train(self, data: TrainingSet) -> Predictor:
        from mvakit.methods.nets.encoders import EncoderDecoder

        options, rng = EncoderOptions.of(self), self._rng()
        scaling, scaled = fit_transformations((self.scaling, "fill"), data)
        most = min(max(data.x.shape[1] - 1, 1), _MAX_AUTO_COMPONENTS)
        free = round(np.clip(intrinsic_dimension(scaled.x), 1, most))
        sizes = options.layer_sizes(scaled.x.shape[1], free)
        held_out = data.validation_rows(_VALIDATION_SHARE, rng, _MIN_VALIDATION_EVENTS)
        module, self._loss = options.train(
            lambda: EncoderDecoder(sizes),
            replace(scaled, y=scaled.x),
            "squared_error",
            rng,
            held_out if held_out.any() else None,
        )
        self.n_components_, self.loss_curve_ = sizes[-1], self._loss["training"]
        self.n_iter_ = len(self.loss_curve_)
        return chain(*scaling, _mean_squared_error(chain(*module.as_predictors())))

    def _details(self, held_out: TrainingSet) -> Details:
        return {"loss": self._loss}


def intrinsic_dimension(x: Float32) -> float:
    """In d dimensions, the number of events within a distance r grows as r^d.

    This is the maximum-likelihood estimate of d from each event's nearest neighbours, as in
    E. Levina and P. Bickel, Adv. Neural Inf. Process. Syst. 17 (2004).
    """
    points = np.unique(x[:: len(x) // _DIMENSION_EVENTS + 1], axis=0)
    if len(points) < 3:
        return 1.0
    distances = np.sort(squareform(pdist(points)), axis=1)[:, 1 : _DIMENSION_NEIGHBOURS + 1]
    mean_log_ratio = np.log(distances[:, -1:] / distances[:, :-1]).mean()
    return float(1 / mean_log_ratio) if mean_log_ratio else np.inf


def _mean_squared_error(network: Predictor) -> Predictor:
    """The mean of (output − input)², from parts that every exporter knows: r² = exp(2 ln |r|)."""
    n = network.n_inputs
    knots: Float64 = np.array([-_LARGEST_RESIDUAL, 0.0, _LARGEST_RESIDUAL])
    return chain(
        Sum((network, Columns(n, np.arange(n, dtype=np.int32))), np.array([1.0, -1.0])),
        Interpolate.through([(knots, np.abs(knots))] * n, rounded=False),
        Sum((Link("log", n),), np.array([2.0])),
        Link("exp", n),
        Linear(np.full((n, 1), 1 / n), np.zeros(1)),
    )
