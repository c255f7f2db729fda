"""Text that standard output can take, whatever its encoding."""

import sys

from leastwise.errors import printable

_PLAIN_SIGNS = str.maketrans({"²": "^2", "³": "^3", "×": "x", "−": "-", "–": "-", "±": "+/-"})


def for_console(text: str) -> str:
    """Spell out control characters, and those that the console has no code for."""
    text = printable(text)
    if text.isascii() or encodable(text, "ignore") == text:
        return text
    return encodable(text.translate(_PLAIN_SIGNS), "backslashreplace")


def encodable(text: str, errors: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, errors).decode(encoding)
