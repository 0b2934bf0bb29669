"""Training the method `optimal` on one fold. methods/optimal/observable.py has the mathematics.

Like a blend, it builds on the other methods' fits. It adds a network that tells the processes
apart, and sums the effect of each nuisance over the fold's training events.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from mvakit.analysis.data.dataset import AnalysisEvents, Dataset, thinned
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.points import Points
from mvakit.analysis.data.processes import Processes
from mvakit.analysis.training.blend import blend_weights
from mvakit.analysis.training.fitting import FoldFit, select_inputs, training_set
from mvakit.analysis.training.pipeline import fit_pipeline
from mvakit.analysis.training.recipes import Optimal, Recipe
from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import located
from mvakit.expressions import quote
from mvakit.folds import uniform
from mvakit.methods.optimal import observable
from mvakit.methods.optimal.network import ProcessNetwork
from mvakit.methods.optimal.observable import SIGNAL, Basis, column_range
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, Switch, chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import count_distinct

_MOST_BACKGROUNDS, _FEWEST_EVENTS = 6, 100  # that the network tells apart, and events of each
_MOST_PRODUCTS = 240  # of a class's share and a feature, in the basis
_LEAST_WEIGHT = 0.1  # a classifier with less is not worth its time in scoring
_PARTS = 12  # of the events, whose scatter gives the noise of a slope
# Events are summed once, and again for each variation of the features and each point. Beyond this
# many in all, the larger samples are thinned.
_MOST_SUMMED, _FEWEST_SUMMED = 2_000_000, 30_000
_CHUNK = 8192
_MOST_RANKED = 100_000
_FEW_IDS, _DRAW_SEED = 1000, 1 << 35


@dataclass(frozen=True)
class Nuisances:
    """What a fit floats besides μ. The shapes come first, and then the rates."""

    events: Dataset  # a variation of the weights alone shares their `x`
    processes: Processes
    shapes: list[list[Dataset]]  # the events at +1σ and −1σ, or on one side, whose sign is lost
    rates: Float64  # by sources: the change of the logarithm of the yield for each σ
    covariance: Float64  # of all of them, before the events of the search are seen
    points: Points | None


@runtime_checkable
class MeasuresSignal(Protocol):
    """A task that has `measures_signal` says what its fit floats."""

    def nuisances(self, planned: Any, events: AnalysisEvents, points: Points | None) -> Nuisances:
        """`planned` is the `PlannedAnalysis`."""


def optimal_obstacle(events: Dataset, plan: FoldPlan) -> str | None:
    """Why it does not suit these events, if so."""
    if not plan.task.has_signal(events):
        return (
            f"optimal needs one signal and one background, but there are {len(events.classes)} "
            "classes. Name the signal with the top-level key signal; it tells the processes apart "
            "by itself."
        )
    return "optimal cannot be combined with 'group'. Remove one of them." if plan.grouped else None


def fit_optimal(
    nuisances: Nuisances,
    optimal: Optimal,
    members: list[tuple[Recipe, FoldFit]],
    plan: FoldPlan,
    fold: int,
) -> FoldFit:
    start, events = time.perf_counter(), nuisances.events
    inputs = events.inputs.with_features(optimal.features)
    with located(f"Method {optimal.name!r}, fold {fold}"):
        classes = _classes(events, nuisances.processes, plan.training_rows(events, fold))
        summary, basis, weights = _summary(events, classes, optimal, members, plan, fold)
        sums = _Sums(nuisances, classes, optimal.features, summary, plan, fold)
        points = range(len(nuisances.points.values)) if nuisances.points else [0]
        scores = tuple(sums.score(basis, point) for point in points)
    predictor = chain(summary, scores[0])
    if nuisances.points:
        predictor = _by_nearest_point(inputs, nuisances.points, summary, scores)
    shares = dict(zip([recipe.name for recipe, _ in members], weights.tolist(), strict=True))
    seconds = time.perf_counter() - start
    return FoldFit(predictor, np.empty((0, 1)), {"seconds": seconds, "members": shares})


def _classes(events: Dataset, processes: Processes, rows: Int64) -> Int64:
    """Each event's class for the network: the signal, or one of the largest backgrounds.

    The other backgrounds, and those that subtract, count as the largest.
    """
    process = processes.process[processes.source_of(events)]
    totals, counts = (
        np.bincount(process[rows], terms, len(processes.names))
        for terms in (events.training_weight[rows], None)
    )
    sizes = np.bincount(process[rows], np.abs(events.training_weight[rows]), len(totals))
    backgrounds = [k for k in np.argsort(-totals, kind="stable") if processes.labels[k] == 0]
    own = [k for k in backgrounds[1:] if counts[k] >= _FEWEST_EVENTS and totals[k] > sizes[k] / 10]
    own = own[: _MOST_BACKGROUNDS - 1]
    if totals[backgrounds].sum() - totals[own].sum() <= 0:
        own = []
    class_of = np.where(processes.labels == 1, SIGNAL, 1)
    class_of[own] = 2 + np.arange(len(own))
    return class_of[process]


def _summary(
    events: Dataset,
    classes: Int64,
    optimal: Optimal,
    members: list[tuple[Recipe, FoldFit]],
    plan: FoldPlan,
    fold: int,
) -> tuple[Predictor, Basis, Float64]:
    """What the basis needs of an event, the basis without its yields, and the members' weights."""
    recipe, rows = optimal.network, plan.training_rows(events, fold)
    validation, y = plan.validation(events, rows, fold), classes[rows].astype(np.int32)
    data = training_set(events, recipe, rows, plan.task)
    # Small backgrounds get more than their share, as their shapes matter too.
    totals = np.bincount(y, data.w).astype(float)
    aims = observable.balanced_totals(np.sqrt(totals.clip(0)))
    names = tuple(map(str, range(len(totals))))
    data = replace(data, y=y, w=data.w * (aims / totals)[y], classes=names, validation=validation)
    pipeline = fit_pipeline(recipe.seeded(plan.rule.seed + fold), data)
    network = pipeline.estimator
    assert isinstance(network, ProcessNetwork)
    logits = Linear(network.logits_.weights, network.logits_.bias - np.log(aims))

    as_member = observable.posteriors(logits, observable.balanced_totals(totals))
    own = chain(*pipeline.preprocessing, network.hidden_, as_member).score(data.x[validation])
    label = events.y[rows[validation]]
    scores = [*(fit.validation_scores for _, fit in members), own[:, [SIGNAL]]]
    weight = plan.task.training_weights(label, events.training_weight[rows[validation]], 2)
    weights = blend_weights(scores, label, weight, 2)
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    weights = weights[:-1] / weights.sum()

    width, inputs = network.hidden_.n_inputs, events.inputs.with_features(optimal.features)
    features = _main_directions(network.hidden_.weights[0], _MOST_PRODUCTS // len(totals))
    parts = [
        select_inputs(inputs, member.input_features, fit.predictor)
        for (member, fit), share in zip(members, weights, strict=True)
        if share
    ]
    learned = Beside((features or column_range(width, 0, width), network.hidden_))
    parts.append(select_inputs(inputs, recipe.features, chain(*pipeline.preprocessing, learned)))
    n_features = learned.members[0].n_outputs
    basis = Basis(weights[weights > 0], n_features, logits, totals, totals)
    return Beside(tuple(parts)), basis, weights


def _main_directions(first_layer: Float32, most: int) -> Predictor | None:
    """Of too many features, the combinations that the network uses most."""
    if len(first_layer) <= most:
        return None
    directions = np.linalg.svd(first_layer.astype(float), full_matrices=False)[0][:, :most]
    return Linear(directions, np.zeros(directions.shape[1]))


class _Sums:
    """Sums over a fold's training events, scaled to the yields of the whole analysis."""

    def __init__(
        self,
        nuisances: Nuisances,
        classes: Int64,
        features: tuple[str, ...],
        summary: Predictor,
        plan: FoldPlan,
        fold: int,
    ) -> None:
        self.events = events = nuisances.events
        self.nuisances, self.classes, self.features = nuisances, classes, features
        self.summary, self.fold, self.seed = summary, fold, plan.rule.seed
        self.source = nuisances.processes.source_of(events)
        self.by_id = count_distinct(thinned(events.event_id, 20 * _FEW_IDS)) >= _FEW_IDS
        rows = events.rows_where((events.fold != fold) & (events.weight != 0))
        source, weight = self.source[rows], events.weight[rows]
        counts, totals, sizes, squares = (
            np.bincount(source, terms, len(nuisances.processes.process))
            for terms in (None, weight, np.abs(weight), weight**2)
        )
        # v over |w|. It is pooled over a source, for the few heavy events would decide all else.
        tested = plan.split.test if plan.split else 1.0
        self.factor = (totals.clip(0) + squares / tested) / np.where(sizes > 0, sizes, 1)
        self.scale = np.count_nonzero(events.weight) / len(rows)
        self.rows = rows

        n_points = len(nuisances.points.values) if nuisances.points else 1
        shifted = sum(side.x is not events.x for sides in nuisances.shapes for side in sides)
        most = max(_MOST_SUMMED / ((1 + shifted) * n_points), _FEWEST_SUMMED)
        labels = nuisances.processes.labels[nuisances.processes.process]
        self.kept = _kept_shares(counts.astype(float), np.where(labels == 1, 1 / n_points, 1), most)

    def score(self, basis: Basis, point: int) -> Predictor:
        """From an event's summary to its score at this point."""
        events, rows = self.events, self.rows
        if points := self.nuisances.points:
            rows = rows[points.rows_at(events, point)[rows]]
        weight, n_classes = self.scale * events.weight[rows], len(basis.yields)
        variances = np.abs(weight) * self.factor[self.source[rows]]
        variances = np.bincount(self.classes[rows], variances, n_classes).clip(1e-30)
        basis = replace(basis, variances=variances)
        products, slopes = self._products_and_slopes(basis, point)
        beta = observable.best_coefficients(
            products, slopes, self.nuisances.covariance, basis.blocks
        )
        combination = basis.combination(beta)
        rows = thinned(rows, _MOST_RANKED)
        values = combination.score(self._summaries(events, rows, point))[:, 0]
        ranks = observable.rank_map(values, balanced(events.y[rows], np.abs(events.weight[rows])))
        return chain(combination, ranks)

    def _products_and_slopes(self, basis: Basis, point: int) -> tuple[Float64, Float64]:
        shapes, rates, size = self.nuisances.shapes, self.nuisances.rates, sum(basis.blocks)
        reweighted = [side for sides in shapes for side in sides if side.x is self.events.x]
        products, by_source = np.zeros((size, size)), np.zeros((len(self.factor), _PARTS, size))
        sums = {id(side): np.zeros((_PARTS, size)) for side in reweighted}
        for rows, scale, part, values in self._chunks(self.events, basis, point):
            weight, source = scale * self.events.weight[rows], self.source[rows]
            rooted = values * np.sqrt(np.abs(weight) * self.factor[source])[:, None]
            products += rooted.T @ rooted
            cells = _summed(source * _PARTS + part, weight, values, len(by_source) * _PARTS)
            by_source += cells.reshape(by_source.shape)
            for side in reweighted:
                sums[id(side)] += _summed(part, scale * side.weight[rows], values, _PARTS)
        for side in (side for sides in shapes for side in sides if id(side) not in sums):
            sums[id(side)] = np.zeros((_PARTS, size))
            for rows, scale, part, values in self._chunks(side, basis, point):
                sums[id(side)] += _summed(part, scale * side.weight[rows], values, _PARTS)
        slopes = []
        for up, *down in ([sums[id(side)] for side in sides] for sides in shapes):
            slopes.append((up - down[0]) / 2 if down else up - by_source.sum(axis=0))
        slopes += list(np.tensordot(rates, by_source, 1))
        return products, np.reshape(slopes, (len(slopes), _PARTS, size))

    def _chunks(
        self, events: Dataset, basis: Basis, point: int
    ) -> Iterator[tuple[Int64, Float64, Int64, Float64]]:
        """Rows, the factors on their weights, their parts, and the basis's values for them.

        A varied event has the id of its nominal twin, so both are kept or neither, in one part.
        """
        source = self.nuisances.processes.source_of(events)
        draws = uniform(events.event_id if self.by_id else events.entry, self.seed + _DRAW_SEED)
        draws /= (kept := self.kept[source])
        chosen = (events.fold != self.fold) & (draws < 1) & (source >= 0) & (events.weight != 0)
        if points := self.nuisances.points:
            chosen &= points.rows_at(events, point)
        rows = events.rows_where(chosen)
        for start in range(0, len(rows), _CHUNK):
            some = rows[start : start + _CHUNK]
            values = basis.values(self._summaries(events, some, point))
            yield some, self.scale / kept[some], (draws[some] * _PARTS).astype(np.int64), values

    def _summaries(self, events: Dataset, rows: Int64, point: int) -> Float64:
        if points := self.nuisances.points:
            return self.summary.score(points.placed(events.take(rows), point).matrix(self.features))
        return self.summary.score(events.matrix(self.features, rows))


def _summed(cell: Int64, weight: Float64, values: Float64, n_cells: int) -> Float64:
    return sparse.coo_array((weight, (cell, np.arange(len(cell)))), (n_cells, len(cell))) @ values


def _kept_shares(counts: Float64, uses: Float64, most: float) -> Float64:
    """Of each source: the same number of events of each, unless it has fewer."""
    sizes = np.sort(np.r_[0, counts])
    summed = np.minimum(counts, sizes[:, None]) @ uses
    return np.minimum(np.interp(most, summed, sizes) / counts.clip(1), 1)


def _by_nearest_point(
    inputs: Inputs, points: Points, summary: Predictor, scores: tuple[Predictor, ...]
) -> Predictor:
    """Between the points, the classifiers interpolate, and the nearest point gives the rest."""
    values = np.array(points.values)
    centre, spread = values.mean(axis=0), np.ptp(values, axis=0) + 1e-300
    scaled = (values - centre) / spread
    slopes = (2 * scaled / np.where(scaled.any(axis=0), spread, 1)).T
    nearness = Linear(slopes, -centre @ slopes - np.sum(scaled**2, axis=1))
    names = tuple(map(quote, points.parameters))
    nearest = select_inputs(inputs, names, chain(nearness, Link("argmax", len(values))))
    both = Beside((nearest, summary))
    rest = column_range(both.n_outputs, 1, both.n_outputs)
    first = column_range(both.n_outputs, 0, 1)
    return chain(both, Switch(first, tuple(chain(rest, score) for score in scores)))
