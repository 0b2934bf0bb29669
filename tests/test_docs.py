"""The manual's examples run, page by page, in a folder that holds the demo's run."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from mvakit.cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#[^)]*)?\)")


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    """Each Python block and each mvakit command, with its line number."""
    text = page.read_text()
    # The README's first screen, up to its first heading of level two, installs the package.
    start = max(text.find("\n## "), 0) if page == README else 0
    for block in BLOCK.finditer(text, start):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            yield line, block[2]
        elif block[1] == "sh":
            commands = block[2].replace("\\\n", " ").splitlines()
            yield from ((line, shlex.split(c, True)) for c in commands if c.startswith("mvakit "))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name)
def test_the_examples_run(page, demo_run, tmp_path, monkeypatch):
    shutil.copytree(demo_run, tmp_path / "demo-run")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for line, example in examples(page):
        if isinstance(example, str):
            exec(compile("\n" * line + example, page, "exec"), namespace)
            continue
        with pytest.raises(SystemExit) as ended:
            main(example[1:])
        assert ended.value.code == 0, shlex.join(example)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []


def test_one_page_states_every_limit():
    page = (ROOT / "docs/reference/limits.md").read_text()
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    found = re.findall(r'Limit\(\s*([\d_]+)(?: << (\d+))?,\s*"([^"]+)"', sources)
    assert len(found) > 15
    units = {"": "", "10": " Ki", "20": " Mi", "30": " Gi"}
    rows = [f"| {int(number):,}{units[shift]} | {what} |" for number, shift, what in found]
    assert [row for row in rows if row not in page] == []


def test_one_page_lists_every_warning():
    page = (ROOT / "docs/reference/results.md").read_text()
    sources = "".join(file.read_text() for file in (ROOT / "src/mvakit/analysis").rglob("*.py"))
    codes = set(re.findall(r'\.warn\(\s*"([a-z_]+)",', sources))
    assert len(codes) > 15
    assert {code for code in codes if f"`{code}`" not in page} == set()


def test_the_reference_of_keys_is_that_of_the_source():
    script = runpy.run_path(ROOT / "docs/write_keys.py")
    assert script["PAGE"].read_text() == script["page"](), "Run: make keys"


def test_the_contents_list_every_page():
    contents = (ROOT / "docs/contents.md").read_text()
    pages = [str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/*/*.md")]
    assert [page for page in pages if f"]({page})" not in contents] == []
