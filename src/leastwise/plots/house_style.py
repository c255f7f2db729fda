"""One look for a page's figures, whatever style its author's own plots have."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import matplotlib as mpl

# Matplotlib has one set of settings for all threads, and SVG output reads no others.
DRAWING = threading.RLock()


@contextmanager
def house_style(settings: Mapping[str, Any]) -> Iterator[None]:
    """Use Matplotlib's defaults and some settings, on one thread at a time."""
    with DRAWING, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(cast(Any, settings))
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
