"""Whether a cut on the score changes the background's shape in a spectator."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.verdict.signal import against_background, has_signal
from mvakit.arrays import Bool, Float64
from mvakit.errors import listing
from mvakit.report.wording import percent
from mvakit.stats.weighted import bin_index, effective_size, equal_edges, quantiles

_EFFICIENCIES = (0.5, 0.1, 0.01)
_MOST_BINS = 10
_PASSING = 10  # effective events that a bin should expect past the cut
_FALSE_ALARMS = 1e-3
_NOTICEABLE = 0.05  # the share of the passing background that has moved to other bins
_MAP_VARIANCE = 2.0  # a decorrelation brings the fluctuations of the events that it was fitted on


def check_sculpting(outcome: Outcome) -> Findings:
    findings, events = Findings(), outcome.events
    names = [name for name in events.spectators if name not in outcome.settings.cut.regions]
    unlabelled = outcome.settings.task == "anomaly" and not events.classes
    if not names or (not has_signal(outcome) and not unlabelled):
        return findings
    results: dict[str, dict[str, Any]] = {name: {} for name in names}
    for method in outcome.methods:
        signal, score, weight = against_background(outcome, method)
        for name in names:
            rows = ~signal & np.isfinite(events.spectators[name])
            levels = flatness(events.spectators[name][rows], score[rows], weight[rows])
            allowance = _MAP_VARIANCE if outcome.methods[method].decorrelated_in == name else 1.0
            sculpted = any(_sculpted(level, allowance) for level in levels)
            results[name][method] = {"levels": levels, "sculpted": sculpted}
    findings.results["sculpting"] = results
    for name, methods in results.items():
        if any(figures["sculpted"] for figures in methods.values()):
            findings.warn("sculpting", _warning(outcome, name, methods))
    flat = [name for name, methods in results.items() if _is_flat(methods[outcome.leading])]
    if flat:
        findings.sentences.append(
            f"Cuts on {outcome.leading} keep the background's shape in {listing(flat)}."
        )
    return findings


def flatness(spectator: Float64, score: Float64, weight: Float64) -> list[dict[str, Any]]:
    """The background's efficiency along the spectator, at each cut that has enough events."""
    if not weight.sum() > 0:
        return []
    size = effective_size(weight)
    thresholds = -quantiles(-score, weight, _EFFICIENCIES)
    levels = []
    for efficiency, threshold in zip(_EFFICIENCIES, thresholds, strict=True):
        edges = equal_edges(spectator, weight, min(int(size * efficiency / _PASSING), _MOST_BINS))
        if level := _level(spectator, score >= threshold, weight, edges):
            levels.append({"target": efficiency, "threshold": threshold, **level})
    return levels


def _level(spectator: Float64, passes: Bool, weight: Float64, edges: Float64) -> dict[str, Any]:
    if len(edges) < 3:
        return {}
    index, share = bin_index(spectator, edges), weight / weight.sum()
    mean = share[passes].sum()
    residuals = np.square(share * (passes - mean))
    total, passing, squares, own = (
        np.bincount(index, terms, len(edges) - 1)
        for terms in (share, share * passes, share**2, residuals)
    )
    filled = total > 0
    if filled.sum() < 2 or not 1e-9 < mean < 1 - 1e-9:
        return {}
    # A bin that happens to lack large passing weights must not claim a small error.
    variance = np.maximum(own, squares * residuals.sum() / squares.sum())
    excess = passing - mean * total
    chi2, dof = (excess[filled] ** 2 / variance[filled]).sum(), int(filled.sum()) - 1
    total = np.where(filled, total, np.nan)
    return {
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


def _sculpted(level: dict[str, Any], allowance: float) -> bool:
    unlikely = chdtrc(level["dof"], level["chi2"] / allowance) < _FALSE_ALARMS / len(_EFFICIENCIES)
    return bool(unlikely and level["moved"] >= _NOTICEABLE)


def _is_flat(figures: dict[str, Any]) -> bool:
    return bool(figures["levels"]) and not figures["sculpted"]


def _warning(outcome: Outcome, spectator: str, methods: dict[str, Any]) -> str:
    guilty = [name for name, figures in methods.items() if figures["sculpted"]]
    example = outcome.leading if outcome.leading in guilty else guilty[0]
    level = min(methods[example]["levels"], key=lambda level: level["pvalue"])
    low, high = np.nanmin(level["efficiencies"]), np.nanmax(level["efficiencies"])
    if flat := [name for name, figures in methods.items() if _is_flat(figures)]:
        advice = f"use {listing(flat)}, where the efficiency is flat."
    elif outcome.methods[example].decorrelated_in == spectator:
        advice = "supply more background or use a finer score: decorrelate could not flatten this."
    else:
        advice = f"add decorrelate: {spectator} to the method."
    return (
        f"Cuts on {listing(guilty)} distort the background's shape in {spectator!r}: where "
        f"{example!r} passes {percent(level['efficiency'])} overall, it passes from "
        f"{percent(max(low, 0.0))} to {percent(high)} along it. If you fit that spectrum, {advice}"
    )
