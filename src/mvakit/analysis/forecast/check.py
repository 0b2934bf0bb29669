"""A forecast beside the two guesses that need no method: the last value, and the recent mean.

The skill is tested as by Diebold and Mariano (1995), with its error from stretches of time.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.data.columns import GIVEN_TARGET, OFFSET, TIME
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.forecast.arranging import PERSISTENCE, series_of
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Float64
from mvakit.records.forecast import ForecastBlock, ForecastCurve, ForecastRecord
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured, percent
from mvakit.stats.weighted import Estimate, count_distinct, error_of, terms_of_mean

_CONFIDENCE = 0.99  # one-sided, and above the usual level as the best of a few methods is quoted
_SHOWN_STEPS = 150


def count_examples(run: TrainedAnalysis) -> Findings:
    """Their number has no error from the stretches of time."""
    return describe_inputs(replace(run, all_events=replace(run.all_events, cluster=None)))


def forecast_performance(events: Dataset, change: Float64) -> MethodRecord:
    rmse = _rmse(events, change)
    skill, is_real = _skill(events, change, _persistence(events))
    return {
        "rmse": rmse.value,
        "rmse_error": rmse.error,
        "skill": skill.value,
        "skill_error": skill.error,
        "has_skill": is_real,
    }


def _persistence(events: Dataset) -> Float64:
    """Like `y` and the scores, as a difference from the first guess."""
    return events.columns[PERSISTENCE] - events.columns[OFFSET]


def _rmse_terms(events: Dataset, change: Float64) -> tuple[float, Float64]:
    squares = (events.y - change) ** 2
    mean = max(float(np.average(squares, weights=events.weight)), 0.0)
    terms = terms_of_mean(squares - mean, events.weight, events.cluster)
    return mean**0.5, terms / (2 * mean**0.5 or 1.0)


def _rmse(events: Dataset, change: Float64) -> Estimate:
    value, terms = _rmse_terms(events, change)
    return Estimate(value, error_of(terms, events.cluster))


def _skill(events: Dataset, change: Float64, guess: Float64) -> tuple[Estimate, bool]:
    """The share of the guess's RMSE that the forecast removes, and whether that is significant."""
    (own, own_terms), (other, other_terms) = (_rmse_terms(events, c) for c in (change, guess))
    if not other:
        return Estimate(0.0, 0.0), False
    ratio = own / other
    error = error_of(own_terms - ratio * other_terms, events.cluster) / other
    n_stretches = len(events) if events.cluster is None else count_distinct(events.cluster)
    is_real = 1 - ratio > stdtrit(max(n_stretches - 1, 1), _CONFIDENCE) * error
    return Estimate(1 - ratio, error), bool(is_real)


def compare_with_guesses(run: TrainedAnalysis) -> Findings:
    events, history, leading = run.events, run.events.inputs.history, run.methods[run.leading]
    assert history
    window = events.matrix((history.target,))
    last = _persistence(events)
    recent = last + window[:, :-1].sum(axis=1, dtype=np.float64) / history.length
    persistence, mean = _rmse(events, last), _rmse(events, recent)
    column = run.samples[0].sources[0].column(history.time.strip("`"))
    record: ForecastRecord = {
        "time": history.time,
        "has_dates": bool(column and column.kind != "number"),
        "step": history.step,
        "horizon": history.horizon,
        "history": history.length,
        "persistence_rmse": persistence.value,
        "persistence_rmse_error": persistence.error,
        "mean_rmse": mean.value,
        "mean_rmse_error": mean.error,
        "blocks": [_block(run, fold) for fold in np.unique(events.fold)],
        "curve": _curve(events, leading),
    }
    skill, is_real = _skill(events, leading.scores, last)
    outcome = (
        f"{run.leading} is {percent(*skill)} better"
        if is_real
        else f"{run.leading} shows no skill beyond it"
    )
    sentences = [
        f"Persistence, which repeats the last value, has an RMSE of {measured(*persistence)}: "
        f"{outcome}."
    ]
    if mean.value < persistence.value:  # noise alone makes persistence easy to beat
        skill, is_real = _skill(events, leading.scores, recent)
        outcome = f"is {percent(*skill)} better still" if is_real else "shows no skill beyond that"
        sentences.append(
            f"The mean of the last {history.length} values has {measured(*mean)}, and "
            f"{run.leading} {outcome}."
        )
    return Findings({"forecast": record}, sentences=sentences)


def _block(run: TrainedAnalysis, fold: int) -> ForecastBlock:
    rows = run.events.fold == fold
    time, y, weight = run.events.columns[TIME][rows], run.events.y[rows], run.events.weight[rows]

    def rmse(misses: Float64) -> float:
        return float(np.sqrt(np.abs(weight @ misses**2 / (weight.sum() or np.nan))))

    return {
        "start": time.min(),
        "end": time.max(),
        "rmse": {name: rmse(y - method.scores[rows]) for name, method in run.methods.items()},
        "persistence_rmse": rmse(y - _persistence(run.events)[rows]),
    }


def _curve(events: Dataset, method: MethodResult) -> ForecastCurve:
    series = np.unique(series_of(events), return_inverse=True)[1]
    rows = np.flatnonzero(series == np.bincount(series).argmax())[-_SHOWN_STEPS:]
    guess = events.columns[OFFSET][rows]
    curve: ForecastCurve = {
        "time": events.columns[TIME][rows],
        "observed": events.columns[GIVEN_TARGET][rows],
        "forecast": guess + method.scores[rows],
        "persistence": events.columns[PERSISTENCE][rows],
    }
    if method.interval is not None:
        curve["low"], curve["high"] = guess + method.interval[rows].T
    return curve
