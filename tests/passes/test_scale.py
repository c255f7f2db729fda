"""Size changes nothing but the wait: streamed files, many files, and a cluster."""

import io
import os
import signal
import threading
import time

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from memory import peak_bytes
from support import SURVEY, assert_close, assert_same_fit, noisy_line

import leastwise as lw
from leastwise.tables import stored
from leastwise.tables.formats import query

FORMULA = "y ~ ns(x, df=3) + z + g + a * b + gappy"


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 0)


@pytest.fixture
def passes(streamed, monkeypatch):
    """A list that gains an entry each time that a table is read to its end."""
    finished, batches = [], stored.StreamedTable.batches

    def counting(table):
        yield from batches(table)
        finished.append(table)

    monkeypatch.setattr(stored.StreamedTable, "batches", counting)
    return finished


@pytest.fixture(params=["csv", "parquet"])
def folder(request, tmp_path, streamed):
    """The survey in four parts of different column orders, the last alone with the level 'j'."""
    for index, part in enumerate(SORTED.iter_slices(60)):
        part = part.select(sorted(part.columns, reverse=index % 2 == 1))
        getattr(part, f"write_{request.param}")(tmp_path / f"part-{index}.{request.param}")
    return tmp_path


SORTED = SURVEY.sort(pl.col("g") == "j", maintain_order=True)


def everything(data, **running):
    """Numbers from every kind of pass."""
    fit = lw.fit(FORMULA, data, weights="w", errors="HC3", **running)
    choice = lw.select(FORMULA, data, by="cv", **running)
    tables = [
        fit.coefficients["estimate", "std_error"],
        fit.influence(),
        fit.predict(SURVEY, "confidence"),
        [finding.size for finding in fit.check()],
        lw.fit("y ~ x + g", data, cluster="site", **running).covariance,
        lw.fit(FORMULA, data, penalty="lasso", **running).coefficients["estimate"],
        lw.fit("y ~ x + z", data, loss="huber", **running).coefficients["estimate", "std_error"],
        lw.fit("y ~ x + z", data, loss="absolute", **running).statistics.objective,
        lw.cross_validate(FORMULA, data, repeats=2, **running).predictions,
        lw.cross_validate(FORMULA, data, groups="site", folds=5, **running).by_fold,
        lw.cross_validate("y ~ x", data, folds="loo", **running).predictions,
        lw.fit_each(["y", "gappy"], "~ x + g", data, **running)[1].coefficients["estimate"],
        lw.fit("y ~ x", lw.split(data)[0], **running).coefficients["estimate"],
        choice.candidates["rss", "validation_mse"],
        choice.assess(folds=3, repeats=1).scores.mse,
    ]
    return np.concatenate([np.ravel(np.array(table, float)) for table in tables])


def test_a_streamed_folder_gives_the_answers_of_one_frame(folder):
    assert_close(everything(folder), everything(SORTED), 1e-8, 1e-10)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, worker_dashboard_address=None, **settings
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_answers_of_one_machine(folder, client):
    assert_close(everything(folder, executor=client), everything(SORTED), 1e-8, 1e-10)


def test_a_mixed_model_is_the_same_from_files_and_on_a_cluster(folder, client):
    def found(data, **running):
        fit = lw.fit("y ~ x + a + (x || site) + (1 | g)", data, weights="w", **running)
        each = lw.fit_each(["y", "gappy"], "~ x + (1 | site)", data, **running)
        tables = fit.variances()["estimate"], fit.anova()[:, 1:], fit.residuals()
        tables += each.coefficients["std_error"], each["gappy"].residuals()
        return np.concatenate([np.ravel(table.to_numpy()) for table in tables])

    want = found(SORTED)
    assert_close(found(folder), want, 1e-5, 1e-8)
    assert_close(found(folder, executor=client), want, 1e-5, 1e-8)


def test_a_mixed_model_reads_a_file_for_its_labels_and_once_more(passes, tmp_path):
    SORTED.write_parquet(path := tmp_path / "survey.parquet")
    lw.fit("y ~ x + (x | site) + (1 | g)", path).anova()
    assert len(passes) == 2


