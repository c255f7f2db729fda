"""What a result prints is whole, brief where it must be, and fit for any console."""

import contextlib
import io
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import leastwise as lw
from leastwise.display.frames import readable

RNG = np.random.default_rng(0)
NAMES = [f"a_rather_long_name_for_the_measurement_number_{index}" for index in range(40)]
DATA = pl.DataFrame({name: RNG.normal(size=300) for name in NAMES}).with_columns(
    y=pl.col(NAMES[0]) + RNG.normal(size=300)
)


def test_a_table_hides_no_term_cuts_no_name_and_shows_no_p_as_zero():
    table, settings = readable(lw.fit("y ~ .", DATA).anova()), pl.Config.state()
    for shown in (table, table.sort("p_value"), table.filter(pl.col("df") == 1)):
        rows = {line.split()[0]: line.split() for line in repr(shown).splitlines()}
        assert set(NAMES) < set(rows)
        p = float(rows[NAMES[0]][table.columns.index("p_value")])
        assert p == pytest.approx(table["p_value"][0], rel=0.05, abs=0)
        assert all(f">{name}<" in shown._repr_html_() for name in NAMES)
    assert pl.Config.state() == settings
    assert "<1e-300" in str(readable(pl.DataFrame({"p_value": [0.0]})))


def test_a_readable_table_is_still_a_polars_frame():
    plain = pl.DataFrame({"term": ["a", "b"], "estimate": [1.5, None]})
    table = readable(plain)
    assert_frame_equal(pickle.loads(pickle.dumps(table)), plain)
    assert_frame_equal(pl.concat([table, plain]), pl.concat([plain, plain]))
    assert str(pl.DataFrame(table)) == str(plain)
    assert str(table.clear()).split() == ["term", "estimate"]
    assert str(table.select()) == ""


@pytest.mark.parametrize("column", ["row", "prediction", "anything"])
def test_a_million_rows_print_briefly(column):
    table = readable(pl.DataFrame({column: np.arange(1_000_000)}))
    assert len(str(table).splitlines()) < 25
    assert all(word in str(table) for word in ("999999", "1,000,000 rows"))
    assert len(table._repr_html_()) < 5000


def test_hundreds_of_indicators_print_as_one_line():
    data = DATA.with_columns(town=pl.Series([f"t{i % 150}" for i in range(300)]))
    fit = lw.fit(f"y ~ town + {NAMES[0]}", data)
    lines = [line for line in str(fit).splitlines()[1:] if "town" in line or NAMES[0] in line]
    assert [line.split()[:2] for line in lines][1:] == [["town:", "149"]]
    assert float(lines[0].split()[1]) == pytest.approx(fit.coefficients["estimate"][-1], 1e-4)
    assert len(fit.coefficients) == 151


def test_a_sparse_fit_counts_its_zeros():
    fit = lw.fit("y ~ .", DATA, penalty="lasso", strength=0.5)
    assert [name for name in NAMES if f"{name} " in str(fit)] == NAMES[:1]
    assert "39 other coefficients are 0" in str(fit)


@pytest.mark.parametrize("encoding", ["ascii", "cp1250", "cp1251", "cp932", "gbk", "utf-8"])
def test_results_print_in_any_encoding(encoding):
    data = DATA.select("y", größe=NAMES[0], 温度=NAMES[1])
    fit, stream = lw.fit("y ~ .", data), io.TextIOWrapper(io.BytesIO(), encoding)
    with contextlib.redirect_stdout(stream):
        print(fit, readable(fit.anova()), lw.select("y ~ .", data), fit.to_markdown())
    stream.seek(0)
    text = stream.read()
    assert ("R² " if encoding == "utf-8" else "R^2 ") in text
    assert ("温度" if encoding in ("cp932", "gbk", "utf-8") else r"\u6e29\u5ea6") in text
