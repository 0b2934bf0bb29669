"""The features of an analysis and their forms. All is checked before the reading starts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product

from mvakit import limits
from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.findings import Findings
from mvakit.errors import Error, listing, located, suggest
from mvakit.expressions import Table, parse, quote
from mvakit.model.inputs import Inputs
from mvakit.model.masks import columns_in_brackets, with_masks_settled

_JUDGED_EVENTS = 4096  # from which a list in brackets is told to be indices


def default_features(
    settings: EventSettings,
    samples: list[OpenSample],
    conditions: list[str],
    needed: bool,
    findings: Findings,
) -> tuple[str, ...]:
    """The features of every method that lists none of its own, without the collections."""
    if settings.features is not None:
        if twice := [name for name in settings.features if settings.features.count(name) > 1]:
            raise Error(f"features: {twice[0]!r} is listed twice.")
        candidates = {name: name for name in settings.features}
    elif not needed:
        return ()
    else:
        unused = _unused_columns(settings, samples, conditions, findings)
        images = [name for name, column in settings.define.items() if column.pixels]
        candidates = {name: quote(name) for name in [*unused, *images]}
    known = {*candidates, *(name for s in samples for name in s.sources[0].schema)}
    for pattern in settings.exclude:
        if not any(_matches(name, pattern) for name in known):
            advice = suggest(pattern, sorted(known))
            findings.warn("unused_key", f"exclude: {pattern!r} matches no column. {advice}")
    kept = [e for n, e in candidates.items() if not any(_matches(n, p) for p in settings.exclude)]
    from_own_past = set(conditions) & set(samples[0].expressions.targets)
    if not (kept or settings.collections or from_own_past):
        kind = f"list called {settings.rows}_*" if settings.rows else "numeric column"
        raise Error(f"No {kind} is left to train on. Name some with `features` (--feature).")
    return (*(name for name in kept if name not in conditions), *conditions)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _unused_columns(
    settings: EventSettings, samples: list[OpenSample], conditions: list[str], findings: Findings
) -> list[str]:
    """The numeric columns that all files have, and that no other key uses."""
    taken = _columns_of_other_keys(settings, samples, conditions)
    # A column may have several names, such as `truth.energy` and `energy`.
    taken |= {s.stored_name(name) for sample in samples for s in sample.sources for name in taken}
    declared = {name for text in settings.categorical for name in parse(text).columns}
    schemas = [
        source.schema for sample in samples for source in sample.sources if source.n_entries != 0
    ]

    def suits(name: str, kind: str) -> bool:
        if settings.rows:
            return kind == "list" and name.startswith((f"{settings.rows}_", f"{settings.rows}."))
        return kind == "number" or name in declared

    # A column that is text in one file and numbers in another is kept, so that reading reports it.
    numeric = dict.fromkeys(
        name
        for schema in schemas
        for name, column in schema.items()
        if name not in taken and suits(name, column.kind)
    )
    common = [name for name in numeric if all(name in schema for schema in schemas)]
    first = schemas[0] if schemas else {}
    text = [n for n, c in first.items() if c.kind == "text" and n not in taken and n not in numeric]
    partial = [name for name in numeric if name not in common]
    for names, reason in ((partial, "not in every file"), (text, "text, and not `categorical`")):
        if names := [n for n in names if not any(_matches(n, p) for p in settings.exclude)]:
            findings.note(f"Left out of the features, because they are {reason}: {listing(names)}.")
    return common


def _columns_of_other_keys(
    settings: EventSettings, samples: list[OpenSample], conditions: list[str]
) -> set[str]:
    inputs = Inputs((), definitions=definitions_of(settings.define))
    taken = set(settings.parameters)
    for sample in samples:
        read = sample.expressions.with_inputs(inputs)
        unread = filter(None, [sample.keys.label_from, read.generated])
        taken |= set(read.inputs.columns_for([*read.bookkeeping, *unread, *conditions]))
    # A variation such as `met: met_up` rules out `met_up`, but not the column that it varies.
    sides = [side for one in settings.systematics.values() for side in one.sides.values()]
    for side in sides:
        for varied, text in side.columns.items():
            taken |= set(parse(text).columns) - {varied} - set(side.columns)
        weights = [keys.get("weight") for keys in side.samples.values()]
        taken |= set(inputs.columns_for([text for text in weights if isinstance(text, str)]))
    return taken


def plan_inputs(
    settings: EventSettings, samples: list[OpenSample], of_methods: list[str]
) -> Inputs:
    """The inputs of all methods together. Every file is checked for the columns that it needs."""
    parameters = map(quote, settings.parameters)
    features = tuple(dict.fromkeys([*of_methods, *parameters, *settings.collections]))
    limits.FEATURES.check(len(features), "The list of features")
    for name in settings.categorical:
        if name not in features:
            raise Error(f"categorical: {name!r} is not a feature. {suggest(name, features)}")
    collections = {name: keys.collection() for name, keys in settings.collections.items()}
    inputs = Inputs(
        features,
        tuple(settings.missing),
        {name: collection.shape for name, collection in collections.items()},
        definitions=definitions_of(settings.define),
        rows=settings.rows,
        collections=collections,
    )
    for sample in samples:
        with located(f"Sample {sample.name!r}"):
            _check_columns(settings, sample, inputs)
            inputs = _with_column_types(sample, inputs)
    sample, first = next(
        (
            (sample, source)
            for sample in samples
            for source in sample.sources
            if source.n_entries != 0
        ),
        (samples[0], samples[0].sources[0]),
    )
    of_sample = sample.expressions.with_inputs(inputs).inputs
    kinds = {
        name: {first.schema[c].kind for c in of_sample.columns_for([name]) if c in first.schema}
        for name in features
        if name not in collections
        and not set(of_sample.columns_for([name])) & set(settings.parameters)
    }
    arrays = [name for name in kinds if kinds[name] & {"array", "list"} and not settings.rows]
    texts = [name for name in settings.categorical if "text" in kinds.get(name, ())]
    inputs = replace(
        inputs,
        shapes=dict(_shapes(samples, inputs, arrays)) | inputs.shapes,
        categories=_categories(samples, inputs, texts),
    )
    limits.FEATURES.check(inputs.width, "The list of features")
    return inputs


def _check_columns(settings: EventSettings, sample: OpenSample, inputs: Inputs) -> None:
    columns = sample.expressions.with_inputs(inputs).file_columns
    for source in sample.sources:
        for name in columns:
            if name in settings.parameters or name in source.schema or source.n_entries == 0:
                continue
            if name in settings.define and settings.define[name].expr:
                raise Error(
                    f"{name!r} is used before it is defined. Definitions are made in order, a "
                    "sample's own before the top-level ones."
                )
            if name not in source.aliases and get_close_matches(name, settings.define, cutoff=0.8):
                raise Error(f"There is no column {name!r}. {suggest(name, settings.define)}")
        source.check(name for name in columns if name not in settings.parameters)


def warn_of_unknown_descriptions(
    described: Iterable[str], samples: list[OpenSample], inputs: Inputs, findings: Findings
) -> None:
    """A title without `expr` describes a column or an expression that must exist."""
    known = {name for sample in samples for source in sample.sources for name in source.schema}
    for sample in samples:
        read = sample.expressions.with_inputs(inputs)
        known.update(read.after_selection, read.file_columns, dict(read.inputs.definitions))
    for name in described:
        if name not in known:
            advice = suggest(name, sorted(known))
            findings.warn("unused_key", f"define: {name!r} has no expr, and is no column. {advice}")


def _with_column_types(sample: OpenSample, inputs: Inputs) -> Inputs:
    """Note the sample's arrays of arrays and its masks, and refuse what may be either."""
    read = sample.expressions.with_inputs(inputs)
    source = next((source for source in sample.sources if source.n_entries != 0), None)
    if source is None:
        return inputs
    columns = {name: column for name in read.file_columns if (column := source.column(name))}
    shapes = {n: c.shape[1:] for n, c in columns.items() if c.kind == "array" and c.shape[1:]}
    inputs = replace(inputs, inner_shapes=shapes | inputs.inner_shapes)
    texts = [*read.selections, *read.after_selection]
    indices = [columns[name] for name in columns_in_brackets(read.inputs, texts) if name in columns]
    if all(column.kind == "number" for column in indices):
        return inputs
    for table in source.chunks(columns, 0, _JUDGED_EVENTS):
        settled = with_masks_settled(read.inputs, texts, table)
        return replace(inputs, booleans=settled.booleans)
    return inputs


