"""A fixed-point model taken apart: what enters the circuit, the circuit, and what follows it."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from mvakit.arrays import Float32, Int64
from mvakit.errors import Error
from mvakit.interop.firmware.cores import Core
from mvakit.interop.probes import probe_events
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain, steps_of
from mvakit.predictors.fixed_point import Ports
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Indicators

_RANDOM_EVENTS, _RANDOM_VALUES = 1024, 1 << 17


class PortRecord(TypedDict):
    """code = floor((feature - offset) / step), limited to `lowest` ... `highest`, or `missing`."""

    feature: str
    bits: int
    offset: float
    step: float
    lowest: int
    highest: int
    missing: int


@dataclass(frozen=True)
class FixedPointParts:
    model: Model  # of one fold
    choosing: tuple[Columns | Indicators, ...]  # these pick the features that the ports read
    ports: Ports
    core: Core
    units: Linear
    scoring: tuple[Predictor, ...]

    @classmethod
    def of(cls, model: Model) -> "FixedPointParts":
        steps = steps_of(model.predictors[0])
        choosing: list[Columns | Indicators] = []
        while steps and isinstance(steps[0], Columns | Indicators):
            choosing, steps = [*choosing, steps[0]], steps[1:]
        match steps:
            case (Ports() as ports, core, Linear() as units, *scoring) if isinstance(core, Core):
                return cls(model, tuple(choosing), ports, core, units, tuple(scoring))
        raise Error(
            "It does not compute in integers. Train mlp, cnn, bnn, bdt or a linear method with "
            "fixed_point: true, and export that method's own model."
        )

    def codes(self, events: Float32) -> Int64:
        return chain(*self.choosing, self.ports).score(events).astype(np.int64)

    def outputs(self, codes: Int64) -> Int64:
        return self.core.score(codes.astype(np.float32)).astype(np.int64)

    def port_records(self) -> list[PortRecord]:
        ports = self.ports
        names = [name for name, _ in self._sources()]
        arrays = ports.bits, ports.offsets, ports.steps, ports.lowest, ports.highest, ports.missing
        rows = zip(names, *(array.tolist() for array in arrays), strict=True)
        return [dict(zip(PortRecord.__annotations__, row, strict=True)) for row in rows]  # type: ignore[misc]

    def describe_score(self) -> str:
        """How the score follows from the values of the outputs."""
        if not self.scoring:
            return "the value"
        if all(isinstance(step, Link) for step in self.scoring):
            return " of ".join([*(f"the {s.function}" for s in self.scoring[::-1]), "the value"])  # type: ignore[attr-defined]
        return "a function of the value, such as a calibration, which the test vectors tabulate"

    def test_events(self) -> Float32:
        """The probes of every export, and events all over the ports' ranges and a little beyond."""
        probes, ports, rng = probe_events(self.model), self.ports, np.random.default_rng(0)
        count = min(_RANDOM_EVENTS, max(_RANDOM_VALUES // probes.shape[1], 16))
        events = probes[rng.integers(len(probes), size=count)]
        for k, (_, column) in enumerate(self._sources()):
            if column >= 0 and ports.highest[k] > ports.lowest[k]:
                codes = rng.uniform(-0.05, 1.05, count) * (ports.highest[k] + 1)
                events[:, column] = ports.offsets[k] + ports.steps[k] * codes
        return self.model.inputs.marks_to_nan(np.vstack([events, probes]))

    def _sources(self) -> list[tuple[str, int]]:
        """For each port, its expression and the model's column that holds this, or else -1."""
        inputs = self.model.inputs
        sources = [(name, column) for column, name in enumerate(inputs.column_names)]
        for step in self.choosing:
            if isinstance(step, Columns):
                sources = [sources[column] for column in step.columns]
                continue
            tests = []
            for column, value in zip(step.columns, step.values, strict=True):
                name = sources[column][0]
                known = dict(enumerate(inputs.categories.get(name, ())))
                shown = f'"{known[value]}"' if value in known else f"{value:.9g}"
                tests.append((f"({name}) == {shown}", -1))
            sources = [sources[column] for column in step.kept] + tests
        return [sources[column] for column in self.ports.columns]
