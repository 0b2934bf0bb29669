"""Where to cut, and what passes."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.cut import CutRecord, CutSummary, CutYields, SampleYield
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import BACKGROUND, GREY, SIGNAL, as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.summary import has_expected_yields
from mvakit.report.wording import measured, number, percent

ORDER = 10


def sections(results: RunRecord) -> Iterator[Section]:
    if not (cut := results.get("cut")):
        return
    items: list[Item] = [_significance_plot(cut), _efficiency_plot(cut), _yield_table(cut)]
    if not has_expected_yields(cut):
        caveat = (
            "No sample has a weight, total or cross_section. The yields below are numbers of "
            "simulated events, and the significances say nothing about an experiment."
        )
        items.insert(0, caveat)
    if cut.get("samples"):
        items.append(_sample_table(cut))
    if len(results["methods"]) > 1:
        items.append(_method_table(results))
    if cut.get("binned"):
        items.append(_bin_table(cut))
    yield Section("The cut", items)


def _class_names(cut: CutRecord) -> tuple[str, str]:
    return ("On region", "Off region") if cut["merit"] == "on_off" else ("Signal", "Background")


def _significance_plot(cut: CutRecord) -> Plot:
    scan = cut["scan"]
    x, z, error = as_array([scan["threshold"], scan["significance"], scan["error"]])
    allowed = np.where(scan["allowed"], z, np.nan)
    figure, axes = drawing.new_figure()
    axes.fill_between(x, allowed - error, allowed + error, color=SIGNAL, alpha=0.2, linewidth=0)
    axes.plot(x, allowed, color=SIGNAL, label="uncorrected scan")
    quoted, quoted_error = as_array([cut["significance"], cut["error"]])
    axes.errorbar(cut["threshold"], quoted, quoted_error, fmt="o", color="black", label="corrected")
    axes.set_ylim(min(axes.get_ylim()[0], 0), 1.12 * axes.get_ylim()[1])
    if not all(scan["allowed"]):
        axes.plot(x, z, ":", color=GREY, zorder=1, label="too few background events")
    axes.set(xlabel=f"Cut on {short_label(cut['method'])}", ylabel="Significance")
    axes.legend(loc="best")
    caption = (
        "An uncorrected scan peaks where the background sample fluctuated low. The corrected value "
        "is cross-validated: each tenth of the events is cut where the other nine would be."
    )
    if "excess" in cut:
        caption = (
            "Even without a source, a scan peaks above zero. The corrected value ranks the peak "
            "among those that the same scan finds when events are given random regions."
        )
    return Plot("cut_significance", figure, "" if cut["efficiency"] else caption)


def _efficiency_plot(cut: CutRecord) -> Plot:
    scan, totals = cut["scan"], cut["totals"]
    x = as_array(scan["threshold"])
    signal, background = (f"{name.lower()} efficiency" for name in _class_names(cut))
    figure, axes = drawing.new_figure()
    axes.plot(x, as_array(scan["signal"]) / totals["signal"], color=SIGNAL, label=signal)
    axes.plot(
        x, as_array(scan["background"]) / totals["background"], color=BACKGROUND, label=background
    )
    purity = np.where(scan["allowed"], as_array(scan["purity"]), np.nan)
    axes.plot(x, purity, color=drawing.colour(1), label="purity")
    axes.axvline(cut["threshold"], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=f"Cut on {short_label(cut['method'])}", ylabel="Efficiency or purity")
    axes.set_ylim(0, 1.05)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)
    return Plot("cut_efficiency", figure, "Efficiency and purity. The dashed line is the cut.")


def _yield_table(cut: CutRecord) -> Table:
    names, totals = _class_names(cut), cut["totals"]
    signal, background = totals["signal"], totals["background"]
    columns = [
        names,
        [number(signal), number(background)],
        _yield_cells(cut, cut),
        [number(signal - cut["signal"]), number(background - cut["background"])],
        [percent(cut["signal_efficiency"]), percent(cut["background_efficiency"])],
    ]
    caption = (
        f"Yields that pass and fail {cut['method']} ≥ {cut['threshold']}. The purity "
        f"after the cut is {percent(cut['purity'], unlike=cut.get('target_purity') or 1)}."
    )
    rows = list(zip(*columns, strict=True))
    return Table(["", "All", "Pass", "Fail", "Efficiency"], rows, caption)


def _yield_cells(yields: CutYields | None, cut: CutRecord) -> list[str]:
    if yields is None:
        return ["–", "–"]
    if cut["merit"] == "on_off":  # observed counts have no error
        return [number(yields["signal"]), number(yields["background"])]
    return [
        measured(yields["signal"], yields["signal_error"]),
        measured(yields["background"], yields["background_error"]),
    ]


def _sample_table(cut: CutRecord) -> Table:
    rows = [
        [
            sample["name"],
            "signal" if sample["signal"] else "background",
            number(sample["total"]),
            measured(sample["passing"], sample["error"]),
            f"{sample['events']:,}",
            number(sample["event_weight"], 3),
            _remark(sample, cut),
        ]
        for sample in cut["samples"]
    ]
    header = ["Sample", "Role", "All", "Pass", "Simulated events", "Weight of one", "Remark"]
    caption = (
        "Each sample's yield past the cut, and the simulated events that it rests on. A sample "
        "without any may still hold about the weight of one event there."
    )
    return Table(header, rows, caption)


def _remark(sample: SampleYield, cut: CutRecord) -> str:
    remarks = []
    if not sample["events"]:
        remarks.append("has run out")
    if sample["passing"] < 0:
        remarks.append("negative")
    if sample["may_hide"]:
        remarks.append(f"may hold {number(sample['may_hide'], 2)} more")
    if not sample["signal"] and (factor := cut["more_events"].get(sample["name"])):
        remarks.append(f"needs {number(factor, 2)} times the events for a tighter cut")
    return "; ".join(remarks)


def _cut_cells(cut: CutSummary | None) -> list[str]:
    if cut is None:
        return ["–", "too few events"]
    return [str(cut["threshold"]), measured(cut["significance"], cut["error"])]


def _method_table(results: RunRecord) -> Table:
    rows = [[name, *_cut_cells(method.get("cut"))] for name, method in results["methods"].items()]
    return Table(
        ["Method", "Cut", "Corrected significance"], rows, "Each method at its own best cut."
    )


def _bin_table(cut: CutRecord) -> Table:
    rows = [
        [
            f"{number(entry['low'])} to {number(entry['high'])}",
            *_cut_cells(entry["cut"]),
            *_yield_cells(entry["cut"], cut),
        ]
        for entry in cut["binned"]["bins"]
    ]
    header = [str(cut["spectator"]), "Cut", "Corrected significance", *_class_names(cut)]
    if any("theta2_cut" in entry for entry in cut["binned"]["bins"]):
        header.append("θ² below")
        for row, entry in zip(rows, cut["binned"]["bins"], strict=True):
            row.append(number(entry.get("theta2_cut")))
    return Table(header, rows, f"A cut on {cut['method']} in each bin.")
