"""The kernel of the exhaustive search: branch and bound on the tree of dropped terms.

A node is a list of free terms, with their factor once the fixed terms are projected out. The
factor gives the RSS of every leading part of the list at no cost. Child i fixes the terms before
i and drops term i with all that need it, so each admissible model is met once, and none below a
child has a lower RSS than the child's whole list. Every node puts its strongest terms first: the
large branches then lack a strong term, and are cut (Gatu and Kontoghiorghes, 2006).

Factors are in echelon form: an aliased column takes no row. Inner loops count in unsigned integers,
which spares each index a test for being negative.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.solvers.compiled import ZERO, kernel_beyond, subroutine
from leastwise.solvers.subsets.records import Records, record, tied
from leastwise.solvers.vectors import givens


class Rules(NamedTuple):
    """What holds throughout a search."""

    starts: Indices  # term t has the columns starts[t]:starts[t + 1]
    tolerance: Floats  # the residual norm up to which each column is aliased
    needs: Mask  # terms by the terms that they need
    simple: Mask  # the terms of one column that no term needs
    keep: Mask
    possible: Mask  # the sizes that a model may have
    rank: int  # of all the terms together
    floor: float  # the RSS of all the terms together


class Stack(NamedTuple):
    """The nodes from the root to the present one, by depth. Deeper levels serve as scratch."""

    factor: Floats  # rows by columns; the response follows the last free column
    length: Indices  # the number of free terms
    terms: Indices  # the free terms, in order
    columns: Indices  # how many columns come before each free term, and in all
    ranks: Indices  # the rank of the free terms before each, and of all
    fixed_size: Indices
    rss: Floats  # with all the free terms
    bounds: Floats  # by term: a lower bound on the RSS without it
    child: Indices  # the child being searched; children go from last to first


@kernel_beyond(18**3)
def explore(stack: Stack, rules: Rules, records: Records, depth: int, allowance: int) -> int:
    """Search on for about `allowance` units of work, and return the depth to resume from.

    A search starts at depth -1, with the root's columns at level 0, and ends on returning there.
    """
    picks = np.empty(len(rules.keep), np.intp)
    members = np.empty(len(rules.keep), np.bool_)
    inverse = np.zeros((stack.factor.shape[1] + 3, stack.factor.shape[1] + 4))
    bars = np.empty(len(records.rss))
    for size in range(len(bars)):
        bars[size] = _bar(rules, records, size)
    work = 0
    while work < allowance:
        child = ZERO - 1
        if depth >= 0:
            depth = _next_child(stack, depth, bars)
            if depth < 0:
                break
            child = stack.child[depth]
        work += _drop(rules, stack, max(depth, 0), child, depth + 2, picks)
        depth += 1
        work += _sort(rules, stack, depth, picks, inverse)
        _record_leading(rules, stack, records, depth, bars, members)
        stack.child[depth] = stack.length[depth] - 1
    return depth


@subroutine
def _next_child(stack: Stack, depth: int, bars: Floats) -> int:
    """Step to the next child that may hold a record, climbing if need be; return its depth."""
    while depth >= 0:
        count, fixed = stack.length[depth], stack.fixed_size[depth]
        width = stack.columns[depth, count]
        full_rank = stack.ranks[depth, count] == width
        largest = min(fixed + stack.ranks[depth, count] - full_rank, len(bars) - 1)
        for child in range(stack.child[depth] - 1, -1, -1):
            stack.child[depth] = child
            bound, top = stack.bounds[depth, stack.terms[depth, child]], stack.ranks[depth, child]
            smallest = fixed + top + 1
            for size in range(smallest + 1, largest + 1):
                if bound <= bars[size]:
                    return depth
            # Most children that pass do so only at their smallest size, which is cheap to settle.
            if smallest <= largest and bound <= bars[smallest]:
                room = bars[smallest] - stack.rss[depth]
                if not full_rank or _least_loss_of_one(stack.factor, depth, top, width) <= room:
                    return depth
        depth -= 1
    return depth


@subroutine
def _least_loss_of_one(factor: Floats, level: int, top: int, width: int) -> float:
    """Bound the RSS lost by keeping, of the columns from `top` on, only one of the later ones."""
    loss, gain = 0.0, 0.0
    for column in range(top, width):
        loss += factor[level, column, width] ** 2
        square, product = 0.0, 0.0
        for row in range(top, column + 1):
            square += factor[level, row, column] ** 2
            product += factor[level, row, column] * factor[level, row, width]
        if column > top:
            gain = max(gain, product * product / square)
    return loss * (1 - 1e-12) - gain


@subroutine
def _bar(rules: Rules, records: Records, size: int) -> float:
    """Return the RSS above which no model of a size is of interest."""
    # Once a small model fits as well as all terms do, its countless supersets tie with it.
    unbeatable = size < rules.rank and records.rss[size] <= tied(rules.floor)
    return -1.0 if unbeatable or not rules.possible[size] else tied(records.rss[size])


@subroutine
def _record_leading(
    rules: Rules, stack: Stack, records: Records, depth: int, bars: Floats, members: Mask
) -> None:
    """Offer each leading part of a node's list to the records."""
    count, rss = stack.length[depth], stack.rss[depth]
    response = stack.columns[depth, count]
    for length in range(count, 0, -1):
        size = stack.fixed_size[depth] + stack.ranks[depth, length]
        if size < len(bars) and rss <= bars[size]:
            for term in range(len(members)):
                members[term] = rules.keep[term]
            for level in range(depth + 1):
                for i in range(stack.child[level] if level < depth else length):
                    members[stack.terms[level, i]] = True
            if record(records, members, size, rss):
                bars[size] = _bar(rules, records, size)
        for row in range(stack.ranks[depth, length - 1], stack.ranks[depth, length]):
            rss += stack.factor[depth, row, response] ** 2


