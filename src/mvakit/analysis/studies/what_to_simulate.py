"""Which class and sample would gain most from further events, and which events from a label.

The method is trained again with only a part of one group of events, whose weights are raised to
keep their total. What it loses is fitted as a·(share^−c − 1), and the fit is continued to more
events. The method is ours; benchmarks/what_to_simulate.py checks it by adding those events.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.optimize import brentq
from scipy.special import entr

from mvakit.analysis.data.columns import TRAIN_WEIGHT
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.findings import Findings
from mvakit.analysis.studies.settings import StudySettings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.fitting import training_set
from mvakit.analysis.training.pipeline import fit_pipeline
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.analysis.training.scheduling import run_fits
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error
from mvakit.folds import uniform
from mvakit.records.studies import ShareCertificate, SimulationAdvice, SimulationGain
from mvakit.report.wording import measured, percent
from mvakit.stats.events import select
from mvakit.stats.weighted import effective_size

_SHARES = np.array([0.25, 0.5])
_EXPONENT = 0.5  # c, as is typical of learning curves
_MOST_GROUPS, _FEWEST_EVENTS, _TRAININGS = 12, 40, 5
_CONFIDENCE = 0.95
_LISTED_EVENTS = 10
_THINNING_SEED = 1 << 36


def advise_on_simulation(studies: StudySettings, run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.all_events
    if not studies.what_to_simulate:
        return findings
    name, method = next(
        (n, m) for n, m in run.methods.items() if m.recipe and studies.method in (None, n)
    )
    assert method.recipe
    classes = {label: events.y == k for k, label in enumerate(events.classes)}
    samples = _samples_within(events, classes)
    advice: SimulationAdvice = {
        "method": name,
        "metric": run.metric.name,
        "classes": [],
        "samples": [],
    }
    baseline = _metrics(run, method.recipe, [(np.zeros(len(events), bool), 1.0)])[0]
    advice["classes"] = _gains(run, method.recipe, classes, baseline)
    if len(samples) > len(classes):
        advice["samples"] = _gains(run, method.recipe, samples, baseline)
    findings.sentences.append(_sentence(advice))
    if events.classes:
        advice["certificate"] = _certificate(run.events, method)
    if (unlabelled := (run.rows or run).unlabelled) is not None and len(unlabelled):
        ranking = _ranked_for_labelling(unlabelled, method)
        advice["to_label"] = ranking.slice(0, _LISTED_EVENTS).to_pylist()
        pq.write_table(ranking, stream := pa.BufferOutputStream())
        findings.files["to_label.parquet"] = stream.getvalue().to_pybytes()
    findings.results["what_to_simulate"] = advice
    return findings


def _samples_within(events: Dataset, classes: dict[str, Bool]) -> dict[str, Bool]:
    groups: dict[str, Bool] = {}
    for number, sample in enumerate(events.samples):
        own = events.sample == number
        parts = {label: own & rows for label, rows in classes.items() if (own & rows).any()}
        groups |= (
            {f"{sample}, {c}": rows for c, rows in parts.items()}
            if len(parts) > 1
            else {sample: own}
        )
    return groups


def _metrics(run: TrainedAnalysis, recipe: Recipe, thinnings: list[tuple[Bool, float]]) -> Float64:
    """Thinnings by trainings. The trainings take the folds in turn, each with another seed."""
    shared = run.work.executor.share(run.all_events)
    jobs = [(shared, run.plan, recipe, *t, k) for t in thinnings for k in range(_TRAININGS)]
    values = np.empty(len(jobs))
    fits = run_fits(thinned_metric, jobs, [recipe] * len(jobs), run.all_events, run.work.executor)
    for done, (index, value) in enumerate(fits, 1):
        values[index] = value
        run.work.progress.step("What to simulate", done, len(jobs))
    return values.reshape(-1, _TRAININGS)


def thinned_metric(
    events: Dataset, plan: FoldPlan, recipe: Recipe, group: Bool, share: float, training: int
) -> float:
    """The held-out metric after training on only this share of the group. NaN if that fails."""
    fold, seed = training % plan.n_folds, plan.rule.seed + training
    kept = ~group | (uniform(events.event_id, seed + _THINNING_SEED) < share)
    thinned = events.with_column(
        TRAIN_WEIGHT, events.training_weight * kept / np.where(group, share, 1)
    )
    rows, held_out = plan.training_rows(thinned, fold), plan.held_out_rows(events, fold)
    data = training_set(thinned, recipe, rows, plan.task)
    try:
        pipeline = fit_pipeline(
            recipe.seeded(seed), replace(data, validation=plan.validation(events, rows, fold))
        )
    except Error:
        return np.nan
    scores = pipeline.predictor.score(events.matrix(recipe.features, held_out))
    return (
        plan.task.metric(events).estimate(events.y[held_out], scores, events.weight[held_out]).value
    )


def _gains(
    run: TrainedAnalysis, recipe: Recipe, groups: dict[str, Bool], baseline: Float64
) -> list[SimulationGain]:
    usable = [name for name, rows in groups.items() if rows.sum() >= _FEWEST_EVENTS]
    usable = sorted(usable, key=lambda name: -run.all_events.weight[groups[name]].sum())[
        :_MOST_GROUPS
    ]
    if not usable:
        return []
    values = _metrics(run, recipe, [(groups[name], share) for name in usable for share in _SHARES])
    lost = (baseline - values.reshape(len(usable), len(_SHARES), -1)) * run.metric.direction
    shape = _SHARES**-_EXPONENT - 1
    slopes = np.ma.masked_invalid(np.einsum("gst,s->gt", lost, shape) / (shape @ shape))
    slope = slopes.mean(axis=1).filled(np.nan)
    error = (slopes.std(axis=1, ddof=1) / np.sqrt(slopes.count(axis=1))).filled(np.nan)
    sizes = np.array([groups[name].sum() for name in usable], float)
    # A slope within its error of zero is not taken for exactly zero.
    shares = best_shares(np.nan_to_num(np.fmax(slope, error / 2)), sizes, sizes.sum())
    doubling = 1 - 2**-_EXPONENT
    return [
        {
            "name": name,
            "events": int(n),
            "gain": a * doubling,
            "gain_error": e * doubling,
            "share": s,
        }
        for name, n, a, e, s in zip(usable, sizes, slope, error, shares, strict=True)
    ]


def best_shares(slopes: Float64, sizes: Float64, budget: float) -> Float64:
    """The shares m/budget that minimise Σ slope·(n/(n + m))^c: one more event gains alike in each.

    >>> best_shares(np.array([1.0, 1.0]), np.array([100.0, 100.0]), 50).round(3).tolist()
    [0.5, 0.5]
    """
    if not slopes.any():
        return sizes / sizes.sum()
    wanted = (slopes / slopes.max() * sizes**_EXPONENT) ** (1 / (1 + _EXPONENT))

    def further(scale: float) -> Float64:
        return np.maximum(scale * wanted - sizes, 0)

    largest = 2 * (budget + sizes.max()) / wanted.max()
    return further(brentq(lambda scale: further(scale).sum() - budget, 0, largest)) / budget


def _sentence(advice: SimulationAdvice) -> str:
    gains = advice["samples"] or advice["classes"]
    if not (clear := [entry for entry in gains if entry["gain"] > 2 * entry["gain_error"]]):
        return f"No gain for {advice['method']} is evident from more events of any one sample."
    best = max(clear, key=lambda entry: entry["gain"] / entry["events"])
    shares = ", ".join(f"{percent(e['share'])} {e['name']}" for e in gains if e["share"] > 0)
    return (
        f"Further events of {best['name']} help {advice['method']} most: twice as many should "
        f"improve the {advice['metric']} by {measured(best['gain'], best['gain_error'])}. To "
        f"double the simulation, ask for {shares}."
    )


def _certificate(events: Dataset, method: MethodResult) -> ShareCertificate:
    """Hoeffding's inequality for each class's error rate, with one confidence for all of them."""
    scores = method.scores
    wrong = (scores >= 0.5 if scores.ndim == 1 else scores.argmax(axis=1)) != events.y
    exponent = np.log(2 * len(events.classes) / (1 - _CONFIDENCE))
    rates, margins = [], []
    for rows in (events.y == k for k in range(len(events.classes))):
        weight = events.weight[rows]
        rates.append(float(np.average(wrong[rows], weights=weight)))
        size = effective_size(weight, event_id=select(events.cluster, rows))
        margins.append(np.sqrt(exponent / (2 * size)))
    highest, lowest = np.add(rates, margins), np.subtract(rates, margins)
    gaps = (highest[:, None] - lowest)[~np.eye(len(rates), dtype=bool)]
    return {
        "error_rates": dict(zip(events.classes, rates, strict=True)),
        "bound": float(min(gaps.max(), 1.0)),
        "confidence": _CONFIDENCE,
    }


def _ranked_for_labelling(events: Dataset, method: MethodResult) -> pa.Table:
    """By the entropy of the folds' mean probabilities or, for a target, by the folds' spread."""
    x = events.matrix(method.model.inputs.features)
    scores = np.stack([predictor.score(x) for predictor in method.model.predictors])
    if method.model.labels:
        mean = scores.mean(axis=0).clip(0, 1)
        doubt = entr(np.hstack([mean, 1 - mean]) if mean.shape[1] == 1 else mean).sum(axis=1)
    else:
        doubt = scores[:, :, 0].std(axis=0)
    order = np.argsort(-doubt, kind="stable")
    files = pa.array(events.files).take(events.file[order])
    return pa.table({"file": files, "entry": events.entry[order], "doubt": doubt[order]})
