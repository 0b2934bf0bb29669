"""The steps of the data stage: open the files and plan the reading, then read and make folds."""

import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.data.apart import sharing_features, split_off
from mvakit.analysis.data.blind_region import BlindRegion
from mvakit.analysis.data.blinding import Blinding
from mvakit.analysis.data.columns import sample_expressions, spectators
from mvakit.analysis.data.cutflow import cutflow
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset, numbered_in_files
from mvakit.analysis.data.drawn import (
    drawn_in_regions,
    remark_on_generated,
    with_marks,
    with_oversampling,
)
from mvakit.analysis.data.estimates import as_part, check_replaced_cuts, with_estimates
from mvakit.analysis.data.features import (
    default_features,
    plan_inputs,
    warn_of_unknown_descriptions,
)
from mvakit.analysis.data.file_columns import adopt_units, in_one_spelling
from mvakit.analysis.data.file_parts import ReadJob, hashed_columns
from mvakit.analysis.data.folds import FoldPlan, check_folds, plan_folds, select_test_events
from mvakit.analysis.data.frozen import Frozen, load_all_frozen
from mvakit.analysis.data.generated import with_generated_weight
from mvakit.analysis.data.groups import check_groups, telescope_column, total_factors, with_factors
from mvakit.analysis.data.ids import check_grouped_ids, note_restarts
from mvakit.analysis.data.joining import Classes, ReadSample, join_samples
from mvakit.analysis.data.labels import classes_of, label_key, signal_labels
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.losses import Losses, lossless, report_losses
from mvakit.analysis.data.points import Points, find_points
from mvakit.analysis.data.reading import file_records, read_samples
from mvakit.analysis.data.remarks import (
    check_magnitudes,
    remark_on_events,
    remark_on_systematics,
    remark_on_training,
)
from mvakit.analysis.data.shared_files import check_shared_files
from mvakit.analysis.data.sources import OpenSample, open_files, open_samples
from mvakit.analysis.data.store import EventStore
from mvakit.analysis.data.variations import VariationPlan, plan_variations
from mvakit.analysis.data.varied_folds import check_varied_folds, with_nominal_ids
from mvakit.analysis.findings import Findings, Workplace
from mvakit.errors import Error, located
from mvakit.model.inputs import Inputs
from mvakit.records.inputs import FileRecord


@dataclass(frozen=True)
class ReadingPlan:
    samples: list[OpenSample]
    default_features: tuple[str, ...]  # of the methods that list none
    inputs: Inputs  # the features of all methods together
    points: Points | None
    variations: dict[str, VariationPlan]
    blind_region: BlindRegion
    frozen: list[Frozen]
    trains: bool  # whether any method is trained, so that the folds matter

    @property
    def all_samples(self) -> list[OpenSample]:
        """With those that variations read in their place."""
        others = (
            sample for plan in self.variations.values() for sample in plan.other_files.values()
        )
        return [*self.samples, *others]


def plan_reading(
    settings: EventSettings,
    task: Learning,
    training: TrainingSettings,
    base: Path,
    findings: Findings,
) -> ReadingPlan:
    """Open the files, whose paths start from `base`, and check that they have what is needed."""
    methods, frozen = training.trained or {}, load_all_frozen(training, settings, base)
    flattened = spectators(*(text for method in methods.values() for text in method.flat_variables))

    def opener(name: str, keys: SampleSettings) -> OpenSample:
        read = sample_expressions(settings, keys, task.targets, task.columns(keys) | flattened)
        read = replace(read, targets_may_be_missing=task.targets_may_be_missing)
        read = replace(read, frozen=tuple(one.after(definitions_of(keys.define)) for one in frozen))
        with located(f"Sample {name!r}"):
            files = open_files(keys, base, settings.skip_damaged, findings)
            keys, read = with_generated_weight(keys, with_marks(read, files), files)
        if settings.group:
            read = replace(read, columns=read.columns | telescope_column([f.source for f in files]))
        return OpenSample(name, keys, files, read)

    samples = with_estimates(open_samples(settings.samples, opener), settings, task, opener)
    samples = in_one_spelling(samples, settings)
    blinding = Blinding(samples, settings, task, findings)
    samples = [blinding.applied_to(sample) for sample in samples]
    own = [name for method in methods.values() for name in method.features or ()]
    own += [name for one in frozen for name in one.shown_features]
    if training.methods == {} and settings.features is None:
        own = [c.name for c in samples[0].expressions.columns if c.spectator == "shown"]
    needed = not own or not all(method.features for method in methods.values())
    features = default_features(settings, samples, task.conditions, needed, findings)
    inputs = plan_inputs(settings, samples, [*features, *own])
    check_replaced_cuts(samples, settings, inputs, task)
    described = [name for name in settings.define if name not in training.given]
    warn_of_unknown_descriptions(described, samples, inputs, findings)
    for sample in (sample for sample in samples if not sample.origin):
        for layout in dict.fromkeys(filter(None, (source.layout for source in sample.sources))):
            findings.note(f"{sample.name}: {layout}")
    points = find_points(tuple(settings.parameters), samples, inputs)
    variations = plan_variations(
        settings, samples, inputs, lambda *named: blinding.applied_to(opener(*named))
    )
    trains = training.trained != {}
    reading = ReadingPlan(
        samples, features, inputs, points, variations, blinding.region, frozen, trains
    )
    adopt_units(reading.all_samples, settings, inputs)
    task.check_files(samples, settings, base)
    return reading


