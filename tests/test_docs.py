"""The manual's examples run, and its links resolve."""

import doctest
import os
import re
import subprocess
import sys
from importlib import import_module

import pytest
from conftest import DATA, ROOT

PAGES = ["README.md", "CHANGELOG.md", "models/README.md", *(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def find_shell_examples(page):
    """Return the shell examples of `page`, except those that install or benchmark."""
    return [block for block in find_code_blocks(page, "sh") if not block.startswith("python")]


@pytest.fixture
def clone_directory(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(DATA)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if find_shell_examples(page)])
def test_shell_examples_succeed(page, clone_directory):
    script = 'asr() { "$PYTHON" -m asr "$@"; }\n' + "".join(find_shell_examples(page))
    process = subprocess.run(["sh", "-ec", script], capture_output=True, env=os.environ | {"PYTHON": sys.executable})
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if find_code_blocks(page, "python")])
def test_python_examples_run(page, clone_directory):
    for example in find_code_blocks(page, "python"):
        exec(example, {})


def test_hmm_page_doctests_pass(clone_directory):
    failed, attempted = doctest.testfile(str(ROOT / "docs/hmm.md"), module_relative=False, encoding="utf-8")
    assert attempted > failed == 0


@pytest.mark.parametrize("path", [path for path in sorted(ROOT.glob("asr/**/*.py")) if b">>> " in path.read_bytes()])
def test_docstring_doctests_pass(path):
    failed, attempted = doctest.testmod(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert attempted > failed == 0


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_resolve_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", (ROOT / page).read_text("utf-8")):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_tour_links_name_existing_definitions():
    links = re.findall(r"\[`(\w+)`\]\(([^)]+\.py)\)", (ROOT / "docs/tour.md").read_text("utf-8"))
    assert len(links) > 30
    for name, path in links:
        assert re.search(rf"(def|class) {name}\b", (ROOT / "docs" / path).read_text("utf-8")), name
