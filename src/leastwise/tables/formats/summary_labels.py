"""What people call a row that sums up others."""

import re

import polars as pl

_SUM = "(?:total[se]?|totaal|sum|summe|(?:ins)?gesamt|итого|合计|合計)"
# What a label can say, by the statistic that it names. The first that fits is taken.
_LABELS = {
    "subtotal": rf"(?:grand|sub|overall)[- ]?{_SUM}|{_SUM} (?:général|general|geral)|zwischensumme",
    "total": _SUM,
    "average": "average|mean|avg|mittelwert|moyenne|promedio",
    "median": "median",
    "sd": r"s\.?d|st(?:an)?d(?:ard)?\.? ?(?:dev(?:iation)?)?|st\.? ?dev",
    "se": r"s\.?e\.?m?|st(?:an)?d(?:ard)?\.? ?err(?:or)?",
    "variance": "var(?:iance)?",
    "min": "min(?:imum)?",
    "max": "max(?:imum)?",
    "count": "count|n",
    "other": r"cv%?|%?rsd|range|(?:25|50|75)%",
    # "Total sales" is a total and "Total Recall" is a film: only the numbers can tell.
    "phrase": rf"(?:{_SUM}|sub-?total|all|overall|mean|average)\b.*"
    rf"|.*\s(?:(?:sub-?)?{_SUM}|mean|average)",
}
_PATTERNS = {word: rf"(?i)^\s*(?:{said})(?: ?\(.*\))?[ .:]*$" for word, said in _LABELS.items()}
SUMMARY_LABEL = rf"(?i)^\s*(?:{'|'.join(_LABELS.values())})(?: ?\(.*\))?[ .:]*$"


def is_summary_label(label: object) -> bool:
    return isinstance(label, str) and re.match(SUMMARY_LABEL, label) is not None


def labels_in(column: pl.Series) -> dict[int, tuple[str, str]]:
    """Return, by row, each such label and the word that it comes down to."""
    rows = column.str.contains(SUMMARY_LABEL).arg_true()
    if rows.is_empty():
        return {}
    labels = column.gather(rows).str.strip_chars()
    words = (pl.when(pl.first().str.contains(p)).then(pl.lit(w)) for w, p in _PATTERNS.items())
    said = labels.to_frame().select(pl.coalesce(words)).to_series()
    return dict(zip(rows, zip(said, labels, strict=True), strict=True))
