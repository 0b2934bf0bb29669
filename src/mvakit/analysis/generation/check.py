"""Generated against held-out events: each feature, their correlations, and all at once.

Each held-out event has a generated twin, with its conditions and its weight.
"""

from dataclasses import replace

import numpy as np

from mvakit.analysis.checks.bins import chosen_edges, display_edges, normalised_histogram
from mvakit.analysis.checks.closure import closure_auc
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import listing
from mvakit.extras import install_command, installed
from mvakit.folds import combined_id
from mvakit.model.sampling import Sampler
from mvakit.records.generation import GeneratedFeature, Response
from mvakit.report.wording import measured, number, percent
from mvakit.stats import ks_test
from mvakit.stats.weighted import (
    Estimate,
    bin_index,
    correlation,
    effective_size,
    equal_edges,
    mean_with_error,
    mid_ranks,
    quantiles,
)

_MOST_EVENTS, _MOST_TWINS, _MOST_CORRELATED, _MOST_RESPONSES = 100_000, 5, 40, 8
_TAILS = (0.001, 0.01, 0.99, 0.999)
_SIGNIFICANT, _NOTICEABLE_AUC = 3.0, 0.6
_UNLIKELY, _NOTICEABLE_DISTANCE = 0.001, 0.02
_NOTICEABLE_FACTOR = 2.0  # in a tail


def twins_of(events: Dataset, method: MethodResult, rows: Int64) -> Float32:
    """A generated event for each of these rows, from the generator that did not learn from it."""
    generated, keys = events.x[rows], combined_id([events.event_id[rows], np.arange(len(rows))])
    for fold, generator in enumerate(Sampler.of(method.model).generators):
        own = events.fold[rows] == fold
        generated[own] = generator.draw(generated[own], keys[own])
    return generated


