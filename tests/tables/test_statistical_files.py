"""Stata, SPSS and SAS: what their numbers stand for, and what their bytes can hide."""

import datetime as dt
import gzip
import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support import TESTS, assert_close

import leastwise as lw
from leastwise.cli.running import run
from leastwise.tables.source import Kind

WRITE = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}
DAY, MOMENT = dt.date(2019, 7, 1), dt.datetime(2019, 7, 1, 14, 30, 5)
DAYS, SECONDS = (DAY - dt.date(1960, 1, 1)).days, (MOMENT - dt.datetime(1960, 1, 1)).total_seconds()
SPSS = (dt.date(1960, 1, 1) - dt.date(1582, 10, 14)).days * 86_400


@pytest.fixture
def write(tmp_path):
    def write(suffix, columns, name="a", **how):
        WRITE[suffix](pd.DataFrame(columns), path := str(tmp_path / f"{name}.{suffix}"), **how)
        return tmp_path / path

    return write


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "value"),
    [
        ("dta", "%-tdMonth_dd,_CCYY", DAYS, DAY),
        ("dta", "%dN/D/Y", -1, dt.date(1959, 12, 31)),
        ("dta", "%tcDDmonCCYY_HH:MM", SECONDS * 1000, MOMENT),
        ("dta", "%tcHH:MM", SECONDS * 1000, MOMENT),
        ("dta", "%tC", (SECONDS + 27) * 1000, MOMENT),
        ("dta", "%tC", 86_400_000, dt.date(1960, 1, 2)),
        ("dta", "%tchh:MM_am", 3_600_000, dt.time(1)),
        ("dta", "%tcHH:MM:SS", 30 * 3_600_000, dt.timedelta(hours=30)),
        ("dta", "%ty", 2019, 2019),
        ("sav", "QYR8", SPSS + DAYS * 86_400, DAY),
        ("sav", "EDATE10", SPSS + SECONDS, MOMENT),
        ("sav", "DATETIME22.2", SPSS + SECONDS + 0.25, MOMENT.replace(microsecond=250_000)),
        ("sav", "MTIME8", -90, dt.timedelta(seconds=-90)),
        ("sav", "DTIME11", 900 * 86_400, dt.timedelta(900)),
        ("sav", "MONTH3", 7, 7),
        ("por", "WKYR10", SPSS + DAYS * 86_400, DAY),
        ("por", "DTIME11", 400_000, dt.timedelta(seconds=400_000)),
        ("xpt", "YYQ6.", DAYS, DAY),
        ("xpt", "yymmddn8.", DAYS, DAY),
        ("xpt", "DTDATE9.", SECONDS, MOMENT),
        ("xpt", "NLDATM30.", SECONDS, MOMENT),
        ("xpt", "MMSS8.2", 86_400, dt.timedelta(1)),
        ("xpt", "TOD8.", 600, dt.time(0, 10)),
        ("xpt", "COMMA9.2", 600, 600),
    ],
)
def test_a_number_is_the_time_that_its_format_says(write, read, suffix, display, stored, value):
    path = write(suffix, {"T": [stored, None], "Y": [1.0, 2]}, variable_format={"T": display})
    assert read(path)["T"] == [value, None]


@pytest.mark.parametrize(
    ("display", "per_year", "days"),
    [("%tw", 52, [1, 8, 15]), ("%tmMon_CCYY", 12, [1, 32, 60]), ("%tq", 4, [1, 91, 182])],
)
def test_statas_periods_are_counts_that_have_a_dates_parts(
    write, tmp_path, display, per_year, days
):
    counts = np.add.outer(
        [-per_year, per_year, 59 * per_year], range(3)
    ).ravel()  # 1959, 1961, 2019
    y = np.add.outer([1959, 1961, 2019], np.array(days) / 1000).ravel()
    path = write("dta", {"t": counts, "y": y}, variable_format={"t": display})
    assert lw.fit("y ~ t", path)["t"].estimate == pytest.approx(np.polyfit(counts, y, 1)[0])
    lw.fit("y ~ 0 + year(t) + yearday(t)", path).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    assert_close(fit.coefficients["estimate"], [1, 0.001])
    assert_close(fit.predict({"t": counts})["prediction"], y)
    assert_close(fit.effects("year(t)", at=[2000, 2001])["estimate"].diff()[1], 1)


