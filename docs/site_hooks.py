"""MkDocs hooks that build the site from the repository as it is."""

import inspect
import re
from os.path import normpath
from pathlib import Path
from typing import get_type_hints

from griffe import Extension
from mkdocs.structure.files import File, Files

import mvakit
from mvakit import stats
from mvakit.methods.table import ESTIMATORS

ROOT = Path(__file__).parents[1]
# Files that pages link to.
LINKED = (
    *(f"examples/**/*.{suffix}" for suffix in ("yaml", "py", "sh")),
    "benchmarks/*.py",
    "tests/analysis/toy/**/*.py",
)


def returned_by(functions):
    """The classes of mvakit that the functions return, by their path within the package."""
    kinds = (get_type_hints(function)["return"] for function in functions)
    paths = {f"{kind.__module__}.{kind.__name__}" for kind in kinds if isinstance(kind, type)}
    return sorted(path.removeprefix("mvakit.") for path in paths if path.startswith("mvakit."))


# Each comment in reference/python.md stands for the docstrings of these names.
LISTS = {
    "<!-- estimators -->": [name for name in ESTIMATORS if not name.endswith("Selector")],
    "<!-- selectors -->": [name for name in ESTIMATORS if name.endswith("Selector")],
    "<!-- stats -->": [f"stats.{name}" for name in stats.__all__],
    "<!-- results -->": returned_by([mvakit.train]),
    "<!-- stats results -->": returned_by(getattr(stats, name) for name in stats.__all__),
}


def find(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file())
    return sorted(path.relative_to(ROOT).as_posix() for path in paths)


def on_config(config):
    """List the pages as contents.md does."""
    config.nav = [{"Home": "README.md"}, {"Contents": "docs/contents.md"}]
    for part in (ROOT / "docs/contents.md").read_text().split("\n## ")[1:]:
        pages = [normpath(f"docs/{page}") for page in re.findall(r"\]\((.+\.md)\)", part)]
        config.nav.append({part.partition("\n")[0]: pages})


def on_files(files, config):
    """Root the site at the repository, so that one relative link works in both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = find("*.md", "docs/**/*.md", "docs/**/*.png", *LINKED)
    own = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*theme, *own])


def on_page_markdown(markdown, page, **_):
    if page.file.name == "python":
        for comment, names in LISTS.items():
            markdown = markdown.replace(comment, "\n\n".join(f"::: mvakit.{n}" for n in names))
    return markdown


class CompletedDocstrings(Extension):
    """An estimator's docstring gains its twin's parameters only when Python runs it."""

    def on_class_instance(self, *, cls, **_):
        if cls.name in ESTIMATORS and cls.docstring:
            cls.docstring.value = inspect.getdoc(getattr(mvakit, cls.name))
