"""The coder and the sampler, against plain Python."""

import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.frame.coder import Coder
from leastwise.frame.level_index import coded
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.passes.merging import in_tree
from leastwise.tables.source import Batch, row_place

KINDS = {
    "text": (lambda k: f"L{k:03}", pl.String),
    "category": (lambda k: f"L{k:03}", pl.Categorical),
    "enum": (lambda k: f"L{k:03}", pl.Enum([f"L{k:03}" for k in range(39, -1, -1)])),
    "small": (int, pl.Int8),
    "long": (lambda k: 2**62 + k, pl.Int64),
    "scattered": (lambda k: k**9, pl.UInt64),
    "huge": (lambda k: 2**100 + k, pl.Int128),
    "tiny": (lambda k: (k + 1) * 1e-9 / 7, pl.Float32),
    "float": (lambda k: k / 10, pl.Float64),
    "single": (lambda k: k / 10, pl.Float32),
    "date": (lambda k: date(2020, 1, 1) + timedelta(k), pl.Date),
}


@pytest.mark.parametrize("rows", [30, 3000])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_every_type_get_their_places_and_others_none(kind, rows):
    value, dtype = KINDS[kind]
    drawn = np.random.default_rng(0).integers(-3, 40, rows).tolist()
    column = pl.Series([None if k < 0 else value(k) for k in drawn], dtype=dtype)
    present = sorted({k for k in drawn if k >= 0})
    labels, codes = coded(column)
    assert codes.tolist() == [present.index(k) if k >= 0 else -1 for k in drawn]
    known = present[::-2]
    for given in (labels.reverse().gather_every(2), labels.to_list()[::-2]):
        assert Coder(given)(column).tolist() == [
            known.index(k) if k in known else -1 for k in drawn
        ]


def test_a_number_is_one_label_however_it_is_stored_or_rounded():
    assert Coder([0.3, 2.0])(pl.Series([0.1 + 0.2, float("nan"), 2.0, 0.31])).tolist() == [
        0,
        -1,
        1,
        -1,
    ]
    assert Coder([0.3, 2.0])(pl.Series([2, 0])).tolist() == [1, -1]
    assert Coder([7, 2])(pl.Series([2.0, 2.5])).tolist() == [1, -1]


def test_a_sample_is_even_and_does_not_depend_on_the_batches():
    whole = Batch(pl.DataFrame({"row": np.arange(20_000)}), 0, row_place)
    samples = [
        in_tree(Sample.of(1000, 3, Rows(part)) for part in whole.cut(n)) for n in (700, 20_000)
    ]
    assert samples[0].frame.equals(samples[1].frame)
    assert (samples[0].total, samples[0].frame.height) == (20_000, 1000)
    for strata in (samples[0].frame["row"] // 5000, samples[0].frame["row"] % 4):
        assert np.bincount(strata) == pytest.approx([250] * 4, abs=45)


def test_a_small_fit_makes_few_calls():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"y": rng.normal(size=100), "x": rng.normal(size=100), "g": [*"abcd"] * 25})
    lw.fit("y ~ x + g", data)
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        lw.fit("y ~ x + g", data)
    finally:
        sys.setprofile(None)
    assert events.count("call") <= 1400


@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_every_type_give_the_results_of_plain_ones(kind, small_batches):
    value, dtype = KINDS[kind]
    rng, g = np.random.default_rng(0), np.arange(300) % 30
    plain = pl.DataFrame(
        {"y": rng.normal(size=300), "x": rng.normal(size=300), "g": g, "h": g // 7 % 2}
    )
    typed = plain.with_columns(g=pl.Series([value(k) for k in g.tolist()], dtype=dtype))

    def results(data):
        yield lw.fit("y ~ x", data, cluster="g")["x"].std_error
        yield lw.fit("y ~ x | g:h", data)["x"].estimate
        yield lw.fit("y ~ x | g", data)["x"].estimate
        yield lw.cross_validate("y ~ x", data, groups="g").scores.rmse
        yield lw.fit_by("y ~ x", data, ["g", "h"]).statistics["rss"].sum()
        yield lw.split(data, groups="g")[1].collect()["y"].sum()

    assert list(results(typed)) == pytest.approx(list(results(plain)), rel=1e-12)
