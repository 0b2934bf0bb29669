"""Generating events from a mixture of Gaussians."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Float64, Int64
from mvakit.methods.clustering import GaussianMixture
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints
from mvakit.methods.data import TrainingSet
from mvakit.methods.generation.base import EventGenerator, Latent
from mvakit.predictors.densities import Density, NormalMixture

_MOST_PATTERNS, _LEAST_EVENTS, _MOST_EVENTS = 100, 30, 50_000
_EVENTS_A_PARAMETER = 3
_RIDGE, _IMPOSSIBLE = 1e-5, 1e-30


class MixtureGenerator(EventGenerator):
    """Generates events from a mixture of Gaussians. It is quick, and needs no PyTorch.

    Each feature is first made Gaussian on its own. Categories, spikes and missing values are taken
    out, and each frequent pattern of those gets a `GaussianMixture` of its own.

    Parameters
    ----------
    n_components : int, default=30
        The largest number of Gaussians for one pattern. A pattern with few events gets fewer.
    given : list of str or int, default=()
        The names or the numbers of the columns that are conditions, and are not generated.
    random_state : int, RandomState or None, default=0
        The seed of the training.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen by `fit`, with the conditions.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mvakit import MixtureGenerator
    >>> rng = np.random.default_rng(0)
    >>> events = pd.DataFrame({"pt": 20 + rng.exponential(10, 500), "jets": rng.poisson(1, 500)})
    >>> drawn = MixtureGenerator().fit(events).sample(1000)
    >>> bool(drawn["pt"].min() > 20), drawn["jets"].dtype.kind
    (True, 'i')
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **EventGenerator._parameter_constraints,
        "n_components": [POSITIVE_INTEGER],
    }

    def __init__(
        self, n_components: int = 30, *, given: Sequence[str | int] = (), random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.given = given
        self.random_state = random_state

    def _density(self, latent: Latent, data: TrainingSet, rng: np.random.Generator) -> Density:
        rows = np.sort(rng.permutation(len(data))[:_MOST_EVENTS])
        state, z, w = latent.state[rows], latent.z[rows], data.w[rows]
        has_z = latent.states.continuous & (state == 0)
        parts = []
        for group in _groups(state, w):
            # Noise stands in where a value is special, so that no Gaussian collapses onto it.
            filled = np.where(has_z[group], z[group], rng.normal(size=z[group].shape))
            varying = np.flatnonzero(has_z[group].any(axis=0))
            slots = latent.states.score(state[group])
            for own, mean, covariance in self._components(filled[:, varying], w[group], rng):
                if (total := own.sum()) > 0:
                    means, root = np.zeros(z.shape[1]), np.eye(z.shape[1])
                    means[varying] = mean
                    root[np.ix_(varying, varying)] = np.linalg.cholesky(covariance)
                    log_states = np.log((own @ slots / total).clip(_IMPOSSIBLE))
                    parts.append((np.log(total), log_states, means, root))
        columns = map(np.array, zip(*parts, strict=True))
        return NormalMixture(latent.states, latent.n_given, *columns)

    def _components(
        self, z: Float64, w: Float64, rng: np.random.Generator
    ) -> Iterator[tuple[Float64, Float64, Float64]]:
        """The weight that each event gives to a component, its mean and its covariance."""
        width = z.shape[1]
        if not width or len(z) < 2:
            yield w, np.zeros(width), np.eye(width)
            return
        effective = w.sum() ** 2 / np.square(w).sum()
        affordable = effective / (_EVENTS_A_PARAMETER * (width + 1) * (width + 2) / 2 + 50)
        distinct = len(np.unique(z[w > 0].astype(np.float32), axis=0))
        size = int(np.clip(affordable, 1, min(self.n_components, distinct)))
        mixture = GaussianMixture(size, n_init=1, tol=1e-3, random_state=rng.integers(2**31))
        mixture.fit(z, sample_weight=w)
        covariances = mixture.covariances_ + _RIDGE * np.eye(width)
        shares = mixture.predict_proba(z) * w[:, None]
        yield from zip(shares.T, mixture.means_, covariances, strict=True)


def _groups(state: Int64, w: Float64) -> Iterator[Int64]:
    """The rows of each frequent pattern of states, and then those of all other patterns."""
    pattern, counts = np.unique(state, axis=0, return_inverse=True, return_counts=True)[1:]
    frequent = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    frequent = frequent[counts[frequent] >= _LEAST_EVENTS]
    for members in (*(pattern == k for k in frequent), ~np.isin(pattern, frequent)):
        if w[members].sum() > 0:
            yield np.flatnonzero(members)
