"""Whether one method is really better than another, from their errors on the same events."""

import numpy as np

from mvakit.analysis.dataset import Dataset, balanced
from mvakit.analysis.metric import metric_name
from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.verdict.signal import has_signal
from mvakit.arrays import Float64
from mvakit.report.wording import measured, number
from mvakit.stats.inputs import Scored
from mvakit.stats.roc import auc_terms

_REAL = 2.0  # standard errors
_CHEAPER = 0.7  # of the best method's time: a smaller gain could be the clock's noise


def compare_methods(outcome: Outcome) -> Findings:
    findings, events, leading = Findings(), outcome.events, outcome.leading
    task, methods = outcome.settings.task, outcome.methods
    if len(methods) < 2 or not (task in ("classification", "regression") or has_signal(outcome)):
        return findings
    top, top_terms = _goodness(events, methods[leading].scores)
    behind = {}
    for name in (name for name in methods if name != leading):
        value, terms = _goodness(events, methods[name].scores)
        error = float(np.sqrt(np.square(top_terms - terms).sum()))
        real = abs(top - value) > max(_REAL * error, 1e-12 * abs(top))
        behind[name] = {"value": top - value, "error": error, "real": real}
    as_good = [name for name, gap in behind.items() if not (gap["real"] and gap["value"] > 0)]
    cost = {
        name: methods[name].scoring_microseconds for name in as_good if methods[name].deployable
    }
    cost[leading] = methods[leading].scoring_microseconds * _CHEAPER
    cheapest = min(cost, key=cost.__getitem__)
    findings.results["comparison"] = {
        "metric": metric_name(events.classes),
        "reference": leading,
        "behind": behind,
        "cheapest": cheapest,
    }
    findings.sentences.append(_sentence(outcome, behind, cheapest))
    return findings


def _goodness(events: Dataset, scores: Float64) -> tuple[float, Float64]:
    """The metric, turned so that higher is better, and each event's term in its fluctuation."""
    y, weight, n_classes = events.y, events.weight, len(events.classes)
    scores = scores.reshape(len(y), -1)
    if n_classes == 2:
        return auc_terms(Scored(y == 1, scores[:, 0], weight))
    if n_classes:
        weight, auc, terms = balanced(y, weight), 0.0, np.zeros(len(y))
        for k in range(n_classes):
            value, own = auc_terms(Scored(y == k, scores[:, k], weight))
            auc, terms = auc + value / n_classes, terms + own / n_classes
        return auc, terms
    share, square = weight / weight.sum(), (scores[:, 0] - y) ** 2
    rmse = float(np.sqrt(max((share * square).sum(), 0.0)))
    return -rmse, share * (rmse**2 - square) / (2 * rmse or 1.0)


def _sentence(outcome: Outcome, behind: dict[str, dict[str, float]], cheapest: str) -> str:
    leading, metric = outcome.leading, metric_name(outcome.events.classes)
    top = outcome.methods[leading].scores
    # A blend may have put all its weight on the leader.
    others = {
        n: gap for n, gap in behind.items() if not np.array_equal(outcome.methods[n].scores, top)
    }
    if not others:
        return f"All methods give the same scores as {leading}."
    behind = others
    rival = min(behind, key=lambda name: behind[name]["value"])
    gap = behind[rival]
    size = f"{measured(abs(gap['value']), gap['error'])} in {metric}"
    if gap["value"] < 0:
        words = f"{rival} is ahead of {leading} by {size}, which is {_reality(gap)}."
    else:
        words = f"The lead of {leading} over {rival}, {size}, is {_reality(gap)}."
    if cheapest != leading:
        own, other = (
            number(outcome.methods[n].scoring_microseconds, 2) for n in (cheapest, leading)
        )
        return (
            f"{words} The cheapest method that is as good within errors is {cheapest}: it "
            f"scores an event in {own} µs, against {other} µs."
        )
    if not all(gap["real"] for gap in behind.values()):
        return f"{words} No method that is as good is much cheaper to apply."
    return words


def _reality(gap: dict[str, float]) -> str:
    return "real" if gap["real"] else "within the errors"
