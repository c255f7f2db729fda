"""How much of a fit its surface carries."""

from dataclasses import replace

import numpy as np

from leastwise.errors import listed
from leastwise.formula.syntax import names_in
from leastwise.frame.rows import Rows
from leastwise.model.estimate import Estimate
from leastwise.model.notes import as_share
from leastwise.model.parts import term_parts


def with_surface_share(estimate: Estimate, rows: Rows) -> Estimate:
    """The parts' covariances with their sum add up to its variance, so each is a fair share."""
    predictor, terms = estimate.coefficients.predictor, estimate.recipe.layout.terms
    parts = [part for _, _, part in term_parts(predictor, predictor.columns(rows, response=False))]
    place = next(place for place, term in enumerate(terms) if term.surface)
    own, whole = np.cov(parts[place], np.sum(parts, axis=0), aweights=rows.weights)[1]
    share = float(np.clip(own / (whole or 1.0), 0, 1))
    names = listed([repr(name) for name in names_in(*terms[place].variables)], 30)
    return replace(
        estimate, description=replace(estimate.description, surface_share=share)
    ).with_notes(
        f"A surface carries {as_share(share)} of the predictions' variance. It uses {names}, whose "
        "own terms therefore tell only part of their effects."
    )
