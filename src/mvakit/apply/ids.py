"""What `apply` must know to give each row the right fold and the right event."""

from collections.abc import Mapping

import numpy as np

from mvakit.apply.chain import Schedule
from mvakit.apply.steps import Score, Step
from mvakit.arrays import Array
from mvakit.errors import Error, listing
from mvakit.events import Source
from mvakit.folds import combined_id
from mvakit.model.grouping import TELESCOPE_NAMES


def shifted_columns(
    schedule: Schedule, definitions: Mapping[str, str], source: Source
) -> list[str]:
    """The file's columns that `--define` replaces, and from which a model's hash picks the fold.

    The hash must see the file's values, or a shifted event would meet a model that trained on it.
    """
    replaced = [name for name in definitions if source.column(name)]
    touched: set[Step] = set()
    found = []
    for step, makers in schedule.items():
        own = [name for name in replaced if name in step.reads and name not in makers]
        indirect = [name for name, maker in makers.items() if maker in touched]
        if own or indirect:
            touched.add(step)
        if not (isinstance(step, Score) and step.hashes_features):
            continue
        # A sample's own `define` may have replaced the column in training too.
        redefined = set(step.model.provenance.get("redefined", ()))
        redefined -= set(dict(step.model.inputs.definitions))
        if unknown := indirect + [name for name in own if name in redefined]:
            raise Error(
                f"{step.name!r} picks each event's fold by a hash of its features, but with "
                f"--define it cannot tell what {listing(unknown)} was in training. Train with an "
                "event_id or, if the values are those of the training or the events are new, "
                "pass --no-event-id."
            )
        found += own
    return list(dict.fromkeys(found))


def telescope_column(step: Score, source: Source) -> str | None:
    if step.model.provenance.get("trust_event_id"):
        return None
    columns = ((name, source.schema.get(name)) for name in TELESCOPE_NAMES)
    return next((name for name, column in columns if column and column.kind == "number"), None)


def check_telescopes(step: Score, ids: Array, telescopes: Array, source: Source) -> None:
    """Different events that share an id would be averaged."""
    pairs = combined_id([ids, np.unique(telescopes, return_inverse=True)[1]])
    if repeats := len(pairs) - len(np.unique(pairs)):
        texts = step.model.fold_rule.id_expressions
        name = (step.model.id_columns or ["event_id"])[-1]
        raise Error(
            f"{source.name}: {repeats:,} rows repeat the id {listing(texts)} within one telescope, "
            "so different events would be averaged. Apply the model to each run's own file, or "
            f"make the id unique, as in --define '{name}={name} + 1000000000 * run'."
        )