def generated_closure(events: Dataset, method: MethodResult) -> Estimate:
    """Several twins for each event, and deep trees, find much that the plain test would miss."""
    real = thinned(events.order, _MOST_EVENTS)
    twins = np.tile(real, min(_MOST_TWINS, _MOST_EVENTS // len(real)))
    rows = np.append(real, twins)
    both = replace(
        events.take(rows),
        x=np.vstack([events.x[real], twins_of(events, method, twins)]),
        y=np.repeat(np.array([0, 1], np.int32), [len(real), len(twins)]),
        classes=("held out", "generated"),
        cluster=rows if events.cluster is None else events.cluster[rows],
    )
    return closure_auc(both, both.weight, 0, n_estimators=100, max_depth=6, min_samples_leaf=10)


def check_generated(run: TrainedAnalysis) -> Findings:
    method, findings = run.methods[run.leading], Findings()
    rows = thinned(run.events.order, _MOST_EVENTS)
    events, generated = run.events.take(rows), twins_of(run.events, method, rows)
    sampler, names = Sampler.of(method.model), events.inputs.features
    features = {
        name: _compared(run, events, generated, names.index(name))
        for name in sampler.drawn_features
    }
    given = sampler.generators[0].given.tolist()
    shown = sampler.generators[0].order[:_MOST_CORRELATED]
    real, drawn = (_rank_correlations(x[:, shown], events.weight) for x in (events.x, generated))
    strengths = np.nan_to_num(np.abs(real[: len(given), len(given) :]))
    strongest = np.argsort(-strengths, axis=None, kind="stable")[:_MOST_RESPONSES]
    pairs = (
        zip(*np.unravel_index(strongest, strengths.shape), strict=True) if strengths.size else ()
    )
    findings.results["generation"] = {
        "method": run.leading,
        "tail_quantiles": np.array(_TAILS),
        "features": features,
        "correlated": [names[j] for j in shown],
        "held_out_correlations": real,
        "generated_correlations": drawn,
        "responses": [
            _response(events, generated, given[a], shown[len(given) + b]) for a, b in pairs
        ],
        "outside": (outside := _outside(run.events, sampler)),
    }
    _judge_closure(run, findings)
    if not installed("zuko"):
        findings.sentences.append(
            "The flow, which is usually much better, needs PyTorch and zuko. To add them, run "
            f"{install_command('zuko')} in mvakit's source folder."
        )
    _judge_features(features, effective_size(events.weight, event_id=events.cluster), findings)
    if (differences := np.nan_to_num(np.abs(drawn - real))).any():
        a, b = np.unravel_index(differences.argmax(), differences.shape)
        findings.sentences.append(
            f"The rank correlation that is reproduced worst is that of {names[shown[a]]} and "
            f"{names[shown[b]]}: {number(drawn[a, b], 2)} in place of {number(real[a, b], 2)}."
        )
    if beyond := [f"{name} ({count:,})" for name, count in outside.items() if count]:
        findings.sentences.append(
            f"Some held-out events have a condition outside the training range: {listing(beyond)}. "
            "A generator does not extrapolate, but draws as at the edge of that range."
        )
    return findings


def _compared(
    run: TrainedAnalysis, events: Dataset, generated: Float32, column: int
) -> GeneratedFeature:
    real, drawn, w, cluster = (
        events.x[:, column],
        generated[:, column],
        events.weight,
        events.cluster,
    )
    edges = chosen_edges(run.chosen_bins, events.inputs.features[column])
    edges = display_edges(real, w, 24, 0.001) if edges is None else edges
    first, second = (np.where(np.isnan(values), -np.inf, values) for values in (real, drawn))
    test = ks_test(first, second, w, w, event_id_a=cluster, event_id_b=cluster)
    present = ~np.isnan(real)
    limits = quantiles(real[present], w[present], _TAILS)

    def tails(values: Array) -> Float64:
        pairs = zip(_TAILS, limits, strict=True)
        beyond = [values < limit if level < 0.5 else values > limit for level, limit in pairs]
        return np.array([mean_with_error(rows, w).value for rows in beyond])

    return {
        "edges": edges,
        "held_out": normalised_histogram(real, w, edges, cluster),
        "generated": normalised_histogram(drawn, w, edges, cluster),
        "missing": np.array([w @ np.isnan(values) / w.sum() for values in (real, drawn)]),
        "distance": test.statistic,
        "pvalue": test.pvalue,
        "held_out_tails": tails(real),
        "generated_tails": tails(drawn),
    }


def _rank_correlations(x: Float32, weight: Float64) -> Float64:
    return correlation(np.column_stack([mid_ranks(column) for column in x.T]), weight)


def _response(events: Dataset, generated: Float32, condition: int, feature: int) -> Response:
    known = np.isfinite(events.x[:, condition])
    values, w = events.x[known, condition].astype(float), events.weight[known]
    edges = equal_edges(values, np.abs(w), int(np.clip(effective_size(w) // 100, 2, 10)))
    index: Int64 = bin_index(values, edges)
    bins = [index == k for k in np.unique(index)]

    def profile(x: Float32) -> Float64:
        column = x[known, feature]
        present = [rows & ~np.isnan(column) for rows in bins]
        return np.array([quantiles(column[rows], w[rows], [0.16, 0.5, 0.84]) for rows in present])

    return {
        "condition": events.inputs.features[condition],
        "feature": events.inputs.features[feature],
        "centres": np.array([np.median(values[rows]) for rows in bins]),
        "held_out": profile(events.x),
        "generated": profile(generated),
    }


def _outside(events: Dataset, sampler: Sampler) -> dict[str, int]:
    """For each condition, the held-out events whose value their fold's generator never saw."""
    counts = dict.fromkeys(sampler.conditions.features, 0)
    for fold, generator in enumerate(sampler.generators):
        beyond = generator.outside(events.x[events.fold == fold]).sum(axis=0)
        counts = {name: counts[name] + int(n) for name, n in zip(counts, beyond, strict=True)}
    return counts


def _judge_closure(run: TrainedAnalysis, findings: Findings) -> None:
    record = run.performance[run.leading]
    auc, error = record["closure_auc"], record["closure_auc_error"]
    if auc > max(_NOTICEABLE_AUC, 0.5 + _SIGNIFICANT * error):
        findings.warn(
            "closure",
            f"The generated events differ clearly from the real ones (AUC {measured(auc, error)}). "
            "Supply more events, or leave out the features that follow from others, and compute "
            "those after drawing.",
        )


def _judge_features(features: dict[str, GeneratedFeature], size: float, findings: Findings) -> None:
    different = [
        name
        for name, feature in features.items()
        if feature["pvalue"] < _UNLIKELY / len(features)
        and feature["distance"] > _NOTICEABLE_DISTANCE
    ]
    if different:
        findings.warn("generated_features", f"{listing(different)}: the distributions differ.")
    else:
        worst = max(features, key=lambda name: features[name]["distance"])
        findings.sentences.append(
            "No feature differs noticeably on its own. The largest Kolmogorov-Smirnov distance is "
            f"{number(features[worst]['distance'], 2)}, in {worst}."
        )
    wrong = []
    for name, feature in features.items():
        for real, drawn in zip(feature["held_out_tails"], feature["generated_tails"], strict=True):
            low, high = sorted([real, drawn])
            error = np.sqrt(max(low + high, 0) / size)
            if high > _NOTICEABLE_FACTOR * low and high - low > (_SIGNIFICANT + 1) * error:
                wrong.append(f"{name} ({percent(drawn)} in place of {percent(real)})")
    if wrong:
        findings.warn(
            "generated_tails", f"A tail holds the wrong share of events: {listing(wrong)}."
        )
