"""Blinding. It is enforced here and nowhere else: a file does not yield its blinded events.

So no later stage can show, count, keep or learn from one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import EstimatePart, EventSettings
from mvakit.analysis.data.blind_region import BlindRegion, surely
from mvakit.analysis.data.columns import BLINDED, ROW_WEIGHT, SampleExpressions, operands_of
from mvakit.analysis.data.event_formula import EventFormula
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.sources import OpenFile, OpenSample, divide_their_file
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array, Bool
from mvakit.errors import Error, listing, located
from mvakit.events import Damaged, Source
from mvakit.expressions import Table
from mvakit.model.inputs import event_id_of


@dataclass(frozen=True, eq=False)
class Veil:
    """The events of a file that one sample of recorded events hides."""

    region: BlindRegion
    read: SampleExpressions  # of that sample
    selection: str | None = None  # events that fail it are not that sample's, and are not hidden
    hidden_ids: Array | None = None  # under `group`: the events that have a blinded row
    only_selected: bool = False  # whether it leaves in sight the events that the search never has

    @property
    def hides_all(self) -> bool:
        return self.region.is_everything and not (self.selection or self.only_selected)

    @property
    def columns(self) -> list[str]:
        texts = [*self.region.expressions, *filter(None, [self.selection])]
        if self.hidden_ids is not None or self.only_selected:
            texts += [*self.read.ids, *self.read.selections]
        return self.read.inputs.columns_for(texts)

    def hides(self, table: Table) -> Bool:
        inputs = self.read.inputs
        hidden = self.region.contains(table, inputs)
        if self.hidden_ids is not None:
            rest = ~hidden & self.read.selects(table)
            hidden[rest] = np.isin(_ids(table.take(rest), self.read), self.hidden_ids)
        if self.selection:
            hidden &= ~surely(False, self.selection, table, replace(inputs, missing=()))
        return hidden & self.read.selects(table) if self.only_selected else hidden


class BlindedSource(Source):
    """A file without its blinded events. It does not tell how many entries it has."""

    def __init__(self, source: Source, veils: list[Veil]) -> None:
        self._source, self._veils = source, veils
        self._hides_all = any(veil.hides_all for veil in veils)
        self._columns = [name for veil in veils for name in veil.columns]
        self.name, self.tree, self.layout = source.name, source.tree, source.layout
        self.schema, self.aliases = source.schema, source.aliases
        self.n_entries = 0 if source.n_entries == 0 else None
        source.check(self._columns)

    @property
    def tables(self) -> list[str]:
        return self._source.tables

    def check(self, names: Iterable[str]) -> None:
        self._source.check(names)

    def stored_name(self, name: str) -> str:
        return self._source.stored_name(name)

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, None)] if self._hides_all else self._source.ranges()

    def chunks(
        self, names: Iterable[str], start: int = 0, stop: int | None = None
    ) -> Iterator[Table]:
        if self._hides_all:
            return
        for table in self._source.chunks([*names, *self._columns], start, stop):
            visible = table.take(~np.any([veil.hides(table) for veil in self._veils], axis=0))
            visible.invalid = Counter()
            if len(visible):
                yield visible


class Blinding:
    """Knows the recorded files of an analysis, and blinds them in every sample that reads them."""

    def __init__(
        self, samples: list[OpenSample], settings: EventSettings, task: Learning, findings: Findings
    ) -> None:
        self._settings, self._task, self._findings = settings, task, findings
        self._data = [sample for sample in samples if sample.keys.data]
        self._veils: dict[OpenSample, Veil] = {}
        self._names_region = isinstance(settings.blind, str)
        if self._names_region and not self._data:
            _check_some_are_recorded(samples, task)
        self.region = self._region_of((self._data or samples)[0])
        if self.region.sentence and (self._data or self._names_region):
            findings.note(self.region.sentence)

    def applied_to(self, sample: OpenSample) -> OpenSample:
        """The sample without its blinded events. If it is simulated, it learns their region."""
        if not sample.keys.data:
            sample = self._without_stray_files(sample)
        if self._settings.blind is False:
            return sample
        with located(f"Sample {sample.name!r}"):
            files = [self._blinded(file, sample) for file in sample.files]
        read = sample.expressions
        if self._data and not sample.keys.data:
            read = replace(read, blind_region=self._region_of(sample))
            if self._settings.group and (formula := self._formula(sample)):
                read = replace(read, columns=read.columns | operands_of(BLINDED, formula))
        return replace(sample, files=files, expressions=read)

    def _region_of(self, sample: OpenSample) -> BlindRegion:
        return BlindRegion(self._settings.blind, tuple(self._task.visible_regions(sample.keys)))

    def _formula(self, sample: OpenSample) -> EventFormula | None:
        return self._region_of(sample).event_formula(definitions_of(self._settings.define))

    def _owners(self, file: OpenFile) -> list[OpenSample]:
        return [data for data in self._data if not file.keys.isdisjoint(data.file_keys)]

    def _without_stray_files(self, sample: OpenSample) -> OpenSample:
        """A glob for simulated files may have taken in recorded ones."""
        stray = [
            file
            for file in sample.files
            if file.by_glob
            and any(not divide_their_file(sample, data) for data in self._owners(file))
        ]
        if not stray or all(map(self._owners, sample.files)):
            return sample
        names = listing(file.name for file in stray)
        self._findings.note(f"{sample.name} is read without the recorded events of {names}.")
        return replace(sample, files=[file for file in sample.files if file not in stray])

    def _blinded(self, file: OpenFile, sample: OpenSample) -> OpenFile:
        veils = [self._veil(sample)] if self._is_recorded(sample) else []
        for data in () if sample.keys.data else self._owners(file):
            if isinstance(sample.keys, EstimatePart) and sample.keys.subtracts is None:
                veils.append(replace(self._veil(data), only_selected=True))
            else:
                selection = data.keys.selection if divide_their_file(sample, data) else None
                veils.append(replace(self._veil(data), selection=selection))
        if not veils:
            return file
        return replace(file, source=BlindedSource(file.source, veils), version=None)

    def _is_recorded(self, sample: OpenSample) -> bool:
        """Without `data: true`, a sample can lose only a region that the user has named."""
        keys = sample.keys
        if keys.data or not self._names_region:
            return keys.data
        return keys.unlabelled or (not self._data and self._task.may_be_recorded(keys))

    def _veil(self, sample: OpenSample) -> Veil:
        if sample not in self._veils:
            veil = Veil(self._region_of(sample), sample.expressions)
            if self._settings.group and not veil.hides_all:
                veil = _with_whole_events(veil, sample, self._formula(sample))
            self._veils[sample] = veil
        return self._veils[sample]


def _check_some_are_recorded(samples: list[OpenSample], task: Learning) -> None:
    """`blind` would hide nothing, though a background may well be made of recorded events."""
    if task.targets or any(s.keys.unlabelled or task.may_be_recorded(s.keys) for s in samples):
        return
    if doubtful := [
        sample.name
        for sample in samples
        if not sample.keys.cross_section and label_key(sample.keys.label or "") != "signal"
    ]:
        raise Error(
            f"blind hides recorded events, but no sample has data: true. If {listing(doubtful)} "
            "holds recorded events, list those files again in a sample with data: true. If all "
            "are simulated, remove blind."
        )


def _with_whole_events(veil: Veil, sample: OpenSample, formula: EventFormula | None) -> Veil:
    """The rows of an event may lie anywhere in a sample, so the blinded ones are found first."""
    read = veil.read
    texts = [read.columns[ROW_WEIGHT], *([formula.text] if formula else [])]
    columns = replace(veil, hidden_ids=np.empty(0)).columns + read.inputs.columns_for(texts)
    parts = []
    for source in sample.sources:
        with suppress(Damaged):  # reading the events will meet the same damage
            for table in source.chunks(columns):
                rows = table.take(read.selects(table))
                defined = read.inputs.define(rows, texts)
                weights = read.inputs.parse(texts[0]).numbers(defined)
                operands = formula.operands(defined, read.inputs) if formula else weights
                parts.append((_ids(rows, read), veil.hides(rows), weights, operands))
    if not parts:
        return veil
    ids, hidden, weights, operands = map(np.concatenate, zip(*parts, strict=True))
    ids, event = np.unique(ids, return_inverse=True)
    hidden = np.bincount(event, hidden) > 0
    if formula and len(ids):
        hidden |= formula.of_events(operands, event, weights, read.inputs) != 0
    return replace(veil, hidden_ids=ids[hidden])


def _ids(table: Table, read: SampleExpressions) -> Array:
    defined = read.inputs.define(table, read.ids)
    return event_id_of(map(read.inputs.parse, read.ids), defined).astype(np.uint64)
