"""Linear regression that is right, fast and honest."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leastwise.api.automatic import report
    from leastwise.api.bootstrap import Bootstrap
    from leastwise.api.fit import Fit, load
    from leastwise.api.fits import Fits
    from leastwise.api.fitting import compare, fit
    from leastwise.api.learning import learn
    from leastwise.api.many import fit_by, fit_each, fit_rolling
    from leastwise.api.selection import Assessment, Selection, select
    from leastwise.api.tabulating import tabulate
    from leastwise.api.validation import Validation, cross_validate, split
    from leastwise.display.markup import to_html, to_latex, to_markdown
    from leastwise.errors import LeastwiseError
    from leastwise.tables.opening import table

__version__ = "0.3.0"

__all__ = [
    "Assessment",
    "Bootstrap",
    "Fit",
    "Fits",
    "LeastwiseError",
    "Selection",
    "Validation",
    "compare",
    "cross_validate",
    "fit",
    "fit_by",
    "fit_each",
    "fit_rolling",
    "learn",
    "load",
    "report",
    "select",
    "split",
    "table",
    "tabulate",
    "to_html",
    "to_latex",
    "to_markdown",
]

# Each name is imported when it is first used, so that a plain fit starts sooner.
_HOMES = {
    "api.automatic": ("report",),
    "api.bootstrap": ("Bootstrap",),
    "api.fit": ("Fit", "load"),
    "api.fitting": ("compare", "fit"),
    "api.fits": ("Fits",),
    "api.many": ("fit_by", "fit_each", "fit_rolling"),
    "api.learning": ("learn",),
    "api.selection": ("Assessment", "Selection", "select"),
    "api.tabulating": ("tabulate",),
    "api.validation": ("Validation", "cross_validate", "split"),
    "display.markup": ("to_html", "to_latex", "to_markdown"),
    "errors": ("LeastwiseError",),
    "tables.opening": ("table",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(
                    name, getattr(import_module(f"{__name__}.{home}"), name)
                )
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
