"""The `systematics:` key of an analysis file."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_serializer, model_validator

from mvakit import limits
from mvakit.analysis.config.values import Options, Settings, Text, Texts, evaluated


class Variation(Settings):
    """One side of a systematic. In the file, its `columns` stand directly beside `samples`."""

    columns: dict[Text, Text] = Field(default_factory=dict)  # each with what replaces it
    samples: dict[Text, Options] = Field(default_factory=dict)  # each with the keys that change

    @model_validator(mode="before")
    @classmethod
    def _from_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not keys:
            raise ValueError("Give {COLUMN: EXPR}, or {samples: {NAME: {files: ...}}}")
        columns = {name: text for name, text in keys.items() if name != "samples"}
        return {"columns": columns, "samples": keys.get("samples", {})}

    @model_serializer
    def _as_keys(self) -> Options:
        return {**self.columns, **({"samples": self.samples} if self.samples else {})}


class Systematic(Settings):
    up: Variation | None = None
    """The variation at +1σ: `{COLUMN: EXPR}`, or `{samples: {NAME: {KEY: ...}}}`."""
    down: Variation | None = None
    """The same at −1σ. One side alone is mirrored."""
    rate: Annotated[float, BeforeValidator(evaluated), Field(gt=-1, lt=100)] | None = None
    """In place of those, a relative change of the yield, such as 0.06."""
    samples: Annotated[Texts, Field(min_length=1)] | None = None
    """The names or labels of the samples that it touches. The default is all simulated ones."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.rate is None) == (not self.sides):
            raise ValueError("Give either a rate, such as 0.06 for 6%, or up and down")
        return self

    @property
    def sides(self) -> dict[str, Variation]:
        return {name: side for name, side in (("Up", self.up), ("Down", self.down)) if side}


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,79}", name):
        raise ValueError(
            "The name of a systematic goes into histograms and datacards. Start it with a letter, "
            "and use only letters, digits and _"
        )
    return name


Systematics = Annotated[
    dict[Annotated[Text, AfterValidator(_check_name)], Systematic],
    BeforeValidator(lambda value: {} if value is None else value),
    Field(max_length=limits.SYSTEMATICS.most),
]
