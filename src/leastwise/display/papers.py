"""Models as a journal prints them: several side by side, or one in full."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from leastwise.caching import cached_property
from leastwise.display import paper_terms
from leastwise.display.markup import HEADINGS
from leastwise.display.number_formats import MISSING, Numeral, beside_error, figure, fixed
from leastwise.display.paper_terms import Entry, PaperStyle
from leastwise.display.tabular import Row, Tabular
from leastwise.display.variances import group_counts, paper_rows
from leastwise.display.wording import joined, response_name
from leastwise.errors import listed
from leastwise.formula.syntax import spelled, spelled_terms
from leastwise.inference import summary
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import optional
from leastwise.model.model import Model
from leastwise.moments import double_double as dd

_FIT = ("r_squared", "adj_r_squared", "within_r_squared")
_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "low", "high")
_IN_UNITS = ("estimate", "std_error", "low", "high")


@dataclass(frozen=True)
class _Shown:
    """One model's cells."""

    model: Model
    style: PaperStyle

    @cached_property
    def entries(self) -> dict[object, Entry]:
        return {entry.key: entry for entry in paper_terms.entries(self.model.estimate.fixed)}

    @cached_property
    def _table(self) -> dict[str, list[float]]:
        table = LinearEstimates.of_coefficients(self.model.estimate.fixed).table(0.95)
        return {name: values.tolist() for name, values in table.items()}

    @property
    def response(self) -> str:
        return response_name(self.model.recipe)

    @property
    def absorbed(self) -> list[str]:
        return [" × ".join(map(self.style.label, f)) for f in self.model.recipe.formula.absorbed]

    @property
    def offsets(self) -> list[str]:
        return [spelled(offset) for offset in self.model.recipe.formula.offsets]

    @property
    def is_least_squares(self) -> bool:
        return optional(self.model.estimate.likelihood) is not None

    @cached_property
    def explained(self) -> set[object]:
        """The entries of which the absorbed factors leave nothing."""
        own = self.model.estimate.coefficients
        if not self.model.recipe.absorbed or not own.aliased.any():
            return set()
        alone = np.count_nonzero(dd.rounded(own.null_space), axis=0) == 1
        columns = set(np.flatnonzero(own.aliased)[alone].tolist())
        return {key for key, entry in self.entries.items() if entry.column in columns}

    def precision(self, wanted: Entry) -> float:
        """Return the size that decides an entry's decimal places; NaN if it has no estimate."""
        if (entry := self.entries.get(wanted.key)) is None or entry.column is None:
            return math.nan
        value, error = (self._table[name][entry.column] for name in ("estimate", "std_error"))
        return error if error > 0 else abs(value) / 10

    def cells(self, wanted: Entry, precision: float) -> dict[str, str]:
        """Return the cells that exist, by the names of `Fit.coefficients`."""
        if (entry := self.entries.get(wanted.key)) is None or wanted.key in self.explained:
            return {}
        if entry.column is None:
            return {"estimate": f"{self.model.description.effective_df[entry.term]:.1f} edf"}
        row = {name: values[entry.column] for name, values in self._table.items()}
        if math.isnan(row["estimate"]):
            return {"estimate": "aliased"}
        cells = {name: beside_error(row[name], precision, self.style.digits) for name in _IN_UNITS}
        for end in ("low", "high"):  # rounded to 0, it would hide whether the interval holds 0
            cells[end] = beside_error(row[end], precision, self.style.digits, keep_sign=True)
        p = row["p_value"]
        cells["estimate"] += max([m for bar, m in self.style.stars.items() if p < bar], default="")
        cells["statistic"] = fixed(row["statistic"], 2)
        cells["p_value"] = "<0.001" if p < 0.001 else fixed(p, 3)
        return {name: Numeral(text) for name, text in cells.items() if text != MISSING}

    @cached_property
    def variances(self) -> dict[str, str]:
        digits = 3 if self.style.digits is None else max(3, self.style.digits + 1)
        return paper_rows(self.model.estimate, self.style.label, digits)

    def facts(self) -> dict[str, str | None]:
        model, label = self.model, self.style.label
        statistics, covariance = summary.statistics(model), optional(model.estimate.covariance)
        facts: dict[str, str | None] = {"Rows": Numeral(f"{model.n:,}")}
        groups = group_counts(model.estimate).items()
        facts["Groups"] = ", ".join(f"{label(name)} ({count:,})" for name, count in groups)
        mean = summary.response_mean(model)
        facts["Mean of the response"] = None if mean is None else _stated(mean, self.style)
        decimals = 3 if self.style.digits is None else max(2, self.style.digits)
        for name in _FIT:
            # Without an intercept it is another quantity, and must not share a row.
            centred, uncentred = HEADINGS[name], f"{HEADINGS[name]} (uncentred)"
            facts[centred] = facts[uncentred] = None
            if (value := getattr(statistics, name)) is not None and not model.recipe.formula.random:
                title = centred if model.recipe.formula.has_constant else uncentred
                facts[title] = Numeral(fixed(value, decimals))
        strength, counts = statistics.strength, covariance.clusters if covariance else ()
        clusters = zip(model.options.clusters, counts, strict=False)
        return facts | {
            "Method": self._method,
            **self._instruments(),
            "Penalty strength": None if strength is None else Numeral(figure(strength, 3)),
            "Components": Numeral(statistics.components) if statistics.components else None,
            "Offset": " + ".join(map(label, self.offsets)),
            "Weights": model.options.weights and label(model.options.weights),
            "Counts": model.options.counts and label(model.options.counts),
            "Standard errors": covariance.name if covariance else "none",
            "Clustered by": ", ".join(f"{label(name)} ({count:,})" for name, count in clusters),
        }

    @property
    def _method(self) -> str:
        """The absorbed factors, which a title may name, have rows of their own."""
        if self.instruments:
            return "Two-stage least squares"
        return "Least squares" if self.is_least_squares else self.model.description.title

    @property
    def instruments(self) -> list[str]:
        return list(spelled_terms(self.model.recipe.offered.formula.instruments))

    def _instruments(self) -> dict[str, str | None]:
        stages, label = self.model.estimate.first_stages, self.style.label
        each = [Numeral(fixed(one.f, 1)) for one in stages]
        instrumented = ", ".join(label(one.term) for one in stages)
        return {
            "Instrumented": instrumented,
            "Instruments": ", ".join(map(label, self.instruments)),
            "First-stage F": each[0] if len(each) == 1 else "; ".join(each),
        }

    def unlisted(self, entries: Collection[Entry]) -> tuple[list[str], list[str]]:
        """Return the factors that have no row among some entries, and any other such terms."""
        keys, terms = {entry.key for entry in entries}, {entry.term for entry in entries}
        factors, others = [], []
        for entry in self.entries.values():
            if entry.key in keys or entry.key in self.explained or not entry.parts:
                continue
            if entry.term not in terms and all(part.level for part in entry.parts):
                factors.append(" × ".join(self.style.label(part.label) for part in entry.parts))
            else:
                others.append(entry.title(self.style.labels))
        return [f"{factor} (indicators)" for factor in dict.fromkeys(factors)], others

    def notes(self, not_shown: Sequence[str]) -> Iterator[str]:
        if not_shown:
            yield f"Not shown: {listed(not_shown, 12)}."
        covariance = optional(self.model.estimate.covariance)
        # No fact gives HAC's lags, or a mixed model's degrees of freedom.
        if covariance and (self.model.options.errors == "HAC" or self.model.estimate.random):
            yield f"{covariance.description}."
        yield from self.model.notes


