"""How much worse the leading method gets when one feature is shuffled among held-out events."""

import numpy as np

from mvakit.analysis.data.dataset import thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array
from mvakit.records.training import PermutationImportance

_MOST_EVENTS, _MOST_FEATURES, _MOST_SCORINGS = 20_000, 100, 600_000
_REPEATS = 3


def measure_importance(run: TrainedAnalysis) -> Findings:
    events, rows = run.all_events, run.plan.held_out_rows(run.all_events, 0)
    if run.methods[run.leading].frozen or not run.metric.is_defined(
        events.y[rows], events.weight[rows]
    ):
        return Findings()
    return Findings(methods={run.leading: {"permutation": _permutation_importance(run)}})


def _permutation_importance(run: TrainedAnalysis) -> PermutationImportance | None:
    events, method = run.all_events, run.methods[run.leading]
    if len(method.features) > _MOST_FEATURES:
        return None
    most = min(_MOST_EVENTS, _MOST_SCORINGS // (_REPEATS * len(method.features)))
    rows = thinned(run.plan.held_out_rows(events, 0), most)
    inputs, predictor = method.model.inputs, method.model.predictors[0]
    x, y, weight = events.matrix(inputs.features, rows), events.y[rows], events.weight[rows]

    def value_on(x: Array) -> float:
        return run.metric.estimate(y, predictor.score(x), weight).value

    intact, rng = value_on(x), np.random.default_rng(run.seed)
    losses = np.empty((len(method.features), _REPEATS))
    for feature, repeat in np.ndindex(losses.shape):
        shuffled, span = x.copy(), inputs.spans[method.features[feature]]
        shuffled[:, span] = x[rng.permutation(len(x)), span]
        losses[feature, repeat] = run.metric.gain(intact, value_on(shuffled))
    return {
        "features": list(method.features),
        "values": losses.mean(axis=1),
        "errors": losses.std(axis=1, ddof=1),
    }
