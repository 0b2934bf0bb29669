"""The key `generated` of a sample."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from mvakit.analysis.config.values import Finite, Positive, PositiveFormula, Settings, evaluated


def _as_written(value: object) -> object:
    """A number, a formula of numbers, or else text such as `200 GeV`."""
    value = evaluated(value)
    if isinstance(value, int | float) and not value > 0:
        raise ValueError(f"It must be positive, but it is {value:g}")
    return value


Quantity = Annotated[Positive | str, BeforeValidator(_as_written)]


class GeneratedSettings(Settings):
    """What a simulation [has thrown](../tasks/fluxes.md#what-was-thrown), before any trigger."""

    index: Annotated[Finite, Field(ge=-10, le=10)]
    """Of the falling power law dN/dE, with either sign."""
    range: Annotated[list[Quantity], Field(min_length=2, max_length=2)]
    """The lowest and highest energy: in the unit of the true energy, or as in `200 GeV`."""
    events: PositiveFormula
    """In all the sample's files, with each reuse of a shower."""
    area: Quantity
    """Over which they were scattered, at right angles to them: in cm², or as in `2.3e5 m2`."""
    viewcone: Annotated[float, Field(ge=0, le=180)] = 0.0
    """For a diffuse simulation, the radius of its cone in degrees."""
