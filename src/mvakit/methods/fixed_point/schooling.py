"""The training of a student: pruned step by step, and rounded at several costs on the way.

The weights are rounded in turns, the most important first, and after each turn the others learn
to make up for the error (Zhou et al., "Incremental Network Quantization", arXiv:1702.03044).
"""

import copy
from math import inf

import numpy as np
from threadpoolctl import threadpool_limits

from mvakit.arrays import Array, Int64
from mvakit.interop.firmware.cost import estimate, levels_of_sums
from mvakit.methods.fixed_point.allocation import Allocation, adder_luts, allocate
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.lesson import Lesson
from mvakit.methods.fixed_point.ports import narrowed
from mvakit.methods.fixed_point.student import OUTPUT_STEP, Curvature, Student, Wiring
from mvakit.predictors.fixed_point import Ports

_RATE = 0.015
_LARGE_ERROR = 0.1  # a student whose RMS error is smaller learns more slowly, in proportion
_PRUNING_TURNS = 10  # for each design
_TIGHTENING = 0.8
_ROUNDED_SHARES = (0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 1.0)
_PULL = 2.0  # the strength with which weights are drawn to 0, in units of their price
_SATURATED = 0.002  # the share of a hidden unit's values above its range
_FEWEST_DESIGNS, _MOST_DESIGNS = 4, 10
_BATCH_VALUES, _SAMPLE_BATCHES = 1 << 18, 16


def student_designs(
    wiring: list[Wiring],
    ports: Ports,
    channels: Int64,
    lesson: Lesson,
    budget: Budget,
    fewest_luts: int,
) -> list[Design]:
    """Designs that each cost half as much as the one before. One of them spends the budget."""
    with threadpool_limits(1):  # the matrices are small, and the bits then depend on nothing
        school = _School(wiring, ports, channels, lesson, budget)
        luts = school.full_luts
        if budget.usable_luts < luts:
            luts = budget.usable_luts * (2 if 2 * budget.usable_luts < luts else 1)
        designs: list[Design] = []
        while len(designs) < _MOST_DESIGNS:
            school.prune(luts)
            designs.append(school.rounded(luts))
            luts /= 2
            allowed = [design.loss for design in designs if budget.allows(design.cost)]
            is_worse = allowed and allowed[-1] > min(allowed) + budget.tolerance
            if allowed and (luts < fewest_luts or (is_worse and len(designs) >= _FEWEST_DESIGNS)):
                break
        return designs


