"""Whether a reweighting has worked, and whether it could. Class 0 is the original."""

import numpy as np

from mvakit.analysis.checks.bins import chosen_edges, display_edges, normalised_histogram
from mvakit.analysis.checks.closure import closure_auc
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Float64
from mvakit.errors import listing
from mvakit.records.reweighting import ReweightedVariable
from mvakit.report.wording import measured, number, percent
from mvakit.stats import ks_test
from mvakit.stats.events import select
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import Estimate, quantiles

_MOST_VARIABLES = 60
_SIGNIFICANT, _NOTICEABLE_AUC = 3.0, 0.52
_OUTSIDE = 0.01  # the share of the target beyond the original's range that is worth a warning
_OUTSIDE_BY_CHANCE = 30  # original events' worth of the target may lie there by chance
_HEAVIEST, _DOMINANT_SHARE, _LEAST_KEPT = 10, 0.1, 0.1


def check_reweighting(run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.events
    factors = {name: _factors(run, name) for name in run.methods}
    jobs = [(events.weight,), *((events.weight * own,) for own in factors.values())]
    shared = run.work.executor.share(events)
    done = dict(run.work.executor.run(closure_auc, [(shared, *job, run.seed) for job in jobs]))
    before, after = done[0], {name: done[k] for k, name in enumerate(factors, 1)}
    for name, auc in after.items():
        findings.methods[name] = {"closure_auc": auc.value, "closure_auc_error": auc.error}
    leading, original = factors[run.leading], events.y == 0
    low, high = quantiles(leading[original], np.abs(events.weight[original]), [0.001, 1])
    edges = np.geomspace(low / 1.01, high * 1.01, 41)
    variables = list((events.spectators | events.scalars()).items())[:_MOST_VARIABLES]
    findings.results["reweighting"] = {
        "method": run.leading,
        "auc_before": before.value,
        "auc_before_error": before.error,
        "variables": {name: _compared(run, name, values, leading) for name, values in variables},
        "factor_edges": edges,
        "factors": normalised_histogram(leading[original], events.weight[original], edges),
    }
    _judge_closure(before, after[run.leading], findings)
    _check_overlap(run, findings)
    _check_large_factors(run, leading, findings)
    return findings


def _factors(run: TrainedAnalysis, name: str) -> Float64:
    """The factor on each event's weight, which is 1 for the target's."""
    to_factors = run.task.score_map(run.events, method := run.methods[name])
    assert to_factors
    return np.where(run.events.y == 0, to_factors.score(method.scores[:, None])[:, 0], 1.0)


def _judge_closure(before: Estimate, after: Estimate, findings: Findings) -> None:
    said = (
        f"A fresh classifier tells the reweighted original from the target with an AUC of "
        f"{measured(*after)}, against {measured(*before)} before. Perfect closure is 0.5."
    )
    if after.value > max(0.5 + _SIGNIFICANT * after.error, _NOTICEABLE_AUC):
        findings.warn("closure", f"{said} Try other methods, more events or a higher max_factor.")
    else:
        findings.sentences.append(said)


def _compared(
    run: TrainedAnalysis, name: str, values: Array, factors: Float64
) -> ReweightedVariable:
    events = run.events
    original, target = events.y == 0, events.y == 1
    edges = chosen_edges(run.chosen_bins, name)
    if edges is None:
        edges = display_edges(values, balanced(events.y, events.weight), 20)
    ordered = np.where(np.isnan(values), -np.inf, values)
    weights = events.weight, events.weight * factors
    ids = {
        "event_id_a": select(events.cluster, original),
        "event_id_b": select(events.cluster, target),
    }
    before, after = (
        ks_test(ordered[original], ordered[target], w[original], w[target], **ids) for w in weights
    )
    histograms = [
        normalised_histogram(values[rows], w[rows], edges, select(events.cluster, rows))
        for rows, w in ((original, weights[0]), (original, weights[1]), (target, weights[0]))
    ]
    return {
        "spectator": name not in events.inputs.features,
        "edges": edges,
        "original": histograms[0],
        "reweighted": histograms[1],
        "target": histograms[2],
        "distance_before": before.statistic,
        "distance": after.statistic,
        "pvalue": after.pvalue,
    }


def _check_overlap(run: TrainedAnalysis, findings: Findings) -> None:
    """No factor can fill a region in which the original has no events."""
    events = run.events
    original, target = events.y == 0, events.y == 1
    share = events.weight[target] / events.weight[target].sum()
    outside = {}
    for name, values in events.scalars().items():
        seen, wanted = values[original], values[target]
        if name in events.categorical:
            beyond = ~np.isin(wanted, seen) & ~np.isnan(wanted)
        else:
            beyond = (wanted < np.fmin.reduce(seen)) | (wanted > np.fmax.reduce(seen))
        if not np.isnan(seen).any():
            beyond |= np.isnan(wanted)
        outside[name] = share[beyond].sum()
    scores = run.methods[run.leading].scores
    jointly = share[scores[target] > scores[original].max()].sum()
    least = max(_OUTSIDE, _OUTSIDE_BY_CHANCE / original.sum())
    if names := [name for name in outside if outside[name] > least]:
        size, where = max(outside.values()), f"the original's range of {listing(names)}"
    elif jointly > 3 * least:
        size, where = jointly, "the region that the original fills, though in no single feature"
    else:
        return
    findings.warn(
        "outside_original",
        f"{percent(size)} of the target lies outside {where}. No factor can create events there. "
        "Cut both samples to their common range with a selection, or simulate that region.",
    )


def _check_large_factors(run: TrainedAnalysis, factors: Float64, findings: Findings) -> None:
    original, record = run.events.y == 0, run.performance[run.leading]
    weight, factors = run.events.weight[original], factors[original]
    heaviest, before = (
        np.sort(np.abs(w))[-_HEAVIEST:].sum() / np.abs(w).sum() for w in (weight * factors, weight)
    )
    kept = record["effective_size"] / record["effective_size_before"]
    if kept < _LEAST_KEPT or heaviest > max(_DOMINANT_SHARE, 5 * before):
        cap = max(float(quantiles(factors, np.abs(weight), 0.995)), 2.0)
        findings.warn(
            "large_factors",
            f"A few factors dominate: the largest is {number(factors.max(), 3)}, the {_HEAVIEST} "
            f"heaviest events carry {percent(heaviest)} of the weight, and {percent(kept)} of the "
            f"effective size is left. To cap them, at the price of a worse closure, set "
            f"max_factor: {float(f'{cap:.2g}'):g}.",
        )
