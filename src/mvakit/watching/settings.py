"""The keys of a watch file."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WrapValidator, field_validator, model_validator

from mvakit.analysis.config.analysis_file import read_keys, validated
from mvakit.analysis.config.values import (
    ColumnExpression,
    Positive,
    PositiveFormula,
    Selection,
    Settings,
    Text,
    Texts,
    as_list,
    short_for,
)
from mvakit.errors import Error, located
from mvakit.events.storage import is_local
from mvakit.expressions import is_table

PIPE = "-"
Paths = Annotated[list[Path], BeforeValidator(as_list)]


class MonitorSettings(Settings):
    by: ColumnExpression = None
    """A new block begins where this changes, such as the number of the run."""
    events: Annotated[int, Field(ge=100)] = 10_000
    """Without `by`, the size of a block."""
    reference: Paths = Field(default_factory=list)
    """Files or globs of events taken in good conditions. By default, the first blocks."""
    features: Texts = Field(default_factory=list)
    """The expressions to compare. By default, those features of the models that are one number."""
    least_change: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of the events that must have moved in a feature or a score."""
    least_passing_change: Annotated[float, Field(ge=0)] = 0.2
    """The relative change that the odds of passing `selection` must show."""


class AlertSettings(Settings):
    on_region: Text
    """Whether an event comes from the source's direction."""
    off_region: Annotated[Texts, Field(min_length=1)]
    """The same for the region without a source, or a list of such regions."""
    alpha: PositiveFormula
    """The exposure of the on region over that of all the off regions."""
    windows: Annotated[list[Positive], BeforeValidator(as_list), Field(min_length=1, max_length=20)]
    """The lengths of time, in seconds, over which an excess is sought."""
    false_alarms_per_year: PositiveFormula = 1
    """How many alerts chance alone may raise in a year of observing, in all windows together."""

    @field_validator("windows")
    @classmethod
    def _in_order(cls, windows: list[float]) -> list[float]:
        if min(windows) < 1e-3:
            raise ValueError("A window lasts at least 0.001 seconds")
        return sorted(set(windows))


class LearnSettings(Settings):
    label: Text
    """Each event's class, by its name in the model. An event without one is only scored."""
    weight: ColumnExpression = None
    """Each event's weight in learning, which may be negative."""
    model: str | None = None
    """Which of `models` learns, if several could."""


class ModelFile(Settings):
    """A model of another tool may need these, as in `apply`."""

    file: Path
    """The model."""
    features: Texts = Field(default_factory=list)
    """For an ONNX model, the expressions that fill its inputs."""
    efficiency: float | None = None
    """The signal efficiency, for TMVA's Cuts method."""
    best_iteration: bool | None = None
    """Whether an XGBoost model that was stopped early ends at its best iteration."""


def _file_or_object(model: Any, handler: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        model = {"file": model}
    return handler(model) if isinstance(model, dict | list | int | float | None) else model


class WatchSettings(Settings):
    """The top level of a [watch file](../models/watch.md), which is no analysis file."""

    source: Any
    """A glob, a folder, or a list of them; `-` for CSV or an Arrow stream on standard input; or in
    Python an iterator of tables."""
    models: dict[str, Annotated[ModelFile, WrapValidator(_file_or_object)]] = Field(
        default_factory=dict
    )
    """The file of each model, by the name of its score. A model sees the scores before it. In
    Python it may be a `Model` or a fitted estimator."""
    selection: Selection = None
    """The events that count for alerts. It may use the scores. All events are scored."""
    time: ColumnExpression = None
    """Each event's time: a number of seconds, or a column of dates with times."""
    monitor: Annotated[MonitorSettings | None, short_for("by")] = None
    """Compare each block of events with a reference. `true` takes the defaults."""
    alert: AlertSettings | None = None
    """Look for an excess of selected events in the on region."""
    learn: Annotated[LearnSettings | None, short_for("label")] = None
    """Let a `hoeffding` model go on learning."""
    keep: Texts = Field(default_factory=list)
    """Columns, or globs of them, to copy beside the scores."""
    define: dict[str, Text] = Field(default_factory=dict)
    """Columns to rename or vary, or parameters to set, as with `apply --define`."""
    compute: dict[str, Text] = Field(default_factory=dict)
    """Further columns to write, made from the inputs and the scores."""
    no_event_id: bool = False
    """Pick the folds by a hash, for events that lack the id of the training."""
    average_folds: bool = False
    """Average the models of all folds."""
    tree: str | None = None
    """The tree or table, where a file has several."""
    columns: Texts = Field(default_factory=list)
    """The names of the columns, for text without a header."""
    layout: dict[str, Any] = Field(default_factory=dict)
    """How to read a text table, as in a sample."""
    settle: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.2
    """The seconds for which a file must stay unchanged before it is read."""

    @field_validator("source")
    @classmethod
    def _patterns_or_tables(cls, source: Any) -> Any:
        if is_table(source) or hasattr(source, "num_rows"):
            return iter([source])
        listed = as_list(source)
        if listed and all(isinstance(item, str | os.PathLike) for item in listed):
            if not all(map(is_local, listed)):
                raise ValueError("A URL cannot be watched. Mount its folder, or use apply")
            return PIPE if listed == [PIPE] else [os.fspath(item) for item in listed]
        if not isinstance(source, Iterable):
            raise ValueError(f"It takes a glob, - or an iterator of tables, not {source!r:.80}")
        return iter(source)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.alert and not self.time:
            raise ValueError("`alert` needs `time`, each event's time in seconds")
        if self.alert and re.fullmatch(r"(?i)(\w+_)?[bm]?jd(_\w+)?", str(self.time)):
            raise ValueError(f"`time` is in seconds. For days, write `time: {self.time} * 86400`")
        if not (self.models or self.alert or self.monitor):
            raise ValueError("There is nothing to do. Give `models`, `monitor` or `alert`")
        return self

    @property
    def read_options(self) -> dict[str, Any]:
        return {"tree": self.tree, "columns": self.columns or None, "layout": self.layout}


def read_settings(given: str | os.PathLike[str] | Mapping[str, Any]) -> WatchSettings:
    """A path in a file is relative to that file's folder."""
    if isinstance(given, Mapping):
        return _anchored(validated(dict(given), WatchSettings), Path())
    with located(given):
        try:
            keys = read_keys(Path(given))
        except Error as error:
            if "--label" in str(error):
                raise Error("This is no watch file. That holds keys, such as `source:`.") from None
            raise
        return _anchored(validated(keys, WatchSettings), Path(given).parent)


def _anchored(settings: WatchSettings, folder: Path) -> WatchSettings:
    def place(path: str | os.PathLike[str]) -> str:
        return os.path.join(folder.absolute(), os.path.expanduser(path))

    if isinstance(settings.source, list):
        settings.source = [place(pattern) for pattern in settings.source]
    for model in settings.models.values():
        if isinstance(model, ModelFile):
            model.file = Path(place(model.file))
    if settings.monitor:
        settings.monitor.reference = [Path(place(path)) for path in settings.monitor.reference]
    return settings
