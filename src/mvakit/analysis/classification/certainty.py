"""The share of events that provably stay on their side of the cut when the features are shifted."""

from dataclasses import replace

import numpy as np

from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error
from mvakit.model.bounds import model_bounds
from mvakit.records.classification import CertaintyRecord
from mvakit.stats.metrics import balanced, has_all_classes

_SIZES = (0.001, 0.01, 0.03, 0.1)
_MOST_EVENTS, _MOST_INPUTS, _RANDOM_SHIFTS = 300, 200, 3


def choose_cuts_with_certainty(settings: CutSettings, run: TrainedAnalysis) -> Findings:
    findings = choose_cuts(settings, run)
    for name, of_method in () if run.rows else findings.methods.items():
        cut = of_method["cut"]
        if cut and (record := _certainty(run, run.methods[name], cut["threshold"])):
            of_method["certainty"] = record
    return findings


def _certainty(
    run: TrainedAnalysis, method: MethodResult, threshold: float
) -> CertaintyRecord | None:
    """For the first fold's model on its held-out events. None if it has no provable bounds."""
    events, inputs = run.all_events, method.model.inputs
    rows = thinned(run.plan.held_out_rows(events, 0), _MOST_EVENTS)
    y, weight = events.y[rows], np.abs(events.weight[rows])
    if method.frozen or inputs.width > _MOST_INPUTS or not has_all_classes(y, weight, 2):
        return None
    x, share = events.matrix(inputs.features, rows), balanced(y, weight) / 2
    spread = np.ma.masked_invalid(x.astype(float)).std(axis=0).filled(0)
    for name in set(events.categorical) & set(inputs.features):
        spread[inputs.spans[name]] = 0
    model = replace(method.model, predictors=method.model.predictors[:1])
    passes = model.predictors[0].score(x)[:, 0] >= threshold
    rng, certain, unmoved = np.random.default_rng(run.seed), [], []
    for size in _SIZES:
        shift = np.broadcast_to(size * spread, x.shape)
        try:
            low, high = model_bounds(model, x, shift, None)
        except Error:
            return None
        certain.append(share @ ((low[:, 0] >= threshold) | (high[:, 0] < threshold)))
        signs = rng.choice([-1, 1], (_RANDOM_SHIFTS, *x.shape))
        with np.errstate(over="ignore"):
            shifted = (x + signs * shift).astype(np.float32).reshape(-1, x.shape[1])
        after = model.predictors[0].score(shifted).reshape(_RANDOM_SHIFTS, -1) >= threshold
        unmoved.append(share @ (after == passes).all(axis=0))
    return {"sizes": _SIZES, "certain": certain, "unmoved": unmoved}
