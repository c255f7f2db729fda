"""Models as a journal prints them: several side by side, or one in full."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.caching import cached_property
from leastwise.display import paper_terms
from leastwise.display.markup import HEADINGS
from leastwise.display.number_formats import MISSING, Numeral, beside_error, figure, fixed
from leastwise.display.paper_terms import Entry, PaperStyle
from leastwise.display.tabular import Row, Tabular
from leastwise.display.wording import joined, response_name
from leastwise.errors import listed
from leastwise.formula.syntax import spelled
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import optional
from leastwise.model.model import Model

_STARS = {0.05: "*", 0.01: "**", 0.001: "***"}
_FIT = ("r_squared", "adj_r_squared", "within_r_squared")
_IN_UNITS = ("estimate", "std_error", "low", "high")
_USUAL_METHOD = "Least squares"


@dataclass(frozen=True)
class _Shown:
    """One model's cells."""

    model: Model
    style: PaperStyle

    @cached_property
    def entries(self) -> dict[object, Entry]:
        return {entry.key: entry for entry in paper_terms.entries(self.model.estimate)}

    @cached_property
    def _table(self) -> dict[str, list[float]]:
        table = LinearEstimates.of_coefficients(self.model.estimate).table(0.95)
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

    def cells(self, wanted: Entry) -> dict[str, str]:
        """Return the cells that exist, by the names of `Fit.coefficients`."""
        if (entry := self.entries.get(wanted.key)) is None:
            return {}
        if entry.column is None:
            return {"estimate": f"{self.model.description.effective_df[entry.term]:.1f} edf"}
        row = {name: values[entry.column] for name, values in self._table.items()}
        value, error, p = row["estimate"], row["std_error"], row["p_value"]
        if math.isnan(value):
            return {"estimate": "aliased"}
        error = error if error > 0 else abs(value) / 10
        cells = {name: beside_error(row[name], error, self.style.digits) for name in _IN_UNITS}
        marks = [mark for bar, mark in _STARS.items() if self.style.stars and p < bar]
        cells["estimate"] += max(marks, default="")
        cells["statistic"] = fixed(row["statistic"], 2)
        cells["p_value"] = "<0.001" if p < 0.001 else fixed(p, 3)
        return {name: Numeral(text) for name, text in cells.items() if text != MISSING}

    def facts(self) -> dict[str, str | None]:
        model, estimate, label = self.model, self.model.estimate, self.style.label
        facts: dict[str, str | None] = {"Rows": Numeral(f"{model.n:,}")}
        centred = model.recipe.formula.has_constant
        for name in _FIT:
            # Without an intercept it is another quantity, and must not share a row.
            value, title = estimate.description.figures.get(name), HEADINGS[name]
            facts[title] = facts[f"{title} (uncentred)"] = None
            if value is not None:
                decimals = 3 if self.style.digits is None else max(2, self.style.digits)
                facts[title if centred else f"{title} (uncentred)"] = Numeral(
                    fixed(value, decimals)
                )
        strength, covariance = (
            estimate.description.figures.get("strength"),
            optional(estimate.covariance),
        )
        clusters = zip(
            model.options.clusters, covariance.clusters if covariance else (), strict=False
        )
        return facts | {
            "Method": _USUAL_METHOD
            if optional(estimate.likelihood)
            else estimate.description.title,
            "Penalty strength": None if strength is None else Numeral(figure(strength, 3)),
            "Offset": " + ".join(map(label, self.offsets)),
            "Weights": model.options.weights and label(model.options.weights),
            "Standard errors": covariance.name if covariance else "none",
            "Clustered by": ", ".join(f"{label(name)} ({count:,})" for name, count in clusters),
        }

    def notes(self) -> Iterator[str]:
        covariance = optional(self.model.estimate.covariance)
        said = covariance is None or covariance.clusters
        if (
            not said
            and covariance
            and covariance.description not in ("", f"{covariance.name} errors")
        ):
            yield f"{covariance.description[0].upper()}{covariance.description[1:]}."
        yield from self.model.notes


def side_by_side(models: Sequence[Model], titles: Sequence[str], style: PaperStyle) -> Tabular:
    shown = [_Shown(model, style) for model in models]
    listed_entries, rows, errors = _listed(shown, style), list[Row](), False
    for title, entry in listed_entries:
        cells = [one.cells(entry) for one in shown]
        rows.append([title, *(some.get("estimate", "") for some in cells)])
        below = [Numeral(f"({c['std_error']})") if "std_error" in c else "" for c in cells]
        if any(below):
            rows.append(["", *below])
        errors |= any(below)
    factors, others = _unlisted(shown, [entry for _, entry in listed_entries], style)
    having = [
        {*(f"{name} (absorbed)" for name in one.absorbed), *f}
        for one, f in zip(shown, factors, strict=True)
    ]
    names = [f"{name} (absorbed)" for one in shown for name in one.absorbed]
    names += [name for some in factors for name in some]
    controls = [[n, *("Yes" if n in own else "No" for own in having)] for n in dict.fromkeys(names)]
    facts = [one.facts() for one in shown]
    footer = [[name, *(own[name] or "" for own in facts)] for name in facts[0]]
    footer = [row for row in footer if any(row[1:]) and set(row[1:]) != {_USUAL_METHOD}]
    notes = (["Standard errors in parentheses."] if errors else []) + _legend(listed_entries, style)
    own_notes = [[*left_out, *one.notes()] for one, left_out in zip(shown, others, strict=True)]
    for note in dict.fromkeys(note for some in own_notes for note in some):
        whose = [title for title, some in zip(titles, own_notes, strict=True) if note in some]
        notes.append(note if len(whose) == len(shown) else f"{', '.join(whose)}: {note}")
    header = [["", *titles], ["", *(style.label(one.response) for one in shown)]]
    return Tabular(
        header, [s for s in (rows, controls, footer) if s], "l" + "c" * len(shown), notes
    )


