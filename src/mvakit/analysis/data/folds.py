"""Which events train, validate and test each fold model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mvakit.analysis.config.events import EventSettings, SplitSettings
from mvakit.analysis.data.columns import COPY
from mvakit.analysis.data.copies import (
    copy_groups,
    could_be_copies,
    has_copies,
    identical_rows,
    own_rows,
)
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.data.drawn import with_source_errors
from mvakit.analysis.data.ids import numbering_of
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.time_blocks import TRAINED_ON, TimeBlocks, lateness
from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.errors import Error, listing, located
from mvakit.expressions.substitution import as_operand
from mvakit.folds import FoldRule, combined_id, feature_hash, fold_of, uniform
from mvakit.methods.data import check_totals
from mvakit.stats.events import numbered
from mvakit.stats.weighted import count_distinct

_IDENTICAL_ROWS, _IDENTICAL_SHARE = 4, 0.05  # past these, a hash would give unequal folds
_FEW_IDS, _MANY_ROWS = 200, 100
_FEWEST_TO_VALIDATE = 50  # ids: a share of fewer could be none, so rows are drawn instead
_SOME_IDS = 20_000  # enough to see whether they are few
_STRADDLING = 0.05  # of the rows: events on the edge of a block of time, which the gaps keep apart
_RARE_CLASS = 200  # with fewer events, validation takes an exact share of each class


@dataclass(frozen=True)
class FoldPlan:
    n_folds: int
    split: SplitSettings | None
    rule: FoldRule
    task: Learning
    rows_share_events: bool = False  # whether rows of one id, or of one entry, are one event
    grouped: bool = False  # whether `group` combines them
    has_copies: bool = False  # whether identical rows are one event
    trusts_ids: bool = False
    redefined: tuple[str, ...] = ()  # the names that samples define for themselves
    blocks: TimeBlocks | None = None  # if so, these pick the folds and the ids only tell events

    @property
    def model_rule(self) -> FoldRule:
        """How a model finds an event's fold."""
        if not self.blocks or self.split:
            return self.rule
        text = self.blocks.fold_expression
        if self.grouped:  # a model also tells the events by this id
            text = f"{as_operand(self.rule.expression)} * {self.n_folds} + {text}"
        return FoldRule("expression", text, seed=self.rule.seed)

    @property
    def for_apply(self) -> dict[str, object]:
        """What a model's provenance must say, for `apply` to treat its events as training did."""
        facts: dict[str, object] = {"trust_event_id": self.trusts_ids and self.grouped}
        facts["test_share"] = self.split and self.split.test
        if self.split and self.blocks:
            facts["tested_where"] = self.blocks.fold_expression
        redefined = {"redefined": list(self.redefined)} if self.model_rule.source == "hash" else {}
        return {key: value for key, value in (facts | redefined).items() if value}

    def assign(self, events: Dataset, has_answers: bool = True) -> Dataset:
        """Give each event its fold, and each row its cluster."""
        ids = events.entry if self.rule.source == "entry" else events.event_id
        if self.blocks:
            folds = self.blocks.fold_of(events)
        elif self.split:
            folds = np.where(uniform(ids, self.rule.seed) < self.split.test, 0, TRAINED_ON)
        else:
            folds = fold_of(ids, self.n_folds)
        events = replace(events, event_id=ids, fold=folds)
        cluster = self._clusters(events)
        if self.blocks and cluster is not None and self.rule.source == "expression":
            _check_one_block_each(cluster, folds, self)
        if self.blocks and self.blocks.stretches and has_answers and not self.grouped:
            cluster = numbered(self.blocks.stretch_of(events))
        return replace(events, cluster=cluster)

    def _clusters(self, events: Dataset) -> Int64 | None:
        """Event numbers start anew in each sample, and entry numbers in each file."""
        copy = [events.columns[COPY]] if COPY in events.columns else []
        links = []
        if self.rows_share_events:
            by_entry = self.rule.source == "entry"
            keys = [events.file if by_entry else events.sample, events.event_id, *copy]
            if count_distinct(key := combined_id(keys)) < len(events):
                links.append(numbered(key))
                if not (by_entry or self.grouped or self.trusts_ids):
                    links[0] = numbered(combined_id([links[0], numbering_of(events)]))
        if self.has_copies and not (self.grouped or self.trusts_ids):
            links.append(numbered(combined_id([copy_groups(events), *copy])))
        cluster = _linked(*links) if len(links) == 2 else next(iter(links), None)
        return cluster if cluster is not None and cluster.max() + 1 < len(events) else None

    def training_rows(self, events: Dataset, fold: int) -> Int64:
        allowed = self.blocks.may_train(events, fold) if self.blocks else events.fold != fold
        return events.rows_where(allowed & self.task.trains_on(events))

    def held_out_rows(self, events: Dataset, fold: int) -> Int64:
        return events.rows_where((events.fold == fold) & self.task.has_answer(events))

    def validation_share(self, n_training: int) -> float:
        if self.split:
            return self.split.validation / (1 - self.split.test)
        most = 0.25 if self.blocks and self.blocks.stretches else 0.15  # as neighbours tell less
        return float(np.clip(10_000 / n_training, 0.05, most))

    def validation_draws(self, events: Dataset, rows: Int64, fold: int) -> Float64:
        """A number in [0, 1) for each training event. The lowest go to validation."""
        if self.blocks:
            return lateness(events, rows, by_block=self.blocks.first_fold != TRAINED_ON)
        ids = events.event_id[rows]
        fewest = _FEWEST_TO_VALIDATE if self.rows_share_events else _FEW_IDS
        if self.rule.source == "expression" and count_distinct(thinned(ids, _SOME_IDS)) < fewest:
            ids = combined_id([ids, feature_hash(events.x, self.rule.columns, 0)[rows]])
        draws = uniform(ids, self.rule.seed + 1 + fold)
        if events.classes and np.bincount(y := events.y[rows]).min() < _RARE_CLASS:
            for members in (y == label for label in np.unique(y)):
                ids, rank = np.unique(draws[members], return_inverse=True)
                draws[members] = (rank + 0.5) / len(ids)
        return draws

    def validation(self, events: Dataset, rows: Int64, fold: int) -> Bool:
        return self.validation_draws(events, rows, fold) < self.validation_share(len(rows))


