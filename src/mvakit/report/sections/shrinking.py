"""What a budget of trees has cost."""

from collections.abc import Iterator

from mvakit.report.parts import Results, Section, Table
from mvakit.report.wording import measured, number

ORDER = 66


def sections(results: Results) -> Iterator[Section]:
    rows = [
        [
            name,
            f"{found['trees_after']:,} of {found['trees_before']:,}",
            found.get("measure", "–"),
            number(found.get("before")),
            number(found.get("after")),
            measured(found.get("loss"), found.get("loss_error")),
        ]
        for name, method in results.get("methods", {}).items()
        if (found := method.get("details", {}).get("shrinking"))
    ]
    if rows:
        header = ["Method", "Trees kept", "Measure", "With all", "With those kept", "Loss"]
        caption = (
            "On the validation events of the first fold, whose labels played no part in choosing "
            "the trees. Every other figure of these methods is that of the shrunken models."
        )
        yield Section("Shrinking to a budget of trees", [Table(header, rows, caption)])
