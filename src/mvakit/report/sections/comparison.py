"""How far each method is behind the best, on the same events."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.records.training import MetricGap
from mvakit.report.parts import Section, Table
from mvakit.report.wording import measured, number

ORDER = 6


def sections(results: RunRecord) -> Iterator[Section]:
    if not (comparison := results.get("comparison")):
        return
    reference = comparison["reference"]
    rows = [[reference, "", "", "the reference"]]
    for name, gap in sorted(comparison["behind"].items(), key=lambda item: item[1]["value"]):
        verdict = _verdict(gap)
        if name == comparison["cheapest"] and verdict != "undecided":
            verdict += ", and the cheapest to apply"
        rows.append(
            [name, measured(gap["value"], gap["error"]), number(gap.get("margin"), 2), verdict]
        )
    header = ["Method", f"{comparison['metric']} behind {reference}", "Real beyond", "Verdict"]
    caption = (
        "All methods score the same events, so a difference has a much smaller error than either "
        "value. "
    )
    if all("margin" in gap for gap in comparison["behind"].values()):
        caption += (
            "The error includes the randomness of training, and the margin for a real difference "
            "allows for the number of methods."
        )
    else:  # a run of the first release
        caption += "It counts as real if it exceeds two standard errors."
    yield Section("Is the difference real?", [Table(header, rows, caption)])


def _verdict(gap: MetricGap) -> str:
    if not gap["real"]:
        return "as good" if gap.get("negligible") else "undecided"
    return "worse" if gap["value"] > 0 else "better"
