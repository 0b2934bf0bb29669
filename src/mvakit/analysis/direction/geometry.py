"""What methods learn for each kind of direction, and how their outputs become one.

A geometry turns `[what was learned, what is carried]` into the scores. It does so by predictors,
so that the saved model and every export compute the same.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mvakit.arrays import Float32, Float64
from mvakit.model.formula import Formula
from mvakit.model.grouping import Combination, unit_vectors
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.transforms import Columns, Fill


def formulas(width: int, *texts: str) -> Predictor:
    """One output for each text, in which input j is called `xj`."""
    return Beside(tuple(Formula(width, text) for text in texts))


def columns(width: int, chosen: range) -> Predictor:
    return Columns(width, np.array(chosen))


class Geometry(ABC):
    combination: ClassVar[Combination]
    coordinates: ClassVar[tuple[str, ...]]  # the suffixes of the estimate, which the errors follow
    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def learned(self, true: Float64, carried: Float32) -> Float64:
        """The targets of the method, as events by targets."""

    @abstractmethod
    def estimator(self, strength: float = 1.0) -> Predictor:
        """Gives the coordinates, then two values that say how sure the method is, then any others.

        `strength` is the share of a learned correction that is applied.
        """

    @abstractmethod
    def distance(self, true: Float64, scores: Float64) -> Float64:
        """From the truth to the coordinates that `scores` begin with."""

    def misses(self, true: Float64, carried: Float32, scores: Float64) -> list[Float64]:
        """For each error among the scores, the distance that it should exceed in 68% of events."""
        return [self.distance(true, scores)]


@dataclass(frozen=True)
class Sphere(Geometry):
    """Methods learn the three components, which have no seam, or their difference from `start`."""

    combination = "direction"
    coordinates = ("_zenith", "_azimuth")
    suffixes = (*coordinates, "_error")

    n_start: int  # the expressions of the first estimate: 0, 2 or 3
    from_zero: bool = False  # whether azimuths run from 0 to 2π, and not from −π to π

    def learned(self, true: Float64, carried: Float32) -> Float64:
        vectors = unit_vectors(true)
        return vectors - self._start().score(carried) if self.n_start else vectors

    def estimator(self, strength: float = 1.0) -> Predictor:
        width = 3 + self.n_start
        parts = [columns(width, range(3))]
        vector = ["x0", "x1", "x2"]
        if self.n_start:
            parts.append(chain(columns(width, range(3, width)), self._start()))
            vector = [f"x{j + 3} + {float(strength)!r} * x{j}" for j in range(3)]
        length = "sqrt(x0 * x0 + x1 * x1 + x2 * x2)"
        angles = "atan2(hypot(x0, x1), x2)", _azimuth(self.from_zero)
        return chain(
            Beside(tuple(parts)),
            formulas(3 * len(parts), *vector, length),
            formulas(4, *angles, length, "x3"),
        )

    def distance(self, true: Float64, scores: Float64) -> Float64:
        chord = np.linalg.norm(unit_vectors(true) - unit_vectors(scores[:, :2]), axis=1)
        return 2 * np.arcsin(np.minimum(chord / 2, 1))

    def _start(self) -> Predictor:
        """Its unit vector. Where the first estimate has failed, that is zero."""
        vector = formulas(2, "sin(x0) * cos(x1)", "sin(x0) * sin(x1)", "cos(x0) + 0 * x1")
        steps = [vector] if self.n_start == 2 else []
        length = "max(sqrt(x0 * x0 + x1 * x1 + x2 * x2), 1e-30)"
        filled = Fill(np.zeros(3, np.float32), np.empty(0, np.int32))
        return chain(*steps, filled, formulas(3, *(f"x{j} / {length}" for j in range(3))))


@dataclass(frozen=True)
class Circle(Geometry):
    """Methods learn the cosine and the sine."""

    combination = "angle"
    coordinates = ("",)
    suffixes = ("", "_error")

    from_zero: bool = False

    def learned(self, true: Float64, carried: Float32) -> Float64:
        return np.column_stack([np.cos(true), np.sin(true)])

    def estimator(self, strength: float = 1.0) -> Predictor:
        return formulas(2, _azimuth(self.from_zero), "hypot(x0, x1)", "x0")

    def distance(self, true: Float64, scores: Float64) -> Float64:
        return np.abs((scores[:, 0] - true + np.pi) % (2 * np.pi) - np.pi)


@dataclass(frozen=True)
class Disp(Geometry):
    """The source lies on the image's axis. Methods learn how far away, and on which side.

    A mean of the signed distance would fall between the two sides. `carried` has the image's
    centre and its angle. Lessard and others, Astroparticle Physics 15 (2001) 1.
    """

    combination = "position"
    coordinates = ("_x", "_y")
    suffixes = (*coordinates, "_error", "_error_across", "_disp", "_axis")

    def learned(self, true: Float64, carried: Float32) -> Float64:
        along = _along_and_across(true, carried)[0]
        return np.column_stack([np.abs(along), np.sign(along)])

    def estimator(self, strength: float = 1.0) -> Predictor:
        disp = "(2 * (x1 >= 0) - 1) * max(x0, 0)"
        position = f"x2 + {disp} * cos(x4)", f"x3 + {disp} * sin(x4)"
        return formulas(5, *position, "x0", "abs(x1)", disp, "x4")

    def distance(self, true: Float64, scores: Float64) -> Float64:
        return np.linalg.norm(scores[:, :2] - true, axis=1)

    def misses(self, true: Float64, carried: Float32, scores: Float64) -> list[Float64]:
        return [self.distance(true, scores), np.abs(_along_and_across(true, carried)[1])]


def _along_and_across(true: Float64, carried: Float32) -> tuple[Float64, Float64]:
    (dx, dy), angle = (true - carried[:, :2]).T, carried[:, 2].astype(float)
    return dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)


def _azimuth(from_zero: bool) -> str:
    return f"atan2(x1, x0) + {2 * np.pi!r} * (x1 < 0)" if from_zero else "atan2(x1, x0)"