def test_a_date_is_its_stored_number_on_request(write, read):
    path = write("xpt", {"t": [DAYS]}, variable_format={"t": "MONYY7."})
    assert read(path, codes="t") == {"t": [DAYS]}


def test_a_code_may_be_missing_in_one_column_alone(write, read, capsys):
    path = write("sav", {"a": [1.0, 9, 2, 4], "b": [9.0, 3, -1, 2], "c": [1.0, 9, 8, 0]})
    assert read(path, missing={"A": 9}) == {
        "a": [1, None, 2, 4],
        "b": [9, 3, -1, 2],
        "c": [1, 9, 8, 0],
    }
    assert read(path, missing=[-1, {"c": [8, 9]}])["b"] == [9, 3, None, 2]
    assert run(["fit", "c ~ b", str(path), "--missing", "b=9", "--json"]) == 0
    assert '"n": 3' in capsys.readouterr().out
    with pytest.raises(lw.LeastwiseError, match="no column 'd'"):
        read(path, missing={"d": 9})


def test_a_code_that_is_no_answer_may_be_compared_but_not_computed_with(write):
    columns = {"ed": [1.0, 2, -8] * 3, "sex": [*"mfmfmfmff"], "x": np.arange(9.0) ** 2}
    labels = {
        "ed": {1: "school", 2: "degree", -8: "Don't know"},
        "sex": {"m": "male", "f": "female"},
    }
    path = write("sav", columns | {"y": np.arange(9.0)}, variable_value_labels=labels)
    for terms in ("I(ed == 2)", "C(ed) + x:I(ed != -8)", 'I(sex == "m")'):
        plain = lw.fit(f"y ~ {terms}", columns | {"y": np.arange(9.0)})
        assert_close(lw.fit(f"y ~ {terms}", path).predict(path)["prediction"], plain.fitted())
    for terms in ("I(ed > 1)", "ed + x:I(ed > 1)", "ed + offset(ed)"):
        with pytest.raises(lw.LeastwiseError, match=r'row 3 .* -8 is labelled "Don'):
            lw.fit(f"y ~ {terms}", path)


def test_a_code_among_dates_is_refused_until_it_is_called_missing(write, read):
    how = {"variable_format": {"t": "%td"}, "variable_value_labels": {"t": {-9: "Never"}}}
    for code in (-9, 99_999_999):
        path = write("dta", {"t": [DAYS, code]}, **how)
        with pytest.raises(lw.LeastwiseError, match=f"row 2 of a.dta: '{code}' is a code"):
            read(path)
        assert read(path, missing=code) == {"t": [DAY, None]}


@pytest.mark.parametrize(("encoding", "word"), [("mac_cyrillic", "да"), ("s_jis", "はい")])
def test_any_encoding_that_python_knows_applies_to_names_labels_and_text(
    tmp_path, read, encoding, word
):
    disguised = word.encode(encoding).decode("latin-1")
    frame = pd.DataFrame({"QQQQ": [disguised, "x"], "g": pd.Categorical([disguised, "z"])})
    frame.to_stata(path := tmp_path / "a.dta", version=114, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"QQQQ", word.encode(encoding).ljust(4, b"\0")))
    assert read(path, encoding=encoding) == {word: [word, "x"], "g": [word, "z"]}
    with pytest.raises(lw.LeastwiseError, match="is not in ascii"):
        read(path, encoding="ascii")