def _first_tables(samples: list[OpenSample], inputs: Inputs, texts: list[str]) -> Iterator[Table]:
    """A few events first, and more if those are blinded."""
    for sample in samples:
        own = sample.expressions.with_inputs(inputs).inputs
        for source, entries in product(sample.sources, [(0, 256), (256, None)]):
            for table in source.chunks(own.columns_for(texts), *entries):
                yield own.define(table.take(slice(256)), texts)


def _shapes(
    samples: list[OpenSample], inputs: Inputs, features: list[str]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The features that are arrays of one shape. Reading will refuse any other list."""
    if not features or not (table := next(_first_tables(samples, inputs, features), None)):
        return
    for name in features:
        try:
            shape = inputs.parse(name).arrays(table).shape[1:]
        except Error:
            continue
        if shape and all(shape):
            yield name, shape


def _categories(
    samples: list[OpenSample], inputs: Inputs, features: list[str]
) -> dict[str, tuple[str, ...]]:
    found: dict[str, set[str]] = {name: set() for name in features}
    known = [sample for sample in samples if not sample.keys.data] or samples
    for sample in known if features else ():
        of_sample = sample.expressions.with_inputs(inputs).inputs
        for source in sample.sources:
            for table in source.chunks(of_sample.columns_for(features)):
                defined = of_sample.define(table, features)
                for name, values in found.items():
                    values |= set(inputs.parse(name).labels(defined).tolist()) - {""}
                    limits.CATEGORIES.check(len(values), f"The feature {name!r}")
    return {name: tuple(sorted(values)) for name, values in found.items()}
