"""What a simulation has thrown, from a sample's `generated` or from ctapipe's files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from mvakit.analysis.config.thrown import GeneratedSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.arrays import Float64
from mvakit.errors import Error, located
from mvakit.events import open_events, trees
from mvakit.extras import require
from mvakit.report.wording import apart

_CTAPIPE_RUNS = "configuration/simulation/run"
_IN_TEV = {"MeV": 1e-6, "GeV": 1e-3, "TeV": 1.0, "PeV": 1e3}
_SPECTRAL = 0.01  # the scatter of the weights' logarithms about a smooth curve in the energy
_ROUNDING = 1e-5  # of energies that were stored in single precision


@dataclass(frozen=True)
class Production:
    """Events that were thrown evenly over an area and a cone, with dN/dE ∝ E^(−index)."""

    index: float
    low: float
    high: float
    area: float  # in cm²
    cone: tuple[float, float]  # its inner and outer radius in degrees; both 0 for a point source
    events: float

    @property
    def is_diffuse(self) -> bool:
        return self.cone[1] > 0

    @property
    def extent(self) -> float:
        """The area, and for a diffuse simulation times its solid angle."""
        return self.area * (float(solid_angle(*self.cone)) if self.is_diffuse else 1)

    def between(self, low: Float64, high: Float64) -> Float64:
        """The events that were thrown between these energies."""
        low, high = np.clip([low, high], self.low, self.high)
        return self.events * self._integral(low, high) / self._integral(self.low, self.high)

    def density(self, energy: Float64) -> Float64:
        """dN/dE."""
        inside = (self.low * (1 - _ROUNDING) <= energy) & (energy <= self.high * (1 + _ROUNDING))
        shape = np.where(inside, energy, self.low) ** -self.index
        return inside * self.events * shape / self._integral(self.low, self.high)

    def _integral(self, low: Float64 | float, high: Float64 | float) -> Float64:
        span = np.log(high / low)
        return low ** (1 - self.index) * span * exprel((1 - self.index) * span)


def solid_angle(inner: Float64 | float, outer: Float64 | float) -> Float64:
    """Of the ring between two radii in degrees."""
    return 4 * np.pi * (np.sin(np.radians(outer) / 2) ** 2 - np.sin(np.radians(inner) / 2) ** 2)


def exposures(productions: Sequence[Production], energy: Float64) -> Float64:
    """Each event's share of area × energy (× solid angle), among all these productions.

    Times a flux and a time, it is the number of events that the event stands for.
    """
    density = sum(one.density(energy) / one.extent for one in productions)
    if (outside := (density == 0) & ~np.isnan(energy)).any():
        low, high = thrown_range(productions)
        raise Error(
            f"{outside.sum():,} simulated events lie outside the thrown range of {low:.6g} to "
            f"{high:.6g}, such as one at {apart(energy[outside][0], low, high, digits=4)}. Check "
            "the range of generated, and the unit of the true energy."
        )
    return np.where(np.isnan(energy), 0, 1 / np.where(density > 0, density, 1))


def thrown_range(productions: Sequence[Production]) -> tuple[float, float]:
    return min(one.low for one in productions), max(one.high for one in productions)


def check_edges(edges: Sequence[float], low: float, high: float, subject: str) -> None:
    if edges[0] < low * (1 - _ROUNDING) or edges[-1] > high * (1 + _ROUNDING):
        raise Error(
            f"edges run from {edges[0]:.6g} to {edges[-1]:.6g}, outside {subject}, which is "
            f"{low:.6g} to {high:.6g}. Keep them within it, and check their unit."
        )


def check_weights(events: Dataset, energy: Float64, samples: Iterable[str]) -> None:
    """A thrown event counts once, so a weight may only give the simulation another spectrum."""
    for name in samples:
        rows = (events.sample == events.samples.index(name)) & (energy > 0)
        if not _follows_energy(events.weight[rows], energy[rows]):
            raise Error(
                f"Sample {name!r}: beside what was thrown, its weight could shape the spectrum or "
                "correct the efficiency. For the first, call it train_weight. For the second, "
                "put it into an exposure, in place of generated."
            )


def _follows_energy(weight: Float64, energy: Float64) -> bool:
    if not (weight > 0).all():
        return False
    if not len(weight) or np.ptp(weight) == 0:
        return True
    x, y = np.log(energy), np.log(weight)
    return bool(np.std(y - np.polynomial.Chebyshev.fit(x, y, 7)(x)) < _SPECTRAL)


def productions_of(sample: OpenSample, energy: str, unit: str | None) -> list[Production]:
    """With energies in the `unit` of the expression `energy`. Empty if nothing says."""
    with located(f"Sample {sample.name!r}"):
        if sample.keys.generated:
            return [_from_keys(sample.keys.generated, energy, unit)]
        runs = [_ctapipe_runs(file.location) for file in sample.files]
        if not any(runs):
            return []
        if not all(runs):
            raise Error("Only some of its files say what was thrown. Give generated for all.")
        scale = 1 / in_tev(unit or ("TeV" if is_ctapipes_energy(energy) else None), energy)
    # Files that share a run are parts of it.
    alike = Counter[tuple[float, ...]]()
    for *shape, events in {k: v for of_file in runs for k, v in of_file.items()}.values():
        alike[tuple(shape)] += int(events)
    return [
        Production(index, low * scale, high * scale, area, (inner, outer), events)
        for (index, low, high, area, inner, outer), events in alike.items()
    ]


def is_ctapipes_energy(expression: str) -> bool:
    return expression.rpartition(".")[2] == "true_energy"


def _from_keys(keys: GeneratedSettings, energy: str, unit: str | None) -> Production:
    if not unit and any(isinstance(value, str) for value in keys.range):
        raise _without_unit(energy)
    with located("generated"):
        low, high = (in_unit(value, str(unit)) for value in keys.range)
        if not low < high:
            raise Error(f"The range must rise, but it is {low:g} to {high:g}.")
        area = in_unit(keys.area, "cm2")
    return Production(abs(keys.index), low, high, area, (0.0, keys.viewcone), keys.events)


def _ctapipe_runs(location: object) -> dict[tuple[float, ...], tuple[float, ...]]:
    """Its data model has TeV, metres and degrees."""
    if not isinstance(location, str) or _CTAPIPE_RUNS not in trees(location):
        return {}
    source = open_events(location, _CTAPIPE_RUNS)
    names = ["obs_id", "spectral_index", "energy_range_min", "energy_range_max"]
    names += ["max_scatter_range", "min_viewcone_radius", "max_viewcone_radius", "shower_reuse"]
    names.append("n_showers" if "n_showers" in source.schema else "num_showers")
    runs: dict[tuple[float, ...], tuple[float, ...]] = {}
    for table in source.chunks(names):
        for row in zip(*(table.column(name).tolist() for name in names), strict=True):
            _, index, low, high, radius, inner, outer, reuse, showers = row
            area = np.pi * (100 * radius) ** 2
            runs[row] = -index, low, high, area, inner, outer, reuse * showers
    return runs


def in_unit(value: float | str, unit: str) -> float:
    """A number is in that unit already. Text has its own."""
    if not isinstance(value, str):
        return value
    units = require("astropy.units", f"The unit in {value!r}")
    try:
        converted = float(units.Quantity(value.replace("²", "2")).to_value(unit))
    except (TypeError, ValueError):
        raise Error(f"{value!r} is no number with a unit like {unit}.") from None
    if not 0 < converted < np.inf:
        raise Error(f"{value!r} must be positive.")
    return converted


def in_tev(unit: str | None, energy: str) -> float:
    if not unit:
        raise _without_unit(energy)
    return _IN_TEV.get(unit) or in_unit(f"1 {unit}", "TeV")


def unit_that_fits(edges: Sequence[float], low: float, high: float, energy: str) -> str:
    """The one unit in which the edges lie between `low` and `high` TeV."""
    fitting = [u for u, tev in _IN_TEV.items() if low <= edges[0] * tev and edges[-1] * tev <= high]
    if len(fitting) > 1:
        raise _without_unit(energy)
    return next(iter(fitting), "TeV")


def _without_unit(energy: str) -> Error:
    name = energy if energy.isidentifier() else "energy"
    keys = "unit: TeV" if name == energy else f"expr: {energy}, unit: TeV"
    return Error(
        f"The energy {energy!r} has no unit. Give it, as in define: {{{name}: {{{keys}}}}}."
    )
