import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw
from leastwise.tables.attached import Attached
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind

PLAIN = SURVEY["y", "x", "z"]


@pytest.mark.parametrize("make", [pl.Series.to_numpy, pl.Series.to_list, pl.Series.to_pandas])
def test_values_in_place_of_a_name_give_the_same_fit(streaming, save, make):
    expected = lw.fit("y ~ x + z", SURVEY, weights="w", cluster="g").coefficients
    for data in (PLAIN, save(PLAIN.write_csv())):
        fit = lw.fit("y ~ .", data, weights=make(SURVEY["w"]), cluster=make(SURVEY["g"]))
        assert_close(fit.coefficients["std_error"], expected["std_error"])


def test_validation_and_selection_take_values_too():
    named, given = {"weights": "w"}, {"weights": SURVEY["w"].to_numpy()}
    for call in (lw.cross_validate, lw.select):
        assert str(call("y ~ x + z", PLAIN, **given)) == str(call("y ~ x + z", SURVEY, **named))


def test_a_series_of_weights_is_paired_by_its_index_or_refused():
    frame = SURVEY.to_pandas()
    weights = frame["w"].sort_values()
    expected = lw.fit("y ~ x", frame[::2], weights="w").coefficients["estimate"]
    assert_close(lw.fit("y ~ x", frame[::2], weights=weights).coefficients["estimate"], expected)
    for data, values in [(frame, weights[1:]), (PLAIN, weights)]:
        with pytest.raises(lw.LeastwiseError, match="index of weights does not match"):
            lw.fit("y ~ x", data, weights=values)
    with pytest.raises(lw.LeastwiseError, match="3 values were given for weights"):
        lw.fit("y ~ x", frame, weights=[1, 2, 3])


def test_workers_get_their_own_rows_values(streaming, save):
    source = open_source(save("a\n" + "".join(f"{row}\n" for row in range(9_000))))
    table = Attached(source, {"b": np.arange(9_000)}).read(dict.fromkeys("ab", Kind.ANY))
    pieces = pickle.loads(pickle.dumps(table.pieces()))
    rows = pl.concat(batch.frame for piece in pieces for batch in piece.batches())
    assert len(pieces) > 1
    assert rows["a"].to_list() == rows["b"].to_list() == [*range(9_000)]


def test_single_values_are_one_row_or_are_repeated(read):
    single = {"x": np.float64(3), "g": "ab", "d": dt.date(2024, 1, 31), "gap": None}
    assert read(single) == {name: [value] for name, value in single.items()}
    assert read({"g": "ab", "x": [1, 2]}) == {"g": ["ab", "ab"], "x": [1, 2]}


def test_an_index_names_rows_in_messages_and_in_parts():
    frame = pd.DataFrame({"x": [1.0, 2, -3, 4], "y": [1.0, 3, 2, 5]}, index=["H", "He", "Li", "Be"])
    with pytest.raises(lw.LeastwiseError, match=r"row 2 \(index 'Li'\)"):
        lw.fit("y ~ log(x)", frame)
    for part in lw.split(frame, (0.5, 0.5)):
        assert frame.loc[part.row_labels.to_list(), "x"].tolist() == part.collect()["x"].to_list()
    assert open_source(frame.reset_index()).row_labels is None
    assert open_source(frame.set_index("y", append=True)).row_labels[1] == "He, 3.0"


def test_a_name_in_a_pandas_index_is_told_from_a_column():
    frame = pd.DataFrame({"firm": [1, 1, 2, 2], "x": [1, 2, 4, 3], "y": [2, 3, 5, 7]})
    with pytest.raises(lw.LeastwiseError, match=r"'firm' is in the index.*reset_index"):
        lw.fit("y ~ x | firm", frame.set_index("firm"))
