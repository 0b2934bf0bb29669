"""The histograms of a run that asks for no fit."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.report.parts import Plot, Section
from mvakit.report.stacks import stacked_figure

ORDER = 11
_CAPTION = (
    "Bins start with equal signal, and are merged until each has enough simulated background "
    "events. They are drawn equally wide. The yields are in histograms.root and workspace.json."
)


def sections(results: RunRecord) -> Iterator[Section]:
    if "fit" in results or "points" in results:
        return
    if histograms := results.get("histograms", {}).get(method := results["leading"]):
        figure = stacked_figure(histograms, method, equal_widths=True)
        plot = Plot("score_histograms", figure, _CAPTION)
        yield Section("Histograms for a fit", [plot])
