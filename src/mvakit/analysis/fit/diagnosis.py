"""Warnings on what went into a fit."""

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.fit.regions import Search
from mvakit.analysis.fit.templates import Bins, total_background
from mvakit.errors import listing
from mvakit.records.fit import Channel
from mvakit.report.wording import number, percent

_POORLY_KNOWN = 0.5  # the relative error of a bin's background
_NOTICEABLE = 0.02  # a share of the signal, or of a bin's background


def diagnose(search: Search, method: str, bins: list[Bins], channels: list[Channel]) -> Findings:
    findings = Findings()
    _check_categories(search, bins, findings)
    for one, channel in zip(bins, channels, strict=True):
        _check_merging(one, channel, findings)
        _check_negative_yields(search, one, channel, findings)
        _check_precision(channel, findings)
    _note_signal_outside(search, method, bins, findings)
    _note_missing_variable(search, findings)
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
    if isinstance(categories, dict):
        inside = np.array([search.passes(text, search.nominal) for text in categories.values()])
        if (shared := inside.sum(axis=0) > 1).any():
            names = [
                name for name, rows in zip(categories, inside, strict=True) if rows[shared].any()
            ]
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
            f"Bins of {_subject(channel)} without any simulated background were merged with "
            f"their neighbours, which removed the edge(s) at {dropped}. Choose wider fit.edges, "
            "or supply more events.",
        )


def _check_negative_yields(
    search: Search, bins: Bins, channel: Channel, findings: Findings
) -> None:
    background = total_background(channel)["yields"]
    for process, yields in zip(search.processes, bins.sums.yields, strict=True):
        shares = yields / background
        if shares[worst := int(shares.argmin())] >= 0:
            continue
        sentence = (
            f"The sample {process.name!r} has a negative yield in {(yields < 0).sum()} bin(s) of "
            f"the histograms, such as {number(yields[worst], 3)} at {_place(channel, worst)}. It "
            "is set to zero there, and keeps its error."
        )
        if shares[worst] < -_NOTICEABLE:
            findings.warn("few_events", f"{sentence} Supply more of it, or choose wider bins.")
        else:
            findings.note(sentence)


def _check_precision(channel: Channel, findings: Findings) -> None:
    """Name the sample behind the least certain of the bins that hold signal."""
    samples, background = channel["samples"], total_background(channel)
    signal = np.sum([sample["yields"] for sample in samples.values() if sample["signal"]], axis=0)
    errors = np.sqrt(background["variances"])
    relative = errors / background["yields"] * (signal > _NOTICEABLE * signal.sum())
    if relative[worst := int(relative.argmax())] <= _POORLY_KNOWN:
        return
    backgrounds = [name for name, sample in samples.items() if not sample["signal"]]
    name = max(backgrounds, key=lambda name: samples[name]["variances"][worst])
    has_run_out = samples[name]["yields"][worst] < 1e-6 * errors[worst]
    findings.warn(
        "few_events",
        f"At {_place(channel, worst)} the histograms' background is "
        f"{number(background['yields'][worst], 3)} ± {number(errors[worst], 3)}, as the sample "
        f"{name!r} has {'run out' if has_run_out else 'few events'} there. A limit from such bins "
        "is unreliable. Supply more of it, or choose wider bins.",
    )


def _note_signal_outside(search: Search, method: str, bins: list[Bins], findings: Findings) -> None:
    if all(one.chosen_edges is None for one in bins):
        return
    events, category = search.run.events, search.place(method, search.nominal).category
    filled = np.isin(category, [one.category for one in bins])
    selected = events.weight[filled & (events.y == search.signal)].sum()
    binned = sum(one.sums.yields[search.is_signal].sum() for one in bins)
    if selected > 0 and (outside := 1 - binned / selected) > _NOTICEABLE:
        findings.note(
            f"{percent(outside)} of the signal lies outside fit.edges, and is not fitted."
        )


def _note_missing_variable(search: Search, findings: Findings) -> None:
    if not (variable := search.settings.variable):
        return
    if (missing := np.isnan(search.evaluate(variable, search.nominal))).any():
        findings.note(
            f"fit.variable {variable!r} is missing in {percent(missing.mean())} of the simulated "
            "events. Such events are not fitted."
        )


def _subject(channel: Channel) -> str:
    category = "" if channel["category"] is None else f" in the category {channel['category']!r}"
    return channel["variable"] + category


def _place(channel: Channel, index: int) -> str:
    low, high = channel["edges"][index : index + 2]
    return f"{number(low)} to {number(high)} of {_subject(channel)}"
