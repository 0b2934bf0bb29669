"""The methods side by side, with what blending and tuning chose."""

from collections.abc import Iterator

import numpy as np

from mvakit.records.run import RunRecord
from mvakit.records.training import TuningRecord
from mvakit.report.parts import Item, Section, Table
from mvakit.report.summary import method_table
from mvakit.report.wording import number, percent

ORDER = 5


def sections(results: RunRecord) -> Iterator[Section]:
    header, rows = method_table(results)
    for row, method in zip(rows, results["methods"].values(), strict=True):
        time = method["scoring_microseconds"]
        row.append("–" if method["method"] == "frozen" else f"{number(time, 2)} µs")
        row.append("yes" if method["deployable"] else "no")
    caption = "The training time is for all folds, and the scoring time for one event."
    items: list[Item] = [Table([*header, "Scoring", "Model file"], rows, caption)]
    for name, method in results["methods"].items():
        if "blend" in method:
            members = [
                f"{percent(float(np.mean(w)))} {member}" for member, w in method["blend"].items()
            ]
            items.append(
                f"{name} is {', '.join(members)}, averaged over the folds. Each fold fits these "
                "weights on validation events taken from its own training events."
            )
        if "builds_on" in method:
            shares = {member: float(np.mean(w)) for member, w in method["builds_on"].items()}
            members = [f"{percent(share)} {member}" for member, share in shares.items()]
            items.append(
                f"{name} starts from the log-odds of {', '.join(members)}, and for the rest from "
                "those of its own network. It then takes out what the nuisances could mimic."
            )
        if "tuning" in method:
            items.append(_tuning_table(name, method["tuning"]))
    yield Section("Methods", items)


def _tuning_table(name: str, searches: list[TuningRecord]) -> Table:
    trials = [trial for search in searches for trial in search["trials"]]
    options = list(dict.fromkeys(option for trial in trials for option in trial["options"]))
    rows = [
        [
            fold,
            len(search["trials"]),
            *(_option_cell(search["chosen"].get(option, "as given")) for option in options),
        ]
        for fold, search in enumerate(searches)
    ]
    return Table(["Fold", "Trials", *options], rows, f"What tuning chose for {name} in each fold.")


def _option_cell(value: object) -> str:
    return number(value, 3) if isinstance(value, float) else str(value)
