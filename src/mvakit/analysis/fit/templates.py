"""The histograms of one search: for each method, category, process and variation."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mvakit.analysis.config.systematics import Systematic
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.fit import variations
from mvakit.analysis.fit.bins import Bins
from mvakit.analysis.fit.free import free_factors
from mvakit.analysis.fit.names import BACKGROUND_UNCERTAINTY
from mvakit.analysis.fit.noise import Nominal, Rows, Varied, partners
from mvakit.analysis.fit.regions import Placement, ScoredEvents, Search
from mvakit.analysis.fit.smoothing import Noisy, smoothed
from mvakit.arrays import Bool, Float64
from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents, SampleHistogram
from mvakit.runtime import threads
from mvakit.stats.weighted import histogram

# Combine drops a process without a yield, with its uncertainty. So an empty histogram gets this
# share of one event in each bin.
_ALMOST_NOTHING = 1e-9
_HARMLESS = 0.02  # the χ² that a variation's noise may have in the eyes of the fit


class Smoothed(NamedTuple):
    systematic: str
    process: str
    dropped: bool
    noise: float  # its χ² for each bin, in the eyes of the fit


@dataclass
class Templates:
    """The histograms of one method in one category."""

    method: str
    bins: Bins
    channel: Channel
    smoothed: list[Smoothed] = field(default_factory=list)

    @property
    def samples(self) -> list[SampleHistogram]:
        return list(self.channel["samples"].values())


def fill_templates(search: Search, bins: dict[str, list[Bins]]) -> dict[str, list[Templates]]:
    """Each method's, in the order of its bins."""
    found = {method: [_nominal(method, one) for one in own] for method, own in bins.items()}
    for part in search.parts:
        of_part = [one for own in found.values() for one in own if one.bins.search is part]
        _add_variations(part, of_part)
        for templates in of_part:
            _add_rates(part, templates)
    return found


def _nominal(method: str, bins: Bins) -> Templates:
    search, members = bins.search, bins.search.processes.members
    yields, variances = members @ bins.sums.yields, members @ bins.sums.variances
    floors = _ALMOST_NOTHING * (members * bins.tail_weight).max(axis=1)
    free = free_factors(search.settings, search.processes, search.run.sample_keys, search.signal)
    samples: dict[str, SampleHistogram] = {}
    for index, name in enumerate(search.names):
        samples[name] = {
            "signal": bool(search.is_signal[index]),
            "yields": yields[index] + (0 if yields[index].any() else floors[index]),
            "variances": variances[index],
            "variations": {},
            "rates": {},
        }
        if search.processes.is_from_data[index]:
            samples[name]["from_data"] = True
        if factors := [factor for factor, scaled in free.items() if scaled[index]]:
            samples[name]["free"] = factors
    channel: Channel = {
        "edges": bins.edges,
        "samples": samples,
        "recorded": _recorded(search, method, bins),
        "category": search.categories[bins.category],
        "variable": search.variable(method, bins.category),
        "automatic_bins": bins.chosen_edges is None,
        "control": search.is_control,
    }
    return Templates(method, bins, channel)


def _recorded(search: Search, method: str, bins: Bins) -> BinContents | None:
    """The recorded counts, unless some may be blind."""
    run = search.run
    if run.recorded is None or (run.blind_region.blind and not search.is_control):
        return None
    scored = ScoredEvents(run.recorded, lambda name: np.asarray(run.methods[name].recorded_scores))
    index = bins.index(search.place(method, scored))
    sums = histogram(index[index >= 0], run.recorded.weight[index >= 0], np.arange(len(bins.edges)))
    return {"yields": sums[0], "variances": sums[1]}


def _add_rates(search: Search, templates: Templates) -> None:
    """A rate of only some of a process's samples changes its shape too."""
    members, sums = search.processes.members, templates.bins.sums
    for name, systematic in search.run.systematics.items():
        if systematic.sides:
            continue
        (down, up), touched = systematic.factors, search.processes.of_samples(systematic.samples)
        for sample, sources in zip(templates.samples, members > 0, strict=True):
            if touched[sources].all():
                sample["rates"][name] = up
                if down != 1 / up:
                    sample.setdefault("rates_down", {})[name] = down
            elif (part := sums.yields[sources & touched].sum(axis=0)).any():
                sides = [sample["yields"] + (factor - 1) * part for factor in (up, down)]
                _set_variation(sample, name, sides, [sample["variances"]] * 2)
    if uncertainty := search.cut.background_uncertainty:
        for sample in (sample for sample in templates.samples if not sample["signal"]):
            sample["rates"][BACKGROUND_UNCERTAINTY] = 1 + uncertainty


