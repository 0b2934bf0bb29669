"""Studies of a neural network: what it looks at, how sure it is, and how robust it is."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from mvakit.records.common import Numbers
from mvakit.records.networks import (
    BitFlipCurve,
    BoundaryEvents,
    DistanceRecord,
    DropoutRecord,
    LayerMovement,
    NetworkDetails,
    NetworkSummary,
    QuantisationRecord,
    RelevanceRecord,
    RobustnessRecord,
    ShufflingRecord,
    SuspiciousEvents,
)
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.parts import Item, Plot, Section, Table
from mvakit.report.wording import number, percent

ORDER = 70
_STILL_DEGREES = 1.0  # a layer that turned by less is pointed out


def sections(results: RunRecord) -> Iterator[Section]:
    for name, method in results["methods"].items():
        if "network" in (details := method.get("details", {})):
            yield Section(f"Network: {name}", list(_items(name, details)))


def _items(name: str, details: NetworkDetails) -> Iterator[Item]:
    yield _introduction(details["network"])
    if "quantisation" in details:
        yield _quantisation_text(details["quantisation"])
    if "robustness" in details:
        yield _robustness_plot(name, details["robustness"])
    if "dropout" in details:
        yield _dropout_plot(name, details["dropout"])
    if "distance" in details:
        yield _distance_plot(name, details["distance"])
    if "movement" in details and details["movement"]["layer"]:
        yield _movement_plot(name, details["movement"])
    if "bit_flips" in details:
        yield _bit_flip_plot(name, details["bit_flips"])
    if "relevance" in details:
        yield from _relevance_plots(name, details["relevance"])
    if "shuffling" in details:
        yield _shuffling_plot(name, details["shuffling"])
    if "boundary" in details:
        yield from _boundary_events(name, details["boundary"])
    if "suspicious" in details:
        yield _suspicious_events(details["suspicious"])


def _introduction(network: NetworkSummary) -> str:
    size = f" in {network['bytes']:,} bytes" if "bytes" in network else ""
    if "multiplications" in network:
        size += f", does {network['multiplications']:,} multiplications for an event,"
    events = (
        f"{network['studied']:,} held-out events" if "studied" in network else "held-out events"
    )
    return (
        f"The network has {network['weights']:,} weights{size} and was trained on the loss "
        f"{network['loss']}. These studies use the first fold's model, on {events}."
    )


def _quantisation_text(record: QuantisationRecord) -> str:
    if "auc" in record:
        metric, (before, after) = "AUC", as_array([record["auc_before"], record["auc"]])
    else:
        metric, (before, after) = "RMSE", as_array([record["rmse_before"], record["rmse"]])
    return (
        f"Quantising to 8 bits takes the {metric} from {number(before, 5)} to "
        f"{number(after, 5)} ({after - before:+.2g}), and the network from "
        f"{record['bytes_before']:,} to {record['bytes']:,} bytes, "
        f"{record['bytes_before'] / record['bytes']:.1f} times smaller. The scores and the saved "
        "model are those of the 8-bit network. Studies that need gradients or dropout use the "
        "network before quantising."
    )


def _robustness_plot(name: str, record: RobustnessRecord) -> Plot:
    figure, axes = drawing.new_figure()
    curves = {"random": record["random"], "FGSM": record["fgsm"], "PGD": record["pgd"]}
    for label, curve in curves.items():
        axes.plot(record["sizes"], as_array(curve), "o-", label=label)
    axes.set(
        xlabel="Shift of each input (standard deviations)", ylabel=_metric_label(record["measure"])
    )
    axes.legend()
    caption = (
        "Every input is shifted at once: at random, like noise, or in the direction that misleads "
        "the network most about each event (FGSM in one step, PGD in several). Real mismodelling "
        "does not aim at each event's true label, so read FGSM and PGD as a worst case."
    )
    return Plot(f"{name}_robustness", figure, caption)


def _dropout_plot(name: str, record: DropoutRecord) -> Plot:
    figure, axes = drawing.new_figure()
    scores, (low, median, high) = as_array(record["scores"]), as_array(record["quartiles"]).T
    axes.fill_between(scores, low, high, alpha=0.2, linewidth=0, label="central 50%")
    axes.plot(scores, median, "o-", label="median")
    axes.set(xlabel="Score", ylabel="Uncertainty from dropout", ylim=(0, None))
    axes.legend()
    caption = (
        "The standard deviation of an event's score when dropout is left on; its median is "
        f"{number(record['median'], 2)}. It shows where the network is unsure, and is not a "
        "calibrated error. With several classes the score is that of the likeliest class."
    )
    return Plot(f"{name}_dropout", figure, caption)


def _distance_plot(name: str, record: DistanceRecord) -> Plot:
    figure, axes = drawing.new_figure()
    low, median, high = as_array(record["quartiles"]).T
    axes.fill_between(record["shifts"], low, high, alpha=0.2, linewidth=0, label="central 50%")
    axes.plot(record["shifts"], median, "o-", label="median")
    axes.set(
        xlabel="Distance moved (standard deviations)",
        ylabel="Uncertainty / largest uncertainty",
        ylim=(0, 1.05),
    )
    axes.legend()
    caption = (
        "The uncertainty of the Gaussian process, after each event is moved in a random direction. "
        "At 1 the training events say nothing about an event, and it gets the score of an average "
        "one. Studies that need gradients use the network with its linear last layer."
    )
    return Plot(f"{name}_distance", figure, caption)


def _movement_plot(name: str, record: LayerMovement) -> Plot:
    layers, angles = record["layer"], as_array(record["angle"])
    figure, axes = drawing.new_figure(height=min(max(2.4, 0.8 + 0.2 * len(layers)), 12))
    axes.barh(range(len(layers)), angles, color=drawing.SIGNAL)
    axes.set_yticks(range(len(layers)), [short_label(layer) for layer in layers])
    axes.tick_params(axis="y", which="both", length=0)
    axes.set(xlabel="Angle turned in training (degrees)", ylim=(len(layers) - 0.4, -0.6))
    caption = (
        "How far training moved each layer: the angle between its weights at the start and at the "
        "end. At 0° a layer has learned nothing, and at 90° nothing of its random start is left."
    )
    if n_still := int(np.sum(angles < _STILL_DEGREES)):
        caption += (
            f" {n_still} of the {len(layers)} layers turned by less than {_STILL_DEGREES:g}°. Try "
            "more epochs, a larger learning_rate_init or another activation."
        )
    return Plot(f"{name}_layers", figure, caption)


def _suspicious_events(record: SuspiciousEvents) -> Table:
    has_classes = any("label" in event for event in record["events"])
    rows = [
        [
            event["file"],
            f"{event['entry']}" + (f", object {event['object']}" if "object" in event else ""),
            event.get("label", event["sample"]),
            number(event["weight"]),
            number(event["influence"]),
        ]
        for event in record["events"]
    ]
    caption = (
        f"The most suspicious of the first fold's {record['among']:,} training events: those with "
        "the largest influence on their own loss, at equal weights. Look at them for wrong labels "
        "or failed reconstruction. Clean samples have such events too, in their tails, so remove "
        "none for being listed here. Entries count from 0."
    )
    header = ["File", "Entry", "Class" if has_classes else "Sample", "Weight", "Influence / mean"]
    return Table(header, rows, caption)


def _bit_flip_plot(name: str, curve: BitFlipCurve) -> Plot:
    figure, axes = drawing.new_figure()
    rates, accuracy, spread = 100 * as_array([curve["rate"], curve["accuracy"], curve["spread"]])
    axes.axhline(accuracy[0], color=drawing.GREY, linestyle="--", label="no flips")
    axes.errorbar(rates[1:], accuracy[1:], spread[1:], fmt="o-", label="with flips")
    axes.set(xlabel="Flipped weights (%)", ylabel="Accuracy (%)", xscale="log")
    axes.legend()
    caption = (
        "Accuracy when stored weights are flipped at random, as by radiation or unreliable "
        "memory. The error bars show the spread between trials."
    )
    return Plot(f"{name}_bit_flips", figure, caption)


def _relevance_plots(name: str, record: RelevanceRecord) -> Iterator[Plot]:
    if len(relevance := record["features"]) > 1:
        figure, axes = drawing.bar_chart(list(relevance), list(relevance.values()))
        axes.set_xlabel("Mean |relevance|")
        yield Plot(f"{name}_relevance", figure, "Each feature's contribution to the output.")
    for k, feature in enumerate(dict.fromkeys(item["feature"] for item in record["maps"])):
        maps = [item for item in record["maps"] if item["feature"] == feature]
        n_columns = 10 if len(maps) > 4 else 4
        figure, panels = drawing.new_grid(2 * len(maps), n_columns, min(10 / n_columns + 0.3, 2.4))
        for item, left, right in zip(maps, panels[0::2], panels[1::2], strict=True):
            _draw_image(left, item["image"], short_label(item["class"], 14))
            _draw_image(right, item["relevance"], "relevance", signed=True)
        caption = (
            f"The mean of {feature} in each class, beside its mean relevance. Red raises the "
            "output and blue lowers it; with more than two classes it is that class's output."
        )
        yield Plot(f"{name}_heat_maps_{k + 1}", figure, caption)


def _shuffling_plot(name: str, record: ShufflingRecord) -> Plot:
    figure, axes = drawing.bar_chart(record["inputs"], as_array(record["losses"]))
    change = "Fall" if record["measure"] == "auc" else "Rise"
    axes.set_xlabel(f"{change} in {_metric_label(record['measure'])} when shuffled")
    caption = (
        f"Which inputs matter, on {record['events']:,} events. An event feature or a whole "
        "collection is shuffled among the events. One feature of a collection is shuffled among "
        "all objects, so each event keeps its number of objects. An input looks unimportant if "
        "others carry the same information."
    )
    return Plot(f"{name}_inputs", figure, caption)


def _metric_label(measure: str) -> str:
    return "RMSE / standard deviation" if measure == "relative rmse" else measure.upper()


def _boundary_events(name: str, record: BoundaryEvents) -> Iterator[Item]:
    events = record["events"]
    caption = f"The events nearest the decision boundary, out of {record['among']:,}."
    if "image" in events[0]:
        figure, panels = drawing.new_grid(len(events), len(events), 1.7)
        for axes, event in zip(panels, events, strict=True):
            likeliest = " or ".join(short_label(label, 10) for label in event["likeliest"])
            _draw_image(axes, event["image"], short_label(event["class"], 14))
            axes.set_xlabel(f"{likeliest}?", loc="center", size=8)
        yield Plot(f"{name}_boundary", figure, f"{caption} Above each is its true class.")
    if record["columns"]:
        rows = [
            [
                event["class"],
                ", ".join(f"{label} {percent(p)}" for label, p in event["likeliest"].items()),
                *map(number, event["values"]),
            ]
            for event in events
        ]
        yield Table(["True class", "Likeliest classes", *record["columns"]], rows, caption)


def _draw_image(axes: Axes, pixels: Numbers, title: str, signed: bool = False) -> None:
    """Draw an image, or a curve if the array has one axis. `signed` puts white at zero."""
    image = as_array(pixels)
    if image.ndim == 1:
        axes.plot(image, color=drawing.BACKGROUND if signed else drawing.SIGNAL, linewidth=1)
        axes.tick_params(labelsize=7)
    else:
        largest = np.abs(image).max() or 1.0
        axes.imshow(
            image,
            "RdBu_r" if signed else "Greys",
            vmin=-largest if signed else None,
            vmax=largest if signed else None,
            aspect="equal" if max(image.shape) <= 3 * min(image.shape) else "auto",
            interpolation="none",
        )
        axes.set(xticks=[], yticks=[])
    axes.set_title(title)
