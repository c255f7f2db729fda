import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import ELEMENTS, SURVEY, TESTS, R, assert_close

import leastwise as lw
from leastwise.cli.running import run
from leastwise.passes import progress
from leastwise.prediction.task import PredictionTask

DATA = TESTS / "oracle" / "survey.csv"


@pytest.fixture
def leastwise(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        assert run([str(argument) for argument in arguments]) == status
        printed = capsys.readouterr()
        assert status == 0 or not printed.out
        return printed.err if status else printed.out

    return command


def test_json_holds_the_fit_at_full_precision(leastwise):
    record, fit = (
        json.loads(leastwise("fit", "y ~ a * b", DATA, "--json")),
        lw.fit("y ~ a * b", DATA),
    )
    assert list(record) == ["formula", "coefficients", "statistics", "notes"]
    assert record["coefficients"] == fit.coefficients.to_dicts()
    assert record["statistics"] == vars(fit.statistics)
    assert_close(
        [row["estimate"] for row in record["coefficients"]], R["formulas"]["y ~ a * b"]["estimates"]
    )


def test_intervals_at_another_level_are_added(leastwise):
    expected = lw.fit("y ~ x", DATA).intervals(0.9)["term", "low", "high"].to_dicts()
    arguments = ("fit", "y ~ x", DATA, "--level", 0.9)
    assert json.loads(leastwise(*arguments, "--json"))["intervals"] == expected
    assert "90% intervals" in leastwise(*arguments)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--errors HC3 --weights w", {"errors": "HC3", "weights": "w"}),
        ("--cluster site", {"cluster": "site"}),
        ("--loss quantile --quantile 0.9", {"loss": "quantile", "quantile": 0.9}),
        ("--loss huber --delta 1.5", {"loss": "huber", "delta": 1.5}),
        (
            "--penalty lasso --strength 1 --no-standardize",
            {"penalty": "lasso", "strength": 1, "standardize": False},
        ),
        (
            "--penalty elastic-net --mix 0.2 --tuning-folds 4 --seed 3",
            {"penalty": "elastic-net", "mix": 0.2, "tuning_folds": 4, "seed": 3},
        ),
    ],
)
def test_flags_are_the_librarys_keywords(leastwise, flags, options):
    assert leastwise("fit", "y ~ x + z", DATA, *flags.split()).strip() == str(
        lw.fit("y ~ x + z", DATA, **options)
    )


def test_anova_and_checks_follow_the_table(leastwise):
    printed = leastwise("fit", "y ~ x + z + b", DATA, "--anova", "--check")
    assert "Residuals" in printed
    assert "curvature along z" in printed
    assert (
        len(json.loads(leastwise("fit", "y ~ x + b", DATA, "--anova-type", 3, "--json"))["anova"])
        == 3
    )


def test_cv_and_select_print_honest_scores(leastwise):
    record = json.loads(leastwise("cv", "y ~ x + z", DATA, "--folds", "loo", "--json"))
    assert record["scores"] == vars(lw.cross_validate("y ~ x + z", DATA, folds="loo").scores)
    printed = leastwise("select", "y ~ x + z + u", DATA, "--repeats", 2, "--save", "best.json")
    assert "winner (optimistic)" in printed
    assert "p_value" not in printed
    record = json.loads(leastwise("select", "y ~ x + z + u", DATA, "--repeats", 1, "--json"))
    assert record["best"]["formula"] == lw.load("best.json").formula == "y ~ x + z"


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_predict_adds_columns_and_keeps_every_row(leastwise, tmp_path, output):
    leastwise("fit", "y ~ x + a", DATA, "--save", "model.json")
    (tmp_path / "new.csv").write_text("id,low,x,a\n007,=1+1,-2.50,q\n008,fine,,p\n")
    leastwise("predict", "model.json", "new.csv", "--interval", "prediction", "--output", output)
    table = pl.read_csv(output, infer_schema=False) if "csv" in output else pl.read_parquet(output)
    assert table.row(0)[:4] == ("007", "'=1+1" if "csv" in output else "=1+1", "-2.50", "q")
    expected = lw.fit("y ~ x + a", SURVEY).predict(
        {"x": [-2.5, None], "a": ["q", "p"]}, "prediction"
    )
    assert_close(table["prediction", "model_low", "high"].cast(pl.Float64), expected[:, :3])


