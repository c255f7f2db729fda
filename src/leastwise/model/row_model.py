"""Each training row's part in a fit that solves Σ w z e = 0.

Here e is a row's residual, w its weight, and z its coordinates in a basis where Σ w zz' = I. So its
score is w z e, its leverage is w z'z, and a sandwich's bread is the identity. Sandwiches, influence
and leave-one-out ask for nothing else. For least squares, z is the row's own columns, whitened.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.coefficients import Coefficients
from leastwise.model.likelihood import ResidualSums
from leastwise.model.whitening import LevelLeverages, Whitening
from leastwise.moments.columns import Columns
from leastwise.passes.scan import Scan


class ClusteredLevels:
    """How the levels that a fit eliminated lie among some clusters. Most fits have none."""

    @property
    def uncounted(self) -> int:
        """How many of the levels CR1 leaves out of its count of coefficients."""
        return 0

    def any_cross(self, columns: Sequence[str]) -> bool:
        """Tell whether some level is in several of the clusters that these columns make."""
        return False

    def crossing(self, columns: Sequence[str], most: float) -> Floats | None:
        """Return orthonormal combinations of the raw columns that span the levels that cross.

        Leaving a cluster out moves those levels' effects. None if they are more than `most`.
        """
        return np.zeros((0, 0))

    def undetermined_by(self, some_rows: Scan) -> Floats:
        """Return, in columns, the directions that a refit to some of the rows cannot estimate."""
        raise NotImplementedError("only levels that cross clusters call for a refit")


@dataclass(frozen=True)
class RowModel:
    """Where some levels were eliminated and have no coordinates, a subclass answers for them."""

    coefficients: Coefficients
    """Their residual weights give e, and their whitener z. They may have a recipe of their own."""
    sums: ResidualSums
    projects: bool = False
    """Whether the fit projects the response on z, so that e/(1 - h) is a row's held-out error."""

    @property
    def has_cheap_leverages(self) -> bool:
        """Whether leverages are worth finding for a purpose that can do without them."""
        return True

    @property
    def constant_variance(self) -> float:
        """The variance of a constant that has no coordinate, for a scatter of 1."""
        return 0.0

    def level_leverages(self) -> LevelLeverages | None:
        return None

    def lent_leverages(self, columns: Columns) -> Floats | float:
        """Return roughly what `level_leverages` gives, at no cost, and for new levels too."""
        return 0.0

    def levels_among(self, scan: Scan, clusters: Sequence[str]) -> ClusteredLevels:
        return ClusteredLevels()

    def confirms(self, scan: Scan) -> bool:
        """Tell whether some rows are its own, in whatever their fingerprint leaves out."""
        return True

    def whitening(self, with_levels: bool = False) -> Whitening:
        whitening = Whitening.of(self.coefficients)
        return replace(whitening, levels=self.level_leverages()) if with_levels else whitening
