from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.data.orders import match_tasks, parse_order, random_orders
from trainers.data.spec import Dataset
from trainers.data.task import Task
from trainers.errors import InputError

NAMES = ("SNIPS", "TOP-S1", "MIT-Movie")
DATASET = Dataset("trio", "intent", {n: Task(n, ()) for n in NAMES}, (NAMES[::-1], NAMES))


@pytest.mark.parametrize(
    ("text", "order"),
    [
        (None, NAMES),
        ("1", NAMES[::-1]),
        (" mit movie, top_s1,", ("MIT-Movie", "TOP-S1")),
        ("snips", ("SNIPS",)),
    ],
)
def test_an_order_is_names_or_a_number(text, order):
    assert parse_order(text, DATASET) == order


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SNIP,TOP-S1", "Did you mean 'SNIPS'"),
        ("SNIPS,snips", "'SNIPS' is named twice"),
        ("0", "from 1 to 2"),
        ("3", "from 1 to 2"),
        (" , ", "names no task"),
    ],
)
def test_a_bad_order_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_order(text, DATASET)


def test_a_number_needs_paper_orders_unless_it_names_a_task():
    years = replace(DATASET, tasks={"2024": Task("2024", ())}, paper_orders=())
    assert parse_order("2024", years) == ("2024",)
    with pytest.raises(InputError, match=r"no order 1\. Give task names"):
        parse_order("1", years)


def test_names_that_differ_only_in_case_must_be_typed_exactly():
    assert match_tasks(["cards"], ["Cards", "cards"]) == ("cards",)
    with pytest.raises(InputError, match="Unknown task"):
        match_tasks(["CARDS"], ["Cards", "cards"])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.permutations("abcde"), st.integers(0, 30), st.integers(0, 5))
def test_more_random_orders_keep_the_earlier_ones(names, count, seed):
    orders = random_orders(names, count, seed)
    assert len(set(orders)) == count
    assert orders == random_orders("abcde", 31, seed)[:count]


def test_random_orders_stop_at_those_that_exist():
    orders = random_orders("abc", 100, exclude=[("a", "b", "c"), ("a", "b")])
    assert sorted(orders) == list(permutations("abc"))[1:]


def test_random_orders_of_many_tasks_follow_the_seed():
    names = [f"task {n}" for n in range(500)]
    [first], [second] = random_orders(names, 1, seed=0), random_orders(names, 1, seed=1)
    assert first != second
    assert sorted(first) == sorted(names)
