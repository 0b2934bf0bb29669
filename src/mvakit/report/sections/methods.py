"""The methods side by side, with what blending and tuning chose."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvakit.report.parts import Results, Section, Table
from mvakit.report.summary import method_table
from mvakit.report.wording import number, percent

ORDER = 5


def sections(results: Results) -> Iterator[Section]:
    header, rows = method_table(results)
    for row, figures in zip(rows, results["methods"].values(), strict=True):
        row.append(f"{number(figures['scoring_microseconds'], 2)} µs")
        row.append("yes" if figures["deployable"] else "no")
    caption = "Training is for all folds, and scoring for one event."
    items: list[Any] = [Table([*header, "Scoring", "Model file"], rows, caption)]
    for name, figures in results["methods"].items():
        if "blend" in figures:
            shares = [f"{percent(np.mean(w))} {member}" for member, w in figures["blend"].items()]
            items.append(
                f"{name} is {', '.join(shares)}, averaged over the folds. Each fold fits these "
                "weights on validation events among its own training events."
            )
        if "tuning" in figures:
            items.append(_tuning(name, figures["tuning"]))
    yield Section("Methods", items)


def _tuning(name: str, folds: list[Any]) -> Table:
    options = list(dict.fromkeys(key for f in folds for t in f["trials"] for key in t["options"]))
    rows = [
        [
            fold,
            len(search["trials"]),
            *(_value(search["chosen"].get(o, "as given")) for o in options),
        ]
        for fold, search in enumerate(folds)
    ]
    return Table(["Fold", "Trials", *options], rows, f"What tuning chose for {name} in each fold.")


def _value(value: Any) -> str:
    return number(value, 3) if isinstance(value, float) else str(value)
