"""The exports of a fixed-point model: an integer header, or a folder of firmware."""

import io
import json
import re
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float32, Int64
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.interop.cpp.source import RESERVED_WORDS
from mvakit.interop.draft import CannotRunExport
from mvakit.interop.firmware.cost import Cost, estimate
from mvakit.interop.firmware.integer_code import integer_header, run_integer_header
from mvakit.interop.firmware.parts import FixedPointParts
from mvakit.model.model import Model
from mvakit.version import VERSION

if TYPE_CHECKING:
    from mvakit.interop.firmware.hardware import Field, Hardware

_LUTS = limits.Limit(2_000_000, "LUTs in firmware")
_INTERFACE = "interface.json"
# alkaid's own modules, and the words of Verilog and VHDL that are likely names of a model.
_TAKEN = """binop multiplier mux negative shift_adder ternary_adder clk model_inp model_out
    architecture begin bit block buf buffer byte cell checker component config design end entity
    event final function generate in input integer interface library logic map module
    out output package port process program property range real record reg select sequence signal
    small table task time tri type units variable wire work"""
_COUNT_LUTS = """\
# Run `yosys count_luts.ys` in this folder. The LUTs are the cells LUT1 to LUT6, INV and SRL.
read_verilog -sv src/*.v src/static/*.v
synth_xilinx -flatten -top {name}
stat
"""


class CheckedFiles(NamedTuple):
    files: dict[Path, bytes]
    notes: list[str]
    checks: list[str]


def integer_export(model: Model, path: Path, namespace: str) -> CheckedFiles:
    for name in namespace.split("::"):
        _check_name(name, RESERVED_WORDS)
    parts = FixedPointParts.of(model)
    header = integer_header(parts, namespace)
    checked = _check_header(parts, header, namespace, parts.codes(parts.test_events()))
    usage = f"Call {namespace}::score(codes, outputs). The header's comments define both."
    return CheckedFiles({path: header}, [usage], [checked])


def firmware_export(model: Model, folder: Path, language: str, name: str) -> CheckedFiles:
    _check_name(name, RESERVED_WORDS | set(_TAKEN.split()))
    parts = FixedPointParts.of(model)
    require("alkaid", "Writing firmware")
    from mvakit.interop.firmware.circuit import circuit_of
    from mvakit.interop.firmware.hardware import SIMULATORS, Hardware

    cost, clock_mhz = estimate(parts.core, parts.ports), parts.ports.clock_mhz
    _LUTS.check(cost.luts, f"The circuit, of about {cost.luts:,} LUTs,")
    events = parts.test_events()
    codes = parts.codes(events)
    if not np.ptp(parts.outputs(codes), axis=0).any():
        raise Error("Its score is the same for all events. Train it with a larger budget.")
    circuit = circuit_of(parts.core, parts.ports.bits)
    header = integer_header(parts, name)
    checks = [
        _compare("the circuit in alkaid", lambda c: circuit.predict(1.0 * c), parts, codes),
        _check_header(parts, header, name, codes),
    ]
    with tempfile.TemporaryDirectory(prefix="mvakit-") as scratch:
        hardware = Hardware(circuit, language, name, cost.cycles, clock_mhz, Path(scratch))
        written = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        files = {str(path.relative_to(scratch)): path.read_bytes() for path in written}
        what = f"the firmware in {SIMULATORS[language]}"
        checks.append(_compare(what, hardware.simulate, parts, codes))
    files[f"{name}.hpp"] = header
    files |= _test_vectors(parts, events, hardware)
    if language == "verilog":
        files["count_luts.ys"] = _COUNT_LUTS.format(name=name).encode()
    files[_INTERFACE] = _interface(parts, hardware, name, cost, sorted(files))
    timing = f"{cost.cycles} cycles at {clock_mhz:g} MHz ({cost.latency_ns:.3g} ns)"
    notes = [
        f"The top {'function' if language == 'hls' else 'module'} is {name}. {_INTERFACE} gives "
        "the bits and the scale of each input and output.",
        f"Estimated: {cost.luts:,} LUTs, no DSP, and {timing}. It has not run on an FPGA, and only "
        "your vendor's tools can show that it meets the clock.",
    ]
    return CheckedFiles({folder / file: content for file, content in files.items()}, notes, checks)


