"""The yields after each named cut of the selection."""

from typing import NotRequired, TypedDict

from mvakit.records.fit import Measured

NO_CUT = "no cut"


class CutflowRow(TypedDict):
    """A yield is None where it is not known.

    That is so for a background from data before the last cut, and where a weight is missing.
    """

    expression: str
    processes: dict[str, Measured | None]
    background: Measured | None  # of all processes but the signal's
    data: NotRequired[float | None]  # None while any recorded event is blind


# By the names of the cuts, after `NO_CUT`.
Cutflow = dict[str, CutflowRow]
