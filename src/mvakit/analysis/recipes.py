"""From the `methods:` key to what is trained, with every default filled in and checked."""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from sklearn.base import clone

from mvakit.analysis.settings import Analysis, Method, NegativeWeights, Tune
from mvakit.analysis.tuning import search_space
from mvakit.errors import Error, check_choice, listing, located, suggest
from mvakit.extras import install_command, installed
from mvakit.methods.base import Estimator
from mvakit.methods.foreign import Foreign
from mvakit.methods.table import METHODS, SELECTORS
from mvakit.methods.transformations import check_transformations
from mvakit.model.inputs import Inputs

SCORE_COLUMNS = ("sample", "file", "entry", "event_id", "label", "class", "weight", "fold")
_DEFAULTS = {
    "classification": ("bdt", "fisher", "mlp", "blend"),
    "regression": ("bdt", "linear", "mlp", "blend"),
    "anomaly": ("isolation_forest", "mahalanobis"),
    "clustering": ("kmeans", "mixture"),
}
_SET_BY_THE_RUN = ("random_state", "n_jobs")


@dataclass(frozen=True)
class Recipe:
    name: str
    method: str
    estimator: Any  # unfitted
    features: tuple[str, ...]
    transform: tuple[str, ...]
    selector: Any  # unfitted, or None
    tune: Tune | None
    decorrelate: str | None
    calibrate: bool
    negative_weights: NegativeWeights
    given: Method

    @property
    def needs(self) -> tuple[str, ...]:
        """The expressions that its predictors take."""
        return tuple(dict.fromkeys([*self.features, *filter(None, [self.decorrelate])]))

    @property
    def deployable(self) -> bool:
        return not isinstance(self.estimator, Foreign)

    @property
    def score_kind(self) -> Any:
        plain = self.estimator._score_kind
        return "probability" if self.calibrate else "rank" if self.decorrelate else plain

    def with_options(self, **options: Any) -> "Recipe":
        return replace(self, estimator=clone(self.estimator).set_params(**options))

    def seeded(self, seed: int) -> "Recipe":
        """With the run's seed, unless the user has chosen one."""
        takes = "random_state" in self.estimator.get_params(deep=False)
        return (
            self.with_options(random_state=seed % 2**32) if takes and not self._own_seed else self
        )

    @property
    def _own_seed(self) -> bool:
        return "random_state" in self.given.options or not isinstance(self.given.method, str)

    def written(self) -> dict[str, Any]:
        """Its entry in an analysis file."""
        if not self.deployable:
            return {"method": repr(self.estimator.estimator)}
        keys = {
            "method": self.method,
            **self.given.model_dump(include={"features"}, exclude_none=True),
            "transform": list(self.transform),
            "select": self.selector and {**(self.given.select or {}), **_options(self.selector)},
            "tune": self.tune and self.tune.model_dump(),
            "decorrelate": self.decorrelate,
            "calibrate": self.calibrate,
            **self.given.model_dump(include={"negative_weights"}, exclude_none=True),
        }
        tuned = self.tune.space or {} if self.tune else {}
        options = {k: v for k, v in _options(self.estimator).items() if k not in tuned}
        if self._own_seed and (seed := self.estimator.get_params().get("random_state")) is not None:
            options["random_state"] = seed
        return keys | options | self.given.options


@dataclass(frozen=True)
class Blend:
    name: str
    members: tuple[str, ...]

    def written(self) -> dict[str, Any]:
        return {"method": "blend", "of": list(self.members)}


def default_methods(task: str, has_arrays: bool) -> tuple[dict[str, Method], list[str]]:
    """The methods of an analysis that names none, and a sentence on any that must stay out."""
    names = list(_DEFAULTS[task])
    if has_arrays:
        names = ["cnn" if name == "mlp" else name for name in names]
    notes = []
    if absent := [name for name in names if name in ("mlp", "cnn") and not installed("torch")]:
        names = [name for name in names if name not in absent]
        notes.append(
            f"The network ({absent[0]}) was left out, as PyTorch is not installed. It often beats "
            f"trees; to add it, run {install_command('torch')} in mvakit's source folder."
        )
    return {name: Method() for name in names}, notes


def plan_methods(
    settings: Analysis, methods: dict[str, Method], features: tuple[str, ...], inputs: Inputs
) -> tuple[list[Recipe], list[Blend]]:
    recipes, blends = [], {}
    for name, given in methods.items():
        with located(f"methods.{name}"):
            _check_name(name, methods)
            given = given.model_copy(update={"method": name}) if given.method is None else given
            if isinstance(given.method, str) and given.method == "blend":
                blends[name] = given
            else:
                recipes.append(_recipe(name, given, settings, features, inputs))
    return recipes, [_blend(name, given, recipes) for name, given in blends.items()]


