"""Whether one method is really better than another, from their errors on the same events."""

from dataclasses import replace
from math import comb

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Switch
from mvakit.predictors.forest import Forest
from mvakit.predictors.objects import Objects
from mvakit.records.training import ComparisonRecord, MetricGap
from mvakit.report.wording import apart, measured, number
from mvakit.stats.comparison import gap_errors, is_negligible
from mvakit.stats.weighted import error_of

_PER_SPLIT = 4  # a step down a tree loads a feature and a threshold, compares them and jumps
_LOOKUPS = ("interpolate", "grid", "flatten", "tmva_cumulative", "tmva_likelihood")
_CHEAPER = 0.7  # of the best method's operations: their count is too rough for a smaller gain


def compare_methods(run: TrainedAnalysis) -> Findings:
    # The AUC says nothing of a score that is tuned to a fit.
    methods = {n: m for n, m in run.methods.items() if m.training["method"] != "optimal"}
    if len(methods) < 2 or not (run.task.supervised or run.has_signal):
        return Findings()
    run = replace(run, methods=methods, ranking=tuple(n for n in run.ranked if n in methods))
    leading, behind = run.leading, _gaps(run)
    counts = {name: operations(m.model) for name, m in methods.items() if m.deployable}
    as_good = [
        name
        for name, gap in behind.items()
        if gap["negligible"] or (gap["real"] and gap["value"] < 0)
    ]
    cost = {leading: counts.get(leading, np.inf) * _CHEAPER}
    cost |= {name: counts[name] for name in as_good if name in counts}
    record: ComparisonRecord = {
        "metric": run.metric.name,
        "reference": leading,
        "behind": behind,
        "cheapest": min(cost, key=cost.__getitem__),
        "operations": counts,
    }
    # A blend may have put all its weight on the leading method.
    rivals = [n for n in behind if not np.array_equal(methods[n].scores, methods[leading].scores)]
    return Findings({"comparison": record}, sentences=[comparison_sentence(record, rivals)])


def _gaps(run: TrainedAnalysis) -> dict[str, MetricGap]:
    events, methods, metric = run.events, run.methods, run.metric
    top, top_terms = metric.event_terms(events.y, methods[run.leading].scores, events.weight)
    metric_error = test_error = error_of(top_terms, events.cluster)
    if split := run.plan.split:
        metric_error *= (split.test / split.train) ** 0.5
    # The leading method was picked from among all, so any pair could have been the one compared.
    n_pairs = comb(len(methods), 2)
    behind: dict[str, MetricGap] = {}
    for name in (name for name in methods if name != run.leading):
        value, terms = metric.event_terms(events.y, methods[name].scores, events.weight)
        errors = gap_errors(top_terms - terms, events.fold, events.cluster, metric_error, n_pairs)
        real = abs(top - value) > max(errors.margin, 1e-12 * abs(top))
        identical = np.array_equal(terms, top_terms)
        at_most = 0.0 if identical else abs(top - value) + 2 * errors.error
        behind[name] = {
            "value": metric.gain(top, value),
            "error": errors.error,
            "test_error": errors.test_error,
            "margin": errors.margin,
            "real": real,
            "negligible": not real and is_negligible(at_most, metric, top, test_error),
        }
    return behind


def operations(model: Model) -> float:
    """For one event, as the mean over the folds' predictors."""
    return float(np.mean([_operations(predictor) for predictor in model.predictors]))


def _operations(predictor: Predictor) -> float:
    if isinstance(predictor, Forest):
        leaves = np.add.reduceat(predictor.feature < 0, predictor.starts[:-1], dtype=int)
        return float(np.sum(_PER_SPLIT * np.log2(leaves) + 1))
    fields = [
        item
        for value in predictor.stored().values()
        for item in (value if isinstance(value, tuple) else (value,))
    ]
    inner = [_operations(item) for item in fields if isinstance(item, Predictor)]
    if isinstance(predictor, Switch):
        return inner[0] + float(np.mean(inner[1:]))
    if isinstance(predictor, Objects):
        return predictor.n_slots * inner[0]
    # Most predictors use each of their numbers once. A table is searched instead.
    numbers = sum(item.size for item in fields if isinstance(item, np.ndarray))
    if predictor.kind in _LOOKUPS:
        return sum(inner) + predictor.n_inputs * _PER_SPLIT * np.log2(
            2 + numbers / predictor.n_inputs
        )
    return sum(inner) + numbers


def comparison_sentence(record: ComparisonRecord, rivals: list[str]) -> str:
    """`rivals` are the methods whose scores differ from those of the leading one."""
    leading, cheapest, behind = record["reference"], record["cheapest"], record["behind"]
    if not rivals:
        return f"All methods give the same scores as {leading}."
    rival = min(rivals, key=lambda name: behind[name]["value"])
    gap = behind[rival]
    size = f"{measured(abs(gap['value']), gap['error'])} in {record['metric']}"
    reality = "real" if gap["real"] else "negligible" if gap["negligible"] else "undecided"
    if gap["value"] < 0:
        words = f"{rival} is ahead of {leading} by {size}, which is {reality}."
    else:
        words = f"The lead of {leading} over {rival}, {size}, is {reality}."
    if reality == "undecided" and abs(gap["value"]) > 2 * gap["error"]:
        margin = apart(gap["margin"], abs(gap["value"]), digits=3)
        words += f" To be sure of it, the gap would have to exceed {margin}."
    if cheapest != leading:
        cheaper, dearer = (number(record["operations"][name], 3) for name in (cheapest, leading))
        return (
            f"{words} The cheapest method that is surely as good is {cheapest}: it "
            f"scores an event in about {cheaper} operations, against {dearer}."
        )
    if not all(behind[name]["real"] for name in rivals):
        return f"{words} No much cheaper method is sure to be as good."
    return words
