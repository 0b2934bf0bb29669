"""Compile an exported header, and score events or compute their features with it."""

import errno
import os
import shlex
import shutil
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.interop.draft import CannotRunExport
from mvakit.runtime.outputs import temporary_folder

ID_MODULUS = 1_000_003  # ids come back as remainders, which a double holds exactly

_DRIVER = """
#include "model.hpp"
#include <cstdio>
namespace mvakit_driver {{
namespace under_test = ::{namespace};
void put(double value) {{ std::fwrite(&value, sizeof value, 1, stdout); }}
void put(const under_test::Features& row) {{ for (float value : row) put(value); }}
std::vector<under_test::Features> rows(const under_test::Features& row) {{ return {{row}}; }}
std::vector<under_test::Features> rows(std::vector<under_test::Features> all) {{ return all; }}

void compute_features() {{
  double size;
  while (std::fread(&size, sizeof size, 1, stdin)) {{
    std::vector<double> packed(static_cast<std::size_t>(size));
    if (std::fread(packed.data(), sizeof size, packed.size(), stdin) != packed.size()) return;
    const auto columns = under_test::detail::unpacked(packed);
    const double id = static_cast<double>({id_of_columns} % {modulus});
    for (const auto& row : rows(under_test::features_of(columns))) put(id), put(row);
  }}
}}

void score_features() {{
  static float x[under_test::n_features];
  std::int64_t id;
  while (std::fread(&id, sizeof id, 1, stdin) && std::fread(x, sizeof x, 1, stdin)) {{
    const auto score = under_test::score({arguments});
    std::fwrite(&score, sizeof score, 1, stdout);
  }}
}}
}}

int main(int n_arguments, char**) {{
  n_arguments > 1 ? mvakit_driver::compute_features() : mvakit_driver::score_features();
}}
"""
_TRIVIAL_PROGRAM = (
    "#include <array>\ninline constexpr std::array zero{0};\nint main() { return zero[0]; }"
)


def compiler() -> list[str]:
    """The command in $CXX, or else the first of the usual names that is on the PATH."""
    found = [name for name in ("g++", "clang++", "c++") if shutil.which(name)]
    return shlex.split(os.environ.get("CXX", "")) or found[:1]


def run_header(
    header: bytes, namespace: str, needs_event_id: bool, x: Float32, ids: Int64
) -> Float64:
    records = np.hstack([ids[:, None].view(np.uint8), np.ascontiguousarray(x).view(np.uint8)])
    return _run(header, namespace, needs_event_id, [], records.tobytes())


def run_features(header: bytes, namespace: str, needs_event_id: bool, packed: Float64) -> Float64:
    """For each row, its event's id modulo `ID_MODULUS` and then its features, end to end.

    `packed` holds for each event a count, and that many numbers in the layout of `unpack`.
    """
    return _run(header, namespace, needs_event_id, ["features"], packed.tobytes())


def _run(
    header: bytes, namespace: str, needs_event_id: bool, arguments: list[str], given: bytes
) -> Float64:
    if not compiler():
        raise CannotRunExport("no C++ compiler was found (set CXX to name one)")
    driver = _DRIVER.format(
        namespace=namespace,
        arguments="x, id" if needs_event_id else "x",
        id_of_columns="under_test::detail::computed_id(columns)" if needs_event_id else "0",
        modulus=ID_MODULUS,
    )
    with temporary_folder() as folder:
        program = folder / "check"
        program.write_bytes(_build(tuple(compiler()), header, driver))
        program.chmod(0o700)
        done = _started([program, *arguments], input=given)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:300]
        raise Error(f"The compiled header stopped with the status {done.returncode}. {said}")
    return np.frombuffer(done.stdout, np.float64)


@lru_cache(maxsize=1)  # the scores and the features are checked with one program
def _build(command: tuple[str, ...], header: bytes, driver: str) -> bytes:
    with temporary_folder() as folder:
        (folder / "model.hpp").write_bytes(header)
        if (errors := _compile(command, driver, folder)) is None:
            return (folder / "check").read_bytes()
        if _compile(command, _TRIVIAL_PROGRAM, folder) is not None:
            raise CannotRunExport(f"{command[0]} cannot build C++17 programs")
        raise Error(f"{command[0]} does not compile the header: {errors[:600]}")


def _compile(command: tuple[str, ...], program: str, folder: Path) -> str | None:
    """Compile a program. Returns None on success, or else the compiler's error messages.

    Optimisation is off, because it takes minutes for thousands of trees.
    """
    (folder / "check.cpp").write_text(program, "utf-8")
    arguments = ["-std=c++17", "-O0", f"{folder}/check.cpp", "-o", f"{folder}/check"]
    done = _started([*command, *arguments], text=True, errors="replace")
    if done.returncode and (full := os.strerror(errno.ENOSPC)) in done.stderr:
        raise OSError(errno.ENOSPC, full)
    return done.stderr if done.returncode else None


def _started(command: list[Any], **options: Any) -> Any:
    try:
        return subprocess.run(command, capture_output=True, **options)
    except OSError as error:
        raise CannotRunExport(f"the compiler or its program could not be run ({error})") from None
