"""Several predictors side by side."""

import numpy as np

from mvakit.arrays import Array
from mvakit.predictors.base import Predictor


class Beside(Predictor, kind="beside"):
    """The results of all `members` on the same inputs, one after another in each row."""

    members: tuple[Predictor, ...]

    @property
    def n_inputs(self) -> int:
        return self.members[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return sum(member.n_outputs for member in self.members)

    def check(self) -> None:
        self.need(len({member.n_inputs for member in self.members}) == 1, "the same inputs in all")

    def score(self, x: Array) -> Array:
        return np.hstack([member.score(x) for member in self.members])
