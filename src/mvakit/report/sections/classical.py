"""What the simple methods learned: cuts, coefficients and likelihood terms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report import drawing
from mvakit.report.parts import Code, Plot, Results, Section, Table
from mvakit.report.wording import number, percent

ORDER = 62
_MOST_ROWS = 30
_MOST_OUTPUTS = 8


def sections(results: Results) -> Iterator[Section]:
    methods = results["methods"]

    def having(key: str) -> list[tuple[str, dict[str, Any]]]:
        return [(name, method) for name, method in methods.items() if key in method["details"]]

    for name, method in having("boxes"):
        yield Section("Rectangular cuts" + f" of {name}" * (name != "cuts"), list(_boxes(method)))
    if tables := [_coefficients(name, method) for name, method in having("coefficients")]:
        yield Section("Coefficients", tables)
    items: list[Plot | str] = [_log_ratios(name, method) for name, method in having("log_ratios")]
    if items := items + [_grid(name, method["details"]["grid"]) for name, method in having("grid")]:
        yield Section("Densities", items)


def _after(method: dict[str, Any]) -> str:
    """A sentence, if the method's numbers are not about the features as given."""
    names = [name for name in method["transform"] if name != "fill"]
    return f" The features are those after {', '.join(names)}." if names else ""


def _boxes(method: dict[str, Any]) -> Iterator[str | Table | Code]:
    boxes = method["details"]["boxes"]
    rows = [[percent(b["aim"]), percent(*b["signal"]), percent(*b["background"])] for b in boxes]
    caption = "The best boxes of the first fold model, on the events that it never saw."
    yield Table(["Aim", "Signal efficiency", "Background efficiency"], rows, caption)
    if method["transform"]:
        yield (
            f"These cuts act on the features after {', '.join(method['transform'])}, so they "
            "cannot be pasted. Remove the method's transform to get cuts that can."
        )
    else:
        yield "Each line can be pasted as a selection into an analysis file or ROOT."
    yield Code("\n".join(f"# {percent(b['aim'])} of the signal\n{b['selection']}" for b in boxes))


def _coefficients(name: str, method: dict[str, Any]) -> Table:
    found = method["details"]["coefficients"]
    values, per_sigma = drawing.values(found["values"]), drawing.values(found["per_sigma"])
    order = np.argsort(-np.linalg.norm(per_sigma, axis=0), kind="stable")[:_MOST_ROWS]
    header, columns, last = (
        ["Coefficient", "× σ"],
        [*values, *per_sigma],
        [*found["intercepts"], None],
    )
    if len(values) > 1:
        header, columns, last = found["outputs"], list(values), found["intercepts"]
    rows = [
        [drawing.short(found["features"][j], 60), *(number(c[j]) for c in columns[:_MOST_OUTPUTS])]
        for j in order
    ]
    rows.append(["(intercept)", *map(number, last[:_MOST_OUTPUTS])])
    what = "log-odds" if found["outputs"] else "prediction"
    cut = len(order) < values.shape[1] or len(values) > _MOST_OUTPUTS
    caption = f"The terms of the first fold model's {what}, largest effect first."
    caption += _after(method) + " The rest are in results.json." * cut
    return Table([name, *header[:_MOST_OUTPUTS]], rows, caption)


def _log_ratios(name: str, method: dict[str, Any]) -> Plot:
    curves = method["details"]["log_ratios"]
    figure, panels = drawing.panels(len(curves), height=2.0)
    for axes, curve in zip(panels, curves, strict=True):
        axes.axhline(0, color=drawing.GREY, linewidth=0.7)
        axes.plot(curve["x"], drawing.values(curve["y"]), marker="o" * (len(curve["x"]) < 30))
        axes.set_xlabel(drawing.short(curve["feature"]))
    for axes in panels[::4]:
        axes.set_ylabel("ln(signal / background)")
    caption = f"{name} adds up these log ratios of densities, the most telling first."
    advice = " If they wiggle by chance, raise smoothing."
    return Plot(f"densities_{name}", figure, caption + advice + _after(method))


def _grid(name: str, grid: dict[str, Any]) -> str:
    return (
        f"{name} has {' × '.join(map(str, grid['bins']))} bins. Of these {grid['cells']:,} cells, "
        f"{grid['empty']:,} hold no training event and give the overall share of each class."
    )
