"""Whether a cut on the score changes the background's shape in a spectator."""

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

_EFFICIENCIES = (0.5, 0.1, 0.01)
_MOST_BINS = 10
_PASSING = 10  # effective events that a bin should expect past the cut
_FALSE_ALARMS, _DOUBT = 1e-3, 0.01
_NOTICEABLE = 0.05  # the share of the passing background that has moved to other bins
# A decorrelation adds the fluctuations of the events that it was fitted on.
_MAP_VARIANCE = 2.0


def check_sculpting(run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.events
    names = events.shown_spectators
    if not names or not run.task.can_decorrelate(events):
        return findings
    results: dict[str, dict[str, SculptingRecord]] = {name: {} for name in names}
    for method in run.methods:
        signal, score, weight = run.against_background(method)
        for name in names:
            rows = ~signal & np.isfinite(events.spectators[name])
            cluster = select(events.cluster, rows)
            levels = flatness(events.spectators[name][rows], score[rows], weight[rows], cluster)
            allowance = _MAP_VARIANCE if run.methods[method].decorrelated_in == name else 1.0
            sculpted = any(_sculpted(level, allowance) for level in levels)
            results[name][method] = {"levels": levels, "sculpted": sculpted}
    findings.results["sculpting"] = results
    for name, methods in results.items():
        if any(record["sculpted"] for record in methods.values()):
            decorrelated = [m for m in methods if run.methods[m].decorrelated_in == name]
            findings.warn("sculpting", sculpting_warning(name, methods, run.leading, decorrelated))
    flat = [name for name, methods in results.items() if is_flat(methods[run.leading])]
    if flat:
        findings.sentences.append(
            f"Cuts on {run.leading} keep the background's shape in {listing(flat)}."
        )
    return findings


def flatness(
    spectator: Float64, score: Float64, weight: Float64, cluster: Int64 | None = None
) -> list[SculptingLevel]:
    """The background's efficiency along the spectator, at each cut that has enough events."""
    if not weight.sum() > 0:
        return []
    size = effective_size(weight, event_id=cluster)
    thresholds = -quantiles(-score, weight, _EFFICIENCIES)
    levels = []
    for efficiency, threshold in zip(_EFFICIENCIES, thresholds, strict=True):
        edges = equal_edges(spectator, weight, min(int(size * efficiency / _PASSING), _MOST_BINS))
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
    unlikely = chdtrc(level["dof"], level["chi2"] / allowance) < _FALSE_ALARMS / len(_EFFICIENCIES)
    return bool(unlikely and level["moved"] >= _NOTICEABLE)


def is_flat(record: SculptingRecord) -> bool:
    """False also where a distortion is likely, but not sure enough for a warning."""
    doubtful = (
        level["pvalue"] < _DOUBT and level["moved"] >= _NOTICEABLE for level in record["levels"]
    )
    return bool(record["levels"]) and not record["sculpted"] and not any(doubtful)


def sculpting_warning(
    spectator: str, methods: dict[str, SculptingRecord], leading: str, decorrelated: list[str]
) -> str:
    sculpting = [name for name, record in methods.items() if record["sculpted"]]
    example = leading if leading in sculpting else sculpting[0]
    level = min(methods[example]["levels"], key=lambda level: level["pvalue"])
    low, high = np.nanmin(level["efficiencies"]), np.nanmax(level["efficiencies"])
    if flat := [name for name, record in methods.items() if is_flat(record)]:
        advice = f"use {listing(flat)}, where the efficiency is flat."
    elif example in decorrelated:
        advice = "supply more background or use a finer score: decorrelate could not flatten this."
    else:
        advice = f"add decorrelate: {spectator} to the method."
    return (
        f"Cuts on {listing(sculpting)} distort the background's shape in {spectator!r}: where "
        f"{example!r} passes {percent(level['efficiency'])} overall, it passes from "
        f"{percent(max(low, 0.0))} to {percent(high)} along it. If you fit that spectrum, {advice}"
    )
