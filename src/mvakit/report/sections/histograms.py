"""The histograms of a run that asks for no fit."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.report.parts import Section
from mvakit.report.stacks import stacked_plot

ORDER = 11
_CAPTION = (
    "Bins start with equal signal, and are merged until each has enough simulated background "
    "events. They are drawn equally wide. The yields are in histograms.root and workspace.json."
)


def sections(results: RunRecord) -> Iterator[Section]:
    if "fit" in results or "points" in results:
        return
    if histograms := results.get("histograms", {}).get(method := results["leading"]):
        plot = stacked_plot("score_histograms", histograms, method, _CAPTION, equal_widths=True)
        yield Section("Histograms for a fit", [plot])
