"""Where recorded events differ from simulation. Only events outside the blinded region count."""

import numpy as np

from mvakit.analysis.checks.closure import closure_auc
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import listing
from mvakit.records.mismodelling import MismodellingRecord, ShapeComparison
from mvakit.report.summary import auc_sentence
from mvakit.report.wording import number
from mvakit.stats import ks_test
from mvakit.stats.events import select
from mvakit.stats.weighted import Estimate, distinct, effective_size, error_of, histogram, quantiles

_FALSE_ALARMS = 0.005  # the chance of a false warning in a run, over all features
_NOTICEABLE = 0.01  # the gap between two distribution functions
_NOTICEABLE_YIELD = 0.2  # less may well be within the systematics, which only a fit can tell
_LEAST = 20  # effective events on each side
_BINS = 24
_AUC_EVENTS = 10_000  # on each side
_SIGNIFICANT, _NOTICEABLE_AUC = 4.0, 0.55


def check_modelling(run: TrainedAnalysis) -> Findings:
    findings = Findings()
    if run.recorded is None:
        return findings
    blinding = run.blind_region.sentence
    if run.blind_region.blind is True and not len(run.recorded):
        return Findings(sentences=[blinding])
    shown, same_region = run.recorded.weight != 0, ~run.events.blinded
    recorded = run.recorded.take(shown)
    score, recorded_score = _scores(run, shown)
    rows, with_signal = _prediction(run, same_region, score, recorded_score, recorded)
    if not (_enough(recorded) and _enough(run.events, rows)):
        findings.sentences.append(
            f"Too few recorded events are visible to check the simulation. {blinding}".strip()
        )
        return findings
    simulated = run.events.take(rows)
    features = _features(run, simulated, recorded)
    results: MismodellingRecord = {
        "blinding": blinding,
        "with_signal": with_signal,
        "recorded": recorded.weight.sum(),
        "simulated": simulated.weight.sum(),
        "method": run.leading,
        "features": features,
        "score": None,
    }
    tests = list(features.values())
    if score is not None and recorded_score is not None:
        tests.append(_compare(score[rows], simulated, recorded_score, recorded))
        results["score"] = tests[-1]
    for test in tests:
        test["differs"] = (
            test["pvalue"] < _FALSE_ALARMS / len(tests) and test["distance"] >= _NOTICEABLE
        )
    findings.results["mismodelling"] = results
    auc = _auc(simulated, recorded, tuple(features), run.seed)
    if np.isfinite(auc.value):
        results["auc"], results["auc_error"] = auc
    told_apart = auc.value > max(0.5 + _SIGNIFICANT * auc.error, _NOTICEABLE_AUC)
    shapes_differ = told_apart or any(test["differs"] for test in tests)
    if shapes_differ:
        findings.warn("mismodelling", mismodelling_warning(results))
    if yields_differ := _yields_differ(run, recorded):
        findings.warn("mismodelling", yield_warning(results))
    if shapes_differ or yields_differ:
        findings.sentences += [blinding] if blinding else []
    else:
        findings.sentences.append(agreement_sentence(results))
    findings.sentences += [auc_sentence(results)] if "auc" in results else []
    return findings


def _yields_differ(run: TrainedAnalysis, recorded: Dataset) -> bool:
    """With the signal and without. Samples that nothing scales predict no yield."""
    events = run.events
    if not (run.has_signal and all(sample.is_scaled for sample in run.simulated)):
        return False
    weight, seen = events.weight * ~events.blinded, recorded.weight.sum()
    background = weight * (events.y == 0)
    error = np.hypot(error_of(background, events.cluster), error_of(recorded.weight))
    nearest = np.clip(seen, background.sum(), weight.sum())
    return bool(abs(seen - nearest) > max(_SIGNIFICANT * error, _NOTICEABLE_YIELD * nearest))


def _auc(simulated: Dataset, recorded: Dataset, features: tuple[str, ...], seed: int) -> Estimate:
    """Of data against simulation. Unlike the tests of single features, it sees correlations."""
    if not features:
        return Estimate(np.nan, np.nan)
    sides = [e.take(thinned(e.order, _AUC_EVENTS)) for e in (simulated, recorded)]
    y = np.repeat(np.arange(2, dtype=np.int32), [len(side) for side in sides])
    cluster = np.concatenate([np.arange(len(s)) if s.cluster is None else s.cluster for s in sides])
    event, unused = 2 * cluster.astype(np.int64) + y, np.zeros(len(y), np.int64)
    both = Dataset(
        simulated.inputs.with_features(features),
        np.concatenate([side.matrix(features) for side in sides]),
        y,
        np.concatenate([side.weight for side in sides]),
        sample=y,
        file=y,
        entry=unused,
        event_id=event,
        fold=unused,
        classes=("simulation", "data"),
        samples=(),
        files=(),
        cluster=event,
    )
    return closure_auc(both, both.weight, seed)