@subroutine
def _sort(rules: Rules, stack: Stack, depth: int, picks: Indices, inverse: Floats) -> int:
    """Bound the children of the node at level `depth + 1`, and bring it to `depth` in order."""
    source = depth + 1
    count, terms, bounds = stack.length[source], stack.terms, stack.bounds
    width = stack.columns[source, count]
    full_rank = stack.ranks[source, count] == width
    losses = _losses(stack.factor, source, width if full_rank else ZERO, inverse)
    work = width**2 * (width + 30) // 20 if full_rank else 0
    for i in range(count):
        term = terms[source, i]
        loss = losses[stack.columns[source, i]] if full_rank and rules.simple[term] else -1.0
        if loss < 0:
            work += _drop(rules, stack, source, i, depth, picks)
        bounds[depth, term] = stack.rss[depth] if loss < 0 else stack.rss[source] + loss
    for i in range(count):
        term, place = terms[source, i], i
        while place > 0:
            ahead = terms[source, picks[place - 1]]
            if bounds[depth, ahead] >= bounds[depth, term] or rules.needs[term, ahead]:
                break
            picks[place] = picks[place - 1]
            place -= 1
        picks[place] = i
    return work + _arrange(rules, stack, source, ZERO, picks, count, depth)


@subroutine
def _losses(factor: Floats, level: int, width: int, inverse: Floats) -> Floats:
    """Return close lower bounds on the RSS lost with each column; -1 where rounding forbids one.

    The loss is the response's part along that column's row of R⁻¹.
    """
    losses: Floats = inverse[-1]
    squares = inverse[-2]
    for j in range(width + 1):
        scale = -1.0 / factor[level, j, j] if j < width else 1.0
        # Four rows of R⁻¹ at a time: their sums stay in registers, and do not wait on each other.
        for i in range(np.uintp(0), np.uintp(j), np.uintp(4)):
            a = b = c = d = 0.0
            i1, i2, i3 = i + np.uintp(1), i + np.uintp(2), i + np.uintp(3)
            for k in range(i, np.uintp(j)):
                entry = factor[level, k, j] * scale
                a += entry * inverse[k, i]
                b += entry * inverse[k, i1]
                c += entry * inverse[k, i2]
                d += entry * inverse[k, i3]
            inverse[j, i], inverse[j, i1], inverse[j, i2], inverse[j, i3] = a, b, c, d
        inverse[j, j], squares[j] = -scale, scale * scale
        if j < width:
            for i in range(j):
                squares[i] += inverse[j, i] ** 2
    for i in range(width):
        losses[i] = inverse[width, i] ** 2 / squares[i] * (1 - 1e-6) if squares[i] < 1e8 else -1.0
    return losses


@subroutine
def _drop(rules: Rules, stack: Stack, source: int, child: int, target: int, picks: Indices) -> int:
    """Build a child of the node at level `source`, at level `target`. Child -1 drops none."""
    count = ZERO
    for i in range(child + 1, stack.length[source]):
        if child < 0 or not rules.needs[stack.terms[source, i], stack.terms[source, child]]:
            picks[count] = i
            count += 1
    top = stack.ranks[source, max(child, 0)]
    return _arrange(rules, stack, source, top, picks, count, target)


@subroutine
def _arrange(
    rules: Rules, stack: Stack, source: int, top: int, picks: Indices, count: int, target: int
) -> int:
    """Build the node of the picked terms, fixing the rows above `top`; return the work done."""
    factor, columns, ranks = stack.factor, stack.columns, stack.ranks
    rows, width = ranks[source, stack.length[source]] - top, ZERO
    for i in range(count + 1):
        pick = picks[i] if i < count else stack.length[source]
        first = columns[source, pick]
        columns[target, i] = width
        for column in range(first, columns[source, pick + 1] if i < count else first + 1):
            for row in range(rows):
                factor[target, row, width] = factor[source, top + row, column]
            width += 1
    rank, bottom, work = ZERO, ZERO, width * rows + 200
    for i in range(count):
        term = stack.terms[target, i] = stack.terms[source, picks[i]]
        bottom = max(bottom, ranks[source, picks[i] + 1] - top)
        for j in range(columns[target, i + 1] - columns[target, i]):
            column = columns[target, i] + j
            for row in range(bottom - 1, rank, -1):
                if factor[target, row, column] != 0.0:
                    _rotate(factor, target, row, column, width)
                    work += width - column + 30
            if rank < bottom:
                if abs(factor[target, rank, column]) > rules.tolerance[rules.starts[term] + j]:
                    rank += 1
                else:
                    factor[target, rank, column] = 0.0
        ranks[target, i + 1] = rank
    stack.length[target] = count
    stack.fixed_size[target] = stack.fixed_size[source] + top
    stack.rss[target] = stack.rss[source]
    for row in range(rank, rows):
        stack.rss[target] += factor[target, row, width - 1] ** 2
    return int(work)


@subroutine
def _rotate(factor: Floats, level: int, row: int, column: int, width: int) -> None:
    """Zero an entry against the one above it, by a Givens rotation."""
    cosine, sine, norm = givens(factor[level, row - 1, column], factor[level, row, column])
    factor[level, row - 1, column], factor[level, row, column] = norm, 0.0
    for j in range(np.uintp(column + 1), np.uintp(width)):
        upper, lower = factor[level, row - 1, j], factor[level, row, j]
        factor[level, row - 1, j] = cosine * upper + sine * lower
        factor[level, row, j] = cosine * lower - sine * upper
