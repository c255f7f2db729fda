import html

import browser
import numpy as np
import polars as pl
import pytest
from support import ELEMENTS, noisy_line

import leastwise as lw

SCRIPT, IMAGE = "<script>alert(1)</script>", '"><img src=x.png>'


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    # 400 rows are the most that are drawn as shapes, which makes for the largest file.
    data = noisy_line(400, columns=[SCRIPT, "W" * 90, *"abcdefgh"]).with_columns(
        pl.Series(IMAGE, [SCRIPT, IMAGE, "</style>", "\x1b[31m"] * 100),
        y=pl.col("y") * 1e7,
        name=pl.format("<i>{}", pl.int_range(400)),
    )
    data = data.with_columns(y=pl.col("y") + 3e7 * (pl.int_range(400) % 4) * (2 + pl.col("a")))
    data = data.rename({"y": "</title>$y$"})
    return {
        "elements": lw.report(ELEMENTS, target="K", output=folder / "elements.html"),
        "hostile": lw.report(data, target="</title>$y$", output=folder / "hostile.html"),
        "fitted": lw.fit("`</title>$y$` ~ . - name", data).report(folder / "fitted.html"),
    }


@pytest.fixture(scope="module")
def chromium():
    if browser.CHROMIUM is None:
        pytest.skip("needs Chromium")
    with browser.started() as started:
        yield started


@pytest.mark.parametrize("name", ["elements", "hostile", "fitted"])
def test_a_phone_opens_it_with_no_error_request_or_sideways_scroll(chromium, reports, name):
    assert chromium.visit(reports[name], 390) == browser.Visit([], [], 0)
    assert chromium.value("document.images.length") >= 7
    assert chromium.value("document.scripts.length") == 0


def test_the_browser_notices_each_of_those_faults(chromium, tmp_path):
    page = tmp_path / "bad.html"
    page.write_text('<script>oops()</script><img src="lost.png"><p style="width:900px">wide')
    visit = chromium.visit(page, 390)
    assert "oops" in str(visit.errors)
    assert visit.requests == [(tmp_path / "lost.png").as_uri()]
    assert visit.overflow > 500


def test_a_report_is_small_and_leaves_nothing_out(reports, read):
    for path in reports.values():
        assert path.stat().st_size < 1_500_000
        assert "is left out:" not in read(path).text


@pytest.mark.parametrize("name", ["hostile", "fitted"])
def test_hostile_names_stay_text_in_the_page_and_its_pictures(reports, read, name):
    document = read(reports[name])
    assert not document.tags & {"script", "i"}
    assert "What predicts </title>$y$" in document.text
    assert f"{SCRIPT}. " in document.text
    assert "\x1b" not in document.text
    assert r"\x1b[31m" in document.text
    shown = {node.text for picture in document.pictures for node in picture.iter()}
    assert {SCRIPT, "Actual </title>$y$"} < shown
    assert not any("script" in node.tag for one in document.pictures for node in one.iter())


def test_a_large_tables_report_is_small_too(tmp_path):
    data = noisy_line(60_000).with_columns(g=np.arange(60_000) % 40)
    path = lw.fit("y ~ a + b + c + C(g)", data).report(tmp_path / "large.html")
    assert path.stat().st_size < 1_500_000


def test_the_call_that_it_shows_has_all_that_learn_was_told(tmp_path):
    data = noisy_line(60, columns=["a", "b"]).with_columns(k=pl.int_range(60) % 3)
    fit = lw.learn(data, "y", factors="k", increasing=["a"], pairs=False, bounds=(None, 99))
    page = html.unescape(fit.report(tmp_path / "learnt.html").read_text("utf-8"))
    assert "'y', factors=['k'], increasing=['a'], bounds=(None, 99), pairs=False)" in page


def test_it_says_that_intervals_allow_for_correlation_in_time(tmp_path):
    fit = lw.fit("y ~ a", noisy_line(60, columns=["a"]), errors="HAC")
    assert "correlation in time (HAC)" in fit.report(tmp_path / "hac.html").read_text("utf-8")
