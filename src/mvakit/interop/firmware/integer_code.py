"""C++ without floating point, which computes what the circuit does."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mvakit.arrays import Int64
from mvakit.errors import Error
from mvakit.interop.cpp.integers import limited_inputs, network_statements
from mvakit.interop.cpp.running import compiler
from mvakit.interop.cpp.source import CppSource, text_literal
from mvakit.interop.draft import CannotRunExport
from mvakit.interop.firmware.cores import Tree, as_network, trees_of
from mvakit.interop.firmware.parts import FixedPointParts
from mvakit.predictors.forest import Forest
from mvakit.version import VERSION

_HEADER = """\
// Written by mvakit {version}. It needs C++17, uses integers alone, and threads can share it.
#pragma once
#include <cstddef>
#include <cstdint>

namespace {namespace} {{

// A feature's code is floor((feature - offset) / step), limited to lowest ... highest.
// A missing value has the code `missing`. A port of 0 bits is not used.
{ports}
inline constexpr std::size_t n_ports = {n_ports};

// An output's value is offset + step * output. The score is {score}.
{outputs}
inline constexpr std::size_t n_outputs = {n_outputs};

namespace detail {{
using Index = std::size_t;

{definitions}
}}  // namespace detail

// A code beyond the bits of its port saturates.
inline void score(const std::int32_t* codes, std::int32_t* outputs) {{
  using namespace detail;
  {statements}
}}

}}  // namespace {namespace}
"""
_DRIVER = """\
#include "model.hpp"
#include <cstdio>
int main() {{
  static std::int32_t codes[::{0}::n_ports], outputs[::{0}::n_outputs];
  while (std::fread(codes, sizeof codes, 1, stdin)) {{
    ::{0}::score(codes, outputs);
    std::fwrite(outputs, sizeof outputs, 1, stdout);
  }}
}}
"""


def integer_header(parts: FixedPointParts, namespace: str) -> bytes:
    source = CppSource("branches")
    statements = "\n  ".join(_statements(parts, source))
    ports = (
        f"//   {k}: {text_literal(port['feature'])}, "
        + ", ".join(f"{key} {value!r}" for key, value in port.items() if key != "feature")
        for k, port in enumerate(parts.port_records())
    )
    units = zip(parts.units.bias.tolist(), parts.units.weights.diagonal().tolist(), strict=True)
    return _HEADER.format(
        version=VERSION,
        namespace=namespace,
        ports="\n".join(ports),
        n_ports=parts.ports.n_outputs,
        score=parts.describe_score(),
        outputs="\n".join(f"//   {k}: offset {a!r}, step {b!r}" for k, (a, b) in enumerate(units)),
        n_outputs=parts.core.n_outputs,
        definitions="\n".join(source.definitions),
        statements=statements,
    ).encode()


def _statements(parts: FixedPointParts, source: CppSource) -> Iterator[str]:
    core, bits = parts.core, parts.ports.bits
    if not isinstance(core, Forest):
        yield from network_statements(as_network(core, bits), source, "codes", "outputs")
        return
    yield from limited_inputs(bits, len(bits), source, "codes")
    for output, base in enumerate(core.base):
        yield f"outputs[{output}] = {int(base)};"
    for output, tree in trees_of(core):
        yield f"outputs[{output}] += {_expression(tree)};"


def _expression(tree: Tree) -> str:
    if isinstance(tree, int):
        return str(tree)
    sides = f"{_expression(tree.right)} : {_expression(tree.left)}"
    return f"(v[{1 + tree.port}] > {tree.threshold} ? {sides})"


def run_integer_header(header: bytes, namespace: str, codes: Int64) -> Int64:
    if not compiler():
        raise CannotRunExport("no C++ compiler was found (set CXX to name one)")
    with tempfile.TemporaryDirectory(prefix="mvakit-") as name:
        folder = Path(name)
        (folder / "model.hpp").write_bytes(header)
        (folder / "check.cpp").write_text(_DRIVER.format(namespace))
        build = [*compiler(), "-std=c++17", f"{folder}/check.cpp", "-o", f"{folder}/check"]
        try:
            subprocess.run(build, capture_output=True, check=True)
            given = codes.astype(np.int32).tobytes()
            done = subprocess.run([folder / "check"], input=given, capture_output=True, check=True)
        except OSError as error:
            raise CannotRunExport(f"the compiler could not be run ({error})") from None
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace")[:600]
            raise Error(f"The integer header does not compile or run: {said}") from None
    return np.frombuffer(done.stdout, np.int32).reshape(len(codes), -1).astype(np.int64)
