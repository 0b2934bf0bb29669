"""What `mvakit.train` returns."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mvakit.model.model import Model
from mvakit.report.summary import method_table


class Results(Mapping[str, Any]):
    """The contents of `results.json` as a mapping, and the rest of a run as attributes."""

    def __init__(
        self,
        figures: dict[str, Any],
        models: dict[str, Model],
        scores: pa.Table,
        folder: Path | None,
    ) -> None:
        self._figures, self._scores = figures, scores
        self.best: str | None = figures["best"]
        self.methods: dict[str, dict[str, Any]] = figures["methods"]
        self.verdict: list[str] = figures["verdict"]
        self.warnings: list[dict[str, str]] = figures["warnings"]
        self.models = models
        self.report = folder and folder / "report.html"

    @property
    def scores(self) -> Any:
        """The contents of `scores.parquet`, as a DataFrame."""
        return self._scores.to_pandas()

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of the table that compares the methods."""
        return method_table(self._figures)

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        return "\n".join([*self.verdict, *(f"{w['code']}: {w['message']}" for w in self.warnings)])


def plain(value: Any) -> Any:
    """As JSON holds it: lists for arrays and tuples, and null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else type(value).__name__
