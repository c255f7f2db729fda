"""The manual's examples run and print what it shows, and it covers every public name."""

import inspect
import re
import shlex
import shutil

import pytest
from support import TESTS

import leastwise as lw
from leastwise.cli import arguments
from leastwise.cli.running import run

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
REFERENCE = (ROOT / "docs" / "api.md").read_text("utf-8")
NAMED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for command in re.findall(r"^(?:uv run )?leastwise (.*)", code, re.M):
                assert run(shlex.split(command, comments=True)) == 0, command
        printed = capsys.readouterr().out.splitlines()
        assert [line for line in shown.splitlines() if line not in [*printed, "..."]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_covers_every_public_name():
    public = [getattr(lw, name) for name in lw.__all__]
    names = {*lw.__all__}
    for result in (lw.Fit, lw.Selection, lw.Validation, lw.Assessment):
        names |= {name for name in dir(result) if not name.startswith("_")}
    for function in filter(inspect.isfunction, public):
        parameters = inspect.signature(function).parameters.values()
        names |= {one.name for one in parameters if one.kind is not one.VAR_KEYWORD}
    assert names - NAMED == set()


@pytest.mark.parametrize("command", arguments._COMMANDS)
def test_every_flag_is_in_the_reference_or_is_a_keyword_there(command, capsys):
    assert run([command, "--help"]) == 0
    flags = set(re.findall(r"^  --([a-z-]+)", capsys.readouterr().out, re.M))
    assert len(flags) >= 5
    assert {
        f for f in flags if f"--{f}" not in REFERENCE and f.replace("-", "_") not in NAMED
    } == set()
