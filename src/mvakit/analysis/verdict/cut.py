"""The cut of each method, and for the leading one what lies on either side of it."""

from dataclasses import asdict, replace
from decimal import ROUND_FLOOR, Context
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.verdict.cut_wording import describe, describe_bins
from mvakit.analysis.verdict.few_events import shortage, too_few_past_cut
from mvakit.analysis.verdict.settings import CutSettings
from mvakit.analysis.verdict.signal import against_background, has_signal, visible
from mvakit.arrays import Array, Float64, Int64
from mvakit.folds import uniform
from mvakit.stats.cut import (
    PARTS,
    Cut,
    TooFewEvents,
    choose_cut,
    effective_background,
    significance_error,
    yields_past,
)
from mvakit.stats.inputs import Scored
from mvakit.stats.weighted import equal_edges, quantiles

_SCAN_POINTS = 80
_DEFAULT_BINS = 5
_PART_SEED = 1 << 33  # unlike any that splits events for training


class _Counted(NamedTuple):
    """The events on which a cut is chosen. Rows of one id share a part."""

    events: Scored
    part: Int64
    spectator: Float64

    def take(self, rows: Array) -> "_Counted":
        return _Counted(self.events.take(rows), self.part[rows], self.spectator[rows])


def choose_cuts(outcome: Outcome) -> Findings:
    findings, settings, leading = Findings(), outcome.settings.cut, outcome.leading
    if not has_signal(outcome):
        if settings != CutSettings():
            findings.sentences.append(
                "No cut was chosen: that needs two classes, or one that the key signal names."
            )
        return findings
    for name in outcome.methods:
        counted = _counted(outcome, name)
        cut = _choose(counted, settings)
        figures = ("threshold", "significance", "error")
        findings.methods[name] = {"cut": cut and {key: getattr(cut, key) for key in figures}}
        if name == leading:
            findings.add(_in_full(outcome, counted, cut))
    return findings


def _counted(outcome: Outcome, method: str) -> _Counted:
    settings, source = outcome.settings.cut, outcome.events
    rows: Any = slice(None)
    events = against_background(outcome, method)
    scores = outcome.methods[method].recorded_scores
    if settings.regions and outcome.recorded is not None and scores is not None:
        source, shown = outcome.recorded, visible(outcome)[0]
        inside = (np.nan_to_num(source.spectators[region]) != 0 for region in settings.regions)
        on, off = (np.flatnonzero(shown & region) for region in inside)
        rows = np.concatenate([on, off])
        score = scores[rows]
        events = Scored(np.arange(len(rows)) < len(on), score, source.weight[rows])
    ids = source.event_id[rows]
    part = (uniform(ids, outcome.settings.seed + _PART_SEED) * PARTS).astype(np.int64)
    if len(ids) and np.bincount(part).max() > len(ids) / 4:  # the ids only name the folds
        part = np.random.default_rng(outcome.settings.seed).permutation(len(ids)) % PARTS
    spectator = source.spectators[settings.spectator][rows] if settings.spectator else events.score
    return _Counted(events, part, spectator)


def _choose(counted: _Counted, settings: CutSettings) -> Cut | None:
    signal, score, weight = counted.events
    if not (weight[signal].sum() > 0 and weight[~signal].sum() > 0):
        return None
    try:
        cut = choose_cut(counted.events, counted.part, settings.figure(), settings.min_background)
    except TooFewEvents:
        return None
    return replace(cut, threshold=_shortest(cut.threshold, score))


def _shortest(threshold: float, score: Float64) -> float:
    """As few digits as keep the same events, so that the printed cut is the cut."""
    failing = score[score < threshold].max(initial=-np.inf)
    rounded = (Context(n, ROUND_FLOOR).create_decimal(repr(threshold)) for n in range(3, 18))
    return next(value for value in map(float, rounded) if value > failing)


