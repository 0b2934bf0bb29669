from functools import partial
from typing import TypedDict

from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.performance import describe_performance
from mvakit.analysis.data.columns import EventColumn
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import Task

COST = EventColumn("cost", read_as="number", in_group="mean")


class RankingRecord(TypedDict):
    """That of a real task would be in `records/`."""

    events: int
    cost: float


class Ranking(Task):
    name = "ranking"
    estimator_type = "classifier"
    default_methods = ("fisher",)
    supervised = needs_classes = True
    works_with = frozenset({"group", "split"})
    keys_after_training = frozenset({"top", "cost"})

    top: int = 10
    """How many of the best candidates are followed up."""
    cost: str = "1"
    """An `EXPR` for what it costs to follow one up."""

    def columns(self, sample):
        return {COST: self.cost}

    def checks(self):
        return [describe_inputs, describe_performance, partial(add_up_costs, self.top)]

    def performance(self, events, method):
        auc = self.metric(events).estimate(events.y, method.scores, events.weight)
        return {"auc": auc.value, "auc_error": auc.error}

    def merit(self, performance):
        return performance["auc"]

    def title(self, events):
        return "Ranking the candidates"

    def headline(self, leading, methods):
        return f"{leading} ranks the candidates."


def add_up_costs(top, run):
    best = run.methods[run.leading].scores.argsort()[-top:]
    record = RankingRecord(events=len(best), cost=run.events.columns[COST][best].sum())
    return Findings({"ranking": record})
