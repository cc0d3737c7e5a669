import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.data.tags import example_from_tags
from trainers.data.task import Example, Slot
from trainers.errors import InputError


def test_slots_have_values_and_offsets():
    row = example_from_tags(["to", "New", "York"], ["O", "B-to-city", "I-to-city"], "fly")
    assert row == Example("to New York", "fly", (Slot("to-city", "New York", 3, 11),))


@pytest.mark.parametrize(
    ("tags", "values"),
    [
        ("O O O", []),
        ("B-x B-x I-x", ["a", "b c"]),
        ("b-x i-x o", ["a b"]),
        ("I-x O I-x", ["a", "c"]),
        ("B-x I-y I-y", ["a", "b c"]),
        ("B-x E-x I-x", ["a b", "c"]),
        ("S-x S-x E-x", ["a", "b", "c"]),
        ("U-x B-x L-x", ["a", "b c"]),
    ],
)
def test_tags_mark_the_edges_of_slots(tags, values):
    assert [slot.value for slot in example_from_tags("abc", tags.split()).slots] == values


@pytest.mark.parametrize("tag", ["city", "X-city", "B-", ""])
def test_a_malformed_tag_is_refused(tag):
    with pytest.raises(InputError, match="not a BIO or BIOES tag"):
        example_from_tags(["Oslo"], [tag])


def test_each_word_needs_a_tag():
    with pytest.raises(InputError, match="2 words but 1 tags"):
        example_from_tags(["to", "Oslo"], ["O"])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.tuples(st.text("aé日:", min_size=1), st.sampled_from(["O", "B-x", "I-x", "E-y"])))
)
def test_slots_hold_exactly_the_tagged_words(pairs):
    row = example_from_tags([word for word, _ in pairs], [tag for _, tag in pairs])
    words = [word for slot in row.slots for word in row.text[slot.start : slot.end].split()]
    assert words == [word for word, tag in pairs if tag != "O"]
