"""The `cut:` key of an analysis file."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.values import ColumnExpression, Finite, Positive, Texts
from mvakit.analysis.data.columns import Columns, spectators
from mvakit.analysis.task import Component
from mvakit.errors import Error
from mvakit.stats.cut import Merit, MeritName

MOST_BINS = 100
_REGION_KEYS = ("on_region", "off_region", "theta2", "theta2_off")


class CutSettings(Component):
    merit: Literal[MeritName, "none"] = "asimov"
    """What the cut maximises. `cut: NAME` is short for this key, and `cut: false` for `none`."""
    background_uncertainty: Finite = 0.0
    """The background's relative uncertainty."""
    sigmas: Finite | None = None
    """The significance that `punzi` aims at."""
    alpha: Finite | None = None
    """The exposure of the on region over that of the off regions."""
    efficiency: Finite | None = None
    """The signal efficiency to keep."""
    purity: Finite | None = None
    """The purity to reach."""
    min_background: Annotated[Finite, Field(ge=0)] = 10.0
    """The effective background events that must pass."""
    on_region: str | None = None
    """The `EXPR` of the [on region](../tasks/on-off.md)."""
    off_region: str | None = None
    """That of the off region."""
    theta2: ColumnExpression = None
    """In place of those, the `EXPR` of the squared angle to the source."""
    theta2_off: Texts | None = None
    """The same for each off position."""
    theta2_cut: Positive | None = None
    """A fixed cut on those angles. By default it is chosen too."""
    spectator: str | None = None
    """An `EXPR` in whose bins the cut is chosen again."""
    edges: Annotated[list[Finite], Field(min_length=2, max_length=MOST_BINS + 1)] | None = None
    """Those bins."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, keys: Any) -> Any:
        """`cut: punzi` stands for `cut: {merit: punzi}`, and regions imply the merit on_off."""
        if keys is None or isinstance(keys, bool):
            return {"merit": "none"} if keys is False else {}
        if isinstance(keys, dict) and any(keys.get(key) for key in _REGION_KEYS):
            return {"merit": "on_off"} | keys
        return {"merit": keys} if isinstance(keys, str) else keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = tuple(key for key in _REGION_KEYS if getattr(self, key))
        if given not in ([_REGION_KEYS[:2], _REGION_KEYS[2:]] if self.observed else [()]):
            raise ValueError(
                "merit: on_off, on_region: EXPR and off_region: EXPR go together, or else "
                "merit: on_off, theta2: EXPR and theta2_off: [EXPR, ...]"
            )
        if len(set(self.regions)) < len(self.regions):
            raise ValueError("Two of the on and off regions have the same expression")
        if self.theta2_cut and not self.theta2:
            raise ValueError("theta2_cut needs theta2: EXPR and theta2_off: [EXPR, ...]")
        if self.theta2_off and self.alpha is None:
            self.alpha = 1 / len(self.theta2_off)
        if self.spectator and not self.wanted:
            raise ValueError("Without a cut, there is none to choose in bins of the spectator")
        self.figure_of_merit()
        if self.edges and not self.spectator:
            raise ValueError("edges need the spectator that they divide: add spectator: EXPR")
        if self.edges and not all(low < high for low, high in pairwise(self.edges)):
            raise ValueError(f"edges must rise, but they are {self.edges}")
        return self

    def figure_of_merit(self) -> Merit:
        options = self.background_uncertainty, self.sigmas, self.alpha, self.efficiency, self.purity
        return Merit("asimov" if self.merit == "none" else self.merit, *options)

    @property
    def wanted(self) -> bool:
        return self.merit != "none"

    @property
    def observed(self) -> bool:
        """Whether the cut is chosen on recorded events in on and off regions."""
        return self.merit == "on_off"

    @property
    def exposure_ratio(self) -> float:
        assert self.alpha is not None
        return self.alpha

    @property
    def positions(self) -> list[str]:
        """The expressions of θ²: to the source, then to each off position."""
        return [self.theta2, *(self.theta2_off or ())] if self.theta2 else []

    @property
    def regions(self) -> list[str]:
        return [text for text in (self.on_region, self.off_region) if text] or self.positions

    def columns(self, sample: SampleSettings) -> Columns:
        regions = [self.on_region, self.off_region, *(self.positions if sample.data else [])]
        return spectators(self.spectator) | spectators(*regions, shown=False)

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if self.observed and (events.blind is True or not any(s.data for s in events.samples)):
            raise Error(
                "The cut's merit on_off counts recorded events at every score. It needs a sample "
                "with data: true, and blind: false or blind: EXPR."
            )
