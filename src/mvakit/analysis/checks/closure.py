"""Whether a fresh classifier can tell two samples apart."""

from typing import Any

import numpy as np

from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.arrays import Float64
from mvakit.folds import uniform
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.boosting import GradientBoostingClassifier
from mvakit.stats.metrics import Auc, balanced, has_all_classes
from mvakit.stats.weighted import Estimate

_CLOSURE_EVENTS, _CLOSURE_SEED = 200_000, 1 << 35
_CLOSURE_TREES: dict[str, Any] = {
    "n_estimators": 60,
    "max_depth": 3,
    "min_samples_leaf": 0.01,
    "learning_rate": 0.1,
    "early_stopping": False,
}


def closure_auc(events: Dataset, weight: Float64, seed: int, **options: Any) -> Estimate:
    """The AUC of fresh trees between the two samples. Each half of a fold is scored by the other's.

    Trees that saw other folds would share events with the model behind this fold's factors. They
    would learn the same fluctuations, and that would pull the AUC down, even below 0.5.
    `options` are for the trees.
    """
    rows = thinned(events.order, _CLOSURE_EVENTS)
    events, weight = events.take(rows), weight[rows]
    half = 2 * events.fold + (uniform(events.event_id, seed + _CLOSURE_SEED) < 0.5)
    scores = np.full(len(events), 0.5)
    for part in np.unique(half):
        training, tested = half == part ^ 1, half == part
        y, w = events.y[training], weight[training]
        if has_all_classes(y, w, 2):
            trees = GradientBoostingClassifier(**_CLOSURE_TREES | options, random_state=seed)
            trees._fit(TrainingSet(events.x[training], y, balanced(y, w), events.classes))
            scores[tested] = trees._predictor.score(events.x[tested])[:, 0]
    auc = Auc().estimate(events.y, scores, weight, events.cluster)
    # A fluctuation that both halves share is learned by each and found in the other, so their
    # results go up and down together.
    return Estimate(auc.value, auc.error * 2**0.5)