def load_events(
    reading: ReadingPlan,
    settings: EventSettings,
    task: Learning,
    work: Workplace,
    findings: Findings,
) -> tuple[AnalysisEvents, FoldPlan, list[FileRecord]]:
    """The events, their folds, and the simulated files."""
    store = EventStore(on_cluster=work.executor.client is not None)
    of_task = [s for s in reading.samples if s.keys.is_simulated or task.learns_from_data]
    found = Findings()
    read = read_samples(_jobs(reading, settings), settings, store, work, found)
    losses, inputs = _losses(reading, read, of_task)
    if inputs != reading.inputs:
        del read, store
        return load_events(replace(reading, inputs=inputs), settings, task, work, findings)
    findings.add(found)
    signals = signal_labels(settings.signal, task)
    read |= _parts_of_estimates(reading, read, signals)
    if store.on_disk:
        work.progress.say(f"The events are kept in temporary files in {tempfile.gettempdir()}.")
    nominal = [read[sample] for sample in of_task]
    labels = sum((sample.label_counts for sample in nominal), Counter[str]())
    classes = (
        Classes(*classes_of(labels, settings.signal, task, findings)) if labels else Classes((), {})
    )
    drawn = drawn_in_regions(of_task)

    check_shared_files({sample: read[sample] for sample in reading.samples}, classes)

    def joined(samples: list[ReadSample], variation: str | None = None) -> Dataset | None:
        categorical = tuple(settings.categorical)
        events = join_samples(
            samples, reading.inputs, classes, categorical, store.on_disk, variation
        )
        return None if events is None else with_oversampling(events, drawn)

    simulated = joined(nominal)
    assert simulated is not None
    simulated = replace(simulated, is_recorded=any(sample.keys.data for sample in of_task))
    simulated = task.examples(simulated, settings, findings)
    plan = plan_folds(simulated, settings, task, hashed_columns(reading.inputs, reading.points))

    def in_folds(events: Dataset, has_answers: bool = True) -> Dataset:
        events = plan.assign(events, has_answers)
        return reading.points.drawn(events, settings.seed) if reading.points else events

    whole = task.prepare(in_folds(simulated))
    simulated, apart = split_off(whole)
    if settings.group:
        check_groups(simulated)
        factors = total_factors(simulated, settings.trained_on)
        simulated = with_factors(simulated, factors)
    if reading.points:
        simulated = reading.points.with_equal_training_weights(simulated)
    check_magnitudes(simulated)
    if reading.trains or plan.split:
        check_folds(simulated, plan)

    def others(samples: list[OpenSample]) -> Dataset | None:
        if not samples:
            return None
        if (events := joined([read[sample] for sample in samples])) is None:
            return replace(simulated.take([]), is_recorded=samples[0].keys.data)
        if samples[0].keys.data and settings.blind is not False:
            # Entry numbers can pick the folds, and their gaps would count the blinded events.
            events = replace(events, entry=numbered_in_files(events))
        events = replace(in_folds(events, has_answers=False), classes=())
        return replace(events, is_recorded=samples[0].keys.data)

    test, tested_rows = select_test_events(simulated, simulated)
    variations, varied_apart, for_training = {}, {}, {}
    for name, variation in reading.variations.items():
        samples = [_varied_sample(sample, variation, read) for sample in nominal]
        if (varied := joined(samples, name)) is None:
            raise Error(f"No event passes the selection in the variation {name}.")
        reread = [k for k, sample in enumerate(of_task) if sample.name in variation.other_files]
        if plan.rule.source == "hash":
            varied = with_nominal_ids(varied, whole, reread)
        varied = task.prepare(in_folds(varied))
        if reading.trains and not (settings.event_id or settings.trust_event_id):
            check_varied_folds(varied, whole, reread, name)
        if settings.group:
            own = factors
            if variation.rescaled and (unshifted := joined(samples)):
                keys = [variation.other_files.get(s.name, s).keys for s in of_task]
                rescaled = np.array([[s.name in variation.rescaled] for s in of_task])
                own = np.where(rescaled, total_factors(plan.assign(unshifted), keys), factors)
            varied = with_factors(varied, own)
        varied, its_apart = split_off(varied)
        varied = sharing_features(varied, simulated)
        if apart is not None and its_apart is not None:
            varied_apart[name] = sharing_features(its_apart, apart)
        other_events = [k for k in reread if of_task[k].name in variation.rescaled]
        tested = select_test_events(varied, simulated, other_events)[0]
        variations[name] = varied if tested is varied else sharing_features(tested, test)
        for_training[name] = varied if plan.split else variations[name]

    report_losses(losses, inputs, findings)
    if reading.trains:
        remark_on_training(simulated, plan, [sample.keys for sample in of_task], findings)
    remark_on_generated(simulated, findings)
    remark_on_events(simulated, plan, findings)
    if settings.named_cuts:
        unvaried = {sample: read[sample] for sample in reading.samples}
        signal = [classes.of_label[k] for k in labels if label_key(k) in signals]
        findings.results["cutflow"] = cutflow(unvaried, whole, classes, signal, settings)
    recorded = others([sample for sample in reading.samples if sample.keys.data])
    recorded, recorded_apart = (None, None) if recorded is None else split_off(recorded)
    events = AnalysisEvents(
        simulated,
        test,
        tested_rows,
        recorded,
        others([sample for sample in reading.samples if sample.keys.unlabelled]),
        variations,
        None
        if apart is None
        else AnalysisEvents(apart, apart, slice(None), recorded_apart, None, varied_apart),
        for_training,
    )
    if plan.rows_share_events and settings.event_id and not settings.trust_event_id:
        if not settings.group:
            note_restarts(simulated, findings)
        for rows in (simulated, events.recorded, events.unlabelled) if settings.group else ():
            if rows and not (rows is events.recorded and simulated.is_recorded):
                check_grouped_ids(rows, findings)
    remark_on_systematics(events, findings)
    return events, plan, file_records(nominal)


