from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.data.sampling import draw_shots, sample
from trainers.data.splits import by_text, complete_splits, hold_out, separate_splits
from trainers.data.task import Example, Slot, Task
from trainers.errors import InputError

texts = st.text("aAbc ", min_size=1, max_size=3)
messy = st.lists(st.builds(Example, texts, st.sampled_from("xyz")), max_size=30).map(tuple)


def rows_of(**sizes):
    return tuple(Example(f"{name} {n}", name) for name, size in sizes.items() for n in range(size))


def intents(rows):
    return Counter(row.intent for row in rows)


def test_missing_splits_are_made_by_intent():
    task = complete_splits(Task("t", rows_of(big=100, three=3, two=2, one=1)))
    assert intents(task.train) == {"big": 70, "three": 1, "two": 1, "one": 1}
    assert intents(task.dev) == {"big": 10, "three": 1}
    assert intents(task.test) == {"big": 20, "three": 1, "two": 1}


def test_a_given_test_split_is_kept_and_stays_out_of_dev():
    rows = rows_of(a=20)
    task = complete_splits(Task("t", rows, test=rows[2:]))
    assert task.test == rows[2:]
    assert set(task.dev) == set(rows[:2])


def test_a_task_too_small_to_split_is_refused():
    with pytest.raises(InputError, match=r"'tiny' is too small .* dev split"):
        complete_splits(Task("tiny", rows_of(a=2, b=1)))


def test_a_new_intent_moves_no_row_of_the_others():
    before, after = hold_out(rows_of(a=20), 0.3, "t")[1], hold_out(rows_of(a=20, b=9), 0.3, "t")[1]
    assert before == tuple(row for row in after if row.intent == "a")


def test_every_slot_type_keeps_a_row():
    rows = [Example(str(n), slots=(Slot(f"type {n % 5}", str(n)),)) for n in range(10)]
    kept, held = hold_out(rows, 0.9, "t")
    assert len({row.slots[0].name for row in kept}) == len(held) == 5


@settings(derandomize=True, max_examples=60, deadline=None)
@given(messy, st.floats(0.05, 0.95))
def test_holding_out_loses_nothing_and_shares_no_text(rows, share):
    kept, held = hold_out(rows, share, "t")
    assert Counter(kept + held) == Counter(rows)
    assert not by_text(kept).keys() & by_text(held).keys()
    assert intents(kept).keys() == intents(rows).keys()
    assert hold_out(rows[::-1], share, "t") == (kept, held)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(messy, messy, messy)
def test_separated_splits_hold_each_text_once_and_train_every_intent(train, dev, test):
    task = separate_splits(Task("t", train, dev, test))
    placed = [*by_text(task.train), *by_text(task.dev), *by_text(task.test)]
    assert sorted(placed) == sorted(by_text(train + dev + test))
    assert intents(task.train).keys() == intents(train).keys()


def test_a_leak_costs_the_training_row_and_not_the_test_row():
    rows, test = rows_of(a=3), (Example("A  0", "a"),)
    assert separate_splits(Task("t", rows, test=test)) == Task("t", rows[1:], test=test)


def test_shots_follow_the_seed_and_nest():
    rows = rows_of(a=50, b=2)
    five = draw_shots(Task("t", rows), 5, seed=1).train
    assert intents(five) == {"a": 5, "b": 2}
    assert five == draw_shots(Task("t", rows[::-1]), 5, seed=1).train
    assert five != draw_shots(Task("t", rows), 5, seed=2).train
    assert set(five) < set(draw_shots(Task("t", rows), 10, seed=1).train)


def test_copies_of_a_row_are_sampled_apart():
    drawn = sample(rows_of(a=1, b=1) * 100, 100, "t")
    assert 30 < intents(drawn)["a"] < 70
