"""The efficiency of the background and the signal as a function of each spectator."""

from collections.abc import Iterator
from typing import NamedTuple

from mvakit.records.run import RunRecord
from mvakit.records.sculpting import SculptingLevel
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import percent

ORDER = 45
_MAX_PLOTS = 8


class _FlatnessTest(NamedTuple):
    of_class: str
    spectator: str
    method: str
    levels: list[SculptingLevel]
    sculpted: bool


def sections(results: RunRecord) -> Iterator[Section]:
    items: list[Item] = []
    for of_class, found in (
        ("background", results.get("sculpting", {})),
        ("signal", results.get("signal_sculpting", {})),
    ):
        tests = [
            _FlatnessTest(of_class, spectator, name, record["levels"], record["sculpted"])
            for spectator, methods in found.items()
            for name, record in methods.items()
            if record["levels"]
        ]
        best_first = sorted(tests, key=lambda test: test.method != results["best"])
        items += [*map(_plot, best_first[:_MAX_PLOTS]), _table(tests)] if tests else []
    introduction = (
        "A cut that passes more background at some values of a spectator than at others can create "
        "a peak in its spectrum. In the signal, it biases what is measured from the shape, such as "
        "a lifetime. A flat efficiency means that the shape is kept."
    )
    if items:
        yield Section("Sculpting", [introduction, *items])


def _plot(test: _FlatnessTest) -> Plot:
    figure, axes = drawing.new_figure(height=3.2)
    for index, level in enumerate(test.levels):
        x, y, error = as_array([level["medians"], level["efficiencies"], level["errors"]])
        colour, label = drawing.colour(index), percent(level["target"])
        axes.errorbar(x, y, error, fmt="o", elinewidth=1, color=colour, label=label)
        axes.axhline(level["efficiency"], color=colour, linewidth=0.8, linestyle="--")
    if test.of_class == "signal":
        axes.set_ylim(0, 1.25)
    else:
        lowest = min(level["efficiency"] for level in test.levels)
        axes.set_yscale("log")
        axes.set_ylim(max(min(axes.get_ylim()[0], lowest / 3), lowest / 100), 2.5)
    axes.set_xlabel(drawing.axis_title(test.spectator))
    axes.set_ylabel(f"{test.of_class.capitalize()} efficiency")
    axes.set_title(short_label(test.method))
    axes.legend(loc="upper center", ncols=3)
    caption = f"{test.method} {'distorts' if test.sculpted else 'keeps'} the shape."
    stem = "signal_sculpting" if test.of_class == "signal" else "sculpting"
    return Plot(f"{stem}_{test.method}_{test.spectator}", figure, caption)


def _table(tests: list[_FlatnessTest]) -> Table:
    targets = sorted({level["target"] for test in tests for level in test.levels}, reverse=True)
    rows = []
    for _, spectator, method, levels, sculpted in tests:
        cells = {level["target"]: f"{level['chi2']:,.1f} / {level['dof']}" for level in levels}
        verdict = "sculpted" if sculpted else "kept"
        rows.append([spectator, method, *(cells.get(target, "–") for target in targets), verdict])
    header = ["Spectator", "Method", *(f"χ²/dof at {percent(t)}" for t in targets), "Shape"]
    caption = f"The {tests[0].of_class}'s χ² against a flat efficiency, at each overall efficiency."
    return Table(header, rows, caption)