def side_by_side(models: Sequence[Model], titles: Sequence[str], style: PaperStyle) -> Tabular:
    shown = [_Shown(model, style) for model in models]
    entries, rows, errors = _listed(shown, style), list[Row](), False
    for entry, title in entries.items():
        # One row has one number of decimals, which the most precise estimate sets.
        precision = min(filter(_is_size, (one.precision(entry) for one in shown)), default=0.0)
        cells = [one.cells(entry, precision) for one in shown]
        rows.append([title, *(some.get("estimate", "") for some in cells)])
        if any(below := [_uncertainty(some, style.intervals) for some in cells]):
            rows.append(["", *below])
            errors = True
    factors, others = zip(*(one.unlisted(entries) for one in shown), strict=True)
    absorbed = [[f"{name} (absorbed)" for name in one.absorbed] for one in shown]
    controls = [
        [name, *("Yes" if name in own else "No" for own in kind)]
        for kind in (absorbed, factors)
        for name in dict.fromkeys(chain(*kind))
    ]
    controls += [
        [title, *(_stated(one, style) for one in own)] for title, own in style.rows.items()
    ]
    # The residuals' row comes last in each, and so in all.
    names = dict.fromkeys(
        chain(*([*one.variances][:-1] for one in shown), *(one.variances for one in shown))
    )
    variances = [[name, *(one.variances.get(name, "") for one in shown)] for name in names]
    facts = [one.facts() for one in shown]
    stated = [name for name in facts[0] if any(own[name] for own in facts)]
    if all(one.is_least_squares or one.instruments for one in shown):
        stated.remove("Method")
    footer = [[name, *(own[name] or "" for own in facts)] for name in stated]
    below_each = (
        "95% intervals in brackets." if style.intervals else "Standard errors in parentheses."
    )
    notes = [below_each] if errors else []
    notes += _legend(entries, style)
    own_notes = [list(one.notes(names)) for one, names in zip(shown, others, strict=True)]
    for note in dict.fromkeys(chain(*own_notes)):
        whose = [title for title, some in zip(titles, own_notes, strict=True) if note in some]
        notes.append(note if len(whose) == len(shown) else f"{', '.join(whose)}: {note}")
    header = [["", *titles], ["", *(style.label(one.response) for one in shown)]]
    sections = [section for section in (rows, variances, controls, footer) if section]
    return Tabular(header, sections, "l" + ("c" if style.intervals else "d") * len(shown), notes)


