"""The cut of each method, and for the leading one what lies on either side of it."""

from dataclasses import asdict, replace
from decimal import ROUND_FLOOR, Context
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from mvakit.analysis.checks.few_events import shortage, too_few_past_cut
from mvakit.analysis.config.sample_names import listed_name
from mvakit.analysis.cut.nuisances import BackgroundShifts, parts_of
from mvakit.analysis.cut.regions import (
    Regions,
    check_regions,
    find_regions,
    theta2_histogram,
    training_regions,
)
from mvakit.analysis.cut.samples import more_events_needed, sample_yields
from mvakit.analysis.cut.sensitivity import choose_for_sensitivity
from mvakit.analysis.cut.sentences import (
    binned_cut_sentence,
    cut_sentence,
    negative_yield_warning,
    purity_warning,
    samples_sentence,
)
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.cut.telescope import SensitivityKeys
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64
from mvakit.model.contents import StoredCuts
from mvakit.records.cut import (
    BinnedCut,
    CutBin,
    CutRecord,
    CutScan,
    CutSettingsRecord,
    CutSummary,
    CutYields,
)
from mvakit.stats.cut import (
    Cut,
    CutChoice,
    CutEvents,
    Merit,
    TooFewEvents,
    as_quoted,
    choose_cut,
    combine_bins,
    heaviest_weight,
    is_allowed,
    significance_error,
    yields_past,
)
from mvakit.stats.events import per_event, select
from mvakit.stats.inputs import Scored
from mvakit.stats.on_off import combined_significance, find_peak
from mvakit.stats.weighted import Estimate, equal_edges, quantiles

_SCAN_POINTS = 80
_DEFAULT_BINS = 5


class MethodCut(NamedTuple):
    events: CutEvents
    spectator: Float64  # each row's value of the spectator that bins the cut
    choice: CutChoice | None


def choose_cuts(settings: CutSettings, run: TrainedAnalysis) -> Findings:
    findings = Findings()
    # Each point gets its own cut; one for the sum of all signals would mislead.
    if run.points or not settings.wanted:
        return findings
    if not run.has_signal:
        if settings != CutSettings() and run.signal is None:  # or else the fit chooses it
            findings.sentences.append(
                "No cut was chosen: that needs two classes, or one that signal or fit.signal names."
            )
        return findings
    if settings.merit == "sensitivity":
        return choose_for_sensitivity(settings, run)
    return describe_cuts(settings, run, method_cuts(settings, run))


def method_cuts(settings: CutSettings, run: TrainedAnalysis) -> dict[str, MethodCut]:
    cuts = {}
    for name in run.methods:
        events, spectator = _cut_events(settings, run, name)
        cuts[name] = MethodCut(events, spectator, _choose(events, settings, run.seed))
    return cuts


def describe_cuts(
    settings: CutSettings, run: TrainedAnalysis, cuts: dict[str, MethodCut]
) -> Findings:
    findings, misled = Findings(), list[str]()
    if settings.observed:
        findings, misled = check_regions(settings, run, _regions(settings, run))
    for name, (events, spectator, choice) in cuts.items():
        binned = None
        if choice and settings.spectator:
            binned = _binned(events, spectator, settings, choice, run.seed)
            if any(entry["cut"] for entry in binned["bins"]):
                findings.cuts[name] = _stored(binned, settings, choice.cut.threshold)
        if choice and name in misled:
            choice = choice._replace(cut=replace(choice.cut, significance=np.nan))
            if binned:
                _remove_significances(binned)
        findings.methods[name] = {"cut": _summary(choice.cut) if choice else None}
        if name == run.leading:
            findings.add(_describe_cut(settings, run, events, choice, binned))
    return findings


def _remove_significances(binned: BinnedCut) -> None:
    binned["significance"] = np.nan
    for entry in binned["bins"]:
        if entry["cut"]:
            entry["cut"]["significance"] = np.nan


