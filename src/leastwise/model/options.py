"""The keywords of a fit, declared and checked once.

`fit`'s signature and help, the command line's flags and the saved format all follow from `Options`.
So it imports no library, and `--help` answers at once.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError, fraction, is_number, one_of, whole_number
from leastwise.habits import KEYWORDS, our_way
from leastwise.passes.fold_rule import LEAVE_ONE_OUT, FoldRule

if TYPE_CHECKING:
    from leastwise.tables.source import Source

HETEROSKEDASTIC = ("HC0", "HC1", "HC2", "HC3")
UNCLUSTERED = ("classical", *HETEROSKEDASTIC, "HAC")
CLUSTERED = ("jackknife", "CR1")
_MOST_CLUSTERINGS = 4
LOSSES = ("squared", "huber", "mm", "absolute", "quantile")
PENALTIES = ("lasso", "ridge", "elastic-net")
POSITIVE = "positive"
MOST_COMPONENTS = 1000
_TUNING_RULES = ("best", "one-se")


def _keyword(topic: str, placeholder: str, meaning: str, default: Any = None) -> Any:
    """A command takes the flags of some topics: "rows", "horizon", "method" or "errors"."""
    return field(
        default=default, metadata={"topic": topic, "placeholder": placeholder, "meaning": meaning}
    )


@dataclass(frozen=True)
class Options:
    """None means not given, so that an option that would have no effect can be refused."""

    weights: str | None = _keyword(
        "rows",
        "COLUMN",
        "how precise each row is: a column, or an expression such as 1/x^2. A row of weight 0 is "
        "not counted.",
    )
    counts: str | None = _keyword(
        "rows", "COLUMN", "a column of whole numbers that says how many rows each row stands for."
    )
    gaps: str | None = _keyword(
        "method",
        "drop|fill",
        '"drop" (the default) leaves out a row with a gap. With "fill", a number takes its median '
        'and gains an indicator, and a factor gains the level "(missing)". There are then no '
        "standard errors.",
    )
    errors: str | None = _keyword(
        "errors",
        "NAME",
        'the kind of standard errors: "classical" (the default), "HC0" to "HC3" for uneven '
        'scatter, or "HAC" for errors that also persist in time. For clusters, "jackknife" (the '
        'default) or "CR1".',
    )
    lags: int | None = _keyword(
        "errors",
        "N",
        """gives Newey and West's "HAC" errors, which reach back this many steps of time.""",
    )
    ar: int | None = _keyword(
        "method", "1", "1 for errors that are autoregressive within each series."
    )
    cluster: str | tuple[str, ...] | None = _keyword(
        "method",
        "COLUMN",
        "a column of labels. Rows with the same label may have correlated errors. Several may be "
        "given.",
    )
    groups: str | None = _keyword(
        "rows",
        "COLUMN",
        "a column of labels. Rows with the same label stay together in every fold.",
    )
    time: str | None = _keyword(
        "rows",
        "COLUMN",
        "a column of dates or numbers that orders the rows. Folds follow that order.",
    )
    series: str | tuple[str, ...] | None = _keyword(
        "rows",
        "COLUMN",
        "a column that tells one series in time from another. Several may be given.",
    )
    horizon: int | None = _keyword(
        "horizon", "N", "how many steps ahead to score. The last rows are held out for that."
    )
    loss: str = _keyword(
        "method",
        "NAME",
        '"squared" (the default), "huber", "mm", "absolute" or "quantile".',
        "squared",
    )
    delta: float | None = _keyword(
        "method",
        "X",
        "where Huber's loss turns linear, in the response's units. By default it is estimated.",
    )
    quantile: float | None = _keyword(
        "method", "X", "which quantile the quantile loss fits, such as 0.9."
    )
    penalty: str | None = _keyword("method", "NAME", '"lasso", "ridge" or "elastic-net".')
    strength: float | str | None = _keyword(
        "method",
        "X|best|one-se",
        'how strong the penalty is: a number, or "best" (the default) or "one-se" to tune it.',
    )
    mix: float | None = _keyword(
        "method", "X", "the lasso's share of an elastic net; 0.5 by default."
    )
    components: int | str | None = _keyword(
        "method",
        "N|best|one-se",
        'fits by partial least squares, with this many components. "best" or "one-se" tunes that.',
    )
    standardize: bool | None = _keyword(
        "method",
        "",
        "whether to standardize the columns for a penalty or components. By default they are.",
    )
    constraints: str | tuple[str, ...] | None = _keyword(
        "method",
        "TEXT",
        'a rule for the estimates, as "a >= 0", "a + b = 1" or "positive". Several may be given.',
    )
    tuning_folds: int | str | None = _keyword(
        "rows",
        "N|loo|COLUMN",
        'the folds for tuning: a number (10), "loo", or a column of fold labels.',
    )
    seed: int = _keyword("rows", "N", "fixes the folds and any draws; 0 by default.", 0)

    @classmethod
    def of(cls, **given: Any) -> "Options":
        return cls(**cls.given(**given))

    @classmethod
    def given(cls, **given: Any) -> dict[str, Any]:
        """Return the keywords that have a value."""
        known = list(cls.__dataclass_fields__)
        for name in given:
            if name not in known:
                raise LeastwiseError(
                    f"there is no option {name!r}.{our_way(name, KEYWORDS, known)}"
                )
        return {name: _native(value) for name, value in given.items() if value is not None}

    def __post_init__(self) -> None:
        for name in ("weights", "counts", "groups", "time"):
            if not isinstance(getattr(self, name), str | None):
                raise LeastwiseError(f"{name} takes the name of a column; add the values as one.")
        if self.gaps is not None:
            one_of("gaps", self.gaps, ("drop", "fill"))
        whole_number("seed", self.seed, 0)
        if self.groups is not None and self.time is not None:
            raise LeastwiseError(
                "folds cannot both keep groups together and follow the order of time. Give time "
                "to score forecasts, or groups to score new groups."
            )
        if (self.series, self.horizon, self.ar) != (None, None, None):
            self._check_time()
        self._check_errors()
        self._check_loss()
        self._check_penalty()
        if self.components is not None or self.constraints is not None:
            self._check_components_and_constraints()

    @property
    def clusters(self) -> tuple[str, ...]:
        return (self.cluster,) if isinstance(self.cluster, str) else self.cluster or ()

    @property
    def series_columns(self) -> tuple[str, ...]:
        return (self.series,) if isinstance(self.series, str) else self.series or ()

    @property
    def constraint_texts(self) -> tuple[str, ...]:
        return (self.constraints,) if isinstance(self.constraints, str) else self.constraints or ()

    @property
    def shrinks(self) -> bool:
        """Whether the estimates are biased on purpose, so that columns may outnumber rows."""
        return self.penalty is not None or self.components is not None

    @property
    def has_robust_errors(self) -> bool:
        return self.errors not in (None, "classical") or self.cluster is not None

    @property
    def fold_rule(self) -> FoldRule:
        """Unless they follow time, folds keep the groups together, or else the first clusters."""
        groups = self.groups or next(iter(self.clusters), None)
        if self.time is None:
            return FoldRule(self.seed, groups)
        return FoldRule(
            self.seed, None, self.time, series=self.series_columns, horizon=self.horizon
        )

    def weighing(self, source: "Source") -> "Source":
        """Weigh other data as the training rows were. Without counts, a row stands for itself."""
        from leastwise.design.weighting import weighed

        counts = self.counts if self.counts and source.match(self.counts) else None
        return weighed(source, self.weights, counts)

    def unclustered(self) -> "Options":
        """For folds that share their clusters, as a model with a term for each cluster needs."""
        return replace(self, cluster=None, errors=None, lags=None)

    def labels(self, *folds: object) -> list[str]:
        """Return the columns of labels that these options name, and any among some `folds`."""
        roles = (*self.clusters, self.groups, self.time, self.tuning_folds, self.counts, *folds)
        roles += () if self.series is None else self.series_columns
        return [name for name in roles if isinstance(name, str) and name != LEAVE_ONE_OUT]

    @property
    def tuned(self) -> bool:
        if self.components is not None:
            return isinstance(self.components, str)
        return self.penalty is not None and isinstance(self.strength, str | None)

    def _check_time(self) -> None:
        self._only_with(self.time is not None, "time, the column of times", "series", "horizon")
        if self.series is not None:
            names = self.series_columns if isinstance(self.series, str | tuple) else ()
            if not names or not all(isinstance(name, str) for name in names):
                raise LeastwiseError("series takes the name of a column, or a list of them.")
            if len({*names, self.time}) <= len(names):
                raise LeastwiseError("series takes different columns, and not the time.")
        if self.horizon is not None:
            whole_number("horizon", self.horizon, 1)
        if self.ar is None:
            return
        if isinstance(self.ar, bool) or self.ar != 1:
            raise LeastwiseError(f"ar can only be 1, not {self.ar!r}. For more, use lag(y, 2).")
        given = {"errors": self.errors, "cluster": self.cluster, "penalty": self.penalty}
        given["loss"] = None if self.loss == "squared" else self.loss
        if clash := next((name for name, value in given.items() if value is not None), None):
            raise LeastwiseError(f"ar=1 is a model of the errors, so {clash} does not apply.")

    def _check_errors(self) -> None:
        named = isinstance(self.cluster, str | tuple) and all(
            isinstance(name, str) for name in self.clusters
        )
        if self.cluster is not None and not named:
            raise LeastwiseError("cluster takes the name of a column; add the values as one.")
        ways = len(set(self.clusters))
        if self.cluster is not None and not 0 < ways == len(self.clusters) <= _MOST_CLUSTERINGS:
            raise LeastwiseError(f"cluster takes from 1 to {_MOST_CLUSTERINGS} different columns.")
        if self.errors is not None:
            one_of("errors", self.errors, (*UNCLUSTERED, *CLUSTERED))
        if self.cluster is not None and self.errors not in (None, *CLUSTERED):
            raise LeastwiseError(
                f"with cluster, errors is 'jackknife' (the default) or 'CR1', not {self.errors!r}."
            )
        if self.cluster is None and self.errors in CLUSTERED:
            raise LeastwiseError(
                f"errors={self.errors!r} needs cluster, a column of labels. For independent rows, "
                "use 'HC3'."
            )
        self._only_with(self.errors == "HAC", "errors 'HAC'", "lags")
        if self.lags is not None:
            whole_number("lags", self.lags, 0)
        for name in ("errors", "cluster"):
            if getattr(self, name) is not None and self.penalty is not None:
                raise LeastwiseError(
                    f"a penalised fit has no standard errors, so {name} does not apply. "
                    "To keep rows together while tuning, use groups."
                )
            if getattr(self, name) is not None and self.loss != "squared":
                raise LeastwiseError(
                    f"{name} is for least squares; loss {self.loss!r} has its own."
                )

    def _check_loss(self) -> None:
        one_of("loss", self.loss, LOSSES)
        self._only_with(self.loss == "huber", "loss 'huber'", "delta")
        self._only_with(self.loss == "quantile", "loss 'quantile'", "quantile")
        if self.delta is not None and not (is_number(self.delta) and self.delta > 0):
            raise LeastwiseError(f"delta must be a positive number, not {self.delta!r}.")
        if self.loss == "quantile":
            fraction("with loss 'quantile', quantile", self.quantile)

    def _check_penalty(self) -> None:
        self._only_with(self.penalty is not None, "a penalty", "strength")
        if self.standardize is not None:
            self._only_with(self.shrinks, "a penalty or components", "standardize")
            one_of("standardize", self.standardize, (True, False))
        self._only_with(self.penalty == "elastic-net", "penalty 'elastic-net'", "mix")
        self._only_with(
            self.tuned, "a penalty whose strength is tuned, or components that are", "tuning_folds"
        )
        if self.penalty is None:
            return
        one_of("penalty", self.penalty, PENALTIES)
        if self.loss != "squared":
            raise LeastwiseError(f"a penalty needs the squared loss, not {self.loss!r}; drop one.")
        strength: Any = self.strength
        named = isinstance(strength, str | None) and strength in (None, *_TUNING_RULES)
        if not named and not (is_number(strength) and strength > 0):
            raise LeastwiseError(
                f"strength must be a positive number, 'best' or 'one-se', not {strength!r}."
            )
        if self.mix is not None and not (is_number(self.mix) and 0 <= self.mix <= 1):
            raise LeastwiseError(f"mix must be from 0 (ridge) to 1 (lasso), not {self.mix!r}.")

    def _check_components_and_constraints(self) -> None:
        name = "constraints" if self.components is None else "components"
        others = ["penalty", "ar"]
        if self.components is not None:
            others += ["constraints", "errors", "cluster"]
        given = [other for other in others if getattr(self, other) is not None]
        if given or self.loss != "squared":
            raise LeastwiseError(
                f"{name} and {given[0] if given else 'loss'} do not go together. Leave one out."
            )
        count: Any = self.components
        is_whole = isinstance(count, int) and not isinstance(count, bool)
        is_count = is_whole and 0 < count <= MOST_COMPONENTS
        if not (count is None or is_count or (isinstance(count, str) and count in _TUNING_RULES)):
            raise LeastwiseError(
                f"components must be a whole number from 1 to {MOST_COMPONENTS:,}, 'best' or "
                f"'one-se', not {count!r}."
            )
        texts = self.constraint_texts if isinstance(self.constraints, str | tuple) else ()
        if count is None and not (texts and all(isinstance(text, str) for text in texts)):
            raise LeastwiseError(
                'constraints takes "positive", or texts such as ["a >= 0", "a + b = 1"].'
            )

    def _only_with(self, holds: bool, condition: str, *names: str) -> None:
        for name in names:
            if not holds and getattr(self, name) is not None:
                raise LeastwiseError(f"{name} only applies with {condition}; leave it out.")


def _native(value: Any) -> Any:
    """NumPy's scalars, as a grid search hands them over, become Python's; a list is frozen."""
    if isinstance(value, list):
        return tuple(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value
