"""The `studies:` key of an analysis file."""

from typing import Annotated, Any

from pydantic import Field

from mvakit.analysis.config.values import Settings, Texts, short_for
from mvakit.analysis.task import Component, PlannedAnalysis
from mvakit.analysis.training.recipes import Recipe
from mvakit.errors import Error, check_choice, located

_COMPLEXITIES: dict[str, list[Any]] = {
    "max_depth": [1, 2, 3, 4, 6, 8, 12],
    "scale": [-4, -3, -2, -1, 0, 1],
    "hidden_layer_sizes": [[4], [16], [64], [64, 64], [128, 128, 128]],
    "n_neighbors": [100, 50, 20, 10, 5, 2],
    "alpha": [1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5],
}
_RETRAINING_STUDIES = ("learning_curve", "complexity", "shuffled_labels", "what_to_simulate")


class ComplexitySettings(Settings):
    option: str | None = None
    """The option to vary. The default is the method's depth, width or penalty, and `scale` for
    `cnn`."""
    values: list[Any] | None = None
    """The values to try."""

    def for_method(self, recipe: Recipe) -> tuple[str, list[Any]]:
        """The option and its values, with the defaults filled in."""
        known = recipe.estimator.get_params()
        option = self.option or next((key for key in _COMPLEXITIES if key in known), "")
        if option:
            check_choice("complexity", option, known)
        if not option or not (values := self.values or _COMPLEXITIES.get(option)):
            raise Error(f"For {recipe.name!r}, give complexity: {{option: NAME, values: [...]}}.")
        for value in values:
            recipe.with_options(**{option: value}).estimator._check_options()
        return option, values


class StudySettings(Component):
    """These train again, on the first fold unless said."""

    method: str | None = None
    """The method to study. The default is the first."""
    learning_curve: bool = False
    """The AUC or RMSE on 1/16 to all of the events, extrapolated as a power law: would more
    simulation help?"""
    complexity: Annotated[ComplexitySettings | None, short_for("option")] = None
    """`true` gives the training and held-out AUC or RMSE against the method's complexity."""
    shuffled_labels: bool = False
    """Five trainings on shuffled labels, which must do no better than chance."""
    what_to_simulate: bool = False
    """The gain from [more events of each class and sample](../concepts/what-to-simulate.md), on all
    folds."""
    boundary: Annotated[Texts, Field(min_length=2, max_length=2)] | None = None
    """Two features, in whose plane the score is drawn, averaged over the others."""

    def studied(self, recipes: list[Recipe]) -> Recipe:
        return next(recipe for recipe in recipes if self.method in (None, recipe.name))

    def check_planned(self, planned: PlannedAnalysis) -> None:
        with located("studies"):
            if not planned.recipes:
                if self != StudySettings():
                    raise Error("They train a method again, but this analysis trains none.")
                return
            if self.method:
                check_choice("method", self.method, [recipe.name for recipe in planned.recipes])
            recipe, events = self.studied(planned.recipes), planned.events
            for study in (study for study in _RETRAINING_STUDIES if getattr(self, study)):
                for key in recipe.given.unlabelled_steps:
                    raise Error(f"The study {study} cannot train with {key}. Name another method.")
            if self.complexity:
                self.complexity.for_method(recipe)
            for name in self.boundary or ():
                check_choice("boundary", name, recipe.features)
                if name in events.inputs.shapes or len(events.classes) > 2:
                    raise Error("boundary takes two scalar features, and at most two classes.")