def _check_name(name: str, methods: dict[str, Method]) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,63}", name) or name in SCORE_COLUMNS:
        raise Error(
            "A method's name is also that of a file and a column. Use up to 64 letters, digits "
            f"and _ . + -, and none of {listing(SCORE_COLUMNS)}."
        )
    if sum(other.lower() == name.lower() for other in methods) > 1:
        raise Error("Two methods have names that differ only in case. Rename one.")


def _recipe(
    name: str, given: Method, settings: Analysis, features: tuple[str, ...], inputs: Inputs
) -> Recipe:
    method, estimator = _estimator(given, settings.task)
    transform = tuple(estimator._transform if given.transform is None else given.transform)
    check_transformations(transform)
    features = tuple(dict.fromkeys(given.features or features))
    keeps_shapes = estimator._takes_arrays and any(name in inputs.shapes for name in features)
    if keeps_shapes and (transform or given.select is not None):
        raise Error("It takes images whole and scales them itself, so remove transform and select.")
    tune = given.tune and given.tune.model_copy(update={"space": search_space(estimator, given)})
    if settings.task not in ("classification", "regression") and (tune or given.select is not None):
        raise Error("tune and select need labels or a target to judge by.")
    return Recipe(
        name,
        method,
        estimator,
        features,
        transform,
        None if given.select is None else _selector(given.select),
        tune,
        given.decorrelate,
        given.calibrate,
        given.negative_weights or settings.negative_weights,
        given,
    )


def _estimator(given: Method, task: str) -> tuple[str, Any]:
    if isinstance(given.method, str):
        check_choice("method", given.method, [*METHODS, "blend"])
        if getattr(METHODS[given.method], task) is None:
            suited = [name for name, method in METHODS.items() if getattr(method, task)]
            raise Error(f"{given.method} does not do {task}. Those that do: {listing(suited, 30)}.")
        estimator = METHODS[given.method].estimator(task)()
        return given.method, _configured(estimator, given.options, list(Method.model_fields))
    if isinstance(given.method, type) or not hasattr(given.method, "get_params"):
        raise Error(f"method is a name or a scikit-learn estimator, not {given.method!r}.")
    estimator = _configured(clone(given.method), given.options, list(Method.model_fields))
    kind = type(estimator).__name__
    if isinstance(estimator, Estimator):
        if names := [name for name, method in METHODS.items() if getattr(method, task) == kind]:
            return names[0], estimator
    elif task in ("classification", "regression"):
        return kind, Foreign(estimator)
    raise Error(f"A {kind} does not suit the task {task}.")


def _selector(keys: dict[str, Any]) -> Any:
    options = dict(keys)
    with located("select"):
        check_choice("method", name := options.pop("method", "mrmr"), SELECTORS)
        module, kind = SELECTORS[name]
        selector = getattr(import_module(f"mvakit.methods.{module}"), kind)()
        return _configured(selector, options, ["method"])


def _configured(learner: Any, options: dict[str, Any], other_keys: list[str]) -> Any:
    known = learner.get_params()
    for key in options:
        if key not in known:
            raise Error(f"There is no option {key!r}. {suggest(key, [*known, *other_keys])}")
    learner.set_params(**options)
    if hasattr(learner, "_check_options"):
        learner._check_options()
    return learner


def _options(learner: Any) -> dict[str, Any]:
    return {k: v for k, v in learner.get_params(deep=False).items() if k not in _SET_BY_THE_RUN}


def _blend(name: str, given: Method, recipes: list[Recipe]) -> Blend:
    plain = [recipe for recipe in recipes if recipe.deployable and not recipe.decorrelate]
    able = [recipe.name for recipe in plain if recipe.score_kind in ("probability", "value")]
    with located(f"methods.{name}"):
        if others := given.model_fields_set - {"method", "of"}:
            raise Error(f"A blend takes only `of: [methods]`, not {listing(sorted(others))}.")
        members = given.options.get("of", able)
        if not isinstance(members, list) or len(set(map(str, members))) < 2:
            raise Error("A blend needs two or more other methods that give a probability or value.")
        for member in members:
            check_choice("A member", member, able)
    return Blend(name, tuple(dict.fromkeys(members)))
