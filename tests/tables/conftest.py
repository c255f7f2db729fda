import polars as pl
import pytest

from leastwise.tables import stored
from leastwise.tables.formats import delimited, query, records
from leastwise.tables.opening import open_source, table
from leastwise.tables.source import Kind


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read():
    """Return the columns that `.` would take, or those wanted, as lists."""

    def read(data, wanted=None, **options):
        source = table(data, **options) if options else open_source(data)
        wanted = wanted or {c: Kind.ANY for c in source.columns if c not in source.index_columns}
        frames = [batch.frame for batch in source.read(wanted).batches()]
        return pl.concat(frames, how="vertical_relaxed").to_dict(as_series=False)

    return read


@pytest.fixture
def streaming(monkeypatch):
    """Shrink the sizes at which data are streamed, so that small files take that route."""
    for module in (query, delimited, stored):
        monkeypatch.setattr(module, "HELD_BYTES", 4_000)
    monkeypatch.setattr(records, "SAMPLE_BYTES", 1_000)
    monkeypatch.setattr(records, "BLOCK_BYTES", 5_000)
    monkeypatch.setattr(delimited, "PIECE_BYTES", 9_000)
