from hypothesis import given
from hypothesis import strategies as st

from trainers.data.near_duplicates import (
    effective_sizes,
    hold_out_groups,
    near_duplicate_groups,
    without_near_duplicates,
)
from trainers.data.task import Example

TEXTS = st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=7).map(" ".join)
ROWS = st.lists(
    st.builds(Example, TEXTS, st.sampled_from("xy"), st.none()), min_size=1, max_size=30
)


def rows(*texts, intent="a"):
    return tuple(Example(text, intent) for text in texts)


def test_a_few_more_words_or_another_value_make_no_new_row():
    alike = rows("book a boat to Oban", "Please book a boat to Oban!", "book a kayak to Oban")
    assert effective_sizes(alike + rows("I need a ferry ticket")) == {"a": 2}
    assert effective_sizes(rows("hi", "please hi", "👍", "👎")) == {"a": 3}
    assert effective_sizes(rows("我的卡丢了", "请问我的卡丢了", "查一下余额")) == {"a": 2}
    assert effective_sizes(rows("lights on") + rows("lights off", intent="b")) == {"a": 1, "b": 1}


def test_rows_like_learned_ones_are_not_unseen():
    assert without_near_duplicates(rows("please call mum", "ring home"), rows("call mum")) == rows(
        "ring home"
    )


@given(ROWS)
def test_groups_share_the_rows_out_whatever_their_order(some):
    def grouped(given):
        return sorted(sorted(given[n] for n in group) for group in near_duplicate_groups(given))

    assert sorted(row for group in grouped(some) for row in group) == sorted(some)
    assert grouped(some) == grouped(some[::-1])


@given(ROWS)
def test_a_group_is_held_out_whole_and_every_intent_keeps_a_row(some):
    kept, held = hold_out_groups(tuple(some), 0.3, "task")
    assert sorted(kept + held) == sorted(some)
    assert {row.intent for row in kept} == {row.intent for row in some}
    for group in near_duplicate_groups(some):
        assert len({some[index] in held for index in group}) == 1