def _stored(binned: BinnedCut, settings: CutSettings, overall: float) -> StoredCuts:
    """As they were counted: observed events in a bin without a cut get the `overall` one."""
    bins, otherwise = binned["bins"], overall if settings.observed else None
    return StoredCuts(
        str(settings.spectator),
        (bins[0]["low"], *(entry["high"] for entry in bins)),
        tuple(entry["cut"]["threshold"] if entry["cut"] else otherwise for entry in bins),
    )


def _summary(cut: Cut) -> CutSummary:
    return {"threshold": cut.threshold, "significance": cut.significance, "error": cut.error}


def _yields(cut: Cut) -> CutYields:
    return cast(CutYields, asdict(cut))


def _regions(settings: CutSettings, run: TrainedAnalysis) -> Regions:
    assert run.recorded is not None
    return find_regions(run.recorded, settings, run.recorded.weight != 0)


def _cut_events(
    settings: CutSettings, run: TrainedAnalysis, method: str
) -> tuple[CutEvents, Float64]:
    """The rows on which the cut is chosen, and their values of the spectator that bins it."""
    source = run.events
    rows: Any = slice(None)
    events, cluster = run.against_background(method), source.cluster
    theta2 = learned = position = None
    scores = run.methods[method].recorded_scores
    if settings.observed and run.recorded is not None and scores is not None:
        source, (rows, position, theta2) = run.recorded, _regions(settings, run)
        events = Scored(position == 0, scores[rows], source.weight[rows])
        cluster = select(source.cluster, rows)
        if cluster is None and len(np.unique(rows)) < len(rows):  # the regions overlap
            cluster = rows
        if not run.simulated:  # so the methods have learned from these regions
            learned = np.logical_or(*training_regions(source, settings))[rows]
    part = parts_of(source, run.seed)[rows]
    spectator = source.spectators[settings.spectator][rows] if settings.spectator else events.score
    sample = source.sample[rows].astype(np.int64)
    if source is run.events:  # the parts of a background from data are one sample
        names = _sample_names(run)
        sample = np.array(list(map(names.index, names)))[sample]
    found = CutEvents(events, part, sample, cluster, theta2, learned, position)
    if run.systematics and settings.figure_of_merit().has_nuisances:
        found = replace(found, shifts=BackgroundShifts(run, method))
    return found, spectator


def _sample_names(run: TrainedAnalysis) -> tuple[str, ...]:
    return tuple(listed_name(name, keys) for name, keys in run.sample_keys.items())


def _choose(
    events: CutEvents, settings: CutSettings, seed: int, n_bins: int = 1
) -> CutChoice | None:
    signal, score, weight = events.scored
    if not (weight[signal].sum() > 0 and weight[~signal].sum() > 0):
        return None
    try:
        merit = settings.figure_of_merit()
        choice = choose_cut(
            events, merit, settings.min_background, seed, n_bins, settings.is_steady
        )
    except TooFewEvents:
        return None
    threshold = _with_fewest_digits(choice.cut.threshold, score)
    return choice._replace(cut=replace(choice.cut, threshold=threshold))


def _with_fewest_digits(threshold: float, score: Float64) -> float:
    """As few digits as keep the same events, so that the printed cut is the cut."""
    failing = score[score < threshold].max(initial=-np.inf)
    rounded = (Context(n, ROUND_FLOOR).create_decimal(repr(threshold)) for n in range(3, 18))
    return next(value for value in map(float, rounded) if value > failing)


