"""The first fold model's scores of its training events and its held-out events."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.records.training import OvertrainingRecord
from mvakit.report import drawing
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import measured, number
from mvakit.stats.metrics import metric_for

ORDER = 40
_MAX_PLOTS = 6


def sections(results: RunRecord) -> Iterator[Section]:
    checks = {n: m["overtraining"] for n, m in results["methods"].items() if "overtraining" in m}
    if not checks:
        return
    n_classes = len(results["classes"])
    leading_first = sorted(checks, key=lambda name: name != results["leading"])
    quantity = _quantity(results)
    plots = [_plot(name, checks[name], quantity) for name in leading_first[:_MAX_PLOTS]]
    metric = checks[leading_first[0]].get("metric", metric_for(n_classes).name)
    yield Section("Overtraining", [*plots, _table(checks, metric)])


def _table(checks: dict[str, OvertrainingRecord], metric: str) -> Table:
    rows = [
        [
            name,
            number(check["training"]),
            number(check["held_out"]),
            measured(check["gap"], check["gap_error"]),
            *(f"{group['pvalue']:.2g}" for group in check["groups"].values()),
            check["level"],
        ]
        for name, check in checks.items()
    ]
    groups = [f"KS p, {group}" for group in next(iter(checks.values()))["groups"]]
    header = ["Method", f"Training {metric}", "Held out", "Gap", *groups, "Overtraining"]
    caption = (
        "For the first fold's model. A gap does not bias the metrics in this report, which all "
        "come from held-out events."
    )
    return Table(header, rows, caption)


def _quantity(results: RunRecord) -> str:
    """What the check compares between the training and the held-out events."""
    if results["classes"]:
        return "Score" if len(results["classes"]) == 2 else "Score of the true class"
    if "angle_68" in results["methods"][results["leading"]]:
        return "Distance from the truth"
    logarithmic = any("log_resolution" in method for method in results["methods"].values())
    return "ln(estimate / true)" if logarithmic else "Estimate − true"


def _plot(name: str, check: OvertrainingRecord, quantity: str) -> Plot:
    figure, axes = drawing.new_figure()
    edges = check["edges"]
    for k, (group, test) in enumerate(check["groups"].items()):
        colour, label = (
            drawing.class_colour(k, len(check["groups"])),
            drawing.short_label(group, 20),
        )
        drawing.draw_histogram(axes, edges, test["training"]["share"], colour, f"{label}, training")
        heights, errors = test["held_out"]["share"], test["held_out"]["error"]
        drawing.draw_points(axes, edges, heights, errors, color=colour, label=f"{label}, held out")
    axes.set(xlabel=quantity, ylabel="Fraction of events / bin", xlim=(edges[0], edges[-1]))
    axes.set_ylim(0, axes.get_ylim()[1] * 1.2)
    axes.legend(loc="upper center", ncols=2)
    return Plot(f"overtraining_{name}", figure, f"{name}: training against held-out events.")