def in_full(model: Model, **options: Any) -> Tabular:
    """The options are those of `tabulate`."""
    shown = _Shown(model, style := PaperStyle.of(**options))
    listed_entries = _listed([shown], style)
    cells = [shown.cells(entry) for _, entry in listed_entries]
    headings = {name: HEADINGS[name] for name in ("estimate", "std_error")}
    headings |= {"statistic": "t", "p_value": "p", "low": "Lower 95%", "high": "Upper 95%"}
    filled = [name for name in headings if any(name in some for some in cells)]
    rows = [
        [title, *(some.get(name, "") for name in filled)]
        for (title, _), some in zip(listed_entries, cells, strict=True)
    ]
    [factors], [others] = _unlisted([shown], [entry for _, entry in listed_entries], style)
    facts = {"Response": style.label(shown.response), **shown.facts()}
    facts |= {"Absorbed": ", ".join(shown.absorbed), "Also fitted": ", ".join(factors)}
    stated = " ".join(f"{name}: {value}." for name, value in facts.items() if value)
    notes = [stated, *_legend(listed_entries, style), *others, *shown.notes()]
    header = [HEADINGS["term"], *(headings[name] for name in filled)]
    return Tabular([header], [rows], "l" + "r" * len(filled), notes)


def _listed(shown: Sequence[_Shown], style: PaperStyle) -> list[tuple[str, Entry]]:
    """Return the rows' titles, with what each holds."""
    offered = [entry for one in shown for entry in one.entries.values()]
    known = paper_terms.nameable(offered)
    for one in shown:
        options, absorbed = one.model.options, one.model.recipe.formula.absorbed
        known |= {one.response, *one.offsets, *options.clusters, *filter(None, [options.weights])}
        known |= {name for factor in absorbed for name in factor}
    paper_terms.refuse_unknown("labels", style.labels, known)
    entries = paper_terms.chosen(offered, style.keep, style.drop)
    bases: dict[str, set[str | None]] = {}
    for part in (part for entry in entries for part in entry.parts):
        bases.setdefault(part.label, set()).add(part.against)
    titles = [entry.title(style.labels) for entry in entries]
    uses = Counter(titles)
    for index, entry in enumerate(entries):
        # Where the models differ in a base level, no one note can give it.
        own = [p.against for p in entry.parts if p.against and len(bases[p.label] - {None}) > 1]
        if own := own or [p.against for p in entry.parts if p.against and uses[titles[index]] > 1]:
            titles[index] += f" vs {', '.join(own)}"
    return list(zip(titles, entries, strict=True))


def _unlisted(
    shown: Sequence[_Shown], entries: Sequence[Entry], style: PaperStyle
) -> tuple[list[list[str]], list[list[str]]]:
    """For each model, name the factors that have no row, and note any other such term."""
    keys, terms = {entry.key for entry in entries}, {entry.term for entry in entries}
    factors, notes = [], []
    for one in shown:
        own, names = dict[str, None](), []
        for entry in (entry for key, entry in one.entries.items() if key not in keys):
            if entry.term not in terms and entry.parts and all(p.level for p in entry.parts):
                own[" × ".join(style.label(p.label) for p in entry.parts) + " (indicators)"] = None
            elif entry.parts:
                names.append(entry.title(style.labels))
        factors.append(list(own))
        notes.append([f"Not shown: {listed(names, 12)}."] if names else [])
    return factors, notes


def _legend(entries: Sequence[tuple[str, Entry]], style: PaperStyle) -> list[str]:
    bases: dict[str, set[str]] = {}
    for part in (part for _, entry in entries for part in entry.parts):
        if part.against is not None:
            bases.setdefault(style.label(part.label), set()).add(part.against)
    against = [f"{min(some)} for {name}" for name, some in bases.items() if len(some) == 1]
    notes = [f"Levels are measured against {joined(against, 12)}."] if against else []
    if any(entry.column is None for _, entry in entries):
        notes.append("edf: a smooth's effective degrees of freedom.")
    return notes + (
        [", ".join(f"{m} p < {bar}" for bar, m in _STARS.items()) + "."] if style.stars else []
    )
