"""Anomaly scores, and the most unusual events."""

from collections.abc import Iterator

from mvakit.records.method import MethodRecord
from mvakit.records.run import RunRecord
from mvakit.records.unsupervised import ScoreDistribution, UnusualEvent
from mvakit.report import drawing
from mvakit.report.drawing import short_label
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import number, percent

ORDER = 15


def sections(results: RunRecord) -> Iterator[Section]:
    methods, leading = results["methods"], results["leading"]
    if "unusual" in methods[leading]:
        plots = [_score_plot(name, method["distribution"]) for name, method in methods.items()]
        tables = [_threshold_table(methods), _event_table(leading, methods[leading]["unusual"])]
        yield Section("Unusual events", [*plots, *tables])


def _score_plot(name: str, distribution: ScoreDistribution) -> Plot:
    figure, axes = drawing.new_figure()
    edges, histograms = distribution["edges"], distribution["shapes"]
    for k, (group, histogram) in enumerate(histograms.items()):
        colour = drawing.class_colour(k, len(histograms))
        drawing.draw_histogram(axes, edges, histogram["share"], colour, short_label(group))
    axes.set(
        xlabel=f"Score of {short_label(name)}", ylabel="Fraction of events / bin", yscale="log"
    )
    axes.legend()
    return Plot(f"scores_{name}", figure, "Out-of-fold scores. A higher score is more unusual.")


def _threshold_table(methods: dict[str, MethodRecord]) -> Table:
    fractions = [percent(cut["passing"]) for cut in next(iter(methods.values()))["thresholds"]]
    rows = [
        [name, *(number(cut["score"]) for cut in method["thresholds"])]
        for name, method in methods.items()
    ]
    caption = "The cuts on the score that these fractions of ordinary events pass."
    return Table(["Ordinary events passing", *fractions], rows, caption)


def _event_table(name: str, events: list[UnusualEvent]) -> Table:
    rows = [
        [e["file"], e["entry"], number(e["score"]), f"{e['feature']} ({e['deviation']:+.1f} σ)"]
        for e in events
    ]
    caption = f"The events that {name} finds most unusual."
    return Table(["File", "Entry", "Score", "Feature furthest from its mean"], rows, caption)
