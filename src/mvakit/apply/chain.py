"""The models and expressions of one `apply`, and the order in which they run on a file."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import has_magic

from mvakit.apply.drawing import Draw, draw_step
from mvakit.apply.groups import CombineRows, PassEventCuts
from mvakit.apply.request import ColumnOptions
from mvakit.apply.steps import Compute, PassCuts, Score, Select, Step
from mvakit.errors import Error, listing, suggest
from mvakit.events import Source
from mvakit.expressions import parse
from mvakit.model.grouping import SHAPES
from mvakit.model.model import Model

# A class may be called Z/gamma, but these formats forbid some characters in a column's name.
_FORBIDDEN_CHARACTERS = {"root": "/[]:", "h5": "/", "": "/"}  # a copy may be HDF5

# For each step, in the order of running, the steps that make the columns which it reads.
Schedule = dict[Step, dict[str, Step]]


@dataclass(frozen=True)
class Chain:
    steps: tuple[Step, ...]  # the selection, the models with their further columns, the expressions
    options: ColumnOptions
    format: str

    @classmethod
    def of(cls, models: Mapping[str, Model], options: ColumnOptions, format: str) -> "Chain":
        steps: list[Step] = [Select((), options.selection)] if options.selection else []
        for name, model in models.items():
            steps += _model_steps(name, model, options, format)
        steps += [Compute((name,), text) for name, text in options.computed.items()]
        return cls(tuple(steps), options, format)

    def __post_init__(self) -> None:
        check_unique(name for step in self.steps for name in step.outputs)
        used = dict.fromkeys(name for step in self.steps for name in step.reads)
        keep = self.options.keep
        for name, text in self.options.definitions.items():
            parse(text)
            if name not in used and not any(name == k or fnmatchcase(name, k) for k in keep):
                raise Error(
                    f"--define gives {name!r}, which is neither used by the model nor kept. "
                    + suggest(name, [*used, *keep])
                )

    def for_file(self, in_file: Callable[[str], bool], number: int) -> "Chain":
        """With generators that know the file, and with their conditions and ids in the output."""
        steps = [s.for_file(in_file, number) if isinstance(s, Draw) else s for s in self.steps]
        made = {name for step in steps for name in step.outputs}
        read = [n for step in steps if isinstance(step, Draw) for n in step.reads if n not in made]
        options = replace(self.options, keep=(*self.options.keep, *read))
        return Chain(tuple(steps), options, self.format) if read or self.streams else self

    @property
    def streams(self) -> list[int]:
        """What decides the draws of its generators, besides the options and the file."""
        return [step.stream for step in self.steps if isinstance(step, Draw)]

    def schedule(self, in_file: Callable[[str], bool]) -> tuple[Schedule, list[str]]:
        """Put each step after those that it needs. Also return a note on each that cannot run."""
        steps, notes = list(self.steps), []
        for step in filter(_is_optional, self.steps):
            made = {name for other in steps for name in other.outputs}
            absent = [name for name in step.reads if name not in made and not in_file(name)]
            if absent:
                steps.remove(step)
                notes.append(f"{listing(step.outputs)} is left out, for lack of {listing(absent)}.")
        makers = {name: step for step in steps for name in step.outputs}
        needs = {
            step: {
                name: maker
                for name in step.reads
                if (maker := makers.get(name)) not in (None, step)
                and not (in_file(name) and self._comes_later(maker, step, makers))
            }
            for step in steps
        }
        schedule: Schedule = {}
        for step in steps:
            _add_after_its_makers(step, needs, schedule)
        return schedule, notes

    def _comes_later(self, maker: Step, reader: Step, makers: dict[str, Step]) -> bool:
        """Whether `reader` gets the file's column, where `maker` makes one of the same name."""
        if isinstance(reader, Compute):
            return isinstance(maker, Compute) and self.steps.index(maker) > self.steps.index(reader)
        if not isinstance(reader, Score):
            return False
        if not isinstance(maker, Compute):
            return self.steps.index(maker) > self.steps.index(reader)
        first_model = next(step for step in self.steps if isinstance(step, Score))
        needed: list[Step] = [maker]
        for step in needed:
            needed += {makers[name] for name in step.reads if name in makers} - set(needed)
        return reader is first_model or reader in needed


def _add_after_its_makers(
    step: Step, needs: Schedule, schedule: Schedule, waiting: tuple[Step, ...] = ()
) -> None:
    if step in waiting:
        names = [name for other in waiting[waiting.index(step) :] for name in other.outputs]
        raise Error(f"{listing(names)}: each needs another of them to be computed first.")
    if step not in schedule:
        for maker in needs[step].values():
            _add_after_its_makers(maker, needs, schedule, (*waiting, step))
        schedule[step] = needs[step]


def check_unique(names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise Error(
            f"The output would have two columns called {listing(twice)}. "
            "Give the new column another name, with --name, --model or --compute."
        )


def _model_steps(name: str, model: Model, options: ColumnOptions, format: str) -> list[Step]:
    if not name.strip():
        raise Error("--name cannot be empty.")
    replacements = dict.fromkeys(map(ord, _FORBIDDEN_CHARACTERS.get(format, "")), "_")
    if model.inputs.history:
        raise Error(
            f"{name!r} is a forecast, which needs whole series. Use it alone, with `apply`."
        )
    if model.score_kind == "draw":
        step = draw_step(name, model, options)
        return [replace(step, outputs=tuple(n.translate(replacements) for n in step.outputs))]
    names = tuple(name + suffix.translate(replacements) for suffix in model.output_suffixes)
    score = Score(names, name, model, options.folds)
    passes = (f"{name}_passes",)
    if not model.grouping:
        return [score, PassCuts(passes, names[0], model, model.cuts)] if model.cuts else [score]
    if model.inputs.rows:
        raise Error(f"{name!r} has both `rows` and `group`, which apply cannot combine.")
    # The mean of the rows' bounds would not be a calibrated interval, so it is left out.
    intervals = [n for n in names if {f"{n}_low", f"{n}_high"} <= set(names)]
    bounds = {n + bound for n in intervals for bound in ("_low", "_high")}
    combined = tuple(n for n in names if n not in bounds)
    outputs = tuple(f"{name}_event{n.removeprefix(name)}" for n in combined)
    if shape := SHAPES.get(model.grouping.combination):
        outputs = outputs[: shape[1]]
    steps: list[Step] = [score, CombineRows(outputs, score, combined)]
    return [*steps, PassEventCuts(passes, score, names[:1], model.cuts)] if model.cuts else steps


def _is_optional(step: Step) -> bool:
    """Cuts may be in bins of a true energy, and new events may lack the id. Scores need neither."""
    return isinstance(step, PassCuts | PassEventCuts) or (
        isinstance(step, CombineRows) and step.rows.folds != "rule"
    )


def kept_columns(
    patterns: Iterable[str], source: Source, defined: Iterable[str], exists: Callable[[str], bool]
) -> list[str]:
    """Replace each pattern by its columns, unless a column has that very name."""
    readable = [
        name
        for name, column in source.schema.items()
        if not column.refusal and column.type != "row index"
    ]
    kept: list[str] = []
    for pattern in patterns:
        if not has_magic(pattern) or (source.schema and exists(pattern)):
            kept.append(pattern)
        elif found := [name for name in [*readable, *defined] if fnmatchcase(name, pattern)]:
            kept += found
        elif source.schema:
            advice = suggest(pattern, readable)
            raise Error(f"No column of {source.name} matches --keep {pattern!r}. {advice}")
    return list(dict.fromkeys(kept))
