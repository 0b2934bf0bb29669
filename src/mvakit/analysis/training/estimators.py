"""From the keys of a method to an estimator or a feature selector with checked options."""

from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from sklearn.base import clone

from mvakit.analysis.config.methods import MethodSettings, MismodelledSettings, mismodelled_settings
from mvakit.analysis.config.values import Options
from mvakit.analysis.data.learning import Learning
from mvakit.errors import Error, check_choice, listing, located, suggest
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import SearchSpace
from mvakit.methods.data import TrainingSet
from mvakit.methods.foreign import Foreign
from mvakit.methods.table import METHODS, SELECTORS, method_of, methods_for, selector_class
from mvakit.model.model import ScoreKind
from mvakit.predictors.base import Predictor
from mvakit.records.details import Details

_TMVA_OPTIONS = {
    "ntrees": ["n_estimators"],
    "maxdepth": ["max_depth"],
    "minnodesize": ["min_samples_leaf", "min_weight_fraction_leaf"],
    "shrinkage": ["learning_rate"],
    "adaboostbeta": ["learning_rate"],
    "baggedsamplefraction": ["subsample", "max_samples"],
    "usebaggedboost": ["subsample"],
    "usenvars": ["max_features"],
    "ncuts": ["max_bins"],
    "separationtype": ["criterion"],
    "prunestrength": ["ccp_alpha"],
    "hiddenlayers": ["hidden_layer_sizes"],
    "ncycles": ["max_epochs", "epochs", "max_iter"],
    "neurontype": ["activation"],
    "nknn": ["n_neighbors"],
}


class Trainable(Protocol):
    """What an analysis asks of an estimator. `methods.base.Estimator` has a default for all."""

    # Before any event is read

    @property
    def _score_kind(self) -> ScoreKind: ...

    @property
    def _transform(self) -> tuple[str, ...]:
        """The transformations that it gets unless the user names others."""

    @property
    def _takes_arrays(self) -> bool:
        """Whether it gets images and waveforms whole. Otherwise each pixel is a feature."""

    @property
    def _takes_collections(self) -> bool:
        """Whether it gets the analysis's `collections` beside its features."""

    @property
    def _takes_categories(self) -> bool:
        """Whether it gets categorical features as they are. Otherwise they are one-hot encoded."""

    @property
    def _multi_target(self) -> bool:
        """Whether it learns several targets at once. Otherwise a copy is trained for each."""

    @property
    def _search_space(self) -> SearchSpace:
        """What `tune:` searches unless the user gives a space."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def _check_options(self) -> None:
        """Refuse bad options."""

    # Before any training

    def _check_events(self, data: TrainingSet) -> None:
        """Refuse events that it cannot learn from."""

    def _memory(self, n_events: int, n_features: int) -> int:
        """Roughly the bytes that training needs beyond its input."""

    def _suits_one_thread(self) -> bool:
        """Whether small samples are best trained on one thread, in a forked process."""

    # Training, which is done on a clone

    def _fit_in_analysis(self, data: TrainingSet) -> Self: ...

    @property
    def _predictor(self) -> Predictor: ...

    @property
    def _before_validation(self) -> Predictor | None:
        """A predictor that learned nothing from the validation events, if training left one."""

    def _details(self, held_out: TrainingSet) -> Details:
        """What the report shows of it."""

    def _threads(self) -> AbstractContextManager[None]:
        """Limit the threads to its `n_jobs`."""


def make_estimator(given: MethodSettings, task: Learning) -> tuple[str, Trainable]:
    """The name of the method, and its estimator."""
    other_keys = list(MethodSettings.model_fields)
    if isinstance(given.method, str):
        check_choice("method", given.method, [*METHODS, "blend", "optimal"])
        if given.method not in (suited := methods_for(task.estimator_type)):
            raise Error(
                f"{given.method} does not do {task.name}. Those that do: {listing(suited, 30)}."
            )
        estimator = METHODS[given.method].estimator(task.estimator_type)()
        return given.method, _with_options(estimator, given.options, other_keys)
    if isinstance(given.method, type) or not hasattr(given.method, "get_params"):
        raise Error(f"method is a name or a scikit-learn estimator, not {given.method!r}.")
    estimator = _with_options(clone(given.method), given.options, other_keys)
    class_name = type(estimator).__name__
    if isinstance(estimator, Estimator) and not estimator._has_own_scoring():
        if name := method_of(type(estimator), task.estimator_type):
            return name, estimator
    elif task.supervised:
        return class_name, Foreign(estimator)
    raise Error(f"A {class_name} does not suit the task {task.name}.")


def make_selector(keys: Options) -> Any:
    others = ["method", *MismodelledSettings.model_fields]
    options = {key: value for key, value in keys.items() if key not in others}
    with located("select"):
        mismodelled_settings(keys)
        check_choice("method", name := keys.get("method", "mrmr"), SELECTORS)
        return _with_options(selector_class(str(name))(), options, others)


def _with_options(learner: Any, options: Options, other_keys: list[str]) -> Any:
    known = learner.get_params()
    for key in options:
        if key not in known:
            ours = [name for name in _TMVA_OPTIONS.get(key.lower(), ()) if name in known]
            advice = (
                f"TMVA's {key} is {ours[0]!r} here."
                if ours
                else suggest(key, [*known, *other_keys])
            )
            raise Error(f"There is no option {key!r}. {advice}")
    learner.set_params(**options)
    if hasattr(learner, "_check_options"):
        learner._check_options()
    return learner