def _losses(
    reading: ReadingPlan, read: dict[OpenSample, ReadSample], of_task: list[OpenSample]
) -> tuple[Losses, Inputs]:
    """What the events of the task have lost, and the inputs with which they would not have."""
    losses, trained, every = Losses(), [], []
    for sample, events in read.items():
        for _, part in events.parts:
            every += [chunk for name in (None, *part.varied) for chunk in part.chunks_of(name)]
            if sample in of_task:
                losses.add(part.losses)
                trained += part.chunks
    fixed = reading.points.features if reading.points else ()
    return losses, lossless(reading.inputs, losses, trained, every, fixed)


def _parts_of_estimates(
    reading: ReadingPlan, read: dict[OpenSample, ReadSample], signals: tuple[str, ...]
) -> dict[OpenSample, ReadSample]:
    """Also those of variations, whose origin may be a varied sample."""
    nominal, parts = {sample.name: sample for sample in reading.samples}, {}
    for group in (nominal, *(plan.other_files for plan in reading.variations.values())):
        for sample in group.values():
            if sample.origin:
                origin = read[(nominal | group)[sample.origin]]
                parts[sample] = as_part(sample, read[sample], origin.normalisation, signals)
    return parts


def _varied_sample(
    nominal: ReadSample, variation: VariationPlan, read: dict[OpenSample, ReadSample]
) -> ReadSample:
    if nominal.name not in variation.other_files:
        return nominal
    other = read[variation.other_files[nominal.name]]
    if nominal.name in variation.rescaled:
        return other
    return replace(other, normalisation=nominal.normalisation)


def _jobs(reading: ReadingPlan, settings: EventSettings) -> dict[OpenSample, ReadJob]:
    """The job of each sample, and of each set of other files that a variation has for one."""
    replacements: dict[OpenSample, dict[str, dict[str, str]]] = {s: {} for s in reading.samples}
    for name, variation in reading.variations.items():
        replacements |= {other: {} for other in variation.other_files.values()}
        for sample in (sample for sample in reading.samples if sample.name in variation.columns):
            varied = variation.other_files.get(sample.name, sample)
            replacements[varied][name] = variation.columns[sample.name]
    return {
        sample: ReadJob(
            sample.expressions.with_inputs(reading.inputs),
            reading.points,
            variations,
            settings.seed,
            tuple(settings.categorical),
        )
        for sample, variations in replacements.items()
    }
