"""The `cut:` key of an analysis file."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.values import ColumnExpression, Finite, Positive, Settings, Texts
from mvakit.analysis.cut.telescope import SensitivityKeys, Telescope
from mvakit.analysis.data.columns import Columns, spectator, spectators
from mvakit.analysis.data.groups import grouped
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.thrown import is_ctapipes_energy
from mvakit.analysis.task import Component, PlannedAnalysis
from mvakit.errors import Error, listing
from mvakit.extras import require
from mvakit.stats.cut import Merit, MeritName

MOST_BINS = 100
_ALPHA = 0.2  # of a sensitivity: five off regions
_REGION_KEYS = ("on_region", "off_region", "theta2", "theta2_off")


class _CommonKeys(Settings):
    merit: Literal[MeritName, "sensitivity", "none"] = "asimov"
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
    """Those bins, or for a sensitivity those of `energy`."""


class CutSettings(SensitivityKeys, _CommonKeys, Component):
    _telescope: Telescope | None = PrivateAttr(None)
    _is_steady: bool = PrivateAttr(False)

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
        if self.edges and not all(low < high for low, high in pairwise(self.edges)):
            raise ValueError(f"edges must rise, but they are {self.edges}")
        if self.merit == "sensitivity":
            return self._for_sensitivity()
        if stray := [key for key in SensitivityKeys.model_fields if getattr(self, key)]:
            raise ValueError(f"{stray[0]} serves only with merit: sensitivity")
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
        return self

    def _for_sensitivity(self) -> Self:
        needed = "energy", "true_energy", "theta2", "offset"
        if absent := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"The merit sensitivity needs {listing(absent)}")
        own = {*SensitivityKeys.model_fields, "merit", "theta2", "edges", "alpha", "min_background"}
        if stray := [key for key, value in self if value and key not in own]:
            raise ValueError(f"{stray[0]} has no effect with the merit sensitivity. Remove it")
        self.alpha = _ALPHA if self.alpha is None else self.alpha
        self.figure_of_merit()
        return self

    def figure_of_merit(self) -> Merit:
        options = self.background_uncertainty, self.sigmas, self.alpha, self.efficiency, self.purity
        if self.merit == "sensitivity":
            return Merit("li_ma", *options)
        return Merit("asimov" if self.merit == "none" else self.merit, *options)

    def precede_fit(self) -> None:
        """The events past the cut will be fitted, so its choice must not bias their background."""
        self._is_steady = True

    @property
    def is_steady(self) -> bool:
        return self._is_steady

    @property
    def telescope(self) -> Telescope:
        assert self._telescope
        return self._telescope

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
        if self.merit == "sensitivity" and sample.is_simulated:
            angles = self.theta2, self.offset, self.true_offset
            # The estimated energy is fit to learn from, but nothing else of these.
            estimate = replace(spectator(str(self.energy), shown=False), may_be_feature=True)
            return {estimate: estimate.name} | spectators(self.true_energy, *angles, shown=False)
        if self.merit == "sensitivity":
            return {}
        regions = [self.on_region, self.off_region, *(self.positions if sample.data else [])]
        return spectators(self.spectator) | spectators(*regions, shown=False)

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if self.observed and (events.blind is True or not any(s.data for s in events.samples)):
            raise Error(
                "The cut's merit on_off counts recorded events at every score. It needs a sample "
                "with data: true, and blind: false or blind: EXPR."
            )
        if self.merit == "sensitivity":
            require("astropy", "The merit sensitivity")
            for key in ("systematics", "parameters", "rows"):
                if getattr(events, key):
                    raise Error(f"The merit sensitivity cannot be combined with {key!r}.")

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        if self.merit == "sensitivity":
            described = (events.named_columns.get(str(t)) for t in (self.true_energy, self.energy))
            units = {column.unit for column in described if column and column.unit}
            if len(units) > 1:
                raise Error(
                    f"cut: energy and true_energy need one unit, but have {listing(sorted(units))}."
                )
            is_known = is_ctapipes_energy(str(self.true_energy)) and not any(
                s.keys.generated for s in samples
            )
            unit = next(iter(units), "TeV" if is_known else None)
            keys = SensitivityKeys(
                **{key: getattr(self, key) for key in SensitivityKeys.model_fields}
            )
            self._telescope = Telescope.of(keys, samples, unit)

    def check_planned(self, planned: PlannedAnalysis) -> None:
        if self._telescope:
            self._telescope.check_events(grouped(planned.events), self.edges)
