"""Fixtures that read a report back."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from leastwise.reports import document, page


class Document(HTMLParser):
    """A report as its reader meets it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.rows, self.pictures, self._parts = set(), [], [], []
        self._in_cell = False
        self.feed(path.read_text("utf-8"))
        self.text = "".join(self._parts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self._in_cell = True
            self.rows[-1].append("")
        elif tag == "img":
            encoded = dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,")
            self.pictures.append(ElementTree.fromstring(base64.b64decode(encoded)))

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._parts.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, first):
        return next(rest for name, *rest in self.rows if name == first)


@pytest.fixture
def read():
    return Document


@pytest.fixture
def words(monkeypatch, tmp_path):
    """Read what a function writes to a path, without the pictures, which take most of the time."""
    monkeypatch.setattr(document, "picture", lambda sketch, caption: page.Paragraph(caption))
    return lambda write: Document(write(tmp_path / "report.html"))
