"""Features of a waveform: transformations, one after another, that end in one number."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32
from mvakit.expressions import series
from mvakit.methods.construction.terms import DIVIDE, SUBTRACT, Operation, Term
from mvakit.model.formula import series_name

_FEWEST_SAMPLES = 3  # that a transformation may leave
_KEPT_VALUES = 1 << 24  # of transformed waveforms, which many features share


class Kind(NamedTuple):
    """A transformation or a summary. In `text`, {x} is the waveform and {0}, {1} its numbers."""

    text: str
    compute: Callable[..., Array | None]  # None if the numbers do not suit the waveform
    draw: Callable[[Random, int], tuple[float, ...]] = lambda random, length: ()
    like: Operation | None = None  # the operator that its text ends with, for parentheses


class Step(NamedTuple):
    kind: Kind
    numbers: tuple[float, ...] = ()


def _scale(random: Random, largest: float) -> int:
    """A whole number from 1 up, about as often in each octave."""
    return int(max(largest, 2) ** random.random())


def _draw_window(random: Random, length: int) -> tuple[int, int]:
    start = _scale(random, length) - 1 if random.random() < 0.5 else random.randrange(length)
    return start, min(start + 2 + _scale(random, 2 * length), length)


def _draw_around(random: Random, length: int) -> tuple[int, int]:
    start = random.choice((-1, 1)) * (_scale(random, length / 3) - 1)
    return start, start + _scale(random, length / 2)


def _draw_place(random: Random, length: int) -> tuple[int]:
    return (_scale(random, length) - 1 if random.random() < 0.5 else random.randrange(length),)


def _draw_share(random: Random, length: int) -> tuple[float]:
    return (round(random.uniform(0.05, 0.95), 2),)


def _window(x: Array, start: int, stop: int) -> Array | None:
    return x[:, start:stop] if 0 <= start < stop <= x.shape[1] else None


def _at(x: Array, places: Array) -> Array:
    return x[np.arange(len(x)), places]


def _largest(x: Array) -> Array:
    return _at(x, x.argmax(axis=1))  # several times as fast as max on short rows


def _smallest(x: Array) -> Array:
    return _at(x, x.argmin(axis=1))


def _total(x: Array) -> Array:
    return np.einsum("ij->i", x)


def _position(find: Callable[..., Array]) -> Callable[[Array], Array]:
    return lambda x: (place := find(x, axis=1)) + 0 * _at(x, place)


def _sum_around(find: Callable[..., Array]) -> Callable[[Array, int, int], Array | None]:
    def compute(x: Array, start: int, stop: int) -> Array | None:
        if start >= stop:
            return None
        peak, sums = find(x, axis=1), series.cumulative_sum(x)
        ends = (np.clip(peak + offset, 0, x.shape[1]) for offset in (start, stop))
        before, until = (np.where(end > 0, _at(sums, end - 1), 0) for end in ends)
        return until - before + 0 * _at(x, peak)

    return compute


def _count(beyond: Callable[..., Array], extreme: Callable[[Array], Array]) -> Callable[..., Array]:
    def compute(x: Array, share: float) -> Array:
        return np.count_nonzero(beyond(x, np.float32(share) * extreme(x)[:, None]), axis=1)

    return compute


def _products(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _autocorrelation(x: Array, lag: int) -> Array | None:
    return _products(x[:, lag:], x[:, :-lag]) / _products(x, x) if 0 < lag < x.shape[1] else None


def _peakedness(x: Array) -> Array:
    squares = np.square(x)
    squares /= _total(squares)[:, None]  # so that float32 holds the fourth power in any unit
    return _products(squares, squares)


SMOOTH = Kind(
    "Smooth({x}, {0})",
    lambda x, width: series.smooth(x, width) if 1 < width < x.shape[1] else None,
    lambda random, length: (1 + _scale(random, length / 4),),
)
WITHOUT_PEDESTAL = Kind(
    "{x} - Mean({x}[:{0}])",
    lambda x, n: x - _total(x[:, :n])[:, None] / n if 0 < n <= x.shape[1] else None,
    lambda random, length: (random.choice([2 + _scale(random, length / 3), length]),),
    like=SUBTRACT,
)
TRANSFORMATIONS = (
    SMOOTH,
    WITHOUT_PEDESTAL,
    Kind("{x}[{0}:{1}]", _window, _draw_window),
    Kind("Diff({x})", np.diff),
    Kind("CumSum({x})", series.cumulative_sum),
    Kind("Spectrum({x})", series.spectrum),
    Kind("abs({x})", np.abs),
    Kind("sq({x})", np.square),
    Kind("{x} - Median({x})", lambda x: x - series.median(x)[:, None], like=SUBTRACT),
    Kind(  # this cancels an exponential tail
        "{x}[{0}:] - {1} * {x}[:-{0}]",
        lambda x, lag, share: x[:, lag:] - np.float32(share) * x[:, :-lag] if lag > 0 else None,
        lambda random, length: (_scale(random, length / 8), round(random.uniform(0.4, 1), 2)),
        like=SUBTRACT,
    ),
)
SUMMARIES = (
    Kind("Sum({x})", _total),
    Kind("Max({x})", _largest),
    Kind("Min({x})", _smallest),
    Kind("StdDev({x})", series.standard_deviation),
    Kind("Median({x})", series.median),
    Kind("ArgMax({x})", _position(np.argmax)),
    Kind("ArgMin({x})", _position(np.argmin)),
    Kind("{x}[{0}]", lambda x, k: x[:, k] if 0 <= k < x.shape[1] else None, _draw_place),
    *(
        Kind(f"Sum({{x}}[{at}({{x}}) + {{0}}:{at}({{x}}) + {{1}}])", compute, _draw_around)
        for at, compute in (("ArgMax", _sum_around(np.argmax)), ("ArgMin", _sum_around(np.argmin)))
    ),
    Kind(
        "Sum({x}[{0}:] * {x}[:-{0}]) / Sum(sq({x}))",
        _autocorrelation,
        lambda random, length: (_scale(random, length / 2),),
        like=DIVIDE,
    ),
    Kind("Sum(sq(sq({x}))) / sq(Sum(sq({x})))", _peakedness, like=DIVIDE),
    # The time over a threshold.
    Kind("Sum({x} > {0} * Max({x}))", _count(np.greater, _largest), _draw_share),
    Kind("Sum({x} < {0} * Min({x}))", _count(np.less, _smallest), _draw_share),
)


class Summary(Term):
    """A feature of one waveform, as a leaf of a larger expression."""

    __slots__ = ("steps", "waveform")

    def __init__(self, waveform: "Waveform", steps: tuple[Step, ...], family: int) -> None:
        super().__init__(_written(waveform.name, steps), None, (), family)
        self.waveform, self.steps = waveform, steps
        # What is hard to read must do clearly better.
        self.cost = (len(steps) + len(self.text.replace(waveform.name, "x")) / 10) / 2

    @property
    def binds(self) -> int:
        like = self.steps[-1].kind.like
        return like.binds if like else super().binds

    def values(self) -> Float32 | None:
        if self._values is None:
            x, last = self.waveform.transformed(self.steps[:-1]), self.steps[-1]
            if x is not None and (values := last.kind.compute(x, *last.numbers)) is not None:
                self._values = np.array(values, np.float32)
        return self._values


def _written(text: str, steps: Sequence[Step]) -> str:
    like = None
    for kind, numbers in steps:
        form = kind.text.replace("{x}[", "({x})[") if like else kind.text
        text, like = form.format(*numbers, x=text), kind.like
    return text.replace("+ -", "- ").replace(" + 0:", ":").replace(" + 0]", "]")


class Waveform:
    """The samples of the events of a search, and their most recent transformations."""

    def __init__(self, columns: range, x: Float32) -> None:
        self.name = series_name(columns)
        self._samples = np.ascontiguousarray(x[:, columns.start : columns.stop])
        self._kept: OrderedDict[tuple[Step, ...], Array | None] = OrderedDict()

    def transformed(self, steps: tuple[Step, ...]) -> Array | None:
        if not steps:
            return self._samples
        if steps not in self._kept:
            x = self.transformed(steps[:-1])
            x = None if x is None else steps[-1].kind.compute(x, *steps[-1].numbers)
            self._kept[steps] = x if x is not None and x.shape[1] >= _FEWEST_SAMPLES else None
            if len(self._kept) > max(_KEPT_VALUES // self._samples.size, 4):
                self._kept.popitem(last=False)
        self._kept.move_to_end(steps)
        return self._kept[steps]

    def length_after(self, steps: tuple[Step, ...]) -> int:
        x = self.transformed(steps)
        return _FEWEST_SAMPLES if x is None else x.shape[1]
