"""What files say of their columns in different ways: the letter case of a name, and the unit."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from mvakit.analysis.config.columns import NamedColumn, definitions_of
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.sources import OpenSample
from mvakit.errors import Error
from mvakit.events import Source
from mvakit.events.source import SourceView
from mvakit.events.units import conversion
from mvakit.model.definitions import trace
from mvakit.model.inputs import Inputs


class _Respelled(SourceView):
    """A file whose columns are listed in another letter case than it has them."""

    def __init__(self, source: Source, spellings: dict[str, str]) -> None:
        super().__init__(source)
        self._spellings = spellings
        self.schema = {spellings.get(name, name): c for name, c in source.schema.items()}

    def stored_name(self, name: str) -> str:
        name = self._source.stored_name(name)
        return self._spellings.get(name, name)


def in_one_spelling(samples: list[OpenSample], settings: EventSettings) -> list[OpenSample]:
    """Where a file ignores letter case, list its columns as the analysis or the other files do.

    Otherwise `Weight` would be a default feature beside `weight: weight`. `exclude` gets the names
    that its patterns match only in another case.
    """
    sources = [source for sample in samples for source in sample.sources]
    if not any(source.ignores_case for source in sources):
        return samples
    strict_first = sorted(sources, key=lambda source: source.ignores_case)
    listed = (name for source in strict_first for name in source.schema)
    names = dict.fromkeys([*_mentioned(samples, settings), *listed])

    def respelled(source: Source) -> Source:
        spellings: dict[str, str] = {}
        for name in names:
            if (stored := source.stored_name(name)).casefold() == name.casefold():
                spellings.setdefault(stored, name)
        changed = {stored: name for stored, name in spellings.items() if stored != name}
        return _Respelled(source, changed) if changed else source

    samples = [
        replace(sample, files=[replace(f, source=respelled(f.source)) for f in sample.files])
        for sample in samples
    ]
    lenient = {n: None for one in samples for s in one.sources if s.ignores_case for n in s.schema}
    settings.exclude = [name for p in settings.exclude for name in _in_any_case(p, lenient)]
    return samples


def _mentioned(samples: list[OpenSample], settings: EventSettings) -> Iterator[str]:
    texts = [*(settings.features or ()), *settings.categorical]
    texts += [text for keys in settings.collections.values() for text in keys.features]
    for systematic in settings.systematics.values():
        for side in systematic.sides.values():
            yield from side.columns
            texts += side.columns.values()
    for sample in samples:
        yield from sample.expressions.file_columns
        yield from sample.expressions.inputs.columns_for(texts)
    yield from settings.parameters
    yield from (name for name, column in settings.define.items() if not column.expr)


def _in_any_case(pattern: str, names: Iterable[str]) -> list[str]:
    if any(fnmatchcase(name, pattern) for name in names):
        return [pattern]
    return [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())] or [pattern]


def adopt_units(samples: list[OpenSample], settings: EventSettings, inputs: Inputs) -> None:
    """Give each used column the unit that its files state, unless `define` gives one.

    It is an error if two files differ in it, and no sample's `define` converts it.
    """
    shared = definitions_of(settings.define)
    first_seen: dict[tuple[str, str], tuple[str, Source]] = {}  # by a sample, or "" for all
    for sample in samples:
        read = sample.expressions.with_inputs(inputs)
        texts = [
            *read.features,
            *read.targets,
            *settings.spectators,
            *settings.cuts_of(sample.keys),
        ]
        own = dict(definitions_of(sample.keys.define))
        compared = set(trace(shared, texts)[1]) - set(own)
        for source in sample.sources:
            for name in read.file_columns:
                if (column := source.column(name)) and column.unit:
                    scope = "" if name in compared else sample.name
                    unit, other = first_seen.setdefault((scope, name), (column.unit, source))
                    if converted := conversion(name, column.unit, unit):
                        raise Error(
                            f"{name!r} is in {unit} in {other.name}, but in {column.unit} in "
                            f"{source.name}. Give the latter a sample with "
                            f"define: {{{name}: {converted}}}."
                        )
    units = {name: unit for (scope, name), (unit, _) in first_seen.items() if not scope}
    for name, text in shared:  # a new name keeps the unit, but a formula has its own
        if (renamed := text.strip("` ")) in units:
            units[name] = units[renamed]
        else:
            units.pop(name, None)
    for name, unit in units.items():
        described = settings.named_columns.get(name) or NamedColumn(unit=unit)
        expression = settings.define[name].expr if name in settings.define else None
        keys = {"expr": expression, "unit": described.unit or unit}
        settings.define[name] = described.model_copy(update=keys)