def test_no_output_is_written_over_an_input(leastwise, tmp_path):
    SURVEY.write_csv("data.csv")
    (tmp_path / "link.csv").symlink_to("data.csv")
    leastwise("fit", "y ~ x", "data.csv", "--save", "model.json")
    for output in ("data.csv", "link.csv", "model.json"):
        assert "would be lost" in leastwise(
            "predict", "model.json", "data.csv", "--output", output, status=2
        )
    assert "would be lost" in leastwise(
        "fit", "y ~ x", "data.csv", "--save", "./data.csv", status=2
    )
    assert (tmp_path / "data.csv").read_text() == SURVEY.write_csv()


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 2)]
)
def test_an_interrupted_output_leaves_nothing_behind(
    leastwise, tmp_path, monkeypatch, failure, status
):
    leastwise("fit", "y ~ x", DATA, "--save", "model.json")
    stream = PredictionTask.stream

    def failing(*arguments):
        yield from stream(*arguments)
        raise failure

    monkeypatch.setattr(PredictionTask, "stream", failing)
    leastwise("predict", "model.json", DATA, "--output", "out.csv", status=status)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "y ~ nothing", DATA],
        ["fit", "y ~ x +", DATA],
        ["fit", "y ~ x", "absent.csv"],
        ["fit", "y ~ x", DATA, "--errors", "HC9"],
        ["fit", "y ~ x", DATA, "--delta", "wide"],
        ["fit", "y ~ x", DATA, "--save", "absent/model.json"],
        ["fit", "y ~ x"],
        ["fitt"],
        ["predict", DATA, DATA],
    ],
)
def test_a_mistake_is_one_or_two_lines_and_status_2(leastwise, arguments):
    message = leastwise(*arguments, status=2)
    assert message.startswith("error: ")
    assert message.count("\n") in (1, 2)


def test_a_plain_fit_reads_standard_input_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "leastwise", "fit", "K ~ MP + r^2", "-"]
    done = subprocess.run(command, input=ELEMENTS.read_bytes(), capture_output=True, check=True)
    assert b"69 rows" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "polars" in imported
    assert not imported & {"numba", "matplotlib", "scipy.stats", "pandas", "jinja2", "rich"}


