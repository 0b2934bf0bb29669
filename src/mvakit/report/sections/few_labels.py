"""What unlabelled events gave, and how far apart the prototypes lie."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.run import RunRecord
from mvakit.records.training import PrototypeRecord, UnlabelledTrial
from mvakit.report.parts import Section, Table
from mvakit.report.summary import STEP_NAMES
from mvakit.report.wording import measured, number

ORDER = 52
_SPACES = {
    "classes": "a space learned from the classes",
    "masking": "a space learned without labels",
    "features": "the ranks of the features",
}


def sections(results: RunRecord) -> Iterator[Section]:
    methods = results["methods"]
    rows = [
        [name, STEP_NAMES[trial["step"]], fold, *_outcome(trial)]
        for name, method in methods.items()
        for trials in zip(*method.get("unlabelled", []), strict=True)
        for fold, trial in enumerate(trials)
    ]
    if rows:
        header = ["Method", "Step", "Fold", "Unlabelled events", "Metric", "Without", "With"]
        caption = (
            "On validation events from each fold's training events. A step is kept if it gains "
            "more than the error. To measure the gain on held-out events, add the method a "
            "second time without these keys."
        )
        table = Table([*header, "Change", "Decision"], rows, caption)
        yield Section("Events without labels", [table])
    tables = [
        _prototype_table(name, record)
        for name, method in methods.items()
        if (record := method.get("details", {}).get("prototypes"))
    ]
    if tables:
        yield Section("Prototypes", tables)


def _outcome(trial: UnlabelledTrial) -> list[str]:
    before, after = trial["before"], trial["after"]
    change = "–" if before is None else measured(after - before, trial["error"])
    decision = "kept" if trial["kept"] else "dropped"
    return [
        f"{trial['events']:,}",
        trial["metric"],
        number(before),
        number(after),
        change,
        decision,
    ]


def _prototype_table(name: str, record: PrototypeRecord) -> Table:
    distances = np.array(record["distances"], float)
    np.fill_diagonal(distances, np.inf)
    rows = [
        [label, number(events, 3), record["classes"][row.argmin()], number(row.min(), 2)]
        for label, events, row in zip(record["classes"], record["events"], distances, strict=True)
    ]
    caption = (
        f"{name}: the first fold's prototypes, in {_SPACES[record['space']]}. Distances are in "
        "units of an event's typical distance from its own prototype."
    )
    return Table(["Class", "Effective events", "Nearest class", "Distance"], rows, caption)
