"""Minimum redundancy, maximum relevance (Ding and Peng, 2005), single and as an ensemble."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.selection.base import N_BINS, Selector, discretise_events
from mvakit.methods.selection.sums import BlockSums, SubsampleStatistics
from mvakit.runtime.threads import parallel
from mvakit.stats.information import mutual_information
from mvakit.stats.stability import kuncheva_index

_N_BLOCKS = 16
_MIN_CORRELATION = 1e-3  # keeps the quotient finite
_DUPLICATE_CORRELATION = 1 - 1e-5


class MRMRSelector(Selector):
    """Selection by minimum redundancy and maximum relevance (mRMR).

    Each step adds the feature that is most relevant to the target compared with its redundancy,
    which is its mean absolute Pearson correlation with the features already chosen. Constants
    and copies of a chosen feature (a correlation above 0.99999) come last.

    Numbers in `y` are taken as classes if they are whole and at most 20 different ones occur,
    and otherwise as a regression target.

    Parameters
    ----------
    n_features : int, default=10
        The number of features to keep.
    n_subsamples : int, default=1
        Above 1, the selection is repeated on this many random halves of the events. Features are
        then ranked by how early and how often they were chosen.
    relevance : {"f", "mutual_information"}, default="f"
        The F statistic, which sees only differences of means, or the mutual information in bits,
        which also sees differences in width or in missing values.
    scheme : {"quotient", "difference"}, default="quotient"
        Whether the relevance is divided by the redundancy, or the redundancy is subtracted from
        it. In a difference, F is replaced by the correlation ratio, which like the redundancy
        lies between 0 and 1.
    bins : int, default=16
        The number of bins in each feature for the mutual information. Missing values get an
        extra bin.
    random_state : int, RandomState or None, default=0
        The seed for the subsamples.
    n_jobs : int or None, default=None
        The number of threads. None uses the cores that the job was given.

    Attributes
    ----------
    selected_ : list of int
        The indices of the chosen columns, best first. `transform` keeps their original order.
    stability_ : float
        How well the subsamples agree, as Kuncheva's index: 1 if they chose the same features,
        and about 0 for chance agreement.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import MRMRSelector
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 5))
    >>> MRMRSelector(2).fit(x, 2 * x[:, 3] + x[:, 1] > 0).selected_
    [3, 1]

    References
    ----------
    C. Ding and H. Peng, Minimum redundancy feature selection from microarray gene expression
    data, J. Bioinform. Comput. Biol. 3 (2005) 185.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_features": [POSITIVE_INTEGER],
        "n_subsamples": [POSITIVE_INTEGER],
        "relevance": [StrOptions({"f", "mutual_information"})],
        "scheme": [StrOptions({"quotient", "difference"})],
        "bins": [N_BINS],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_features: int = 10,
        *,
        n_subsamples: int = 1,
        relevance: str = "f",
        scheme: str = "quotient",
        bins: int = 16,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_features = n_features
        self.n_subsamples = n_subsamples
        self.relevance = relevance
        self.scheme = scheme
        self.bins = bins
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _select(self, data: TrainingSet) -> Int64:
        rng, n_columns = self._rng(), data.x.shape[1]
        n_wanted = min(self.n_features, n_columns)
        sums = BlockSums(data, _stratified_blocks(data, rng))
        n_blocks = len(sums.blocks)
        blocks_per_subsample = n_blocks if self.n_subsamples == 1 else (n_blocks + 1) // 2
        binned = (
            discretise_events(data, self.bins) if self.relevance == "mutual_information" else None
        )
        choices, rank_points, relevances = [], np.zeros(n_columns), np.zeros(n_columns)
        for _ in range(self.n_subsamples):
            subsample = SubsampleStatistics(
                sums, np.sort(rng.choice(n_blocks, blocks_per_subsample, replace=False))
            )
            relevance = self._relevance(subsample, binned)
            choices.append(self._select_greedily(subsample, relevance, n_wanted))
            rank_points[choices[-1]] += np.arange(n_wanted, 0, -1)
            relevances += relevance
        self.stability_ = kuncheva_index(choices, n_columns)
        return np.lexsort((-relevances, -rank_points))[:n_wanted]

    def _relevance(
        self, subsample: SubsampleStatistics, binned: tuple[list[Array], Array] | None
    ) -> Float64:
        if binned is None:
            if self.scheme == "quotient":
                return subsample.f_statistic
            return np.sqrt(subsample.explained_fraction)
        rows = np.concatenate([subsample.block_sums.blocks[b] for b in subsample.block_indices])
        y, w = binned[1][rows], subsample.block_sums.w[rows]
        return np.array(parallel(lambda column: mutual_information(column[rows], y, w), binned[0]))

    def _select_greedily(
        self, subsample: SubsampleStatistics, relevance: Float64, n_wanted: int
    ) -> list[int]:
        chosen: list[int] = []
        redundancy, useless = np.zeros(len(relevance)), ~subsample.varies & (relevance <= 0)
        while len(chosen) < n_wanted:
            merit = relevance.copy()
            if chosen:
                correlation = np.abs(subsample.correlations(chosen[-1]))
                useless |= correlation > _DUPLICATE_CORRELATION
                redundancy += np.maximum(correlation, _MIN_CORRELATION)
                mean_redundancy = redundancy / len(chosen)
                if self.scheme == "quotient":
                    merit = merit / mean_redundancy
                else:
                    merit = merit - mean_redundancy
            merit[useless] = -2  # below any difference
            merit[chosen] = -np.inf
            chosen.append(int(merit.argmax()))
        return chosen


def _stratified_blocks(data: TrainingSet, rng: np.random.Generator) -> list[Int64]:
    """Split the events at random into blocks with equal fractions of each class and weight sign."""
    order = rng.permutation(len(data))
    negative = data.w < 0
    strata = 2 * data.y + negative if data.classes else negative
    order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
    n_blocks = min(_N_BLOCKS, len(data))
    return [np.sort(order[b::n_blocks]) for b in range(n_blocks)]
