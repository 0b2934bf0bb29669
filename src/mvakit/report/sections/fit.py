"""The histograms for a fit, its limit, and what each systematic does to both."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from mvakit.arrays import Float64
from mvakit.records.fit import MEDIAN, Channel, FitRecord, PointRecord
from mvakit.records.histograms import SampleHistogram
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, GREY, SIGNAL, as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.stacks import stacked_plot
from mvakit.report.summary import fitted, point_title
from mvakit.report.wording import measured, number

_INNER_BAND, _OUTER_BAND = "#607641", "#f5bb54"
_MOST_CURVES = 10
ORDER = 11
_DRAWN_POINTS = 6
_DRAWN_CHANNELS = 12
_DRAWN_SYSTEMATICS = 12
_RANKED_SYSTEMATICS = 20
_AUTOMATIC_BINS = (
    "Bins start with equal signal, and are merged until each has enough simulated background "
    "events. They are drawn equally wide."
)


def sections(results: RunRecord) -> Iterator[Section]:
    if points := results.get("points"):
        yield Section("The limit at each point", list(_point_items(points, results["leading"])))
    elif fit := results.get("fit"):
        items: list[Item] = [f"The fit is of {fitted(fit)}. {_files(fit)}", *_result_table(fit)]
        items += [*_template_plots(fit), _yield_table(fit)]
        yield Section("The fit", [*items, *_systematic_items(fit)])
    elif histograms := results.get("histograms", {}).get(method := results["leading"]):
        caption = f"{_AUTOMATIC_BINS} The yields are in histograms.root and workspace.json."
        plot = stacked_plot("score_histograms", histograms, method, caption, equal_widths=True)
        yield Section("Histograms for a fit", [plot])


def _files(fit: FitRecord) -> str:
    return (
        f"Its inputs are in {fit['workspace']} for pyhf, and in {fit['datacard']} and "
        "histograms.root for Combine."
    )


def _point_items(points: dict[str, PointRecord], leading: str) -> Iterator[Item]:
    with_fit = [name for name, point in points.items() if "fit" in point]
    if with_limit := [points[n] for n in with_fit if "expected_limit" in points[n]["fit"]]:
        yield limit_plot(with_limit)
    method = points[with_fit[0]]["fit"]["method"] if with_fit else leading
    yield _point_table(points, method)
    if not with_fit:
        return
    spread = np.linspace(0, len(with_fit) - 1, _DRAWN_POINTS).round().astype(int)
    for name in (with_fit[k] for k in np.unique(spread)):
        yield from _template_plots(points[name]["fit"], name, _point_label(points[name]))
    middle = points[with_fit[(len(with_fit) - 1) // 2]]
    yield f"What follows is for {point_title(middle)}. {_files(middle['fit'])}"
    yield _yield_table(middle["fit"])
    yield from _systematic_items(middle["fit"], _point_label(middle))


def _point_label(point: PointRecord) -> str:
    return ", ".join(
        f"{short_label(name)} = {value:g} {drawing.unit_of(name) or ''}".strip()
        for name, value in point["parameters"].items()
    )


def _point_table(points: dict[str, PointRecord], method: str) -> Table:
    rows = []
    for point in points.values():
        record = point["methods"][method]
        cells = {"Point": point_title(point), "AUC": measured(record["auc"], record["auc_error"])}
        if cut := record.get("cut"):
            cells["Cut"] = str(cut["threshold"])
            cells["Significance at the cut"] = measured(cut["significance"], cut["error"])
        rows.append(cells | (_result_cells(point["fit"]) if "fit" in point else {}))
    header = list(dict.fromkeys(key for row in rows for key in row))
    caption = (
        f"Each point's signal against all the background, scored by {method} at that point. "
        "Limits are on μ, at 95% CL."
    )
    return Table(header, [[row.get(key, "–") for key in header] for row in rows], caption)


def _result_cells(fit: FitRecord) -> dict[str, str]:
    if "expected_limit" not in fit:
        return {}
    limits = [number(limit, 3) for limit in fit["expected_limit"]]
    cells = {
        "Expected limit": limits[MEDIAN],
        "±1σ": f"{limits[1]} to {limits[3]}",
        "±2σ": f"{limits[0]} to {limits[4]}",
        "Expected significance": number(fit["expected_significance"], 3),
    }
    if "observed_limit" in fit:
        cells["Observed limit"] = number(fit["observed_limit"], 3)
        cells["Observed significance"] = f"{fit['observed_significance']:.2f}"
    return cells


def _result_table(fit: FitRecord) -> Iterator[Table]:
    if cells := _result_cells(fit):
        caption = "Upper limits on the signal strength μ, at 95% CL, from the asymptotic CLs."
        yield Table(list(cells), [list(cells.values())], caption)


def _template_plots(fit: FitRecord, point: str = "", label: str = "") -> Iterator[Plot]:
    for name, channel in list(fit["channels"].items())[:_DRAWN_CHANNELS]:
        category = channel["category"]
        shifts = [_shifts(channel, systematic, False) for systematic in _systematics(channel)]
        below = sum(np.minimum(pair, 0).min(axis=0) ** 2 for pair in shifts) ** 0.5
        above = sum(np.maximum(pair, 0).max(axis=0) ** 2 for pair in shifts) ** 0.5
        yield stacked_plot(
            "_".join(filter(None, ["score_histograms", point, category and name])),
            channel,
            channel["variable"],
            "The yields before the fit. " + (_AUTOMATIC_BINS if channel["automatic_bins"] else ""),
            systematic=(below, above) if shifts else None,
            equal_widths=channel["automatic_bins"],
            note=", ".join(filter(None, [label, category and short_label(category)])),
        )


def _yield_table(fit: FitRecord) -> Table:
    channels = fit["channels"]
    samples = next(iter(channels.values()))["samples"]
    rows = [[name, *(_total(c["samples"][name]) for c in channels.values())] for name in samples]
    header = [channel["category"] or "Yield" for channel in channels.values()]
    caption = "Each sample's yield in the fit, with the error from the size of the simulation."
    return Table(["Sample", *header], rows, caption)


def _total(sample: SampleHistogram) -> str:
    error = sum(sample["variances"]) ** 0.5
    total = sum(sample["yields"])
    return measured(total if total > 1e-6 * error else 0.0, error) if error else "0"


def _systematics(channel: Channel) -> list[str]:
    samples = channel["samples"].values()
    return list(dict.fromkeys(n for s in samples for n in [*s["variations"], *s["rates"]]))


def _nominal(channel: Channel, signal: bool) -> Float64:
    samples = channel["samples"].values()
    return as_array([s["yields"] for s in samples if s["signal"] == signal]).sum(axis=0)


def _shifts(channel: Channel, systematic: str, signal: bool) -> Float64:
    """How the signal, or the total background, changes in each bin at −1σ and at +1σ."""
    shifts = np.zeros((2, len(channel["edges"]) - 1))
    for sample in (s for s in channel["samples"].values() if s["signal"] == signal):
        nominal = as_array(sample["yields"])
        if sides := sample["variations"].get(systematic):
            shifts += as_array([sides["down"]["yields"], sides["up"]["yields"]]) - nominal
        elif factor := sample["rates"].get(systematic):
            shifts += np.outer([1 / factor - 1, factor - 1], nominal)
    return shifts


def _systematic_items(fit: FitRecord, label: str = "") -> Iterator[Item]:
    channels = fit["channels"]
    present = (name for channel in channels.values() for name in _systematics(channel))
    names = list(dict.fromkeys([*fit.get("impacts", {}), *present]))
    if not names:
        return
    if fit.get("impacts"):
        yield _impact_plot(fit, label)
    yield _systematic_table(fit, names)
    for name, channel in list(channels.items())[:_DRAWN_CHANNELS]:
        plot_name = f"systematics_{name}" if channel["category"] else "systematics"
        place = ", ".join(filter(None, [label, short_label(channel["category"] or "", 20)]))
        yield _effect_plot(plot_name, channel, names[:_DRAWN_SYSTEMATICS], place)


def _systematic_table(fit: FitRecord, names: list[str]) -> Table:
    def change(name: str, signal: bool) -> str:
        channels = fit["channels"].values()
        total = sum(_nominal(channel, signal).sum() for channel in channels)
        down, up = sum(_shifts(c, name, signal).sum(axis=1) for c in channels) / total  # type: ignore[misc]
        return f"{down:+.1%}, {up:+.1%}" if down or up else "–"

    header = ["Systematic", "Signal", "Background"]
    rows = [[name, change(name, True), change(name, False)] for name in names]
    caption = "Changes of the total yields at −1σ and +1σ."
    if impacts := fit.get("impacts"):
        header += ["Impact on μ", "Error after the fit"]
        for row, name in zip(rows, names, strict=True):
            down, up = impacts.get(name, (0.0, 0.0))
            row += [f"{down:+.2g}, {up:+.2g}", f"{fit['constraints'].get(name, 1.0):.2f}σ"]
        caption += (
            " An error far below 1σ means that the fit measures the systematic. Make sure that it "
            "does not measure the noise of a small sample."
        )
    return Table(header, rows, caption)


def _impact_plot(fit: FitRecord, label: str) -> Plot:
    names = list(fit["impacts"])[:_RANKED_SYSTEMATICS][::-1]
    down, up = as_array([fit["impacts"][name] for name in names]).T
    figure, axes = drawing.new_figure(height=max(2.4, 1.1 + 0.28 * len(names)))
    places = np.arange(len(names))
    axes.barh(places + 0.17, up, 0.34, color=SIGNAL, label="+1σ")
    axes.barh(places - 0.17, down, 0.34, color=drawing.colour(1), label="−1σ")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(places, [short_label(name) for name in names])
    axes.tick_params(axis="y", which="both", length=0)
    reach = 1.15 * np.abs([down, up]).max() or 1.0
    axes.set(xlabel="Shift of μ", xlim=(-reach, reach), ylim=(-1.4, len(names) - 0.4))
    axes.locator_params(axis="x", nbins=5)
    axes.legend(loc="lower right", ncols=2)
    axes.text(0.03, -1.0, label, transform=axes.get_yaxis_transform(), va="center")
    caption = (
        "The shift of the fitted μ when one systematic is held at ±1σ of its error after the fit, "
        f"for expected data with μ = 1. The total error of μ is {fit['signal_strength_error']:.2g}."
    )
    return Plot("impacts", figure, caption)


def _effect_plot(plot_name: str, channel: Channel, names: list[str], place: str) -> Plot:
    edges = as_array(channel["edges"])
    x = np.arange(len(edges)) if channel["automatic_bins"] else edges
    backgrounds = [s for s in channel["samples"].values() if not s["signal"]]
    noise = 100 * np.sqrt(as_array([s["variances"] for s in backgrounds]).sum(axis=0))
    noise /= _nominal(channel, False)
    figure, panels = drawing.new_grid(len(names), n_columns=3, height=2.7)
    for name, axes in zip(names, panels, strict=True):
        axes.stairs(noise, x, baseline=-noise, fill=True, color=GREY, alpha=0.15, linewidth=0)
        reach = 0.5
        for signal, colour, part in ((False, BACKGROUND, "Background"), (True, SIGNAL, "Signal")):
            nominal = _nominal(channel, signal)
            # A bin with almost none of the signal would show nothing but noise.
            nominal[signal & (nominal <= 1e-3 * nominal.sum())] = np.nan
            down, up = 100 * _shifts(channel, name, signal) / nominal
            for shift, line, side in ((up, "-", "+1σ"), (down, "--", "−1σ")):
                label = f"{part}, {side}" if axes is panels[0] else None
                axes.stairs(
                    shift, x, baseline=None, color=colour, linestyle=line, lw=1.3, label=label
                )
            reach = max(reach, np.abs(np.nan_to_num([down, up])).max())
        for left, text, align in ((0.05, short_label(name, 20), "left"), (0.95, place, "right")):
            axes.text(left, 0.94, text, transform=axes.transAxes, ha=align, va="top")
        axes.set(xlim=(x[0], x[-1]), ylim=(-1.15 * reach, 1.45 * reach), ylabel="Change [%]")
        axes.set_xlabel(drawing.axis_title(channel["variable"]))
        if channel["automatic_bins"]:
            shown = np.unique(np.linspace(0, len(edges) - 1, 5).round().astype(int))
            axes.set_xticks(shown, [number(edge, 3) for edge in edges[shown]])
            axes.set_xticks(x, minor=True)
    figure.legend(loc="outside lower center", ncols=4)
    where = f" in the category {channel['category']}" if channel["category"] else ""
    caption = (
        f"Each systematic's effect on the fitted histograms{where}. The grey band is the "
        "background's error from the size of the simulation."
    )
    return Plot(plot_name, figure, caption)


def limit_plot(points: list[PointRecord]) -> Plot:
    """Against the parameter with the most values. Any others get a curve for each of theirs."""
    names = list(points[0]["parameters"])
    along = max(names, key=lambda name: len({point["parameters"][name] for point in points}))
    curves: dict[str, list[PointRecord]] = {}
    for point in sorted(points, key=lambda point: point["parameters"][along]):
        others = (f"{short_label(n)} = {point['parameters'][n]:g}" for n in names if n != along)
        curves.setdefault(", ".join(others), []).append(point)

    figure, axes = drawing.new_figure(height=4.1)
    for index, (label, curve) in enumerate(list(curves.items())[:_MOST_CURVES]):
        x = as_array([point["parameters"][along] for point in curve])
        expected = as_array([point["fit"]["expected_limit"] for point in curve]).T
        observed = as_array([point["fit"].get("observed_limit") for point in curve])
        colour = drawing.colour(index) if len(curves) > 1 else "black"
        if np.isfinite(observed).any():
            axes.plot(x, observed, "o-", color=colour, label=f"Observed {label}".strip())
        axes.plot(x, expected[MEDIAN], ".--", color=colour, label=f"Expected {label}".strip())
        if len(curves) == 1:
            _draw_bands(axes, x, expected)

    low = min(
        min(p["fit"]["expected_limit"][0], p["fit"].get("observed_limit", np.inf)) for p in points
    )
    high = max(
        max(p["fit"]["expected_limit"][-1], p["fit"].get("observed_limit", 0)) for p in points
    )
    axes.axhline(1, color=drawing.BACKGROUND, linewidth=1)
    axes.set(yscale="log", ylim=(low / 1.3, high * (high / low) ** 0.35))
    axes.set(xlabel=drawing.axis_title(along), ylabel="95% CL upper limit on μ")
    axes.margins(x=0.03)
    axes.legend(loc="upper right", ncols=1 if len(curves) == 1 else 2, borderaxespad=0.8)
    caption = (
        "The upper limit on the signal strength μ, which multiplies each signal's own yield. "
        "Where it is below 1, the signal is excluded. Lines only join the simulated points."
    )
    return Plot("limit", figure, caption)


def _draw_bands(axes: Axes, x: Float64, expected: Float64) -> None:
    if len(x) == 1:  # a band needs a width
        x, expected = x + np.array([-0.02, 0.02]) * (abs(x) or 1), np.repeat(expected, 2, axis=1)
    for sigmas, colour, label in (
        (1, _INNER_BAND, "68% expected"),
        (2, _OUTER_BAND, "95% expected"),
    ):
        low, high = expected[MEDIAN - sigmas], expected[MEDIAN + sigmas]
        axes.fill_between(x, low, high, color=colour, linewidth=0, zorder=1 / sigmas, label=label)
