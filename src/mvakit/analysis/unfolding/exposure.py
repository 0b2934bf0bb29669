"""What turns counts into a flux: each simulated event's exposure, and the time of observation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from mvakit.analysis.data.columns import EXPOSURE, GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.groups import grouped
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.thrown import (
    Production,
    check_edges,
    check_weights,
    exposures,
    is_ctapipes_energy,
    productions_of,
)
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error
from mvakit.folds import combined_id

_NEAR_THE_END, _SURELY_MISSING = 20, 20  # events
_BY_CHANCE = 5  # standard deviations


@dataclass(frozen=True)
class Prior:
    """A flux × time of `scale`·exp(−`slope`·(t − `centre`)) per unit of the learned value t.

    For a logarithmic target that is a power law. The result does not depend on it.
    """

    slope: float
    centre: float
    logarithmic: bool
    scale: float = 1.0

    @classmethod
    def for_even_weights(
        cls, true: Float64, exposure: Float64, logarithmic: bool, total: float
    ) -> "Prior":
        """That with which the events' weights vary least, and sum to `total`."""
        sizes = np.abs(cls(0.0, 0.0, logarithmic).weights(true, exposure))
        slope = np.polyfit(true[sizes > 0], np.log(sizes[sizes > 0]), 1)[0]
        prior = cls(float(slope), float(np.median(true)), logarithmic)
        return replace(prior, scale=total / prior.weights(true, exposure).sum())

    def weights(self, true: Float64, exposure: Float64) -> Float64:
        return exposure * self._density(true) / (np.exp(true) if self.logarithmic else 1)

    def between(self, edges: Float64) -> Float64:
        """The particles on a cm², in each bin."""
        widths = np.diff(edges)
        return self._density(edges[:-1]) * widths * exprel(-self.slope * widths)

    def _density(self, true: Float64) -> Float64:
        return self.scale * np.exp(-self.slope * (true - self.centre))


@dataclass(frozen=True)
class Observation:
    livetime: float
    unit: str | None  # of the energy
    is_diffuse: bool  # whether the flux is per steradian
    productions: tuple[Production, ...] = ()
    thrown_samples: tuple[str, ...] = ()  # those of the productions; the others have `exposure`

    @property
    def flux_unit(self) -> str:
        return f"cm⁻² s⁻¹ {self.unit or '(unit of E)'}⁻¹{' sr⁻¹' * self.is_diffuse}"

    def with_exposure(self, events: Dataset) -> Dataset:
        """`events.y` is the target as given."""
        exposure = np.array(events.columns.get(EXPOSURE, np.zeros(len(events))))
        if (thrown := self._are_thrown(events)).any():
            exposure[thrown] = exposures(self.productions, events.y[thrown])
        return events.with_column(EXPOSURE, exposure)

    def with_varied_weights(self, varied: Dataset, nominal: Dataset) -> Dataset:
        """A variation of a thrown event's weight changes its chance to be detected."""
        if varied.files != nominal.files:
            return varied
        known, wanted = (combined_id([events.file, events.entry]) for events in (nominal, varied))
        order = np.argsort(known)
        row = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
        found = (known[row] == wanted) & self._are_thrown(varied)
        ratio = np.where(found, varied.weight / nominal.weight[row], 1)
        return varied.with_column(EXPOSURE, varied.columns[EXPOSURE] * ratio)

    def check_events(self, events: Dataset, edges: list[float]) -> None:
        true = events.columns.get(GIVEN_TARGET, events.y)
        check_weights(events, true, self.thrown_samples)
        ends = np.array(edges)
        thrown = sum(one.between(ends[:-1], ends[1:]) for one in self.productions)
        seen = grouped(events)
        energies = seen.columns.get(GIVEN_TARGET, seen.y)[self._are_thrown(seen)]
        found = np.histogram(energies, ends)[0]
        if (excess := found > thrown + _BY_CHANCE * np.sqrt(thrown)).any():
            raise Error(
                f"generated: more events of {edges[excess.argmax()]:.4g} to "
                f"{edges[excess.argmax() + 1]:.4g} are selected than were thrown. Check its events "
                "and index. If an event has several rows, add group."
            )
        if not self.productions:
            _check_reach(np.sort(true[~np.isnan(true)]), edges)

    def _are_thrown(self, events: Dataset) -> Bool:
        return np.isin(events.samples, self.thrown_samples)[events.sample]


def observation_of(
    samples: list[OpenSample], target: str, unit: str | None, edges: list[float], livetime: float
) -> Observation:
    simulated = [sample for sample in samples if sample.keys.is_simulated]
    thrown = {s.name: productions_of(s, target, unit) for s in simulated if not s.keys.exposure}
    if unknown := [name for name, productions in thrown.items() if not productions]:
        raise Error(
            f"livetime asks for a flux, but nothing says what the sample {unknown[0]!r} has "
            "thrown. Give it generated: {index, range, events, area}, or exposure: EXPR."
        )
    productions = tuple(one for of_sample in thrown.values() for one in of_sample)
    kinds = {one.is_diffuse for one in productions} | {True for s in simulated if s.keys.exposure}
    if len(kinds) > 1:
        raise Error(
            "Some samples simulate a point source and others a diffuse flux. Keep one kind."
        )
    if productions:
        check_edges(edges, *_covered(productions, edges[0]), "the thrown range")
    by_ctapipe = any(s.name in thrown and not s.keys.generated for s in simulated)
    if not unit and by_ctapipe and is_ctapipes_energy(target):
        unit = "TeV"
    return Observation(livetime, unit, kinds.pop(), productions, tuple(thrown))


def _covered(productions: tuple[Production, ...], start: float) -> tuple[float, float]:
    """The range without a gap that holds `start`, or else the nearest one."""
    low = high = 0.0
    for one in sorted(productions, key=lambda one: one.low):
        if one.low > high * (1 + 1e-5):
            if high > start:
                break
            low = one.low
        high = max(high, one.high)
    return low, high


def _check_reach(true: Float64, edges: list[float]) -> None:
    """Where nothing says what was thrown: whether the sorted events stop short of an edge."""
    near = min(_NEAR_THE_END, len(true) - 1)
    values, ends = (np.log(a) if min(true[0], edges[0]) > 0 else a for a in (true, np.array(edges)))
    gaps = values[0] - ends[0], ends[-1] - values[-1]
    spans = values[near] - values[0], values[-1] - values[-1 - near]
    if any(gap * near > _SURELY_MISSING * span for gap, span in zip(gaps, spans, strict=True)):
        check_edges(edges, true[0], true[-1], "the range of the simulated events")
