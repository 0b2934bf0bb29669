"""The events or objects that a selection picks, in an analysis and in `apply`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvakit.arrays import Bool, Int64
from mvakit.errors import Error
from mvakit.expressions import Expression, Table, parse
from mvakit.expressions.table import is_awkward
from mvakit.model.objects import common_lengths, flattened


@dataclass(frozen=True)
class Selected:
    """One flag for each event of a chunk or, if there are `lengths`, for each object."""

    name: str  # of the selection, in a message
    passes: Bool
    lengths: Int64 | None = None

    @classmethod
    def by(cls, expression: Expression, table: Table, name: str = "--selection") -> "Selected":
        values = expression.values(table)
        if values.ndim == 1:
            return cls(name, _is_true(values, table))
        lengths = common_lengths({expression.text: values}, table, name)
        return cls(name, _is_true(flattened(values, lengths), table), lengths)

    def events(self, subject: str) -> Bool:
        if self.lengths is not None:
            raise Error(
                f"{self.name} is a list in each event, but {subject} has one value an event. "
                "Reduce the list, as in Any(Jet_pt > 30)."
            )
        return self.passes

    def objects(self, lengths: Int64, subject: str) -> Bool:
        if self.lengths is None:
            return self.passes.repeat(lengths)
        if not np.array_equal(lengths, self.lengths):
            raise Error(f"{self.name} is a list of another length than {subject}.")
        return self.passes

    def blank(self, values: Any, flags: bool = False) -> Any:
        """Make the other rows missing or, for `flags`, false.

        A selection of objects touches only the lists that have its length.
        """
        if not is_awkward(values):
            if self.lengths is None:
                return _blank(values, self.passes, flags)
            if values.ndim != 2 or (self.lengths != values.shape[1]).any():
                return values
            return _blank(values.reshape(-1), self.passes, flags).reshape(values.shape)
        import awkward as ak

        keep = self.passes
        if self.lengths is not None:
            if not np.array_equal(list_lengths(values), self.lengths):
                return values
            keep = ak.unflatten(keep, self.lengths)
        keep = ak.broadcast_arrays(keep, values)[0]
        if "string" in str(values.type):
            return ak.where(keep, values, "")
        return values & keep if flags else ak.where(keep, values * 1.0, np.nan)


def list_lengths(values: Any) -> Int64:
    import awkward as ak

    return ak.to_numpy(ak.fill_none(ak.num(values), 0))


def _is_true(values: Any, table: Table) -> Bool:
    flat = Table({"selection": values}, np.arange(len(values)), table.origin)
    return parse("selection").passes(flat)


def _blank(values: Any, passes: Bool, flags: bool) -> Any:
    keep = np.broadcast_to(passes.reshape(-1, *[1] * (values.ndim - 1)), values.shape)
    if flags:
        return values & keep
    if values.dtype.kind in "iu":  # a float would round an id
        return np.ma.masked_where(~keep, values)
    if values.dtype.kind in "bf":
        return np.where(keep & ~np.ma.getmaskarray(values), np.ma.getdata(values), np.nan)
    return np.where(keep, values, np.array(None))
