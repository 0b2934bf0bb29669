"""Where to stop a model that XGBoost trained with early stopping.

XGBoost saves the trees that came after the best iteration too. `Booster.predict` uses them, whereas
`XGBClassifier` and `XGBRegressor` do not.
"""

import json
from itertools import groupby

from mvakit.errors import Error
from mvakit.interop.xgboost.layout import LearnerJson, ensemble_of, n_outputs_of


def n_trees_to_use(learner: LearnerJson, best_iteration: bool | None) -> int | None:
    """The number of trees to keep, or None for all. By default, as the class that saved it does."""
    attributes = learner.get("attributes", {})
    if (best := attributes.get("best_iteration")) is None and best_iteration:
        raise Error("The model records no best iteration, as it was not stopped early.")
    stops = "scikit_learn" in attributes if best_iteration is None else best_iteration
    if best is None or not stops:
        return None
    if (n_rounds := int(best) + 1) < 1:
        raise ValueError("its best iteration is negative")
    if n_rounds >= len(ensemble_of(learner)["trees"]):
        return None
    if (n_trees := _n_trees_in(learner, n_rounds)) is None:
        raise Error(
            "This old XGBoost model does not record num_parallel_tree, so its best iteration "
            f"cannot be found. If that was 1, save booster[:{n_rounds}] in XGBoost 1.3 to 3.0. "
            "Or use all its trees, with --all-trees (best_iteration=False in Python)."
        )
    return n_trees


def _n_trees_in(learner: LearnerJson, n_rounds: int) -> int | None:
    """The number of trees in the first boosting rounds, which each version records differently."""
    ensemble, n_outputs = ensemble_of(learner), n_outputs_of(learner)
    if starts := ensemble.get("iteration_indptr"):
        return starts[min(n_rounds, len(starts) - 1)]
    if n_outputs > 1:  # a round has its parallel trees for one output, then those for the next
        n_parallel = next((len(list(run)) for _, run in groupby(ensemble["tree_info"])), 1)
        return n_rounds * n_parallel * n_outputs
    options = json.loads(learner["attributes"].get("scikit_learn", "{}"))
    if parallel := (options | ensemble["gbtree_model_param"]).get("num_parallel_tree"):
        return n_rounds * int(parallel)
    limit = learner["attributes"].get("best_ntree_limit")
    return None if limit is None else int(limit)
