"""FITS, .npy, SQLite and long tables beside their own libraries, and their memory at two sizes.

python benchmarks/table_formats.py [EVENTS]
"""

import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from astropy.io import fits
from file_speed import drain, seconds

from mvakit.events import open_events, open_writer

NAMES = [f"x{j}" for j in range(8)]
PULSES_AN_EVENT = 20
_PEAK = """
import re
from mvakit.events import open_events
for table in open_events(*{arguments}).chunks({names}):
    [table.column(name) for name in {names}]
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def table(n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).standard_normal((n_rows, 8), "f4"), columns=NAMES)


def save(path: Path, frame: pd.DataFrame, name: str = "events") -> None:
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as connection:
            frame.to_sql(name, connection, index=False, chunksize=1 << 16)
    elif path.suffix == ".npy":
        np.save(path, frame.to_records(index=False))
    else:
        with open_writer(path, force=True) as writer:
            for start in range(0, len(frame), 1 << 16):
                writer.write(dict(frame[start : start + (1 << 16)].items()))


def with_astropy(path: Path) -> None:
    """Checksums are verified, and the bytes put in the machine's order, as mvakit does."""
    with fits.open(path, checksum=True) as file:
        drain(file["EVENTS"].data[name].astype("f4") for name in NAMES)


def with_numpy(path: Path) -> None:
    rows = np.load(path)
    drain(np.ascontiguousarray(rows[name]) for name in NAMES)


def with_sqlite(path: Path, name: str = "events") -> list[Any]:
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"SELECT * FROM {name}").fetchall()


def lists_by_hand(path: Path, is_sorted: bool) -> None:
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as connection:
            pulses = pd.read_sql("SELECT * FROM pulses", connection)
    else:
        pulses = pq.read_table(path, page_checksum_verification=True)
    keys = pulses["event"].to_numpy()
    order = slice(None) if is_sorted else np.argsort(keys, kind="stable")
    lengths = np.bincount(keys)
    drain(ak.unflatten(pulses[name].to_numpy()[order], lengths) for name in NAMES)


Case = tuple[tuple[Any, ...], Callable[[], object]]  # the arguments of open_events, and the peer


def flat(ending: str, peer: Callable[[Path], object], folder: str, n_rows: int) -> Case:
    save(path := Path(folder, f"events.{ending}"), table(n_rows))
    return (str(path),), partial(peer, path)


def long(ending: str, is_sorted: bool, folder: str, n_rows: int) -> Case:
    keys = np.arange(n_rows) // PULSES_AN_EVENT
    keys = keys if is_sorted else np.random.default_rng(1).permutation(keys)
    save(path := Path(folder, f"pulses.{ending}"), table(n_rows).assign(event=keys), "pulses")
    save(events := Path(folder, "events.parquet"), pd.DataFrame({"event": np.unique(keys)}))
    friend = {"file": str(path), "by": ["event"], "as": "list"}
    return (str(events), None, None, [friend]), partial(lists_by_hand, path, is_sorted)


# What is read, with what the peer is, and the share of the rows that it gets.
CASES: list[tuple[str, str, float, Callable[[str, int], Case]]] = [
    ("FITS", "astropy", 1, partial(flat, "fits", with_astropy)),
    ("FITS, gzip", "astropy", 0.4, partial(flat, "fits.gz", with_astropy)),
    (".npy", "NumPy", 1, partial(flat, "npy", with_numpy)),
    ("SQLite", "sqlite3", 0.2, partial(flat, "db", with_sqlite)),
    ("Lists, sorted Parquet", "pyarrow, awkward", 1, partial(long, "parquet", True)),
    ("Lists, shuffled Parquet", "pyarrow, awkward", 1, partial(long, "parquet", False)),
    ("Lists, sorted SQLite", "pandas, awkward", 0.2, partial(long, "db", True)),
]


def read(arguments: tuple[Any, ...]) -> None:
    for chunk in open_events(*arguments).chunks(NAMES):
        columns = map(chunk.column, NAMES)
        drain(np.ascontiguousarray(c) if isinstance(c, np.ndarray) else c for c in columns)


def peak_megabytes(arguments: tuple[Any, ...]) -> float:
    """Of a process that only reads, with its libraries."""
    code = _PEAK.format(arguments=arguments, names=NAMES)
    return int(subprocess.check_output([sys.executable, "-c", code])) / 1000


def first_read(arguments: tuple[Any, ...]) -> None:
    Path(arguments[0]).touch()  # so that nothing is remembered of the file
    read(arguments)


def main(n_events: int = 1_000_000) -> None:
    print("| Input | Peer | Rows | Time over the peer's | Peak MB | Ten times the rows | Peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for title, peer_name, share, make in CASES:
        cells = [title, peer_name, f"{int(share * n_events):,}"]
        for factor in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                arguments, peer = make(folder, int(share * n_events * factor))
                ratio = seconds(partial(first_read, arguments)) / seconds(peer)
                cells += [f"{ratio:.2f}", f"{peak_megabytes(arguments):.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
