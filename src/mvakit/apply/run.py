"""Scoring files from start to end: check them all, score each, and join those of one output."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mvakit.apply import jobs
from mvakit.apply.loading import load
from mvakit.apply.output import Output
from mvakit.apply.request import Input, Request
from mvakit.apply.scorer import Scorer
from mvakit.apply.tally import Tally
from mvakit.errors import Error, listing
from mvakit.events import Damaged, format_of, open_events, open_writer
from mvakit.executor import Executor, open_executor
from mvakit.progress import Progress
from mvakit.version import VERSION

Piece = tuple[Input, jobs.Survey]


def apply(request: Request, threads: int | None, scheduler: Any, progress: Progress) -> list[str]:
    """Returns sentences on what was written, and on anything odd about the events."""
    plan = request.plan()
    for path in plan:
        Output(path, "").check(request.force, request.resume)
    model = load(request.model, efficiency=request.efficiency)
    format = format_of(request.output, request.format)
    options = request.name, request.keep, request.defined, request.use_event_id
    scorer = Scorer(model, *options, format)
    with open_executor(scheduler, threads) as executor:
        run = _Run(request, scorer, executor, progress)
        inputs = [item for items in plan.values() for item in items]
        surveys = run.survey(inputs)
        if len(inputs) > len(plan):
            tallies = [
                run.joined(request.output, [(inputs[k], surveys[k]) for k in sorted(surveys)])
            ]
        else:
            paths = list(plan)
            pieces = {Output(paths[k], run.key(s)): (inputs[k], s) for k, s in surveys.items()}
            tallies = list(run.score(pieces).values())
    files = f"{len(tallies):,} file(s) in " if request.output not in plan else ""
    total = sum(tallies, Tally())
    return [
        f"Scored {total.events:,} events: {listing(scorer.written)} in {files}{request.output}.",
        *run.notes,
        *total.sentences(),
    ]


class _Run:
    def __init__(
        self, request: Request, scorer: Scorer, executor: Executor, progress: Progress
    ) -> None:
        self.request, self.executor, self.progress = request, executor, progress
        self.scorer, self.shared = scorer, executor.share(scorer)
        self.notes: list[str] = []
        with open(request.model, "rb") as file:
            model = hashlib.file_digest(file, "sha256").hexdigest()
        options = request.name, request.keep, request.defined, request.use_event_id
        self.recipe = jobs.digest(VERSION, model, request.efficiency, options)

    def key(self, *surveys: jobs.Survey) -> str:
        return jobs.digest(self.recipe, *(survey.key for survey in surveys))

    def survey(self, inputs: list[Input]) -> dict[int, jobs.Survey]:
        found = {}
        for index, survey in self._each(jobs.survey, [(item,) for item in inputs]):
            found[index] = survey
            if len(inputs) > 10:
                self.progress.step("Checking files", len(found), len(inputs))
        for layout, count in Counter(found[index].layout for index in sorted(found)).items():
            if layout:
                self.progress.say(layout if len(inputs) == 1 else f"{count} file(s): {layout}")
        return found

    def score(self, pieces: dict[Output, Piece]) -> dict[Output, Tally]:
        resume = self.request.resume
        tallies = {output: t for output in pieces if resume and (t := output.finished())}
        if tallies:
            self.notes.append(f"{len(tallies):,} of {len(pieces):,} input(s) were done already.")
        waiting = [output for output in pieces if output not in tallies]
        counts = [pieces[output][1].n_entries for output in waiting]
        total, done = 0 if None in counts else sum(filter(None, counts)), 0

        def advance(events: int) -> None:
            nonlocal done
            self.progress.step("Scoring", done := done + events, total)

        here = self.executor.client is None
        work = [(pieces[output][0], output, advance if here else None) for output in waiting]
        for index, tally in self._each(jobs.score, work, needed=not tallies):
            tallies[waiting[index]] = tally
            advance(0 if here else tally.events)
        return {output: tallies[output] for output in pieces if output in tallies}

    def joined(self, path: Path, pieces: list[Piece]) -> Tally:
        """Score each input into a part, which outlasts a failure, and then join the parts."""
        output = Output(path, self.key(*(survey for _, survey in pieces)))
        if self.request.resume and (tally := output.finished()):
            self.notes.append("It was up to date already.")
            return tally
        keys = [self.key(survey) for _, survey in pieces]
        parts = [Output(output.parts / f"{key}.parquet", key) for key in keys]
        with output.building() as built:
            tallies = self.score(dict(zip(parts, pieces, strict=True)))
            scored = [(p, s) for p, (_, s) in zip(parts, pieces, strict=True) if p in tallies]
            tally = sum((tallies[part] for part, _ in scored), Tally())
            self._join([part.path for part, _ in scored], built, tally.events)
            Output(path, self.key(*(survey for _, survey in scored))).publish(built, tally)
        return tally

    def _join(self, parts: list[Path], path: Path, total: int) -> None:
        names, done = self.scorer.written, 0
        with open_writer(path) as writer:
            if not total:
                writer.write(self.scorer.no_events(open_events(parts[0])))
            for part in parts:
                for table in open_events(part).chunks(names):
                    writer.write({name: table.column(name) for name in names})
                    self.progress.step("Joining", done := done + len(table), total)

    def _each(
        self, job: Callable[..., Any], work: list[tuple[Any, ...]], needed: bool = True
    ) -> Iterator[tuple[int, Any]]:
        """Results as they come, less those of damaged files. With `needed`, there must be one."""
        for index, result in self.executor.run(
            jobs.sparing, [(job, self.shared, *w) for w in work]
        ):
            if not isinstance(result, Damaged):
                needed = False
                yield index, result
            elif self.request.skip_damaged:
                self.notes.append(f"Skipped: {result}")
            else:
                raise Error(f"{result} To go on without damaged files, pass --skip-damaged.")
        if needed:
            raise Error(f"Every input is damaged. {self.notes[-1].removeprefix('Skipped: ')}")
