"""Labels, times and cells mean the same through every door, at the fit and at prediction."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.design.dates import from_days, to_days
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind

NOISE = np.random.default_rng(3).normal(size=24)


def csv(**columns):
    return pl.DataFrame(columns).write_csv()


def terms(fit):
    return fit.coefficients["term"].to_list()[1:]


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return lw.load(folder / "model.json")


@pytest.mark.parametrize(
    "labels",
    [["1.1", "1.10", "1.2", "10.1"], ["1000", "1E3", "10E2", "7"], [2**60 + i for i in range(4)]],
)
def test_labels_that_are_one_float_stay_apart_as_clusters_and_groups(save, labels):
    columns = {"x": np.arange(24.0), "y": NOISE}
    path = save(csv(g=[str(label) for label in labels] * 6, **columns))
    expected = lw.fit("y ~ x", {"g": [*"abcd"] * 6, **columns}, cluster="g").coefficients
    for data in (path, {"g": labels * 6, **columns}):
        errors = lw.fit("y ~ x", data, cluster="g").coefficients["std_error"]
        np.testing.assert_allclose(errors, expected["std_error"])
        assert len(lw.split(data, (0.75, 0.25), groups="g")[1]) == 6


@pytest.mark.parametrize("make", [int, Decimal])
def test_integers_past_64_bits_are_levels_of_their_own(make):
    fit = lw.fit("y ~ C(g)", {"g": [make(10**20 + i % 3) for i in range(24)], "y": NOISE})
    assert len(terms(fit)) == 2


def test_long_identifiers_are_matched_whole_in_text_and_across_parts(save, tmp_path):
    frame = pl.DataFrame({"g": [2**60, 2**60 + 1] * 2, "y": [1.0, 5, 3, 7]})
    predictions = lw.fit("y ~ C(g)", frame).predict(save(frame.write_csv()))["prediction"]
    np.testing.assert_allclose(predictions, [2, 6, 2, 6])
    frame.write_parquet(path := tmp_path / "a.parquet")
    assert len(terms(lw.fit("y ~ C(g)", [path, save("g,y\n7,1\n")]))) == 2


def test_dotted_codes_keep_their_spelling_across_files_and_in_folder_names(save, tmp_path):
    for version in ("10.1", "9.1", "9.10"):
        save("y\n1\n2\n", f"runs/v={version}/a.csv")
    assert terms(lw.fit("y ~ C(v)", tmp_path / "runs")) == ["v[9.10]", "v[10.1]"]


def test_numbers_in_one_format_are_levels_that_a_frame_can_match(save):
    fit = lw.fit("y ~ C(dose)", save("dose,y\n0.50,1\n0.50,3\n10.00,5\n2.00,9\n"))
    assert terms(fit) == ["dose[2]", "dose[10]"]
    assert fit.predict({"dose": [0.5]})["prediction"][0] == pytest.approx(2)
    with pytest.raises(lw.LeastwiseError, match="knows it as numbers"):
        fit.predict(save("dose\n0.5\n0.50\n", "new.csv"))


def test_serial_numbers_are_named_as_written_and_still_match_numbers(save, tmp_path):
    path = save("item,y\n" + "12.19,1\n12.20,4\n12.21,9\n" * 2)
    assert terms(lw.fit("y ~ C(item)", path)) == ["item[12.20]", "item[12.21]"]
    fit = reloaded(lw.fit("y ~ C(item, base=12.2)", path), tmp_path)
    assert terms(fit) == ["item[12.19]", "item[12.21]"]
    assert fit.contrasts("item", versus="12.20")["contrast"][0] == "12.19 - 12.20"
    filled = lw.fit("y ~ C(item)", save(path.read_text() + ",0\n", "gap.csv"), gaps="fill")
    assert filled["item[12.20]"].estimate == pytest.approx(3)
    assert fit.predict({"item": [12.2]})["prediction"][0] == pytest.approx(4)


@pytest.mark.parametrize(
    ("levels", "shown"),
    [
        (["Acme Inc", "Acme Inc."], "'Acme Inc' and 'Acme Inc.'"),
        (["Jose\u0301", "Jos\xe9"], r"'Jose\u0301' and 'Jos\xe9'"),
        (["A1", "Ａ１"], "'A1' and 'Ａ１'"),
    ],
)
def test_levels_that_differ_by_a_full_stop_or_unicode_form_are_named(levels, shown):
    (note,) = lw.fit("y ~ g", {"g": [*levels, "Zed"] * 8, "y": NOISE}).notes
    assert shown in note


def test_numbers_that_agree_to_15_digits_are_one_level():
    fit = lw.fit("y ~ C(g)", {"g": [1.1 * 3, 3.3, 0.7 + 0.1, 0.8], "y": [1.0, 3, 6, 8]})
    assert terms(fit) == ["g[3.3]"]
    np.testing.assert_allclose(
        fit.predict({"g": [3.3, 1.1 * 3, 0.7 + 0.1]})["prediction"], [2, 2, 7]
    )


def test_parts_that_each_know_some_categories_agree_on_one_order(save, tmp_path):
    for name, levels in {"1": ["low", "top"], "2": ["none", "low", "mid", "top"]}.items():
        frame = pd.DataFrame(
            {"g": pd.Categorical(levels * 2, levels), "y": NOISE[: 2 * len(levels)]}
        )
        frame.to_parquet(tmp_path / f"{name}.parquet")
    save("g,y\nelse,1\nmid,2\n", "3.csv")
    assert terms(lw.fit("y ~ g", tmp_path)) == ["g[low]", "g[mid]", "g[top]", "g[else]"]


def test_a_category_of_numbers_and_an_index_survive_arrow(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical([30, 4, 100] * 8, [100, 30, 4]), "y": NOISE})
    frame.index = pd.Index(np.arange(24) ** 2, name="patient")
    frame.to_feather(path := tmp_path / "a.arrow")
    for data in (path, pa.table(frame)):
        assert terms(lw.fit("y ~ .", data)) == ["g[30]", "g[4]"]


@pytest.mark.parametrize(
    "zone", ["America/Denver", "Asia/Kolkata", dt.timezone(dt.timedelta(hours=5.75))]
)
def test_a_zone_stays_with_its_column_through_every_door(streaming, save, tmp_path, zone):
    clocks = pd.date_range("2023-01-01 08:00", periods=300, freq="D") + pd.to_timedelta(
        np.arange(300) % 15, "h"
    )
    late = clocks >= "2023-07-01"
    frame = pd.DataFrame({"at": clocks.tz_localize(zone), "y": 2.0 * clocks.hour + 5 * late})
    frame.to_parquet(parquet := tmp_path / "a.parquet")
    frame.to_feather(arrow := tmp_path / "a.arrow")
    objects = {"at": [at.to_pydatetime() for at in frame["at"]], "y": frame["y"]}
    in_utc = frame.assign(at=frame["at"].dt.tz_convert("UTC"))
    naive = save(frame.assign(at=clocks).to_csv(), "naive.csv")
    for data in (frame, parquet, arrow, objects, save(frame.to_csv())):
        fit = reloaded(lw.fit('y ~ hour(at) + I(at >= "2023-07-01")', data), tmp_path)
        np.testing.assert_allclose(fit.coefficients["estimate"], [0, 2, 5], atol=1e-9)
        for new in (in_utc, naive):
            np.testing.assert_allclose(fit.predict(new)["prediction"], frame["y"])


def test_times_that_a_zone_leaves_open_are_refused():
    naive = pd.DataFrame({"at": pd.date_range("2023-10-01", periods=24), "y": NOISE})
    zoned = naive.assign(at=naive["at"].dt.tz_localize("Europe/Rome"))
    with pytest.raises(lw.LeastwiseError, match="training data had none"):
        lw.fit("y ~ at", naive).predict(zoned)
    with pytest.raises(lw.LeastwiseError, match="skipped or repeated"):
        lw.fit("y ~ at", zoned).predict({"at": [dt.datetime(2023, 10, 29, 2, 30)]})
    with pytest.raises(lw.LeastwiseError, match="only one of these times has a zone"):
        lw.fit("y ~ I(at - start)", zoned.assign(start=naive["at"]))


def test_an_hour_that_the_clocks_repeat_is_two_levels():
    hours = pd.date_range("2023-10-29 01:00", periods=3, freq="h", tz="Europe/Rome").repeat(8)
    assert len(terms(lw.fit("y ~ C(at)", {"at": hours, "y": NOISE}))) == 2


@pytest.mark.parametrize("years", [(1938, 2004), (1955, 1968), (1998, 2031), (2020, 2024)])
def test_two_digit_years_stay_together_and_are_remembered(streaming, save, tmp_path, years):
    days = pl.date_range(dt.date(years[0], 1, 1), dt.date(years[1], 12, 31), "3d", eager=True)
    frame = pl.DataFrame({"born": days, "y": days.cast(pl.Float64)})
    for data in (frame, save(frame.write_csv(date_format="%m/%d/%y"))):
        fit = reloaded(lw.fit("y ~ born", data), tmp_path)
        np.testing.assert_allclose(fit.coefficients["estimate"], [0, 1], atol=1e-7)
        first = fit.predict(save(f"born\n{days[0]:%d%b%y}\n", "new.csv"))["prediction"][0]
        assert first == pytest.approx(frame["y"][0])


def test_the_training_file_settles_what_a_new_one_leaves_open(save):
    fit = lw.fit(
        "y ~ day + x",
        save("day;x;y\n13.01.1970;0,5;12,5\n03.02.1970;1;34\n02.01.1970;7;8\n05.01.1970;0;4\n"),
    )
    new = save("day;x\n02.03.1970;1.200\n", "new.csv")
    assert fit.predict(new)["prediction"][0] == pytest.approx(60 + 1200)
    other = save("day,x\n01/13/1970,1.200\n", "other.csv")
    assert fit.predict(other)["prediction"][0] == pytest.approx(12 + 1.2)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("04JAN2021:10:30:00", dt.datetime(2021, 1, 4, 10, 30)),
        ("4jan2021 10:30:00", dt.datetime(2021, 1, 4, 10, 30)),
        ("20141013T083000", dt.datetime(2014, 10, 13, 8, 30)),
        ("20141013T083000+0200", dt.datetime(2014, 10, 13, 6, 30, tzinfo=dt.UTC)),
        ("31DEC9999", dt.date(9999, 12, 31)),
        ("0001-01-01 00:00:00", dt.datetime(1, 1, 1)),
        ("36:30:00", dt.timedelta(hours=36.5)),
        ("-0:30", dt.timedelta(hours=-0.5)),
        ("-1 days +23:00:00", dt.timedelta(hours=-1)),
        ("-P1DT1.5S", -dt.timedelta(1, 1.5)),
        ("70:30", "70:30"),
    ],
)
def test_times_are_read_as_programs_write_them(read, save, cell, value):
    assert read(save(f"id,t\n1,{cell}\n"))["t"] == [value]


def test_a_far_off_sentinel_of_spark_is_a_date_in_any_window(streaming, read, tmp_path):
    ends = [dt.datetime(2020, 1, 1), None, dt.datetime(9999, 12, 31)] * 400
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False, "row_group_size": 70}
    pq.write_table(pa.table({"end": ends}), path := tmp_path / "a.parquet", **how)
    assert read(path) == {"end": ends}


def test_durations_are_the_same_in_a_workbook_its_export_and_a_frame(
    streaming, read, save, tmp_path
):
    hours = [0.5] * 900 + [23.75, 24, 9_000.25]
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["t", "start"])
        sheet.write_column(1, 1, [0.25] * len(hours), book.add_format({"num_format": "h:mm"}))
        sheet.write_column(1, 0, [h / 24 for h in hours], book.add_format({"num_format": "[h]:mm"}))
    export = save("t\n" + "".join(f"{int(h)}:{round(h % 1 * 60):02}\n" for h in hours))
    lengths = [dt.timedelta(hours=h) for h in hours]
    assert read(export) == {"t": lengths}
    assert read(path) == {"t": lengths, "start": [dt.time(6)] * len(hours)}
    fit = lw.fit('y ~ I(t >= "24:00")', {"t": lengths, "y": [float(h >= 24) for h in hours]})
    np.testing.assert_allclose(fit.coefficients["estimate"], [0, 1], atol=1e-12)
    with pytest.raises(lw.LeastwiseError, match="is not a duration"):
        fit.predict({"t": [dt.date(2024, 1, 1)]})


@pytest.mark.parametrize(
    "value",
    [dt.timedelta(hours=30), dt.time(6), dt.datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))],
)
def test_days_go_back_to_what_the_column_held(value):
    conventions = open_source({"t": [value]}).read({"t": Kind.ANY}).conventions["t"]
    back = from_days(to_days(pl.Series("t", [value]), conventions), conventions)[0]
    assert (back, str(back)) == (value, str(value))


def test_a_percentage_is_the_same_in_a_workbook_and_its_export(save, tmp_path):
    rates, y = [0.051, 0.07, 0.123, 0.29], [1.0, 2, 4, 3]
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["rate", "y"])
        sheet.write_column(1, 0, rates, book.add_format({"num_format": "0.0%"}))
        sheet.write_column(1, 1, y)
    export = save(csv(rate=[f"{rate:.1%}" for rate in rates], y=y))
    expected = np.polyval(np.polyfit(rates, y, 1), rates)
    for data, new in [(path, export), (export, path), (export, {"rate": rates})]:
        fit = reloaded(lw.fit("y ~ rate", data), tmp_path)
        np.testing.assert_allclose(fit.predict(new)["prediction"], expected)
    with pytest.raises(lw.LeastwiseError, match=r"could stand for 0\.05 or 5"):
        lw.fit("y ~ rate", {"rate": [5, 7, 12, 29], "y": y}).predict(export)


def test_a_model_applies_its_missing_codes_to_frames_too(save):
    fit = lw.fit("y ~ x", lw.table(save("x,y\n1,2\n-9,0\n2,4\n3,6\n"), missing=-9))
    assert fit.predict({"x": [-9, 4]})["prediction"].to_list() == [None, pytest.approx(8)]


@pytest.mark.parametrize("repeats", [2, 3_000])
@pytest.mark.parametrize(("first", "value"), [("7", 7), ("1.200", 1200)])
def test_late_proof_of_a_decimal_comma_counts_at_any_length(
    streaming, read, save, repeats, first, value
):
    text = "x\ty\n" + f"{first}\t2\n" * repeats + "2.500\t3\n" * repeats + "9\t3,5\n"
    assert read(save(text), {"x": Kind.ANY})["x"] == [value] * repeats + [2500] * repeats + [9]


def test_float32_keeps_its_spelling_beside_float64_parts(save, tmp_path):
    frame = pl.DataFrame({"x": pl.Series([0.1, 0.3], dtype=pl.Float32), "y": [1.0, 6]})
    frame.write_parquet(path := tmp_path / "a.parquet")
    fit = lw.fit("y ~ I(x == 0.3)", [path, save("x,y\n0.1,3\n0.3,8\n")])
    np.testing.assert_allclose(fit.coefficients["estimate"], [2, 5])
    np.testing.assert_allclose(fit.predict(frame)["prediction"], [2, 7])


def test_a_collected_part_keeps_codes_apart_and_measurements_as_numbers(save):
    path = save("v,x\n" + "3.1,2.50\n3.10,3.1\n" * 10)
    rows = lw.split(path)[0].collect().unique().sort("x").rows()
    assert rows == [("3.1", 2.5), ("3.10", 3.1)]


def test_a_part_of_a_table_is_predicted_in_the_models_zone():
    at = pd.date_range("2024-01-01", periods=24, freq="h", tz="Asia/Tokyo")
    frame = pd.DataFrame({"at": at, "y": np.arange(24.0)})
    part = lw.split(frame.assign(at=at.tz_convert("UTC")))[1]
    predictions = lw.fit("y ~ hour(at)", frame).predict(part)["prediction"]
    np.testing.assert_allclose(predictions, part.collect()["y"], atol=1e-12)


def test_adjusted_means_of_a_duration_are_at_durations():
    lengths = [dt.timedelta(hours=hours) for hours in (1, 10, 40)]
    effects = lw.fit("y ~ t", {"t": lengths, "y": [1.0, 10, 40]}).effects("t", at=lengths[1:])
    assert effects["t"].to_list() == lengths[1:]
    np.testing.assert_allclose(effects["estimate"], [10, 40])
