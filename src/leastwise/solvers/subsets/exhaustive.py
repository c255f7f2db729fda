"""The exhaustive search, set up from the fit of all terms and run in short slices."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.solvers.subsets.fit import SubsetFit
from leastwise.solvers.subsets.records import Records
from leastwise.solvers.subsets.tree import Rules, Stack, explore

# Work between returns to Python, where Ctrl-C and the clock are noticed: some 20 ms.
SLICE = 25_000_000
_MOST_BYTES = 2**31


def fits_in_memory(full: SubsetFit) -> bool:
    """Say whether there is room for a factor at every depth of the tree."""
    return 8 * len(full.members) * full.size * len(full.columns) <= _MOST_BYTES


def exhaust(full: SubsetFit, records: Records) -> Iterator[float]:
    """Find the best model of each size. Yield the share of the tree done after each slice."""
    base = full.copy().move(full.terms.keep)
    rules = _rules(full, base.size, len(records.rss))
    stack = _root(rules, base)
    depth = explore(stack, rules, records, -1, SLICE)
    while depth >= 0:
        yield _share_done(stack, depth)
        depth = explore(stack, rules, records, depth, SLICE)


def _rules(full: SubsetFit, kept_size: int, sizes: int) -> Rules:
    terms = full.terms
    needs = np.zeros((len(terms.keep), len(terms.keep)), np.bool_)
    needs[terms.needs[:, 0], terms.needs[:, 1]] = True
    widths = np.diff(terms.starts)
    free_widths = widths[~terms.keep].tolist()
    return Rules(
        starts=terms.starts,
        tolerance=_tolerance_in_any_order(full),
        needs=needs,
        simple=(widths == 1) & ~needs.any(axis=0),
        keep=terms.keep,
        possible=_possible_sizes(kept_size, free_widths, full.size, sizes),
        rank=full.size,
        floor=full.rss,
    )


def _possible_sizes(kept_size: int, widths: list[int], rank: int, sizes: int) -> Mask:
    """Mark the sizes that whole terms may add up to: one never reached would bar every cut."""
    bits = 1 << kept_size
    for width in widths:
        bits |= bits << width
    for _ in range(kept_size + sum(widths) - rank):
        bits |= bits >> 1
    return np.array([bits >> size & 1 for size in range(sizes)], np.bool_)


def _tolerance_in_any_order(full: SubsetFit) -> Floats:
    """Widen the tolerances so that a dependence shows at whichever of its columns comes last.

    In duration = end - start, the small column inherits the rounding of the large ones.
    """
    tolerance = full.terms.tolerance.copy()
    if full.size and full.aliased_count():
        pivots = full.pivots[: full.size]
        aliased, coefficients, parts = full.dependences()
        slack = np.maximum(tolerance[aliased], (coefficients * tolerance[pivots]).max(axis=1))
        involved = parts > 10 * slack[:, None]
        inherited = (slack[:, None] / np.where(involved, coefficients, np.inf)).max(axis=0)
        # With more columns than rows, chance makes some coefficients tiny.
        for columns, wider in (pivots, inherited), (aliased, slack):
            tolerance[columns] = np.maximum(tolerance[columns], np.minimum(wider, 1e-6))
    return tolerance


def _root(rules: Rules, base: SubsetFit) -> Stack:
    """Return a stack that holds the terms that are not kept, each after those that it needs."""
    order = np.argsort(rules.needs.sum(axis=1), kind="stable")
    free = order[~rules.keep[order]]
    starts = rules.starts.tolist()
    spans = [range(starts[term], starts[term + 1]) for term in free.tolist()]
    columns = [*(column for span in spans for column in span), -1]
    levels, rows = len(free) + 2, rules.rank - base.size
    stack = Stack(
        factor=np.empty((levels, rows, len(columns))),
        length=np.full(levels, len(free), np.intp),
        terms=np.empty((levels, len(free)), np.intp),
        columns=np.zeros((levels, len(free) + 1), np.intp),
        ranks=np.zeros((levels, len(free) + 1), np.intp),
        fixed_size=np.full(levels, base.size, np.intp),
        rss=np.full(levels, rules.floor),
        bounds=np.empty((levels, len(order))),
        child=np.zeros(levels, np.intp),
    )
    stack.factor[0] = base.table[columns, base.size : rules.rank].T
    stack.terms[0] = free
    stack.columns[0, 1:] = list(accumulate(map(len, spans)))
    stack.ranks[0, 1:] = rows  # Not yet in echelon form: any column may reach the last row.
    return stack


def _share_done(stack: Stack, depth: int) -> float:
    """Estimate the progress, counting a node's children alike: the large ones are cut most."""
    done, share = 0.0, 1.0
    for count, child in zip(stack.length[: depth + 1], stack.child, strict=False):
        children = max(count - 1, 1)
        share /= children
        done += share * max(children - 1 - child, 0)
    return float(done)
