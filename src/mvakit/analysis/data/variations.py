"""Which columns and files each systematic variation replaces in each sample."""

from dataclasses import dataclass, replace

from mvakit.analysis.config.analysis_file import validated
from mvakit.analysis.config.events import EstimatePart, EventSettings, SampleSettings
from mvakit.analysis.config.sample_names import is_touched, listed_name, named_samples
from mvakit.analysis.config.systematics import Variation
from mvakit.analysis.config.values import Options
from mvakit.analysis.data.estimates import part_of
from mvakit.analysis.data.file_parts import Replacements
from mvakit.analysis.data.sources import Opener, OpenSample
from mvakit.errors import Error, check_choice, located, suggest
from mvakit.expressions import parse
from mvakit.model.inputs import Inputs

_SCALING_KEYS = ("total", "cross_section", "generated_weight")
_REPLACEABLE_KEYS = (
    *("files", "tree", "friends", "columns", "layout", "define", "selection"),
    *("weight", "from_data", *_SCALING_KEYS),
)


@dataclass(frozen=True)
class VariationPlan:
    """One side of a systematic. All three go by the name of the sample."""

    columns: dict[str, Replacements]
    other_files: dict[str, OpenSample]  # or the same files, read with other keys
    rescaled: set[str]  # the samples that do not keep their nominal normalisation factor


def plan_variations(
    settings: EventSettings, samples: list[OpenSample], inputs: Inputs, opener: Opener
) -> dict[str, VariationPlan]:
    """By names such as "jesUp". Labels in a systematic's `samples` become names of samples."""
    nominal = {sample.name: sample for sample in samples}
    simulated = {name: sample for name, sample in nominal.items() if sample.keys.is_simulated}
    simulated = simulated or nominal  # a published response stands in for the simulation
    listed = {name: listed_name(name, sample.keys) for name, sample in simulated.items()}
    plans = {}
    for name, systematic in settings.systematics.items():
        with located(f"systematics.{name}"):
            if systematic.samples:
                # A rate may also name what an unfolding subtracts.
                known = {
                    n: s.keys
                    for n, s in nominal.items()
                    if n in simulated or (s.keys.unlabelled and not systematic.sides)
                }
                chosen = named_samples(systematic.samples, known)
                systematic.samples = list(dict.fromkeys(listed.get(n, n) for n in chosen))
            affected = [
                s for n, s in simulated.items() if is_touched(n, s.keys, systematic.samples)
            ]
            for side, variation in systematic.sides.items():
                for given in variation.samples:
                    check_choice(
                        "samples", given, systematic.samples or dict.fromkeys(listed.values())
                    )
                other_files = _other_files(variation, nominal, opener)
                for other in other_files.values():
                    needed = other.expressions.with_inputs(inputs).file_columns
                    for source in other.sources:
                        source.check(set(needed) - set(settings.parameters))
                varied = [other_files.get(sample.name, sample) for sample in affected]
                columns = _replacements(variation, settings, varied, inputs)
                rescaled = {sample for sample, keys in variation.samples.items() if _rescales(keys)}
                rescaled |= {n for n, other in other_files.items() if other.origin in rescaled}
                plans[name + side] = VariationPlan(columns, other_files, rescaled)
    return plans


def _other_files(
    variation: Variation, nominal: dict[str, OpenSample], opener: Opener
) -> dict[str, OpenSample]:
    """The samples whose keys it changes, and the parts that these have in estimates from data."""
    changes = variation.samples
    others = {
        name: opener(name, _changed(sample.keys, changes[name]))
        for name, sample in nominal.items()
        if name in changes and not sample.origin
    }
    for name, sample in nominal.items():
        keys, origin = sample.keys, sample.origin or ""
        if isinstance(keys, EstimatePart) and (keys.estimate in changes or origin in others):
            changed = _changed(keys.estimate_keys, changes.get(keys.estimate, {}))
            others[name] = part_of(keys.estimate, changed, (nominal | others)[origin], opener)
    return others


def _rescales(changes: Options) -> bool:
    return not changes.keys().isdisjoint(["files", *_SCALING_KEYS])


def _changed(sample: SampleSettings, changes: Options) -> SampleSettings:
    for key in changes:
        check_choice("A key of a varied sample", key, _REPLACEABLE_KEYS)
    keys = {key: getattr(sample, key) for key in sample.model_fields_set}
    keys["define"] = {name: column.model_dump() for name, column in sample.define.items()}
    if "files" in changes and isinstance(sample.generated_weight, float):
        del keys["generated_weight"]  # that is the sum of the nominal files
    if not _rescales(changes):
        keys = {key: value for key, value in keys.items() if key not in _SCALING_KEYS}
    return validated(keys | changes, SampleSettings)


def _replacements(
    variation: Variation, settings: EventSettings, samples: list[OpenSample], inputs: Inputs
) -> dict[str, Replacements]:
    """For each sample, the replacements of those columns that it uses."""
    found: dict[str, Replacements] = {}
    used: set[str] = set()
    for sample in samples:
        read = sample.expressions.with_inputs(inputs)
        columns = set(replace(read, generated=None).file_columns)
        used |= columns
        own = {name: text for name, text in variation.columns.items() if name in columns}
        for source in sample.sources:
            try:
                source.check(column for text in own.values() for column in parse(text).columns)
            except Error as error:
                raise Error(
                    f"Sample {sample.name!r}: {error} A variation can use only columns of the "
                    "files. If it does not apply to this sample, list the others under samples."
                ) from None
        if own:
            found[sample.name] = own
    for name in variation.columns:
        if name in inputs.columns_for(settings.id_expressions):
            raise Error(f"{name!r} is part of event_id, and a varied event must keep its fold.")
        if any(s.keys.count and name in inputs.columns_for([s.keys.count]) for s in samples):
            raise Error(f"{name!r} is part of a count. Vary the weight of its events instead.")
        if name in settings.parameters:
            raise Error(f"{name!r} is a parameter, and cannot be varied.")
        if name not in used and name in settings.named_columns:
            raise Error(
                f"{name!r} is a defined name, but a variation replaces columns of the files, "
                "before any definition. Vary the columns that it is computed from."
            )
        if name not in used:
            raise Error(
                f"No feature, selection or weight of these samples uses the column {name!r}, so "
                f"varying it would change nothing. {suggest(name, sorted(used))}"
            )
    return found
