"""The README and the manual say what the product does. CONTRIBUTING.md has their conventions."""

import contextlib
import re
import runpy
import shutil

import pytest

from hopline.cli.main import build_parser, main
from tests.conftest import ROOT
from tests.pages import PAGES, Reader, blocks


def pages(wanted):
    slow = ["inputs.md", "linked-tables.md", "models.md"]
    slow += ["first-recommendations.md", "recommendations.md", "questions.md"]
    marks = dict.fromkeys(slow, pytest.mark.slow)
    chosen = filter(wanted, PAGES)
    return [pytest.param(page, id=page.name, marks=marks.get(page.name, ())) for page in chosen]


@pytest.fixture(scope="module")
def after_the_demo(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("demo")):
        assert main(["demo"]) == 0
    return folder


@pytest.fixture
def reader(after_the_demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_the_demo, tmp_path / "reader"))
    with Reader() as opened:
        yield opened


@pytest.mark.parametrize("page", pages(lambda page: any(block.runs for block in blocks(page))))
def test_a_pages_commands_run_on_the_demos_files(page, reader):
    for block in blocks(page):
        reader.follow(block)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("    hopline predict demo \\\n        nobody\n", "nobody"),
        ("```python\nassert 1 == 2, 'wrong'\n```\n", "wrong"),
        ("    hopline list --store /srv/hopline\n", "not run"),
    ],
)
def test_a_page_with_a_wrong_command_fails(reader, tmp_path, text, fault):
    (page := tmp_path / "page.md").write_text(f"<!-- not run: wrong -->\n\n{text}\nBut:\n\n{text}")
    marked, plain = blocks(page)
    reader.follow(marked)
    with pytest.raises(AssertionError, match=fault):
        reader.follow(plain)


def test_every_command_and_option_that_is_shown_exists():
    [commands] = [action.choices for action in build_parser()._actions if action.choices]
    for page in PAGES:
        lines = re.findall(r"`hopline ([a-z][^`]*)`", page.read_text())
        shown = [re.split(r"[\s\[\]]+", line) for line in lines]
        for block in blocks(page):
            if block.is_python:
                compile(block.text, page.name, "exec")
            elif block.is_shell:
                shown += [words[1:] for _, words in block.commands() if words[0] == "hopline"]
        for name, *words in shown:
            assert name in commands, f"{page.name}: hopline {name}"
            own = words[: words.index("|")] if "|" in words else words
            flags = {word.partition("=")[0] for word in own if word.startswith("--")}
            unknown = flags - commands[name]._option_string_actions.keys()
            assert not unknown, f"{page.name}: hopline {name}"


def test_the_options_page_is_what_the_specs_give():
    lines = runpy.run_path(str(ROOT / "docs/make_options.py"))["lines"]()
    assert (ROOT / "docs/options.md").read_text() == "\n".join(lines) + "\n", "run `make docs`"


def test_every_link_between_pages_leads_somewhere():
    for page in {*PAGES, *ROOT.glob("*.md")}:
        for path, part in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name}: {path}"
            if part:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert part in anchors, f"{page.name}: {path}#{part}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[[^]]+\]\((docs/[^)]+)\) \|", (ROOT / "README.md").read_text())
    assert {ROOT / path for path in listed} == set(ROOT.glob("docs/*.md"))


def test_every_page_that_the_code_names_exists():
    folders = ["benchmarks", "hopline", "service", "storage", "tests", "workers"]
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    for file in [*files, *ROOT.glob("examples/*.py"), *ROOT.glob("*.yml"), ROOT / "Makefile"]:
        for path in re.findall(r"\bdocs/[\w-]+\.md", file.read_text()):
            assert (ROOT / path).exists(), f"{file}: {path}"
