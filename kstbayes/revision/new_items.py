"""A small set of further items that removes a model's flat directions."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

_MOST_COPIES = 3  # of one item, as a skill that nothing else measures needs


class NewItem(NamedTuple):
    """It is mastered by exactly those who have what it `needs`, or who master the item that it is `like`."""

    needs: tuple[str, ...] = ()
    like: str = ""


def combinations(names: Sequence[str], least: int, most: int) -> list[NewItem]:
    """The items that need so many of these."""
    return [NewItem(own) for size in range(least, most + 1) for own in itertools.combinations(names, size)]


def _best_addition(
    deficit: Callable[[tuple[NewItem, ...]], int], chosen: tuple[NewItem, ...], gains: dict[NewItem, float]
) -> tuple[NewItem, ...]:
    """An item gains less as others are added, as a rule, so only the leaders' `gains` are brought up to date."""
    while True:
        leader = max(gains, key=gains.__getitem__)
        earlier, gains[leader] = gains[leader], deficit(chosen) - deficit((*chosen, leader))
        if gains[leader] == earlier:
            break
    if gains[leader] > 0:
        return (leader,)
    for copies in range(1, _MOST_COPIES + 1):
        best = min(gains, key=lambda item: deficit(chosen + (item,) * copies))
        if deficit(chosen + (best,) * copies) < deficit(chosen):
            return (best,) * copies
    return ()


def choose_items(deficit: Callable[[tuple[NewItem, ...]], int], candidates: Sequence[NewItem]) -> tuple[NewItem, ...]:
    """Greedily, and with none to spare. Among equals the earlier candidate wins. `deficit` should remember."""
    chosen: tuple[NewItem, ...] = ()
    gains = dict.fromkeys(candidates, float("inf"))
    while candidates and deficit(chosen) and (added := _best_addition(deficit, chosen, gains)):
        chosen += added
    for place in reversed(range(len(chosen))):
        if deficit(fewer := chosen[:place] + chosen[place + 1 :]) <= deficit(chosen):
            chosen = fewer
    return chosen
