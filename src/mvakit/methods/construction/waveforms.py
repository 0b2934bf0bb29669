"""Evolution of the features of waveforms: it adds, drops or tunes a step, or joins two trees."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from mvakit.methods.construction import terms
from mvakit.methods.construction.evolution import fittest, viable
from mvakit.methods.construction.fitness import Fitness
from mvakit.methods.construction.summaries import (
    SMOOTH,
    SUMMARIES,
    TRANSFORMATIONS,
    WITHOUT_PEDESTAL,
    Kind,
    Step,
    Summary,
    Waveform,
)
from mvakit.methods.construction.terms import Term

_CHANGED, _JOINED = 40, 100  # children in a generation. A join costs far less than a new step.
_MOST_TRANSFORMATIONS, _MOST_COST = 4, 12
_PREPARATIONS = 10
_TOURNAMENT = 3
_JOINS = (terms.DIVIDE,) * 4 + (terms.SUBTRACT, terms.ADD, terms.MULTIPLY)  # weighted by repetition


class WaveformEvolution:
    """One population, which goes on from round to round under each round's fitness."""

    def __init__(self, waveforms: list[Waveform], columns: list[Term], random: Random) -> None:
        """`columns` are the single numbers that a summary may be joined with."""
        self._waveforms, self._columns, self._random = waveforms, columns, random
        self._families: dict[object, int] = {}
        self._first_family = max((column.columns.bit_length() for column in columns), default=0)
        self._members: list[Term] = []
        with np.errstate(all="ignore"):
            self._simple: list[Term] = list(self._starters())

    def evolve(self, fitness: Fitness, generations: int) -> list[Term]:
        """The survivors, best first."""
        scores: dict[str, float] = {}
        seen: set[str] = set()
        with np.errstate(all="ignore"):
            parts = viable(self._simple, fitness, scores, seen)
            members = viable(self._members, fitness, scores, seen) + parts
            for _ in range(generations if parts else 0):
                self._members = fittest(members, scores)
                changed = [self._changed(self._parent()) for _ in range(_CHANGED)]
                joined = [self._joined(parts) for _ in range(_JOINED)]
                children = [child for child in changed + joined if child.cost <= _MOST_COST]
                children = viable(children, fitness, scores, seen)
                members = [*self._members, *children]
            self._members = fittest(members, scores)
        return self._members

    def _starters(self) -> Iterator[Summary]:
        """Each summary after each transformation, also of a waveform that is cleaned up first."""
        for k in range(max(_PREPARATIONS, len(self._waveforms))):
            waveform = self._waveforms[k % len(self._waveforms)]
            before: tuple[Step, ...] = ()
            if self._random.random() < 0.5:
                before = self._extended(waveform, before, WITHOUT_PEDESTAL)
            if k >= len(self._waveforms):
                before = self._extended(waveform, before, SMOOTH)
            for steps in (before, *(self._extended(waveform, before, t) for t in TRANSFORMATIONS)):
                for kind in SUMMARIES:
                    yield self._summary(waveform, self._extended(waveform, steps, kind))

    def _summary(self, waveform: Waveform, steps: tuple[Step, ...]) -> Summary:
        """Those that differ only in their numbers are a family, of which few may survive."""
        family = waveform.name, *(step.kind.text for step in steps)
        number = self._families.setdefault(family, len(self._families))
        return Summary(waveform, steps, 1 << (self._first_family + number))

    def _extended(
        self, waveform: Waveform, steps: tuple[Step, ...], kind: Kind
    ) -> tuple[Step, ...]:
        return (*steps, Step(kind, kind.draw(self._random, waveform.length_after(steps))))

    def _parent(self) -> Term:
        rank = min(self._random.random() for _ in range(_TOURNAMENT))
        return self._members[int(rank * len(self._members))]

    def _joined(self, parts: Sequence[Term]) -> Term:
        random, parent = self._random, self._parent()
        draw = random.random()
        if draw < 0.1 and self._columns:
            other = random.choice(self._columns)
        else:
            other = random.choice(parts if draw < 0.55 else list(self._parent().parts()))

        def join(part: Term) -> Term:
            if random.random() < 0.3:
                return other
            pair = (part, other) if random.random() < 0.6 else (other, part)
            return Term.of(random.choice(_JOINS), *pair)

        if random.random() < 0.15:
            return join(random.choice(parts))
        return parent.changed(random.randrange(parent.size), join)

    def _changed(self, parent: Term) -> Term:
        places = [k for k, part in enumerate(parent.parts()) if isinstance(part, Summary)]
        return parent.changed(self._random.choice(places), self._mutated) if places else parent

    def _mutated(self, part: Term) -> Term:
        assert isinstance(part, Summary)
        random, waveform, steps = self._random, part.waveform, part.steps
        draw, place = random.random(), random.randrange(len(steps))
        tunable = [k for k, step in enumerate(steps) if step.numbers]
        if draw < 0.4 and tunable:
            place = random.choice(tunable)
            steps = (*steps[:place], self._tuned(steps[place]), *steps[place + 1 :])
        elif draw < 0.6:
            steps = self._extended(waveform, steps[:-1], random.choice(SUMMARIES))
        elif draw < 0.7 and place < len(steps) - 1:
            steps = steps[:place] + steps[place + 1 :]
        elif len(steps) <= _MOST_TRANSFORMATIONS:
            added = self._extended(waveform, steps[:place], random.choice(TRANSFORMATIONS))
            steps = added + steps[place:]
        return self._summary(waveform, steps)

    def _tuned(self, step: Step) -> Step:
        random, numbers = self._random, list(step.numbers)
        k = random.randrange(len(numbers))
        if isinstance(numbers[k], int):
            change = 1 + int(abs(random.gauss(0, 1 + abs(numbers[k]) / 5)))
            numbers[k] += random.choice((-change, change))
        else:
            numbers[k] = min(max(round(numbers[k] + random.gauss(0, 0.08), 2), 0.01), 1.0)
        return Step(step.kind, tuple(numbers))
