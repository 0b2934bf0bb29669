"""The keys of an analysis file. docs/analysis-file.md says what each means."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mvakit import limits
from mvakit.analysis.verdict.settings import CutSettings
from mvakit.errors import Error
from mvakit.expressions import Table, is_table, parse

Task = Literal["classification", "regression", "anomaly", "clustering"]
NegativeWeights = Literal["subtract", "ignore", "absolute"]


def _as_text(value: Any) -> Any:
    """YAML reads `1` and `true` as a number and a truth value; as labels they are text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    return value


def _as_list(value: Any) -> Any:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _worked_out(value: Any) -> Any:
    """A formula of numbers alone, such as `831.76 * 0.44`, is its value."""
    if not isinstance(value, str):
        return value
    try:
        formula = parse(value)
    except Error:
        return value
    return (
        value if formula.columns else float(formula.numbers(Table({}, np.arange(1), "A number"))[0])
    )


def _varying(text: str | None) -> str | None:
    if text is not None and not parse(text).columns:
        raise ValueError(f"{text!r} is the same in every event. Name a column, such as mass")
    return text


def _without_nan(value: Any) -> Any:
    """NaN always means missing, so it need not be listed."""
    return [item for item in _as_list(value) if str(item).lower() != "nan"]


def _short_for(key: str) -> BeforeValidator:
    """`select: mrmr` stands for `select: {method: mrmr}`, and `true` for the defaults."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value if value is None or isinstance(value, dict) else {key: value}

    return BeforeValidator(expand)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[Positive, BeforeValidator(_worked_out)]
Varying = Annotated[Text | None, AfterValidator(_varying)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Sample(Keys):
    name: Text | None = None
    files: Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]
    tree: str | list[str] | None = None
    columns: Texts | None = None
    layout: dict[str, Any] | None = None
    friends: Annotated[list[Any], BeforeValidator(_as_list)] = []
    label: Text | None = None
    label_from: Text | None = None
    weight: Text | None = None
    selection: Text | None = None
    total: Amount | dict[Text, Amount] | None = None
    cross_section: Amount | None = None
    generated_weight: Annotated[Positive | str | None, BeforeValidator(_worked_out)] = None
    data: bool = False

    @model_validator(mode="before")
    @classmethod
    def _table_as_data(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and "files" not in keys and is_table(keys.get("data")):
            return {**keys, "files": keys["data"], "data": False}
        return keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for a, b in (("label", "label_from"), ("total", "cross_section")):
            if getattr(self, a) is not None and getattr(self, b) is not None:
                raise ValueError(f"Give {a} or {b}, not both")
        if self.generated_weight is not None and self.cross_section is None:
            raise ValueError("generated_weight serves only with a cross_section")
        if self.data and (self.label or self.label_from or self.total or self.cross_section):
            raise ValueError("Recorded data take no label, total or cross_section")
        return self


class Split(Keys):
    train: Positive = 0.6
    validation: Positive = 0.2
    test: Positive = 0.2

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, keys: Any) -> Any:
        if isinstance(keys, list | tuple) and len(keys) == 3:
            return dict(zip(cls.model_fields, keys, strict=True))
        if isinstance(keys, list | tuple | float):
            raise ValueError(
                f"Give three shares, as in {{train: 0.6, validation: 0.2, test: 0.2}}, not {keys}"
            )
        return {} if keys is True else keys

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs((total := self.train + self.validation + self.test) - 1) > 1e-6:
            raise ValueError(
                f"train ({self.train:g}), validation ({self.validation:g}) and test "
                f"({self.test:g}) must sum to 1, not {total:g}. Give all three"
            )
        return self


class Tune(Keys):
    trials: Annotated[int, Field(ge=1)] = 20
    seconds: Positive | None = None
    space: dict[str, Any] | None = None


class Method(Keys):
    """Any further key is a parameter of the estimator."""

    model_config = ConfigDict(extra="allow")

    method: Any = None  # a name or, from Python, an estimator
    features: Texts | None = None
    transform: Texts | None = None
    select: Annotated[dict[str, Any] | None, _short_for("method")] = None
    tune: Annotated[Tune | None, _short_for("trials")] = None
    decorrelate: Varying = None
    calibrate: bool = False
    negative_weights: NegativeWeights | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, keys: Any) -> Any:
        return keys if isinstance(keys, dict) else {"method": keys}

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Complexity(Keys):
    option: str | None = None
    values: list[Any] | None = None


class Studies(Keys):
    method: str | None = None
    learning_curve: bool = False
    complexity: Annotated[Complexity | None, _short_for("option")] = None
    shuffled_labels: bool = False
    boundary: Annotated[Texts, Field(min_length=2, max_length=2)] | None = None


def _named(value: Any) -> Any:
    """`[bdt, fisher]` stands for `{bdt: {}, fisher: {}}`."""
    names = _as_list(value)
    return {name: {} for name in names} if names and all(type(n) is str for n in names) else value


class Analysis(Keys):
    task: Task = "classification"
    samples: Annotated[list[Sample], BeforeValidator(_as_list), Field(min_length=1)]
    signal: Text | None = None
    target: Varying = None
    features: Annotated[Texts, Field(min_length=1)] | None = None
    exclude: Texts = []
    categorical: Texts = []
    missing: Annotated[
        list[Annotated[float, Field(allow_inf_nan=False)]], BeforeValidator(_without_nan)
    ] = []
    event_id: Text | None = None
    spectators: Texts = []
    negative_weights: NegativeWeights = "subtract"
    luminosity: Amount | None = None
    skip_damaged: bool = False
    folds: Annotated[int, Field(ge=2, le=limits.FOLDS.most)] | None = None
    split: Split | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    methods: Annotated[dict[str, Method], BeforeValidator(_named), Field(min_length=1)] | None = (
        None
    )
    cut: CutSettings = Field(default_factory=CutSettings)
    blind: bool | str = True
    studies: Studies = Field(default_factory=Studies)

    @model_validator(mode="before")
    @classmethod
    def _target_means_regression(cls, keys: Any) -> Any:
        return (
            {"task": "regression", **keys}
            if isinstance(keys, dict) and keys.get("target")
            else keys
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds and self.split:
            raise ValueError("Give folds or split, not both")
        if not self.split:
            self.folds = self.folds or 5
        if (self.task == "regression") != (self.target is not None):
            raise ValueError("A regression, and no other task, takes target: EXPR")
        if self.task == "regression" and self.signal is not None:
            raise ValueError("A regression takes no signal")
        if not self.simulated:
            raise ValueError("Every sample has data: true, which leaves none to train on")
        labelled = [
            sample.label is not None or bool(sample.label_from) for sample in self.simulated
        ]
        needed = self.task == "classification" or (self.task != "regression" and any(labelled))
        if needed and not all(labelled):
            raise ValueError(
                "Each sample needs label: NAME or label_from: COLUMN (--label), or data: true if "
                "it is recorded data"
            )
        if any(sample.cross_section for sample in self.samples) != bool(self.luminosity):
            raise ValueError(
                "A sample's cross_section and the top-level luminosity go together. Give both, or "
                "scale the samples by their weight or total"
            )
        self.cut.check_data(any(sample.data for sample in self.samples), self.blind)
        return self

    @property
    def simulated(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.data]
