"""Chooses the task orders and seeds that all arms or trials share, so comparisons are paired."""

from collections.abc import Iterable, Sequence
from itertools import cycle, product

from trainers.data.orders import Order, random_orders
from trainers.errors import InputError

Cell = tuple[Order, int]
"""An order and a seed."""
MAX_STREAMS = 10_000
"""The most streams that one arm or trial may have."""


def crossed(orders: Sequence[Order], seeds: Sequence[int]) -> list[Cell]:
    """Pair every order with every seed, so that their effects can be told apart."""
    _check(len(orders) * len(seeds))
    return list(product(orders, seeds))


def independent(orders: Sequence[Order], streams: int, first_seed: int) -> list[Cell]:
    """Cycle through the orders with a new seed for each stream, which estimates the mean best."""
    _check(streams)
    return list(zip(cycle(orders), range(first_seed, first_seed + streams)))


def held_out(used: Sequence[Cell], orders: int, seeds_each: int, first_seed: int = 0) -> list[Cell]:
    """Choose independent (order, seed) pairs that were not `used`.

    The seeds are always new. An order is reused only if the tasks have too few others.
    """
    taken = orders_of(used)
    first_seed = max(first_seed, max(seed for _, seed in used) + 1)
    _check(orders * seeds_each)
    found = random_orders(taken[0], orders, first_seed, taken) + taken
    return independent(found[:orders], orders * seeds_each, first_seed)


def orders_of(cells: Iterable[Cell]) -> list[Order]:
    """The distinct orders, in the sequence in which they first appear."""
    return list(dict.fromkeys(order for order, _ in cells))


def _check(streams: int) -> None:
    if streams > MAX_STREAMS:
        raise InputError(f"Orders times seeds must be at most {MAX_STREAMS:,}.")
