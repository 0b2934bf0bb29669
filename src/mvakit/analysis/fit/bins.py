"""The bins of each category of a search, and what its nominal events put into them."""

from dataclasses import dataclass

import numpy as np

from mvakit.analysis.fit import binning
from mvakit.analysis.fit.binning import Entries, Sums
from mvakit.analysis.fit.regions import Placement, Search
from mvakit.arrays import Bool, Float64, Int64
from mvakit.stats.weighted import bin_index


@dataclass(frozen=True)
class Bins:
    """Those of one method in one category."""

    search: Search  # the part that has the category's events
    category: int
    edges: Float64
    chosen_edges: Float64 | None  # the user's, before any merging
    sums: Sums  # of each source
    tail_weight: Float64  # of each source; 0 for one that cannot be in this category

    def index(self, placement: Placement) -> Int64:
        """Each event's bin, or −1."""
        inside = _inside(placement, self.category, self.chosen_edges)
        index = np.full(len(inside), -1)
        index[inside] = bin_index(placement.value[inside], self.edges)
        return index


def _inside(placement: Placement, category: int, chosen: Float64 | None) -> Bool:
    """Automatic bins include underflow and overflow. Chosen ones end at their edges."""
    inside = placement.category == category
    if chosen is not None:
        inside &= (placement.value >= chosen[0]) & (placement.value <= chosen[-1])
    return inside


def choose_bins(search: Search, method: str) -> list[Bins]:
    """Of each category that holds any background."""
    found = (bins for part in search.parts for bins in _of_part(part, method))
    return sorted(found, key=lambda bins: bins.category)


def _of_part(search: Search, method: str) -> list[Bins]:
    placement, events = search.place(method, search.nominal), search.run.events
    source, n_sources = search.processes.source_of(events), len(search.processes.process)
    is_background, found = ~search.is_signal[search.processes.process], []

    def entries_of(values: Float64) -> Entries:
        return Entries(values, events.weight, source, events.cluster, n_sources)

    for category in search.own_categories:
        given = search.settings.edges_of(search.categories[category])
        chosen = None if given is None else np.array(given, float)
        inside = _inside(placement, category, chosen)
        if not events.weight @ (inside & is_background[source]) > 0:
            continue
        score = search.score(method, search.nominal, search.target_class(category))
        tail_weight = binning.tail_weights(entries_of(score).take(search.candidates(category)))
        values = placement.value if inside.all() else np.where(inside, placement.value, np.nan)
        entries = entries_of(values)
        fine = _fine_edges(search, category, entries.inside()) if chosen is None else chosen
        edges, sums = binning.merged_bins(entries, fine, is_background, tail_weight, chosen is None)
        found.append(Bins(search, category, edges, chosen, sums, tail_weight))
    return found


def _fine_edges(search: Search, category: int, entries: Entries) -> Float64:
    """Bins of equal yield of the class that the category is for, or else of all its events."""
    labels = search.processes.labels[search.processes.process]
    finite, is_score = np.isfinite(entries.value), not search.expression(category)
    rows = finite & (labels[entries.source] == search.target_class(category))
    if search.is_control or not entries.weight[rows].sum() > 0:
        rows = finite
    values = entries.value[finite]
    if is_score or not len(values):
        values = np.r_[values, 0.0, 1.0]
    low, high = values.min(), values.max()
    if not is_score and (values == values.round()).all():
        high += 1  # so that the largest count can have a bin of its own
    return binning.equal_yield_edges(entries, rows, search.settings.bins, low, high)
