"""Write reference/keys.md from the settings, in which a string below each key describes it."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

from mvakit.analysis.config.analysis_file import group_in
from mvakit.analysis.config.combinations import BASIC_KEYS, WORKS_WITH
from mvakit.analysis.tasks import all_keys, find_tasks
from mvakit.watching.settings import WatchSettings

PAGE = Path(__file__).parent / "reference/keys.md"
INTRODUCTION = """# Keys

<!-- `make keys` writes this page from the source. -->

Every key of an [analysis file](../concepts/analysis-file.md). `EXPR` is an
[expression](../concepts/expressions.md), and `NAME` a name of your choice.
"""


def descriptions(*groups):
    found = {}
    for kind in (base for group in groups for base in group.__mro__):
        if kind.__module__.startswith("mvakit.") and kind.__name__ != "Analysis":
            body = ast.parse(inspect.getsource(kind)).body[0].body
            for key, text in pairwise(body):
                if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr):
                    found.setdefault(key.target.id, " ".join(text.value.value.split()))
    return found


def default_of(field):
    if field.is_required():
        return "needed"
    value = field.get_default(call_default_factory=True)
    is_plain = isinstance(value, str | int | float) and value is not False
    return "`" + json.dumps(value).strip('"') + "`" if is_plain else ""


def sections(group, path, described, seen):
    """The table of a group, and then those of the groups within it."""
    yield f"\n## {f'`{path}`' if path else 'Top level'}\n"
    if path and group.__doc__:
        yield " ".join(group.__doc__.split()) + "\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for key, field in group.model_fields.items():
        meaning = described[key].replace("|", "&#124;")
        yield f"| `{field.alias or key}` | {default_of(field)} | {meaning} |"
    inner = {key: group_in(field.annotation) for key, field in group.model_fields.items()}
    # A group that is written in another form than its fields is described by its key.
    inner = {k: g for k, g in inner.items() if g[0] and g[0] not in seen and descriptions(g[0])}
    seen.update(kind for kind, _ in inner.values())
    for key, (kind, by_name) in inner.items():
        place = ".".join(filter(None, [path, key, "NAME" if by_name else ""]))
        yield from sections(kind, place, descriptions(kind), seen)


def combinations(tasks):
    yield "\n## What works together\n"
    yield f"These work everywhere: {listed(BASIC_KEYS)}."
    yield "Any other key is refused unless it is listed here.\n"
    yield "| With | These keys work |\n|---|---|"
    for name, task in tasks.items():
        others = (key for key, keys in WORKS_WITH.items() if f"the task {name}" in keys)
        yield f"| `task: {name}` | {listed({*task.works_with, *task.model_fields, *others})} |"
    for key, keys in WORKS_WITH.items():
        others = (other for other, theirs in WORKS_WITH.items() if key in theirs)
        named = {name for name in (*keys, *others) if not name.startswith("the task")}
        yield f"| `{key}` | The task's own keys, and {listed(named)} |"


def listed(keys):
    return ", ".join(f"`{key}`" for key in sorted(keys))


def page():
    tasks = find_tasks()
    top = all_keys(*tasks.values())
    tables = sections(top, "", descriptions(top, *tasks.values()), set())
    watch = sections(WatchSettings, "watch", descriptions(WatchSettings), set())
    return INTRODUCTION + "\n".join([*tables, *combinations(tasks), *watch]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
