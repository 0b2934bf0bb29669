"""An unfolded spectrum with its response, its correlations, and the checks of it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvakit.arrays import Float64
from mvakit.records.method import MethodRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.style import StyledFigure
from mvakit.report.wording import measured, number, percent, scientific

ORDER = 4
_RULE = (
    "Unless it is given, the regularisation is the weakest that keeps each bin's error below 20%, "
    "or below three times its counting error if that is more. The table gives the parts of the "
    "errors, which add in quadrature."
)


def sections(results: RunRecord) -> Iterator[Section]:
    methods, name = results["methods"], results["leading"]
    if "spectrum" not in (leading := methods[name]):
        return
    target = results["target"]
    target = target[0] if isinstance(target, list) else str(target)
    if (unit := leading.get("energy_unit")) and not drawing.unit_of(target):
        target = f"{target} [{unit}]"
    first = [_spectrum_plot(methods, leading, target)]
    if "flux" in leading:
        first = [_flux_plot(methods, leading, target), _area_plot(leading, target)]
    items = [
        *first,
        _refolded_plot(name, leading, target),
        _response_plot(name, leading, target),
        _correlation_plot(name, leading, target),
        _closure_plot(methods, leading, target),
    ]
    yield Section("Unfolded spectrum", [*items, _table(name, leading, target), _RULE])


def _spectrum_plot(methods: dict[str, MethodRecord], leading: MethodRecord, target: str) -> Plot:
    edges, simulated = as_array(leading["edges"]), as_array(leading["simulated_spectrum"])
    figure, axes, lower = _panels(leading, edges, f"True {drawing.axis_title(target)}")
    axes.stairs(simulated, edges, baseline=None, color=drawing.GREY, label="Simulation, scaled")
    for k, (name, record) in enumerate(methods.items()):
        x = _places(leading, edges, (k + 1) / (len(methods) + 1))
        counts, errors = as_array(record["spectrum"]), _errors(record)
        axes.errorbar(x, counts, errors, fmt="o", c=drawing.colour(k), label=short_label(name))
        lower.errorbar(x, counts / simulated, errors / simulated, fmt="o", c=drawing.colour(k))
    lower.axhline(1, color=drawing.GREY, linewidth=0.8)
    lower.set_ylabel("Result / sim.", loc="center")
    _finish(axes, as_array(leading["spectrum"]) + _errors(leading), simulated)
    acceptance = "corrected" if "acceptance" in leading else "not corrected"
    return Plot("spectrum", figure, f"The unfolded counts, {acceptance} for acceptance.")


def _flux_plot(methods: dict[str, MethodRecord], leading: MethodRecord, target: str) -> Plot:
    edges, logarithmic = as_array(leading["edges"]), leading["logarithmic"]
    figure, axes = drawing.new_figure()
    for k, (name, record) in enumerate(methods.items()):
        centres = _places(leading, edges, 0.5)
        x = _places(leading, edges, (k + 1) / (len(methods) + 1))
        factor = centres**2 if logarithmic else 1
        flux, limits = factor * as_array([record["flux"], record["flux_upper_limits"]])
        errors = factor * np.sqrt(as_array(record["flux_covariance"]).diagonal())
        widths, is_limit = np.array([x - edges[:-1], edges[1:] - x]), np.isfinite(limits)
        style: dict[str, Any] = {"c": drawing.colour(k), "linewidth": 1}
        seen = ~is_limit
        label = short_label(name)
        axes.errorbar(x[seen], flux[seen], errors[seen], widths[:, seen], "o", label=label, **style)
        if is_limit.any():
            x, y, widths = x[is_limit], limits[is_limit], widths[:, is_limit]
            axes.errorbar(x, y, 0.35 * y, widths, "none", uplims=True, **style)
    unit, per_sr = leading["energy_unit"], " sr⁻¹" * ("sr" in leading["flux_unit"])
    title = f"E² dN/dE [{unit or '(unit of E)'} cm⁻² s⁻¹{per_sr}]"
    axes.set(xscale="log" if logarithmic else "linear", yscale="log")
    axes.set(xlabel=f"True {drawing.axis_title(target)}")
    axes.set_ylabel(title if logarithmic else f"Flux [{leading['flux_unit']}]")
    low, high = axes.get_ylim()
    room = max(np.sqrt(20 * low / high), 1)  # at least a factor of 20
    axes.set_ylim(low / room, high * room)
    if len(methods) > 1:
        axes.legend()
    caption = (
        "The flux, with all errors and the widths of the bins. Arrows are upper limits at 95%, "
        "where the flux is below two errors. E is the geometric centre of a bin."
    )
    return Plot("flux", figure, caption)


def _area_plot(record: MethodRecord, target: str) -> Plot:
    figure, axes = drawing.new_figure()
    area = as_array(record["effective_area"]) / 1e4
    axes.stairs(area, record["edges"], baseline=None, color=drawing.SIGNAL)
    axes.set(xscale="log" if record["logarithmic"] else "linear", yscale="log")
    axes.set_xlabel(f"True {drawing.axis_title(target)}")
    axes.set_ylabel(f"Effective area [m²{' sr' * ('sr' in record['flux_unit'])}]")
    return Plot("effective area", figure, "After all cuts, and averaged with the measured flux.")


def _refolded_plot(name: str, record: MethodRecord, target: str) -> Plot:
    refolded = record["refolded"]
    edges, observed = as_array(refolded["edges"]), as_array(refolded["observed"])
    background, variances = (
        as_array(refolded["background"]),
        as_array(refolded["observed_variances"]),
    )
    expected = as_array(refolded["signal"]) + background
    figure, axes, lower = _panels(record, edges, f"Estimated {drawing.axis_title(target)}")
    drawing.draw_histogram(axes, edges, expected, drawing.SIGNAL, "Refolded")
    if background.any():
        drawing.draw_histogram(axes, edges, background, drawing.BACKGROUND, "of which background")
    x = _places(record, edges, 0.5)
    axes.errorbar(x, observed, np.sqrt(variances), fmt="o", c="black", markersize=3, label="Data")
    of_data = np.abs(expected) * (variances.sum() / observed.sum())
    errors = np.sqrt(of_data + refolded["signal_variances"] + refolded["background_variances"])
    _draw_pulls(lower, x, (observed - expected) / np.where(errors > 0, errors, np.nan), "black")
    _finish(axes, expected, observed)
    caption = (
        f"The data, and the simulation reweighted to the result of {name}. The end bins include "
        "underflow and overflow."
    )
    return Plot("refolded", figure, caption)


def _response_plot(name: str, record: MethodRecord, target: str) -> Plot:
    title = drawing.axis_title(target)
    figure = _matrix(record, as_array(record["response"]), f"True {title}", f"Estimated {title}")
    caption = (
        f"The response of {name}: the percentage of each true bin's selected events that is "
        "estimated in each bin. The unfolding uses finer bins, and those outside the edges."
    )
    return Plot("response", figure, caption)


def _correlation_plot(name: str, record: MethodRecord, target: str) -> Plot:
    errors, title = _errors(record), f"True {drawing.axis_title(target)}"
    correlations = as_array(record["covariance"]) / np.outer(errors, errors)
    figure = _matrix(record, correlations, title, title, signed=True)
    caption = f"Correlations of the bins of {name}, in percent. A fit needs the whole covariance."
    return Plot("spectrum correlations", figure, caption)


def _closure_plot(methods: dict[str, MethodRecord], leading: MethodRecord, target: str) -> Plot:
    edges, truth = as_array(leading["edges"]), as_array(leading["closure"]["true"])
    figure, axes, lower = _panels(leading, edges, f"True {drawing.axis_title(target)}")
    simulated = as_array(leading["simulated_spectrum"])
    axes.stairs(simulated, edges, baseline=None, color=drawing.GREY, label="Simulation, scaled")
    axes.stairs(truth, edges, baseline=None, color="black", label="Test spectrum")
    for k, (name, record) in enumerate(methods.items()):
        x, closure = _places(leading, edges, (k + 1) / (len(methods) + 1)), record["closure"]
        true, unfolded, errors = as_array([closure["true"], closure["unfolded"], closure["errors"]])
        if record is leading:
            axes.errorbar(
                x, unfolded, errors, fmt="o", c=drawing.colour(k), label=short_label(name)
            )
        _draw_pulls(lower, x, (unfolded - true) / errors, drawing.colour(k))
    _finish(axes, truth, simulated)
    caption = (
        "Closure: the simulation is given a tilt and a bump, and unfolded as if it were the data. "
        "It has their size but no fluctuations, so each method's pulls are its bias."
    )
    return Plot("closure", figure, caption)


def _table(name: str, record: MethodRecord, target: str) -> Table:
    edges, spectrum, has_flux = record["edges"], as_array(record["spectrum"]), "flux" in record
    title = f"True {drawing.axis_title(target)}"
    columns = {title: [f"{number(a)} to {number(b)}" for a, b in pairwise(edges)]}
    if has_flux:
        columns[f"dN/dE [{record['flux_unit']}]"] = _fluxes(record)
    else:
        columns["Events"] = list(map(measured, spectrum, _errors(record)))
    parts = {
        "Error from data": record["data_errors"],
        "From simulation": record["simulation_errors"],
        "From background": record["background_errors"],
        "From regularisation": record.get("regularisation_errors", []),
        "From mismatch": record.get("mismatch_errors", []),
        "From systematics": record.get("systematic_errors", []),
    }
    for heading, part in parts.items():
        if np.any(part) and has_flux:
            columns[heading] = [f"{number(100 * share, 2)}%" for share in part / spectrum]
        elif np.any(part):
            columns[heading] = [number(error, 2) for error in part]
    if "acceptance" in record and not has_flux:
        columns["Acceptance"] = list(map(percent, record["acceptance"]))
    columns["Resolved"] = [f"{share:.0%}" for share in record["resolved"]]
    caption = (
        f"For {name}. Resolved is the share of a change in a true bin that the result follows."
    )
    return Table(list(columns), list(zip(*columns.values(), strict=True)), caption)


def _fluxes(record: MethodRecord) -> list[str]:
    errors = np.sqrt(as_array(record["flux_covariance"]).diagonal())
    return [
        scientific(flux, error) if limit is None else f"< {limit:.2g}"
        for flux, error, limit in zip(
            record["flux"], errors, record["flux_upper_limits"], strict=True
        )
    ]


def _errors(record: MethodRecord) -> Float64:
    return np.sqrt(as_array(record["covariance"]).diagonal())


def _places(record: MethodRecord, edges: Float64, share: float) -> Float64:
    """That share of the way through each bin, as it is drawn."""
    if record["logarithmic"]:
        return edges[:-1] * (edges[1:] / edges[:-1]) ** share
    return edges[:-1] + share * np.diff(edges)


def _panels(record: MethodRecord, edges: Float64, title: str) -> tuple[Figure, Axes, Axes]:
    figure = StyledFigure(drawing.WIDTH, 4.6)
    axes, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    lower.set(xscale="log" if record["logarithmic"] else "linear", xlim=edges[[0, -1]])
    lower.set_xlabel(title)
    axes.set_ylabel("Events / bin")
    figure.align_ylabels()
    return figure, axes, lower


def _finish(axes: Axes, *heights: Float64) -> None:
    shown = np.concatenate(heights)
    shown = shown[shown > 0]
    if shown.max() > 20 * shown.min():
        axes.set(yscale="log", ylim=(max(shown.min(), shown.max() * 1e-9) / 4, shown.max() * 4))
    else:
        axes.set_ylim(0, 1.45 * shown.max())
    axes.legend()


def _draw_pulls(axes: Axes, x: Float64, pulls: Float64, colour: str) -> None:
    if not axes.lines:
        axes.axhspan(-1, 1, color=drawing.GREY, alpha=0.15, linewidth=0)
        axes.set_ylabel("Pull", loc="center")
    axes.plot(x, pulls, "o", c=colour, markersize=3)


def _matrix(
    record: MethodRecord, cells: Float64, x_title: str, y_title: str, signed: bool = False
) -> Figure:
    figure, axes = drawing.new_figure(height=4.2)
    edges, n_bins = as_array(record["edges"]), len(cells)
    colours, lowest = ("RdBu_r", -100) if signed else ("Blues", 0)
    mesh = axes.pcolormesh(edges, edges, 100 * cells, cmap=colours, vmin=lowest, vmax=100)
    figure.colorbar(mesh, label="Correlation [%]" if signed else "Share of the true bin [%]")
    centres = _places(record, edges, 0.5).tolist()
    for (row, column), cell in np.ndenumerate(cells if n_bins <= 12 else []):
        if np.isfinite(cell):
            style = {"ha": "center", "va": "center", "c": "white" if abs(cell) > 0.6 else "black"}
            axes.text(centres[column], centres[row], str(round(100 * cell)), style, size=8)
    scale = "log" if record["logarithmic"] else "linear"
    axes.set(xscale=scale, yscale=scale, xlabel=x_title, ylabel=y_title)
    return figure
