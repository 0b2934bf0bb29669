"""The forms of the key `target`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_serializer, model_validator

from mvakit.analysis.config.analysis_file import validated
from mvakit.analysis.config.values import ColumnExpression, Options, Settings, Text, Texts

_Vector = Annotated[Texts, Field(min_length=2, max_length=3)]
_Point = Annotated[Texts, Field(min_length=2, max_length=2)]


class DirectionSettings(Settings):
    """A [direction](../tasks/directions.md) as the target. All angles are in radians."""

    direction: _Vector | None = None
    """`[zenith, azimuth]`, or the three components of a vector."""
    start: _Vector | None = None
    """A first estimate of the `direction`, in either form. Methods learn a correction to it."""
    position: _Point | None = None
    """In place of a direction, the source's `[x, y]` in the camera or the field of view."""
    origin: _Point | None = Field(None, alias="from")
    """The image's centre of gravity, in the unit of the `position`."""
    along: Text | None = None
    """The angle of the image's main axis, from x towards y."""
    angle: ColumnExpression = None
    """In place of a direction, one periodic angle."""
    energy: ColumnExpression = None
    """An `EXPR` against which the resolution is given, in the bins of `edges`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.direction, self.position, self.angle))) != 1:
            raise ValueError("Give one of direction, position and angle")
        if not bool(self.position) == bool(self.origin) == bool(self.along):
            raise ValueError("position: [X, Y], from: [COG_X, COG_Y] and along: ANGLE go together")
        if self.start and not self.direction:
            raise ValueError("start serves only with a direction")
        return self

    @model_serializer
    def _as_keys(self) -> Options:
        fields = type(self).model_fields
        return {fields[key].alias or key: value for key, value in self if value is not None}

    @property
    def expressions(self) -> list[str]:
        """Those of the truth."""
        return self.direction or self.position or [str(self.angle)]


def _from_keys(value: Any) -> Any:
    """Or a mistake in these keys would be reported as a target that is no text."""
    return validated(value, DirectionSettings) if isinstance(value, dict) else value


Target = Annotated[
    ColumnExpression | Annotated[list[Text], Field(min_length=1)] | DirectionSettings,
    BeforeValidator(_from_keys),
]
