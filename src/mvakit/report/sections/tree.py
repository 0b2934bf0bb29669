"""The top of each single decision tree, as a chart of cuts."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section
from mvakit.report.wording import number, percent

ORDER = 60
_Node = dict[str, Any]


def sections(results: Results) -> Iterator[Section]:
    for name, method in results.get("methods", {}).items():
        if tree := method.get("details", {}).get("tree"):
            figure, axes = drawing.canvas(2 * drawing.WIDTH, 0.2 + 1.15 * _levels(tree["root"]))
            _Chart(axes, tree["root"], method["columns"], results.get("classes") or [])
            summary = (
                f"The first fold's tree has {tree['leaves']:,} leaves and {tree['depth']} levels "
                f"of cuts, after pruning with ccp_alpha = {number(tree['ccp_alpha'], 2)}."
            )
            caption = (
                "Each box gives the score of its training events and their share of the weight. "
                "A dashed box is divided further."
            )
            yield Section(f"The cuts of {name}", [summary, Plot(f"tree_{name}", figure, caption)])


def _levels(node: _Node) -> int:
    return 1 + max(map(_levels, node.get("children", [])), default=0)


def _means(node: _Node) -> list[float]:
    return [node["value"][0], *(v for child in node.get("children", []) for v in _means(child))]


class _Chart:
    def __init__(self, axes: Axes, root: _Node, columns: list[str], classes: list[str]) -> None:
        self.axes, self.columns, self.classes = axes, columns, classes
        self.low, self.high = min(_means(root)), max(_means(root))
        self.n_ends = 0
        self._draw(root, 0)
        axes.set(xlim=(-0.6, self.n_ends - 0.4), ylim=(_levels(root) - 0.65, -0.35))
        axes.set_axis_off()

    def _draw(self, node: _Node, level: int) -> float:
        """Returns the node's place, which is midway between its children."""
        places = [self._draw(child, level + 1) for child in node.get("children", [])]
        place = sum(places) / 2 if places else self.n_ends
        self.n_ends += not places
        centred: dict[str, Any] = {"ha": "center", "va": "center", "size": 8}
        for end, answer in zip(places, _answers(node), strict=False):
            self.axes.plot([place, end], [level, level + 1], color=drawing.GREY, linewidth=0.8)
            ground = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            self.axes.text(0.45 * place + 0.55 * end, level + 0.55, answer, bbox=ground, **centred)
        score, colour, strength = self._verdict(node["value"])
        lines = [score, f"{percent(node['share'])} of the weight"]
        box = {
            "boxstyle": "round,pad=0.35",
            "facecolor": [1 - 0.45 * strength * (1 - part) for part in to_rgb(colour)],
            "edgecolor": drawing.GREY,
            "linestyle": "-" if places or node["leaf"] else "--",
        }
        question = [_question(node, self.columns)] if places else []
        self.axes.text(place, level, "\n".join(question + lines), bbox=box, **centred)
        return place

    def _verdict(self, value: list[float]) -> tuple[str, str, float]:
        """A score in words, and the colour and strength of its box."""
        if len(value) > 1:
            k = value.index(max(value))
            text = f"{percent(value[k])} {drawing.short(str(self.classes[k]), 14)}"
            return text, drawing.colour(k), value[k]
        if self.classes:
            colour = drawing.SIGNAL if value[0] > 0.5 else drawing.BACKGROUND
            return f"score {number(value[0], 3)}", colour, abs(2 * value[0] - 1)
        strength = (value[0] - self.low) / ((self.high - self.low) or 1)
        return f"mean {number(value[0])}", drawing.SIGNAL, strength


def _question(node: _Node, columns: list[str]) -> str:
    feature = drawing.short(columns[node["feature"]], 26)
    if "categories" in node:
        listed = ", ".join(f"{value:.10g}" for value in node["categories"])
        return f"{feature} in {{{drawing.short(listed, 20)}}}?"
    return f"{feature} ≤ {number(node['threshold'])}?" if "threshold" in node else f"has {feature}?"


def _answers(node: _Node) -> tuple[str, str]:
    if not node.get("has_missing") or not {"threshold", "categories"} & node.keys():
        return "yes", "no"
    return ("yes, or missing", "no") if node["missing_left"] else ("yes", "no, or missing")