def plan_folds(
    events: Dataset, settings: EventSettings, task: Learning, hashed: tuple[int, ...]
) -> FoldPlan:
    """`events.event_id` is the user's id, or else the hash of the columns `hashed`."""
    ids, n_folds = tuple(settings.id_expressions), settings.folds or 1
    rule = FoldRule("hash", columns=hashed, seed=settings.seed)
    rows_share_events, copies = bool(settings.rows), has_copies(events)
    if ids:
        one, several = (ids[0], ()) if len(ids) == 1 else ("", ids)
        rule = replace(rule, source="expression", expression=one, expressions=several)
        rows_share_events = bool(settings.group) or not _only_name_folds(events.event_id, n_folds)
        if copies and rows_share_events:  # those that share an id are one event already
            key = combined_id([events.sample, events.event_id, identical_rows(events.x)[0]])
            copies = has_copies(events.take(np.unique(key, return_index=True)[1]))
    elif settings.rows or _too_many_identical(events, copies):
        rule = replace(rule, source="entry")
    flags = rows_share_events, bool(settings.group), copies, settings.trust_event_id
    redefined = {n for s in settings.trained_on for n, column in s.define.items() if column.expr}
    blocks = task.time_blocks(events, settings) if settings.time else None
    if blocks and settings.group and len(ids) > 1 and not settings.split:
        raise Error(
            "With group and time, event_id must be one number. Combine its columns, as in "
            f"event_id: {as_operand(ids[0])} * 1000000000 + {as_operand(ids[1])}."
        )
    n_folds = len(blocks.until) if blocks else n_folds
    return FoldPlan(n_folds, settings.split, rule, task, *flags, tuple(sorted(redefined)), blocks)


