"""The features that `construct` evolved, what they gain, and how well the folds agree."""

import json
from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.records.training import ConstructionRecord
from mvakit.report.parts import Code, Item, Section, Table
from mvakit.report.wording import measured, number, percent

ORDER = 58


def sections(results: RunRecord) -> Iterator[Section]:
    for name, method in results["methods"].items():
        if record := method.get("construction"):
            yield Section(f"Features constructed for {name}", list(_items(name, record)))


def _items(name: str, record: ConstructionRecord) -> Iterator[Item]:
    folds = record["folds"]
    if not any(folds):
        yield (
            f"No expression clearly helped on validation events, so {name} uses only the features "
            "that it was given."
        )
        return
    if gain := record.get("held_out"):
        yield (
            f"On the first fold's held-out events, the {gain['metric']} of {name} is "
            f"{number(gain['before'])} without the new features and {number(gain['after'])} with "
            f"them, a change of {measured(gain['after'] - gain['before'], gain['error'])}."
        )
    rows = [
        [fold, feature["expression"], percent(feature["gain"]), f"{count} of {len(folds)}"]
        for fold, features in enumerate(folds)
        for feature, count in zip(features, record["agreement"][fold], strict=True)
    ]
    caption = (
        "Each fold searches its own training events. The gain is the share of a quick learner's "
        "validation loss that a feature removes, after those above it. The last column counts the "
        "folds that have a feature with a rank correlation above 0.9 to this one."
    )
    yield Table(["Fold", "Expression", "Gain", "Folds that agree"], rows, caption)
    fold, features = next((fold, features) for fold, features in enumerate(folds) if features)
    yield (
        f"To use those of fold {fold} without a search, paste this into the analysis file and add "
        "the names to the features. Other folds' events went into them, so such a run's metrics "
        "are slightly optimistic. In define, a value listed under missing is an ordinary number."
    )
    lines = (
        f"  constructed_{k}: {json.dumps(feature['expression'], ensure_ascii=False)}"
        for k, feature in enumerate(features, 1)
    )
    yield Code("\n".join(["define:", *lines]))
