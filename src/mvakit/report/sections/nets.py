"""Reasons to trust a network: what it looks at, how sure it is, and what it withstands."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mvakit.report import drawing
from mvakit.report.drawing import short, values
from mvakit.report.parts import Plot, Results, Section, Table
from mvakit.report.wording import number, percent

ORDER = 70

Items = Iterator[str | Plot | Table]
_ATTACKS = {"random": "random", "fgsm": "FGSM", "pgd": "PGD"}


def sections(results: Results) -> Iterator[Section]:
    for name, method in results.get("methods", {}).items():
        details = method.get("details") or {}
        if "network" in details:
            items = [_introduction(details["network"])]
            for key, draw in _PARTS.items():
                if key in details:
                    items.extend(draw(name, details[key]))
            yield Section(f"Network: {name}", items)


def _introduction(network: dict[str, Any]) -> str | Plot | Table:
    size = f" in {network['bytes']:,} bytes" if "bytes" in network else ""
    events = f"{network['studied']:,} events" if "studied" in network else "events"
    return (
        f"The network has {network['weights']:,} weights{size} and was trained on the loss "
        f"{network['loss']}. These studies use the first fold's model, on {events} it never saw."
    )


def _quantisation(name: str, found: dict[str, Any]) -> Items:
    measure = "auc" if "auc" in found else "rmse"
    before, after = values([found[f"{measure}_before"], found[measure]])
    yield (
        f"Quantising to 8 bits takes the {measure.upper()} from {number(before, 5)} to "
        f"{number(after, 5)} ({after - before:+.2g}), and the network from "
        f"{found['bytes_before']:,} to {found['bytes']:,} bytes, "
        f"{found['bytes_before'] / found['bytes']:.1f} times smaller. The scores and the saved "
        "model are those of the 8-bit network; gradients and dropout need the one before."
    )


def _robustness(name: str, found: dict[str, Any]) -> Items:
    figure, axes = drawing.canvas()
    for key, label in _ATTACKS.items():
        axes.plot(found["sizes"], values(found[key]), "o-", label=label)
    axes.set(xlabel="Shift of each input (standard deviations)", ylabel=found["measure"].upper())
    axes.legend()
    yield Plot(
        f"{name}_robustness",
        figure,
        "Every input is shifted at once: at random, like noise, or in the direction that misleads "
        "the network most about each event (FGSM in one step, PGD in several). No real "
        "mismodelling knows an event's truth, so read the attacks as a worst case.",
    )


def _dropout(name: str, found: dict[str, Any]) -> Items:
    figure, axes = drawing.canvas()
    scores, (low, median, high) = values(found["scores"]), values(found["quartiles"]).T
    axes.fill_between(scores, low, high, alpha=0.2, linewidth=0, label="central half")
    axes.plot(scores, median, "o-", label="median")
    axes.set(xlabel="Score", ylabel="Uncertainty from dropout", ylim=(0, None))
    axes.legend()
    yield Plot(
        f"{name}_dropout",
        figure,
        "The standard deviation of an event's score when dropout is left on; its median is "
        f"{number(found['median'], 2)}. It shows where the network is unsure, and is not a "
        "calibrated error. With several classes the score is that of the likeliest.",
    )


def _bit_flips(name: str, found: dict[str, Any]) -> Items:
    figure, axes = drawing.canvas()
    rates, accuracy, spread = (100 * values(found[key]) for key in ("rate", "accuracy", "spread"))
    axes.axhline(accuracy[0], color=drawing.GREY, linestyle="--", label="no flips")
    axes.errorbar(rates[1:], accuracy[1:], spread[1:], fmt="o-", label="with flips")
    axes.set(xlabel="Flipped weights (%)", ylabel="Accuracy (%)", xscale="log")
    axes.legend()
    yield Plot(
        f"{name}_bit_flips",
        figure,
        "Accuracy when each stored weight is flipped at random, as by radiation or unreliable "
        "memory. Bars show the spread between trials.",
    )


def _relevance(name: str, found: dict[str, Any]) -> Items:
    if len(ranks := found["features"]) > 1:
        figure, axes = drawing.bars(list(ranks), list(ranks.values()))
        axes.set_xlabel("Mean |relevance|")
        yield Plot(f"{name}_relevance", figure, "Each feature's share of the output.")
    for k, feature in enumerate(dict.fromkeys(item["feature"] for item in found["maps"])):
        maps = [item for item in found["maps"] if item["feature"] == feature]
        columns = min(max(len(maps), 2), 5) * 2 if len(maps) > 4 else 4
        figure, panels = drawing.panels(2 * len(maps), columns, min(10 / columns + 0.3, 2.4))
        for item, left, right in zip(maps, panels[0::2], panels[1::2], strict=True):
            _picture(left, item["image"], short(item["class"], 14))
            _picture(right, item["relevance"], "relevance", signed=True)
        yield Plot(
            f"{name}_heat_maps_{k + 1}",
            figure,
            f"The mean of {feature} in each class, beside its mean relevance. Red raises the "
            "output and blue lowers it; with more than two classes it is that class's output.",
        )


def _boundary(name: str, found: dict[str, Any]) -> Items:
    events = found["events"]
    caption = f"The events nearest the decision boundary, out of {found['among']:,}."
    if "image" in events[0]:
        figure, panels = drawing.panels(len(events), len(events), 1.7)
        for axes, event in zip(panels, events, strict=True):
            rivals = " or ".join(short(label, 10) for label in event["likeliest"])
            _picture(axes, event["image"], short(event["class"], 14))
            axes.set_xlabel(f"{rivals}?", loc="center", size=8)
        yield Plot(f"{name}_boundary", figure, f"{caption} Above each is its true class.")
    if found["columns"]:
        rows = [
            [
                event["class"],
                ", ".join(f"{label} {percent(p)}" for label, p in event["likeliest"].items()),
                *map(number, event["values"]),
            ]
            for event in events
        ]
        yield Table(["True class", "Likeliest classes", *found["columns"]], rows, caption)


def _picture(axes: Axes, cells: Any, title: str, signed: bool = False) -> None:
    image = values(cells)
    if image.ndim == 1:
        axes.plot(image, color=drawing.BACKGROUND if signed else drawing.SIGNAL, linewidth=1)
        axes.tick_params(labelsize=7)
    else:
        most = np.abs(image).max() or 1.0
        limits: Any = {"vmin": -most, "vmax": most} if signed else {}
        aspect: Any = "equal" if max(image.shape) <= 3 * min(image.shape) else "auto"
        shades = "RdBu_r" if signed else "Greys"
        axes.imshow(image, shades, aspect=aspect, interpolation="none", **limits)
        axes.set(xticks=[], yticks=[])
    axes.set_title(title)


_PARTS = {
    "quantisation": _quantisation,
    "robustness": _robustness,
    "dropout": _dropout,
    "bit_flips": _bit_flips,
    "relevance": _relevance,
    "boundary": _boundary,
}