def _check_one_block_each(cluster: Int64, fold: Int64, plan: FoldPlan) -> None:
    some_fold = np.empty(cluster.max() + 1, fold.dtype)
    some_fold[cluster] = fold
    straddles = (np.bincount(cluster, fold != some_fold[cluster]) > 0)[cluster]
    if straddles.mean() > (0 if plan.grouped else _STRADDLING):
        raise Error(
            f"Rows with one value of {listing(plan.rule.id_expressions)} are one event, but lie in "
            "different blocks of time. Give them one time, or leave out event_id or time."
        )


def _linked(first: Int64, second: Int64) -> Int64:
    """Rows are one event if they agree in either number, also by way of other rows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    graph = coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), (size, size))
    return numbered(connected_components(graph, directed=False)[1][first])


def _only_name_folds(ids: Array, n_folds: int) -> bool:
    """Whether the ids, like `run` or `event % 10`, are too few to stand for events."""
    n_ids = count_distinct(ids)
    return n_ids <= 2 * n_folds or (n_ids < _FEW_IDS and len(ids) > _MANY_ROWS * n_ids)


def check_folds(events: Dataset, plan: FoldPlan) -> None:
    if plan.blocks:
        _check_blocks(events, plan, plan.blocks)
    else:
        _check_filled(events, plan)
    _check_fold_totals(events, plan)


def select_test_events(
    events: Dataset, nominal: Dataset, other_events: Sequence[int] = ()
) -> tuple[Dataset, Array | slice]:
    """The events on which results are quoted, and their rows. A generated one has two."""
    test, rows = _tested(events, nominal, other_events)
    test, repeated = with_source_errors(test, float(np.mean(nominal.fold != TRAINED_ON)))
    return test, rows if repeated is None else np.arange(len(events))[rows][repeated]


def _tested(
    events: Dataset, nominal: Dataset, other_events: Sequence[int]
) -> tuple[Dataset, Bool | slice]:
    """The events that have a weight and an out-of-fold score, and their rows.

    With `split`, they are weighted up as the nominal events must be for their full yields. The
    samples that a variation takes from `other_events` have another share of test events by chance,
    so they are weighted to change the yield by as much as all their events do.
    """
    rows = (events.fold != TRAINED_ON) & (events.weight != 0)
    if rows.all():
        return events, slice(None)
    test = events.take(rows)
    if not (trained_on := nominal.fold == TRAINED_ON).any():
        return test, rows
    group, test_group = _class_of(nominal), _class_of(test)
    tested = ~trained_on & (nominal.weight != 0)
    scale = np.bincount(group, nominal.weight) / np.bincount(group[tested], nominal.weight[tested])
    factor = scale[test_group]
    for sample, label in product(other_events, range(len(scale))):
        of_nominal = (nominal.sample == sample) & (group == label)
        varied = (events.sample == sample) & (_class_of(events) == label)
        whole, part = nominal.weight[of_nominal].sum(), events.weight[varied & rows].sum()
        if whole and part:
            tested_share = nominal.weight[of_nominal & tested].sum() / whole
            factor[varied[rows]] *= tested_share * events.weight[varied].sum() / part
    return replace(test, weight=test.weight * factor), rows


def _class_of(events: Dataset) -> Array:
    return events.y if events.classes else np.zeros(len(events), int)


def describe_folds(plan: FoldPlan) -> str:
    if plan.blocks:
        return _describe_blocks(plan.blocks)
    ids = {
        "expression": f"the id {listing(plan.rule.id_expressions)}",
        "hash": "a hash of their features",
        "entry": "their entry number, as too many have identical features for a hash of those",
    }[plan.rule.source]
    if plan.rule.source == "entry" and plan.rows_share_events:
        ids = "their entry number, so that the objects of an event stay together"
    if not (split := plan.split):
        return f"Events are shared among {plan.n_folds} folds by {ids}."
    return (
        f"Events are split by {ids}: {split.train:.0%} train, {split.validation:.0%} validate "
        f"and {split.test:.0%} test. Results are from the test events, scaled up to the full "
        "yields. The model has seen the others, so its scores of them are biased."
    )


def _describe_blocks(blocks: TimeBlocks) -> str:
    edges = ", ".join(f"{edge:.10g}" for edge in blocks.edges)
    said = f"The folds are blocks of {blocks.time}, parted at {edges}, with gaps in training."
    if blocks.first_fold == TRAINED_ON:
        said = (
            f"Results are from the events past {blocks.time} = {blocks.edges[0]:.10g}, each scored "
            "by a model that learned only from earlier ones."
        )
    if blocks.stretches:
        said += " Neighbours in time are alike, so errors come from the scatter among stretches."
    return said


def _check_blocks(events: Dataset, plan: FoldPlan, blocks: TimeBlocks) -> None:
    for fold in range(plan.n_folds):
        rows = plan.training_rows(events, fold)
        if not len(rows):
            raise Error(f"Fold {fold} has no events left to train on. Lower time_gap.")
        classes = plan.task.learned_classes(events)
        if absent := [name for k, name in enumerate(classes) if not (events.y[rows] == k).any()]:
            raise Error(
                f"By time: {blocks.time}, all of the class {absent[0]!r} lies in or near the block "
                f"of fold {fold}, whose model could not learn it. Give a time that the classes "
                "share, if need be by a define in each sample."
            )


def _too_many_identical(events: Dataset, copies: bool) -> bool:
    """Whether many different events have identical features. Copies of one event do not count."""
    sizes = np.unique(events.event_id[own_rows(events)], return_counts=True)[1]
    by_chance = (sizes > _IDENTICAL_ROWS) & ~(could_be_copies(sizes) & copies)
    return bool(sizes[by_chance].sum() > _IDENTICAL_SHARE * sizes.sum())


def _check_filled(events: Dataset, plan: FoldPlan) -> None:
    weighted, ids = events.weight != 0, listing(plan.rule.id_expressions)
    if classes := plan.task.learned_classes(events):
        for name, size in zip(classes, np.bincount(events.y[weighted]), strict=True):
            if size < max(plan.n_folds, 3):
                raise Error(
                    f"The class {name!r} has {size} event(s), too few for {plan.n_folds} "
                    "fold(s). Supply more, lower `folds`, or leave the class out with a selection. "
                    "From Python, PrototypeClassifier can learn a class from a single example."
                )
    for fold in range(plan.n_folds):
        if not (events.fold[weighted] == fold).any() or not len(plan.training_rows(events, fold)):
            by_id = plan.rule.source == "expression"
            modulo = "" if plan.split else f" modulo {plan.n_folds}"
            cause = f"{ids}{modulo} takes too few values"
            raise Error(
                f"Fold {fold} has no events to test or none to train on: "
                + (f"{cause}. Choose another event_id." if by_id else "there are too few events.")
            )
    if plan.rule.source == "expression" and not plan.split:
        for k, name in enumerate(classes):
            if np.ptp(folds := events.fold[weighted & (events.y == k)]) == 0:
                raise Error(
                    f"{ids} modulo {plan.n_folds} puts all of the class "
                    f"{name!r} in fold {folds[0]}, whose model could not learn it. Choose another "
                    "event_id."
                )


def _check_fold_totals(events: Dataset, plan: FoldPlan) -> None:
    for fold in range(plan.n_folds):
        rows = plan.training_rows(events, fold)
        with located(f"Among the training events of fold {fold}"):
            check_totals(
                events.y[rows], events.training_weight[rows], plan.task.learned_classes(events)
            )
    if plan.split:
        rows = plan.held_out_rows(events, 0)
        with located("Among the test events"):
            check_totals(events.y[rows], events.weight[rows], events.classes)
