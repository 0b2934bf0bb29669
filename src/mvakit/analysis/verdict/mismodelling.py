"""Where recorded events differ from simulation. Only events outside the blinded region count."""

from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.verdict.signal import blind_from, has_signal, visible
from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import listing
from mvakit.stats import ks_test
from mvakit.stats.weighted import distinct, effective_size, histogram, quantiles

_FALSE_ALARMS = 0.005  # a run, over all features
_NOTICEABLE = 0.01  # the gap between two distribution functions
_LEAST = 20  # effective events on each side
_BINS = 24


def check_modelling(outcome: Outcome) -> Findings:
    findings = Findings()
    if outcome.recorded is None:
        return findings
    shown, alike = visible(outcome)
    recorded, blinding = outcome.recorded.take(shown), _blinding(outcome)
    score, recorded_score = _scores(outcome, shown)
    rows, with_signal = _prediction(outcome, alike, score, recorded_score, recorded.weight)
    if not (_enough(recorded.weight) and _enough(outcome.events.weight[rows])):
        findings.sentences.append(
            f"Too few recorded events are visible to check the simulation. {blinding}".strip()
        )
        return findings
    simulated = outcome.events.take(rows)
    features = _features(outcome, simulated, recorded)
    results: dict[str, Any] = {
        "blinding": blinding,
        "with_signal": with_signal,
        "recorded": recorded.weight.sum(),
        "simulated": simulated.weight.sum(),
        "method": outcome.leading,
        "features": features,
        "score": None,
    }
    tests = list(features.values())
    if score is not None and recorded_score is not None:
        results["score"] = _compare(score[rows], simulated.weight, recorded_score, recorded.weight)
        tests.append(results["score"])
    for test in tests:
        test["differs"] = (
            test["pvalue"] < _FALSE_ALARMS / len(tests) and test["distance"] >= _NOTICEABLE
        )
    findings.results["mismodelling"] = results
    if any(test["differs"] for test in tests):
        findings.warn("mismodelling", _warning(results))
        findings.sentences += [blinding] if blinding else []
    else:
        agreement = "Recorded events agree with the simulation in shape, in every feature"
        findings.sentences.append(
            f"{agreement}{' and the score' * bool(results['score'])}. {blinding}".strip()
        )
    return findings


def _blinding(outcome: Outcome) -> str:
    blind = outcome.settings.blind
    if isinstance(blind, str):
        return f"Recorded events stay blind where {blind}."
    if not blind:
        return ""
    if not has_signal(outcome):
        return "Without a signal they are all blind; blind: EXPR or blind: false lifts that."
    return (
        f"Recorded events stay blind where {outcome.leading} ≥ {blind_from(outcome):.4g}, which "
        "holds the top half of the signal."
    )


def _scores(outcome: Outcome, shown: Bool) -> tuple[Float64 | None, Float64 | None]:
    """Those of all simulated and of the visible recorded events, where there is one an event."""
    method = outcome.methods[outcome.leading]
    if method.scores.ndim > 1 or method.recorded_scores is None:
        return None, None
    return method.scores, method.recorded_scores[shown]


def _prediction(
    outcome: Outcome, alike: Bool, score: Array | None, recorded: Array | None, weight: Float64
) -> tuple[Bool, bool]:
    """The simulated events to compare with: with the signal only if that fits the score better.

    The signal may not exist, and its yield is often arbitrary.
    """
    events = outcome.events
    if not has_signal(outcome):
        return alike, True
    choices = [(alike & (events.y == 0), False), (alike, True)]
    usable = _enough(weight) and all(_enough(events.weight[rows]) for rows, _ in choices)
    if not usable or score is None or recorded is None:
        return choices[0]
    tests = [ks_test(score[rows], recorded, events.weight[rows], weight) for rows, _ in choices]
    return choices[tests[1].statistic < tests[0].statistic]


def _enough(weight: Float64) -> bool:
    return weight.sum() > 0 and effective_size(weight) >= _LEAST


def _features(outcome: Outcome, simulated: Dataset, recorded: Dataset) -> dict[str, Any]:
    trained = {name for method in outcome.methods.values() for name in method.features}
    observed = recorded.scalars()
    return {
        name: _compare(values, simulated.weight, observed[name], recorded.weight)
        for name, values in simulated.scalars().items()
        if name in trained
    }


def _compare(a: Array, weight_a: Float64, b: Array, weight_b: Float64) -> dict[str, Any]:
    """The test and histograms of simulated `a` and recorded `b`. Missing counts as lowest."""
    lowest_a, lowest_b = (np.where(np.isnan(values), -np.inf, values) for values in (a, b))
    test = ks_test(lowest_a, lowest_b, weight_a, weight_b)
    edges = _edges(a, weight_a)
    scaled = weight_a * (weight_b.sum() / weight_a.sum())
    figures = {"distance": test.statistic, "pvalue": test.pvalue, "edges": edges}
    for name, values, weight in (("simulated", a, scaled), ("recorded", b, weight_b)):
        sums, variances = histogram(values, weight, edges)
        figures |= {name: sums, f"{name}_errors": np.sqrt(variances)}
    return figures


def _edges(values: Array, weight: Float64) -> Float64:
    finite = np.isfinite(values)
    if not finite.any():
        return np.array([0.0, 1.0])
    low, high = quantiles(values[finite], np.abs(weight[finite]), [0.002, 0.998])
    whole = not (distinct(values[finite])[0] % 1).any()
    if low == high or (whole and high - low <= _BINS):
        return low + np.arange(high - low + 2) - 0.5
    return np.linspace(low, high, _BINS + 1)


def _warning(results: dict[str, Any]) -> str:
    features, score = results["features"], results["score"]
    differing = sorted(
        (n for n in features if features[n]["differs"]), key=lambda n: -features[n]["distance"]
    )
    places = [listing(differing)] if differing else []
    if score and score["differs"]:
        places.append(f"the score of {results['method']!r}")
    advice = (
        "Correct or reweight the simulation, or take those features out"
        if differing
        else "No one feature is to blame, so look at their correlations or for a missing process"
    )
    return (
        f"Recorded events differ from the simulation in {' and in '.join(places)}. {advice}: "
        "efficiencies from simulation may not hold for recorded events."
    )