def _in_full(outcome: Outcome, counted: _Counted, cut: Cut | None) -> Findings:
    findings, settings = Findings(), outcome.settings.cut
    signal, score, weight = counted.events
    subject = "The off region" if settings.regions else "The background"
    if cut is None:
        empty = "the on region" if settings.regions else "the signal"
        findings.warn(
            "few_events",
            f"{subject} {shortage(weight[~signal])}, and no cut keeps {settings.min_background:g} "
            "effective events of it, so none is quoted. Supply more, or lower min_background."
            if weight[signal].sum() > 0
            else f"No cut is quoted, for {empty} holds no events. Check its expression.",
        )
        return findings
    for name, rows in (
        (subject, ~signal),
        ("The on region" if settings.regions else "The signal", signal),
    ):
        if too_few_past_cut(past := weight[rows & (score >= cut.threshold)]):
            findings.warn(
                "few_events",
                f"{name} past the cut {shortage(past)}, so its yield is poorly known. Supply more "
                "events there, or cut more loosely by raising the cut's min_background.",
            )
    results = {
        "method": outcome.leading,
        **settings.model_dump(),
        **asdict(cut),
        "purity": _purity(cut.signal, cut.background, settings),
        "totals": {"signal": weight[signal].sum(), "background": weight[~signal].sum()},
        "without_cut": settings.figure().significance(weight[signal].sum(), weight[~signal].sum()),
        "scaled": any(s.weight or s.total or s.cross_section for s in outcome.settings.simulated),
        "scan": _scan(counted.events, settings, cut.threshold),
    }
    findings.sentences.append(describe(results))
    if settings.spectator:
        results["binned"] = _binned(counted, settings)
        findings.sentences.append(describe_bins(results))
    findings.results["cut"] = results
    return findings


def _purity(s: Any, b: Any, settings: CutSettings) -> Any:
    """Of the on region, that is its excess over what the off region predicts."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if settings.regions:
            return 1 - np.divide(b, s) * (settings.alpha or 0.0)
        return np.divide(s, s + b)


def _scan(events: Scored, settings: CutSettings, chosen: float) -> dict[str, Any]:
    """Figures against the threshold, as a plain scan sees them."""
    shares, merit = np.linspace(0, 1, _SCAN_POINTS // 2), settings.figure()
    classes = events.signal, ~events.signal
    grids = [quantiles(events.score[rows], np.abs(events.weight[rows]), shares) for rows in classes]
    even = np.linspace(events.score.min(), events.score.max(), _SCAN_POINTS)
    thresholds = np.unique(np.concatenate([*grids, even, [chosen]]))[::-1]
    yields = yields_past(events, thresholds)[0][:, ::-1]
    s, _, b, _ = yields
    return {
        "threshold": thresholds[::-1],
        "signal": s,
        "background": b,
        "purity": _purity(s, b, settings),
        "significance": merit.significance(s, b),
        "error": significance_error(yields, merit),
        "allowed": effective_background(yields) >= settings.min_background * (1 - 1e-9),
    }


def _binned(counted: _Counted, settings: CutSettings) -> dict[str, Any]:
    """A cut in each bin of the spectator. The last bin holds its upper edge too."""
    signal, _, weight = counted.events
    values = counted.spectator
    edges = settings.edges or _default_edges(values, np.abs(weight) * signal)
    bins: list[dict[str, Any]] = []
    covered = np.zeros(len(values), bool)
    for low, high in pairwise(edges):
        rows = (values >= low) & ((values <= high) if high == edges[-1] else (values < high))
        cut = _choose(counted.take(rows), settings)
        covered |= rows
        bins.append({"low": low, "high": high, "cut": cut and asdict(cut)})
    return {
        "bins": bins,
        **_combined([entry["cut"] for entry in bins if entry["cut"]], bool(settings.regions)),
        "signal_outside": weight[signal & ~covered].sum() / weight[signal].sum(),
    }


def _combined(cuts: list[dict[str, Any]], observed: bool) -> dict[str, float]:
    """Expected significances add in quadrature, each being its own weight in a weighted sum.

    That would add up the fluctuations of observed ones, which are weighted as their counts are.
    """
    keys = "background", "significance", "error"
    b, z, error = (np.array([cut[key] for cut in cuts]) for key in keys)
    weights = np.sqrt(np.maximum(b, 0)) if observed else np.maximum(z, 0)
    if not (used := np.isfinite(z) & (weights > 0)).any():
        return {"significance": np.nan, "error": np.nan}
    weights = weights[used] / np.linalg.norm(weights[used])
    return {
        "significance": weights @ z[used],
        "error": float(np.linalg.norm(weights * error[used])),
    }


def _default_edges(values: Float64, signal_weight: Float64) -> list[float]:
    finite = np.isfinite(values)
    if not signal_weight[finite].any():
        return []
    return equal_edges(values[finite], signal_weight[finite], _DEFAULT_BINS).tolist()
