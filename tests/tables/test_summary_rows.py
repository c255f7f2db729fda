import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from tables.writers import WRITERS

import leastwise as lw
from leastwise.tables.formats import columnar, typed
from leastwise.tables.formats.header import Header
from leastwise.tables.formats.summaries import Summaries
from leastwise.tables.source import Kind


def table_of(rows, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.gamma(9, 7, rows), rng.normal(3, 20, rows)]).round(2)


def line(label, values):
    return ",".join([*([] if label is None else [label]), *(f"{v:.10g}" for v in values)])


def layouts(values):
    """Return, for each way of adding summaries to a table, the lines below its header."""
    rows = [line(f"plot {i}", row) for i, row in enumerate(values)]
    bare, half = [line(None, row) for row in values], len(values) // 2
    early, late, total = values[:half].sum(0), values[half:].sum(0), values.sum(0)
    mean, sd = values.mean(0).round(3), values.std(0, ddof=1).round(3)

    def grouped(rows, first, second):
        return [*rows[:half], line(first, early), *rows[half:], line(second, late)]

    return {
        "mean and SD": [*rows, line("Mean", mean), line("SD", sd)],
        "SD alone": [*rows, "", line("Std. Dev.", sd)],
        "extremes": [*rows, line("Min", values.min(0)), line("Max", values.max(0))],
        "a long footer": [
            *rows,
            line("N", [len(values)] * 2),
            line("Average", mean),
            line("Median", np.median(values, 0)),
            line("CV", sd / mean),
        ],
        "total first": [line("Total", total), *rows],
        "all first": [line("All plots", total), *rows],
        "a gap for a label": [*rows, line("", total)],
        "a gap beside a mean": [*rows, line("", mean)],
        "a label of any words": [*rows, line("Yhteensä", total)],
        "no labels": [*bare, line(None, total)],
        "no labels, total first": [line(None, total), *bare],
        "no labels, sum and mean": [*bare, line(None, total), line(None, mean)],
        "a footnote": [*rows, line("Total", total), "Source: us,,"],
        "named subtotals": [*grouped(rows, "East Total", "West Total"), line("Grand Total", total)],
        "totals of groups": grouped(rows, "Total", "Total"),
        "gaps between groups": grouped(rows, "", ""),
        "nothing between groups": grouped(bare, None, None),
    }


@pytest.mark.parametrize("rows", [12, 1_500])
@pytest.mark.parametrize("layout", layouts(table_of(4)))
def test_summary_rows_are_refused_or_dropped(streaming, read, save, layout, rows):
    values = table_of(rows)
    lines = layouts(values)[layout]
    path = save("\n".join(["plot,x,y" if lines[1].count(",") == 2 else "x,y", *lines]))
    wanted = dict.fromkeys("xy", Kind.ANY)
    with pytest.raises(lw.LeastwiseError, match="not an observation"):
        read(path, wanted)
    assert read(path, wanted, total="drop") == {"x": [*values[:, 0]], "y": [*values[:, 1]]}
    assert len(read(path, wanted, total="keep")["x"]) > rows


def test_a_row_that_only_looks_like_a_summary_stays_data():
    rng = np.random.default_rng(5)
    names = ["Max", "SD", "N", "SE", "Total Recall", "All Saints", "Mean Girls", "Range", ""]
    draws = [
        lambda size: rng.integers(0, 2, size),
        lambda size: rng.integers(-3, 4, size),
        lambda size: rng.integers(1, 10, size),
        lambda size: rng.poisson(0.4, size),
        lambda size: rng.lognormal(1, 1.5, size).round(),
        lambda size: rng.normal(size=size).round(1),
    ]
    for _ in range(3_000):
        rows, width = rng.integers(4, 14), rng.integers(2, 4)
        values = draws[rng.integers(len(draws))]((rows, width))
        cells = {f"x{at}": values[:, at].astype(float) for at in range(width)}
        if rng.random() < 0.5:
            cells["g"] = [f"site {row}" for row in range(rows)]
            cells["g"][rng.choice([0, -1, rng.integers(rows)])] = rng.choice(names) or None
        positions = {name: at for at, name in enumerate(cells)}
        header = Header(positions, len(cells), 2, (*range(width, len(cells)),), (*range(width),))
        assert not Summaries(header).find([(pl.DataFrame(cells), range(rows))]), cells


def test_a_total_may_hold_a_ratio_and_a_subtotal_may_have_one_row(read, save):
    counts = [(120, 51), (154, 73), (191, 38), (117, 94), (172, 45), (754, 301)]
    path = save("a,b,ratio\n" + "".join(f"{a},{b},{a / b:.2f}\n" for a, b in counts))
    assert read(path, total="drop")["b"] == [51, 73, 38, 94, 45]
    path = save("g,x,y\na,10,3\nb,25,4\nE Total,35,7\nc,7,2\nW Total,7,2\nd,1,1\n")
    assert read(path, total="drop")["g"] == [*"abcd"]


def test_a_table_of_nothing_but_summaries_is_data(read, save):
    assert read(save("case,x\nMin,1\nMean,2\nMax,3\n"))["x"] == [1, 2, 3]


