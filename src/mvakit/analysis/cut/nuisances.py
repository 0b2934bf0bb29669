"""How the systematics of an analysis move the background that passes a cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mvakit.analysis.config.sample_names import is_touched
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64, Int64
from mvakit.folds import uniform
from mvakit.stats.cut import PARTS
from mvakit.stats.events import numbered
from mvakit.stats.weighted import first_passed

_PART_SEED = 1 << 33  # differs from every seed that splits events for training


def parts_of(events: Dataset, seed: int) -> Int64:
    """Each row's part in the cross-validation of a cut. A varied event keeps that of its id."""
    part = (uniform(events.event_id, seed + _PART_SEED) * PARTS).astype(np.int64)
    if len(part) and np.bincount(part).max() > len(part) / 4:  # the ids only name the folds
        event = np.argsort(events.order) if events.cluster is None else numbered(events.cluster)
        part = np.random.default_rng(seed).permutation(event.max() + 1)[event] % PARTS
    return part


@dataclass(frozen=True)
class BackgroundShifts:
    """The `Shifts` of one method's cut.

    Two sides of a variation give two nuisances: half their difference, and their common move.
    """

    run: TrainedAnalysis
    method: str
    counts: Callable[[Dataset], Bool] | None = None  # which events do, if not all

    def __call__(self, thresholds: Float64) -> Float64:
        run = self.run
        n_samples, by_sample = len(run.events.samples), self._passing(None, thresholds)
        nominal = by_sample.sum(axis=1)
        rates: list[Float64] = [np.zeros(n_samples)]
        shifts: list[Float64] = []
        for name, systematic in run.systematics.items():
            if systematic.rate is not None:
                touched = [is_touched(*one, systematic.samples) for one in run.sample_keys.items()]
                rates.append(np.where(touched, max(systematic.factors) - 1, 0.0))
            moves = [self._varied(name + side, thresholds) - nominal for side in systematic.sides]
            shifts += moves if len(moves) < 2 else [(moves[0] + k * moves[1]) / 2 for k in (-1, 1)]
        # Any number of rates act like at most one for each sample.
        of_rates = np.einsum("ns,pst->npt", np.linalg.qr(np.array(rates), mode="r"), by_sample)
        return np.stack([*of_rates, *shifts], axis=1)

    def _varied(self, variation: str, thresholds: Float64) -> Float64:
        return self._passing(variation, thresholds).sum(axis=1)

    def _passing(self, variation: str | None, thresholds: Float64) -> Float64:
        """The yields, as parts by samples by thresholds."""
        events, scores = self.run.events, self.run.methods[self.method].scores
        signal: int | None = 1
        if variation:
            events, signal = self.run.variations[variation], self.run.signal
            scores = self.run.scores_on(self.method, events)
            scores = scores if scores.ndim == 1 else scores[:, signal]
        counted = events.y != signal
        if self.counts:
            counted &= self.counts(events)
        shape = PARTS, len(events.samples), len(thresholds) + 1
        cell = parts_of(events, self.run.seed) * shape[1] + events.sample
        cell *= shape[2]
        cell += first_passed(scores, thresholds)
        sums = np.bincount(cell, events.weight * counted, np.prod(shape))
        return sums.reshape(shape)[..., :-1].cumsum(axis=2, dtype=np.float64)
