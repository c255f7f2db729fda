"""The manual's examples run and print what it shows, and it covers every public name."""

import inspect
import re

import manual
import pytest
from manual import EXAMPLE, ROOT, figures_in, run_examples

import leastwise as lw
from leastwise.cli import arguments
from leastwise.cli.running import run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *manual.PAGES]
REFERENCE = "".join(
    (ROOT / "docs" / "reference" / name).read_text("utf-8")
    for name in ("api.md", "command-line.md")
)
NAMED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=name_of
)
def test_examples_print_what_is_shown_and_save_the_figures(page, tmp_path):
    text = page.read_text("utf-8")
    for printed, shown in run_examples(text, tmp_path):
        lines = [*printed.splitlines(), "..."]
        assert [line for line in shown.splitlines() if line not in lines] == []
    for picture in (tmp_path / name for name in figures_in(text) if page in manual.PAGES):
        assert picture.exists() or picture.with_suffix(".html").exists()


@pytest.mark.parametrize("page", sorted((ROOT / "docs" / "guides").glob("*.md")), ids=name_of)
def test_a_guide_starts_with_a_call_and_a_picture(page):
    text = page.read_text("utf-8")
    opening = text[: text.index("](../figures/")]
    assert len(EXAMPLE.findall(opening)) == 1


def test_every_figure_is_shown():
    shown = {name for page in manual.PAGES for name in figures_in(page.read_text("utf-8"))}
    assert shown == {path.name for path in (ROOT / "docs" / "figures").iterdir()}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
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
