"""Everything before training: the cheap checks first, then reading, then the folds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.analysis import preflight
from mvakit.analysis.dataset import Dataset
from mvakit.analysis.folder import check_column_names
from mvakit.analysis.outcome import Findings
from mvakit.analysis.reading import Loaded, load
from mvakit.analysis.recipes import Blend, Recipe, default_methods, plan_methods
from mvakit.analysis.scheme import Scheme, assign_folds
from mvakit.analysis.settings import Analysis
from mvakit.analysis.sources import OpenSample, open_samples
from mvakit.analysis.studies import check_studies
from mvakit.analysis.survey import default_features, survey
from mvakit.arrays import Bool
from mvakit.errors import listing
from mvakit.executor import Executor
from mvakit.folds import feature_hash
from mvakit.progress import Progress


@dataclass(frozen=True)
class Prepared:
    samples: list[OpenSample]
    features: tuple[str, ...]  # of the methods that list none
    recipes: list[Recipe]
    blends: list[Blend]
    left_out: list[str]  # sentences on default methods that are not installed
    events: Dataset
    scheme: Scheme
    files: list[dict[str, Any]]
    blinded: Bool | None
    recorded: Dataset | None
    blinded_recorded: Bool | None


def prepare(
    settings: Analysis, base: Path, executor: Executor, progress: Progress, findings: Findings
) -> Prepared:
    samples = open_samples(settings, base, findings)
    features = default_features(settings, samples, findings)
    inputs = survey(settings, samples, features)
    methods, left_out = settings.methods, list[str]()
    if not methods:
        methods, left_out = default_methods(settings.task, bool(inputs.shapes))
    recipes, blends = plan_methods(settings, methods, features, inputs)
    for sample in samples:
        for layout in dict.fromkeys(filter(None, (source.layout for source in sample.sources))):
            findings.note(f"{sample.name}: {layout}")
    progress.say(f"{len(inputs.features)} features: {listing(inputs.features, 300)}")

    simulated, recorded = (
        load(group, settings, inputs, executor, progress, findings) if group else None
        for group in ([s for s in samples if s.keys.data == data] for data in (False, True))
    )
    assert simulated
    events, scheme = assign_folds(simulated.events, settings)
    check_column_names(list(methods), events, settings.task)
    check_studies(settings.studies, recipes, events, settings.task)
    preflight.check_recipes(events, recipes, scheme, local=executor.client is None)
    preflight.remarks(events, recipes, scheme, findings)
    for note in findings.notes:
        progress.say(note)
    progress.say(f"Training {listing(methods, 30)} on {len(events):,} events.")
    if recorded is None and any(sample.keys.data for sample in samples):
        # Telling no events from none that are visible would lift the blinding.
        recorded = Loaded(
            events.take([]), None if simulated.blinded is None else np.zeros(0, bool), []
        )
    data = recorded.events if recorded else None
    if data and scheme.rule.source == "hash":
        data = replace(
            data, event_id=feature_hash(data.x, tuple(range(inputs.width)), settings.seed)
        )
    return Prepared(
        samples,
        features,
        recipes,
        blends,
        left_out,
        events,
        scheme,
        simulated.files,
        simulated.blinded,
        data,
        recorded.blinded if recorded else None,
    )
