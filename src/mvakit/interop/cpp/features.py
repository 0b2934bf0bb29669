"""The C++ that computes a model's features and event id from the columns of a file."""

import errno
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from mvakit.errors import Error
from mvakit.expressions.nodes import Call, Name, walk
from mvakit.interop.column_probes import guess_columns, of_unknown_shape
from mvakit.interop.cpp.expressions import ENTRY, ExpressionWriter
from mvakit.interop.cpp.source import RESERVED_WORDS, CppSource, text_literal
from mvakit.interop.draft import needs_event_id
from mvakit.model.definitions import trace
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model

# Names that cannot be members: the header's own types, and macros of the standard library.
_TAKEN = {"Column", "Columns", "NAN", "INFINITY", "EOF", "NULL", "BUFSIZ", "errno", "linux", "unix"}
_TAKEN |= {"stdin", "stdout", "stderr", "ENOTSUP", "EWOULDBLOCK", *errno.errorcode.values()}
_MACRO = re.compile(
    r"M_(E|PI|[12]_PI|PI_[24]|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2|2_SQRTPI)([lf]\w*)?|[A-Z]+_ENDIAN"
    r"|(FP|LC|SEEK|EXIT|HUGE|MATH)_[A-Z]+|(U?INT\w*|SIZE|RAND|TMP|WCHAR|FOPEN|FILENAME)_(MAX|MIN)"
)


@dataclass(frozen=True)
class RawColumn:
    name: str  # in the file, or ENTRY
    member: str  # in the header's `struct Columns`

    @property
    def literal(self) -> str:
        return text_literal(self.name)


@dataclass(frozen=True)
class FeatureCode:
    columns: list[RawColumn]  # those that the features read, and then those of the id alone
    n_feature_columns: int
    features: list[str]  # the statements of a function of `columns` that returns the features
    event_id: list[str]  # and of one that returns the id, if an id picks the fold
    repairs: list[str]  # statements that give RDataFrame's `columns` the types of the file's
    unknown_shapes: list[int]  # the places in `columns` of those whose shape the file must tell

    @property
    def takes_entry(self) -> bool:
        return any(column.name == ENTRY for column in self.columns)


def write_features(model: Model, source: CppSource) -> FeatureCode:
    inputs = model.inputs
    if inputs.rows and inputs.shapes:
        raise Error("One row an object cannot be combined with arrays or collections.")
    texts = inputs.texts_of(inputs.features)
    id_texts = _id_expressions(model)
    for_features = _columns_read(inputs, texts)
    members = _members(dict.fromkeys([*for_features, *_columns_read(inputs, id_texts)]))

    def writer_for(expressions: Iterable[str]) -> ExpressionWriter:
        writer = ExpressionWriter(
            source, lambda name: f"given_column(columns.{members[name]}, {text_literal(name)})"
        )
        for name, text in trace(inputs.definitions, expressions)[0]:
            writer.define(name, inputs.parse(text))
        return writer

    writer, id_writer = writer_for(texts), writer_for(id_texts)
    storing = list(
        _rows(inputs, writer, source) if inputs.rows else _one_row(model, writer, source)
    )
    ids = [f"exact_id({id_writer.value(inputs.parse(text))})" for text in id_texts]
    if len(ids) > 1:
        ids = [f"combined_id({', '.join(f'static_cast<std::uint64_t>({id_})' for id_ in ids)})"]
    unknown = of_unknown_shape(model)
    return FeatureCode(
        [RawColumn(name, member) for name, member in members.items()],
        len(for_features),
        [*writer.statements, *storing],
        [*id_writer.statements, *(f"return {id_};" for id_ in ids)],
        list(_repairs(model, members)),
        [k for k, name in enumerate(members) if name in unknown],
    )


def _repairs(model: Model, members: dict[str, str]) -> Iterator[str]:
    guess, shapes = guess_columns(model), model.inputs.inner_shapes
    for name, member in members.items():
        if name in guess.texts and name not in guess.shapes:
            yield f"as_text(columns.{member});"
        elif name in shapes:
            inner = ", ".join(f"{length:d}" for length in shapes[name])
            yield f"as_nested(columns.{member}, {text_literal(name)}, {{{inner}}});"


