"""The keys that say which events there are, and how they are shared among folds."""

# ruff: noqa: RUF012 (pydantic copies the defaults)

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from mvakit import limits
from mvakit.analysis.config.columns import (
    CollectionSettings,
    NamedColumn,
    NamedColumns,
    split_named,
)
from mvakit.analysis.config.systematics import Systematics
from mvakit.analysis.config.thrown import GeneratedSettings
from mvakit.analysis.config.values import (
    BY_FORM,
    PLAIN,
    WITH_KEYS,
    Finite,
    Options,
    Positive,
    PositiveFormula,
    Selection,
    Settings,
    Text,
    Texts,
    as_list,
    evaluated,
    short_for,
    without_nan,
)
from mvakit.errors import check_choice
from mvakit.expressions import is_table, parse
from mvakit.records.cutflow import NO_CUT

_KEYS_OF_AN_ESTIMATE = {"name", "label", "process", "from_data", "weight", "selection", "define"}


class SampleSettings(Settings):
    """`total`, `cross_section` and `generated_weight` may be formulas, such as `831.76 * 0.44`."""

    name: Text | None = None
    """For the report. The default is the label or the file's name."""
    files: Annotated[list[Any], BeforeValidator(as_list)]
    """A path, glob or URL, or a list of them, relative to the analysis file. From Python also a
    DataFrame, a dict of arrays or an awkward array."""
    tree: str | list[str] | None = None
    """The tree or table to read, where an [event file](../concepts/event-files.md) has several."""
    columns: Texts | None = None
    """The names of a text table's columns."""
    layout: Options | None = None
    """How a [text table](../concepts/event-files.md#text-tables) is written, if that is unclear."""
    friends: Annotated[list[Any], BeforeValidator(as_list)] = []
    """Further trees or tables of the same events. Their files are paired with the sample's."""
    label: Text | None = None
    """The class of all its events."""
    process: Text | None = None
    """Samples of one process are one histogram, colour and row. The default is its name."""
    label_from: Text | None = None
    """An `EXPR` that gives each event's class. Labels that differ only in case or spaces are one
    class."""
    define: NamedColumns = {}
    """Named columns of its own, which come before the top-level ones."""
    weight: Text | None = None
    """An `EXPR`; the default is 1. A weight that is NaN or infinite is an error."""
    count: Text | None = None
    """An `EXPR` for how many events a row stands for, as in a binned release. Each has the weight,
    and every error is that of the single events."""
    train_weight: Text | None = None
    """An `EXPR` that replaces the weight in training, but not in any yield."""
    selection: Selection = None
    """An `EXPR`. Events where it is false or missing are left out."""
    total: PositiveFormula | dict[Text, PositiveFormula] | None = None
    """Scale the selected events to this sum of weights. With `label_from`, it may be one number a
    label, as in `{s: 692, b: 411000}`; a label without one keeps its weights."""
    cross_section: PositiveFormula | None = None
    """Scale the weights by cross section × `luminosity` / `generated_weight`."""
    generated_weight: Annotated[Positive | str | None, BeforeValidator(evaluated)] = None
    """The signed sum of generator weights before any selection: a number, a branch of another tree
    (`Runs/genEventSumw`), or an `EXPR` without `/` to sum over the files. The default is the sum
    that [the files store](../concepts/analysis-file.md#weights), or else that of a `weight` of one
    column."""
    generated: GeneratedSettings | None = None
    """What was thrown, for a [flux](../tasks/fluxes.md) or a sensitivity. ctapipe's files say."""
    exposure: Text | None = None
    """In place of that, an `EXPR` for each event's share of area × energy × solid angle, in cm²,
    the target's unit and sr: a neutrino simulation's OneWeight over its generated events."""
    data: bool = False
    """Recorded events. They are compared with the simulation, under blinding."""
    unlabelled: bool = False
    """Events [without a label or target](../tasks/few-labels.md). No result is quoted on them."""
    from_data: Annotated[dict[Text, Text], Field(min_length=1)] | None = None
    """In place of `files`: a [background from data](../tasks/backgrounds.md). It names cuts of the
    top-level `selection`, each with the `EXPR` that replaces it."""

    @model_validator(mode="before")
    @classmethod
    def _table_as_data(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and "files" not in keys and is_table(keys.get("data")):
            return {**keys, "files": keys["data"], "data": False}
        return {"files": [], **keys} if isinstance(keys, dict) and "from_data" in keys else keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.files or self.from_data):
            raise ValueError("files is empty. Name at least one")
        given = self.model_dump(exclude={"files"}, exclude_defaults=True).keys()
        others = [*["files"][: len(self.files)], *sorted(given - _KEYS_OF_AN_ESTIMATE)]
        if self.from_data and others:
            raise ValueError(
                f"A sample from_data is made of the other samples' events, and takes no {others[0]}"
            )
        if self.from_data and self.label is None:
            raise ValueError("A sample from_data needs a label, such as background")
        for a, b in (
            ("label", "label_from"),
            ("total", "cross_section"),
            ("generated", "exposure"),
        ):
            if getattr(self, a) is not None and getattr(self, b) is not None:
                raise ValueError(f"Give {a} or {b}, not both")
        if self.generated_weight is not None and self.cross_section is None:
            raise ValueError("generated_weight serves only with a cross_section")
        if self.data and (self.label or self.label_from or self.total or self.cross_section):
            raise ValueError(
                "Recorded data take no label, total or cross_section. To train on them, as on a "
                "reweighting's target, leave out data: true"
            )
        if self.data and self.weight and parse(self.weight).columns and self.count is None:
            raise ValueError(
                f"The weight of recorded events can mean two things, with different errors. If a "
                f"row stands for that many events, write count: {self.weight} instead. If each "
                "row is one weighted event, add count: 1"
            )
        if (self.generated or self.exposure) and not self.is_simulated:
            raise ValueError("generated and exposure describe a simulation, and not these events")
        if any(column.pixels for column in self.define.values()):
            raise ValueError("All samples share one camera. Move pixels to the top-level define")
        if self.unlabelled and (self.data or self.has_label):
            raise ValueError("An unlabelled sample takes no label, and not data: true")
        return self

    @property
    def is_simulated(self) -> bool:
        """Whether its events have a known answer, and results are quoted on them."""
        return not (self.data or self.unlabelled)

    @property
    def is_scaled(self) -> bool:
        """Whether its weights can be expected yields, and not only a count of its events."""
        return bool(self.weight or self.count or self.total or self.cross_section)

    @property
    def has_label(self) -> bool:
        return self.label is not None or bool(self.label_from)


