"""A curve's shape in words."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from leastwise.arrays import Floats
from leastwise.display.wording import joined

# Shares of a curve's whole height: the least that makes a turn, and a bend.
_TURN, _BEND = 0.15, 0.15
# So much of a change is most of it, and is located if it takes at most so much of the range.
_MOST, _NARROW = 0.7, 0.35
_MOST_TURNS, _BLUR, _EDGE = 4, 0.025, 0.15


def shape(
    x: Floats,
    y: Floats,
    name: str,
    places: Sequence[str],
    say: Callable[[float], str],
    height: float = 0.0,
) -> str:
    """Return what follows the response's name. `places` are the x as they are said.

    Turns are judged beside `height`, that of a taller curve with which this one is told.
    """
    # A spike too narrow to matter is no turn.
    nearness = np.exp(-0.5 * ((x - x[:, None]) / (_BLUR * np.ptp(x))) ** 2)
    blurred, ends = nearness @ y / nearness.sum(axis=1), [0]
    least = _TURN * max(height, float(np.ptp(y)))
    for turn in _turns(blurred, least):
        end = 0 if turn < len(y) / 2 else len(y) - 1
        if abs(turn - end) <= _EDGE * len(y) and abs(blurred[turn] - blurred[end]) < 2 * least:
            continue  # few rows lie beyond it
        near = np.arange(max(turn - 1, ends[-1] + 1), min(turn + 2, len(y) - 1))
        heights = y[near] if blurred[turn] > blurred[ends[-1]] else -y[near]
        ends += near[np.argsort(-heights)[:1]].tolist()
    ends.append(len(y) - 1)
    span = f"as {name} goes from {places[0]} to {places[-1]}"
    if len(ends) == 2:
        return f"{_verb(y[0], y[-1])} from {say(y[0])} to {say(y[-1])} {span}{_pace(x, y, places)}"
    if len(ends) > _MOST_TURNS + 2:
        low, high = int(y.argmin()), int(y.argmax())
        return (
            f"goes up and down {span}, from a low of {say(y[low])} at {places[low]} to a high of "
            f"{say(y[high])} at {places[high]}"
        )
    steps = [f"{_verb(y[a], y[b])} to {say(y[b])} at {places[b]}" for a, b in pairwise(ends)]
    return f"starts from {say(y[0])} where {name} is {places[0]}, {joined(steps)}"


def _verb(before: float, after: float) -> str:
    return "rises" if after > before else "falls"


def _turns(y: Floats, least: float) -> list[int]:
    """Return the peaks and troughs from which the curve moves far, on both sides."""
    turns, low, high, rising = [], 0, 0, None
    for place, value in enumerate(y):
        low, high = (place if value < y[low] else low), (place if value > y[high] else high)
        if rising is not True and value - y[low] > least:
            if rising is False:
                turns.append(low)
            rising, high = True, place
        elif rising is not False and y[high] - value > least:
            if rising is True:
                turns.append(high)
            rising, low = False, place
    return turns


def _pace(x: Floats, y: Floats, places: Sequence[str]) -> str:
    if y[0] == y[-1]:
        return ""
    along, done = (x - x[0]) / (x[-1] - x[0]), (y - y[0]) / (y[-1] - y[0])
    widths = np.where(done - done[:, None] >= _MOST, along - along[:, None], np.inf)
    widths[widths <= 0] = np.inf
    first, last = divmod(int(widths.argmin()), len(x))
    if widths[first, last] <= _NARROW:
        if not first:
            return f", most of that by {places[last]}"
        if last == len(x) - 1:
            return f", most of that after {places[first]}"
        return f", most of that between {places[first]} and {places[last]}"
    ahead, behind = (done - along).max() > _BEND, (along - done).max() > _BEND
    if ahead == behind:
        return ""
    return ", fastest at first" if ahead else ", slowly at first"
