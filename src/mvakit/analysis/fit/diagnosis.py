"""Warnings on what went into a fit."""

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.fit.bins import Bins
from mvakit.analysis.fit.channels import summed
from mvakit.analysis.fit.regions import Search
from mvakit.analysis.fit.templates import Templates
from mvakit.errors import listing
from mvakit.records.fit import Channel
from mvakit.report.wording import number, percent

_POORLY_KNOWN = 0.5  # the relative error of a bin's background
_NOTICEABLE = 0.02  # a share of the signal


def diagnose(search: Search, method: str, templates: list[Templates]) -> Findings:
    findings, bins = Findings(), [one.bins for one in templates]
    _check_categories(search, bins, findings)
    for one in templates:
        _check_merging(one.bins, one.channel, findings)
        _check_precision(one.channel, findings)
    _check_dropped_shapes(templates, findings)
    _note_signal_outside(search, method, [one for one in bins if one.search is search], findings)
    _note_missing_variables(search, findings)
    return findings


def _check_categories(search: Search, bins: list[Bins], findings: Findings) -> None:
    categories, filled = search.settings.categories, {one.category for one in bins}
    empty = [name for k, name in enumerate(search.categories) if k not in filled]
    if categories and empty:
        findings.warn(
            "fit",
            f"The fit leaves out the category {listing(empty)}, which holds no simulated "
            "background. Loosen it, or supply more events.",
        )
    named = search.settings.named
    for part in search.parts if named else ():
        inside = np.array([part.passes(keys.selection, part.nominal) for keys in named.values()])
        if (shared := inside.sum(axis=0) > 1).any():
            names = [name for name, rows in zip(named, inside, strict=True) if rows[shared].any()]
            findings.warn(
                "fit",
                f"{shared.sum():,} events pass more than one of the categories {listing(names)}. "
                "Each counts only in the first that it passes.",
            )


def _check_merging(bins: Bins, channel: Channel, findings: Findings) -> None:
    if bins.chosen_edges is not None and len(bins.edges) < len(bins.chosen_edges):
        dropped = ", ".join(map(number, np.setdiff1d(bins.chosen_edges, bins.edges)[:10]))
        findings.warn(
            "few_events",
            f"Bins of {_subject(channel)} without a positive background were merged with "
            f"their neighbours, which removed the edge(s) at {dropped}. Choose wider fit.edges, "
            "or supply more events.",
        )


def _check_precision(channel: Channel, findings: Findings) -> None:
    """Name the sample behind the least certain of the bins that hold signal."""
    samples, background = channel["samples"], summed(channel, False)
    signal = summed(channel, True)["yields"] * (not channel["control"])
    errors = np.sqrt(background["variances"])
    relative = errors / background["yields"] * (signal > _NOTICEABLE * signal.sum())
    if relative[worst := int(relative.argmax())] <= _POORLY_KNOWN:
        return
    backgrounds = [name for name, sample in samples.items() if not sample["signal"]]
    name = max(backgrounds, key=lambda name: samples[name]["variances"][worst])
    has_run_out = abs(samples[name]["yields"][worst]) < 1e-6 * errors[worst]
    findings.warn(
        "few_events",
        f"At {_place(channel, worst)} the histograms' background is "
        f"{number(background['yields'][worst], 3)} ± {number(errors[worst], 3)}, as the sample "
        f"{name!r} has {'run out' if has_run_out else 'few events'} there. A limit from such bins "
        "is unreliable. Supply more of it, or choose wider bins.",
    )


def _check_dropped_shapes(templates: list[Templates], findings: Findings) -> None:
    """A variation that is less precise than the data may hide a shape that the fit would feel."""
    hidden = (done for one in templates for done in one.smoothed if done.dropped and done.noise > 1)
    if names := dict.fromkeys(f"{done.systematic} on {done.process}" for done in hidden):
        findings.warn(
            "few_events",
            f"The shape of {listing(names)} is lost in its noise, and only the rate is fitted. As "
            "the data are more precise than that variation, a shape that matters may be missing, "
            "and the result too good. Supply more varied events, or vary the nominal ones.",
        )


def _note_signal_outside(search: Search, method: str, bins: list[Bins], findings: Findings) -> None:
    if all(one.chosen_edges is None for one in bins):
        return
    events, category = search.run.events, search.place(method, search.nominal).category
    filled = np.isin(category, [one.category for one in bins])
    selected = events.weight[filled & (events.y == search.signal)].sum()
    is_signal = search.is_signal[search.processes.process]
    binned = sum(one.sums.yields[is_signal].sum() for one in bins)
    if selected > 0 and (outside := 1 - binned / selected) > _NOTICEABLE:
        findings.note(
            f"{percent(outside)} of the signal lies outside fit.edges, and is not fitted."
        )


def _note_missing_variables(search: Search, findings: Findings) -> None:
    for part in search.parts:
        for variable in filter(None, dict.fromkeys(map(part.expression, part.own_categories))):
            own = (k for k in part.own_categories if part.expression(k) == variable)
            rows = np.any([part.candidates(k) for k in own], axis=0)
            if (missing := np.isnan(part.evaluate(variable, part.nominal))[rows]).any():
                findings.note(
                    f"The fit's variable {variable!r} is missing in {percent(missing.mean())} of "
                    "the simulated events. Such events are not fitted."
                )


def _subject(channel: Channel) -> str:
    category = "" if channel["category"] is None else f" in the category {channel['category']!r}"
    return channel["variable"] + category


def _place(channel: Channel, index: int) -> str:
    low, high = channel["edges"][index : index + 2]
    return f"{number(low)} to {number(high)} of {_subject(channel)}"
