"""The functions of a series as ONNX operators. A series is a matrix of events by samples.

Running sums are added in the order of `expressions/series.py`, so that equal samples stay equal
and the same one is the largest.
"""

from collections.abc import Callable

import numpy as np

from mvakit.interop.onnx.builder import GraphBuilder

_SAMPLES = np.array([1])  # their axis


def sliced(g: GraphBuilder, x: str, places: range) -> str:
    bounds = np.array([[places.start], [places.stop], [1], [places.step]])
    return g("Slice", x, *bounds)


def sum_between(g: GraphBuilder, x: str, length: int, start: str, stop: str) -> str:
    """The sum of the samples from `start` up to `stop`, which differ from event to event."""
    places = np.arange(length, dtype=np.float64)
    inside = g("And", g("GreaterOrEqual", places, start), g("Less", places, stop))
    return _nan_where_any(g, g("Add", start, stop), _sum(g, g("Where", inside, x, 0.0)))


def smooth(g: GraphBuilder, x: str, length: int, width: int = 3) -> str:
    first = np.maximum(np.arange(length) - width // 2, 0)
    end = np.minimum(np.arange(length) + (width + 1) // 2, length)

    def window_sums(values: str) -> str:
        sums = g("Pad", g("CumSum", values, 1), np.array([0, 1, 0, 0]))
        return g("Sub", g.columns(sums, end), g.columns(sums, first))

    is_gap = g.is_nan(g("Mul", x, 0.0))
    means = g("Div", window_sums(g("Where", is_gap, 0.0, x)), (end - first).astype(np.float64))
    return g("Where", g("Equal", window_sums(g.cast(is_gap)), 0.0), means, np.nan)


def _sum(g: GraphBuilder, x: str) -> str:
    return g("ReduceSum", x, _SAMPLES)


def _nan_where_any(g: GraphBuilder, x: str, result: str) -> str:
    return g("Where", g("Equal", _sum(g, g.cast(g.is_nan(x))), 0.0), result, np.nan)


def _position(operator: str) -> Callable[[GraphBuilder, str, int], str]:
    return lambda g, x, length: _nan_where_any(g, x, g.cast(g(operator, x, axis=1)))


def _extreme(operator: str) -> Callable[[GraphBuilder, str, int], str]:
    def extreme(g: GraphBuilder, x: str, length: int) -> str:
        return _nan_where_any(g, x, g("GatherElements", x, g(operator, x, axis=1), axis=1))

    return extreme


def _mean(g: GraphBuilder, x: str, length: int) -> str:
    return g("Div", _sum(g, x), float(length))


def _median(g: GraphBuilder, x: str, length: int) -> str:
    falling = g("TopK", g("Where", g.is_nan(x), 0.0, x), np.array([length]), axis=1)
    g.nodes[-1].output.append(g.name("places"))
    middle = _sum(g, g.columns(falling, [(length - 1) // 2, length // 2]))
    return _nan_where_any(g, x, g("Div", middle, 2.0))


def _standard_deviation(g: GraphBuilder, x: str, length: int) -> str:
    deviations = g("Sub", x, _mean(g, x, length))
    squares = _sum(g, g("Mul", deviations, deviations))
    return g("Sqrt", g("Div", squares, float(max(length - 1, 1))))


def _differences(g: GraphBuilder, x: str, length: int) -> str:
    return g("Sub", sliced(g, x, range(1, length)), sliced(g, x, range(length - 1)))


def _spectrum(g: GraphBuilder, x: str, length: int) -> str:
    parts = g("DFT", g("Unsqueeze", x, np.array([2])), axis=1, onesided=1)
    squares = g("ReduceSum", g("Mul", parts, parts), np.array([2]), keepdims=0)
    return _nan_where_any(g, g("Mul", x, 0.0), g("Sqrt", squares))


# Each takes the builder, the series and its length.
SERIES_FUNCTIONS: dict[str, Callable[..., str]] = {
    "Sum": lambda g, x, length: _sum(g, x),
    "Mean": _mean,
    "Max": _extreme("ArgMax"),
    "Min": _extreme("ArgMin"),
    "ArgMax": _position("ArgMax"),
    "ArgMin": _position("ArgMin"),
    "Median": _median,
    "StdDev": _standard_deviation,
    "CumSum": lambda g, x, length: g("CumSum", x, 1),
    "Diff": _differences,
    "Smooth": smooth,
    "Spectrum": _spectrum,
}
