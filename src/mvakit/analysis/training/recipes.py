"""From the `methods:` key to what is trained, with every default filled in and checked."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import clone

from mvakit.analysis.config.methods import (
    DecorrelateSettings,
    MethodSettings,
    NegativeWeights,
    TuneSettings,
)
from mvakit.analysis.config.values import Options
from mvakit.analysis.data.cameras import Camera
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.training.construction import check_construction
from mvakit.analysis.training.estimators import Trainable, make_estimator, make_selector
from mvakit.analysis.training.fixed_point import check_fixed_point
from mvakit.analysis.training.tuning import search_space
from mvakit.arrays import Float64
from mvakit.errors import Error, check_choice, listing, located
from mvakit.expressions import quote
from mvakit.extras import install_command, installed, require
from mvakit.methods.data import TrainingSet
from mvakit.methods.foreign import Foreign
from mvakit.methods.optimal.network import ProcessNetwork
from mvakit.methods.transformations import check_transformations
from mvakit.model.inputs import Inputs
from mvakit.model.model import ScoreKind
from mvakit.model.objects import SPACE_AND_TIME
from mvakit.records.training import ConstructedFeature

_NEED_FEW_FEATURES = ("cuts", "histogram")
SCORE_COLUMNS = ("sample", "file", "entry", "event_id", "label", "class", "weight", "fold")
_SET_BY_THE_RUN = ("random_state", "n_jobs")


@dataclass(frozen=True)
class Recipe:
    """One method of an analysis, with all that is needed to train it on a fold."""

    name: str
    method: str
    estimator: Trainable  # unfitted
    features: tuple[str, ...]
    transform: tuple[str, ...]
    selector: Any  # unfitted, or None
    tune: TuneSettings | None
    decorrelate: DecorrelateSettings | None
    calibrate: bool
    given: MethodSettings
    task_keys: Options = field(default_factory=dict)  # these do not affect the training
    negative_weights: NegativeWeights = "subtract"
    # For each fold, how far the selector distrusts each column, from 0 to 1. A fit uses the first.
    distrust: tuple[Float64, ...] = ()
    constructed: tuple[ConstructedFeature, ...] | None = None  # None until a fold has searched
    unlabelled: TrainingSet | None = None  # those that a fold may learn from, once it has begun
    carried: tuple[str, ...] = ()  # what the task's own steps need besides the features
    cameras: dict[str, Camera] = field(default_factory=dict)  # of the features that become images

    @property
    def interval(self) -> float | None:
        return self.given.interval

    @property
    def input_features(self) -> tuple[str, ...]:
        """What its predictors take: its features, then the spectators that other steps need."""
        further = [*(self.decorrelate.variables if self.decorrelate else ()), *self.carried]
        return tuple(dict.fromkeys([*self.features, *further]))

    @property
    def deployable(self) -> bool:
        """Whether it can be saved as a model file."""
        return not isinstance(self.estimator, Foreign)

    @property
    def score_kind(self) -> ScoreKind:
        if self.calibrate:
            return "probability"
        return "rank" if self.decorrelate else self.estimator._score_kind

    def score_suffixes(self, of_task: list[str]) -> list[str]:
        """What follows its name in each column of its scores."""
        bounds = ["", "_low", "_high"] if self.interval else [""]
        return [suffix + bound for bound in bounds for suffix in of_task]

    def with_options(self, **options: Any) -> "Recipe":
        return replace(self, estimator=clone(self.estimator).set_params(**options))

    def in_fold(self, fold: int) -> "Recipe":
        return replace(self, distrust=self.distrust[fold : fold + 1])

    def seeded(self, seed: int) -> "Recipe":
        """With the run's seed, unless the user has chosen one."""
        takes = "random_state" in self.estimator.get_params(deep=False)
        return (
            self.with_options(random_state=seed % 2**32)
            if takes and not self._user_chose_seed
            else self
        )

    @property
    def _user_chose_seed(self) -> bool:
        return "random_state" in self.given.options or not isinstance(self.given.method, str)

    def as_keys(self) -> Options:
        """Its entry in an analysis file."""
        if isinstance(self.estimator, Foreign):
            return {"method": repr(self.estimator.estimator)}
        keys: Options = {
            "method": self.method,
            **self.given.model_dump(include={"features", "construct"}, exclude_none=True),
            "transform": list(self.transform),
            "select": self.selector and {**(self.given.select or {}), **_options(self.selector)},
            "tune": self.tune and self.tune.model_dump(),
            "decorrelate": self.decorrelate and self.decorrelate.as_keys(),
            "calibrate": self.calibrate,
            **dict.fromkeys(self.given.unlabelled_steps, True),
            **self.given.model_dump(include={"negative_weights", "interval"}, exclude_none=True),
        }
        tuned = self.tune.space or {} if self.tune else {}
        options = {k: v for k, v in _options(self.estimator).items() if k not in tuned}
        if (
            self._user_chose_seed
            and (seed := self.estimator.get_params().get("random_state")) is not None
        ):
            options["random_state"] = seed
        return keys | options | self.given.options


