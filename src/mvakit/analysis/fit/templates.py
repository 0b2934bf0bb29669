"""The histograms of one search: for each method, category, process and variation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.fit import binning
from mvakit.analysis.fit.binning import Entries, Sums
from mvakit.analysis.fit.names import BACKGROUND_UNCERTAINTY, process_index
from mvakit.analysis.fit.regions import Placement, ScoredEvents, Search
from mvakit.arrays import Float64, Int64
from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents, SampleHistogram, VariedContents
from mvakit.stats.weighted import histogram

# Combine drops a process without a yield, with its uncertainty, and refuses an empty variation.
# So an empty histogram gets this share of one event in each bin.
_ALMOST_NOTHING = 1e-9


@dataclass(frozen=True)
class Bins:
    """The bins of one method in one category, and what the nominal events put into them."""

    category: int
    edges: Float64
    chosen_edges: Float64 | None  # the user's, before any merging
    sums: Sums  # as the events give them, so possibly negative
    tail_weight: Float64  # of each process; 0 for one that cannot be in this category

    def rows(self, placement: Placement) -> Int64:
        """Automatic bins include underflow and overflow. Chosen ones end at their edges."""
        inside = placement.category == self.category
        if self.chosen_edges is not None:
            inside &= (placement.value >= self.edges[0]) & (placement.value <= self.edges[-1])
        return np.flatnonzero(inside)


def choose_bins(search: Search, method: str) -> list[Bins]:
    """The bins of each category that holds any background."""
    placement, events = search.place(method, search.nominal), search.run.events
    process = process_index(events, search.processes)
    everything = _entries(search, events, process, placement.value)
    found = []
    for category, name in enumerate(search.categories):
        score = search.score(method, search.nominal, search.target_class(category))
        candidates = _entries(search, events, process, score).take(search.candidates(category))
        tail_weight = binning.tail_weights(candidates)
        given = search.settings.edges
        given = given.get(name or "") if isinstance(given, dict) else given
        chosen = None if given is None else np.array(given, float)
        inside = placement.category == category
        if chosen is not None:
            inside &= (placement.value >= chosen[0]) & (placement.value <= chosen[-1])
        entries = everything.take(inside)
        background = entries.take(~search.is_signal[entries.process])
        if not (np.bincount(background.process, background.weight) > 0).any():
            continue
        if chosen is None:
            fine = _fine_edges(search, category, entries)
            edges = binning.well_filled_edges(background, fine, tail_weight * ~search.is_signal)
        else:
            edges = binning.occupied_edges(background, chosen)
        found.append(Bins(category, edges, chosen, entries.sums(edges), tail_weight))
    return found


def _entries(search: Search, events: Dataset, process: Int64, value: Float64) -> Entries:
    return Entries(value, events.weight, process, events.cluster, len(search.processes))


def _fine_edges(search: Search, category: int, entries: Entries) -> Float64:
    """Bins of equal yield of the class that the category is for, or else of all its events."""
    labels = np.array([process.label for process in search.processes])
    finite = np.isfinite(entries.value)
    rows = finite & (labels[entries.process] == search.target_class(category))
    if not entries.weight[rows].sum() > 0:
        rows = finite
    values = entries.value[finite]
    if not search.settings.variable or not len(values):
        values = np.r_[values, 0.0, 1.0]
    low, high = values.min(), values.max()
    if search.settings.variable and (values == values.round()).all():
        high += 1  # so that the largest count can have a bin of its own
    return binning.equal_yield_edges(entries, rows, search.settings.bins, low, high)


def fill_channels(search: Search, bins: dict[str, list[Bins]]) -> dict[str, list[Channel]]:
    """Each method's histograms, in the order of its bins."""
    varied: dict[tuple[str, int], dict[str, Sums]] = {}
    for name, events in search.run.variations.items():
        scored = ScoredEvents(events, cache(partial(search.run.scores_on, events=events)))
        process = process_index(events, search.processes)
        for method, categories in bins.items():
            placement = search.place(method, scored)
            entries = _entries(search, events, process, placement.value)
            for one in categories:
                rows = one.rows(placement)
                sums = entries.take(rows[process[rows] >= 0]).sums(one.edges)
                varied.setdefault((method, one.category), {})[name] = sums
    return {
        method: [_channel(search, method, b, varied.get((method, b.category), {})) for b in found]
        for method, found in bins.items()
    }