class _School:
    """Holds the student, whose weights stay unrounded, and lowers its cost on request."""

    def __init__(
        self, wiring: list[Wiring], ports: Ports, channels: Int64, lesson: Lesson, budget: Budget
    ) -> None:
        self.ports, self.lesson = ports, lesson
        n_values = sum(taps.size + len(taps) * n_units for taps, n_units in wiring)
        self.batch_size = int(np.clip(_BATCH_VALUES // n_values, 32, 256))
        self.turn_steps = int(np.clip(1.3 * np.sqrt(lesson.n_events), 10, 500))
        self.student = Student(wiring, channels, ports.bits, self._sample(), lesson.rng)
        self.student.centre(self._sample(), keep_sums=False)
        self._train(self.student, np.full(20 * self.turn_steps, 1.3))
        self.most_terms = _most_terms(wiring, budget.levels)
        # The first turns of pruning allow this many times the terms, to meet them gradually.
        self.slack = _TIGHTENING**-_PRUNING_TURNS
        self.correction = 1.0  # the estimated LUTs over the allocation's simple count
        self.luts = self._allocate(copy.deepcopy(self.student), inf)[0].luts * self.correction
        # That buys every digit, where a network gains little from more than one for a weight.
        self.full_luts = self.luts / (1 if len(wiring) == 1 else 3)

    def prune(self, luts: float) -> None:
        """Drop weights and bits until the student costs this much."""
        student, start, end = self.student, max(self.luts, luts, 1), max(luts, 1)
        targets = np.geomspace(start, end, _PRUNING_TURNS + int(np.log2(start / end)))
        for target in (*targets[1:], luts, luts):
            self.slack = max(self.slack * _TIGHTENING, 1)
            student.rescale(self._sample(), _SATURATED)
            allocation, curvature = self._allocate(student, target)
            pull = np.zeros_like(student.parameters)
            for k, cost in enumerate(adder_luts(student, student.bits)):
                weights, price = student.weights[k], allocation.price * cost
                student.fix(k, allocation.weights[k] == 0, allocation.weights[k])
                # The slope of a smooth count of the weights that are worth their price.
                smallest = np.sqrt(2 * price / (curvature.weights[k] + 1e-12))
                student.by_layer(pull)[k][:-1] = _PULL * price / (np.abs(weights) + smallest)
            self._train(student, np.ones(self.turn_steps), pull)
        self.luts = luts

    def rounded(self, luts: float) -> Design:
        """Round a copy of the student, so that it costs at most this much."""
        student, n_steps = copy.deepcopy(self.student), 2 * self.turn_steps // 3
        self._train(student, np.linspace(1, 0.5, 3 * n_steps))
        for share in _ROUNDED_SHARES:
            allocation, curvature = self._allocate(student, luts)
            for k, rounded in enumerate(allocation.weights):
                is_free = student.by_layer(student.free)[k][:-1]
                importance = np.where(is_free, curvature.weights[k] * rounded**2, inf)
                ranked = np.sort(np.append(importance[rounded != 0], inf))
                least = ranked[int((1 - share) * (len(ranked) - 1))]
                student.fix(k, (rounded == 0) | (importance >= least), rounded)
            self._train(student, np.linspace(0.5, 0.1, n_steps))
        target = luts
        while (design := self._design(student)).cost.luts > luts:
            target *= 0.98
            for k, rounded in enumerate(self._allocate(student, target)[0].weights):
                student.fix(k, np.ones(rounded.shape, bool), rounded)
        return design

    def _design(self, student: Student) -> Design:
        lesson, network = self.lesson, student.as_integers(student.weights)
        rows = lesson.drawn[: 4 * _SAMPLE_BATCHES * self.batch_size]
        codes = lesson.codes[rows] >> self.ports.bits - network.input_bits
        loss = lesson.loss(OUTPUT_STEP * network.score(codes), rows) / lesson.teacher_loss
        ports = narrowed(self.ports, network.input_bits)
        return Design.of(ports, network, OUTPUT_STEP * lesson.spread, lesson.centre, loss)

    def _allocate(self, student: Student, luts: float) -> tuple[Allocation, Curvature]:
        """Choose the digits and the bits, and give the student those bits."""
        codes = self._sample()
        student.centre(codes, keep_sums=True)
        curvature = student.curvature(codes, self.lesson.noise)
        most_terms = [int(self.slack * most) for most in self.most_terms]
        allocation = allocate(student, curvature, luts / self.correction, most_terms)
        student.bits = allocation.bits
        student.centre(codes, keep_sums=False)
        estimated = estimate(student.as_integers(allocation.weights), self.ports).luts
        if estimated and allocation.luts:
            self.correction = max(estimated / allocation.luts, 0.3)
        return allocation, curvature

    def _train(self, student: Student, factors: Array, pull: Array | float = 0.0) -> None:
        """Take a step for each of the learning rate's `factors`. A linear student needs none."""
        lesson = self.lesson
        if len(student.layers) == 1:
            rows = lesson.rows(max(_SAMPLE_BATCHES * self.batch_size, 8 * self.ports.n_outputs))
            student.solve(lesson.codes[rows], lesson.outputs[rows], lesson.sensitivity(rows))
            return
        rows = lesson.rows(self.batch_size)
        error = np.sqrt(2 * max(lesson.loss(student.outputs(lesson.codes[rows]), rows), 0))
        drawn = (lesson.rows(self.batch_size) for _ in factors)
        batches = ((lesson.codes[rows], lesson.scores[rows]) for rows in drawn)
        student.train(batches, lesson.link, _RATE * min(error / _LARGE_ERROR, 1) * factors, pull)

    def _sample(self) -> Array:
        return self.lesson.codes[self.lesson.rows(_SAMPLE_BATCHES * self.batch_size)]


def _most_terms(wiring: list[Wiring], levels: float) -> list[int]:
    """The most terms in each layer's sums, with which a signal passes at most so many levels."""
    terms = [2 ** (8 * taps.shape[1]).bit_length() for taps, _ in wiring]
    while levels_of_sums(terms) > levels and max(terms) > 1:
        terms[terms.index(max(terms))] //= 2
    return terms