def test_a_bar_appears_only_for_long_work(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE", 600)
    lw.cross_validate("y ~ x", SURVEY, progress=True)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    lw.cross_validate("y ~ x", SURVEY, progress=True)
    assert "Reading rows" in capsys.readouterr().err


def test_a_selections_report_has_the_folds_that_were_asked_for(leastwise, tmp_path):
    leastwise("select", "y ~ x + z", DATA, "--folds", 3, "--repeats", 2, "--report", "choice.html")
    assert "3-fold validation on 240 rows, repeated 2" in (tmp_path / "choice.html").read_text(
        "utf-8"
    )


def test_a_missing_folder_is_found_before_the_fit(leastwise):
    assert "no folder" in leastwise("fit", "y ~ absent", DATA, "--save", "no/m.json", status=2)


def test_contrasts_effects_and_slopes_are_the_librarys(leastwise):
    flags = [
        "--contrasts",
        "b",
        "--effects",
        "b",
        "--slopes",
        "x",
        "--within",
        "a",
        "--versus",
        "v",
    ]
    record = json.loads(leastwise("fit", "y ~ a * b + a * x", DATA, *flags, "--json"))
    fit = lw.fit("y ~ a * b + a * x", DATA)
    assert record["contrasts"] == fit.contrasts("b", "a", "v").to_dicts()
    assert record["effects"] == fit.effects("b", by="a").to_dicts()
    assert record["slopes"] == fit.slopes("x", "a").to_dicts()
    assert "only applies with --contrasts" in leastwise(
        "fit", "y ~ b", DATA, "--versus", "v", status=2
    )


def test_by_writes_one_long_table(leastwise):
    leastwise("fit", "y ~ x", DATA, "--by", "b", "--output", "long.csv")
    slope = pl.read_csv("long.csv").filter(b="v", term="x")["estimate"]
    assert_close(slope, [lw.fit("y ~ x", SURVEY.filter(b="v"))["x"].estimate])


def test_a_learnt_model_is_saved_and_predicts(leastwise):
    flags = ["--target", "y", "--ignore", "w", "--folds", "3", "--save", "model.json", "--json"]
    record = json.loads(leastwise("learn", DATA, *flags))
    assert record["assessment"]["scores"]["r_squared"] > 0.5
    table = pl.read_csv(
        leastwise("predict", "model.json", DATA, "--interval", "prediction").encode()
    )
    assert_close(table["prediction"], lw.learn(DATA, "y", ignore="w").predict(DATA)["prediction"])


def test_learn_and_report_take_factors_and_numbers(leastwise):
    shop, size = np.arange(120) % 4, np.arange(120) % 7
    y = 3 * shop + size + np.random.default_rng(0).normal(size=120)
    pl.DataFrame({"shop": shop, "size_id": size, "y": y}).write_csv("shops.csv")
    flags = ["shops.csv", "--target", "y", "--factor", "shop", "--number", "size_id"]
    assert "y ~ s(C(shop)) + size_id" in leastwise("learn", *flags, "--no-surface", "--no-assess")
    leastwise("report", *flags)
    assert "--factor shop --number size_id" in Path("report.html").read_text("utf-8")


def test_predict_says_what_it_left_out_and_fails_if_that_is_everything(leastwise, capsys, tmp_path):
    leastwise("fit", "y ~ x + gappy", DATA, "--save", "model.json")
    gaps = SURVEY["gappy"].null_count()
    assert run(["predict", "model.json", str(DATA), "--output", "some.csv"]) == 0
    told = f"{gaps} of 240 rows could not be predicted: {gaps} with a gap in 'gappy'"
    assert told in capsys.readouterr().err
    SURVEY.filter(pl.col("gappy").is_null()).write_csv("gaps.csv")
    assert "no row" in leastwise(
        "predict", "model.json", "gaps.csv", "--output", "no.csv", status=2
    )
    assert not (tmp_path / "no.csv").exists()


def test_advice_on_the_command_line_is_a_flag(leastwise):
    assert "--penalty ridge" in leastwise("fit", "y ~ C(x) + C(z)", DATA, status=2)
    assert "--cluster site" in leastwise("fit", "y ~ x", DATA, "--groups", "site")


@pytest.mark.parametrize("command", [("fit", "y ~ x", DATA), ("select", "y ~ x + z", DATA)])
def test_a_failed_report_leaves_the_old_model_beside_the_old_page(
    leastwise, monkeypatch, tmp_path, command
):
    def full_disk(*_):
        raise lw.LeastwiseError("no space left")

    for name in ("model.json", "page.html"):
        (tmp_path / name).write_text("old")
    monkeypatch.setattr("leastwise.reports.document.write", full_disk)
    assert "no space" in leastwise(
        *command, "--save", "model.json", "--report", "page.html", status=2
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_learn_takes_bounds_and_predict_names_a_column_that_has_gone_blank(leastwise, capsys):
    words = ("learn", DATA, "--target", "z", "--no-assess", "--bounds=0,", "--save", "model.json")
    assert "outside its bounds" in leastwise(*words)
    model = lw.load("model.json")
    assert model.predict(DATA, "prediction")["low"].min() == 0
    blank = model.importance()["variable"][0]
    SURVEY.with_columns(pl.lit(None).alias(blank)).write_csv("new.csv")
    assert run(["predict", "model.json", "new.csv", "--output", "out.csv"]) == 0
    assert f"are blank in '{blank}' (100%)" in capsys.readouterr().err


def test_help_waits_for_no_library():
    script = """if True:
        import sys
        from leastwise.cli.running import run
        assert run(["fit", "--help"]) == 0
        assert not {"numpy", "polars"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
