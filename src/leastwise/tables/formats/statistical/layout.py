"""What pyreadstat does not read, or does not check, in the bytes of a file."""

import mmap
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

Content = bytes | mmap.mmap

_RECORD = 80
_HEADING = re.compile(rb"HEADER RECORD\*{7}(LIB|MEMB|OBS)")
_FIRST_RELEASE = re.compile(rb"[89]\.0000M0")


@dataclass(frozen=True)
class Member:
    """One table of a SAS transport file. pyreadstat would take any later one for more rows."""

    name: str
    start: int
    rows_start: int
    stop: int

    def alone(self, content: Content) -> bytes:
        """Return a file that holds only this table."""
        return content[: 3 * _RECORD] + content[self.start : self.stop]

    def is_cut_short(self, content: Content, row_bytes: int) -> bool:
        """Rows are padded with blanks to whole records, and version 8 also states their number."""
        rows, rest = divmod(self.stop - self.rows_start, row_bytes)
        stated = content[self.rows_start - 32 : self.rows_start - 17].strip()
        return bool(
            self.stop % _RECORD
            or content[self.stop - rest : self.stop].strip(b" \0")
            or (stated.isdigit() and int(stated) > rows)
        )


def members_of(content: Content) -> list[Member]:
    """Return the tables of a SAS transport file."""
    headings = [one for one in _HEADING.finditer(content) if one.start() % _RECORD == 0]
    edges = [*(one.start() for one in headings), len(content)]
    members = []
    for index, heading in enumerate(headings[:-1]):
        if heading[1] == b"MEMB" and headings[index + 1][1] == b"OBS":
            start, rows, stop = edges[index : index + 3]
            described = content[start + 2 * _RECORD : start + 3 * _RECORD]
            name = described[8:].partition(b"SASDATA")[0].strip().decode(errors="replace")
            members.append(Member(name, start, rows + _RECORD, stop))
    return members


def as_later_release(content: Content) -> bytes | None:
    """Return a sas7bdat file under the next release, if it states one that Stat/Transfer also does.

    SAS aligns the rows of the first page to 8 bytes, and Stat/Transfer does not. ReadStat takes
    every file of these releases for Stat/Transfer's, unless the filler happens to be blank.
    """
    found = _FIRST_RELEASE.search(content, 216, 232)
    return found and b"1".join([content[: found.end() - 1], content[found.end() :]])


def sav_weight(stream: BinaryIO) -> int | None:
    """Return which of an SPSS file's numeric columns is its active weight, from 0."""
    heading = stream.read(176)
    order = "<" if heading[64] else ">"
    (slot,) = struct.unpack_from(f"{order}i", heading, 76)
    numeric = 0
    for _ in range(slot):  # a text takes a slot for every 8 bytes
        _, width, labelled, missing = struct.unpack(f"{order}4i16x", stream.read(32))
        (length,) = struct.unpack(f"{order}i", stream.read(4)) if labelled else (0,)
        stream.read(-(-length // 4) * 4 + 8 * abs(missing))
        numeric += width == 0
    return numeric - 1 if numeric else None


def por_weight(stream: BinaryIO) -> str | None:
    """Return the name of a portable SPSS file's active weight."""
    lines = stream.read(2**12).decode("latin-1").splitlines()
    text = "".join(line.ljust(_RECORD) for line in lines)
    fields = re.split(r"SPSSPORTA8/.{8}6/.{6}", text)[-1]
    # Each field is a tag, and a number in base 30: for a text, its length. Variables have tag 7.
    while found := re.match(r"([1-6])([0-9A-T]+)/", fields):
        end = found.end() + (0 if found[1] in "45" else int(found[2], 30))
        if found[1] == "6":
            return fields[found.end() : end]
        fields = fields[end:]
    return None
