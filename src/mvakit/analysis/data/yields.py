"""Scaling a sample to a given total, or by cross section and luminosity."""

from dataclasses import dataclass, field

import numpy as np

from mvakit.analysis.data.chunks import Chunk
from mvakit.analysis.data.file_parts import FilePart
from mvakit.analysis.data.generated import sum_of_branch
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.sources import OpenFile, OpenSample
from mvakit.analysis.findings import Findings
from mvakit.arrays import Float64
from mvakit.errors import Error, listing, suggest

SampleParts = list[tuple[OpenFile, FilePart]]

_FAR_ABOVE = 10  # times the mean weight: a generator weight that large is no single event's


@dataclass(frozen=True)
class Normalisation:
    """The factor on a sample's weights. Its variations keep it."""

    factor: float = 1.0
    by_label: dict[str, float] = field(default_factory=dict)  # by `label_key`

    def weights(self, chunk: Chunk) -> Float64:
        if not self.by_label:
            return chunk.weight if self.factor == 1 else chunk.weight * self.factor
        return chunk.weight * np.array(list(map(self.of_label, chunk.labels)))[chunk.label]

    def of_label(self, label: str) -> float:
        return self.by_label.get(label_key(label), self.factor)


def normalisation(
    sample: OpenSample, parts: SampleParts, luminosity: float | None, findings: Findings
) -> Normalisation:
    keys = sample.keys
    if keys.cross_section and luminosity:
        generated = _generated(sample, parts)
        if not generated > 0:
            raise Error(f"Its generator weights sum to {generated:g}, but must be positive.")
        if not keys.generated_weight:
            findings.note(
                f"{sample.name} is scaled by cross section × luminosity / {generated:.6g}, the sum "
                "of the weights in its files. If those were skimmed, give generated_weight."
            )
        return Normalisation(keys.cross_section * luminosity / generated)
    if isinstance(keys.total, dict):
        return Normalisation(by_label=_label_factors(sample.name, parts, keys.total, findings))
    if keys.total:
        weights = [chunk.weight for _, part in parts for chunk in part.chunks]
        return Normalisation(_factor(weights, keys.total))
    return Normalisation()


def _label_factors(
    sample: str, parts: SampleParts, totals: dict[str, float], findings: Findings
) -> dict[str, float]:
    """The factor of each label that has a total, whichever way it is spelled."""
    unscaled = {label_key(label): label for _, part in parts for label in part.label_counts}
    factors = {}
    for label, total in totals.items():
        if (key := label_key(label)) not in unscaled:
            raise Error(
                f"total: no selected event has the label {label!r}. "
                f"{suggest(label, sorted(unscaled.values()))}"
            )
        del unscaled[key]
        weights = []
        for chunk in (chunk for _, part in parts for chunk in part.chunks):
            chosen = np.array([label_key(spelled) == key for spelled in chunk.labels])
            weights.append(chunk.weight[chosen[chunk.label]])
        factors[key] = _factor(weights, total)
    if names := sorted(unscaled.values()):
        findings.note(f"{sample} has no total for {listing(names)}, whose weights stay as given.")
    return factors


def _factor(chunks: list[Float64], total: float) -> float:
    weights = np.concatenate(chunks)
    if not (present := weights[weights != 0].sum()) > 0:
        raise Error(f"Its weights sum to {present:g}, so they cannot be scaled to a total.")
    return total / present


def _generated(sample: OpenSample, parts: SampleParts) -> float:
    given = sample.keys.generated_weight
    if isinstance(given, float):
        return given
    if given and "/" in given:
        return sum_of_branch(given, list(dict.fromkeys(file for file, _ in parts)))
    summed = sum(part.generated for _, part in parts)
    return _total_in_each_event(sample, parts, summed) or summed


def _total_in_each_event(sample: OpenSample, parts: SampleParts, summed: float) -> float | None:
    """The value of `generated_weight`, if that holds the whole sum and must not be summed again."""
    read = sample.expressions
    own, of_weight = (
        set(read.inputs.columns_for([t or "1"])) for t in (read.generated, read.weight)
    )
    entries, selected = np.sum([(part.entries, part.selected) for _, part in parts], axis=0)
    weight = sum(np.abs(c.weight).sum() for _, part in parts for c in part.chunks) / selected
    if own <= of_weight or summed / entries < _FAR_ABOVE * weight:
        return None
    filled = [(file, part.generated_range) for file, part in parts if part.entries]
    values = {value for _, extremes in filled for value in extremes}
    by_file = dict(filled)
    if len(values) == len(by_file) == 1 and min(values) >= weight * selected / 2:
        return min(values)
    meanings = [f"{summed:.10g} if it is each event's own generator weight"]
    if all(low == high for low, high in by_file.values()):
        meanings.insert(
            0, f"{sum(low for low, _ in by_file.values()):.10g} if it is that of each file"
        )
    if len(values) == 1:
        meanings.insert(0, f"{min(values):.10g} if it is the sum of the whole sample")
    raise Error(
        f"generated_weight: {read.generated!r} is far larger than the weights, so it may hold a "
        f"sum already. Give the number: {', or '.join(meanings)}."
    )
