"""The saved file: versioned JSON with no rows and no code. See docs/reference/saved-models.md."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.storage import version_1
from leastwise.storage.schema import SAVED_MODEL, SavedModel
from leastwise.tables.writing import atomic

FORMAT, VERSION = "leastwise-model", 3
# Version 3 only adds keys, each of which has a default.
_READERS = {1: version_1.migrate, 2: SAVED_MODEL.read, VERSION: SAVED_MODEL.read}


def save(saved: SavedModel, path: Path) -> None:
    text = to_json(saved)
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="ascii")


def load(path: str | PathLike[str]) -> SavedModel:
    try:
        with Path(path).expanduser().open("rb") as file:
            # A large data file given by mistake is refused without being read.
            start = file.read(4096)
            content = start + file.read() if b"{" in start[:64] else b""
    except (OSError, TypeError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise LeastwiseError(f"cannot read the model {path}: {reason}.") from None
    return from_json(content, str(path))


def to_json(saved: SavedModel) -> str:
    body = SAVED_MODEL.write(saved)
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body), "model": body}
    try:
        return json.dumps(document, allow_nan=False) + "\n"
    except ValueError:
        raise LeastwiseError("a level is infinite, and JSON cannot hold that. Rename it.") from None


def from_json(content: str | bytes, name: str) -> SavedModel:
    foreign = LeastwiseError(
        f"{name} is not a saved Leastwise model. Make one with --save or Fit.save."
    )
    damaged = LeastwiseError(
        f"{name} is damaged, cut short or edited. Restore it, or fit and save again."
    )
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise (damaged if FORMAT in str(content[:200]) else foreign) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version: Any = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise LeastwiseError(
            f"{name} is in format version {version}, from a newer Leastwise; this one reads up to "
            f"version {VERSION}. Upgrade Leastwise."
        )
    try:
        if document["checksum"] != _checksum(document["model"]):
            raise damaged
        saved: SavedModel = _READERS[version](document["model"])
    except (LeastwiseError, LookupError, TypeError, ValueError, ArithmeticError):
        raise damaged from None
    return saved


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