def earlier_files(folder: Path) -> list[Path]:
    """The files of an earlier export to this folder. A stale stage would join the new design."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = set(json.loads((folder / _INTERFACE).read_bytes())["files"])
        return [path for path in folder.rglob("*") if str(path.relative_to(folder)) in listed]
    return []


def _check_name(name: str, taken: Collection[str]) -> None:
    is_plain = re.fullmatch(r"(?!logic\d+$)[A-Za-z](_?[A-Za-z0-9]){0,60}", name)
    if not is_plain or name.lower() in taken:
        raise Error(f"{name!r} cannot be the name. Give a --namespace such as muon_tagger.")


def _check_header(parts: FixedPointParts, header: bytes, namespace: str, codes: Int64) -> str:
    def run(codes: Int64) -> Int64:
        return run_integer_header(header, namespace, codes)

    return _compare("the integer header", run, parts, codes)


def _compare(what: str, run: Callable[[Int64], Int64], parts: FixedPointParts, codes: Int64) -> str:
    try:
        found = run(codes)
    except CannotRunExport as reason:
        return f"Could not check {what}: {reason}."
    if n_wrong := (found != parts.outputs(codes)).any(axis=1).sum():
        raise Error(
            f"On {n_wrong} of {len(codes)} test events {what} differs from the model, so nothing "
            "was written. This is a fault in mvakit: please report it."
        )
    return f"Checked {what} on {len(codes):,} test events: no bit differs."


def _test_vectors(
    parts: FixedPointParts, events: Float32, hardware: "Hardware"
) -> dict[str, bytes]:
    codes = parts.codes(events)
    outputs, scores = parts.outputs(codes), parts.model.score_matrix(events, None)
    columns: dict[str, Array] = {
        "feature": events,
        "code": codes,
        "output": outputs,
        "score": scores,
    }
    names = [f"{stem}{k}" for stem, values in columns.items() for k in range(values.shape[1])]
    table = io.BytesIO()
    np.savetxt(
        table, np.hstack([*columns.values()]), "%.17g", ",", header=",".join(names), comments=""
    )
    files = {"test_vectors/events.csv": table.getvalue()}
    if hardware.language != "hls":
        files["test_vectors/inputs.hex"] = _as_bus(codes, hardware.inputs)
        files["test_vectors/outputs.hex"] = _as_bus(outputs, hardware.outputs)
    return files


def _as_bus(values: Int64, fields: list["Field"]) -> bytes:
    """One line for each event, as `$readmemh` reads it."""
    n_digits = -(-sum(field.bits for field in fields) // 4)
    words = (
        sum(
            (value >> field.dropped_bits) % 2**field.bits << field.first_bit
            for value, field in zip(row, fields, strict=True)
        )
        for row in values.tolist()
    )
    return "".join(f"{word:0{n_digits}x}\n" for word in words).encode()


def _interface(
    parts: FixedPointParts, hardware: "Hardware", name: str, cost: Cost, files: list[str]
) -> bytes:
    model, units = parts.model, parts.units
    inputs = [
        {**port, "first_bit": field.first_bit, "bits": field.bits}
        for port, field in zip(parts.port_records(), hardware.inputs, strict=True)
    ]
    scales = zip(
        hardware.outputs, units.bias.tolist(), units.weights.diagonal().tolist(), strict=True
    )
    interface = {
        "mvakit": VERSION,
        "top": name,
        "clock_mhz": parts.ports.clock_mhz,
        "cycles": cost.cycles,
        "estimated_luts": cost.luts,
        "features": list(model.inputs.column_names),
        "missing_marks": [mark for mark in model.inputs.missing if np.isfinite(mark)],
        "code": "floor((feature - offset) / step), limited to lowest ... highest; or missing",
        "inputs": inputs,
        "value": "offset + step * output, where output is the field times 2^dropped_bits",
        "outputs": [{**field._asdict(), "offset": a, "step": b} for field, a, b in scales],
        "score": parts.describe_score(),
        "classes": model.classes,
        "files": files,
    }
    return json.dumps(interface, indent=1).encode() + b"\n"