def _scores(run: TrainedAnalysis, shown: Bool) -> tuple[Float64 | None, Float64 | None]:
    """Those of all simulated and of the visible recorded events, where there is one an event."""
    method = run.methods.get(run.leading)
    if method is None or method.scores.ndim > 1 or method.recorded_scores is None:
        return None, None
    return method.scores, method.recorded_scores[shown]


def _prediction(
    run: TrainedAnalysis,
    same_region: Bool,
    score: Array | None,
    recorded_score: Array | None,
    recorded: Dataset,
) -> tuple[Bool, bool]:
    """The simulated events to compare with: with the signal only if that fits the score better.

    The signal may not exist, and its yield is often arbitrary.
    """
    events = run.events
    if not run.has_signal:
        return same_region, True
    choices = [(same_region & (events.y == 0), False), (same_region, True)]
    usable = _enough(recorded) and all(_enough(events, rows) for rows, _ in choices)
    if not usable or score is None or recorded_score is None:
        return choices[0]
    tests = [
        ks_test(score[rows], recorded_score, events.weight[rows], recorded.weight)
        for rows, _ in choices
    ]
    return choices[tests[1].statistic < tests[0].statistic]


def _enough(events: Dataset, rows: Bool | slice = slice(None)) -> bool:
    weight, cluster = events.weight[rows], select(events.cluster, rows)
    return weight.sum() > 0 and effective_size(weight, event_id=cluster) >= _LEAST


def _features(
    run: TrainedAnalysis, simulated: Dataset, recorded: Dataset
) -> dict[str, ShapeComparison]:
    trained = {name for method in run.methods.values() for name in method.features}
    observed = recorded.scalars()
    return {
        name: _compare(values, simulated, observed[name], recorded)
        for name, values in simulated.scalars().items()
        if name in trained or not run.methods
    }


def _compare(a: Array, events_a: Dataset, b: Array, events_b: Dataset) -> ShapeComparison:
    """The test and histograms of simulated `a` and recorded `b`. Missing counts as lowest."""
    lowest_a, lowest_b = (np.where(np.isnan(values), -np.inf, values) for values in (a, b))
    weight_a, weight_b = events_a.weight, events_b.weight
    ids_a, ids_b = events_a.cluster, events_b.cluster
    test = ks_test(lowest_a, lowest_b, weight_a, weight_b, event_id_a=ids_a, event_id_b=ids_b)
    edges = _edges(a, weight_a)
    scaled = weight_a * (weight_b.sum() / weight_a.sum())
    simulated, simulated_variances = histogram(a, scaled, edges, ids_a)
    recorded, recorded_variances = histogram(b, weight_b, edges, ids_b)
    return {
        "distance": test.statistic,
        "pvalue": test.pvalue,
        "differs": False,  # decided once the number of tests is known
        "edges": edges,
        "simulated": simulated,
        "simulated_errors": np.sqrt(simulated_variances),
        "recorded": recorded,
        "recorded_errors": np.sqrt(recorded_variances),
    }


def _edges(values: Array, weight: Float64) -> Float64:
    finite = np.isfinite(values)
    if not finite.any():
        return np.array([0.0, 1.0])
    low, high = quantiles(values[finite], np.abs(weight[finite]), [0.002, 0.998])
    whole = not (distinct(values[finite])[0] % 1).any()
    if low == high or (whole and high - low <= _BINS):
        return low + np.arange(high - low + 2) - 0.5
    return np.linspace(low, high, _BINS + 1)


def agreement_sentence(record: MismodellingRecord) -> str:
    tested = "every feature and the score" if record["score"] else "every feature"
    agreement = f"Recorded events agree with the simulation in shape, in {tested}."
    return f"{agreement} {record['blinding']}".strip()


def yield_warning(record: MismodellingRecord) -> str:
    return (
        f"{number(record['recorded'])} recorded events are visible where the simulation predicts "
        f"{number(record['simulated'])}, so expected yields and significances are off. Check the "
        "weights and the luminosity, and look for a missing background."
    )


def mismodelling_warning(record: MismodellingRecord) -> str:
    features, score = record["features"], record["score"]
    differing = [name for name, comparison in features.items() if comparison["differs"]]
    differing.sort(key=lambda name: -features[name]["distance"])
    places = [listing(differing)] if differing else []
    if score and score["differs"]:
        places.append(f"the score of {record['method']!r}")
    places = places or ["a combination of features"]
    advice = (
        "Correct or reweight the simulation, or take those features out, as select: "
        "{mismodelled: exclude} does"
        if differing
        else "No one feature is to blame, so look at their correlations or for a missing process"
    )
    return (
        f"Recorded events differ from the simulation in {' and in '.join(places)}. {advice}: "
        "efficiencies from simulation may not hold for recorded events."
    )
