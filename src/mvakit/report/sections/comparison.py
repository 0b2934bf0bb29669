"""How far each method is behind the best, on the same events."""

from collections.abc import Iterator

from mvakit.report.parts import Results, Section, Table
from mvakit.report.wording import measured

ORDER = 6


def sections(results: Results) -> Iterator[Section]:
    if not (comparison := results.get("comparison")):
        return
    reference = comparison["reference"]

    def row(name: str, gap: str, words: str) -> list[str]:
        cheapest = (
            ", and the cheapest to apply" if name == comparison["cheapest"] != reference else ""
        )
        return [name, gap, words + cheapest]

    rows = [row(reference, "", "the reference")]
    for name, gap in sorted(comparison["behind"].items(), key=lambda item: item[1]["value"]):
        words = "as good" if not gap["real"] else "worse" if gap["value"] > 0 else "better"
        rows.append(row(name, measured(gap["value"], gap["error"]), words))
    header = ["Method", f"{comparison['metric']} behind {reference}", "Verdict"]
    caption = (
        "All methods score the same events, so a difference is known far better than either "
        "figure. It counts as real beyond two standard errors."
    )
    yield Section("Is the difference real?", [Table(header, rows, caption)])