def _describe_cut(
    settings: CutSettings,
    run: TrainedAnalysis,
    events: CutEvents,
    choice: CutChoice | None,
    binned: BinnedCut | None,
) -> Findings:
    findings = Findings()
    theta2_cut = settings.theta2_cut
    if choice and choice.peak and events.theta2 is not None:
        theta2_cut = choice.peak.theta2_cut
        events = events.within(theta2_cut)
    signal, score, weight = events.scored
    subject = "The off region" if settings.observed else "The background"

    def event_weights(rows: Any) -> Float64:
        return per_event(weight[rows], select(events.cluster, rows))

    if choice is None:
        empty = "the on region" if settings.observed else "the signal"
        findings.warn(
            "few_events",
            f"{subject} {shortage(event_weights(~signal), settings.min_background)}, and no cut "
            f"keeps {settings.min_background:g} effective events of it, so none is quoted. Supply "
            "more, or lower min_background."
            if weight[signal].sum() > 0
            else f"No cut is quoted, for {empty} holds no events. Check its expression.",
        )
        return findings
    cut = choice.cut
    for name, rows in (
        (subject, ~signal),
        ("The on region" if settings.observed else "The signal", signal),
    ):
        if too_few_past_cut(past := event_weights(rows & (score >= cut.threshold))):
            findings.warn(
                "few_events",
                f"{name} past the cut {shortage(past)}, so its yield is poorly known. Supply more "
                "events there, or cut more loosely by raising the cut's min_background.",
            )
    unscaled = [
        name
        for name, sample in zip(run.events.samples, run.simulated, strict=False)
        if not sample.is_scaled
    ]
    results: CutRecord = {
        "method": run.leading,
        **cast(
            CutSettingsRecord,
            settings.model_dump(exclude={"purity", *SensitivityKeys.model_fields}),
        ),
        "theta2_cut": theta2_cut,
        "target_purity": settings.purity,
        **_yields(cut),
        "purity": _purity(cut.signal, cut.background, settings),
        "totals": {"signal": weight[signal].sum(), "background": weight[~signal].sum()},
        "without_cut": _without_cut(events, settings.figure_of_merit()),
        "scaled": any(sample.is_scaled for sample in run.simulated),
        "unscaled": unscaled,
        "samples": [],
        "more_events": {},
        "scan": _scan(events, settings, cut.threshold),
    }
    if settings.purity and results["purity"] < settings.purity:
        findings.warn("purity", purity_warning(results))
    if settings.observed:
        alpha, scores = settings.exposure_ratio, run.methods[run.leading].recorded_scores
        results["excess"] = cut.signal - alpha * cut.background
        results["excess_error"] = float(np.hypot(cut.signal_error, alpha * cut.background_error))
        if theta2_cut and scores is not None:
            passing = scores >= cut.threshold
            results["theta2_histogram"] = theta2_histogram(settings, run, passing, theta2_cut)
    else:
        results["samples"] = sample_yields(events, _sample_names(run), cut)
        if choice.tighter is not None:
            results["more_events"] = more_events_needed(
                events, _sample_names(run), choice.tighter, settings.min_background
            )
    findings.sentences += filter(None, [cut_sentence(results), samples_sentence(results)])
    for sample in results["samples"]:
        if sample["passing"] < 0:
            findings.warn("few_events", negative_yield_warning(sample))
    if binned:
        results["binned"] = binned
        findings.sentences += filter(None, [binned_cut_sentence(results)])
    findings.results["cut"] = results
    return findings


def _without_cut(events: CutEvents, merit: Merit) -> float:
    signal, _, weight = events.scored
    s, b = weight[signal].sum(), weight[~signal].sum()
    shifts = events.shifts(np.array([-np.inf])).sum(axis=0)
    return float(merit.significance(s, b, np.linalg.norm(shifts) / b))


