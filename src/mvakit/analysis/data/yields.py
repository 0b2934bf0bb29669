"""Scaling a sample to a given total, or by cross section and luminosity."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mvakit.analysis.data.chunks import Chunk
from mvakit.analysis.data.columns import generated_expression
from mvakit.analysis.data.file_parts import FilePart
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.sources import OpenFile, OpenSample
from mvakit.analysis.findings import Findings
from mvakit.arrays import Float64
from mvakit.errors import Error, listing, located, suggest
from mvakit.events import open_events

SampleParts = list[tuple[OpenFile, FilePart]]

_NANOAOD_SUMS = ("Runs/genEventSumw", "Runs/genEventSumw_")


@dataclass(frozen=True)
class Normalisation:
    """The factor on a sample's weights. Its variations keep it."""

    factor: float = 1.0
    by_label: dict[str, float] = field(default_factory=dict)  # by `label_key`

    def weights(self, chunk: Chunk) -> Float64:
        if not self.by_label:
            return chunk.weight if self.factor == 1 else chunk.weight * self.factor
        factors = np.array([self.by_label.get(label_key(label), 1.0) for label in chunk.labels])
        return chunk.weight * factors[chunk.label]


def normalisation(
    sample: OpenSample, parts: SampleParts, luminosity: float | None, findings: Findings
) -> Normalisation:
    keys = sample.keys
    if keys.cross_section and luminosity:
        generated = _generated(sample, parts)
        if not generated > 0:
            raise Error(f"Its generator weights sum to {generated:g}, but must be positive.")
        _remark_on_generated(sample, parts, generated, findings)
        return Normalisation(keys.cross_section * luminosity / generated)
    if isinstance(keys.total, dict):
        return Normalisation(by_label=_label_factors(sample.name, parts, keys.total, findings))
    if keys.total:
        weights = [chunk.weight for _, part in parts for chunk in part.chunks]
        return Normalisation(_factor(weights, keys.total))
    return Normalisation()


def _remark_on_generated(
    sample: OpenSample, parts: SampleParts, generated: float, findings: Findings
) -> None:
    scaled = f"{sample.name} is scaled by cross section × luminosity / {generated:.6g}, the sum of"
    if sample.keys.generated_weight:
        if summed := generated_expression(sample.keys):
            findings.note(
                f"{scaled} {summed!r} over its events. If each holds the whole sum, give the "
                "number."
            )
        return
    for branch in _NANOAOD_SUMS:
        with suppress(Error):  # it is not NanoAOD
            if not np.isclose(stored := _sum_of_branch(branch, parts), generated, rtol=1e-3):
                findings.warn(
                    "normalisation",
                    f"{scaled} the weights in its files, but their {branch} sums to {stored:.6g}. "
                    "If they were skimmed, every yield is wrong by that ratio: give "
                    f"generated_weight: {branch}.",
                )
                return
    findings.note(
        f"{scaled} the weights in its files. If those were skimmed, give generated_weight."
    )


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
        return _sum_of_branch(given, parts)
    return sum(part.generated for _, part in parts)


def _sum_of_branch(path: str, parts: SampleParts) -> float:
    tree, column = path.rsplit("/", 1)
    total = 0.0
    for file in dict.fromkeys(file for file, _ in parts):
        with located(f"generated_weight names the branch {column!r} of the tree {tree!r}"):
            runs = open_events(file.location, tree)
            runs.check([column])
        total += sum(
            float(np.sum(table.column(column), dtype=float)) for table in runs.chunks([column])
        )
    return total