def test_a_cluster_fits_a_wide_table_as_one_machine_does(client, streamed, tmp_path):
    rng = np.random.default_rng(0)
    for part in range(3):
        pl.DataFrame(rng.normal(size=(10, 210))).write_parquet(tmp_path / f"{part}.parquet")
    there, here = (
        lw.fit("column_0 ~ .", tmp_path, penalty="ridge", executor=one) for one in (client, None)
    )
    assert_close(there.curve(), here.curve())
    assert_same_fit(there, here)


def test_a_workers_refusal_reaches_the_user(folder, client):
    with pytest.raises(lw.LeastwiseError, match=r"column 'z', .* of .*part-\d.*negative"):
        lw.fit("y ~ x", folder, weights="z", executor=client)


def test_what_a_cluster_cannot_use_is_refused(client, streamed, monkeypatch):
    with Client(client.scheduler.address, set_as_default=False) as closed:
        pass
    for executor, words in [(client.cluster, "not LocalCluster"), (closed, "has been closed")]:
        with pytest.raises(lw.LeastwiseError, match=words):
            lw.fit("y ~ x", SURVEY, executor=executor)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SURVEY.write_csv().encode())))
    with pytest.raises(lw.LeastwiseError, match="workers cannot read a pipe"):
        lw.fit("y ~ x", "-", executor=client)


def test_a_restart_of_the_cluster_is_a_refusal(client):
    busy = client.map(time.sleep, [30, 31])
    restart = threading.Thread(target=client.restart)

    def restart_once(*_):
        if restart.ident is None:
            restart.start()

    with pytest.raises(lw.LeastwiseError, match="cluster dropped the work"):
        lw.fit("y ~ x", SURVEY, executor=client, progress=restart_once)
    restart.join()
    assert all(task.cancelled() for task in busy)


def test_a_client_closed_midway_is_a_refusal(client):
    with Client(client.scheduler.address, set_as_default=False) as other:
        busy = other.map(time.sleep, [1.0, 1.1])
        with pytest.raises(lw.LeastwiseError, match="cluster"):
            lw.fit("y ~ x", SURVEY, executor=other, progress=lambda *_: other.close())
        del busy


def test_a_lazy_frame_that_workers_could_not_run_is_run_here(client, tmp_path, monkeypatch):
    monkeypatch.setattr(query, "HELD_BYTES", 0)
    monkeypatch.chdir(tmp_path)
    SURVEY.write_parquet("here.parquet")
    fit = lw.fit("y ~ x", pl.scan_parquet("h*.parquet").filter(pl.col("x") > 0), executor=client)
    assert_same_fit(fit, lw.fit("y ~ x", SURVEY.filter(pl.col("x") > 0)))


def test_the_command_line_reaches_a_scheduler(folder, client, capsys):
    from leastwise.cli.running import run

    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    assert run(["cv", FORMULA, str(folder), "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out.strip() == str(lw.cross_validate(FORMULA, SORTED))
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_a_worker_killed_midway_changes_nothing(folder, client, tmp_path_factory, monkeypatch):
    witness = tmp_path_factory.mktemp("death") / "pid"

    class Fatal(stored.StreamedTable):
        def batches(self):
            if not witness.exists():
                witness.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().batches()

    pieces = stored.StreamedTable.pieces
    monkeypatch.setattr(
        stored.StreamedTable,
        "pieces",
        lambda table: [
            Fatal(p.plans, p.kinds, p.width) if i == 2 else p for i, p in enumerate(pieces(table))
        ],
    )
    fit = lw.fit("y ~ x + z + a", folder, executor=client)
    assert int(witness.read_text()) != os.getpid()
    assert_same_fit(fit, lw.fit("y ~ x + z + a", SURVEY))


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (lambda path: lw.fit("y ~ a + b + g", path), 1),
        (lambda path: lw.fit("y ~ ns(a, df=3) + scale(b) + g", path), 2),
        (lambda path: lw.fit("y ~ a + g", path, errors="HC3"), 2),
        (lambda path: lw.fit("y ~ a + g", path, penalty="lasso"), 1),
        (lambda path: lw.fit("y ~ a + g", path, loss="huber"), 1),
        (lambda path: lw.fit_each(["y", "b", "c"], "~ a + g", path), 1),
        (lambda path: lw.cross_validate("y ~ a + g", path, folds=50, repeats=2), 2),
        (lambda path: lw.cross_validate("y ~ a + g", path, folds="loo"), 2),
        (lambda path: lw.cross_validate("y ~ a + g", path, penalty="ridge"), 2),
        (lambda path: lw.cross_validate("y ~ a + g", path, loss="huber", folds=3), 1),
        (lambda path: lw.select("y ~ a + b + g", path, by="cv"), 1),
        (lambda path: lw.select("y ~ a + b", path, by="cv", groups="g", tuning_folds=2), 2),
    ],
)
def test_rows_are_read_as_few_times_as_the_manual_says(job, expected, tmp_path, passes):
    noisy_line(2000).with_columns(g=pl.Series(["p", "q"] * 1000)).write_csv(tmp_path / "data.csv")
    job(tmp_path / "data.csv")
    assert len(passes) == expected