def test_text_that_cannot_be_decoded_matters_only_if_it_is_used(write, read):
    path = write("dta", {"remark": ["QQ", "b", "c"], "y": [1.0, 5, 2]})
    path.write_bytes(path.read_bytes().replace(b"QQ", b"\xe9t"))
    assert read(path, {"y": Kind.ANY}) == {"y": [1, 5, 2]}
    with pytest.raises(lw.LeastwiseError, match="State its encoding"):
        read(path)
    assert read(path, encoding="latin_1")["remark"][0] == "ét"


@pytest.mark.parametrize("suffix", ["sav", "por"])
def test_an_active_weight_is_named_unless_it_is_used(suffix, capsys):
    path = TESTS / "tables" / f"weighted.{suffix}"  # as weighted.sps makes them
    assert "by 'N'" in lw.fit("Y ~ X", path).notes[0]
    weighted = lw.fit("Y ~ X", path, weights="n")
    assert (weighted.notes, weighted["X"].estimate) == ((), pytest.approx(26 / 4 - 7 / 3))
    assert run(["fit", "Y ~ X", str(path)]) == 0
    assert "--weights N" in capsys.readouterr().out


def test_a_portable_files_missing_range_is_a_gap_and_a_folder_finds_it(write, read, tmp_path):
    assert read(TESTS / "tables" / "weighted.por")["AGE"] == [30, None, 50, 60]
    write("por", {"X": [1.5, 2]}), write("sav", {"X": [3.0]}, name="b")
    assert read(tmp_path) == {"X": [1.5, 2, 3]}


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_files_tables_are_read_one_at_a_time(write, read, save, version):
    tables = {"AE": {"x": [1.0, 2, 3]}, "DM": {"g": ["a", "b"], "y": [4.0, 5]}, "EX": {"z": [6.0]}}
    first, *later = (
        write("xpt", table, table_name=name, file_format_version=version).read_bytes()
        for name, table in tables.items()
    )
    library = first + later[0][240:] + later[1]  # the last is a whole file, as `cat` would add it
    for path in (save(library, "all.xpt"), save(gzip.compress(library), "all.gz")):
        assert [read(path), read(path, sheet="DM"), read(path, sheet=3)] == [*tables.values()]
    assert "table 'AE'" in lw.fit("x ~ 1", path).notes[0]
    with pytest.raises(lw.LeastwiseError, match="are 'AE', 'DM', 'EX'"):
        read(path, sheet="LB")


@pytest.mark.parametrize(("version", "lost"), [(5, 7), (5, 80), (8, 240), (5, 2_900)])
def test_a_transport_file_that_is_cut_anywhere_is_refused(write, read, save, version, lost):
    columns = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 100)), strict=True))
    whole = write("xpt", columns, file_format_version=version).read_bytes()
    with pytest.raises(lw.LeastwiseError, match=r"cut\.xpt is cut short"):
        read(save(whole[:-lost], "cut.xpt"))


def old_sas_file(rows, filler):
    """Return a 32-bit sas7bdat file of one numeric column, x, whose rows follow its description."""
    heading, page = bytearray(1024), bytearray(2048)
    heading[12:40] = bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f10112222002222010232")
    heading[70], heading[84:92], heading[216:224] = 62, b"SAS FILE", b"9.0000M0"
    struct.pack_into("<3i", heading, 196, len(heading), len(page), 1)
    row_size = bytearray(b"\xf7" * 4).ljust(480, b"\0")
    for at, value in {20: 8, 24: len(rows), 36: 1, 60: len(rows)}.items():
        struct.pack_into("<i", row_size, at, value)
    described = [
        row_size,
        b"\xf6" * 4 + struct.pack("<i4x", 1),
        struct.pack("<ih10x", -3, 36) + b" " * 24 + b"x   " + bytes(4),
        struct.pack("<ih6x4h8x", -1, 16, 0, 36, 1, 0),
        struct.pack("<ih6xiihb9x", -4, 20, 0, 8, 4, 1),
    ]
    struct.pack_into("<3h", page, 16, 512, len(described) + len(rows), len(described))
    end = len(page)
    for index, part in enumerate(described):
        page[end - len(part) : end], end = part, end - len(part)
        struct.pack_into("<2i", page, 24 + 12 * index, end, len(part))
    stored = filler + np.array(rows, "<f8").tobytes()
    page[84 : 84 + len(stored)] = stored
    return bytes(heading + page)


