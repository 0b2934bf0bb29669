"""The angular resolution. Angles are in degrees, and positions in their own unit."""

from typing import TypedDict

from mvakit.records.common import Numbers


class AngularResolution(TypedDict, total=False):
    angle_median: float  # between the estimate and the truth
    angle_median_error: float
    angle_68: float  # the same, for 68% of the events
    angle_68_error: float


class AnglePoint(AngularResolution):
    low: float  # the edges of a bin of the energy
    high: float
    energy: float  # the median in it
    events: int


class ContainmentCurve(TypedDict):
    share: Numbers  # of the events
    angle: Numbers  # within which they lie


class DirectionMetrics(AngularResolution, total=False):
    angle_unit: str  # "°", or else that of a position, which may be unknown and so empty
    angle_curve: ContainmentCurve
    angle_profile: list[AnglePoint]  # only with `energy`
