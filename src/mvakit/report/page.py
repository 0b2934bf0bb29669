"""The report: one HTML file that needs no network, and each plot as a file and as a figure."""

import base64
import io
import pkgutil
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jinja2
from matplotlib.backend_bases import get_registered_canvas_class
from matplotlib.figure import Figure

from mvakit.errors import Error, suggest
from mvakit.records.run import RunRecord
from mvakit.report import drawing, sections, style
from mvakit.report.parts import Item, KeyPath, Plot, Watched, values_at
from mvakit.report.tables import write_tables
from mvakit.runtime import threads
from mvakit.runtime.garbage import collector_paused
from mvakit.runtime.processes import side_by_side
from mvakit.runtime.steps import Steps

# Without a date, the same results give the same files.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class _Picture(NamedTuple):
    """A plot that has been drawn."""

    name: str
    caption: str
    wide: bool
    svg: str  # in base 64
    files: dict[str, bytes]  # by their endings


_DrawnSections = list[tuple[str, list[Item | _Picture]]]
_DrawnModule = tuple[list[KeyPath], _DrawnSections]  # what it has read of the results, and made


class _Share(NamedTuple):
    """One process's part of a module's plots."""

    module: ModuleType
    number: int
    n_shares: int


def prepare() -> None:
    """Load the code of the sections and the plots' formats, which drawing otherwise does first."""
    _section_modules()
    _template()
    for file_format in ("pdf", "svg"):
        get_registered_canvas_class(file_format)


def write_report(results: RunRecord, folder: Path, steps: Steps | None = None) -> None:
    """Write `report.html`, `plots/` and `tables/` into a folder.

    A section that `steps` has kept is drawn again only if one of the values that it read differs.
    """
    steps, modules = steps or Steps(), _modules_for(results)
    keys = [steps.key("section", module.__name__) for module in modules]
    drawn: dict[int, _DrawnSections] = {}
    for k, kept in enumerate(map(steps.load, keys)):
        if kept and kept[1] == steps.key(values_at(results, kept[0])):
            drawn[k] = kept[2]
    waiting = [k for k in range(len(modules)) if k not in drawn]
    new = _draw_side_by_side(results, [modules[k] for k in waiting])
    for k, (read, found) in zip(waiting, new, strict=True):
        drawn[k] = found
        steps.save(keys[k], (read, steps.key(values_at(results, read)), found))
    names, page_sections = set[str](), []
    (folder / "plots").mkdir(exist_ok=True)
    for title, items in (section for k in sorted(drawn) for section in drawn[k]):
        for place, item in enumerate(items):
            if isinstance(item, _Picture):
                items[place] = item = item._replace(name=_unused_name(item.name, names))
                for ending, content in item.files.items():
                    (folder / "plots" / f"{item.name}.{ending}").write_bytes(content)
        page_sections.append({"title": title, "parts": items})
    write_tables(results, folder)
    page = _template().render(results=results, sections=page_sections)
    (folder / "report.html").write_text(page, encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["kind"] = lambda item: type(item).__name__
    return pages.get_template("page.html.jinja")


def plot_names(results: RunRecord) -> list[str]:
    with style.using(results.get("plot_style", {})):
        return [plot.name for plot in _plots(results)]


def draw_plot(results: RunRecord, name: str) -> Figure:
    others = []
    with style.using(results.get("plot_style", {})):
        for plot in _plots(results):
            if plot.name == name:
                drawing.finish(plot.figure)
                return plot.figure
            others.append(plot.name)
    raise Error(f"This run has no plot {name!r}. {suggest(str(name), others)}")


def _plots(results: RunRecord) -> Iterator[Plot]:
    """In the order of the page, and named as their files are."""
    names = set[str]()
    for module in _modules_for(results):
        for item in (item for section in module.sections(results) for item in section.items):
            if isinstance(item, Plot):
                yield replace(item, name=_unused_name(item.name, names))


def _modules_for(results: RunRecord) -> list[ModuleType]:
    """Most sections are about the methods. The others say so."""
    modules = _section_modules()
    return [one for one in modules if results["methods"] or hasattr(one, "WITHOUT_METHODS")]


def _section_modules() -> list[ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    modules = [import_module(f"{sections.__name__}.{name}") for name in names]
    return sorted(modules, key=lambda module: module.ORDER)


def _unused_name(wanted: str, taken: set[str]) -> str:
    """A name that suits a file. It is added to those `taken`."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted)[:80].strip("_")
    candidates = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
    name = next(name for name in candidates if name.lower() not in taken)
    taken.add(name.lower())  # some file systems ignore case
    return name


def _draw_side_by_side(results: RunRecord, modules: list[ModuleType]) -> list[_DrawnModule]:
    """A module with `MANY_PLOTS` leaves its figures for later, and all processes share them."""
    n_processes = threads.count()
    jobs = [
        _Share(module, number, n_shares)
        for module in sorted(modules, key=lambda module: not hasattr(module, "MANY_PLOTS"))
        for n_shares in [n_processes if hasattr(module, "MANY_PLOTS") else 1]
        for number in range(n_shares)
    ]
    done = dict(side_by_side(partial(_draw, results), jobs, n_processes))
    found: dict[ModuleType, _DrawnModule] = {}
    for place, job in enumerate(jobs):
        read, drawn = found.setdefault(job.module, done[place])
        read += [path for path in done[place][0] if path not in read]
        for (_, items), (_, others) in zip(drawn, done[place][1], strict=True):
            items[:] = [item or other for item, other in zip(items, others, strict=True)]
    return [found[module] for module in modules]


def _draw(results: RunRecord, share: _Share) -> _DrawnModule:
    """The plots of other shares are left empty."""
    watched: Any = Watched(results)
    numbers = count()

    def finished(item: Item) -> Item | _Picture:
        if not isinstance(item, Plot):
            return item
        return _drawn(item) if next(numbers) % share.n_shares == share.number else ""

    with style.using(watched.get("plot_style", {})), collector_paused():
        found = [(s.title, list(map(finished, s.items))) for s in share.module.sections(watched)]
    return list(watched.read), found


def _drawn(plot: Plot) -> _Picture:
    drawing.finish(plot.figure, is_final=True)
    svg = _rendered(plot.figure, "svg")
    files = {
        kind: svg if kind == "svg" else _rendered(plot.figure, kind)
        for kind in style.current().get("formats", ["pdf"])
    }
    wide = plot.figure.get_figwidth() > 1.3 * drawing.WIDTH
    return _Picture(plot.name, plot.caption, wide, base64.b64encode(svg).decode(), files)


def _rendered(figure: Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, metadata=_METADATA.get(kind), dpi=150)
    return picture.getvalue()
