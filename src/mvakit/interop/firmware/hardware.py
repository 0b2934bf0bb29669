"""A circuit as alkaid's project in Verilog, VHDL or C++ for high-level synthesis."""

import contextlib
import io
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from alkaid.codegen import HLSModel, RTLModel
from alkaid.trace import to_pipeline

from mvakit.arrays import Int64
from mvakit.errors import Error
from mvakit.interop.draft import CannotRunExport

_OLDEST_VERILATOR = 5.048  # alkaid's Verilog meets a fault of earlier ones
_PROGRAMS = {
    "verilog": ("verilator", "make", "g++"),
    "vhdl": ("ghdl", "verilator", "make", "g++"),
    "hls": ("make", "g++"),
}
SIMULATORS = {"verilog": "Verilator", "vhdl": "GHDL and Verilator", "hls": "g++"}


class Field(NamedTuple):
    """Some bits of a bus, which hold a number without its `dropped_bits` lowest bits, all 0."""

    first_bit: int
    bits: int
    signed: bool
    dropped_bits: int


class Hardware:
    """The project in a folder. A pipeline has a register after each of its `cycles` stages."""

    def __init__(
        self, circuit: Any, language: str, name: str, cycles: int, clock_mhz: float, folder: Path
    ) -> None:
        self.language, period = language, 1000 / clock_mhz
        self._project: Any
        if language == "hls":
            self._project = HLSModel(circuit, folder, name, clock_period=period)
            formats = circuit.inp_kifs.T, circuit.out_kifs.T
        else:
            pipeline = to_pipeline(circuit, n_stages=cycles, reg_inp=False, verbose=False)
            # Yosys needs more LUTs for adders of three inputs, and their count is less certain.
            self._project = _NamedProject(
                pipeline, folder, name, language, clock_period=period, ternary_fuse=False
            )
            self._project.sources, self._project.name = folder / "src", name
            formats = pipeline.inp_signals[0].precisions, pipeline.out_signals[0].precisions
        self.inputs, self.outputs = map(_fields, formats)
        self._project.write()

    def simulate(self, codes: Int64) -> Int64:
        """Compile the project, which adds files to its folder, and pass the codes through it."""
        for program in _PROGRAMS[self.language]:
            if not shutil.which(program):
                raise CannotRunExport(f"{program} is not installed")
        if self.language != "hls" and _verilator_version() < _OLDEST_VERILATOR:
            raise CannotRunExport(f"it needs Verilator {_OLDEST_VERILATOR} or later")
        # What GHDL makes of VHDL draws warnings, and the comparison of the bits is the judge.
        options = {} if self.language == "hls" else {"_env": {"VERILATOR_FLAGS": "-Wno-fatal"}}
        said = io.StringIO()
        try:
            with contextlib.redirect_stderr(said), contextlib.redirect_stdout(io.StringIO()):
                self._project.compile(openmp=False, **options)
        except RuntimeError:
            problem = f"{SIMULATORS[self.language]} cannot build it"
            raise Error(f"{problem}: {said.getvalue().strip()[-800:]}") from None
        return self._project.predict(codes.astype(float), n_threads=1).astype(np.int64)


class _NamedProject(RTLModel):
    """Its stages and tables start with its own name, so that one FPGA can hold several models."""

    sources: Path
    name: str

    def write(self, *arguments: Any, **options: Any) -> None:
        super().write(*arguments, **options)
        shared = re.compile(r"\b(logic\d+|table_[0-9a-f_]{36})\b")
        for path in [path for path in self.sources.iterdir() if path.is_file()]:
            text = shared.sub(rf"{self.name}_\1", path.read_text())
            path.unlink()
            path.with_name(shared.sub(rf"{self.name}_\1", path.name)).write_text(text)


def _fields(formats: Any) -> list[Field]:
    fields, first_bit = [], 0
    for signed, integers, fractions in np.asarray(formats, int).tolist():
        bits = signed + integers + fractions
        fields.append(Field(first_bit, bits, bool(signed), -fractions if bits else 0))
        first_bit += bits
    return fields


def _verilator_version() -> float:
    said = subprocess.run(["verilator", "--version"], capture_output=True, text=True).stdout
    found = re.search(r"\d+\.\d+", said)
    return float(found[0]) if found else 0.0
