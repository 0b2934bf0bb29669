"""A class's efficiency along a spectator."""

from typing import TypedDict

from mvakit.records.common import Numbers


class SculptingLevel(TypedDict):
    """One cut on the score, in bins of the spectator."""

    target: float  # the overall efficiency that the cut aims at
    threshold: float
    efficiency: float  # the one that it has
    edges: Numbers
    medians: Numbers  # of the spectator in each bin
    efficiencies: Numbers
    errors: Numbers
    chi2: float  # of a flat efficiency
    dof: int
    pvalue: float
    moved: float  # the share of the passing events that has moved to other bins


class SculptingRecord(TypedDict):
    levels: list[SculptingLevel]
    sculpted: bool