def test_total_may_be_a_level(read, save):
    kinds = ["Partial", "Total"] * 10
    path = save("\n".join(["surgery,x,y", *map(line, kinds, table_of(20))]))
    assert read(path)["surgery"] == kinds


def test_a_sheets_own_formulas_mark_its_summaries(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["x", "y"], [1, 4], [2, 2], ["=MAX(A2:A3)", "=SUM(B2:B3)"]]):
            sheet.write_row(row, 0, cells)
    with pytest.raises(lw.LeastwiseError, match=r"row 4 of a\.xlsx sums up"):
        read(path)
    assert read(path, total="drop") == {"x": [1, 2], "y": [4, 2]}


def test_margins_of_a_frame_are_refused_but_a_firm_called_total_is_not(tmp_path):
    frame = pd.DataFrame(table_of(9), columns=["x", "y"], index=[*"abcdefgh", "Total"])
    assert lw.fit("y ~ x", frame).statistics.n == 9
    frame.loc["Total"] = frame[:-1].sum()
    frame.to_parquet(path := tmp_path / "a.parquet")
    for data in (frame, path, pl.from_pandas(frame.reset_index())):
        with pytest.raises(lw.LeastwiseError, match=r"row 8 of .* is labelled 'Total'"):
            lw.fit("y ~ x", data)


@pytest.mark.parametrize("rows", [3, 3_000])
def test_last_row_stops_before_a_second_table(streaming, read, save, rows):
    path = save("Yields\nx,y\n" + "1,2\n" * rows + "\nCosts\nitem,unit,price\n" + "a,b,3\n" * 300)
    assert read(path, last_row=rows + 2) == {"x": [1] * rows, "y": [2] * rows}


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "parquet", "arrow", "dta", "sav", "xpt"])
@pytest.mark.parametrize("layout", ["total first", "mean and SD", "no labels", "named subtotals"])
def test_every_format_finds_the_same_summaries(read, tmp_path, layout, suffix):
    values = table_of(14)
    lines = [line for line in layouts(values)[layout] if line]
    names = "plot,x,y" if lines[1].count(",") == 2 else "x,y"
    frame = pl.read_csv(io.StringIO("\n".join([names, *lines])))
    WRITERS[suffix](frame, path := tmp_path / f"a.{suffix}")
    for data in (path, tmp_path):
        with pytest.raises(lw.LeastwiseError, match="not an observation"):
            read(data)
        assert read(data, total="drop")["x"] == [*values[:, 0]]
        assert len(read(data, total="keep")["x"]) == len(lines)


def test_a_long_file_is_looked_through_when_its_end_gives_cause(streaming, monkeypatch, tmp_path):
    monkeypatch.setattr(typed, "_END_ROWS", 100)
    monkeypatch.setattr(columnar, "batch_rows", lambda width: 53)
    lines = layouts(values := table_of(1_000))["named subtotals"]
    frame = pl.read_csv(io.StringIO("\n".join(["plot,x,y", *lines])))
    frame.write_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(lw.LeastwiseError, match=r"row 500 of a\.parquet is labelled 'East Total'"):
        lw.fit("y ~ x", path)
    pieces = lw.table(path, total="drop").read({"x": Kind.ANY}).pieces()
    assert len(pieces) > 1
    assert [x for one in pieces for b in one.batches() for x in b.frame["x"]] == [*values[:, 0]]


def test_a_total_may_be_a_value_label_or_end_a_long_query(streaming, tmp_path):
    x, y = np.vstack([values := table_of(400), values.sum(0)]).T
    frame = pl.DataFrame({"region": [*np.arange(400) % 7, 99], "x": x, "y": y})
    labels = {"region": {99: "Total"}}
    pyreadstat.write_dta(frame, path := str(tmp_path / "a.dta"), variable_value_labels=labels)
    query = frame.lazy().with_columns(pl.col("region").cast(pl.String).replace("99", "Total"))
    for data, row in [(path, 401), (query, 400)]:
        with pytest.raises(lw.LeastwiseError, match=f"row {row} of .* is labelled 'Total'"):
            lw.fit("y ~ x", data)


@pytest.mark.parametrize("odd", [pa.array([Decimal(1)] * 3, pa.decimal256(50)), [[1], [], [2]]])
def test_the_check_passes_over_a_column_that_no_model_could_use(read, tmp_path, odd):
    table = pa.table({"odd": odd, "y": [1, 5, 2]})
    pq.write_table(table, tmp_path / "a.parquet")
    with pa.ipc.new_file(tmp_path / "b.arrow", table.schema) as writer:
        writer.write_table(table)
    assert read(tmp_path, {"y": Kind.ANY}) == {"y": [1, 5, 2] * 2}


def test_a_footers_label_may_stand_in_any_column_of_a_typed_file(tmp_path):
    frame = pl.DataFrame({name: [*"pqrs"] for name in "abcdefg"} | {"y": [3, 1, 4, 2]})
    frame.with_columns(pl.col("g").replace("s", "Total")).write_parquet(path := tmp_path / "a")
    with pytest.raises(lw.LeastwiseError, match="row 3 of a is labelled 'Total'"):
        lw.table(path)
