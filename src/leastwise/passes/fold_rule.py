"""What folds must respect. It stands alone so that the command line starts without NumPy."""

from dataclasses import dataclass

LEAVE_ONE_OUT = "loo"


@dataclass(frozen=True)
class FoldRule:
    seed: int = 0
    groups: str | None = None
    """A column whose rows stay together."""
    time: str | None = None
    """A column by which rows are predicted only from earlier ones."""
    copies: tuple[str, ...] = ()
    """Rows that agree in all these columns stay together."""
    series: tuple[str, ...] = ()
    horizon: int | None = None
    """The steps of time in each fold that is held out. Those folds are then the last ones."""