def in_full(model: Model, **options: Any) -> Tabular:
    """The options are those of `tabulate`."""
    shown = _Shown(model, style := PaperStyle.of(1, **options))
    entries = _listed([shown], style)
    cells = [
        (title, shown.cells(entry, shown.precision(entry))) for entry, title in entries.items()
    ]
    headings = HEADINGS | {"statistic": "t", "low": "Lower 95%", "high": "Upper 95%"}
    filled = [name for name in _COLUMNS if any(name in some for _, some in cells)]
    rows = [[title, *(some.get(name, "") for name in filled)] for title, some in cells]
    factors, others = shown.unlisted(entries)
    facts = {"Response": style.label(shown.response), **shown.facts()}
    facts |= {"Absorbed": ", ".join(shown.absorbed), "Also fitted": ", ".join(factors)}
    facts |= {title: _stated(value, style) for title, (value,) in style.rows.items()}
    stated = " ".join(f"{name}: {value}." for name, value in facts.items() if value)
    notes = [stated, *_legend(entries, style), *shown.notes(others)]
    header = [headings[name] for name in ("term", *filled)]
    blanks = [""] * (len(filled) - 1)
    variances = [[title, cell, *blanks] for title, cell in shown.variances.items()]
    return Tabular(
        [header], [rows, variances] if variances else [rows], "l" + "d" * len(filled), notes
    )


def _is_size(value: float) -> bool:
    return value > 0


def _uncertainty(cells: Mapping[str, str], as_interval: bool) -> str:
    if as_interval:
        return Numeral(f"[{cells['low']}, {cells['high']}]") if "low" in cells else ""
    return Numeral(f"({cells['std_error']})") if "std_error" in cells else ""


def _stated(value: Any, style: PaperStyle) -> str:
    """Return the cell for a value that has no error."""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, Integral):
        may_be_year = abs(int(value)) <= 9999
        return Numeral(f"{value}" if may_be_year else f"{value:,}")
    if isinstance(value, Real):
        return Numeral(beside_error(float(value), abs(float(value)), style.digits))
    return "" if value is None else str(value)


def _listed(shown: Sequence[_Shown], style: PaperStyle) -> dict[Entry, str]:
    """Return what the rows hold, with their titles."""
    offered = [entry for one in shown for entry in one.entries.values()]
    known = paper_terms.nameable(offered)
    for one in shown:
        options, absorbed = one.model.options, one.model.recipe.formula.absorbed
        known |= {one.response, *one.offsets, *options.clusters, *one.instruments}
        known |= set(filter(None, [options.weights, options.counts]))
        known |= {name for factor in absorbed for name in factor}
        random = one.model.recipe.shrunk_factors
        known |= {name for term in random for name in (term.group_label, *term.effect_names)}
    paper_terms.refuse_unknown("labels", style.labels, known)
    entries = paper_terms.chosen(offered, style.keep, style.drop)
    estimated = {key for one in shown for key in one.entries.keys() - one.explained}
    entries = [entry for entry in entries if entry.key in estimated]
    titles = {entry: entry.title(style.labels) for entry in entries}
    bases, uses = _bases(entries, {}), Counter(titles.values())
    for entry in entries:
        # Where the models differ in a base level, no one note can give it.
        own = [p.against for p in entry.parts if p.against and len(bases[p.label]) > 1]
        if not own and uses[titles[entry]] > 1:
            own = [part.against for part in entry.parts if part.against]
        if own:
            titles[entry] += f" vs {', '.join(own)}"
    return titles


def _bases(entries: Collection[Entry], labels: Mapping[str, str]) -> dict[str, set[str]]:
    """Return what each factor's levels are measured against, in any of the models."""
    bases: dict[str, set[str]] = {}
    for part in (part for entry in entries for part in entry.parts):
        if part.against is not None:
            bases.setdefault(labels.get(part.label, part.label), set()).add(part.against)
    return bases


def _legend(entries: Collection[Entry], style: PaperStyle) -> Iterator[str]:
    bases = _bases(entries, style.labels)
    if against := [f"{min(some)} for {name}" for name, some in bases.items() if len(some) == 1]:
        yield f"Levels are measured against {joined(against, 12)}."
    if any(entry.column is None for entry in entries):
        yield "edf: a smooth's effective degrees of freedom."
    if style.stars:
        yield ", ".join(f"{mark} p < {bar}" for bar, mark in style.stars.items()) + "."
