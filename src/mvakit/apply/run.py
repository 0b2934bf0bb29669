"""Run `mvakit apply`: check all inputs, score each, and merge those that share an output."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mvakit.apply import jobs
from mvakit.apply.ahead import ScoredAhead
from mvakit.apply.chain import Chain
from mvakit.apply.counts import ScoringCounts
from mvakit.apply.forecasting import apply_forecast
from mvakit.apply.loading import load
from mvakit.apply.output import ScoreFile
from mvakit.apply.request import ApplyRequest, InputFile
from mvakit.apply.sample_definitions import model_with, options_with
from mvakit.apply.scorer import empty_column
from mvakit.errors import Error, listing
from mvakit.events import Damaged, format_of, open_as_stored, open_writer
from mvakit.interop.files import files_of_model
from mvakit.model.model import Model
from mvakit.runtime.executor import Executor, open_executor
from mvakit.runtime.outputs import marked, writing
from mvakit.runtime.progress import Progress
from mvakit.version import VERSION

_InputAndCheck = tuple[InputFile, jobs.CheckedInput]


def apply(
    request: ApplyRequest, threads: int | None, scheduler: Any, progress: Progress
) -> list[str]:
    """Score the files. Return messages on what was written, and on any unusual events."""
    inputs_by_output = request.inputs_by_output()
    paths = list(inputs_by_output)
    outputs = [
        ScoreFile(p, "", ScoreFile(p, "").check(request.force, request.resume)) for p in paths
    ]
    of_sample = request.sample_definitions
    models = {name: model_with(of_sample, model) for name, model in _load_models(request).items()}
    if any(model.inputs.history for model in models.values()):
        return apply_forecast(request, models, scheduler is not None)
    inputs = [item for items in inputs_by_output.values() for item in items]
    chain = Chain.of(models, options_with(of_sample, request.columns), _format(request, paths))
    with (
        open_executor(scheduler, threads) as executor,
        marked(paths[0]) if executor.client else nullcontext() as marker,
    ):
        if marker:
            executor.check_workers(marker.check)
        resumes = request.resume and any(
            o.stamp_at_start or o.work_folder.exists() for o in outputs
        )
        ahead = None if executor.client or resumes else ScoredAhead()
        run = _ScoringRun(request, jobs.Work(chain, marker, ahead), executor, progress)
        checks = run.check_inputs(inputs)
        if len(inputs) > len(outputs):
            checked = [(inputs[k], checks[k]) for k in sorted(checks)]
            counts_by_file = [run.score_and_merge(outputs[0], checked)]
        else:
            work = {replace(outputs[k], key=run.key(c)): (inputs[k], c) for k, c in checks.items()}
            written = run.score(work)
            counts_by_file = list(written.values())
            run.set_aside(set(paths) - {output.path for output in written})
    destination = str(request.output)
    if request.output not in inputs_by_output:
        destination = f"{len(counts_by_file):,} file(s) in {destination}"
    total = sum(counts_by_file, ScoringCounts())
    verb = "Generated" if chain.streams else "Scored"
    names = dict.fromkeys(name for k in sorted(checks) for name in checks[k].names)
    return [
        f"{verb} {total.events:,} events: {listing(names)} in {destination}.",
        *dict.fromkeys(note for k in sorted(checks) for note in checks[k].notes),
        *run.notes,
        *total.messages(models),
    ]


def _load_models(request: ApplyRequest) -> dict[str, Model]:
    """`--feature`, `--efficiency` and `--best-iteration` belong to the first model."""
    return {
        name: load(path)
        if number
        else load(
            path,
            features=request.features,
            efficiency=request.efficiency,
            best_iteration=request.best_iteration,
        )
        for number, (name, path) in enumerate(request.models.items())
    }


def _format(request: ApplyRequest, paths: list[Path]) -> str:
    """The format of the outputs, or an empty string for copies that keep their own."""
    if request.format or request.output in paths:
        return format_of(request.output, request.format)
    return ""


class _ScoringRun:
    def __init__(
        self, request: ApplyRequest, work: jobs.Work, executor: Executor, progress: Progress
    ) -> None:
        self.request, self.executor, self.progress = request, executor, progress
        self.shared_work = executor.share(work)
        self.notes: list[str] = []
        models = {name: model_digests(path) for name, path in request.models.items()}
        load_options = request.efficiency, request.best_iteration, request.sample_definitions
        self.settings_digest = jobs.digest(
            VERSION, models, load_options, request.features, request.columns
        )

    def key(self, *checks: jobs.CheckedInput) -> str:
        """A digest of the model, the options and these inputs, for `--resume` to compare."""
        return jobs.digest(self.settings_digest, *(checked.key for checked in checks))

    def check_inputs(self, inputs: list[InputFile]) -> dict[int, jobs.CheckedInput]:
        """Check every input. The result is by index, and leaves out skipped files."""
        found = {}
        for index, checked in self._run_jobs(jobs.check_input, [(item,) for item in inputs]):
            found[index] = checked
            if len(inputs) > 10:
                self.progress.step("Checking files", len(found), len(inputs))
        for layout, n_files in Counter(found[index].layout for index in sorted(found)).items():
            if layout:
                self.progress.say(layout if len(inputs) == 1 else f"{n_files} file(s): {layout}")
        return found

    def score(self, inputs: dict[ScoreFile, _InputAndCheck]) -> dict[ScoreFile, ScoringCounts]:
        """Write each output from its input, unless `--resume` finds it up to date."""
        resume = self.request.resume
        counts_by_file = {
            output: counts for output in inputs if resume and (counts := output.finished())
        }
        if counts_by_file:
            self.notes.append(
                f"{len(counts_by_file):,} of {len(inputs):,} input(s) were done already."
            )
        waiting = [output for output in inputs if output not in counts_by_file]
        sizes = [inputs[output][1].n_entries for output in waiting]
        total, done = 0 if None in sizes else sum(filter(None, sizes)), 0

        def advance(events: int) -> None:
            nonlocal done
            self.progress.step("Scoring", done := done + events, total)

        in_process = self.executor.client is None
        work = [(inputs[output][0], output, advance if in_process else None) for output in waiting]
        for index, counts in self._run_jobs(jobs.score, work, require_result=not counts_by_file):
            counts_by_file[waiting[index]] = counts
            advance(0 if in_process else counts.events)
        return {output: counts_by_file[output] for output in inputs if output in counts_by_file}

    def score_and_merge(self, output: ScoreFile, inputs: list[_InputAndCheck]) -> ScoringCounts:
        """Score each input into its own file, which is kept after a failure, then merge them."""
        layout = _common_columns(inputs)
        output = replace(output, key=self.key(*(checked for _, checked in inputs)))
        if self.request.resume and (counts := output.finished()):
            self.notes.append("It was up to date already.")
            return counts
        keys = [self.key(checked) for _, checked in inputs]
        parts = [ScoreFile(output.parts_folder / f"{key}.parquet", key) for key in keys]
        with output.building() as built:
            counts_by_file = self.score(dict(zip(parts, inputs, strict=True)))
            scored = [
                (part, checked)
                for part, (_, checked) in zip(parts, inputs, strict=True)
                if part in counts_by_file
            ]
            counts = sum((counts_by_file[part] for part, _ in scored), ScoringCounts())
            filled = [part.path for part, _ in scored if counts_by_file[part].events]
            self._merge(filled or [scored[0][0].path], built, layout, counts)
            key = self.key(*(checked for _, checked in scored))
            replace(output, key=key).publish(built, counts)
        return counts

    def set_aside(self, skipped: set[Path]) -> None:
        """The earlier output of a skipped input would pass for one of this command."""
        for path in filter(Path.exists, sorted(skipped)):
            names = (path.with_name(f".{path.name}.earlier-{k}") for k in count(1))
            with writing(path):
                aside = path.rename(next(name for name in names if not name.exists()))
            self.notes.append(f"The earlier {path}, whose input was skipped, is now {aside}.")

    def _merge(
        self, parts: list[Path], path: Path, layout: jobs.CheckedInput, counts: ScoringCounts
    ) -> None:
        names, done = layout.names, 0
        counters = jobs.unchanged_lists(layout.counters, counts)
        with open_writer(path, units=layout.units) as writer:
            if not counts.events:
                schema = open_as_stored(parts[0]).schema
                writer.write({name: empty_column(schema.get(name)) for name in names}, counters)
                return
            for part in parts:
                for table in open_as_stored(part).chunks(names):
                    writer.write({name: table.column(name) for name in names}, counters)
                    self.progress.step("Joining", done := done + len(table), counts.events)

    def _run_jobs(
        self, job: Callable[..., Any], work: list[tuple[Any, ...]], require_result: bool = True
    ) -> Iterator[tuple[int, Any]]:
        """Yield the index and result of each job as it finishes, except for skipped files.

        With `require_result`, it is an error if every file is damaged.
        """
        for index, result in self.executor.run(
            jobs.catch_damage, [(job, self.shared_work, *arguments) for arguments in work]
        ):
            if not isinstance(result, Damaged):
                require_result = False
                yield index, result
            elif self.request.skip_damaged:
                self.notes.append(f"Skipped: {result}")
            else:
                raise Error(f"{result} To go on without damaged files, pass --skip-damaged.")
        if require_result:
            raise Error(f"Every input is damaged. {self.notes[-1].removeprefix('Skipped: ')}")


def _common_columns(inputs: list[_InputAndCheck]) -> jobs.CheckedInput:
    """Check that the inputs of one output give the same columns, and return one of them."""
    filled = [(item, checked) for item, checked in inputs if checked.n_entries != 0] or inputs[:1]
    first_item, first = filled[0]
    for item, checked in filled:
        if different := sorted(set(first.names) ^ set(checked.names)):
            raise Error(
                f"Only one of {first_item.path} and {item.path} gives {listing(different)}, so "
                "they cannot share an output. Narrow --keep, or write a folder with --format."
            )
    return first


def model_digests(path: str | Path) -> list[str]:
    return [_file_digest(file) for file in files_of_model(path)]


def _file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