def _add_variations(search: Search, found: list[Templates]) -> None:
    """One systematic at a time, so that only its binned events are in memory."""
    shapes = {name: one for name, one in search.run.systematics.items() if one.sides}
    if not shapes:
        return
    sizes = [(len(search.names), len(one.bins.edges) - 1) for one in found]
    nominal = list(
        map(Nominal, _rows(search, _placed(search, search.nominal, found), found), sizes)
    )

    def one_side(placed: _Placed) -> list[Varied]:
        partner, rows = partners(search.run.events, placed.events), _rows(search, placed, found)
        return [Varied(*pair, partner) for pair in zip(rows, nominal, strict=True)]

    for name, systematic in shapes.items():
        scored = (search.varied(name + side) for side in systematic.sides)
        sides = threads.parallel(one_side, [_placed(search, one, found) for one in scored])
        touched = search.processes.members @ _touched(search, systematic) > 0
        for templates, *varied in zip(found, *sides, strict=True):
            _add_variation(
                templates, name, dict(zip(systematic.sides, varied, strict=True)), touched
            )


class _Placed(NamedTuple):
    events: Dataset
    placements: dict[str, Placement]  # by method


def _placed(search: Search, scored: ScoredEvents, found: list[Templates]) -> _Placed:
    methods = {one.method for one in found}
    return _Placed(scored.events, {method: search.place(method, scored) for method in methods})


def _rows(search: Search, placed: _Placed, found: list[Templates]) -> list[Rows]:
    events, placements = placed
    process = np.append(search.processes.process, -1)[search.processes.source_of(events)]
    indices = (one.bins.index(placements[one.method]) for one in found)
    return [Rows(process, index, events.weight, events.cluster) for index in indices]


def _touched(search: Search, systematic: Systematic) -> Bool:
    """The sources that a variation changes."""
    sides = systematic.sides.values()
    if any(side.columns for side in sides):
        return search.processes.of_samples(systematic.samples)
    return search.processes.of_samples({name for side in sides for name in side.samples})


def _add_variation(
    templates: Templates, name: str, sides: dict[str, Varied], touched: Bool
) -> None:
    search, sums = templates.bins.search, templates.bins.sums
    in_fit = np.abs(sums.yields.sum(axis=0)) + sums.variances.sum(axis=0)
    noise = np.max([side.noise @ (1 / in_fit) for side in sides.values()], axis=0)
    is_filled = search.processes.members @ sums.yields.any(axis=1) > 0
    for index in np.flatnonzero(touched).tolist():
        sample = templates.samples[index]
        nominal, yields = sample["yields"], [side.yields[index] for side in sides.values()]
        if not is_filled[index]:  # nothing is known of its shape
            yields = [nominal] * len(sides)
        elif search.settings.smooth and noise[index] > _HARMLESS and all(map(np.any, yields)):
            noisy = [Noisy(side.yields[index], side.covariance(index)) for side in sides.values()]
            yields, degree = smoothed(nominal, noisy)
            if degree is not None:
                done = Smoothed(name, search.names[index], degree == 0, noise[index] / len(nominal))
                templates.smoothed.append(done)
        variances = [side.variances[index] for side in sides.values()]
        if len(sides) == 1:
            other = variations.mirrored(nominal, variations.usable(nominal, yields[0]))
            yields, variances = [*yields, other][:: 1 if "Up" in sides else -1], variances * 2
        _set_variation(sample, name, yields, variances)


def _set_variation(
    sample: SampleHistogram, name: str, yields: list[Float64], variances: list[Float64]
) -> None:
    """Up, then down."""
    up, down = (variations.usable(sample["yields"], side) for side in yields)
    sample["variations"][name] = {
        "up": {"yields": up, "variances": variances[0]},
        "down": {"yields": down, "variances": variances[1]},
    }
