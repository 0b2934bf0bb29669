"""What a circuit may cost, and the choice among models of different cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import ceil, inf
from numbers import Real
from typing import Any, NamedTuple

from mvakit.arrays import Float64
from mvakit.errors import Error, check_choice
from mvakit.interop.firmware.cores import Core
from mvakit.interop.firmware.cost import FASTEST_CLOCK_MHZ, Cost, estimate, levels_in_a_cycle
from mvakit.predictors.fixed_point import Ports

_USED_SHARE = 0.9  # of the LUTs; the rest covers the error of the estimate
_FEWEST_SPARE_LUTS = 20  # the estimate of a small circuit errs by a larger share
# By how much of the floating-point model's loss a cheaper design may be worse than the best.
_TOLERANCE, _TOLERANCE_WITH_LUTS = 0.01, 0.001


class Design(NamedTuple):
    """A model in integers. Its raw outputs are offsets + steps * core(ports(features))."""

    ports: Ports
    core: Core
    steps: Float64
    offsets: Float64
    loss: float  # in units of the floating-point model's; only differences count
    cost: Cost

    @classmethod
    def of(
        cls, ports: Ports, core: Core, steps: Float64, offsets: Float64, loss: float
    ) -> "Design":
        return cls(ports, core, steps, offsets, loss, estimate(core, ports))


@dataclass(frozen=True)
class Budget:
    """The keys of `fixed_point`."""

    luts: float = inf
    latency_ns: float = inf
    clock_mhz: float = 200.0

    @classmethod
    def of(cls, option: Any) -> "Budget | None":
        if not isinstance(option, Mapping):
            return cls() if option else None
        for key, value in option.items():
            check_choice("A key of fixed_point", key, [field.name for field in fields(cls)])
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < inf:
                raise Error(f"fixed_point: {key} cannot be {value!r}. Give a positive number.")
        if option.get("clock_mhz", 0) > FASTEST_CLOCK_MHZ:
            raise Error(f"fixed_point: clock_mhz is in MHz, and at most {FASTEST_CLOCK_MHZ}.")
        return cls(**{key: float(value) for key, value in option.items()})

    @property
    def usable_luts(self) -> float:
        return min(_USED_SHARE * self.luts, self.luts - _FEWEST_SPARE_LUTS)

    @property
    def levels(self) -> float:
        """How many adders or tables a signal may pass."""
        if self.latency_ns == inf:
            return inf
        cycles = int(self.latency_ns * self.clock_mhz / 1000 + 1e-6)
        return cycles * levels_in_a_cycle(self.clock_mhz)

    @property
    def tolerance(self) -> float:
        return _TOLERANCE if self.luts == inf else _TOLERANCE_WITH_LUTS

    def allows(self, cost: Cost) -> bool:
        return cost.luts <= self.usable_luts and cost.latency_ns <= self.latency_ns * (1 + 1e-6)

    def check_allows(self, smallest: Cost) -> None:
        if self.allows(smallest):
            return
        luts = max(ceil(smallest.luts / _USED_SHARE + 1e-6), smallest.luts + _FEWEST_SPARE_LUTS)
        latency = ceil(100 * smallest.latency_ns)
        needed = [f"luts: {luts}"] if smallest.luts > self.usable_luts else []
        if smallest.latency_ns > self.latency_ns:
            needed.append(f"latency_ns: {latency / 100:g}")
        raise Error(
            f"The budget of fixed_point cannot be met at {self.clock_mhz:g} MHz. The smallest that "
            f"can has {{{', '.join(needed)}}}."
        )

    def choose(self, designs: Sequence[Design]) -> Design:
        """The cheapest design within the budget that is about as good as any within it."""
        by_cost = sorted(designs, key=lambda design: design.cost)
        if not (allowed := [design for design in by_cost if self.allows(design.cost)]):
            self.check_allows(by_cost[0].cost)
        best = min(design.loss for design in allowed)
        return next(design for design in allowed if design.loss <= best + self.tolerance)
