"""Reading and writing each format, beside the bare library, and the memory that reading takes.

python benchmarks/file_speed.py [EVENTS]
"""

import re
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

from mvakit.events import open_events, open_writer

NAMES = [f"x{j}" for j in range(28)]


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def write(path: Path, columns: dict[str, np.ndarray]) -> None:
    with open_writer(path, force=True) as writer:
        for start in range(0, len(columns["x0"]), 1 << 16):
            writer.write({name: x[start : start + (1 << 16)] for name, x in columns.items()})


def read(path: Path) -> None:
    drain(table.column(name) for table in open_events(path).chunks(NAMES) for name in NAMES)


def peak_megabytes(path: Path) -> float:
    """What NumPy, Python and Arrow hold at most while the file is read."""
    tracemalloc.start()
    arrow = max(pa.total_allocated_bytes() for _ in open_events(path).chunks(NAMES))
    python = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (arrow + python) / 1e6


def read_parquet(path: Path, check: bool = True) -> None:
    drain(pq.ParquetFile(path, page_checksum_verification=check).iter_batches())


def read_hdf5(path: Path) -> None:
    with h5py.File(path) as file:
        drain(file["events"][name][:] for name in NAMES)


PEERS: dict[str, dict[str, Callable[[Path], object]]] = {
    "parquet": {"pyarrow": read_parquet, "unchecked": partial(read_parquet, check=False)},
    "root": {"uproot": lambda path: drain(uproot.iterate(f"{path}:Events", library="np"))},
    "h5": {"h5py": read_hdf5},
    "csv": {"pyarrow": pyarrow.csv.read_csv, "pandas": pd.read_csv},
}


def text_forms(plain: str) -> dict[str, str]:
    """One table in the ways that people write it."""
    header, rows = plain.split("\n", 1)
    large = re.sub(r"(\d)\.(\d{3})", r"\g<1>1'\2.", rows.replace("0.", "9."))
    return {
        "commas": plain,
        "title, units and comments": f"Run 7\n{header}\n{'GeV,' * 27}GeV\n# a comment\n{rows}",
        "CRLF": plain.replace("\n", "\r\n"),
        "padded cells": plain.replace(",", ", "),
        "quoted cells": '"' + plain.replace(",", '","').replace("\n", '"\n"')[:-1],
        "a separator at each end of a row": plain.replace("\n", ",\n"),
        "runs of spaces": plain.replace(",", "  "),
        "decimal commas": plain.replace(",", ";").replace(".", ","),
        "NA": re.sub(r",-1\.[^,\n]*", ",NA", plain),
        "Fortran's exponents": header + "\n" + re.sub(r"(e-\d+)?,", "D+00,", rows),
        "thousands": f"{header}\n{large}",
    }


def time_text_forms(folder: str, columns: dict[str, np.ndarray]) -> None:
    write(plain := Path(folder, "plain.csv"), columns)
    print("\n| Text with | Bytes a second, over pyarrow's on the plain file |\n|---|---|")
    for form, text in text_forms(plain.read_text()).items():
        (path := Path(folder, "form.csv")).write_text(text)
        ours, theirs = seconds(partial(read, path)), seconds(partial(pyarrow.csv.read_csv, plain))
        print(f"| {form} | {path.stat().st_size / ours / (plain.stat().st_size / theirs):.2f} |")


def main(n_events: int = 1_000_000) -> None:
    values = np.random.default_rng(0).standard_normal((len(NAMES), n_events), np.float32)
    print("| Format | Events | Write, s | Read, s | Library's read, s | Memory held, MB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for ending, peers in PEERS.items():
            count = n_events // 2 if ending == "csv" else n_events
            path, columns = (
                Path(folder, f"a.{ending}"),
                dict(zip(NAMES, values[:, :count], strict=True)),
            )
            writing = seconds(partial(write, path, columns), 1)
            others = ", ".join(f"{n} {seconds(partial(p, path)):.2f}" for n, p in peers.items())
            row = f"{writing:.2f} | {seconds(partial(read, path)):.2f} | {others}"
            print(f"| {ending} | {count:,} | {row} | {peak_megabytes(path):.0f} |")
        time_text_forms(folder, columns)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