class EstimatePart(SampleSettings):
    """What one sample adds to a background `from_data`. No analysis file has these keys."""

    estimate: str  # the name of that background
    estimate_keys: SampleSettings
    subtracts: str | None  # the name of the simulated sample; None for recorded events


class SplitSettings(Settings):
    train: Positive = 0.6
    """The share of the events that the method learns from."""
    validation: Positive = 0.2
    """The share for early stopping, tuning and blending."""
    test: Positive = 0.2
    """The share on which results are quoted."""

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


class GroupSettings(Settings):
    weight: Text | None = None
    """An `EXPR` for how much a row counts within its event. By default all count equally."""


class EventSettings(Settings):
    samples: Annotated[list[SampleSettings], BeforeValidator(as_list), Field(min_length=1)]
    """The samples, each with its own keys."""
    define: NamedColumns = {}
    """[Named columns](../concepts/named-columns.md): each name with an `EXPR`, or with keys."""
    selection: Annotated[
        Annotated[Selection, PLAIN] | Annotated[dict[Text, Text], WITH_KEYS], BY_FORM
    ] = None
    """An `EXPR` that the events of all samples must pass. Or several, each with a name, for a
    [cut flow](../tasks/backgrounds.md#the-cut-flow)."""
    rows: Text | None = None
    """A collection, such as `Jet`, for [one row an object](../concepts/named-columns.md)."""
    signal: Text | None = None
    """The label of the signal, if it is not `signal`, `1` or `true`. With more than two labels, all
    others become the background."""
    features: Texts | None = None
    """A list of `EXPR`. A column of fixed-size arrays is an image or waveform. The default is every
    numeric column that no other key uses."""
    collections: dict[Text, CollectionSettings] = {}
    """[Lists of objects](../methods/jets.md) for `deepsets`, `transformer` and `rnn`, by name."""
    parameters: Texts = []
    """Names that each signal sample defines, for [mass points](../concepts/systematics.md)."""
    exclude: Texts = []
    """Globs of features to leave out."""
    categorical: Texts = []
    """Features whose values, integers or text, have no order. Trees split on sets of them; other
    methods get an indicator for each."""
    missing: Annotated[list[Finite], BeforeValidator(without_nan)] = []
    """Values that mean "missing", such as `[-999]`. NaN always does."""
    event_id: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    """An integer `EXPR` that picks the [fold](../concepts/folds.md), or a list such as `[run,
    event]`. Rows of one id count as one event in every error. The default is a hash."""
    trust_event_id: bool = False
    """Take rows for one event if, and only if, they share an id, and all others for independent.
    By default the run [looks for copies](../concepts/folds.md#copies), for ids that start anew,
    and for rows whose neighbours give their answer away."""
    time: Text | None = None
    """An `EXPR` for each event's time, which makes the folds
    [blocks of time](../concepts/folds.md#ordered-events). `Entry$` is the order of the file."""
    time_gap: Annotated[Finite, Field(ge=0)] | None = None
    """How long before and after its block a fold does not train, in the unit of `time`. The default
    is 2% of the events on each side."""
    group: Annotated[GroupSettings | None, short_for("weight")] = None
    """`true`, or a weight, [combines the rows](../concepts/groups.md) of one id into one event."""
    spectators: Texts = []
    """`EXPR`s that are written to `scores.parquet` and checked for sculpting."""
    luminosity: PositiveFormula | None = None
    """In the inverse unit of `cross_section`."""
    skip_damaged: bool = False
    """Go on without files that cannot be read. The report names and counts them."""
    folds: Annotated[int, Field(ge=2, le=limits.FOLDS.most)] | None = None
    """The number of folds, 5 by default."""
    split: SplitSettings | None = None
    """Instead of folds, one split into three parts."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the folds, and every method without a `random_state` of its own."""
    systematics: Systematics = {}
    """[Systematic uncertainties](../concepts/systematics.md), by name."""
    blind: bool | str = True
    """Which recorded events [stay hidden](../concepts/statistics.md#data-and-blinding): an
    `EXPR` for those where it holds or is missing, `false` for none, or `true` for all."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        groups: list[Any] = [self, *self.collections.values()]
        for group in groups:
            if group.features:
                group.features = split_named(group.features, self.define)
        self.spectators = split_named(self.spectators, self.define)
        if self.features == [] and not self.collections:
            raise ValueError("features is empty. Name some, or leave the key out")
        if self.group:
            self._check_group()
        self._check_named_cuts()
        if self.folds and self.split:
            raise ValueError("Give folds or split, not both")
        if self.time_gap is not None and not self.time:
            raise ValueError("time_gap needs time: EXPR")
        if not self.split:
            self.folds = self.folds or 5
        if any(sample.cross_section for sample in self.samples) != bool(self.luminosity):
            raise ValueError(
                "A sample's cross_section and the top-level luminosity go together. Give both, or "
                "scale the samples by their weight or total"
            )
        return self

    def _check_named_cuts(self) -> None:
        limits.NAMED_CUTS.check(len(self.named_cuts), "selection")
        if NO_CUT in self.named_cuts:
            raise ValueError(f"{NO_CUT!r} is the first row of the cut flow. Rename that cut")
        for replaced in filter(None, (sample.from_data for sample in self.samples)):
            if not any(sample.data for sample in self.samples):
                raise ValueError("from_data needs a sample with data: true")
            if not self.named_cuts:
                raise ValueError(
                    "from_data replaces cuts by their names, so give the top-level selection some, "
                    "as in selection: {charge: q_1 * q_2 < 0}"
                )
            for name in replaced:
                check_choice("The cut that from_data replaces", name, self.named_cuts)

    def _check_group(self) -> None:
        if not self.event_id:
            raise ValueError("group needs the event_id that the rows of one event share")
        for sample in self.samples:
            given = sample.generated_weight
            if sample.cross_section and not (isinstance(given, float) or "/" in (given or "")):
                raise ValueError(
                    "With group, a sum over rows would count each event several times. Give "
                    "generated_weight as a number, or as a branch of another tree"
                )

    @property
    def named_cuts(self) -> dict[str, str]:
        return self.selection if isinstance(self.selection, dict) else {}

    def cuts_of(self, sample: SampleSettings) -> list[str]:
        """The top-level selection, as it applies to this sample."""
        if isinstance(self.selection, str):
            return [self.selection]
        return list((self.named_cuts | (sample.from_data or {})).values())

    @property
    def named_columns(self) -> dict[str, NamedColumn]:
        """The columns that have a title, a unit or bins, or could have. The top level wins."""
        of_samples = {n: c for sample in reversed(self.samples) for n, c in sample.define.items()}
        return of_samples | self.define

    @property
    def chosen_bins(self) -> dict[str, list[float]]:
        edges = {name: column.bin_edges for name, column in self.named_columns.items()}
        return {name: own for name, own in edges.items() if own}

    @property
    def id_expressions(self) -> list[str]:
        return as_list(self.event_id)

    @property
    def simulated(self) -> list[SampleSettings]:
        return [sample for sample in self.samples if sample.is_simulated]

    @property
    def trained_on(self) -> list[SampleSettings]:
        """The simulated samples, or all for a task that learns from data alone."""
        return self.simulated or self.samples
