"""The response of a telescope after its cuts, as `irf.fits` in the open gamma-ray format, GADF.

The definitions are pyirf's, with which the tests compare. Energies are in TeV.
"""

import io
from typing import Any, NamedTuple

import numpy as np

from mvakit.analysis.cut.telescope import Telescope
from mvakit.analysis.data.thrown import Production, solid_angle, thrown_range
from mvakit.arrays import Bool, Float64
from mvakit.extras import require
from mvakit.records.sensitivity import ResponseRecord, SensitivityRecord
from mvakit.version import VERSION

_BINS_A_DECADE, _EVENTS_A_BIN = 10, 200  # of the true energy: the most, and the fewest on average
_RATIOS = np.geomspace(0.05, 20, 121)
_RADII = np.append(0, np.geomspace(0.002, 10, 100))  # degrees
_ERG = 1.602176634  # in a TeV


class SimulatedEvents(NamedTuple):
    true: Float64
    estimate: Float64
    theta2: Float64
    expected: Float64

    def take(self, rows: Bool) -> "SimulatedEvents":
        return SimulatedEvents(*(values[rows] for values in self))


def instrument_response(
    selected: SimulatedEvents,
    in_all_directions: SimulatedEvents,
    background: SimulatedEvents,
    cuts: SensitivityRecord,
    telescope: Telescope,
    productions: list[Production],
    share: float,
) -> tuple[ResponseRecord, bytes]:
    """The first signal has passed both cuts, the others only that on the score.

    The events come from this `share` of those that were thrown.
    """
    fits = require("astropy.io.fits", "irf.fits")
    edges = _true_edges(selected.true, *(telescope.tev * end for end in thrown_range(productions)))
    low, high = edges[:-1] / telescope.tev, edges[1:] / telescope.tev
    ring = solid_angle(*telescope.ring)
    per_cm2 = sum(
        p.between(low, high) / p.extent * (ring if p.is_diffuse else 1) for p in productions
    )
    area = 1e-4 * _share(np.histogram(selected.true, edges)[0], share * per_cm2)
    dispersion = _density(selected.true, selected.estimate / selected.true, edges, _RATIOS)
    theta = np.sqrt(in_all_directions.theta2)
    spread = _density(in_all_directions.true, theta, edges, _RADII)
    estimated = cuts["edges"]
    rate = np.histogram(background.estimate, estimated, weights=background.expected)[0]
    rate /= telescope.livetime * ring * np.diff(estimated) * 1e6

    true_axis, estimated_axis = ("ENERG", edges, "TeV"), ("ENERG", estimated, "TeV")
    offsets = "THETA", np.array(telescope.ring), "deg"
    ratios, radii = ("MIGRA", _RATIOS, ""), ("RAD", _RADII, "deg")
    per_ratio, per_sr = (
        dispersion.T / np.diff(_RATIOS)[:, None],
        spread / solid_angle(_RADII[:-1], _RADII[1:]),
    )
    tables = [
        ("EFFECTIVE AREA", "EFF_AREA AEFF_2D", [true_axis, offsets], "EFFAREA", area, "m2"),
        (
            "ENERGY DISPERSION",
            "EDISP EDISP_2D",
            [true_axis, ratios, offsets],
            "MATRIX",
            per_ratio,
            "",
        ),
        ("PSF", "PSF PSF_TABLE", [true_axis, offsets, radii], "RPSF", per_sr.T, "sr-1"),
        ("BACKGROUND", "BKG BKG_2D", [estimated_axis, offsets], "BKG", rate, "MeV-1 s-1 sr-1"),
        (
            "RAD_MAX",
            "RAD_MAX RAD_MAX_2D",
            [estimated_axis, offsets],
            "RAD_MAX",
            np.nan_to_num(np.sqrt(cuts["theta2_cut"])),
            "deg",
        ),
    ]
    extensions = [
        fits.PrimaryHDU(),
        *(_extension(fits, *table) for table in tables),
        _sensitivity(fits, cuts),
    ]
    fits.HDUList(extensions).writeto(file := io.BytesIO())
    index = np.searchsorted(edges[1:-1], in_all_directions.true, "right")
    in_bins = (theta[(index == k) & ~np.isnan(theta)] for k in range(len(area)))
    radius = [np.quantile(values, 0.68) if len(values) else np.nan for values in in_bins]
    return {"edges": edges, "effective_area": area, "radius_68": radius}, file.getvalue()


def _true_edges(energies: Float64, low: float, high: float) -> Float64:
    """Over the thrown range. Few events get wider bins, down to three a decade."""
    filled = max(np.ptp(np.log10(energies)), 1)
    per_decade = np.clip(len(energies) / _EVENTS_A_BIN / filled, 3, _BINS_A_DECADE)
    return np.geomspace(low, high, max(round(per_decade * np.log10(high / low)), 2) + 1)


def _density(true: Float64, values: Float64, true_edges: Float64, edges: Float64) -> Float64:
    """True energies by bins of the values, with the share of each energy's events."""
    counts = np.histogram2d(true, values, [true_edges, edges])[0]
    return _share(counts, counts.sum(axis=1, keepdims=True))


def _share(part: Any, whole: Any) -> Float64:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=np.greater(whole, 0))


def _extension(
    fits: Any,
    name: str,
    classes: str,
    axes: list[tuple[str, Float64, str]],
    column: str,
    values: Float64,
    unit: str,
) -> Any:
    """A table of one row. The first of the `axes` varies fastest in `values`."""

    def cell(title: str, array: Float64, unit: str, sizes: list[int]) -> Any:
        shape = f"({','.join(map(str, sizes))})"
        return fits.Column(
            title, f"{array.size}D", unit or None, dim=shape, array=array.reshape(1, *sizes[::-1])
        )

    columns = [
        cell(f"{axis}_{end}", own, axis_unit, [len(own)])
        for axis, edges, axis_unit in axes
        for end, own in (("LO", edges[:-1]), ("HI", edges[1:]))
    ]
    columns.append(cell(column, values, unit, [len(edges) - 1 for _, edges, _ in axes]))
    table = fits.BinTableHDU.from_columns(columns, name=name)
    kind, layout = classes.split()
    table.header.update(
        CREATOR=f"mvakit {VERSION}",
        HDUCLASS="GADF",
        HDUVERS="0.3",
        HDUCLAS1="RESPONSE",
        HDUCLAS2=kind,
        HDUCLAS3="FULL-ENCLOSURE" if kind in ("PSF", "BKG") else "POINT-LIKE",
        HDUCLAS4=layout,
    )
    table.header[f"CREF{len(columns)}"] = f"({','.join(f'{a}_LO:{a}_HI' for a, _, _ in axes)})"
    return table


def _sensitivity(fits: Any, cuts: SensitivityRecord) -> Any:
    """A row for each bin of the estimated energy. GADF has no layout for this."""
    columns = {
        "ENERG_LO": (cuts["edges"][:-1], "TeV"),
        "ENERG_HI": (cuts["edges"][1:], "TeV"),
        "SCORE_CUT": (cuts["threshold"], None),
        "THETA2_CUT": (cuts["theta2_cut"], "deg2"),
        "RELATIVE_SENSITIVITY": (cuts["relative"], None),
        "FLUX_SENSITIVITY": (cuts["flux"] * _ERG, "erg cm-2 s-1"),
    }
    cells = [fits.Column(name, "D", unit, array=values) for name, (values, unit) in columns.items()]
    table = fits.BinTableHDU.from_columns(cells, name="SENSITIVITY")
    table.header.update(LIVETIME=cuts["livetime"], ALPHA=cuts["alpha"])
    return table
