"""What a robust fit finds."""

from collections.abc import Mapping
from dataclasses import dataclass

from leastwise.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    effects: Floats
    details: Mapping[str, float]
    covariance: Floats | float | None
    """Of the effects. A number stands for that multiple of the identity."""
    inestimable: Floats | None = None
    """Orthonormal columns: directions in which the data say nothing of the error."""
