"""The keys of a method of unfolding. All its other keys go to its regressor."""

from typing import Annotated, Any

from pydantic import Field

from mvakit.analysis.config.values import Positive, Settings


class UnfoldingMethod(Settings):
    method: str
    regressor: Any = "bdt"  # a name or, from Python, an estimator


class TikhonovSettings(UnfoldingMethod):
    strength: Annotated[Positive, Field(le=1e9)] | None = None


class IbuSettings(UnfoldingMethod):
    iterations: Annotated[int, Field(ge=1, le=10_000)] | None = None


class DseaSettings(IbuSettings):
    classifier: str = "bdt"


UNFOLDING_METHODS: dict[str, type[UnfoldingMethod]] = {
    "tikhonov": TikhonovSettings,
    "ibu": IbuSettings,
    "dsea": DseaSettings,
}