def _channel(search: Search, method: str, bins: Bins, varied: dict[str, Sums]) -> Channel:
    nominal = binning.usable(bins.sums, bins.tail_weight * ~search.is_signal)
    samples: dict[str, SampleHistogram] = {}
    for index, process in enumerate(search.processes):
        signal = bool(search.is_signal[index])
        floor = _ALMOST_NOTHING * bins.tail_weight[index]
        contents = _contents(nominal.yields[index], nominal.variances[index], floor)
        variations: dict[str, VariedContents] = {}
        rates: dict[str, float] = {}
        for name in _touching(search, search.run.events.samples[process.sample]):
            if (rate := search.run.systematics[name].rate) is not None:
                rates[name] = 1 + rate
            elif not nominal.yields[index].any():  # nothing is known of its shape
                variations[name] = {"up": contents, "down": contents}
            else:
                up, down = _sides(name, bins.sums, varied)
                variations[name] = {
                    "up": _contents(up.yields[index], up.variances[index], floor),
                    "down": _contents(down.yields[index], down.variances[index], floor),
                }
        if search.cut.background_uncertainty and not signal:
            rates[BACKGROUND_UNCERTAINTY] = 1 + search.cut.background_uncertainty
        samples[process.name] = {
            "signal": signal,
            **contents,
            "variations": variations,
            "rates": rates,
        }
    return {
        "edges": bins.edges,
        "samples": samples,
        "recorded": _recorded(search, method, bins),
        "category": search.categories[bins.category],
        "variable": search.variable(method, bins.category),
        "automatic_bins": bins.chosen_edges is None,
    }


def _touching(search: Search, sample: str) -> Iterator[str]:
    """The systematics that change a sample."""
    for name, systematic in search.run.systematics.items():
        sides = systematic.sides.values()
        varies_it = not sides or any(side.columns or sample in side.samples for side in sides)
        if varies_it and sample in (systematic.samples or [sample]):
            yield name


def _sides(systematic: str, nominal: Sums, varied: dict[str, Sums]) -> tuple[Sums, Sums]:
    """Up and down. A side that is missing is the other's mirror image."""
    up, down = varied.get(f"{systematic}Up"), varied.get(f"{systematic}Down")
    given = up or down
    assert given
    mirrored = Sums(2 * nominal.yields - given.yields, given.variances)
    return up or mirrored, down or mirrored


def _contents(yields: Float64, variances: Float64, floor: float) -> BinContents:
    is_empty = not (yields > 0).any()
    return {"yields": np.maximum(yields, floor if is_empty else 0), "variances": variances}


def _recorded(search: Search, method: str, bins: Bins) -> BinContents | None:
    """The recorded counts, unless some are blind."""
    run = search.run
    if run.recorded is None or run.blind_region.blind:
        return None
    scored = ScoredEvents(run.recorded, lambda name: np.asarray(run.methods[name].recorded_scores))
    placement = search.place(method, scored)
    rows = bins.rows(placement)
    yields, variances = histogram(placement.value[rows], run.recorded.weight[rows], bins.edges)
    return {"yields": yields, "variances": variances}


def observed(channel: Channel) -> BinContents | None:
    """The recorded counts, if none is blinded."""
    recorded = channel["recorded"]
    return recorded if recorded and not np.isnan(recorded["yields"]).any() else None


def total_background(channel: Channel) -> BinContents:
    samples = [sample for sample in channel["samples"].values() if not sample["signal"]]
    return {
        "yields": sum(sample["yields"] for sample in samples),
        "variances": sum(sample["variances"] for sample in samples),
    }


def fitted_data(channel: Channel) -> BinContents:
    """Unless all recorded events are visible, the expected background stands in for them."""
    return observed(channel) or total_background(channel)


def present_samples(channel: Channel) -> dict[str, SampleHistogram]:
    """Without those that the selection keeps out of this channel."""
    return {name: s for name, s in channel["samples"].items() if s["yields"].any()}
