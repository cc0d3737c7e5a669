"""Matching the task names that users type, and choosing the orders in which tasks are learned."""

import math
import re
from collections.abc import Collection, Iterable, Sequence

from trainers.data.spec import Dataset
from trainers.errors import InputError, unknown
from trainers.hashing import derive_rng

Order = tuple[str, ...]


def match_tasks(typed: Iterable[str], names: Collection[str]) -> Order:
    """Return the task names that the user meant, ignoring letter case, spaces, `-` and `_`."""
    found: list[str] = []
    for text in typed:
        matches = (
            [text] if text in names else [n for n in names if _normalised(n) == _normalised(text)]
        )
        if len(matches) != 1:
            raise unknown("task", text, names)
        if matches[0] in found:
            raise InputError(f"Task {matches[0]!r} is named twice.")
        found += matches
    return tuple(found)


def _normalised(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def parse_order(text: str | None, dataset: Dataset) -> Order:
    """Parse `--order`, which is comma-separated task names or the number of a paper's order.

    None gives the data set's default order.
    """
    if text is None:
        return tuple(dataset.tasks)
    text = text.strip()
    if text.isdecimal() and text not in dataset.tasks:
        return _paper_order(text, dataset)
    typed = [name.strip() for name in text.split(",") if name.strip()]
    if not typed:
        raise InputError(f"The order names no task. Choose from: {', '.join(dataset.tasks)}.")
    return match_tasks(typed, dataset.tasks)


def _paper_order(number: str, dataset: Dataset) -> Order:
    orders = {str(n): order for n, order in enumerate(dataset.paper_orders, 1)}
    if number in orders:
        return orders[number]
    hint = f"a number from 1 to {len(orders)}, or " if orders else ""
    raise InputError(
        f"{dataset.name} has no order {number}. "
        f"Give {hint}task names with commas: {','.join(dataset.tasks)}."
    )


def random_orders(
    names: Iterable[str],
    count: int,
    seed: int = 0,
    exclude: Iterable[Sequence[str]] = (),
) -> list[Order]:
    """Draw `count` distinct orders that are not in `exclude`, or all if there are fewer.

    A higher count keeps the earlier orders, so a study can grow and reuse its finished runs.
    """
    tasks = sorted(names)
    seen = {tuple(order) for order in exclude if sorted(order) == tasks}
    count = min(count, math.factorial(len(tasks)) - len(seen))
    rng = derive_rng(seed, "", "orders")
    orders: list[Order] = []
    while len(orders) < count:
        order = tuple(tasks[index] for index in rng.permutation(len(tasks)))
        if order not in seen:
            seen.add(order)
            orders.append(order)
    return orders
