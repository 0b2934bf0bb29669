"""Reading samples: one pass over each file, in the process or on Dask's workers."""

from dataclasses import replace

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.blinding import BlindedSource
from mvakit.analysis.data.file_parts import BYTES_BESIDE_FEATURES, FilePart, ReadJob, read_part
from mvakit.analysis.data.joining import ReadSample
from mvakit.analysis.data.sources import OpenFile, OpenSample, skip_or_raise
from mvakit.analysis.data.store import EventStore
from mvakit.analysis.data.yields import SampleParts, normalisation
from mvakit.analysis.findings import Findings, Workplace
from mvakit.errors import Error, located
from mvakit.events import Damaged
from mvakit.records.inputs import FileRecord
from mvakit.runtime.steps import Steps


def read_samples(
    jobs: dict[OpenSample, ReadJob],
    settings: EventSettings,
    store: EventStore,
    work: Workplace,
    findings: Findings,
) -> dict[OpenSample, ReadSample]:
    read = {}
    for sample, parts in _read_parts(jobs, settings.skip_damaged, store, work, findings).items():
        with located(f"Sample {sample.name!r}"):
            if not (sample.origin or (sample.keys.data and settings.blind is not False)):
                _check_selected(sample, parts)
            factors = normalisation(sample, parts, settings.luminosity, findings)
        read[sample] = ReadSample(sample.name, parts, factors)
    return read


def file_records(samples: list[ReadSample]) -> list[FileRecord]:
    records: dict[OpenFile, FileRecord] = {}
    for sample in samples:
        for file, part in sample.parts:
            record = records.setdefault(
                file, {"name": file.name, "sample": sample.name, "entries": 0, "selected": 0}
            )
            record["entries"] += part.entries
            record["selected"] += part.selected
    return list(records.values())


def _read_parts(
    jobs: dict[OpenSample, ReadJob],
    skip_damaged: bool,
    store: EventStore,
    work: Workplace,
    findings: Findings,
) -> dict[OpenSample, SampleParts]:
    certain = sum(
        (source.n_entries or 0) * (4 * job.expressions.inputs.width + BYTES_BESIDE_FEATURES)
        for sample, job in jobs.items()
        for source in sample.sources
        if not (job.expressions.selections or job.expressions.count)
    )
    store.expect(certain)
    ranges = [(s, file, r) for s in jobs for file in s.files for r in file.source.ranges()]
    kept = [_KeptPart(work.steps, s, file, entries, jobs[s]) for s, file, entries in ranges]
    for earlier in kept:
        earlier.part.store_in(store)
    waiting = [index for index, earlier in enumerate(kept) if earlier.job]
    local = None if work.executor.client else store
    arguments = [(ranges[k][1].source, *ranges[k][2], kept[k].job, local) for k in waiting]
    damaged: dict[OpenFile, Damaged] = {}
    for done, (place, part) in enumerate(work.executor.run(read_part, arguments), 1):
        if isinstance(part, Damaged):
            if not skip_damaged:
                skip_or_raise(part, skip_damaged, findings)
            damaged.setdefault(ranges[waiting[place]][1], part)
        else:
            if local is None:
                part.store_in(store)
            kept[waiting[place]].complete(part, keep=not store.on_disk)
        work.progress.step("Reading", done, len(arguments))
    for error in sorted(damaged.values(), key=str):
        skip_or_raise(error, skip_damaged, findings)
    read: dict[OpenSample, SampleParts] = {sample: [] for sample in jobs}
    for index, (sample, file, _) in enumerate(ranges):
        if file not in damaged:
            read[sample].append((file, kept[index].part))
    return read


class _KeptPart:
    """What an earlier run has kept of a range of a file, and the job that reads the rest.

    Recorded events are never kept.
    """

    def __init__(
        self, steps: Steps, sample: OpenSample, file: OpenFile, entries: object, job: ReadJob
    ) -> None:
        self._steps, self._key, keys = steps, None, sample.keys
        if file.version and not keys.data:
            how = file.location, file.version, keys.tree, keys.columns, keys.layout, keys.friends
            self._key = steps.key("events", how, entries, replace(job, variations={}))
        self._keys = {n: self._key and steps.key(self._key, v) for n, v in job.variations.items()}
        nominal = steps.load(self._key)
        self.part: FilePart = nominal or FilePart()
        varied = {name: steps.load(key) for name, key in self._keys.items() if nominal}
        self.part.varied = {name: chunks for name, chunks in varied.items() if chunks is not None}
        missing = {n: v for n, v in job.variations.items() if n not in self.part.varied}
        self.job = replace(job, variations=missing) if missing or not nominal else None

    def complete(self, part: FilePart, keep: bool) -> None:
        if keep:
            self._steps.save(self._key, replace(part, varied={}))
            for name, chunks in part.varied.items():
                self._steps.save(self._keys[name], chunks)
        self.part = replace(part, varied=self.part.varied | part.varied)


def _check_selected(sample: OpenSample, parts: SampleParts) -> None:
    if any(part.selected for _, part in parts):
        return
    if not (entries := sum(part.entries for _, part in parts)):
        if any(isinstance(source, BlindedSource) for source in sample.sources):
            raise Error(
                "It reads recorded events, and all are blind. Say which to hide, as in blind: "
                "abs(mass - 125) < 5, and it will read the others."
            )
        raise Error("Its files hold no events that can be read.")
    if selection := " and ".join(map(repr, sample.expressions.selections)):
        raise Error(f"The selection {selection} passes none of its {entries:,} events. Loosen it.")
    raise Error(f"All the lists of its {entries:,} events are empty.")
