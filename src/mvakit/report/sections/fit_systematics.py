"""What each systematic does to the fitted histograms."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.fit import Channel, FitRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, GREY, SIGNAL, as_array, short_label
from mvakit.report.fit_parts import (
    DRAWN_CHANNELS,
    described_fit,
    nominal_yields,
    shifts_of,
    systematics_of,
)
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import measured, number

ORDER = 3
WITHOUT_METHODS = True
_DRAWN_SYSTEMATICS = 12


def sections(results: RunRecord) -> Iterator[Section]:
    fit, label, which = described_fit(results)
    if not fit:
        return
    channels = fit["channels"]
    present = dict.fromkeys(name for one in channels.values() for name in systematics_of(one))
    names = list(dict.fromkeys([*(n for n in fit.get("impacts", {}) if n in present), *present]))
    if not names:
        return
    items: list[Item] = [*filter(None, [which]), _systematic_table(fit, names)]
    for name, channel in list(channels.items())[:DRAWN_CHANNELS]:
        # The effect of a rate is in the table.
        varied = {n for sample in channel["samples"].values() for n in sample["variations"]}
        if drawn := [n for n in names if n in varied][:_DRAWN_SYSTEMATICS]:
            plot_name = f"systematics_{name}" if channel["category"] else "systematics"
            place = ", ".join(filter(None, [label, short_label(channel["category"] or "", 20)]))
            items.append(_effect_plot(plot_name, channel, drawn, place))
    yield Section("Systematics", items)


def _systematic_table(fit: FitRecord, names: list[str]) -> Table:
    channels = [channel for channel in fit["channels"].values() if not channel.get("control")]
    totals = [sum(nominal_yields(c, signal).sum() for c in channels) for signal in (False, True)]

    def change(name: str, signal: bool) -> str:
        down, up = np.sum([shifts_of(c, name, signal).sum(axis=1) for c in channels], axis=0)
        return f"{down / totals[signal]:+.1%}, {up / totals[signal]:+.1%}" if down or up else "–"

    header = ["Systematic", "Signal", "Background"]
    rows = [[name, change(name, True), change(name, False)] for name in names]
    caption = "Changes of the total yields at −1σ and +1σ, outside any control regions."
    if impacts := fit.get("impacts"):
        header += ["Impact on μ", "After the fit"]
        for row, name in zip(rows, names, strict=True):
            down, up = impacts.get(name, (0.0, 0.0))
            pull = fit.get("pulls", {}).get(name, {"value": 0.0})["value"]
            row += [f"{down:+.2g}, {up:+.2g}", measured(pull, fit["constraints"].get(name, 1.0))]
        caption += (
            " Each is 0 ± 1 before the fit. A much smaller error after it means that the fit "
            "measures the systematic, which is only as true as its variation."
        )
    if done := fit.get("smoothing"):
        header.append("Noisy shapes")
        for row, name in zip(rows, names, strict=True):
            dropped = [one["dropped"] for one in done if one["systematic"] == name]
            counts = (dropped.count(False), "smoothed"), (dropped.count(True), "dropped")
            row.append(", ".join(f"{count} {what}" for count, what in counts if count) or "–")
    return Table(header, rows, caption)


def _effect_plot(plot_name: str, channel: Channel, names: list[str], place: str) -> Plot:
    edges = as_array(channel["edges"])
    x = np.arange(len(edges)) if channel["automatic_bins"] else edges
    backgrounds = [s for s in channel["samples"].values() if not s["signal"]]
    noise = 100 * np.sqrt(as_array([s["variances"] for s in backgrounds]).sum(axis=0))
    noise /= nominal_yields(channel, False)
    figure, panels = drawing.new_grid(len(names), n_columns=3, height=2.7)
    for name, axes in zip(names, panels, strict=True):
        axes.stairs(noise, x, baseline=-noise, fill=True, color=GREY, alpha=0.15, linewidth=0)
        reach = 0.5
        for signal, colour, part in ((False, BACKGROUND, "Background"), (True, SIGNAL, "Signal")):
            nominal = nominal_yields(channel, signal)
            # A bin with almost none of the signal would show nothing but noise.
            nominal[signal & (np.abs(nominal) <= 1e-3 * np.abs(nominal).sum())] = np.nan
            down, up = 100 * shifts_of(channel, name, signal) / nominal
            for shift, line, side in ((up, "-", "+1σ"), (down, "--", "−1σ")):
                label = f"{part}, {side}" if axes is panels[0] else None
                axes.stairs(
                    shift, x, baseline=None, color=colour, linestyle=line, lw=1.3, label=label
                )
            reach = max(reach, np.abs(np.nan_to_num([down, up])).max())
        axes.set_title(", ".join(filter(None, [short_label(name, 24), place])), loc="left")
        axes.set(xlim=(x[0], x[-1]), ylim=(-1.15 * reach, 1.15 * reach), ylabel="Change [%]")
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
