"""Rounds of evolution, each after what the features found so far leave unexplained."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np

from mvakit.expressions import substitute
from mvakit.methods.construction.columns import likeness
from mvakit.methods.construction.evolution import evolve
from mvakit.methods.construction.judging import Judge, Trial, quick_learner, unnamed
from mvakit.methods.construction.summaries import Summary, Waveform
from mvakit.methods.construction.terms import Term
from mvakit.methods.construction.waveforms import WaveformEvolution
from mvakit.methods.data import TrainingSet
from mvakit.model.formula import series_name
from mvakit.model.inputs import Inputs
from mvakit.records.training import ConstructedFeature

_VALIDATION_SHARE = 1 / 3
_MOST_TRAINING, _MOST_VALIDATION, _FEWEST_EVENTS = 10_000, 30_000, 20
_MOST_COLUMNS, _MOST_SAMPLES = 40, 12
_WAVEFORM_VALUES, _FEWEST_WAVEFORMS = 1 << 18, 1000  # on which their features evolve
_SHORTLIST, _TOO_ALIKE, _COMPARED_EVENTS = 6, 0.95, 1000


def construct_features(
    data: TrainingSet, n_features: int, generations: int, linear: bool, seed: int
) -> tuple[ConstructedFeature, ...]:
    """Up to `n_features` expressions of the numerical features, in the order they were found.

    With `linear`, they are chosen to help a linear method, and otherwise to help trees.
    """
    parts = _split(data, np.random.default_rng(seed))
    if parts is None or not (columns := _usable_columns(parts[0])):
        return ()
    training, validation = parts
    judge = Judge(training, validation, columns, linear)
    samples = {j for span in data.series.values() for j in span}
    singles, random = [j for j in columns if j not in samples], Random(seed)
    leaves = [Term.column(j, training.x[:, j]) for j in singles]
    n_evolved = max(_WAVEFORM_VALUES // max(len(samples), 1), _FEWEST_WAVEFORMS)
    waveforms = _waveform_evolution(training.take(slice(n_evolved)), singles, random)
    plain = best = judge.trial(())
    # The first round explains the labels themselves. Trees have already half learned the parts of
    # a long formula, so their residuals would not lead to it.
    start = judge.guess
    survivors: list[Term] = []
    if linear and leaves:  # a peak has no linear correlation to follow, so first look for any shape
        survivors = evolve(leaves, [], judge.fitness(start, linear=False), generations, random)
    for _ in range(n_features + 1):
        if leaves:
            survivors = evolve(leaves, survivors, judge.fitness(start, linear), generations, random)
        candidates = _shortlist(survivors)
        if waveforms and not _reads_a_waveform(best):
            fitness = judge.fitness(start, linear, n_evolved)
            candidates += _shortlist(waveforms.evolve(fitness, generations // 2 + 1))
        improved = _with_the_helpful(judge, best, candidates, n_features)
        if improved is start:
            break
        start = best = _without_the_needless(judge, improved)
        if len(best.terms) == n_features:
            break
    found = best.terms
    if _reads_a_waveform(best):
        # Further measures of a shape each gain too little to prove it, but together they count.
        events = _joined(training, validation).take(slice(n_evolved))
        on_all = Judge(events, validation, singles, linear)
        waveforms = _waveform_evolution(events, singles, random)
        while waveforms and len(found) < n_features:
            fitness = on_all.fitness_beyond(on_all.trial(found))
            evolved = waveforms.evolve(fitness, generations // 5 + 1)
            known = {term.text for term in found}
            if not (new := [term for term in evolved if term.text not in known and term.cost > 1]):
                break
            found += (new[0],)
    steps = [plain, *(judge.trial(found[: k + 1]) for k in range(len(found)))]
    names = {f"x{j}": name for j, name in enumerate(data.column_names)}
    names |= {series_name(span): name for name, span in data.series.items()}
    return tuple(
        {
            "expression": substitute(term.text, names),
            "formula": term.formula,
            "gain": 1 - after.loss / before.loss,
        }
        for term, (before, after) in zip(found, pairwise(steps), strict=True)
    )


def _reads_a_waveform(trial: Trial) -> bool:
    return any(isinstance(part, Summary) for term in trial.terms for part in term.parts())


def _joined(first: TrainingSet, second: TrainingSet) -> TrainingSet:
    x, y, w = (np.concatenate([getattr(first, name), getattr(second, name)]) for name in "xyw")
    return replace(first, x=x, y=y, w=w)


def _waveform_evolution(
    data: TrainingSet, singles: list[int], random: Random
) -> WaveformEvolution | None:
    waveforms = [Waveform(span, data.x) for span in data.series.values()]
    columns = [Term.column(j, data.x[:, j]) for j in singles]
    return WaveformEvolution(waveforms, columns, random) if waveforms else None


def _split(data: TrainingSet, rng: np.random.Generator) -> tuple[TrainingSet, TrainingSet] | None:
    """Events to evolve on and events to judge on, both shuffled. None if there are too few.

    In a large sample, the common classes are thinned most. Each class keeps its total weight.
    """
    groups = data.y if data.classes else np.zeros(len(data), int)
    n_groups = data.n_classes or 1
    totals = np.bincount(groups, data.w, n_groups)
    shuffled = rng.permutation(np.flatnonzero(data.w))
    training, validation = [], []
    for group in range(n_groups):
        rows = shuffled[groups[shuffled] == group]
        cut = min(round(_VALIDATION_SHARE * len(rows)), _MOST_VALIDATION // n_groups)
        validation.append(rows[:cut])
        training.append(rows[cut:][: _MOST_TRAINING // n_groups])
    parts = []
    for chosen in (training, validation):
        rows = rng.permutation(np.concatenate(chosen))
        kept = np.bincount(groups[rows], data.w[rows], n_groups)
        if len(rows) < _FEWEST_EVENTS or not np.all((kept > 0) & (totals > 0)):
            return None
        w = data.w[rows] * (totals / kept)[groups[rows]]
        parts.append(replace(data.take(rows), w=w).normalised())
    return parts[0], parts[1]


def _usable_columns(data: TrainingSet) -> list[int]:
    """The single numbers and samples of waveforms that vary. Of many, those that trees use most."""
    spans = Inputs(data.features, shapes=data.shapes).spans
    single = [spans[name].start for name in data.features if name not in data.shapes]
    samples = {j for span in data.series.values() for j in span}
    candidates = sorted({*single, *samples} - set(data.categorical))
    columns = [j for j in candidates if _varies(data.x[:, j])]
    n_singles = len(set(columns) - samples)
    most = min(n_singles + _MOST_SAMPLES, _MOST_COLUMNS)
    if len(columns) <= most:
        return columns
    importance = np.zeros(len(columns))
    for y in data.y.reshape(len(data), -1).T:
        events = unnamed(replace(data, y=y.copy()), data.x.take(columns, axis=1))
        importance += quick_learner(events, linear=False)._fit(events).feature_importances_
    return sorted(columns[k] for k in np.argsort(-importance, kind="stable")[:most])


def _varies(column: np.ndarray) -> bool:
    known = column[np.isfinite(column)]
    return bool(len(known) and known.min() < known.max())


def _shortlist(survivors: list[Term]) -> list[Term]:
    """The fittest that differ from each other. One like a fitter one must be clearly shorter."""
    candidates = [term for term in survivors if term.operation or isinstance(term, Summary)]
    if not candidates:
        return []
    with np.errstate(all="ignore"):
        values = np.array([term.values() for term in candidates])
    alike = likeness(values[:, :_COMPARED_EVENTS].T) > _TOO_ALIKE
    chosen: list[int] = []
    for k, term in enumerate(candidates):
        if all(not alike[k, j] or term.size < candidates[j].size - 1 for j in chosen):
            chosen.append(k)
    first = chosen[:_SHORTLIST]
    # Trees can often do more with the simple parts than with their best combination.
    simple = [k for k in chosen[_SHORTLIST:] if candidates[k].size <= 4][: _SHORTLIST // 2]
    return [candidates[k] for k in first + simple]


def _with_the_helpful(judge: Judge, best: Trial, candidates: list[Term], most: int) -> Trial:
    """Add the plainest candidate that helps about as much as any, for as long as one does."""
    while candidates and len(best.terms) < most:
        known = {term.text for term in best.terms}
        trials = (judge.trial((*best.terms, term)) for term in candidates if term.text not in known)
        helpful = [trial for trial in trials if judge.prefers(trial, best)]
        if not helpful:
            break
        lowest = min(helpful, key=lambda trial: trial.loss)
        close = [trial for trial in helpful if judge.is_as_good(trial, lowest)]
        best = min([lowest, *close], key=lambda trial: (trial.terms[-1].cost, trial.loss))
        candidates = [trial.terms[-1] for trial in helpful]
    return best


def _without_the_needless(judge: Judge, best: Trial) -> Trial:
    """Drop each feature that later ones have replaced."""
    whole = best
    for term in best.terms[:-1]:
        trial = judge.trial([other for other in best.terms if other is not term])
        best = trial if judge.is_as_good(trial, whole) else best
    return best
