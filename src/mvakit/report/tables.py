"""The cut flow and the fit's yields: for the page, and as CSV and LaTeX files in `tables/`."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from mvakit.records.cutflow import Cutflow
from mvakit.records.fit import Channel, FitRecord, Measured, Totals
from mvakit.records.run import RunRecord
from mvakit.report.parts import Table
from mvakit.report.wording import measured, number

_LATEX = {
    "\\": r"\textbackslash{}",
    **{
        sign: rf"\text{name}{{}}"
        for sign, name in zip(
            "~^<>|", ("asciitilde", "asciicircum", "less", "greater", "bar"), strict=True
        )
    },
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break these would be its argument
}
# A formula of the legend is passed on, if it can do no more than set symbols.
_FORMULA = re.compile(r"(\$(?:[\w\s^{}+\-=/(),.'|*]|\\[A-Za-z,;! ])*\$)")
_NOT_A_SYMBOL = re.compile(
    r"\^\^|\\(input|include|write|read|open|[egx]?def|let|cs|cat|immediate|special|direct|use|begin|end)"
)


_Cell = Measured | float | Literal["blind"] | None
_Row = tuple[str, Sequence[_Cell]]


class YieldTable(NamedTuple):
    """A cell without an error is a count of recorded events, and one that is None is unknown."""

    name: str  # of its files
    corner: str
    columns: list[str]
    rows: list[_Row]
    caption: str

    def shown(self) -> Table:
        rows = [[name, *map(_cell, cells)] for name, cells in self.rows]
        return Table([self.corner, *self.columns], rows, self.caption)

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        names = (f"{column}{part}" for column in self.columns for part in ("", " error"))
        writer.writerow([self.corner, *map(_as_text, names)])
        for name, cells in self.rows:
            pairs = (c.values() if isinstance(c, dict) else (c, None) for c in cells)
            writer.writerow([_as_text(name), *(value for pair in pairs for value in pair)])
        return text.getvalue()

    def as_latex(self, titles: dict[str, str]) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(cells) + r" \\"

        header = line([self.corner, *(_latex(column, titles) for column in self.columns)])
        rows = (line([_latex(n, titles), *map(_latex_cell, cells)]) for n, cells in self.rows)
        begin = rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}"
        lines = f"% {self.caption}", begin, r"\hline", header, r"\hline", *rows, r"\hline"
        return "\n".join([*lines, r"\end{tabular}", ""])


def _cell(cell: _Cell) -> str:
    if cell is None or cell == "blind":
        return cell or "–"
    if not isinstance(cell, dict):
        return number(cell, 9)
    # An empty histogram has a trace of a yield, for the sake of the datacard.
    return measured(
        cell["value"] if abs(cell["value"]) > 1e-6 * cell["error"] else 0, cell["error"]
    )


def _latex_cell(cell: _Cell) -> str:
    if cell is None or cell == "blind":
        return cell or "--"
    text = _cell(cell).replace(",", r"\,").replace("±", r"\pm").replace("–", "-")
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text) + "$"


def _as_text(name: str) -> str:
    """A spreadsheet would take some names for formulas."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _latex(name: str, titles: dict[str, str]) -> str:
    title = " ".join(titles.get(name, name).split())
    has_formulas = name in titles and not _NOT_A_SYMBOL.search(title)
    parts = _FORMULA.split(title) if has_formulas else [title]
    parts[::2] = ("".join(_LATEX.get(sign, sign) for sign in part) for part in parts[::2])
    return "".join(parts)


def yield_tables(fit: FitRecord, suffix: str = "") -> Iterator[YieldTable]:
    channels = list(fit["channels"].values())
    errors = "all uncertainties" if "before_fit" in channels[0] else "the size of the simulation"
    yield _yields(channels, "before_fit", suffix, f"before the fit, with errors from {errors}")
    if "after_fit" in channels[0]:
        blind = "" if "observed_limit" in fit else " to the control regions, and with mu = 1"
        yield _yields(channels, "after_fit", suffix, f"after the fit{blind}")


def _yields(
    channels: list[Channel], when: Literal["before_fit", "after_fit"], suffix: str, words: str
) -> YieldTable:
    totals = [channel.get(when) or _simulated_totals(channel) for channel in channels]
    samples = channels[0]["samples"]

    def of_processes(signal: bool) -> list[_Row]:
        names = (name for name, sample in samples.items() if sample["signal"] == signal)
        return [(name, [one["processes"][name] for one in totals]) for name in names]

    rows: list[_Row] = [*of_processes(False), ("Background", [one["background"] for one in totals])]
    rows += [*of_processes(True), ("Total", [one["total"] for one in totals])]
    counts = [_count(channel) for channel in channels]
    rows += [("Data", counts)] if any(count != "blind" for count in counts) else []
    columns = [channel["category"] or "Yield" for channel in channels]
    return YieldTable(f"yields_{when}{suffix}", "Process", columns, rows, f"The yields {words}.")


def _count(channel: Channel) -> _Cell:
    """Runs of format 1 have null in blinded bins."""
    data = channel["recorded"]
    return sum(data["yields"]) if data and None not in data["yields"] else "blind"


def _simulated_totals(channel: Channel) -> Totals:
    """For a fit that failed, or one of format 1."""
    samples = channel["samples"]

    def total(names: list[str]) -> Measured:
        error = sum(sum(samples[name]["variances"]) for name in names) ** 0.5
        return {"value": sum(sum(samples[name]["yields"]) for name in names), "error": error}

    return {
        "processes": {name: total([name]) for name in samples},
        "background": total([name for name, sample in samples.items() if not sample["signal"]]),
        "total": total(list(samples)),
    }


def cutflow_table(cutflow: Cutflow) -> YieldTable:
    steps = list(cutflow.values())
    rows: list[_Row] = [(n, [s["processes"][n] for s in steps]) for n in steps[0]["processes"]]
    rows.append(("Background", [step["background"] for step in steps]))
    if "data" in steps[0]:
        rows.append(("Data", ["blind" if s["data"] is None else s["data"] for s in steps]))
    caption = "The yields after each cut, with errors from the size of the samples."
    return YieldTable("cutflow", "Process", list(cutflow), rows, caption)


def write_tables(results: RunRecord, folder: Path) -> None:
    tables = list(yield_tables(results["fit"])) if "fit" in results else []
    for name, point in results.get("points", {}).items():
        tables += yield_tables(point["fit"], f"_{name}") if "fit" in point else ()
    tables += [cutflow_table(results["cutflow"])] if "cutflow" in results else []
    titles = results.get("plot_style", {}).get("legend", {})
    for table in tables:
        (folder / "tables").mkdir(exist_ok=True)
        for ending, text in ("csv", table.as_csv()), ("tex", table.as_latex(titles)):
            (folder / "tables" / f"{table.name}.{ending}").write_text(text, encoding="utf-8")
