"""Finding groups of similar events. Labels, if there are any, are only compared with them."""

from functools import partial

from pydantic import Field

from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.checks.performance import describe_performance, subject_for
from mvakit.analysis.clustering.clusters import describe_clusters
from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.task import Check, Task
from mvakit.analysis.training.result import MethodResult
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured, percent


class Clustering(Task):
    name = "clustering"
    estimator_type = "clusterer"
    default_methods = ("kmeans", "mixture")
    works_with = frozenset({"signal", "split", "rows", "collections"})

    cut: CutSettings = Field(default_factory=CutSettings)

    def checks(self) -> list[Check]:
        cuts = partial(choose_cuts, self.cut)
        return [describe_inputs, describe_performance, check_class_sizes, cuts, check_modelling]

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        return describe_clusters(events, method)

    def merit(self, performance: MethodRecord) -> float:
        return performance["silhouette"]

    def title(self, events: Dataset) -> str:
        return "Clustering"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        record = methods[leading]
        quality = "well separated" if record["silhouette"] > 0.5 else "overlapping"
        return (
            f"{subject_for(leading, methods)} finds {len(record['clusters'])} {quality} clusters, "
            f"with a silhouette of {measured(record['silhouette'], record['silhouette_error'])}. "
            f"All fold models put {percent(record['stability'], record['stability_error'])} of the "
            "events in the same one."
        )
