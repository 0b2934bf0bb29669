"""The `systematics:` key of an analysis file."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_serializer,
    model_validator,
)

from mvakit import limits
from mvakit.analysis.config.values import (
    BY_FORM,
    PLAIN,
    WITH_KEYS,
    Finite,
    Options,
    PositiveFormula,
    Settings,
    Text,
    Texts,
    evaluated,
)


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


class RateFactors(Settings):
    up: PositiveFormula
    """The factor on the yield at +1σ, such as 1.08."""
    down: PositiveFormula | None = None
    """That at −1σ, such as 0.95. The default is one over `up`."""

    @model_validator(mode="after")
    def _are_factors(self) -> Self:
        if max(self.up, self.down or 0) < 0.5:
            raise ValueError(
                "up and down are factors. For +8% and −5%, write {up: 1.08, down: 0.95}"
            )
        return self


def _not_a_factor(rate: float) -> float:
    """A datacard has 1.06 where the key has 0.06."""
    if rate >= 0.9 and rate != 1:
        raise ValueError(
            f"{rate:g} could be a factor, as in a datacard, or an uncertainty of {rate:.0%}. Write "
            f"rate: {{up: {rate:g}}} for the first (short: rate: {rate - 1:.6g}), and "
            f"rate: {{up: {rate + 1:.6g}}} for the second"
        )
    return rate


_Change = Annotated[Finite, BeforeValidator(evaluated), Field(gt=-1), AfterValidator(_not_a_factor)]
_Rate = Annotated[Annotated[_Change, PLAIN] | Annotated[RateFactors, WITH_KEYS], BY_FORM]


class Systematic(Settings):
    up: Variation | None = None
    """The variation at +1σ: `{COLUMN: EXPR}`, or `{samples: {NAME: {KEY: ...}}}`."""
    down: Variation | None = None
    """The same at −1σ. One side alone is mirrored."""
    rate: _Rate | None = None
    """In place of those, a relative change of the yield, such as 0.06, or its two factors."""
    samples: Annotated[Texts, Field(min_length=1)] | None = None
    """The samples that it touches: names, processes, labels, or patterns such as `dy_*`. The
    default is all simulated ones."""
    exploit: bool = True
    """`false` is for a variation that is no true model, such as the difference of two generators.
    The result then [gains nothing from it](../methods/optimal.md#what-the-gain-rests-on)."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.rate is None) == (not self.sides):
            raise ValueError("Give either a rate, such as 0.06 for 6%, or up and down")
        return self

    @property
    def sides(self) -> dict[str, Variation]:
        return {name: side for name, side in (("Up", self.up), ("Down", self.down)) if side}

    @property
    def factors(self) -> tuple[float, float]:
        """Of a rate, at −1σ and +1σ."""
        if isinstance(self.rate, RateFactors):
            return self.rate.down or 1 / self.rate.up, self.rate.up
        return 1 / (1 + (self.rate or 0)), 1 + (self.rate or 0)


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,79}", name):
        raise ValueError(
            "This name goes into histograms and datacards. Start it with a letter, and use only "
            "letters, digits and _"
        )
    return name


ParameterName = Annotated[Text, AfterValidator(_check_name)]
Systematics = Annotated[
    dict[ParameterName, Systematic],
    BeforeValidator(lambda value: {} if value is None else value),
    Field(max_length=limits.SYSTEMATICS.most),
]
