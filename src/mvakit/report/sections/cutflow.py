"""The yields after each named cut."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.report.parts import Section
from mvakit.report.tables import cutflow_table

ORDER = 19
WITHOUT_METHODS = True


def sections(results: RunRecord) -> Iterator[Section]:
    if cutflow := results.get("cutflow"):
        yield Section("Cut flow", [cutflow_table(cutflow).shown()])
