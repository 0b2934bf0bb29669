"""A forecast beside what one would guess without it."""

from typing import TypedDict

from mvakit.records.common import Numbers


class ForecastMetrics(TypedDict, total=False):
    """Beside `rmse`."""

    skill: float  # 1 − its RMSE over that of persistence
    skill_error: float
    has_skill: bool  # whether that is significant


class ForecastCurve(TypedDict, total=False):
    """The leading method's latest forecasts of the longest series."""

    time: Numbers
    observed: Numbers
    forecast: Numbers
    persistence: Numbers
    low: Numbers  # with an interval
    high: Numbers


class ForecastBlock(TypedDict):
    start: float
    end: float
    rmse: dict[str, float]  # by method
    persistence_rmse: float


class ForecastRecord(TypedDict):
    time: str  # the expression
    has_dates: bool  # whether its values are seconds since 1970, read from dates
    step: float
    horizon: int
    history: int
    persistence_rmse: float  # of repeating the last value
    persistence_rmse_error: float
    mean_rmse: float  # of the mean of the last `history` values
    mean_rmse_error: float
    blocks: list[ForecastBlock]
    curve: ForecastCurve
