"""One fold model's scores of its training and its held-out events."""

from collections.abc import Iterator
from typing import Any

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import measured, number

ORDER = 40
_MOST_PLOTS = 6


def sections(results: Results) -> Iterator[Section]:
    checks = {n: m["overtraining"] for n, m in results["methods"].items() if "overtraining" in m}
    if not checks:
        return
    metric = "AUC" if results["classes"] else "RMSE"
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
    table = Table(
        ["Method", f"Training {metric}", "Held out", "Gap", *groups, "Overtraining"],
        rows,
        "For the first fold's model. A gap does not bias the figures in this report, which all "
        "come from held-out events.",
    )
    drawn = sorted(checks, key=lambda name: name != results["leading"])[:_MOST_PLOTS]
    yield Section("Overtraining", [*(_plot(name, checks[name], results) for name in drawn), table])


def _plot(name: str, check: dict[str, Any], results: Results) -> Plot:
    figure, axes = drawing.canvas()
    for k, (group, found) in enumerate(check["groups"].items()):
        shade, label = drawing.class_colour(k, len(check["groups"])), drawing.short(group, 20)
        drawing.filled(
            axes, check["edges"], found["training"]["share"], shade, f"{label}, training"
        )
        share, error = found["held_out"]["share"], found["held_out"]["error"]
        drawing.points(axes, check["edges"], share, error, color=shade, label=f"{label}, held out")
    quantity = {0: "Estimate − true", 2: "Score"}.get(
        len(results["classes"]), "Score of the true class"
    )
    axes.set(
        xlabel=quantity, ylabel="Share of events", xlim=(check["edges"][0], check["edges"][-1])
    )
    axes.set_ylim(0, axes.get_ylim()[1] * 1.2)
    axes.legend(loc="upper center", ncols=2)
    return Plot(f"overtraining_{name}", figure, f"{name}: training against held-out events.")
