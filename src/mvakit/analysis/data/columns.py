"""What is read for each event of a sample: its features, and the further columns declared here."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.data.blind_region import BlindRegion
from mvakit.analysis.data.event_formula import EventFormula
from mvakit.analysis.data.frozen import Frozen
from mvakit.arrays import Bool
from mvakit.expressions import Table
from mvakit.model.inputs import Inputs
from mvakit.model.selection import Selected


@dataclass(frozen=True)
class EventColumn:
    """An optional array with an item for each event. This is all that the stages know of it.

    A task asks for one in its `columns`, and finds it in `Dataset.columns`.
    """

    name: str  # for messages; of a spectator, its expression
    # A value may be missing, a number must be finite, and a condition is true or false. A value is
    # also missing where a mark enters it, unless it is read as stored.
    # A name is a number or text, of which only a hash is kept.
    read_as: Literal["value", "stored", "number", "condition", "name"] = "value"
    # What an event of several rows gets: their weighted mean, whether any is true, or the item of
    # the row that counts most.
    in_group: Literal["mean", "any", "leading"] = "leading"
    in_training: bool = False  # whether a fit can depend on it, and so is redone if it changes
    may_be_feature: bool = False  # whether the default features keep the columns that it reads
    defaults_to_weight: bool = False  # in the samples that do not give it
    defaults_to_zero: bool = False  # likewise
    is_score: bool = False  # of a frozen model
    # A spectator is written with the scores. One that is shown is also plotted and checked.
    spectator: Literal["no", "shown", "hidden"] = "no"
    # Under `group`: this holds the operands from which a formula gives events that other column.
    operands_of: "tuple[EventColumn, EventFormula] | None" = None


def spectator(expression: str, shown: bool = True) -> EventColumn:
    return EventColumn(expression, in_group="mean", spectator="shown" if shown else "hidden")


def stored(expression: str) -> EventColumn:
    """Its value as a condition sees it, with any marks."""
    return EventColumn(expression, "stored")


# Each column with the expression that gives it.
Columns = dict[EventColumn, str]

TRAIN_WEIGHT = EventColumn("training weight", "number", in_training=True, defaults_to_weight=True)
ROW_WEIGHT = EventColumn("group weight", "number", may_be_feature=True)  # within the row's event
TELESCOPE = EventColumn("telescope", may_be_feature=True)  # under `group`, if the files name it
IN_SEARCH = EventColumn("replaced cut", "condition")  # of a background from data: none may be true
TIME = EventColumn("time", "number", in_training=True)
EXPOSURE = EventColumn("exposure", "number", defaults_to_zero=True)
# No expression gives these.
BLINDED = EventColumn("blind", "condition", "any")  # where a recorded event would be hidden
COPY = EventColumn("copy$", defaults_to_zero=True)  # which of the events of a row with a `count`
OBJECT_INDEX = EventColumn("object")  # under `rows`: each object's place in its event's list
GIVEN_TARGET = EventColumn("target")  # where `y` is the target's logarithm
POINT = EventColumn("point")  # the one whose parameters the features have
OFFSET = EventColumn("offset")  # where `y` and the scores are differences from this
X_AT_POINTS = EventColumn("points")  # events by points by the features that depend on a parameter


def frozen_scores(name: str) -> EventColumn:
    """Events by outputs, or with `parameters` events by points by outputs."""
    return EventColumn(f"scores of {name}", is_score=True)


def spectators(*expressions: str | None, shown: bool = True) -> Columns:
    return {spectator(text, shown): text for text in expressions if text}


def operands_of(column: EventColumn, formula: EventFormula) -> Columns:
    return {
        EventColumn(column.name, may_be_feature=True, operands_of=(column, formula)): formula.text
    }


@dataclass(frozen=True)
class SampleExpressions:
    inputs: Inputs  # with the sample's definitions, followed by the top-level ones
    selections: tuple[str, ...]
    weight: str | None
    generated: str | None  # summed before the selection, to scale by the cross section
    label: str | None  # the class of the whole sample
    label_from: str | None
    targets: tuple[str, ...]
    ids: tuple[str, ...]
    columns: Columns
    count: str | None = None
    blind_region: BlindRegion | None = None  # for simulated events that are compared with data
    targets_may_be_missing: bool = False
    frozen: tuple[Frozen, ...] = ()
    n_named_cuts: int = 0  # the last of `selections`, whose yields are counted one by one

    def with_inputs(self, inputs: Inputs) -> "SampleExpressions":
        return replace(self, inputs=replace(inputs, definitions=self.inputs.definitions))

    def selects(self, table: Table) -> Bool:
        """The entries of a file's table that pass the selections, or have an object that may."""
        passes, defined = np.ones(len(table), bool), self.inputs.define(table, self.selections)
        for text in self.selections:
            selected = Selected.by(self.inputs.parse(text), defined)
            if selected.lengths is None:
                passes &= selected.passes
        return passes

    @property
    def features(self) -> list[str]:
        return self.inputs.texts_of(self.inputs.features)

    @property
    def bookkeeping(self) -> list[str]:
        """The expressions that say what an event is or counts for. They must not be features."""
        others = [text for column, text in self.columns.items() if not column.may_be_feature]
        own = filter(None, [self.label_from, self.weight, self.count])
        return [*own, *self.targets, *self.ids, *others]

    @property
    def after_selection(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.bookkeeping, *self.columns.values()]))

    @property
    def file_columns(self) -> list[str]:
        before = [*self.selections, *filter(None, [self.generated])]
        before += self.blind_region.expressions if self.blind_region else []
        columns = self.inputs.columns_for([*self.after_selection, *before])
        return list(dict.fromkeys([*columns, *self.columns_of_frozen]))

    @property
    def columns_of_frozen(self) -> list[str]:
        return [name for frozen in self.frozen for name in frozen.file_columns]


def sample_expressions(
    settings: EventSettings, sample: SampleSettings, targets: list[str], further: Columns
) -> SampleExpressions:
    """Without any features, which are not known before the files are open."""
    optional = {
        TRAIN_WEIGHT: sample.train_weight,
        TIME: settings.time,
        EXPOSURE: sample.exposure,
        ROW_WEIGHT: settings.group and (settings.group.weight or "1"),
        IN_SEARCH: " && ".join(f"({settings.named_cuts[cut]})" for cut in sample.from_data or ()),
    }
    definitions = definitions_of(sample.define) + definitions_of(settings.define)
    for column, text in further.items() if settings.group else ():
        if column.spectator == "hidden" or column.read_as == "stored":
            further = further | operands_of(
                column, EventFormula.of(text, definitions_of(settings.define))
            )
    return SampleExpressions(
        Inputs(
            (),
            tuple(settings.missing),
            definitions=definitions,
            rows=settings.rows,
        ),
        tuple(filter(None, [sample.selection, *settings.cuts_of(sample)])),
        sample.weight,
        generated_expression(sample),
        None if targets else sample.label,
        None if targets else sample.label_from,
        tuple(targets) if sample.is_simulated else (),
        tuple(settings.id_expressions),
        spectators(*settings.spectators) | further | {c: t for c, t in optional.items() if t},
        None if sample.count == "1" else sample.count,
        n_named_cuts=0 if sample.from_data else len(settings.named_cuts),
    )


def generated_expression(sample: SampleSettings) -> str | None:
    if not sample.cross_section or isinstance(sample.generated_weight, float):
        return None
    given = sample.generated_weight
    return None if given and "/" in given else given or sample.weight or "1"
