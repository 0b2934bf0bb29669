"""ROOT files: TTree and RNTuple in, TTree out."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from mvakit.errors import Error
from mvakit.events.source import Block, Column, FileSource, fields, follow, spans
from mvakit.events.storage import damaged
from mvakit.expressions.table import as_column, is_awkward

_TABLES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_OBJECT = "It holds C++ objects. Write the numbers in it to plain branches."


def _open(file: Any) -> Any:
    return uproot.open(file, array_cache=None, use_threads=False)


class RootSource(FileSource):
    @staticmethod
    def trees(file: Any) -> list[str]:
        classes = _open(file).classnames(cycle=False)
        return [name for name, kind in classes.items() if kind in _TABLES]

    def _survey(self, file: Any) -> None:
        size = file.seek(0, 2) or file.tell()
        directory = _open(file)
        if size < directory.file.fEND:
            raise damaged(self.name, f"it has {size:,} of {directory.file.fEND:,} bytes")
        tree = directory[self.tree]
        self.n_entries = int(tree.num_entries)
        self.schema = {}
        self._ways: dict[str, tuple[Any, tuple[str, ...]]] = {}
        if isinstance(tree, uproot.TTree):
            self._survey_tree(tree)
        else:
            self._survey_ntuple(tree)

    def _survey_tree(self, tree: Any) -> None:
        branches = _leaves(tree)
        paths = {}
        uses = Counter(branch.name for _, branch in branches)
        for number, (path, branch) in enumerate(branches):
            stem = re.sub(r"\[.*", "", branch.name if uses[branch.name] == 1 else path)
            for way, column in _branch_columns(branch):
                name = ".".join([stem, *way])
                self.schema[name], self._ways[name] = column, (number, way)
                paths[".".join([re.sub(r"\[.*", "", path), *way])] = name
        self.aliases = {path: name for path, name in paths.items() if path not in self.schema}
        self.edges = _basket_edges([branch for _, branch in branches])

    def _survey_ntuple(self, ntuple: Any) -> None:
        empty = ak.Array(ntuple.to_akform()[0].length_zero_array())
        self.schema = {".".join(way): column for way, column in _members(empty) if way}
        self.edges = list(accumulate(int(part.num_entries) for part in ntuple.cluster_summaries))

    def _blocks(self, file: Any, names: list[str], start: int, stop: int) -> Iterator[Block]:
        tree = _open(file)[self.tree]
        if not self._ways:
            for a, b in spans(start, stop, self._step(names), self.edges):
                yield {name: tree[name].array(entry_start=a, entry_stop=b) for name in names}, b - a
            return
        leaves = _leaves(tree)
        branches = {number: leaves[number][1] for number, _ in map(self._ways.__getitem__, names)}
        for a, b in spans(start, stop, self._step(names), _basket_edges(list(branches.values()))):
            read = {number: _values(branch, a, b) for number, branch in branches.items()}
            ways = {name: self._ways[name] for name in names}
            yield {name: follow(read[number], way) for name, (number, way) in ways.items()}, b - a


def _leaves(parent: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """The branches that hold values, with their dotted paths."""
    found: list[tuple[str, Any]] = []
    for branch in parent.branches:
        path = prefix + branch.name
        found += _leaves(branch, path.rstrip(".") + ".") if branch.branches else [(path, branch)]
    return found


def _is_flat(form: Any) -> bool:
    numeric = isinstance(form, uproot.interpretation.numerical.Numerical)
    return numeric and not isinstance(form, uproot.AsStridedObjects)


def _branch_columns(branch: Any) -> Iterator[tuple[tuple[str, ...], Column]]:
    form = branch.interpretation
    if _is_flat(form):
        dtype = form.to_dtype
        yield from ((way, Column.stored(inner, dtype.shape)) for way, inner in fields(dtype.base))
    elif isinstance(form, uproot.AsJagged) and _is_flat(form.content):
        yield (), Column("list", branch.typename)
    else:
        try:
            empty = ak.Array(form.awkward_form(branch.file).length_zero_array())
        except Exception:  # uproot has many ways to say that it cannot read a class
            yield (), Column("other", branch.typename, refusal=_OBJECT)
        else:
            yield from _members(empty)


def _members(empty: Any, way: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Column]]:
    """The columns within an awkward array of no events."""
    for field in empty.fields:
        if not field.startswith("@"):
            yield from _members(empty[field], (*way, field))
    if not empty.fields:
        is_text = empty.ndim == 1 and "string" in str(empty.type)
        yield way, Column("text", "text") if is_text else Column.holding(as_column(empty))


def _basket_edges(branches: list[Any]) -> list[int]:
    """Where the largest baskets end, so that none is unpacked over and over."""
    coarsest = min(branches, key=lambda branch: branch.num_baskets, default=None)
    return [] if coarsest is None else [int(edge) for edge in coarsest.entry_offsets]


def _values(branch: Any, start: int, stop: int) -> Any:
    flat = _is_flat(branch.interpretation)
    return branch.array(entry_start=start, entry_stop=stop, library="np" if flat else "ak")


class RootSink:
    has_nulls = False

    def __init__(self, path: Path, tree: str) -> None:
        self._handle = path.open("w+b")
        self._file = uproot.recreate(self._handle, compression=uproot.ZSTD(1))
        self._name = tree
        self._tree: Any = None

    def write(self, columns: dict[str, Any]) -> None:
        columns = {name: _branch(name, values) for name, values in columns.items()}
        if self._tree is None:
            types = {name: _branch_type(values) for name, values in columns.items()}
            self._tree = self._file.mktree(self._name, types, counter_name=_counter(set(columns)))
        if len(next(iter(columns.values()))):
            self._tree.extend(columns)

    def close(self) -> None:
        with self._handle:
            self._file.close()


def _branch(name: str, values: Any) -> Any:
    if re.search(r"[/\[\]:]", name) or not name:
        raise Error(f"A ROOT branch cannot be called {name!r}. Give the column another name.")
    if is_awkward(values):
        if values.ndim != 2 or "string" in str(values.type):
            raise Error(f"{name!r} is not a list of numbers, as a TTree needs. Write Parquet.")
        return ak.from_regular(ak.fill_none(values, np.nan) if "?" in str(values.type) else values)
    if values.dtype == object:
        return ak.enforce_type(ak.from_iter(["" if v is None else v for v in values]), "string")
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _branch_type(values: Any) -> Any:
    if is_awkward(values):
        return "string" if values.ndim == 1 else values.type.content
    return np.dtype((values.dtype, values.shape[1:]))


def _counter(taken: set[str]) -> Any:
    """The name of a list's length, which must not replace a column."""
    return lambda name: f"n{name}" if f"n{name}" not in taken else f"n{name}_"