@pytest.mark.parametrize("filler", [b"", bytes(4), b"    ", b"\x10\x27\0\0"])
def test_the_first_rows_of_an_old_sas_file_are_found_with_or_without_filler(read, save, filler):
    rows = np.random.default_rng(2).normal(size=30).tolist()
    assert read(save(old_sas_file(rows, filler), "a.sas7bdat")) == {"x": rows}


def test_an_old_sas_file_that_makes_sense_in_both_layouts_is_refused(read, save):
    either = struct.unpack("<2d", b"\0\0\x20\x40\0\0\x10\x40" * 2)
    with pytest.raises(lw.LeastwiseError, match="can be read in two ways"):
        read(save(old_sas_file(either, b"\1\0\0\0"), "a.sas7bdat"))


SIZES = {"size": {1: "small", 2: "medium", 4: "large"}}


@pytest.mark.parametrize(
    "term", ["x:I(size == 2)", "x:I(2 != size)", "x:I(size > 1)", "x:log(size)", "offset(size^2)"]
)
def test_a_labelled_term_stays_a_factor_while_arithmetic_takes_its_codes(write, tmp_path, term):
    rng = np.random.default_rng(4)
    columns = {
        "size": rng.choice([1, 2, 4], 40),
        "x": rng.normal(size=40),
        "y": rng.normal(size=40),
    }
    fit = lw.fit(f"y ~ size + {term}", write("dta", columns, variable_value_labels=SIZES))
    plain = lw.fit(f"y ~ C(size) + {term}", columns)
    assert fit.coefficients["term"].to_list()[1:3] == ["size[medium]", "size[large]"]
    assert_close(fit.coefficients["estimate"], plain.coefficients["estimate"])
    assert_close(fit.effects("size")["estimate"], plain.effects("size")["estimate"])
    fit.save(tmp_path / "model.json")
    named = columns | {"size": [SIZES["size"][code] for code in columns["size"]]}
    for new in (columns, named):
        assert_close(lw.load(tmp_path / "model.json").predict(new)["prediction"], plain.fitted())


@pytest.mark.parametrize("formula", ["y ~ pay", "pay ~ y", "y ~ log(pay)", "y ~ s(pay)", "y ~ ."])
def test_a_labelled_code_among_quantities_is_refused_until_it_is_settled(write, formula):
    pay, y = [12.0, 30, 98, 21, 44, 17, 35], [1.0, 3, 9, 2, 5, 1, 3]
    path = write("sav", {"pay": pay, "y": y}, variable_value_labels={"pay": {98: "weiß nicht"}})
    with pytest.raises(lw.LeastwiseError, match=r"row 3 of a\.sav: 98 is labelled 'weiß nicht'"):
        lw.fit(formula, path)
    for options, third in [({"missing": 98}, None), ({"codes": "Pay"}, 98.0)]:
        plain = lw.fit(formula, {"pay": [*pay[:2], third, *pay[3:]], "y": y})
        assert_close(
            lw.fit(formula, lw.table(path, **options)).statistics.rss, plain.statistics.rss
        )


