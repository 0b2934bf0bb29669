"""All samples, read and joined into one set of events."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.labels import classes_of
from mvakit.analysis.memory import check_memory
from mvakit.analysis.outcome import Findings
from mvakit.analysis.pieces import Piece, read_piece
from mvakit.analysis.settings import Analysis
from mvakit.analysis.sources import File, OpenSample, skip_or_raise
from mvakit.analysis.survey import spectators_of
from mvakit.analysis.yields import scale_to_yields
from mvakit.arrays import Array, Bool
from mvakit.errors import Error, located
from mvakit.events import Damaged
from mvakit.executor import Executor
from mvakit.methods.data import check_totals
from mvakit.model.inputs import Inputs
from mvakit.progress import Progress

_BYTES_BESIDE_FEATURES = 56  # an event's label, weight, id, fold and origin

Read = list[tuple[File, Piece]]


@dataclass(frozen=True)
class Loaded:
    events: Dataset  # its ids and folds are still to be assigned
    blinded: Bool | None
    files: list[dict[str, Any]]


def load(
    samples: list[OpenSample],
    settings: Analysis,
    inputs: Inputs,
    executor: Executor,
    progress: Progress,
    findings: Findings,
) -> Loaded | None:
    """Simulated or recorded samples, not both. None if blind data have no selected event."""
    recorded = samples[0].keys.data
    read = _read(samples, settings, inputs, executor, progress, findings)
    blind = recorded and settings.blind is not False
    if blind and not any(piece.selected for own in read for _, piece in own):
        return None
    for sample, own in zip(samples, read, strict=True):
        with located(f"Sample {sample.name!r}"):
            if not blind:
                _check_selected(sample, own)
            if note := scale_to_yields(sample, own, settings.luminosity):
                findings.note(note)
    pieces = [piece for own in read for _, piece in own]
    if not recorded:
        _warn_of_arithmetic(pieces, findings)
    return _joined(samples, read, settings, inputs, findings)


def _warn_of_arithmetic(pieces: list[Piece], findings: Findings) -> None:
    for text, count in sum((piece.invalid for piece in pieces), Counter[str]()).items():
        findings.warn(
            "invalid_arithmetic",
            f"{text!r} is undefined in {count:,} events, as in log(-1) or 1/0, and counts as "
            "missing there. ROOT would have given 0 or used |x|.",
        )
    for text, count in sum((piece.unmarked for piece in pieces), Counter[str]()).items():
        findings.warn(
            "invalid_arithmetic",
            f"{text!r} computes with a missing-value mark in {count:,} events, and the result "
            "counts as an ordinary number. Pass the mark on, as in x == -999 ? -999 : abs(x).",
        )


def _read(
    samples: list[OpenSample],
    settings: Analysis,
    inputs: Inputs,
    executor: Executor,
    progress: Progress,
    findings: Findings,
) -> list[Read]:
    event_bytes = 4 * inputs.width + _BYTES_BESIDE_FEATURES
    certain = sum(
        s.n_entries or 0 for one in samples if not one.keys.selection for s in one.sources
    )
    check_memory(2 * certain * event_bytes, "Holding the events")
    # Jobs carry neither the other samples' tables nor the estimators.
    light = settings.model_copy(
        update={"samples": [], "methods": None, "spectators": spectators_of(settings)}
    )
    ranges = [(s, file, r) for s in samples for file in s.files for r in file.source.ranges()]
    keys = {s: s.keys.model_copy(update={"files": [], "friends": []}) for s in samples}
    jobs = [(file.source, *r, light, keys[s], inputs) for s, file, r in ranges]
    pieces: dict[int, Piece] = {}
    damaged: dict[File, Damaged] = {}
    stage, held = "Reading data" if samples[0].keys.data else "Reading", 0
    for done, (index, piece) in enumerate(executor.run(read_piece, jobs), 1):
        if isinstance(piece, Damaged):
            if not settings.skip_damaged:
                skip_or_raise(piece, settings, findings)
            damaged.setdefault(ranges[index][1], piece)
        else:
            pieces[index] = piece
            check_memory(held := held + piece.selected * event_bytes, "Holding the events")
        progress.step(stage, done, len(jobs))
    for error in sorted(damaged.values(), key=str):
        skip_or_raise(error, settings, findings)
    read: dict[OpenSample, Read] = {sample: [] for sample in samples}
    for index, (sample, file, _) in enumerate(ranges):
        if file not in damaged:
            read[sample].append((file, pieces[index]))
    return list(read.values())


def _check_selected(sample: OpenSample, read: Read) -> None:
    if not any(piece.selected for _, piece in read):
        if entries := sum(piece.entries for _, piece in read):
            selection = sample.keys.selection
            raise Error(
                f"The selection {selection!r} passes none of its {entries:,} events. Loosen it."
            )
        raise Error("Its files hold no events that can be read.")


def _joined(
    samples: list[OpenSample],
    read: list[Read],
    settings: Analysis,
    inputs: Inputs,
    findings: Findings,
) -> Loaded:
    labels = sum((piece.label_counts for own in read for _, piece in own), Counter[str]())
    classes, index = classes_of(labels, settings, findings) if labels else ((), {})
    files: dict[File, dict[str, Any]] = {}
    chunks, spectators = [], []
    for number, own in enumerate(read):
        for origin, piece in own:
            blank = {
                "name": origin.name,
                "sample": samples[number].name,
                "entries": 0,
                "selected": 0,
            }
            file = files.setdefault(origin, blank)
            file["entries"] += piece.entries
            file["selected"] += piece.selected
            codes = np.array([index[label] for label in piece.labels], np.int32)
            for chunk in piece.columns:
                size = len(chunk["entry"])
                y = codes[chunk["label"]] if len(codes) else np.zeros(size, np.int32)
                chunk |= {"y": chunk.get("target", y), "sample": np.full(size, number, np.int32)}
                chunks.append(chunk | {"file": np.full(size, len(files) - 1, np.int32)})
            spectators += piece.spectators
            piece.columns.clear()

    def joined(name: str) -> Array:
        return np.concatenate([chunk.pop(name) for chunk in chunks])

    entry = joined("entry")
    events = Dataset(
        inputs,
        joined("x"),
        joined("y"),
        joined("weight"),
        joined("sample"),
        joined("file"),
        entry,
        _exact([chunk["event_id"] for chunk in chunks]) if settings.event_id else entry,
        np.zeros(len(entry), np.int64),
        {name: np.concatenate([chunk[name] for chunk in spectators]) for name in spectators[0]},
        classes,
        tuple(sample.name for sample in samples),
        tuple(file["name"] for file in files.values()),
        tuple(settings.categorical),
    )
    if not samples[0].keys.data:
        check_totals(events.y, events.weight, classes)
        if not 1e-60 < (largest := np.abs(events.weight).max()) < 1e60:
            raise Error(f"The largest weight is {largest:g}, too extreme for yields. Rescale them.")
    blinded = joined("blinded") if isinstance(settings.blind, str) else None
    return Loaded(events, blinded, list(files.values()))


def _exact(ids: list[Array]) -> Array:
    """NumPy would join signed and unsigned ids as floats."""
    unsigned = any(part.max() >= 2**63 for part in ids)
    if unsigned and any(part.min() < 0 for part in ids):
        raise Error("event_id is negative in some events and above 2^63 in others.")
    return np.concatenate([part.astype(np.uint64 if unsigned else np.int64) for part in ids])