EVERY_PASS = """
fit = lw.fit("y ~ a * b + c", folder, errors="HC3")
fit.check(), fit.write_predictions(folder, folder + ".parquet")
lw.cross_validate("y ~ a * b + c", folder)
"""


def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak(parts, job=EVERY_PASS):
        folder = tmp_path / str(parts)
        folder.mkdir(exist_ok=True)
        for index in range(parts):
            noisy_line(50_000, index).write_parquet(folder / f"{index}.parquet")
        return peak_bytes(f"folder = {str(folder)!r}\n{job}")

    added = (70 - 20) * 50_000 * 4 * 8
    assert peak(70) - peak(20) < added / 4
    # The measure does see rows that Polars holds.
    hold = "import polars; polars.read_parquet(folder)"
    assert peak(70, hold) - peak(20, hold) > added / 2


@pytest.mark.parametrize("options", [{}, {"weights": "w", "errors": "HC1"}, {"penalty": "ridge"}])
def test_each_response_equals_its_own_fit_also_with_its_own_gaps(options, small_batches, route):
    data = SURVEY.with_columns(no_u=pl.when(pl.col("b") != "u").then("z")).sort("gappy")
    for right in ("~ x * g + offset(w)", "~ b + ns(x, df=3)"):
        responses = ["y", "gappy", "log(u)", "no_u"]
        fits = lw.fit_each(responses, right, data, **options)
        for response, fit in zip(responses, fits, strict=True):
            separate = lw.fit(f"{response} {right}", data, **options)
            assert_same_fit(fit, separate)
            assert (fit.notes, fit) == (separate.notes, fits[response])


def test_the_dot_leaves_out_every_response():
    fits = lw.fit_each(["y", "z"], "~ .", SURVEY["y", "z", "x"])
    assert [fit.coefficients["term"].to_list() for fit in fits] == [["Intercept", "x"]] * 2


def test_rows_in_time_find_their_neighbours_in_other_files_on_a_cluster(tmp_path, client):
    rng, firm, year = np.random.default_rng(0), *np.divmod(np.arange(1200), 60)
    x = rng.normal(size=1200)
    y = x + rng.normal(size=(20, 60)).cumsum(axis=1).ravel() / 3 + rng.normal(size=1200)
    panel = pl.DataFrame({"firm": firm, "year": year, "x": x, "y": y})
    files = [tmp_path / f"{part}.parquet" for part in range(3)]
    for file, rows in zip(files, panel[rng.permutation(1200)].iter_slices(400), strict=True):
        rows.write_parquet(file)
    in_time = {"time": "year", "series": "firm"}
    for formula, options in [("y ~ lag(x)", {"errors": "HAC"}), ("y ~ x", {"ar": 1})]:
        spread = lw.fit(formula, files, executor=client, **in_time, **options)
        alone = lw.fit(formula, panel, **in_time, **options)
        assert_close(
            *(one.coefficients[["estimate", "std_error"]] for one in (spread, alone)), 1e-6
        )
    spread = lw.learn(files, "y", executor=client, **in_time)
    alone = lw.learn(panel, "y", **in_time)
    assert_close(*(one.predict(panel[-5:])["prediction"] for one in (spread, alone)), 1e-6)
