"""Whether a cut on the score changes the shape of the background or the signal in a spectator."""

import numpy as np
from scipy.special import chdtrc

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Float64, Int64
from mvakit.errors import listing
from mvakit.records.sculpting import SculptingLevel, SculptingRecord
from mvakit.report.wording import percent
from mvakit.stats.events import binned_variance, select
from mvakit.stats.weighted import bin_index, effective_size, equal_edges, quantiles

_CLASSES = "background", "signal"
_EFFICIENCIES = (0.5, 0.1, 0.01), (0.8, 0.5, 0.2)  # of each class
_MOST_BINS = 10
_PASSING = 10  # effective events that a bin should expect past the cut
_FALSE_ALARMS, _DOUBT = 1e-3, 0.01
_NOTICEABLE = 0.05  # the share of the passing events that has moved to other bins
# A decorrelation adds the fluctuations of the events that it was fitted on.
_MAP_VARIANCE = 2.0


def check_sculpting(run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.events
    names = events.shown_spectators
    if not names or not run.task.can_decorrelate(events):
        return findings
    findings.results["sculpting"] = _check_class(run, 0, findings)
    if run.has_signal and not run.parameter_points:
        findings.results["signal_sculpting"] = _check_class(run, 1, findings)
    return findings


def _check_class(
    run: TrainedAnalysis, label: int, findings: Findings
) -> dict[str, dict[str, SculptingRecord]]:
    events = run.events
    results: dict[str, dict[str, SculptingRecord]] = {name: {} for name in events.shown_spectators}
    for method in run.methods:
        signal, score, weight = run.against_background(method)
        for name in results:
            rows = (signal == label) & np.isfinite(events.spectators[name])
            values, cluster = events.spectators[name][rows], select(events.cluster, rows)
            levels = flatness(values, score[rows], weight[rows], cluster, _EFFICIENCIES[label])
            allowance = _MAP_VARIANCE if name in run.methods[method].decorrelated_in(label) else 1.0
            sculpted = any(_sculpted(level, allowance) for level in levels)
            results[name][method] = {"levels": levels, "sculpted": sculpted}
    for name, methods in results.items():
        if any(record["sculpted"] for record in methods.values()):
            findings.warn("sculpting", _warning(run, label, name, methods))
    if flat := [name for name, methods in results.items() if is_flat(methods[run.leading])]:
        findings.sentences.append(
            f"Cuts on {run.leading} keep the {_CLASSES[label]}'s shape in {listing(flat)}."
        )
    return results


def flatness(
    spectator: Float64,
    score: Float64,
    weight: Float64,
    cluster: Int64 | None = None,
    efficiencies: tuple[float, ...] = _EFFICIENCIES[0],
) -> list[SculptingLevel]:
    """One class's efficiency along the spectator, at each cut that has enough events."""
    if not weight.sum() > 0:
        return []
    size = effective_size(weight, event_id=cluster)
    thresholds = -quantiles(-score, weight, efficiencies)
    levels = []
    for efficiency, threshold in zip(efficiencies, thresholds, strict=True):
        expected = size * min(efficiency, 1 - efficiency)
        edges = equal_edges(spectator, weight, min(int(expected / _PASSING), _MOST_BINS))
        if level := _level(spectator, score, weight, cluster, edges, efficiency, threshold):
            levels.append(level)
    return levels


def _level(
    spectator: Float64,
    score: Float64,
    weight: Float64,
    cluster: Int64 | None,
    edges: Float64,
    target: float,
    threshold: float,
) -> SculptingLevel | None:
    if len(edges) < 3:
        return None
    passes = score >= threshold
    index, share = bin_index(spectator, edges), weight / weight.sum()
    mean = share[passes].sum()
    n_bins = len(edges) - 1
    total, passing = (np.bincount(index, terms, n_bins) for terms in (share, share * passes))
    squares, residuals = (
        binned_variance(index, terms, n_bins, cluster) for terms in (share, share * (passes - mean))
    )
    filled = total > 0
    if filled.sum() < 2 or not 1e-9 < mean < 1 - 1e-9:
        return None
    # A bin that happens to lack large passing weights must not claim a small error.
    variance = np.maximum(residuals, squares * residuals.sum() / squares.sum())
    excess = passing - mean * total
    chi2, dof = (excess[filled] ** 2 / variance[filled]).sum(), int(filled.sum()) - 1
    total = np.where(filled, total, np.nan)
    return {
        "target": target,
        "threshold": threshold,
        "efficiency": mean,
        "edges": edges,
        "medians": [
            np.median(spectator[index == k]) if f else np.nan for k, f in enumerate(filled)
        ],
        "efficiencies": passing / total,
        "errors": np.sqrt(variance) / total,
        "chi2": chi2,
        "dof": dof,
        "pvalue": chdtrc(dof, chi2),
        "moved": np.abs(excess).sum() / (2 * mean),
    }


def _sculpted(level: SculptingLevel, allowance: float) -> bool:
    unlikely = chdtrc(level["dof"], level["chi2"] / allowance) < _FALSE_ALARMS / len(
        _EFFICIENCIES[0]
    )
    return bool(unlikely and level["moved"] >= _NOTICEABLE)


def is_flat(record: SculptingRecord) -> bool:
    """False also where a distortion is likely, but not sure enough for a warning."""
    doubtful = (
        level["pvalue"] < _DOUBT and level["moved"] >= _NOTICEABLE for level in record["levels"]
    )
    return bool(record["levels"]) and not record["sculpted"] and not any(doubtful)


def _warning(
    run: TrainedAnalysis, label: int, spectator: str, methods: dict[str, SculptingRecord]
) -> str:
    sculpting = [name for name, record in methods.items() if record["sculpted"]]
    example = run.leading if run.leading in sculpting else sculpting[0]
    level = min(methods[example]["levels"], key=lambda level: level["pvalue"])
    low, high = np.nanmin(level["efficiencies"]), np.nanmax(level["efficiencies"])
    own, of_other = (
        spectator in run.methods[example].decorrelated_in(k) for k in (label, 1 - label)
    )
    if flat := [name for name, record in methods.items() if is_flat(record)]:
        advice = f"use {listing(flat)}, where the efficiency is flat."
    elif of_other:
        advice = "correct for it. The separation changes there, so only one class can be flat."
    elif own:
        advice = "supply more events or use a finer score: decorrelate could not flatten this."
    else:
        key = f"{{signal: {spectator}}}" if label else spectator
        advice = f"add decorrelate: {key} to the method."
    return (
        f"Cuts on {listing(sculpting)} distort the {_CLASSES[label]}'s shape in {spectator!r}: "
        f"where {example!r} passes {percent(level['efficiency'])} overall, it passes from "
        f"{percent(max(low, 0.0))} to {percent(high)} along it. If you fit that spectrum, {advice}"
    )
