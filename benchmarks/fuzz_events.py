"""Feed random expressions, text tables and damaged files to their readers.

Anything but a result or `mvakit.Error` stops the run, as does a value that depends on the chunks.

    python benchmarks/fuzz_events.py [CASES [SEED]]
"""

import random
import sqlite3
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np

from mvakit import Error
from mvakit.events import describe, open_events, open_writer
from mvakit.expressions import Dialect, Table, parse
from mvakit.expressions.evaluator import ARITY
from mvakit.expressions.rvec import LIST_FUNCTIONS

_COLUMNS = {
    "x": np.array([1.5, -2, np.nan, np.inf]),
    "n": np.ma.array([3, 0, -(2**63), 1], mask=[0, 0, 0, 1]),
    "id": np.array([2**64 - 1, 1, 2**53 + 1, 0], np.uint64),
    "ok": np.array([True, False, True, False]),
    "s": np.array(["a", "2", None, ""], object),
    "v": ak.Array([[], [1.0, None], [np.nan], [3.0, -1.0, 2.0]]),
    "k": ak.Array([[0], [], [5, -1], [1, 0]]),
    "vv": ak.Array([[[1], []], [], [[2, 3]], [[4]]]),
    "ss": ak.Array([["a"], [], ["b", "c"], []]),
    "im": np.arange(16, dtype=np.uint8).reshape(4, 2, 2),
}
_LEAVES = [*_COLUMNS, *_COLUMNS, "0", "1", "2", "0.5", "64", "1e308", "1e19", "'a'", "''", "pi"]
_LEAVES += ["18446744073709551615", "1e999", "Entry$", "Iteration$", "@v.size()", "true"]
_SIGNS = ["+", "-", "*", "/", "%", "^", "&", "|", "<<", ">>", "==", "!=", "<", ">=", "&&", "||"]
_SCRAPS = [*"\"',;|\t \n\r#.-e0\0\ufeffµ", "\r\n", "1,5", "1.234,5", "NA", "x", "True", "9" * 25]
_LAYOUTS = [{}] * 6 + [{"header": True}, {"header": False}, {"skip_rows": 1}, {"comment": ""}]
_LAYOUTS += [{"separator": " "}, {"decimal": ","}, {"thousands": "."}, {"encoding": "utf-16"}]


@contextmanager
def _tallied(outcomes: Counter[str], case: object) -> Iterator[None]:
    try:
        yield
        outcomes["result"] += 1
    except Error:
        outcomes["error"] += 1
    except Exception as error:
        error.add_note(f"The case: {case!r}")
        raise


def _formula(rng: random.Random, depth: int) -> str:
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(_LEAVES)
    a, b, c = (_formula(rng, depth - 1) for _ in range(3))
    name = rng.choice([*ARITY, *["Sum$", "Max$", "MinIf$", "Alt$", "Length$"] * 10])
    call = f"{name}({', '.join([a, b][: ARITY[name]])})"
    binary = f"({a} {rng.choice(_SIGNS)} {b})"
    name, listed = rng.choice(list(LIST_FUNCTIONS)), rng.choice([a, "v", "k"])
    operands = [listed, *[b, c] * 4][: rng.choice(LIST_FUNCTIONS[name].arities)]
    on_lists = [f"{name}({', '.join(operands)})", f"Sum$({listed}[{b}:{c}])", f"{a}[{b}]"]
    return rng.choice([call, call, binary, binary, f"-{a}", f"!{a}", f"({a}?{b}:{c})", *on_lists])


def _mutated(rng: random.Random, text: str, scraps: list[str], edits: int) -> str:
    for _ in range(edits):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice([*scraps, ""]) + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def expressions(cases: int, seed: int) -> Counter[str]:
    rng, outcomes, table = random.Random(seed), Counter[str](), Table.of(_COLUMNS)
    for _ in range(cases):
        text = _mutated(rng, _formula(rng, rng.randint(1, 3)), [*"()[]`$.@"], rng.random() < 0.1)
        form = rng.choice(["numbers"] * 4 + ["integers", "passes", "labels", "arrays", "values"])
        with _tallied(outcomes, (text, form)):
            parsed = parse(text, rng.choice([Dialect.TMVA, Dialect.V3, Dialect.V3]))
            marks = rng.choice([(), (), (-1.0, 2.0)])
            evaluate = getattr(replace(parsed, marks=marks, is_settled=True).as_feature, form)
            whole = evaluate(table)
            assert len(whole) == len(table) and len(evaluate(table.take(slice(0)))) == 0
            if form == "numbers":
                apart = [evaluate(table.take(slice(k, k + 1)))[0] for k in range(len(table))]
                np.testing.assert_allclose(whole, apart, rtol=1e-12)
    return outcomes


def text_tables(cases: int, seed: int) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for _ in range(cases):
            rows = [["a", "b", "kind"], ["1", "2.5", "s"], ["-3", "1e3", '"b c"'], ["4", "", "s"]]
            sign, width = rng.choice(",;\t| "), rng.randint(1, 3)
            lines = [sign.join(row[:width]) for row in rows[rng.random() < 0.3 : rng.randint(1, 4)]]
            text = _mutated(rng, "\n".join(lines), _SCRAPS, rng.randint(0, 6))
            path.write_bytes(text.encode())
            layout, columns = rng.choice(_LAYOUTS), rng.choice([None, None, [*"pqr"[:width]]])
            with _tallied(outcomes, (text, layout, columns)):
                describe(open_events(path, columns=columns, layout=layout))
    return outcomes


def damaged_files(cases: int, seed: int) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    columns = {name: _COLUMNS[name] for name in ("x", "id", "ok", "im")}
    with tempfile.TemporaryDirectory() as folder:
        endings = "root", "parquet", "h5", "fits", "fits.gz", "npz", "npy", "db"
        *written, npz, npy, database = paths = [Path(folder, f"events.{e}") for e in endings]
        for path in written:
            with open_writer(path) as writer:
                writer.write(columns | {"k": _COLUMNS["k"]})
        np.savez_compressed(npz, **columns)
        np.save(npy, np.rec.fromarrays([columns["x"], columns["id"]]))
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript("CREATE TABLE t (x, s); INSERT INTO t VALUES (1.5, 'a')")
        sound = {path: path.read_bytes() for path in paths}
        for case in range(cases):
            data = bytearray(sound[path := rng.choice(paths)])
            at = rng.randrange(len(data))
            data[at : rng.choice([at + 8, None])] = bytes(rng.choice([0, 8]))
            path.write_bytes(data)
            with _tallied(outcomes, (case, path.name, at)):
                describe(open_events(path))
    return outcomes


def main(cases: int = 20_000, seed: int = 1) -> None:
    runs: list[tuple[Callable[[int, int], Counter[str]], int]] = [
        (expressions, cases),
        (text_tables, cases // 2),
        (damaged_files, cases // 10),
    ]
    for run, count in runs:
        outcomes = run(count, seed)
        print(f"{run.__name__}: {outcomes['result']:,} results, {outcomes['error']:,} errors")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
