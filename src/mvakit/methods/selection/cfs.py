"""Correlation-based feature selection (Hall, 1999)."""

from functools import partial
from numbers import Integral
from typing import ClassVar

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints
from mvakit.methods.data import TrainingSet
from mvakit.methods.selection.base import N_BINS, Selector, discretise_events
from mvakit.runtime.threads import parallel
from mvakit.stats.information import symmetrical_uncertainty


class CFSSelector(Selector):
    """Correlation-based feature selection.

    Each step adds the feature that gives the k chosen features the highest merit, k·r_cf/√(k +
    k(k − 1)·r_ff). Here r_cf is their mean symmetrical uncertainty with the target, and r_ff
    their mean symmetrical uncertainty with each other. The symmetrical uncertainty is the mutual
    information, scaled to lie between 0 and 1.

    Numbers in `y` are taken as classes if they are whole and at most 20 different ones occur,
    and otherwise as a regression target.

    Parameters
    ----------
    n_features : int or None, default=None
        The number of features to keep. With None, selection stops when the merit stops rising.
    bins : int, default=16
        The number of bins in each feature for the symmetrical uncertainty. Missing values get an
        extra bin.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    selected_ : list of int
        The indices of the chosen columns, best first. `transform` keeps their original order.
    merits_ : list of float
        The merit after each step.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import CFSSelector
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 5))
    >>> CFSSelector(2).fit(x, 2 * x[:, 3] + x[:, 1] > 0).selected_
    [3, 1]

    References
    ----------
    M. A. Hall, Correlation-based feature selection for machine learning, PhD thesis, University
    of Waikato (1999).
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_features": [POSITIVE_INTEGER, None],
        "bins": [N_BINS],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self, n_features: int | None = None, *, bins: int = 16, n_jobs: int | None = None
    ) -> None:
        self.n_features = n_features
        self.bins = bins
        self.n_jobs = n_jobs

    def _select(self, data: TrainingSet) -> list[int]:
        columns, target = discretise_events(data, self.bins)

        def uncertainties_with(binned: Array) -> Float64:
            return np.array(
                parallel(partial(symmetrical_uncertainty, binned, weight=data.w), columns)
            )

        relevance, redundancy = uncertainties_with(target), np.zeros(len(columns))
        chosen: list[int] = []
        self.merits_: list[float] = []
        redundancy_of_chosen = 0.0
        while len(chosen) < min(self.n_features or len(columns), len(columns)):
            if chosen:
                redundancy_of_chosen += redundancy[chosen[-1]]
                redundancy += uncertainties_with(columns[chosen[-1]])
            denominator = np.sqrt(len(chosen) + 1 + 2 * (redundancy_of_chosen + redundancy))
            merit = np.where(relevance > 0, (relevance[chosen].sum() + relevance) / denominator, 0)
            merit[chosen] = -np.inf
            if chosen and self.n_features is None and merit.max() <= self.merits_[-1] * (1 + 1e-9):
                break
            chosen.append(int(merit.argmax()))
            self.merits_.append(float(merit.max()))
        return chosen
