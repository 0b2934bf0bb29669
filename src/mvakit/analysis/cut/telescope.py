"""The keys of the merit `sensitivity`, and the observation that they describe."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from mvakit.analysis.config.values import ColumnExpression, Finite, PositiveFormula, Settings, Text
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.thrown import (
    Production,
    check_edges,
    check_weights,
    exposures,
    in_tev,
    productions_of,
    solid_angle,
    thrown_range,
)
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error, check_choice, located
from mvakit.expressions import Table, parse

# Per cm², s and TeV, and for protons per sr: the spectra that pyirf takes for CTA.
CRAB, PROTONS = "2.83e-11 * E^-2.62", "9.8e-6 * E^-2.62"
_BINS_A_DECADE = 5


class SensitivityKeys(Settings):
    energy: ColumnExpression = None
    """For the [merit `sensitivity`](../tasks/sensitivity.md): the estimated energy."""
    true_energy: ColumnExpression = None
    """The true energy, in the same unit."""
    offset: ColumnExpression = None
    """The estimated direction's distance from the pointing, in degrees."""
    true_offset: ColumnExpression = None
    """The true direction's, which a diffuse signal needs."""
    offsets: (
        Annotated[list[Annotated[Finite, Field(ge=0, le=90)]], Field(min_length=2, max_length=2)]
        | None
    ) = None
    """The ring of offsets for which the response holds: `[0, 1]` by default."""
    livetime: PositiveFormula | None = None
    """In seconds: 50 hours by default."""
    fluxes: dict[Text, Text] | None = None
    """Samples, each with its dN/dE as a formula of `E` in TeV. The defaults are the Crab's and the
    cosmic protons'."""


@dataclass(frozen=True)
class Telescope:
    """Energies are in the unit of the events."""

    keys: SensitivityKeys
    tev: float  # in that unit
    productions: dict[str, tuple[Production, ...]]  # of each simulated sample

    @classmethod
    def of(cls, keys: SensitivityKeys, samples: list[OpenSample], unit: str | None) -> "Telescope":
        energy, productions = str(keys.true_energy), {}
        for sample in (sample for sample in samples if sample.keys.is_simulated):
            productions[sample.name] = tuple(productions_of(sample, energy, unit))
            if sample.keys.exposure:
                raise Error(f"Sample {sample.name!r}: a sensitivity takes generated, not exposure.")
            if not productions[sample.name]:
                raise Error(
                    f"A sensitivity needs what the sample {sample.name!r} has thrown. Give it "
                    "generated: {index, range, events, area, viewcone}."
                )
        for name, text in (keys.fluxes or {}).items():
            with located("cut.fluxes"):
                check_choice("A sample", name, productions)
                if set(parse(text).columns) - {"E"}:
                    raise Error(f"{text!r} may use only E, the true energy in TeV.")
        return cls(keys, in_tev(unit, energy), productions)

    @property
    def ring(self) -> tuple[float, float]:
        inner, outer = self.keys.offsets or (0.0, 1.0)
        return inner, outer

    @property
    def livetime(self) -> float:
        return self.keys.livetime or 50 * 3600.0

    def flux(self, sample: str, is_signal: bool) -> str:
        return (self.keys.fluxes or {}).get(sample, CRAB if is_signal else PROTONS)

    def signal_productions(self, events: Dataset) -> list[Production]:
        return [
            one for name in _samples_of(events, events.y == 1) for one in self.productions[name]
        ]

    def signal_flux(self, events: Dataset) -> str:
        return self.flux(_samples_of(events, events.y == 1)[0], True)

    def check_events(self, events: Dataset, edges: list[float] | None) -> None:
        signal, background = (_samples_of(events, events.y == k) for k in (1, 0))
        if len(events.classes) != 2 or set(signal) & set(background):
            raise Error("A sensitivity needs a signal and a background, in samples of their own.")
        check_weights(events, events.spectators[str(self.keys.true_energy)], events.samples)
        if len({self.flux(name, True) for name in signal}) > 1:
            raise Error("cut.fluxes: all samples of the signal must have the same flux.")
        for name in background:
            if not all(one.is_diffuse for one in self.productions[name]):
                raise Error(
                    f"The background {name!r} must be diffuse: give generated its viewcone."
                )
        thrown = self.signal_productions(events)
        if len({one.is_diffuse for one in thrown}) > 1:
            raise Error("Some of the signal is a point source, and some diffuse. Keep one kind.")
        if thrown[0].is_diffuse and not self.keys.true_offset:
            raise Error("The signal is diffuse, so cut needs true_offset: EXPR too.")
        for one in (one for own in self.productions.values() for one in own if one.is_diffuse):
            if not one.cone[0] <= self.ring[0] < self.ring[1] <= one.cone[1]:
                raise Error(
                    f"cut.offsets must rise, and lie within the thrown cone of {one.cone[0]:g}° "
                    f"to {one.cone[1]:g}°."
                )
        if edges:
            check_edges(edges, *thrown_range(thrown), "the signal's thrown range")
        self.expected(events)

    def edges(self, events: Dataset) -> Float64:
        """Five bins a decade, on round numbers of TeV, over the signal's thrown range."""
        low, high = _BINS_A_DECADE * np.log10(
            np.array(thrown_range(self.signal_productions(events))) * self.tev
        )
        steps = np.arange(np.ceil(low - 1e-4), np.floor(high + 1e-4) + 1)
        return (
            10 ** ((steps if len(steps) > 1 else np.array([low, high])) / _BINS_A_DECADE) / self.tev
        )

    def counted(self, events: Dataset) -> Bool:
        """The background that is seen in the ring, and the signal that comes from there."""
        is_signal, counted = events.y == 1, np.ones(len(events), bool)
        is_diffuse = self.signal_productions(events)[0].is_diffuse
        for rows, text in (
            (~is_signal, self.keys.offset),
            (is_signal & is_diffuse, self.keys.true_offset),
        ):
            if rows.any():
                offset = events.spectators[str(text)][rows]
                counted[rows] = (self.ring[0] <= offset) & (offset < self.ring[1])
        return counted

    def expected(self, events: Dataset) -> Float64:
        """The events that each stands for in the live time. A diffuse signal is taken as a point.

        Samples of one class and flux are productions of one particle, and share its events.
        """
        energy, expected = events.spectators[str(self.keys.true_energy)], np.zeros(len(events))
        particles: dict[tuple[int, str], list[str]] = {}
        for label in (0, 1):
            for name in _samples_of(events, events.y == label):
                particles.setdefault((label, self.flux(name, label == 1)), []).append(name)
        for (label, flux), names in particles.items():
            rows = np.isin(events.samples, names)[events.sample]
            thrown = [one for name in names for one in self.productions[name]]
            with located(f"Sample {names[0]!r}"):
                exposure = exposures(thrown, energy[rows]) * self.tev
            ring = solid_angle(*self.ring) if label and thrown[0].is_diffuse else 1
            expected[rows] = np.nan_to_num(exposure * flux_at(flux, energy[rows] * self.tev)) / ring
        return expected * self.livetime


def flux_at(formula: str, energy: Float64) -> Float64:
    return parse(formula).numbers(Table.of({"E": energy}, "cut.fluxes")).astype(np.float64)


def _samples_of(events: Dataset, rows: Bool) -> list[str]:
    return [events.samples[k] for k in np.unique(events.sample[rows])]
