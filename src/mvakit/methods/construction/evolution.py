"""A population of expressions, changed by mutation and crossing and thinned by their fitness."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from random import Random

import numpy as np

from mvakit.methods.construction import terms
from mvakit.methods.construction.fitness import Fitness
from mvakit.methods.construction.terms import ARITHMETIC, BINARY, UNARY, Term

_POPULATIONS, _CHILDREN = 4, 1000  # the children of each in a generation
_LARGEST = 19  # columns and operations in an expression
# Among tens of thousands of tries, each further part raises the best χ² by chance alone.
_PENALTY, _RELATIVE_PENALTY = 4.0, 0.01
# Limits on survivors of one kind keep short and different expressions alive beside the best.
_MOST_OF_A_SIZE, _MOST_OF_THE_SAME_COLUMNS = 10, 3
_TOURNAMENT = 4
_ALIKE = 2  # how many columns each is paired with for its similar distribution
_SMALLEST_NUMBER = 1e-30
_ONE = Term.number(1)
_JOINS = (*ARITHMETIC * 3, terms.MULTIPLY, terms.MULTIPLY, *BINARY)  # weighted by repetition


def evolve(
    columns: list[Term], earlier: list[Term], fitness: Fitness, generations: int, random: Random
) -> list[Term]:
    """The survivors, best first, of populations that start from the columns and `earlier` terms.

    A population soon gathers around one idea, so several short runs find more than one long run.
    Only the last may fit numbers: they let a wrong formula imitate the right one and displace it.
    """
    scores: dict[str, float] = {}
    survivors: list[Term] = []
    with np.errstate(all="ignore"):
        blocks = [term for term in _blocks(columns) if term.values() is not None]
        starters = viable([*columns, *earlier, *blocks, *_pairs(columns)], fitness, scores, set())
        for number_share in [0.0] * (_POPULATIONS - 1) + [0.2]:
            population = _Population(columns, blocks, fittest(starters, scores), random)
            seen = {term.text for term in starters}
            for _ in range(generations):
                children = viable(population.children(number_share), fitness, scores, seen)
                population.thin(children, scores)
            survivors += population.members
    return fittest(survivors, scores)


class _Population:
    def __init__(
        self, columns: list[Term], blocks: list[Term], members: list[Term], random: Random
    ) -> None:
        self._columns, self._blocks, self._random = columns, blocks, random
        self.members = members  # best first
        self._front = _unbeaten(members)

    def children(self, number_share: float) -> list[Term]:
        return [self._child(number_share) for _ in range(_CHILDREN)]

    def thin(self, children: list[Term], scores: dict[str, float]) -> None:
        self.members = fittest([*self.members, *children], scores)
        self._front = _unbeaten(self.members)

    def _child(self, number_share: float) -> Term:
        parent, draw = self._parent(), self._random.random
        place = 0 if draw() < 0.2 else int(draw() * parent.size)
        return parent.changed(
            place, self._with_a_number if draw() < number_share else self._mutated
        )

    def _parent(self) -> Term:
        if self._random.random() < 0.4:
            return self._random.choice(self._front)
        rank = min(self._random.random() for _ in range(_TOURNAMENT))
        return self.members[int(rank * len(self.members))]

    def _mutated(self, part: Term) -> Term:
        draw, choice = self._random.random(), self._random.choice
        if draw < 0.5:
            pair = part, self._material()
            return Term.of(choice(_JOINS), *(pair if draw < 0.3 else pair[::-1]))
        if draw < 0.62:
            return Term.of(choice(UNARY), part)
        if draw < 0.8 or not part.operands:
            return self._material()
        if draw < 0.92:
            return Term.of(choice(UNARY if len(part.operands) == 1 else _JOINS), *part.operands)
        return choice(part.operands)

    def _with_a_number(self, part: Term) -> Term:
        """A number changed a little, a part rescaled, or its distance from one of its values."""
        random, values = self._random, part.values()
        value = np.nan if values is None else float(values[random.randrange(len(values))])
        if not _SMALLEST_NUMBER < abs(value) < 1 / _SMALLEST_NUMBER:
            return part
        if not part.columns:
            return Term.number(value * random.lognormvariate(0, 0.3))
        if random.random() < 0.6:
            return Term.of(terms.MULTIPLY, Term.number(random.lognormvariate(0, 1.5)), part)
        shifted = Term.of(terms.SUBTRACT if value > 0 else terms.ADD, part, Term.number(abs(value)))
        return Term.of(terms.ABS, shifted) if random.random() < 0.5 else shifted

    def _material(self) -> Term:
        """A column, a building block or, as a crossing, a part of another member."""
        draw, choice = self._random.random(), self._random.choice
        if draw < 0.05:
            return _ONE
        if draw < 0.3:
            return choice(self._columns)
        if draw < 0.7 and self._blocks:
            return choice(self._blocks)
        return choice(list(self._parent().parts()))


def viable(
    candidates: list[Term], fitness: Fitness, scores: dict[str, float], seen: set[str]
) -> list[Term]:
    """Those that are new and can be computed. They are added to `scores` and `seen`."""
    found = []
    for term in candidates:
        if term.size <= _LARGEST and term.text not in seen:
            seen.add(term.text)
            if term.text not in scores:
                scores[term.text] = _penalised(term, fitness)
            if scores[term.text] > -np.inf:
                found.append(term)
    return found


def _penalised(term: Term, fitness: Fitness) -> float:
    if not term.columns or (values := term.values()) is None:
        return -np.inf
    term.forget()  # few survive, and those are computed again when they breed
    return fitness(values) * (1 - _RELATIVE_PENALTY * term.cost) - _PENALTY * term.cost


def fittest(candidates: list[Term], scores: dict[str, float]) -> list[Term]:
    sizes: Counter[int] = Counter()
    kinds: Counter[tuple[int, int]] = Counter()
    survivors, last = [], np.nan
    for term in sorted(candidates, key=lambda term: -scores[term.text]):
        is_copy, last = scores[term.text] == last, scores[term.text]
        if (
            not is_copy
            and sizes[term.size] < _MOST_OF_A_SIZE
            and kinds[term.size, term.columns] < _MOST_OF_THE_SAME_COLUMNS
        ):
            survivors.append(term)
            sizes[term.size] += 1
            kinds[term.size, term.columns] += 1
    return survivors


def _unbeaten(members: list[Term]) -> list[Term]:
    """Those that no shorter member beats."""
    front = members[:1]
    for term in members:
        if term.size < front[-1].size:
            front.append(term)
    return front


def _pairs(columns: list[Term]) -> Iterator[Term]:
    for a, b in combinations(columns, 2):
        yield from (Term.of(operation, a, b) for operation in (*ARITHMETIC, terms.DELTA_PHI))


def _blocks(columns: list[Term]) -> Iterator[Term]:
    """Small expressions of two columns that seem to be the same quantity, such as two angles.

    These often say nothing alone, so selection would not find them one step at a time.
    """
    for a, b in _alike_pairs(columns):
        yield from (Term.of(operation, a, b) for operation in (*ARITHMETIC, terms.DELTA_PHI))
        difference = Term.of(terms.SUBTRACT, a, b)
        size, cos, cosh = (Term.of(f, difference) for f in (terms.ABS, terms.COS, terms.COSH))
        yield from (size, cos, cosh, Term.of(terms.SUBTRACT, _ONE, cos))


def _alike_pairs(columns: list[Term]) -> list[tuple[Term, Term]]:
    """Each column with those whose quantiles are nearest to its own, if their ranges overlap."""
    values = np.array([column.values() for column in columns], float)
    quantiles = np.nanquantile(np.where(np.isinf(values), np.nan, values), [0.02, 0.5, 0.98], 1)
    width = quantiles[-1] - quantiles[0]
    distance = np.abs(quantiles[:, None] - quantiles[..., None]).max(axis=0)
    distance /= np.maximum.outer(width, width)
    angles = np.array([terms.is_angle(column) for column in values])
    distance[angles[:, None] != angles] = np.inf
    np.fill_diagonal(distance, np.inf)
    nearest = np.argsort(distance, kind="stable")[:, :_ALIKE]
    pairs = {
        (min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row if distance[i, j] < 1
    }
    return [(columns[i], columns[j]) for i, j in sorted(pairs)]