def _purity(s: Any, b: Any, settings: CutSettings) -> Any:
    """Of the on region, that is its excess over what the off region predicts."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if settings.observed:
            return 1 - np.divide(b, s) * (settings.alpha or 0.0)
        return np.divide(s, s + b)


def _scan(cut_events: CutEvents, settings: CutSettings, chosen: float) -> CutScan:
    """Yields and significance against the threshold, not corrected for choosing the best."""
    shares, merit = np.linspace(0, 1, _SCAN_POINTS // 2), settings.figure_of_merit()
    events, heaviest = cut_events.scored, heaviest_weight(cut_events, merit)
    classes = events.signal, ~events.signal
    grids = [quantiles(events.score[rows], np.abs(events.weight[rows]), shares) for rows in classes]
    even = np.linspace(events.score.min(), events.score.max(), _SCAN_POINTS)
    thresholds = np.unique(np.concatenate([*grids, even, [chosen]]))[::-1]
    yields = yields_past(cut_events, thresholds).sum(axis=0)[:, ::-1]
    shifts = cut_events.shifts(thresholds).sum(axis=0)[:, ::-1]
    s, b, padded = yields[0], yields[2], as_quoted(yields, shifts, heaviest)
    return {
        "threshold": thresholds[::-1],
        "signal": s,
        "background": b,
        "purity": _purity(s, b, settings),
        "significance": merit.significance(*padded[::2]),
        "error": significance_error(padded, merit),
        "allowed": is_allowed(yields, heaviest, settings.min_background),
    }


def _binned(
    events: CutEvents, values: Float64, settings: CutSettings, overall: CutChoice, seed: int
) -> BinnedCut:
    """A cut in each bin of the spectator's `values`. The last bin holds its upper edge too."""
    signal, _, weight = events.scored
    merit = settings.figure_of_merit()
    edges = settings.edges or _default_edges(values, np.abs(weight) * signal)
    bins: list[CutBin] = []
    choices: list[CutChoice] = []
    covered, without_cut = np.zeros((2, len(values)), bool)
    for low, high in pairwise(edges):
        limit = np.nextafter(high, np.inf) if high == edges[-1] else high
        rows = (low <= values) & (values < limit)
        covered |= rows
        inside, n_sharing = events.take(rows), len(edges) - 1 if merit.background_uncertainty else 1
        if isinstance(events.shifts, BackgroundShifts):
            counts = partial(_in_bin, str(settings.spectator), low, limit)
            inside, n_sharing = (
                replace(inside, shifts=replace(events.shifts, counts=counts)),
                len(edges) - 1,
            )
        if choice := _choose(inside, settings, seed + 1 + len(bins), n_sharing):
            choices.append(choice)
        else:
            without_cut |= rows
        bins.append({"low": low, "high": high, "cut": _yields(choice.cut) if choice else None})
        if choice and choice.peak and events.theta2 is not None:
            bins[-1]["theta2_cut"] = choice.peak.theta2_cut
    if merit.observed:
        combined, plain = _of_summed_counts(choices, events.take(without_cut), overall, merit, seed)
    else:
        combined, plain = combine_bins(choices, merit)
    return {
        "bins": bins,
        "significance": combined.value,
        "error": combined.error,
        "plain_significance": plain,
        "signal_outside": weight[signal & ~covered].sum() / weight[signal].sum(),
    }


def _in_bin(spectator: str, low: float, high: float, events: Dataset) -> Bool:
    return (low <= events.spectators[spectator]) & (events.spectators[spectator] < high)


def _of_summed_counts(
    choices: list[CutChoice], rest: CutEvents, overall: CutChoice, merit: Merit, seed: int
) -> tuple[Estimate, float]:
    """The corrected and the plain significance of the observed counts in all bins together.

    Adding in quadrature would add up the bins' fluctuations. The `rest`, in bins with too few
    events for a cut of their own, gets the `overall` cuts.
    """
    if not choices:
        return Estimate(np.nan, np.nan), np.nan
    assert overall.peak and merit.alpha
    cuts, peaks = [choice.cut for choice in choices], [choice.peak for choice in choices]
    counts = np.sum(
        [[c.signal, c.signal_error**2, c.background, c.background_error**2] for c in cuts], axis=0
    )
    rest, threshold = rest.within(overall.peak.theta2_cut), overall.cut.threshold
    if len(rest.part):
        counts += yields_past(rest, np.array([threshold])).sum(axis=0)[:4, 0]
        peaks.append(find_peak(rest.region_rows, merit.alpha, 0, seed, threshold))
    plain = float(merit.significance(*counts[::2]))
    corrected = min(combined_significance([peak for peak in peaks if peak]), plain)
    return Estimate(corrected, float(significance_error(np.append(counts, 0), merit))), plain


def _default_edges(values: Float64, signal_weight: Float64) -> list[float]:
    finite = np.isfinite(values)
    if not signal_weight[finite].any():
        return []
    return equal_edges(values[finite], signal_weight[finite], _DEFAULT_BINS).tolist()
