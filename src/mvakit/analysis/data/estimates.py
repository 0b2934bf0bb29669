"""Backgrounds from data: the recorded events of another region, less the simulated ones there.

Each sample adds one part, which is read and varied like any other sample.
"""

from collections.abc import Collection
from dataclasses import replace

from mvakit.analysis.config.events import EstimatePart, EventSettings, SampleSettings
from mvakit.analysis.data.columns import IN_SEARCH
from mvakit.analysis.data.joining import ReadSample
from mvakit.analysis.data.labels import label_key, signal_labels
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.sources import Opener, OpenSample, sample_names
from mvakit.analysis.data.yields import Normalisation
from mvakit.errors import Error, listing
from mvakit.model.inputs import Inputs

_KEYS_OF_THE_FILES = ("files", "tree", "columns", "layout", "friends", "count")


def with_estimates(
    samples: list[OpenSample], settings: EventSettings, task: Learning, opener: Opener
) -> list[OpenSample]:
    """All samples in their order, with the parts of each background from data in its place."""
    signals = signal_labels(settings.signal, task)
    origins = [sample for sample in samples if sample.keys.data]
    origins += [
        sample
        for sample in samples
        if sample.keys.is_simulated and label_key(sample.keys.label or "") not in signals
    ]
    opened, found = {sample.name: sample for sample in samples}, []
    for name, keys in zip(sample_names(settings.samples), settings.samples, strict=True):
        if not keys.from_data:
            found.append(opened[name])
        elif label_key(keys.label or "") in signals:
            raise Error(f"Sample {name!r}: from_data gives a background, but this is the signal.")
        else:
            found += [part_of(name, keys, origin, opener) for origin in origins]
    return found


def part_of(estimate: str, keys: SampleSettings, origin: OpenSample, opener: Opener) -> OpenSample:
    """The events of `origin` in the region of the estimate that has these keys."""
    own = origin.keys
    part = EstimatePart.model_construct(
        **{key: getattr(own, key) for key in _KEYS_OF_THE_FILES},
        label=own.label if own.label_from else keys.label,
        label_from=own.label_from,  # which settles its weights; `ReadSample.label` is its class
        process=keys.process or estimate,
        from_data=keys.from_data,
        define=own.define | keys.define,
        selection=_joined(" && ", own.selection, keys.selection),
        weight=_joined(" * ", own.weight, keys.weight) or "1",
        estimate=estimate,
        estimate_keys=keys,
        subtracts=None if own.data else origin.name,
    )
    name = f"{estimate}: {origin.name}" if own.data else f"{estimate}: minus {origin.name}"
    return replace(opener(name, part), origin=origin.name)


def _joined(operator: str, *texts: str | None) -> str | None:
    given = [text for text in texts if text]
    return given[0] if len(given) == 1 else operator.join(f"({text})" for text in given) or None


def as_part(
    sample: OpenSample, read: ReadSample, of_origin: Normalisation, signals: Collection[str]
) -> ReadSample:
    """With the scale of its origin. Signal is not subtracted, for it may not exist."""
    keys = sample.keys
    assert isinstance(keys, EstimatePart)
    if any(chunk.columns[IN_SEARCH].any() for _, part in read.parts for chunk in part.chunks):
        raise Error(
            f"Sample {keys.estimate!r}: some events pass both the selection and its from_data, so "
            "the estimate would use the data that it is to predict. Let the new cut exclude the "
            "old one, as iso > 0.1 && iso < 0.5 does iso < 0.1."
        )
    if keys.subtracts is not None:
        by_label = {label: -factor for label, factor in of_origin.by_label.items()}
        by_label |= dict.fromkeys(signals if keys.label_from else (), 0.0)
        read = replace(read, normalisation=Normalisation(-of_origin.factor, by_label))
    return replace(read, label=keys.estimate_keys.label)


def check_replaced_cuts(
    samples: list[OpenSample], settings: EventSettings, inputs: Inputs, task: Learning
) -> None:
    """Refuse to learn or fit what tells the estimate's region from that of the search."""
    for sample in samples:
        if not isinstance(keys := sample.keys, EstimatePart):
            continue
        read = sample.expressions.with_inputs(inputs)
        uses = {"The features use": read.inputs.columns_for(read.features) + read.columns_of_frozen}
        uses |= {f"{t!r} uses": read.inputs.columns_for([t]) for t in task.columns(keys).values()}
        for cut in keys.from_data or ():
            columns = read.inputs.columns_for([settings.named_cuts[cut]])
            for subject, used in uses.items():
                if set(columns) <= set(used):
                    raise Error(
                        f"{subject} {listing(columns)}, on which {keys.estimate!r} replaces the "
                        f"cut {cut!r}. Its events have other values there than the background that "
                        "they stand for, so take that out."
                    )
