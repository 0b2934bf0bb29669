"""What a model in integers costs, and what it loses against floating point."""

from typing import NotRequired, TypedDict


class DesignRecord(TypedDict):
    """The cost is an estimate. The metric is that of the first fold's held-out events."""

    luts: int
    cycles: int
    latency_ns: float
    value: float
    loss: float  # against the floating-point model
    loss_error: float


class FixedPointRecord(TypedDict):
    measure: str  # the name of the metric
    floating_point: float
    clock_mhz: float
    budget_luts: NotRequired[float]
    input_bits: int  # of all ports together
    chosen: DesignRecord
    curve: list[DesignRecord]  # all that were tried, cheapest first
