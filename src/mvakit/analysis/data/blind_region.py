"""The blinded region: which events lie in it, be they recorded or simulated."""

from dataclasses import dataclass

import numpy as np

from mvakit.analysis.data.event_formula import EventFormula
from mvakit.arrays import Bool
from mvakit.errors import listing
from mvakit.expressions import Table
from mvakit.model.definitions import Definitions
from mvakit.model.inputs import Inputs
from mvakit.model.selection import Selected


@dataclass(frozen=True)
class VisibleRegion:
    """Recorded events that a component needs, such as a control region, while the rest is blind.

    Where it overlaps an expression that the user gave as `blind`, its events stay blind, and the
    simulated ones there have `Dataset.blinded`.
    """

    expression: str
    name: str


@dataclass(frozen=True)
class BlindRegion:
    """It fails closed: an event is outside only if expressions say so, and none is missing."""

    blind: bool | str
    visible: tuple[VisibleRegion, ...] = ()

    @property
    def is_everything(self) -> bool:
        return self.blind is True and not self.visible

    @property
    def expressions(self) -> list[str]:
        given = [self.blind] if isinstance(self.blind, str) else []
        return [*given, *self._exceptions] if self.blind else []

    @property
    def _exceptions(self) -> list[str]:
        return [region.expression for region in self.visible] if self.blind is True else []

    @property
    def outside(self) -> str:
        """The visible events as a condition, for the plots."""
        given = [f"not ({self.blind})"] if isinstance(self.blind, str) else []
        return " or ".join([*given, *self._exceptions])

    @property
    def sentence(self) -> str:
        if self.is_everything:
            return (
                "All recorded events are blind, so none is read. To compare the others with the "
                "simulation, say where a signal would be, as in blind: abs(mass - 125) < 5. "
                "blind: false shows all."
            )
        where = "" if self.blind is True else f" where {self.blind}"
        exceptions = (
            f", except in {listing(r.name for r in self.visible)}" if self._exceptions else ""
        )
        return f"Recorded events stay blind{where}{exceptions}." if self.blind else ""

    def event_formula(self, definitions: Definitions) -> EventFormula | None:
        """Under `group`, an event may lie in a window although its rows lie on either side."""
        if not isinstance(self.blind, str) or self._exceptions:
            return None
        return EventFormula.of(self.blind, definitions)

    def contains(self, table: Table, inputs: Inputs) -> Bool:
        """For each entry of a file's table. `inputs` has the definitions and the marks."""
        inside = np.full(len(table), bool(self.blind))
        if isinstance(self.blind, str):
            inside = ~surely(False, self.blind, table, inputs)
        for expression in self._exceptions:
            inside &= ~surely(True, expression, table, inputs)
        return inside


def surely(truth: bool, expression: str, table: Table, inputs: Inputs) -> Bool:
    """The entries in which a condition has this value, also if marks are taken as missing.

    Under `rows` the condition may be a list, and must then have the value for every object.
    """
    table = table.take(slice(None))
    table.invalid = table.invalid.copy()  # what is undefined here is not worth a warning
    text = expression if truth else f"!({expression})"
    inputs.parse(expression)  # so that a mistake is quoted as it was typed
    sure = np.ones(len(table), bool)
    unmarked = _without_marks(table, inputs.columns_for([text]), inputs.missing)
    for version in [table, unmarked] if unmarked else [table]:
        found = Selected.by(inputs.parse(text), inputs.define(version, [text]), repr(expression))
        if inputs.rows and found.lengths is not None:
            entry = np.arange(len(table)).repeat(found.lengths)
            sure &= np.bincount(entry, ~found.passes, len(table)) == 0
        else:
            sure &= found.events("the blinded region")
    return sure


def _without_marks(table: Table, names: list[str], marks: tuple[float, ...]) -> Table | None:
    """None if these columns hold no mark."""
    changed = {}
    for name in names if marks else ():
        column = table.column(name)
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
            marked = np.any([np.ma.getdata(column) == mark for mark in marks], axis=0)
            if marked.any():
                changed[name] = np.ma.masked_where(marked, column)
    return table.with_columns(changed) if changed else None
