"""The keys that say what is trained."""

import warnings
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from mvakit.analysis.config.values import (
    Options,
    Positive,
    Settings,
    Text,
    Texts,
    as_list,
    refuse_constant,
    short_for,
)
from mvakit.errors import Error

NegativeWeights = Literal["subtract", "ignore", "absolute"]

_FlatVariables = Annotated[
    list[Annotated[Text, AfterValidator(refuse_constant)]],
    BeforeValidator(as_list),
    AfterValidator(lambda texts: list(dict.fromkeys(texts))),
    Field(max_length=3),
]
_DEFAULT_DISTANCES = {"exclude": 0.01, "penalise": 0.2}

# pydantic's models have a deprecated method of this name, which nothing here calls.
warnings.filterwarnings("ignore", 'Field name "construct" in "MethodSettings"')


class ConstructSettings(Settings):
    n_features: Annotated[int, Field(ge=1, le=50)] = 6
    """How many features to add, at most."""
    generations: Annotated[int, Field(ge=1, le=2000)] = 20
    """How long the search for each goes on."""


class TuneSettings(Settings):
    trials: Annotated[int, Field(ge=1)] = 20
    """The number of trials in each fold."""
    seconds: Positive | None = None
    """A budget for each fold. It makes the result depend on the machine's speed."""
    space: Options | None = None
    """The options to vary, as in `{max_depth: [3, 6], learning_rate: {low: 0.01, high: 0.3, log:
    true}}`. The default is the method's own space, without the options that you set."""


class DecorrelateSettings(Settings):
    signal: _FlatVariables = []  # noqa: RUF012
    """Up to three `EXPR`s in which the signal's efficiency is made flat."""
    background: _FlatVariables = []  # noqa: RUF012
    """The same for the background. `decorrelate: EXPR` is short for this key alone."""

    @model_validator(mode="after")
    def _names_a_variable(self) -> Self:
        if not self.variables:
            raise ValueError("Name a variable, as in {signal: [decay_time], background: [mass]}")
        return self

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.background, *self.signal]))

    @property
    def by_class(self) -> dict[int, list[str]]:
        return {label: own for label, own in enumerate([self.background, self.signal]) if own}

    def as_keys(self) -> object:
        is_plain = len(self.background) == 1 and not self.signal
        return self.background[0] if is_plain else self.model_dump(exclude_defaults=True)


def _for_the_background(value: Any) -> Any:
    return value if value is None or isinstance(value, dict) else {"background": value}


class MethodSettings(Settings):
    """The name is that of the model file and of the score's column. Any further key is a parameter
    of the method's [estimator](../methods/choosing.md)."""

    model_config = ConfigDict(extra="allow")

    method: Any = None
    """Which method, if not the name. From Python it may be an estimator."""
    model: Any = None
    """A [frozen model](../tasks/frozen.md): the path of one that `mvakit.load` reads. It is used as
    it is, and nothing is trained."""
    unseen: bool = False
    """Says that the frozen model was trained on none of these events."""
    features: Texts | None = None
    """Its own list, in place of the top-level one. For a frozen model, the `EXPR` for each of its
    inputs."""
    construct: Annotated[ConstructSettings | None, short_for("n_features")] = None  # type: ignore[assignment]
    """`true` adds [constructed features](../methods/construction.md)."""
    transform: Texts | None = None
    """[Transformations](../methods/transformations-and-selection.md) of the features. `[]` turns
    the method's default off."""
    select: Annotated[Options | None, short_for("method")] = None
    """A [selector](../methods/transformations-and-selection.md) of features, or its keys."""
    tune: Annotated[TuneSettings | None, short_for("trials")] = None
    """`true`, or a number of trials, searches its options with Optuna (extra `tune`)."""
    decorrelate: Annotated[DecorrelateSettings | None, BeforeValidator(_for_the_background)] = None
    """An `EXPR` in which the background's [efficiency is flat](../concepts/flat-efficiency.md), or
    keys for either class. A third of the training events is set aside to make it so."""
    calibrate: bool = False
    """Turn the score into a probability, on a fifth of the training events."""
    pretrain: bool = False
    """Learn features from [unlabelled samples](../tasks/few-labels.md), if that shows a gain."""
    self_training: bool = False
    """Train on its own labels of those samples too, if that shows a gain."""
    interval: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of true values that an [interval](../tasks/regression.md#intervals) holds."""
    negative_weights: NegativeWeights | None = None
    """In place of the top-level key."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, keys: Any) -> Any:
        return keys if isinstance(keys, dict) else {"method": keys}

    @model_validator(mode="after")
    def _frozen_or_trained(self) -> Self:
        steps = self.model_fields_set & set(type(self).model_fields) - {
            "model",
            "unseen",
            "features",
        }
        if self.model is not None and steps:
            raise ValueError(f"A frozen model is used as it is, and takes no {min(steps)}")
        if self.unseen and self.model is None:
            raise ValueError("unseen is for a frozen model. Give its path as model")
        return self

    @property
    def options(self) -> Options:
        return dict(self.model_extra or {})

    @property
    def flat_variables(self) -> tuple[str, ...]:
        return self.decorrelate.variables if self.decorrelate else ()

    @property
    def unlabelled_steps(self) -> list[str]:
        return [key for key in ("pretrain", "self_training") if getattr(self, key)]


def _methods_from_names(value: Any) -> Any:
    """`[bdt, fisher]` stands for `{bdt: {}, fisher: {}}`."""
    names = as_list(value)
    return {name: {} for name in names} if all(type(n) is str for n in names) else value


class TrainingKeys(Settings):
    methods: Annotated[dict[str, MethodSettings], BeforeValidator(_methods_from_names)] | None = (
        None
    )
    """Names, each with its keys, or just a list of methods. The default is the task's [short
    list](../methods/choosing.md). `[]` [trains nothing](../tasks/frozen.md#no-model)."""
    negative_weights: NegativeWeights = "subtract"
    """`ignore` trains without those events, and `absolute` on the weights' sizes. Yields and
    results always use the signed weights."""


class TrainingSettings(TrainingKeys):
    """The keys are declared apart, so that this property does not hide a task's key `given`."""

    @property
    def given(self) -> dict[str, MethodSettings]:
        return self.methods or {}

    @property
    def trained(self) -> dict[str, MethodSettings] | None:
        """Without the frozen ones. None stands for the task's defaults."""
        if self.methods is None:
            return None
        return {name: keys for name, keys in self.methods.items() if keys.model is None}


class MismodelledSettings(Settings):
    """The keys of `select` that concern features on which data and simulation disagree."""

    mismodelled: Literal["exclude", "penalise"]
    max_distance: Annotated[float, Field(gt=0, le=1)] | None = None

    @property
    def limit(self) -> float:
        """The Kolmogorov-Smirnov distance from which a feature is never selected."""
        return self.max_distance or _DEFAULT_DISTANCES[self.mismodelled]


def mismodelled_settings(select: Options | None) -> MismodelledSettings | None:
    keys = {k: v for k, v in (select or {}).items() if k in MismodelledSettings.model_fields}
    try:
        return MismodelledSettings.model_validate(keys) if keys else None
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"{first['loc'][0]}: {first['msg']}.") from None