def _id_expressions(model: Model) -> tuple[str, ...]:
    if not needs_event_id(model):
        return ()
    return (ENTRY,) if model.fold_rule.source == "entry" else model.fold_rule.id_expressions


def _columns_read(inputs: Inputs, texts: Iterable[str]) -> list[str]:
    definitions, columns = trace(inputs.definitions, texts)
    trees = (inputs.parse(text).tree for text in [*texts, *(text for _, text in definitions)])
    calls = {node.function for tree in trees for node, _ in walk(tree) if isinstance(node, Call)}
    return [*columns, ENTRY] if calls & {"Entry$", "LocalEntry$"} else columns


def _members(names: Iterable[str]) -> dict[str, str]:
    """A C++ name for each column. It is the column's own, wherever C++ allows that."""
    wanted = {name: "entry" if name == ENTRY else _identifier(name) for name in names}
    members, used = {}, {name for name, member in wanted.items() if name == member}
    for k, (name, member) in enumerate(wanted.items()):
        while member != name and member in used:
            member += f"_{k}"
        members[name] = member
        used.add(member)
    return members


def _identifier(name: str) -> str:
    plain = re.sub("[^A-Za-z0-9]+", "_", name).strip("_")
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        plain = name
    if not plain[:1].isalpha():
        return f"column_{plain}"
    is_taken = plain in RESERVED_WORDS or plain in _TAKEN or _MACRO.fullmatch(plain)
    return f"{plain}_" if is_taken else plain


def _one_row(model: Model, writer: ExpressionWriter, source: CppSource) -> Iterator[str]:
    inputs = model.inputs
    reads_objects = any(part.kind == "objects" for part in model.predictors[0].parts())
    yield "Features x;"
    for j, name in enumerate(inputs.features):
        place = f"&x[{inputs.spans[name].start}]"
        if collection := inputs.collections.get(name):
            values = {
                text: writer.value(inputs.parse(text).as_feature) for text in collection.expressions
            }
            subject = text_literal(f"the lists of the collection {name}")
            count = f"count_objects({subject}, {_pointers(values.values())})"
            seen = (inputs.shifted(inputs.parse(text), text) for text in collection.features)
            stored = _pointers([*map(writer.value, seen), *(values[t] for t in collection.pairs)])
            key = f"&{values[collection.sort]}" if collection.sort else "nullptr"
            n_slots = f"{collection.shape[0]:d}"
            if collection.can_grow and reads_objects:  # and not only for the hash
                count = f"within_slots({subject}, {count}, {n_slots})"
            yield f"put_collection({stored}, {key}, {count}, {n_slots}, {place});"
            continue
        value = _feature(inputs, j, writer, source)
        if name in inputs.shapes:
            yield f"put_array({value}, {prod(inputs.shapes[name])}, feature_names[{j}], {place});"
        else:
            yield f"put_one({value}, feature_names[{j}], {place});"
    yield "return x;"


def _rows(inputs: Inputs, writer: ExpressionWriter, source: CppSource) -> Iterator[str]:
    values = [_feature(inputs, j, writer, source) for j in range(len(inputs.features))]
    subject = text_literal(f"the lists of {inputs.rows}")
    yield f"return as_rows<Features>({subject}, {_pointers(values)});"


def _feature(inputs: Inputs, j: int, writer: ExpressionWriter, source: CppSource) -> str:
    name = inputs.features[j]
    value = writer.value(inputs.shifted(inputs.parse(name), name))
    if name not in inputs.categories:
        return value
    fractions = source.array(np.array([_spelled_number(text) for text in inputs.categories[name]]))
    texts = [name, *(text for _, text in trace(inputs.definitions, [name])[0])]
    is_column = str(all(isinstance(inputs.parse(text).tree, Name) for text in texts)).lower()
    return writer.variable(f"category_of({value}, categories_{j}, {fractions}, {is_column})")


def _spelled_number(label: str) -> float:
    """The number whose label this is, or NaN."""
    try:
        number = float(label)
    except ValueError:
        return np.nan
    is_label = label in (repr(number), str(int(number)) if number.is_integer() else "")
    return number if is_label else np.nan


def _pointers(variables: Iterable[str]) -> str:
    return "{" + ", ".join(f"&{name}" for name in variables) + "}"
