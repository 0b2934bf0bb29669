"""What the generators share: from features to states and normal numbers, and back."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from mvakit import limits
from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error, suggest
from mvakit.expressions import quote
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import Constraints
from mvakit.methods.data import TrainingSet
from mvakit.methods.generation.marginals import (
    calibrated,
    fit_condition,
    fit_marginal,
    fit_states,
    ordered_pairs,
)
from mvakit.methods.generation.regions import fit_regions
from mvakit.model.model import ScoreKind
from mvakit.predictors.base import Predictor
from mvakit.predictors.densities import Density, States
from mvakit.predictors.generator import Generator
from mvakit.runtime.threads import parallel

if TYPE_CHECKING:
    import pandas as pd

_DRAWS_AN_EVENT, _MOST_DRAWS, _BLOCK_ROWS = 20, 200_000, 2048


class Latent(NamedTuple):
    """The training events as a density sees them, with the conditions first."""

    states: States
    n_given: int
    state: Int64  # events by columns
    z: Float64  # events by columns; 0 where a drawn column's value is special


class EventGenerator(Estimator):
    """Subclasses supply `_density`."""

    _score_kind: ClassVar[ScoreKind] = "draw"
    _takes_missing = True
    _takes_categories = True
    _parameter_constraints: ClassVar[Constraints] = {
        "given": ["array-like"],
        "random_state": ["random_state"],
    }

    given: Sequence[str | int]

    def sample(self, events: Any, seed: int = 0) -> "pd.DataFrame":
        """Draw this many events, or one for each row of a table of conditions.

        See `Model.sample`.
        """
        return self.to_model().sample(events, seed=seed)

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        limits.GENERATED_FEATURES.check(data.x.shape[1], "The list of features")
        if len(self._given_columns(data)) == data.x.shape[1]:
            raise Error("Every feature is given, which leaves none to generate.")

    def _given_columns(self, data: TrainingSet) -> list[int]:
        names, columns = data.column_names, []
        for item in self.given:
            if isinstance(item, Integral) and 0 <= int(item) < len(names):
                columns.append(int(item))
            elif found := [name for name in (item, quote(item)) if name in names]:
                columns.append(names.index(str(found[0])))
            else:
                raise Error(f"given: {item!r} is not a feature. {suggest(str(item), names)}")
        return list(dict.fromkeys(columns))

    def _train(self, data: TrainingSet) -> Predictor:
        rng, given, names = self._rng(), self._given_columns(data), data.column_names
        order = [*given, *(j for j in range(data.x.shape[1]) if j not in given)]
        x, marginals = data.x[:, order], []
        state, z = np.empty(x.shape, np.int64), np.empty(x.shape)
        for j, column in enumerate(order):
            values, is_category = np.ascontiguousarray(x[:, j]), column in data.categorical
            if column in given:
                marginal = fit_condition(names[column], values, data.w, is_category)
                state[:, j], z[:, j] = marginal.state_of(values), marginal.normal_of(values)
            else:
                marginal = fit_marginal(names[column], values, data.w, is_category, rng)
                state[:, j] = marginal.state_of(values)
                z[:, j] = marginal.normal_of(values, rng.random(len(x))) * (state[:, j] == 0)
            marginals.append(marginal)
        latent = Latent(fit_states(marginals, len(given), state), len(given), state, z)
        generator = Generator(
            np.array(order),
            len(given),
            tuple(marginals),
            self._density(latent, data, rng),
            ordered_pairs(x, len(given), rng),
            fit_regions(data.x, data.w, np.array(given, int)),
        )
        return _with_true_marginals(generator, x, data.w, rng)

    @abstractmethod
    def _density(self, latent: Latent, data: TrainingSet, rng: np.random.Generator) -> Density:
        """The joint distribution of the states and the normal numbers."""


def _with_true_marginals(
    generator: Generator, x: Float32, w: Float64, rng: np.random.Generator
) -> Generator:
    """A density draws each z only roughly as a normal number. This corrects for the difference."""
    given, size = generator.n_given, min(_DRAWS_AN_EVENT * len(x), _MOST_DRAWS)
    rows, keys = (
        rng.choice(len(x), size, p=np.abs(w) / np.abs(w).sum()),
        rng.integers(2**63, size=size),
    )
    signs = np.sign(w[rows]) if given else np.ones(size)

    def draw(start: int) -> Float32:
        block = slice(start, start + _BLOCK_ROWS)
        return generator.latent(x[rows[block], :given], keys[block]).astype(np.float32)

    state, z = np.split(np.vstack(parallel(draw, range(0, size, _BLOCK_ROWS))), 2, axis=1)
    marginals = list(generator.marginals)
    for j in range(given, len(marginals)):
        on_curve = state[:, j] == 0
        marginals[j] = calibrated(marginals[j], z[on_curve, j].astype(float), signs[on_curve])
    return replace(generator, marginals=tuple(marginals))
