"""Labels as text and back, and the rows that prompts make of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.data.task import Example, Slot
from trainers.errors import InputError
from trainers.methods.generative.answers import NO_SLOT, Answers
from trainers.methods.generative.dcl_loss import lm_targets
from trainers.methods.generative.prompts import PROMPTS, Prompt, words
from trainers.models.backbone import Backbone
from trainers.store.cache import Cache

WORD = st.text('ab:;\\_-."é東', min_size=1, max_size=4)
PHRASE = st.lists(WORD, min_size=1, max_size=3).map(" ".join)
LABEL = st.text("a2_- ", min_size=1, max_size=4).map(str.strip).filter(bool)
PAIRS = st.lists(st.tuples(st.sampled_from(["city", "to_city", "to-city"]) | PHRASE, PHRASE))


def annotated(pairs):
    """An utterance that holds these names' values, in turn."""
    text, slots = "so", []
    for name, value in pairs:
        text += " and "
        slots.append(Slot(name, value, len(text), len(text) + len(value)))
        text += value
    return Example(text, slots=tuple(slots))


def knowing(target, *rows):
    answers = Answers(target)
    answers.add(rows)
    return answers


@pytest.fixture(scope="module")
def prompt(tiny):
    tokenizer = Backbone.find(tiny("gpt2")).load_tokenizer()

    def make(target, row, max_utterance=100, max_positions=1024):
        limits = max_utterance, max_positions
        return Prompt("T", PROMPTS[target], knowing(target, row), tokenizer, Cache(), *limits)

    return make


@given(PAIRS, st.integers(1, 2))
def test_slots_survive_a_round_trip_through_text_and_tokens(prompt, pairs, repeats):
    row = annotated(pairs[:6] * repeats)
    made = prompt("slots", row)
    found = made.answers.read(made.text(made.rows([row])[0].answer), row.text)
    assert [slot[:2] for slot in found.slots] == [slot[:2] for slot in row.slots]
    assert all(row.text[slot.start : slot.end] == slot.value for slot in found.slots)
    assert len(set(found.slots)) == len(found.slots)
    assert made.answers.known(found) == found


@pytest.mark.parametrize(
    ("pairs", "written"),
    [
        ([], NO_SLOT),
        ([("to_city", "Rome"), ("to_city", "Rome")], "to city: Rome; to city: Rome"),
        ([("time", "10:30"), ("song", "a; b: c")], r"time: 10:30; song: a\; b: c"),
        ([("a:b", "C:\\"), ("next", "x")], r"a\:b: C:\\; next: x"),
        ([("origin", "York"), ("destination", "York")], "origin: York; destination: York"),
    ],
)
def test_slots_are_written_as_in_the_paper_and_read_back_with_their_offsets(pairs, written):
    row = annotated(pairs)
    answers = knowing("slots", row)
    assert answers.write(row) == written
    assert answers.read(written, row.text) == row


def test_a_value_is_found_as_a_whole_word_with_the_texts_own_spacing():
    answers = knowing("slots", annotated([("city", "x")]))
    found = answers.read("city: Nice; city: New York", "Nicely, New  York or Nice")
    assert found.slots == (Slot("city", "Nice", 21, 25), Slot("city", "New  York", 8, 17))


def test_invented_slots_count_as_predictions_but_are_not_known():
    answers = knowing("slots", annotated([("city", "x")]))
    found = answers.read("city: Oslo; colour: red; no colon; city:; city: Rome", "red Rome")
    assert [slot.value for slot in found.slots] == ["Oslo", "red", "Rome"]
    assert answers.known(found).slots == (Slot("city", "Rome", 4, 8),)


@pytest.mark.parametrize(
    "answer", ["", "Rome", "city:", "city: Rome; ci", "city: Oslo", "to: Rome"]
)
def test_a_malformed_answer_is_not_replayed_as_a_row_with_fewer_slots(answer):
    assert knowing("slots", annotated([("city", "x")])).accept(answer, "to Rome") is None


@given(PAIRS)
def test_a_sound_answer_is_replayed(pairs):
    row = annotated(pairs)
    answers = knowing("slots", row)
    assert answers.write(answers.accept(" " + answers.write(row), row.text)) == answers.write(row)


@pytest.mark.parametrize(("text", "count"), [("don\u2019t go", 2), ("Việt Nam", 2), ("東京へ", 4)])
def test_only_unspaced_scripts_count_characters_as_words(text, count):
    assert words(text) == count


@given(st.text("a:;\\ \n", max_size=20), st.text("a:;\\ ", max_size=10))
def test_whatever_a_model_writes_can_be_read(answer, text):
    slots = Answers("slots").read(answer, text).slots
    assert all(slot.start is None or text[slot.start : slot.end] == slot.value for slot in slots)


@given(st.lists(st.lists(LABEL), max_size=3))
def test_labels_that_read_alike_stay_apart_and_keep_their_words(lessons):
    answers = Answers("intent")
    for labels in lessons:
        before = dict(answers.words)
        answers.add(Example("", label) for label in labels)
        assert answers.words.items() >= before.items()
    for row in (Example("text", label) for labels in lessons for label in labels):
        assert answers.read(answers.write(row), "text") == row


def test_an_invented_intent_is_no_known_one():
    answers = knowing("intent", Example("", "book_flight"))
    assert answers.read(" book flight", "hi") == Example("hi", "book_flight")
    assert answers.known(answers.read("book", "hi")) is None


@pytest.mark.parametrize(
    ("target", "written"),
    [
        ("intent", 'For an utterance from the T task, " to Rome" has the following intent go far'),
        (
            "slots",
            "In the T task, if there are any slots and values, what are they in this sentence: "
            '" to Rome"? Answer: city: Rome',
        ),
    ],
)
def test_a_row_reads_as_in_appendix_a(prompt, target, written):
    example = Example("to Rome", "go_far", (Slot("city", "Rome", 3, 7),))
    made = prompt(target, example)
    [row] = made.rows([example])
    assert made.text([*row.prefix, *lm_targets(row).targets]) == written
    assert row.answer[-1] == made.tokenizer.eos_token_id


@pytest.mark.parametrize("target", ["intent", "slots"])
@pytest.mark.parametrize("max_utterance", [8, 10_000])
def test_an_overlong_utterance_keeps_its_label_and_is_counted(prompt, target, max_utterance):
    example = Example("far " * 500 + "Rome", "go", (Slot("city", "Rome", 2000, 2004),))
    made = prompt(target, example, max_utterance, max_positions=128)
    [row] = made.rows([example])
    assert made.text(row.answer) == made.answers.write(example)
    assert len(row.utterance) <= max_utterance
    assert len(row.prefix) + len(lm_targets(row).targets) <= 128
    assert made.shortened([example.text, "far"]) == [True, False]


def test_a_label_that_cannot_fit_is_refused(prompt):
    row = annotated([("city", "Rome")] * 40)
    with pytest.raises(InputError, match=r"In T, the label of .* has room for"):
        prompt("slots", row, max_positions=128).rows([row])
