"""What is written is read back, and damage gives a message rather than a crash."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trainers.data.files import read_tasks, read_utterances
from trainers.data.files.markup import marked_slots
from trainers.data.files.rasa.entities import parse_entities
from trainers.data.files.slots import cell_items
from trainers.data.files.spans import from_spans
from trainers.data.task import Slot
from trainers.errors import InputError

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
letters = st.characters(categories=["L", "N"])
words = st.text(letters, min_size=1, max_size=5)
cells = (
    st.text(letters | st.sampled_from(" ,;|\"'\n#:[]\\"), max_size=12).map(str.strip).filter(len)
)
phrases = st.lists(
    st.tuples(words, st.sampled_from([None, "city", "to-port", "時間"])), min_size=1, max_size=6
)


def example_of(phrase):
    text, slots = "", []
    for word, name in phrase:
        if name:
            slots.append(Slot(name, word, len(text), len(text) + len(word)))
        text += word + " "
    return text[:-1], tuple(slots)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "yml"])
@quick
@given(pairs=st.lists(st.tuples(cells, cells), min_size=1, max_size=5))
def test_pairs_round_trip(write_pairs, suffix, pairs):
    """Numbers keep the labels from being spellings of one another. One label has two rows."""
    pairs = [(text, f"{label} {n}") for n, (text, label) in enumerate(pairs)]
    pairs.append(pairs[0])
    [task] = read_tasks([write_pairs(f"a.{suffix}", pairs)])
    assert [row[:2] for row in task.train] == pairs


@quick
@given(phrase=phrases, syntax=st.sampled_from(["(%s)", '{"entity": "%s"}', '[{"entity": "%s"}]']))
def test_entities_round_trip(phrase, syntax):
    annotated = " ".join(f"[{word}]{syntax % name}" if name else word for word, name in phrase)
    assert parse_entities(annotated) == example_of(phrase)


@quick
@given(sentences=st.lists(phrases, min_size=1, max_size=3))
def test_conll_round_trip(write, sentences):
    content = "\n".join(
        "".join(f"{word}\t{'B-' + name if name else 'O'}\n" for word, name in phrase)
        for phrase in sentences
    )
    [task] = read_tasks([write("a.conll", content)])
    assert [(row.text, row.slots) for row in task.train] == list(map(example_of, sentences))


@quick
@given(sentences=st.lists(phrases, min_size=1, max_size=3), bullet=st.sampled_from("-*+"))
def test_markdown_round_trip(write, sentences, bullet):
    lines = (" ".join(f"[{w}]({name})" if name else w for w, name in each) for each in sentences)
    content = "## intent:a\n" + "".join(f"{bullet} {line} <!--\n- no -->\n" for line in lines)
    [task] = read_tasks([write("a.md", content)])
    assert [(row.text, row.slots or ()) for row in task.train] == list(map(example_of, sentences))


@quick
@given(phrase=phrases, gap=st.sampled_from([" ", "  ", ""]))
def test_markup_round_trip(phrase, gap):
    marked = gap.join(f"[{name} : {word}]" if name else word for word, name in phrase)
    text, slots = example_of(phrase)
    assert tuple(marked_slots(marked, text)) == slots


@quick
@given(phrase=phrases, before=st.text("🙂é𠮷 ", max_size=4))
def test_utf16_offsets_round_trip(phrase, before):
    text, slots = example_of([(before + ".", None), *phrase])

    def units(text):
        return len(text.encode("utf-16-le")) // 2

    spans = [
        {"category": slot.name, "offset": units(text[: slot.start]), "length": units(slot.value)}
        for slot in slots
    ]
    assert from_spans(spans, text) == slots


@quick
@given(tokens=st.lists(cells, min_size=1, max_size=4), gap=st.sampled_from([", ", " ", "\n "]))
def test_printed_lists_round_trip(tokens, gap):
    assert (
        cell_items(f"[{gap.join(map(repr, tokens))}]") == cell_items(json.dumps(tokens)) == tokens
    )


@quick
@given(
    pairs=st.lists(st.tuples(words, words), min_size=2, max_size=6),
    data=st.data(),
    separator=st.sampled_from(",;|"),
)
def test_stray_quotes_never_swallow_rows(write, pairs, data, separator):
    first, last = sorted(data.draw(st.permutations(range(len(pairs))))[:2])
    rows = [[text, f"to_{label}"] for text, label in pairs]
    rows[first][0] = '"' + rows[first][0]
    rows[last][0] += '"'
    path = write("a.csv", "\n".join(map(separator.join, [["text", "intent"], *rows])))
    with pytest.raises(InputError, match=f"line {first + 2}: a quote opens"):
        read_tasks([path])


def assert_read_or_refused(path):
    try:
        assert all(isinstance(text, str) for text in read_utterances(path))
        for task in read_tasks([path]):
            for row in task.train + task.dev + task.test:
                assert row.text.strip() and (row.intent or row.slots is not None)
                assert all(row.text[s.start : s.end] == s.value for s in row.slots or ())
    except InputError as error:
        assert path in str(error)


keys = st.sampled_from("text intent tokens slots train data columns start end name task".split())  # noqa: SIM905
documents = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | keys | st.sampled_from(["", "O", "B-x O"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=10,
)


@settings(quick, max_examples=200)
@given(document=documents)
def test_any_json_is_read_or_refused(write, document):
    assert_read_or_refused(write("a.json", json.dumps(document)))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "yml", "xlsx", "parquet"])
@quick
@given(place=st.integers(0, 10_000), junk=st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(write_pairs, suffix, place, junk):
    path = Path(write_pairs(f"a.{suffix}", [("to [Rome](city)", "fly"), ("hi, you", "greet")]))
    content = path.read_bytes()
    place %= len(content)
    path.write_bytes(content[:place] + junk + content[place + 1 :])
    assert_read_or_refused(str(path))


PIECES = {
    "csv": ("", ["text", "intent", "annot_utt", "slots", "[a : b]", "O", *',;"|\n\n']),
    "conll": ("", ["# intent = a", "#", "1", "to", "O", "B-a", *" \t\t\n\n"]),
    "md": ("## intent:a\n", ["## synonym:", "<!--", "-->", "\n- ", '{"entity": "a"}', *"a[]():\n"]),
    "yml": ("nlu:", ["\n- intent: a", "\n  examples: ", "\n    - ", "&a ", "*a", *"|>[]{}a:"]),
}


@pytest.mark.parametrize("suffix", PIECES)
@settings(quick, max_examples=100)
@given(data=st.data())
def test_any_jumble_of_a_formats_syntax_is_read_or_refused(write, suffix, data):
    start, pieces = PIECES[suffix]
    content = start + "".join(data.draw(st.lists(st.sampled_from(pieces), max_size=25)))
    assert_read_or_refused(write(f"a.{suffix}", content))