@dataclass(frozen=True)
class Blend:
    name: str
    members: tuple[str, ...]
    task_keys: Options = field(default_factory=dict)

    def as_keys(self) -> Options:
        return {"method": "blend", "of": list(self.members)}


@dataclass(frozen=True, kw_only=True)
class Optimal(Blend):
    """The method `optimal`, which builds on its members as a blend does."""

    features: tuple[str, ...]  # all that its predictors take
    network: Recipe

    def as_keys(self) -> Options:
        own = self.network.given.model_dump(include={"features"}, exclude_none=True)
        return {"method": "optimal", "of": list(self.members), **own}


def default_methods(
    task: Learning, features: tuple[str, ...], inputs: Inputs, optimal: bool = False
) -> tuple[dict[str, MethodSettings], list[str]]:
    """The methods of an analysis that names none, and a sentence on any that must stay out."""
    network = "deepsets" if inputs.collections else "cnn" if inputs.shapes else "mlp"
    if any(len(one.pairs) == len(SPACE_AND_TIME) for one in inputs.collections.values()):
        network = "transformer"
    names = [network if name == "mlp" else name for name in task.default_methods]
    if inputs.collections and network not in names:
        raise Error(f"No default method of the task {task.name} takes collections. Remove them.")
    if not features:
        require("torch", "An analysis of collections alone")
        names = [network]
    if optimal and any(name not in inputs.shapes for name in features):
        names.append("optimal")
    notes = []
    if network in names and not installed("torch"):
        names.remove(network)
        notes.append(
            f"The network ({network}) was left out, as PyTorch is not installed. It often beats "
            f"trees; to add it, run {install_command('torch')} in mvakit's source folder."
        )
    return {name: MethodSettings() for name in names}, notes


def plan_methods(
    task: Learning,
    methods: dict[str, MethodSettings],
    negative_weights: NegativeWeights,
    features: tuple[str, ...],
    parameters: tuple[str, ...],
    inputs: Inputs,
) -> tuple[list[Recipe], list[Blend]]:
    """`features` are those of the methods that list none. All take the `parameters` as well."""
    recipes, blends = [], {}
    for name, given in methods.items():
        with located(f"methods.{name}"):
            check_name(name, methods)
            given = given.model_copy(update={"method": name}) if given.method is None else given
            if isinstance(given.method, str) and given.method in ("blend", "optimal"):
                blends[name] = given
            else:
                recipe = _recipe(name, given, task, features, parameters, inputs)
                weights = recipe.given.negative_weights or negative_weights
                recipes.append(replace(recipe, negative_weights=weights, carried=task.carried))
    planned: list[Blend] = []
    for name, given in blends.items():
        with located(f"methods.{name}"):
            if given.method == "blend":
                planned.append(_blend(name, given, recipes))
            elif not task.measures_signal:
                raise Error(f"optimal does not do {task.name}. It is for a classification.")
            else:
                keys = MethodSettings(method="bdt", features=given.features)
                trees = _recipe(f"{name}_bdt", keys, task, features, parameters, inputs)
                trees = replace(trees, negative_weights=negative_weights)
                if not _members(given, recipes) and "of" not in given.options:
                    recipes.append(trees)
                planned.append(_optimal(name, given, recipes, trees, inputs))
    return recipes, planned


def check_name(name: str, methods: dict[str, MethodSettings]) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,63}", name) or name in SCORE_COLUMNS:
        raise Error(
            "A method's name is also that of a file and a column. Use up to 64 letters, digits "
            f"and _ . + -, and none of {listing(SCORE_COLUMNS)}."
        )
    if sum(other.lower() == name.lower() for other in methods) > 1:
        raise Error("Two methods have names that differ only in case. Rename one.")


