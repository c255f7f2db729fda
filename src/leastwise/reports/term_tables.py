"""A report's tables of the terms, each folded away."""

from collections.abc import Iterator

from leastwise.display.tabular import Tabular
from leastwise.display.wording import amount, response_name
from leastwise.errors import counted
from leastwise.model.parts import terms_of
from leastwise.reports.page import PageItem, PageTable, Paragraph
from leastwise.reports.report_data import ReportData

_MOST_TABLES, _MOST_ENTRIES = 80, 200


def term_tables(report_data: ReportData) -> Iterator[PageItem]:

    predictor = report_data.model.estimate.predictor
    recipe = predictor.recipe
    if not 0 < len(recipe.layout.terms) <= _MOST_TABLES:
        return
    form, tables = report_data.plot_data.rows.term_tables
    yield Paragraph(
        f"To predict {response_name(recipe)}, start from {amount(form.baseline, 6)} and add a "
        "value from each table. Between two numbers, a straight line is exact for a plain column "
        "and for s(), and only a guide for other terms. For every digit, in a file that predicts "
        "by itself, use leastwise export."
    )
    for label, names, _ in terms_of(predictor):
        if label not in tables or set(names) & set(report_data.plot_data.hidden):
            why = "its labels may name people" if label in tables else "a surface fits in no table"
            yield Paragraph(f"Add {label} too. It is not shown, since {why}.", "aside")
            continue
        table = tables[label]
        shown = table.commonest(_MOST_ENTRIES)
        cells = Tabular.of(shown.frame(recipe))
        summary = f"{label}: {counted(len(table.values), 'value')}"
        if len(shown.values) < len(table.values):
            summary += f", of which the {_MOST_ENTRIES} with the most rows"
        numbers = len(cells.sides) - shown.points.width
        yield PageTable(cells.header[0], cells.body, numbers, summary)
