"""Generating events with a normalising flow. PyTorch is imported only for the training."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from mvakit import limits
from mvakit.extras import require
from mvakit.methods.constraints import NOT_NEGATIVE, POSITIVE_INTEGER, Constraints, Interval
from mvakit.methods.data import TrainingSet
from mvakit.methods.generation.base import EventGenerator, Latent
from mvakit.predictors.densities import Density
from mvakit.records.details import Details

_FEWEST_VALIDATION = 10


class NormalisingFlow(EventGenerator):
    """Generates events with an autoregressive flow of zuko's rational-quadratic splines.

    Each feature is first made Gaussian on its own. Whether it is missing, at a spike or in a
    category is drawn first, for all features in turn. Then the values are drawn in turn. Each draw
    has a network of its own, which sees the conditions and all that has been drawn before.
    Validation events tell for each network when it has begun to learn its training events by heart.

    Parameters
    ----------
    given : list of str or int, default=()
        The names or the numbers of the columns that are conditions, and are not generated.
    n_units : int, default=64
        The width of the hidden layers of each network that draws a value.
    n_layers : int, default=3
        Their number. A network that draws a category has two, of half the width.
    n_bins : int, default=16
        The number of pieces of each spline.
    n_steps : int or None, default=None
        The number of batches to train on. None suits it to the numbers of events and features, so
        that one core takes about a minute at most.
    batch_size : int, default=256
        The number of events in a batch.
    learning_rate : float, default=0.05
        The largest learning rate of the hidden layers, which are trained with Muon.
    weight_decay : float, default=0.15
        How strongly the weights are pulled towards zero.
    random_state : int, RandomState or None, default=0
        The seed of the training.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`, with the conditions.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mvakit import NormalisingFlow
    >>> rng = np.random.default_rng(0)
    >>> energy = rng.uniform(10, 100, 1000)
    >>> events = pd.DataFrame({"energy": energy, "seen": rng.normal(energy, 2)})
    >>> flow = NormalisingFlow(given=["energy"], n_steps=100).fit(events)
    >>> bool(abs(flow.sample({"energy": np.full(1000, 50.0)})["seen"].mean() - 50) < 2)
    True

    References
    ----------
    C. Durkan, A. Bekasov, I. Murray and G. Papamakarios, Neural spline flows, arXiv:1906.04032.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **EventGenerator._parameter_constraints,
        "n_units": [POSITIVE_INTEGER],
        "n_layers": [Interval(Integral, 1, 20, closed="both")],
        "n_bins": [Interval(Integral, 2, 256, closed="both")],
        "n_steps": [POSITIVE_INTEGER, None],
        "batch_size": [POSITIVE_INTEGER],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "weight_decay": [NOT_NEGATIVE],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        given: Sequence[str | int] = (),
        n_units: int = 64,
        n_layers: int = 3,
        n_bins: int = 16,
        n_steps: int | None = None,
        batch_size: int = 256,
        learning_rate: float = 0.05,
        weight_decay: float = 0.15,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.given = given
        self.n_units = n_units
        self.n_layers = n_layers
        self.n_bins = n_bins
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        require("zuko", "The method flow")

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        limits.NETWORK_WEIGHTS.check(self._n_weights(data.x.shape[1]), "The flow")

    def _n_weights(self, n_features: int) -> int:
        inputs_and_outputs = 2 * n_features + 3 * self.n_bins
        return n_features * self.n_units * (self.n_layers * self.n_units + inputs_and_outputs)

    def _memory(self, n_events: int, n_features: int) -> int:
        return 120 * n_events * n_features + 40 * self._n_weights(n_features)

    def _suits_one_thread(self) -> bool:
        from mvakit.methods.nets.torch_state import has_accelerator

        return super()._suits_one_thread() and not has_accelerator()

    def _density(self, latent: Latent, data: TrainingSet, rng: np.random.Generator) -> Density:
        from mvakit.methods.generation.flow_training import FlowOptions, train_flow
        from mvakit.methods.nets.torch_state import borrowed_torch_state

        validation = data.validation_rows(0.15, rng, _FEWEST_VALIDATION)
        options = FlowOptions(*(getattr(self, name) for name in FlowOptions._fields))
        with borrowed_torch_state(int(rng.integers(2**31)), 4, self.n_jobs):
            flow, self._loss = train_flow(latent, data.w, validation, options)
        return flow

    def _details(self, held_out: TrainingSet) -> Details:
        return {"loss": self._loss}
