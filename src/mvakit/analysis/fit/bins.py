"""The bins of each category of a search, and what its nominal events put into them."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.fit import binning, spacing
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
    is_trial: bool  # whether they are the fine ones, from which `refined` makes the fit's

    def index(self, placement: Placement) -> Int64:
        """Each event's bin, or −1."""
        inside = _inside(placement, self.category, self.chosen_edges)
        index = bin_index(placement.value, self.edges)
        index[~inside] = -1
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
    placement, found = search.place(method, search.nominal), []
    is_signal, candidates = _is_signal(search), search.candidates
    for category in search.own_categories:
        given = search.settings.edges_of(search.categories[category])
        chosen = None if given is None else np.array(given, float)
        entries = _in_category(search, placement, category, chosen)
        if not entries.weight @ (~np.isnan(entries.value) & ~is_signal[entries.source]) > 0:
            continue
        score = search.score(method, search.nominal, search.target_class(category))
        tail_weight = binning.tail_weights(replace(entries, value=score).take(candidates(category)))
        fine, is_trial = chosen, False
        if fine is None:
            fine, is_trial = _fine_edges(search, category, entries.inside())
        edges, sums = binning.merged_bins(entries, fine, ~is_signal, tail_weight, chosen is None)
        found.append(Bins(search, category, edges, chosen, sums, tail_weight, is_trial))
    return found


def refined(method: str, bins: Bins, fits: list[spacing.TrialFit]) -> Bins:
    """The bins that measure μ best, if these are trial bins."""
    if not bins.is_trial:
        return bins
    search, trial = bins.search, (bins.edges, bins.sums)
    entries = _in_category(search, search.place(method, search.nominal), bins.category, None)
    is_signal = _is_signal(search)
    fine = spacing.precise_edges(entries.inside(), is_signal, search.settings.bins, trial, fits)
    edges, sums = binning.merged_bins(entries, fine, ~is_signal, bins.tail_weight, automatic=True)
    return replace(bins, edges=edges, sums=sums, is_trial=False)


def _is_signal(search: Search) -> Bool:
    """One value for each source."""
    return search.is_signal[search.processes.process]


def _in_category(
    search: Search, placement: Placement, category: int, chosen: Float64 | None
) -> Entries:
    events, inside = search.run.events, _inside(placement, category, chosen)
    values = placement.value if inside.all() else np.where(inside, placement.value, np.nan)
    source, n_sources = search.processes.source_of(events), len(search.processes.process)
    return Entries(values, events.weight, source, events.cluster, n_sources)


def _fine_edges(search: Search, category: int, entries: Entries) -> tuple[Float64, bool]:
    """Also whether they are trial bins, which a fit has where signal is searched for.

    Other bins have equal yields of the class that the category is for, or else of all its events.
    """
    finite, is_score = np.isfinite(entries.value), not search.expression(category)
    values, n_bins = entries.value[finite], search.settings.bins
    if is_score or not len(values):
        values = np.r_[values, 0.0, 1.0]
    low, high = values.min(), values.max()
    if not is_score and (values == values.round()).all():
        high += 1  # so that the largest count can have a bin of its own
    high = high if high > low else low + 1
    labels = search.processes.labels[search.processes.process]
    rows = finite & (labels[entries.source] == search.target_class(category))
    if search.is_control or not entries.weight[rows].sum() > 0:
        rows = finite
    elif search.is_fitted and search.target_class(category) == search.signal:
        edges = spacing.trial_edges(entries, _is_signal(search), n_bins, (low, high))
        return edges, len(edges) > n_bins + 1
    return binning.equal_yield_edges(entries, rows, n_bins, low, high), False
