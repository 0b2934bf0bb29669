"""ROOT files. TTree and RNTuple are read, and TTree is written."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import awkward as ak
import numpy as np
import uproot

from mvakit.errors import Error, listing
from mvakit.events import storage
from mvakit.events.branches import (
    FieldPath,
    index_key,
    is_flat,
    members,
    named_columns,
    value_branches,
)
from mvakit.events.source import FileSource, RawChunk, Undecodable, get_field, split_range
from mvakit.expressions import ColumnValues
from mvakit.expressions.table import as_column, is_awkward

_TABLES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_ENTRIES_RESHUFFLED = 1 << 19  # TTree::kEntriesReshuffled


def _open(file: IO[bytes]) -> Any:
    """The file's top directory. It stays with the open file, and remembers the trees read."""
    if "directory" not in vars(file):
        vars(file)["directory"] = uproot.open(file, array_cache=None, use_threads=False)
    return vars(file)["directory"]


class RootSource(FileSource):
    format = "root"

    @staticmethod
    def trees(path: str) -> list[str]:
        with storage.open_binary(path) as file:
            classes = _open(file).classnames(cycle=False)
        return [name for name, kind in classes.items() if kind in _TABLES]

    def index_key(self) -> list[str]:
        with storage.reading(self.name), storage.open_binary(self._path) as file:
            return index_key(file, self.tree or "") if self._locations else []

    def _read_schema(self, file: IO[bytes]) -> None:
        size = file.seek(0, 2) or file.tell()
        directory = _open(file)
        if size < directory.file.fEND:
            raise storage.damaged(self.name, f"it has {size:,} of {directory.file.fEND:,} bytes")
        name, _, cycle = (self.tree or "").partition(";")
        if cycle and self.tree not in (keys := directory.keys()):
            cycles = [key for key in keys if key.startswith(name + ";")]
            raise Error(f"{self.name} has no tree {self.tree!r}, only {listing(cycles)}.")
        tree = directory[self.tree]
        self.n_entries = int(tree.num_entries)
        self.schema = {}
        self._locations: dict[str, tuple[int, FieldPath]] = {}  # empty for an RNTuple
        if isinstance(tree, uproot.TTree):
            self._read_tree_schema(tree)
        else:
            self._read_ntuple_schema(tree)

    def _read_tree_schema(self, tree: uproot.TTree) -> None:
        branches = value_branches(tree)
        aliases: dict[str, str] = {}
        uneven, repeated = [], []
        for column, number, field_path, names in named_columns(branches):
            branch = branches[number].branch
            if not names:
                repeated.append(branch.name)
                continue
            if branch.num_entries != self.n_entries:
                reason = f"It was filled {branch.num_entries:,} times, not {self.n_entries:,}."
                column = replace(column, kind="other", refusal=reason)
                uneven.append(names[0])
            elif column.kind == "number" and not self._decodes(branch, field_path):
                column = replace(column, kind="other", refusal=Undecodable.REASON)
            self.schema[names[0]], self._locations[names[0]] = column, (number, field_path)
            aliases |= dict.fromkeys(names[1:], names[0])
        self.aliases = aliases
        filled = [branch for branch, _ in branches if branch.num_entries == self.n_entries]
        self.edges = _basket_edges(filled)
        self.reshuffled = bool(tree.member("@fBits") & _ENTRIES_RESHUFFLED)
        notes = {
            "Not filled once for each entry of the tree, and so left out": uneven,
            "Of branches with the same name the first is read, as in ROOT": repeated,
        }
        self.layout = " ".join(f"{note}: {listing(of)}." for note, of in notes.items() if of)

    def _decodes(self, branch: uproot.TBranch, field_path: FieldPath) -> bool:
        """Try a number inside an object, which would otherwise become a default feature."""
        try:
            if self.n_entries and not is_flat(branch.interpretation):
                self._branch_values(branch, {branch.name: field_path}, 0, 1)
        except Undecodable:
            return False
        return True

    def _read_ntuple_schema(self, ntuple: Any) -> None:
        empty = ak.Array(ntuple.to_akform()[0].length_zero_array())
        self.schema = {
            ".".join(field_path): column for field_path, column in members(empty) if field_path
        }
        self.edges = list(accumulate(int(part.num_entries) for part in ntuple.cluster_summaries))

    def _advice(self, name: str) -> str:
        if bracketed := [known for known in self.schema if known.startswith(name + "[")]:
            return f"It has {listing(bracketed)}. Write such a name in backticks: `{bracketed[0]}`."
        return super()._advice(name)

    def _read_chunks(
        self, file: IO[bytes], names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        tree, step = _open(file)[self.tree], self._chunk_size(names)
        if not self._locations:
            for begin, end in split_range(start, stop, step, self.edges):
                yield {name: self._field(tree, name, begin, end) for name in names}, end - begin
            return
        fields: dict[int, dict[str, FieldPath]] = {}
        for name in names:
            number, field_path = self._locations[name]
            fields.setdefault(number, {})[name] = field_path
        branches = [branch for branch, _ in value_branches(tree)]
        edges = _basket_edges([branches[number] for number in fields])
        for begin, end in split_range(start, stop, step, edges):
            columns: dict[str, ColumnValues] = {}
            for number, field_paths in fields.items():
                columns |= self._branch_values(branches[number], field_paths, begin, end)
            yield columns, end - begin

    def _field(self, ntuple: Any, name: str, start: int, stop: int) -> ColumnValues:
        try:
            return ntuple[name].array(entry_start=start, entry_stop=stop)
        except (NotImplementedError, uproot.KeyInFileError):
            raise Undecodable.of(self.name, name) from None

    def _branch_values(
        self, branch: uproot.TBranch, field_paths: dict[str, FieldPath], start: int, stop: int
    ) -> dict[str, ColumnValues]:
        flat = is_flat(branch.interpretation)
        try:
            read = branch.array(entry_start=start, entry_stop=stop, library="np" if flat else "ak")
            if len(read) != stop - start:
                raise ValueError("a column ends early")
            return {name: as_column(get_field(read, path)) for name, path in field_paths.items()}
        except MemoryError:
            raise
        except Exception:
            if flat and branch.classname == "TBranch" and len(branch.member("fLeaves")) == 1:
                raise  # plain numbers can always be decoded
            for number, _ in branch.entries_to_ranges_or_baskets(start, stop):
                branch.basket(number)  # raises if the bytes themselves are damaged
            raise Undecodable.of(self.name, next(iter(field_paths))) from None


def _basket_edges(branches: list[uproot.TBranch]) -> list[int]:
    """The boundaries of the largest baskets. Chunks end there, to decompress each only once."""
    coarsest = min(branches, key=lambda branch: branch.num_baskets, default=None)
    return [] if coarsest is None else [int(edge) for edge in coarsest.entry_offsets]


class RootSink:
    has_nulls = False

    def __init__(self, path: Path, tree: str) -> None:
        self._handle = path.open("w+b")
        self._file = uproot.recreate(self._handle, compression=uproot.ZSTD(1))
        self._name = tree
        self._tree: Any = None
        self.counters: dict[str, str] = {}  # for lists that share one; set before writing

    def write(self, columns: dict[str, ColumnValues]) -> None:
        shared = set(self.counters.values())
        columns = {n: _branch(n, values) for n, values in columns.items() if n not in shared}
        if self._tree is None:
            types = {name: _branch_type(values) for name, values in columns.items()}
            namer = _counter_namer({*columns, *shared})
            self._tree = self._file.mktree(
                self._name, types, counter_name=lambda name: self.counters.get(name) or namer(name)
            )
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


def _counter_namer(taken: set[str]) -> Any:
    """Name the branch with a list's length `nNAME`, or `nNAME_` if a column has that name."""
    return lambda name: f"n{name}" if f"n{name}" not in taken else f"n{name}_"
