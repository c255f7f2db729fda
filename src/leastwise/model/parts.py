"""Each term's part in a prediction."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula.syntax import names_in, spelled
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns


def terms_of(predictor: Predictor) -> Iterator[tuple[str, Sequence[str], tuple[range, int]]]:
    """Yield each part's label, the columns that it uses, its dense raw columns and its groups."""
    formula, layout = predictor.recipe.formula, predictor.recipe.layout
    for term in layout.terms:
        dense = range(0) if term.grouped else term.raw
        yield term.label, names_in(*term.variables), (dense, len(term.group_cells))
    for names in (index.names for index in predictor.recipe.absorbed):
        label = ":".join(names)
        taken = any(term.label == label for term in layout.terms)
        yield label + (" (absorbed)" if taken else ""), names, (range(0), 1)
    if formula.offsets:
        label = " + ".join(f"offset({spelled(offset)})" for offset in formula.offsets)
        yield label, names_in(*formula.offsets), (range(layout.response, layout.response + 1), 0)


def term_parts(
    predictor: Predictor, columns: Columns
) -> Iterator[tuple[str, Sequence[str], Floats]]:
    coefficients = -dd.rounded(predictor.residual_weights.coefficients)
    groups, start = iter(columns.groups), len(columns.dense) + 1
    for label, names, (dense, count) in terms_of(predictor):
        part = np.zeros(len(columns))
        for raw in dense:
            part += coefficients[raw] * dd.rounded(columns.dense[raw - 1] - columns.shift[raw - 1])
        for group in islice(groups, count):
            part += group.times(coefficients[start : (start := start + group.cells), 0])
        yield label, names, part
