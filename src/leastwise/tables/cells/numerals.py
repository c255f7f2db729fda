"""Numbers as people write them: 1,234.5 and 1.234,5, $12 and 12 %."""

from dataclasses import dataclass

import polars as pl

_CURRENCY = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł|Kč"
_SYMBOL = rf"%|[A-Z]{{0,2}}\p{{Sc}}|^(?:{_CURRENCY}) | (?:{_CURRENCY})$"
_WRITTEN = rf"(?:[(+\-−–\s]|{_SYMBOL})*[.,]?\d[\d.,'’\s]*(?:[eE][+\-−]?\d+)?(?:[)\-\s]|{_SYMBOL})*"
NUMBER_LIKE = rf"^(?:{_WRITTEN}|[+-]?(?i:inf|infinity))$"
"""What was surely meant as a number, whether or not it can be read as one."""

TWO_WAYS = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*$"
"""1,200 or 1.200: a little over one, or over a thousand."""


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers."""

    decimal: str | None = None
    thousands: str | None = None
    """None allows any of the usual marks."""
    symbol: str = ""
    """The currency or percent sign that every number carries."""
    hundredths: bool = True
    """Whether 5% is 0.05, as it is in a spreadsheet, and not 5."""

    def parse_plain(self, cells: pl.Series) -> pl.Series:
        """Read the numbers that have no ornament, quickly; all else becomes null."""
        if self.symbol:
            return cells.clear(len(cells)).cast(pl.Float64)
        if self.decimal == ",":
            cells = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        return cells.cast(pl.Float64, strict=False)

    def parse(self, cells: pl.Series) -> pl.Series:
        """Read every number in this notation; all else becomes null."""
        decimal = self.decimal or "."
        text = _bare(pl.first(), self.symbol)
        grouped = text.str.contains(_grouped(decimal, self.thousands))
        digits = pl.when(grouped).then(text.str.replace_all(rf"[^\d{decimal}+-]", ""))
        text = digits.otherwise(text)
        if self.symbol:
            text = pl.when(pl.first().str.contains(self.symbol, literal=True)).then(text)
        if self.symbol == "%" and self.hundredths:
            # Dividing would round twice, and 5.1% would not be the 0.051 of its workbook.
            power = text.str.extract(r"[eE]([+-]?\d+)$").cast(pl.Int64, strict=False).fill_null(0)
            text = text.str.replace(r"[eE][+-]?\d+$", "") + "e" + (power - 2).cast(pl.String)
        return Notation(decimal).parse_plain(cells.to_frame().select(text).to_series())


def decimal_mark(cells: pl.Series) -> str | None:
    """Return the decimal mark that most cells prove, if any do."""
    points, commas = _proofs(cells)
    return None if points == commas == 0 else "." if points >= commas else ","


def sole_decimal_mark(cells: pl.Series) -> str | None:
    """Return the decimal mark that cells prove, if none proves the other."""
    points, commas = _proofs(cells)
    return None if bool(points) == bool(commas) else "." if points else ","


def common_symbol(cells: pl.Series) -> str:
    """Return the currency or percent sign that most of the cells carry, or nothing."""
    symbols = cells.str.extract(_SYMBOL, 0).drop_nulls()
    return str(symbols.mode().min()) if 2 * len(symbols) > len(cells) else ""


def _proofs(cells: pl.Series) -> tuple[int, int]:
    """Count the cells that are numbers only with a decimal point, and only with a comma."""
    text = _bare(pl.first().str.replace(_SYMBOL, ""), "")
    point, comma = (
        text.str.contains(rf"^[+-]?\d*[{mark}]?\d+(?:[eE][+-]?\d+)?$|{_grouped(mark, None)}")
        for mark in ".,"
    )
    counts = cells.to_frame().select(points=(point & ~comma).sum(), commas=(comma & ~point).sum())
    return counts.item(0, 0), counts.item(0, 1)


def _bare(text: pl.Expr, symbol: str) -> pl.Expr:
    if symbol:
        text = text.str.replace(symbol, "", literal=True)
    text = text.str.replace_many(["−", "–", "’", "\u202f", "\u2009"], ["-", "-", "'", " ", " "])
    return text.str.strip_chars().str.replace(r"^- ", "-")


def _grouped(decimal: str, thousands: str | None) -> str:
    """Return the pattern of a number grouped in threes, or in India's twos and a three."""
    marks = ",. '".replace(decimal, "") if thousands is None else thousands
    groups = [
        rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+|[1-9]\d?(?:[{mark}]\d\d)+[{mark}]\d{{3}}"
        for mark in marks
    ]
    return rf"^[+-]?(?:{'|'.join(groups) or '0'})(?:[{decimal}]\d*)?$"
