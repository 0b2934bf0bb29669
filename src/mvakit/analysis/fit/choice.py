"""Which bins and which method a fit takes, by the error of μ that it expects.

The method that does best on the simulated events is partly the one on which their background
happens to fall low, and those events then fill the histograms. So the methods are taken in an order
that is fixed beforehand, and one is passed over only if it is clearly behind.
"""

from collections.abc import Sequence

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.fit.bins import choose_bins, refined
from mvakit.analysis.fit.precision import Expected, expected_fit
from mvakit.analysis.fit.regions import Search
from mvakit.analysis.fit.spacing import TrialFit
from mvakit.analysis.fit.templates import Templates, fill_templates
from mvakit.analysis.fit.unmeasured import add_unmeasured, without
from mvakit.arrays import Float64, Int64
from mvakit.records.fit import Channel
from mvakit.records.precision import Gain
from mvakit.report.summary import gain_sentence
from mvakit.stats.weighted import error_of

_CLEAR = 2.0  # standard errors
_SLIGHT = 0.02  # a relative gap in the error that the noise of variations alone can make
_NOTICEABLE = 0.05  # the share of a gain that a systematic must account for, to be named


def precise_templates(search: Search) -> dict[str, list[Templates]]:
    """Each method's histograms. Automatic bins are placed by a fit of finer ones."""
    bins = {method: choose_bins(search, method) for method in search.methods}
    ignored = [name for name, one in search.run.systematics.items() if not one.exploit]
    if tried := {method: own for method, own in bins.items() if any(b.is_trial for b in own)}:
        for method, templates in fill_templates(search, tried).items():
            fits = trial_fits(without(_channels(templates), ignored))
            bins[method] = [refined(method, b, fits[str(k)]) for k, b in enumerate(bins[method])]
    found = fill_templates(search, bins)
    for templates in found.values() if ignored else ():
        add_unmeasured(_channels(templates), ignored)
    return found


def trial_fits(channels: dict[str, Channel]) -> dict[str, list[TrialFit]]:
    """Of each channel, without a signal and with one, as a limit and a measurement need them."""
    fits: dict[str, list[TrialFit]] = {name: [] for name in channels}
    for expected in filter(None, (expected_fit(channels, mu) for mu in (0, 1))):
        arrays = expected.coefficients / expected.error, expected.variances, expected.simulation
        for name, bins in expected.model.bins.items():
            fits[name].append(TrialFit(*(array[bins] for array in arrays)))
    return fits


def _channels(templates: list[Templates]) -> dict[str, Channel]:
    return {str(index): one.channel for index, one in enumerate(templates)}


def compare_precision(search: Search, templates: dict[str, list[Templates]]) -> Findings:
    """Each method's expected error, their ranking, and what `optimal` gains."""
    run, findings = search.run, Findings()
    found = {name: fit for name in run.methods if (fit := expected_fit(_channels(templates[name])))}
    for name in run.methods:
        findings.methods[name] = {"precision": found[name].error if name in found else None}
        if name in found:
            findings.methods[name]["error_parts"] = found[name].parts()
    if len({fit.error for fit in found.values()}) < 2:  # the fit may not even use the scores
        return findings
    by_error = sorted(found, key=lambda name: found[name].error)
    names = [name for name in found if run.methods[name].deployable] or list(found)
    kinds = {name: run.methods[name].training["method"] for name in found}
    names.sort(key=lambda name: (kinds[name] != "optimal", kinds[name] != "blend"))
    judged = [(found[n], _terms(search, n, templates[n], found[n])) for n in names]
    chosen = names[first_as_good(judged, run.events.cluster)]
    findings.ranking = tuple(dict.fromkeys([chosen, *by_error, *run.methods]))
    ahead = next(name for name in by_error if name in names)
    if found[ahead].error < 0.995 * found[chosen].error:
        findings.note(
            f"{chosen} counts as the best method, as {ahead} is not clearly more precise. To "
            "follow a chance lead would make the fit's result too good."
        )
    rival = next((name for name in by_error if kinds[name] != "optimal"), None)
    if rival and kinds[chosen] == "optimal" and found[chosen].error < found[rival].error:
        findings.results["gain"] = gain = _gain(chosen, rival, found)
        findings.opening.append(gain_sentence(gain, findings.methods))
    return findings


def first_as_good(judged: Sequence[tuple[Expected, Float64]], cluster: Int64 | None) -> int:
    """Each candidate comes with each event's term in the relative error of its `error`."""
    top, top_terms = min(judged, key=lambda candidate: candidate[0].error)
    return next(
        index
        for index, (expected, terms) in enumerate(judged)
        if not np.log(expected.error / top.error)
        > _SLIGHT + _CLEAR * error_of(top_terms - terms, cluster)
    )


def _terms(search: Search, method: str, templates: list[Templates], fit: Expected) -> Float64:
    placement, events = search.place(method, search.nominal), search.run.events
    place = np.full(len(events), -1)
    for bins, own in zip(fit.model.bins.values(), templates, strict=True):
        if own.bins.search is search:
            index = own.bins.index(placement)
            place = np.where(index >= 0, bins.start + index, place)
    return fit.event_terms(place, events.weight, events.y == search.signal)


def _gain(method: str, rival: str, found: dict[str, Expected]) -> Gain:
    """It rests on the parameters that cost the rival more."""
    ours, theirs = found[method], found[rival]
    costs = ours.costs()
    saved = {name: cost - costs.get(name, 0) for name, cost in theirs.costs().items()}
    least = _NOTICEABLE * (theirs.error**2 - ours.error**2)
    return {
        "method": method,
        "over": rival,
        "luminosity": theirs.luminosity_for(ours.error),
        "rests_on": sorted((n for n in saved if saved[n] > least), key=lambda n: -saved[n]),
    }
