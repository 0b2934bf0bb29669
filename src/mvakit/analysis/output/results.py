"""What `mvakit.train` and `mvakit.open_run` return."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from mvakit.errors import Error
from mvakit.model.model import Model
from mvakit.model.reading import read_model
from mvakit.records.method import MethodRecord
from mvakit.records.run import FORMAT, RunRecord, WarningRecord
from mvakit.report.summary import method_table, summary_html

_REQUIRED_KEYS = {"format", "best", "leading", "methods", "verdict", "warnings", "classes"}
if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(Mapping[str, Any]):
    """The contents of `results.json` as a mapping, and the rest of a run as attributes.

    Attributes
    ----------
    best : str or None
        The best method that has a model file.
    methods : dict
        The results of each method, such as its `auc`.
    verdict : list of str
        The sentences at the top of the report.
    warnings : list of dict
        Each has a `code` and a `message`.
    models : dict of str to Model
        The trained model of each method.
    report : Path or None
        The report, if the run was written to a folder.
    """

    def __init__(
        self,
        record: RunRecord,
        models: dict[str, Model],
        scores: pa.Table,
        folder: Path | None,
    ) -> None:
        self._record, self._scores = record, scores
        self.best: str | None = record["best"]
        self.methods: dict[str, MethodRecord] = record["methods"]
        self.verdict: list[str] = record["verdict"]
        self.warnings: list[WarningRecord] = record["warnings"]
        self.models = models
        self.report = folder and folder / "report.html"

    @property
    def scores(self) -> Any:
        """The contents of `scores.parquet`, as a DataFrame."""
        return self._scores.to_pandas()

    @cached_property
    def plots(self) -> list[str]:
        """The names of the report's plots, which are also those of their files."""
        from mvakit.report.page import plot_names  # matplotlib is slow to import

        return plot_names(self._record)

    def plot(self, name: str) -> "Figure":
        """Draw one of `plots` as a new matplotlib figure."""
        from mvakit.report.page import draw_plot

        return draw_plot(self._record, name)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of the table that compares the methods."""
        return method_table(self._record)

    def __getitem__(self, key: str) -> Any:
        return cast(Mapping[str, Any], self._record)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._record)

    def __len__(self) -> int:
        return len(self._record)

    def _repr_html_(self) -> str:
        return summary_html(self._record)

    def __repr__(self) -> str:
        return "\n".join([*self.verdict, *(f"{w['code']}: {w['message']}" for w in self.warnings)])


def open_run(folder: str | os.PathLike[str]) -> Results:
    """Open a run folder, of this or any earlier version.

    Parameters
    ----------
    folder : path
        The `output` of `mvakit train`.

    Returns
    -------
    Results
        The same as `train` returned: the results, the models, the scores and the plots.
    """
    if not isinstance(folder, str | os.PathLike):
        raise Error(f"A run is the path of its folder, not a {type(folder).__name__}.")
    path = Path(folder).expanduser()
    record = read_record(path)
    deployable = [name for name, method in record["methods"].items() if method["deployable"]]
    models = {name: read_model(path / "models" / f"{name}.mva") for name in deployable}
    try:
        with (path / "scores.parquet").open("rb") as file:
            scores = pq.read_table(file)
    except (OSError, pa.ArrowException) as error:
        raise Error(f"Cannot read {path / 'scores.parquet'}: {error}") from None
    return Results(record, models, scores, path)


def read_record(folder: Path) -> RunRecord:
    path = folder / "results.json"
    if not path.is_file():
        cause = "it has no results.json" if folder.is_dir() else "there is no such folder"
        raise Error(f"{folder} is not a finished run: {cause}.")
    try:
        record: RunRecord = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"Cannot read {path}: {error}") from None
    version = record.get("format") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise Error(f"{path} has format {version}, which needs a later version of mvakit.")
    if version is None or _REQUIRED_KEYS - record.keys():
        raise Error(f"{path} does not hold the results of an mvakit run.")
    return record
