"""An effective area and an energy dispersion in the open gamma-ray format, GADF."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from mvakit.arrays import Float64
from mvakit.errors import Error, located
from mvakit.events import storage
from mvakit.extras import require

_ENERGIES, _RATIOS = 600, 200  # about this many points of the grid


@dataclass(frozen=True)
class Response:
    """At one offset. Between the centres of its bins it is linear, in log E, as in gammapy."""

    area_edges: Float64  # in TeV
    area: Float64  # in cm²
    dispersion_edges: Float64  # in TeV
    ratio_edges: Float64  # of the estimated over the true energy
    dispersion: Float64  # energies by ratios: the density in the ratio, to any scale
    is_point_like: bool  # whether the area includes a cut on the direction
    radius: float | None  # that cut in degrees, if it is the same at all energies

    @property
    def energy_range(self) -> tuple[float, float]:
        both = self.area_edges, self.dispersion_edges
        return max(edges[0] for edges in both), min(edges[-1] for edges in both)

    @property
    def ratio_step(self) -> float:
        """The width of the bin that holds an exact estimate."""
        return float(np.interp(1, _middles(self.ratio_edges), np.diff(self.ratio_edges)))

    def on_grid(self, edges: Float64) -> tuple[Float64, Float64, Float64]:
        """Points that act as simulated events: true energy, estimate, and cm² × TeV of each.

        No point's cell straddles one of the `edges`.
        """
        cells = np.log(np.union1d(np.geomspace(*self.energy_range, _ENERGIES), edges))
        logarithm = _middles(cells)
        parts = -(-_RATIOS // (len(self.ratio_edges) - 1))
        steps = np.arange((len(self.ratio_edges) - 1) * parts + 1) / parts
        ratios = np.interp(steps, np.arange(len(self.ratio_edges)), self.ratio_edges)
        area = _interpolated(np.log(self.area_edges), self.area, logarithm)
        at_energies = _interpolated(np.log(self.dispersion_edges), self.dispersion, logarithm)
        densities = _interpolated(self.ratio_edges, at_energies.T, _middles(ratios)).T
        shares = densities * np.diff(ratios)
        # The area counts all events. Older files give probabilities in place of densities.
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        exposure = (area * np.exp(logarithm) * np.diff(cells))[:, None] * shares
        true = np.broadcast_to(np.exp(logarithm)[:, None], shares.shape)
        kept = exposure > 0
        return true[kept], (true * _middles(ratios))[kept], exposure[kept]


def _middles(edges: Float64) -> Float64:
    return (edges[1:] + edges[:-1]) / 2


def _interpolated(edges: Float64, values: Float64, at: Float64) -> Float64:
    """Along the first axis. Beyond the outer centres, it is constant."""
    centres = _middles(edges)
    if len(centres) == 1:
        return values.repeat(len(at), axis=0)
    return make_interp_spline(centres, values, 1)(at.clip(centres[0], centres[-1]))


def read_response(path: str, offset: float) -> Response:
    fits = require("astropy.io.fits", "A published response")
    with located(f"response: {path}"), storage.reading(path), storage.open_unpacked(path) as file:
        try:
            extensions = fits.open(file, lazy_load_hdus=False)
        except OSError:
            raise Error("It is no FITS file.") from None
        area = _extension(extensions, "AEFF_2D", "EFFAREA")
        dispersion = _extension(extensions, "EDISP_2D", "MATRIX")
        area_edges, dispersion_edges = (_edges(one, "ENERG", "TeV") for one in (area, dispersion))
        ratio_edges = _edges(dispersion, "MIGRA", "")
        matrix = _at_offset(dispersion, "MATRIX", "", offset, ratio_edges, dispersion_edges).T
        return Response(
            area_edges,
            _at_offset(area, "EFFAREA", "cm2", offset, area_edges),
            dispersion_edges,
            ratio_edges,
            matrix,
            area.header.get("HDUCLAS3") != "FULL-ENCLOSURE",
            area.header.get("RAD_MAX"),
        )


def _names(extension: Any) -> set[str]:
    """Of its columns, whose letter case does not count in FITS."""
    return {column.name.upper() for column in getattr(extension, "columns", ())}


def _extension(extensions: Any, kind: str, column: str) -> Any:
    found = [one for one in extensions if column in _names(one)]
    if len(found) != 1:
        raise Error(
            f"It needs one {kind} extension, with the column {column}, but has {len(found)}."
        )
    return found[0]


def _values(extension: Any, name: str, unit: str) -> Float64:
    if name not in _names(extension) or not len(extension.data):
        raise Error(f"Its extension {extension.name} lacks {name}.")
    values = np.atleast_1d(np.array(extension.data[name][0], float))
    if not unit:
        return values
    if not (given := extension.columns[name].unit):
        raise Error(f"{name} of {extension.name} has no unit (TUNIT), and mvakit guesses none.")
    try:
        return values * require("astropy.units", "A published response").Unit(given).to(unit)
    except ValueError:
        raise Error(
            f"{name} of {extension.name} is in {given}, which is no unit like {unit}."
        ) from None


def _edges(extension: Any, name: str, unit: str) -> Float64:
    if name == "ENERG" and "ETRUE_LO" in _names(extension):  # in files before GADF 0.2
        name = "ETRUE"
    low, high = (_values(extension, name + end, unit) for end in ("_LO", "_HI"))
    if not (np.diff(edges := np.append(low, high[-1])) > 0).all():
        raise Error(f"The bins {name}_LO of {extension.name} do not rise.")
    return edges


def _at_offset(extension: Any, name: str, unit: str, offset: float, *axes: Float64) -> Float64:
    """`axes` are the edges of the further axes, of which the last varies fastest."""
    low, high = (_values(extension, f"THETA_{end}", "deg") for end in ("LO", "HI"))
    if not low[0] - 1e-6 <= offset <= high[-1] + 1e-6:
        raise Error(f"The offset {offset:g}° is outside its {low[0]:g}° to {high[-1]:g}°.")
    shape, values = (len(low), *(len(edges) - 1 for edges in axes)), _values(extension, name, unit)
    if values.size != np.prod(shape):
        raise Error(f"{name} of {extension.name} does not fit its axes.")
    values = np.nan_to_num(values.reshape(shape)).clip(0)
    # Some files give points, as bins without a width.
    shares = [np.interp(offset, (low + high) / 2, one) for one in np.eye(len(low))]
    return np.tensordot(shares, values, 1)
