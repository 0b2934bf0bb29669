"""Reading and writing the analysis file, with messages that name the key."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from mvakit import limits
from mvakit.analysis.config.values import FORM_WITH_KEYS, PLAIN_FORM, Options
from mvakit.errors import Error, listing, suggest


class _Loader(yaml.SafeLoader):
    """Unlike YAML 1.1, it reads `1e-3` as a number, and `on`, `no`, `010` and dates as text."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise Error(f"The key {key.value!r} on line {line} is there twice. Remove one.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9_]{0,40})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?|[-+]?\.inf|\.nan",
    "merge": "<<",
}.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(
            f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None
        )


def read_keys(path: Path) -> Options:
    try:
        with path.open("rb") as file:
            text = file.read(limits.ANALYSIS_BYTES.most + 1)
        limits.ANALYSIS_BYTES.check(len(text), "The file")
        _check_size(yaml.parse(text, _Loader))
        keys = yaml.load(text, _Loader)
    except OSError as error:
        raise Error(f"Cannot read it: {error.strerror}.") from None
    except yaml.reader.ReaderError:
        raise Error("This is not an analysis file. For an event file, give --label too.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Error(
            f"Line {line} is not valid YAML: {error.problem}. Indent with spaces, and put quotes "
            "around an expression or glob with any of : [ ] , or that starts with ! or *."
        ) from None
    if not isinstance(keys, dict):
        raise Error("An analysis file holds keys, `samples:` among them. For events, give --label.")
    return keys


def with_overrides(keys: Options, overrides: Mapping[str, object]) -> Options:
    """`overrides` sets keys of every sample."""
    if not overrides or not (samples := keys.get("samples")):
        return keys
    listed = samples if isinstance(samples, list) else [samples]
    return keys | {"samples": [s | dict(overrides) if isinstance(s, dict) else s for s in listed]}


def _check_size(events: Iterator[Any]) -> None:
    """Count values and depth as they will be once aliases are expanded."""
    count = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[list[Any]] = [[None, 0, 0]]  # anchor, count at its start, levels inside it
    for event in events:
        size, levels = 0, 0
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in opened):
                raise Error(f"The alias *{event.anchor} contains itself.")
            size, levels = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 1000
            anchors[event.anchor] = (size, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, count, 0])
            size = 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, inside = opened.pop()
            anchors[anchor] = (count - start, levels := inside + 1)
        count += size
        opened[-1][2] = max(opened[-1][2], levels)
        limits.ANALYSIS_VALUES.check(count, "The file")
        limits.ANALYSIS_DEPTH.check(len(opened) + levels - 1, "The file")


def validated(keys: Options, group: Any) -> Any:
    """The keys as this group of settings."""
    try:
        return group.model_validate(keys)
    except ValidationError as error:
        # A mistyped key explains a missing one better than the reverse.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        raise Error(_message(first, group)) from None


def _message(problem: Any, group: Any) -> str:
    named_groups = None  # the class of the entries, where a name of the user's comes next
    top, keys, path = group, [], ""
    for step in problem["loc"]:
        if step == FORM_WITH_KEYS:
            continue
        if isinstance(step, int):
            path += f"[{step}]"
        elif step == PLAIN_FORM:
            group = named_groups = None
        elif named_groups:
            path += f".{step}"
            group, named_groups = named_groups, None
        elif group and step != "[key]":
            keys = list(group.model_fields)
            path += f".{step}"
            field = group.model_fields.get(step)
            group, by_name = group_in(field.annotation) if field else (None, False)
            if by_name:
                group, named_groups = None, group
    place = f"{path[1:]}: " if path else ""
    if problem["type"] == "extra_forbidden":
        return f"{place}There is no such key{_advice(str(problem['loc'][-1]), keys, top)}"
    if problem["type"] == "missing":
        return f"{place}This key is needed."
    if problem["type"] == "value_error":
        return f"{place}{str(problem['ctx']['error']).rstrip('.')}."
    if problem["type"] == "model_type" and group:
        wanted = listing(group.model_fields, 20)
        return f"{place}It takes keys ({wanted}), but it is {repr(problem['input'])[:80]}."
    message = re.sub(r" or instance of \w+", "", problem["msg"])
    return f"{place}{message}, but it is {repr(problem['input'])[:80]}."


def _advice(key: str, keys: list[str], top: Any) -> str:
    places = {"at the top level": top}
    for name, field in top.model_fields.items():
        place = {"samples": "in each sample", "methods": "in a method"}.get(name, f"under {name}")
        places[place] = group_in(field.annotation)[0]
    for place, group in places.items():
        if group and key in group.model_fields and not get_close_matches(key, keys, cutoff=0.8):
            return f" here. It belongs {place}."
    near = get_close_matches(key.lower(), keys)
    return f". {suggest(key, keys)}" if near else f". The choices are {listing(keys, len(keys))}."


def group_in(annotation: Any) -> tuple[Any, bool]:
    """The class whose keys may come next, and whether a name comes first, as under `methods`."""
    waiting = [(annotation, False)]
    while waiting:
        hint, by_name = waiting.pop()
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            return hint, by_name
        waiting += [(inner, by_name or get_origin(hint) is dict) for inner in get_args(hint)]
    return None, False


def as_yaml(keys: Options) -> str:
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def from_flags(
    file: Any,
    *,
    label: str | None = None,
    weight: str | None = None,
    selection: str | None = None,
    **top_level: Any,
) -> Options:
    """The keys of an analysis of one sample, without those that were not given.

    >>> from_flags("a.csv", label="kind", folds=None, exclude=["id*"])
    {'samples': [{'files': 'a.csv', 'label_from': 'kind'}], 'exclude': ['id*']}
    """
    sample = {"files": file, "label_from": label, "weight": weight, "selection": selection}
    return {"samples": [_given(sample)], **_given(top_level)}


def _given(keys: Options) -> Options:
    return {key: value for key, value in keys.items() if value not in (None, [], ())}