def _recipe(
    name: str,
    given: MethodSettings,
    task: Learning,
    features: tuple[str, ...],
    parameters: tuple[str, ...],
    inputs: Inputs,
) -> Recipe:
    given, task_keys = task.split_method(given)
    method, estimator = make_estimator(given, task)
    transform = tuple(estimator._transform if given.transform is None else given.transform)
    check_transformations(transform)
    features = _features_of(given, estimator, features, parameters, inputs)
    keeps_shapes = (estimator._takes_arrays or estimator._takes_collections) and any(
        name in inputs.shapes for name in features
    )
    if keeps_shapes and (transform or given.select is not None):
        raise Error(
            "It takes its arrays whole and scales them itself, so remove transform and select."
        )
    tune = given.tune and given.tune.model_copy(update={"space": search_space(estimator, given)})
    if given.construct:
        check_construction(estimator, inputs.with_features(features), keeps_shapes)
    _check_unlabelled_keys(method, given, estimator, keeps_shapes)
    check_fixed_point(estimator, given, transform)
    return Recipe(
        name,
        method,
        estimator,
        features,
        transform,
        None if given.select is None else make_selector(given.select),
        tune,
        given.decorrelate,
        given.calibrate,
        given,
        task_keys,
    )


def _features_of(
    given: MethodSettings,
    estimator: Trainable,
    defaults: tuple[str, ...],
    parameters: tuple[str, ...],
    inputs: Inputs,
) -> tuple[str, ...]:
    """A method's own list may name collections. If it names none, it gets all that it can take."""
    listed = defaults if given.features is None else given.features
    named = [name for name in listed if name in inputs.collections]
    if named and not estimator._takes_collections:
        raise Error(
            f"It cannot take the collection {named[0]!r}. Use deepsets, transformer or rnn."
        )
    collections = inputs.collections if estimator._takes_collections and not named else ()
    if not listed and not collections:
        raise Error("It has no features, and cannot take collections. Give it some, or remove it.")
    return tuple(dict.fromkeys([*listed, *map(quote, parameters), *collections]))


def _options(learner: Any) -> Options:
    return {k: v for k, v in learner.get_params(deep=False).items() if k not in _SET_BY_THE_RUN}


def _blend(name: str, given: MethodSettings, recipes: list[Recipe]) -> Blend:
    if others := given.model_fields_set - {"method", "of"}:
        raise Error(f"A blend takes only `of: [methods]`, not {listing(sorted(others))}.")
    members = _members(given, recipes)
    if len(members) < 2:
        raise Error("A blend needs two or more other methods that give a probability or value.")
    return Blend(name, members)


def _members(given: MethodSettings, recipes: list[Recipe]) -> tuple[str, ...]:
    usable = [recipe for recipe in recipes if recipe.deployable and not recipe.decorrelate]
    candidates = [recipe.name for recipe in usable if recipe.score_kind in ("probability", "value")]
    members = given.options.get("of", candidates)
    members = members if isinstance(members, list) else [members]
    for member in members:
        check_choice("A member", member, candidates)
    return tuple(dict.fromkeys(map(str, members)))


def _optimal(
    name: str, given: MethodSettings, recipes: list[Recipe], trees: Recipe, inputs: Inputs
) -> Optimal:
    """Its network takes the features of `trees`, as far as they are single numbers."""
    if others := given.model_fields_set - {"method", "of", "features"}:
        raise Error(
            f"optimal takes only `of: [methods]` and `features`, not {listing(sorted(others))}. "
            "Give other keys to the methods that it builds on."
        )
    numbers = tuple(name for name in trees.features if name not in inputs.shapes)
    if not numbers:
        raise Error("It needs a feature that is one number an event.")
    network = ProcessNetwork()
    own = replace(trees, estimator=network, features=numbers, transform=network._transform)
    if not (members := _members(given, recipes)):
        raise Error("It needs another method that gives a probability. Name one under `of`.")
    learners = [own, *(recipe for recipe in recipes if recipe.name in members)]
    features = tuple(dict.fromkeys(name for one in learners for name in one.input_features))
    return Optimal(name, members, features=features, network=own)


def _check_unlabelled_keys(
    method: str, given: MethodSettings, estimator: Trainable, keeps_shapes: bool
) -> None:
    if given.pretrain:
        require("torch", "pretrain")
        if keeps_shapes or method in _NEED_FEW_FEATURES:
            raise Error(f"{method} cannot take the features that pretrain learns. Use mlp or bdt.")
    if given.self_training:
        if estimator._score_kind != "probability":
            raise Error(f"self_training needs class probabilities, and {method} gives none here.")
        if isinstance(estimator, Foreign) and not estimator._weight_keyword():
            raise Error(f"self_training weights its events, but {method} takes no weights.")