@pytest.mark.parametrize(
    ("codes", "labels", "quantities"),
    [
        ([1, 2, 3, 5], {1: "never", 5: "always", 9: "Refused"}, True),
        ([0, 3, 5, 10], {0: "left", 5: "centre", 10: "right"}, True),
        ([1, 2, 3, 4], {1: "against", 3: "neutral", 5: "for"}, True),
        ([0, 35, 90, 100], {0: "cold", 100: "warm"}, True),
        ([0, 1, 2, 8], {8: "8 children or more"}, True),
        ([1, 2, 3, 4], {9: "Refused"}, True),
        ([1, 2, 5, 9], {1: "never", 5: "always", 9: "Refused"}, False),
        ([1, 2, 3, 3], {1: "north", 3: "west"}, False),
        ([0, 1, 8, 9], {0: "none", 9: "9. Don't know"}, False),
        ([1, 2, 9, 9], {1: "low", 2: "high", 9: "No answer"}, False),
    ],
)
def test_labels_that_only_mark_a_scale_leave_its_codes_quantities(
    write, read, codes, labels, quantities
):
    path = write("dta", {"q": codes}, variable_value_labels={"q": labels})
    if quantities:
        assert read(path, {"q": Kind.AMOUNT}) == {"q": codes}
    else:
        with pytest.raises(lw.LeastwiseError, match="may be no quantity"):
            read(path, {"q": Kind.AMOUNT})


def test_a_code_with_no_label_is_a_level_of_its_own_in_its_place(write):
    labels = {"g": {1: "3", 20: "many"}}
    path = write(
        "sav", {"g": [1.0, 3, 20, 100] * 2, "y": [0.0, 1, 2, 3] * 2}, variable_value_labels=labels
    )
    fit = lw.fit("y ~ 0 + C(g)", path)
    assert fit.coefficients["term"].to_list() == ["g[3 (1)]", "g[3 (3)]", "g[many]", "g[100]"]
    assert_close(fit.predict({"g": [3, 100]})["prediction"], [1, 3])


def test_a_refusal_in_new_data_is_not_predicted_as_a_quantity(write):
    fit = lw.fit("y ~ age", {"age": [20, 30, 40], "y": [1.0, 2, 4]})
    new = write("dta", {"age": [25, 999]}, variable_value_labels={"age": {999: "Refused"}})
    with pytest.raises(lw.LeastwiseError, match="999 is labelled 'Refused'"):
        fit.predict(new)


def test_labels_that_are_other_codes_are_told_apart_or_refused(write, save):
    labels = {"cars": {1: "0", 2: "1", 3: "2+"}}
    path = write(
        "sav", {"cars": [1.0, 2, 3] * 2, "y": [10.0, 20, 30] * 2}, variable_value_labels=labels
    )
    fit = lw.fit("y ~ cars", path)
    for new, expected in [
        ({"cars": [1, 3]}, [10, 30]),
        ({"cars": ["1"]}, [20]),
        (save("cars\n1\n2+\n"), [20, 30]),
    ]:
        assert_close(fit.predict(new)["prediction"], expected)
    with pytest.raises(
        lw.LeastwiseError, match="may be the level '1', or the code of the level '0'"
    ):
        fit.predict({"cars": [1]})


def test_declared_ranges_are_gaps_in_any_new_data_also_after_saving(write, tmp_path):
    columns = {"x": [1.0, 2, 3, 5, -4], "g": [1.0, 2, 1, 2, 8], "y": [2.0, 5, 6, 11, 0]}
    ranges = {"x": [{"lo": -np.inf, "hi": -1}], "g": [{"lo": 7, "hi": 9}]}
    labels = {"g": {1: "a", 2: "b", 8: "Refused"}}
    path = write("sav", columns, missing_ranges=ranges, variable_value_labels=labels)
    lw.fit("y ~ x + g", path).save(tmp_path / "model.json")
    new = pd.DataFrame({"x": [4, -1, -1e9, 4], "g": [2, 1, 1, 7]})
    new.to_parquet(parquet := tmp_path / "new.parquet")
    for data in (new, parquet):
        assert_close(
            lw.load(tmp_path / "model.json").predict(data)["prediction"], [9, None, None, None]
        )
