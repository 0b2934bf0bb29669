"""The expected error of μ. It needs no fit, and so is cheap enough to compare many binnings."""

from collections.abc import Collection

import numpy as np

from mvakit.analysis.fit.likelihood import Likelihood, Point
from mvakit.analysis.fit.minimising import inverted
from mvakit.analysis.fit.model import MU, Model
from mvakit.analysis.fit.workspace import workspace
from mvakit.records.fit import Channel


def expected_error(point: Point, held: Collection[int] = ()) -> float:
    """From Fisher's information at this point, with the `held` parameters not fitted."""
    free = np.ones(len(point.parameters), bool)
    free[list(held)] = False
    return float(inverted(point.information(), free)[MU, MU] ** 0.5)


def precision(channels: dict[str, Channel]) -> float:
    """The error that these templates give at μ = 1, with all systematics and free factors."""
    model = Model(workspace(channels))
    with np.errstate(all="ignore"):
        return expected_error(Likelihood.of(model, model.nominal.sum(axis=0)).at(model.start))
