"""The result of the fit, and what it found of its other parameters."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mvakit.records.fit import FitRecord, Measured
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import GREY, SIGNAL, as_array, short_label
from mvakit.report.fit_parts import described_fit, result_cells
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.summary import fitted
from mvakit.report.wording import measured

ORDER = 1
WITHOUT_METHODS = True
_RANKED, _PULLED, _CORRELATED = 20, 40, 20  # parameters in each plot


def sections(results: RunRecord) -> Iterator[Section]:
    fit, label, which = described_fit(results)
    if not fit:
        return
    items: list[Item] = [
        f"{which} The fit is of {fitted(fit)}. Its inputs are in {fit['workspace']} for pyhf and "
        f"cabinetry, and in {fit['datacard']} and histograms.root for Combine.".strip(),
        *_tables(fit),
    ]
    data = "the data" if "observed_limit" in fit and "scan" in fit else "expected data with μ = 1"
    if "scan" in fit:
        items.append(_scan_plot(fit, label, data))
    if len(fit.get("impacts", {})) > ("scan" in fit):
        items.append(_impact_plot(fit, label, data))
    if fit.get("pulls") and fit["goodness"] is not None:
        items.append(_pull_plot(fit["pulls"], label))
    if "correlations" in fit and len(fit["correlations"]["names"]) > 2:
        items.append(_correlation_plot(fit, data))
    yield Section("The fit", items)


def _tables(fit: FitRecord) -> Iterator[Table]:
    if cells := result_cells(fit):
        is_asymptotic = fit.get("asymptotic", True)
        how = "the asymptotic formulae" if is_asymptotic else "exact sums, as there are few events"
        caption = f"Upper limits on the signal strength μ are at 95% CLs, from {how}."
        yield Table(list(cells), [list(cells.values())], caption)
    if factors := fit.get("normalisations"):
        rows = [[name, measured(**factor)] for name, factor in factors.items()]
        yield Table(["Free factor", "Value"], rows)


def _scan_plot(fit: FitRecord, label: str, data: str) -> Plot:
    figure, axes = drawing.new_figure()
    mu = as_array(fit["scan"]["mu"])
    for rise in 1, 4:
        axes.axhline(rise, color=GREY, linewidth=0.6)
    axes.plot(mu, as_array(fit["scan"]["total"]), color="black", label="All uncertainties")
    axes.plot(
        mu, as_array(fit["scan"]["statistical"]), "--", color=SIGNAL, label="Statistical only"
    )
    axes.set(xlabel="μ", ylabel="−2 Δ ln L", xlim=(mu[0], mu[-1]), ylim=(0, 8))
    figure.legend(loc="outside upper right", ncols=2, title=label or None)
    caption = (
        f"The profile likelihood for {data}. The 68% interval ends at 1, and the 95% one near 4."
    )
    return Plot("likelihood_scan", figure, caption)


def _title(name: str) -> str:
    return {"mu": "μ", "simulation_size": "Size of the simulation"}.get(name) or short_label(name)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [_title(name) for name in names])
    axes.tick_params(axis="y", which="both", length=0)
    axes.set_ylim(len(names) - 0.4, -0.6)


def _impact_plot(fit: FitRecord, label: str, data: str) -> Plot:
    names = list(fit["impacts"])[:_RANKED]
    down, up = as_array([fit["impacts"][name] for name in names]).T
    figure, axes = drawing.new_figure(height=max(2.4, 1.1 + 0.28 * len(names)))
    places = np.arange(len(names))
    axes.barh(places - 0.17, up, 0.34, color=SIGNAL, label="+1σ")
    axes.barh(places + 0.17, down, 0.34, color=drawing.colour(1), label="−1σ")
    axes.axvline(0, color="black", linewidth=0.8)
    _name_rows(axes, names)
    reach = 1.15 * np.abs([down, up]).max() or 1.0
    axes.set(xlabel="Shift of μ", xlim=(-reach, reach))
    axes.locator_params(axis="x", nbins=5)
    figure.legend(loc="outside upper right", ncols=2, title=label or None)
    caption = (
        "The shift of the fitted μ when one parameter is held at ±1σ of its error after the fit, "
        f"for {data}. The total error of μ is {fit['signal_strength_error']:.2g}."
    )
    return Plot("impacts", figure, caption)


def _pull_plot(pulls: dict[str, Measured], label: str) -> Plot:
    names = sorted(pulls, key=lambda name: pulls[name]["error"] - abs(pulls[name]["value"]))[
        :_PULLED
    ]
    values, errors = as_array([[pulls[name]["value"], pulls[name]["error"]] for name in names]).T
    figure, axes = drawing.new_figure(height=max(2.4, 0.9 + 0.22 * len(names)))
    for sigmas, shade in (2, "#f1f1f1"), (1, "#dcdcdc"):
        axes.axvspan(-sigmas, sigmas, color=shade, linewidth=0)
    axes.errorbar(values, range(len(names)), xerr=errors, fmt="o", color="black", elinewidth=1)
    _name_rows(axes, names)
    reach = max(2.5, 1.1 * (np.abs(values) + errors).max())
    axes.set(xlabel=", ".join(filter(None, [label, "Pull [σ]"])), xlim=(-reach, reach))
    caption = (
        "The systematics after the fit, those that it changes most first. Before, each is 0 ± 1."
    )
    return Plot("pulls", figure, caption)


def _correlation_plot(fit: FitRecord, data: str) -> Plot:
    names = [_title(name) for name in fit["correlations"]["names"][:_CORRELATED]]
    matrix = as_array(fit["correlations"]["matrix"])[:_CORRELATED, :_CORRELATED]
    figure, axes = drawing.new_figure(height=4.6)
    image = drawing.draw_matrix(axes, matrix, names, names, signed=True)
    figure.colorbar(image, shrink=0.8, format=PercentFormatter(1))
    return Plot("fit_correlations", figure, f"Correlations of the fitted parameters, for {data}.")
