"""MkDocs hooks that build the site from the repository as it is, with no list of pages to keep."""

import re
from pathlib import Path
from typing import get_type_hints

from mkdocs.structure.files import File, Files

import mvakit
from mvakit import stats
from mvakit.methods.table import ESTIMATORS

ROOT = Path(__file__).parents[1]
# Files that pages link to.
LINKED = (
    *(f"examples/**/*.{suffix}" for suffix in ("yaml", "py", "sh")),
    "benchmarks/*.py",
)


def returned_by(functions):
    """The classes of mvakit that the functions return, by their path within the package."""
    kinds = (get_type_hints(function)["return"] for function in functions)
    paths = {f"{kind.__module__}.{kind.__name__}" for kind in kinds if isinstance(kind, type)}
    return sorted(path.removeprefix("mvakit.") for path in paths if path.startswith("mvakit."))


# Each comment in reference.md stands for the docstrings of these names.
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
    """List the pages as the README's table does, followed by any that it leaves out."""
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    listed = re.findall(r"\]\(([^)#]+\.md)", table)
    pages = dict.fromkeys([*listed, *find("docs/**/*.md")])
    config.nav = [
        {"Home": "README.md"},
        {"Manual": [page for page in pages if Path(page).parent.name == "docs"]},
        {"Benchmarks": [page for page in pages if Path(page).parent.name == "benchmarks"]},
        {"Project": [page for page in pages if "/" not in page]},
    ]


def on_files(files, config):
    """Root the site at the repository, so that one relative link works in both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = find("*.md", "docs/**/*.md", "docs/**/*.png", *LINKED)
    own = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*theme, *own])


def on_page_markdown(markdown, page, **_):
    if page.file.name == "reference":
        for comment, names in LISTS.items():
            markdown = markdown.replace(comment, "\n\n".join(f"::: mvakit.{n}" for n in names))
    return markdown
