"""The error of the signal strength μ that each method's fit expects."""

from typing import TypedDict

MOST_LUMINOSITY = 100.0  # a gain is not followed beyond this factor
UNMEASURED = "_unmeasured"  # ends the name of the twin of a systematic with `exploit: false`


class ErrorParts(TypedDict):
    """The first three add in quadrature. Systematics are listed by their parts, largest first."""

    statistics: float  # of the data, with what free factors cost
    simulation: float
    systematics: dict[str, float]
    constraints: dict[str, float]  # the error of each systematic after the fit, which was 1


class Gain(TypedDict):
    """Of the method `optimal` over the most precise of the others."""

    method: str
    over: str
    luminosity: float  # the factor on data and simulation with which the other would draw level
    rests_on: list[str]  # the systematics and free factors that it comes from, most first
