"""What the models in integers cost, and what they lose against floating point."""

from collections.abc import Iterator

from mvakit.records.fixed_point import FixedPointRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import measured, number

ORDER = 67


def sections(results: RunRecord) -> Iterator[Section]:
    records = {
        name: record
        for name, method in results["methods"].items()
        if (record := method.get("details", {}).get("fixed_point"))
    }
    if records:
        introduction = (
            "These models compute in integers, and every score in this report is what their "
            "firmware would give. The look-up tables (LUTs) and the latencies are estimates: "
            "nothing here has run on an FPGA. No model needs a DSP. Studies that need gradients, "
            "and tables of coefficients or importances, describe the floating-point model."
        )
        plots = [_curve_plot(name, record) for name, record in records.items()]
        yield Section("Fixed point", [introduction, _table(records), *plots])


def _table(records: dict[str, FixedPointRecord]) -> Table:
    header = ["Method", "LUTs", "Latency", "Metric", "Floating point", "Integers", "Loss"]
    rows = []
    for name, record in records.items():
        chosen = record["chosen"]
        timing = f"{chosen['latency_ns']:.3g} ns at {record['clock_mhz']:g} MHz"
        values = number(record["floating_point"]), number(chosen["value"])
        loss = measured(chosen["loss"], chosen["loss_error"])
        rows.append([name, f"{chosen['luts']:,}", timing, record["measure"], *values, loss])
    return Table(header, rows, "The first fold's model, on its held-out events.")


def _curve_plot(name: str, record: FixedPointRecord) -> Plot:
    figure, axes = drawing.new_figure()
    points = [(max(d["luts"], 1), d["value"], d["loss_error"]) for d in record["curve"]]
    luts, values, errors = as_array(points).T
    axes.errorbar(luts, values, errors, fmt="o-", linewidth=1, label="integers")
    chosen = as_array([max(record["chosen"]["luts"], 1), record["chosen"]["value"]])
    axes.plot(*chosen, "*", markersize=16, color=drawing.colour(1), zorder=3, label="saved model")
    floating = as_array([record["floating_point"]])[0]
    axes.axhline(floating, color="black", linestyle="--", linewidth=1, label="floating point")
    if "budget_luts" in record:
        axes.axvline(record["budget_luts"], color="grey", linestyle=":", label="budget")
    axes.set(xscale="log", xlabel="Estimated LUTs", ylabel=record["measure"])
    axes.set_xticks(luts, [f"{n:,.0f}" for n in luts])
    axes.set_xticks([], minor=True)
    axes.legend()
    caption = (
        f"{name} at several costs. Each error bar is that of the difference from floating point. "
        "These events played no part in choosing the saved model."
    )
    return Plot(f"{name}_cost", figure, caption)
