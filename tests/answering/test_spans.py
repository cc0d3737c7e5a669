import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from trainers.answering.spans import Words, constraints, slots_of, viterbi, word_spans
from trainers.answering.text import TextPreprocessor
from trainers.data.task import Example, Slot
from trainers.methods.encoder.modular.tagging import segments, tags_of
from trainers.models.backbone import Backbone


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("To Rome, at 5pm!", "To Rome , at 5 pm !"),
        ("  cafe\u0301\tin (Köln)", "cafe\u0301 in ( Köln )"),
        ("pizza🍕👍🏽👨‍👩‍👧now", "pizza 🍕 👍🏽 👨‍👩‍👧 now"),
        ("明天去北京abc", "明 天 去 北 京 abc"),
        ("서울에서 ไปที่", "서 울 에 서 ไ ป ที่"),
    ],
)
def test_words(text, words):
    assert [text[start:end] for start, end in word_spans(text)] == words.split()


@given(st.text(), st.data())
def test_tags_give_back_the_slots_that_they_were_made_from(text, data):
    spans = word_spans(text)
    assert all(a < b <= c for (a, b), (c, _) in itertools.pairwise(spans))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(spans)))))
    types = [data.draw(st.sampled_from(["a", "b", None])) for _ in cuts]
    slots = tuple(
        Slot(name, text[spans[first][0] : spans[end - 1][1]], spans[first][0], spans[end - 1][1])
        for name, (first, end) in zip(types, itertools.pairwise(cuts), strict=False)
        if name
    )
    tags = tags_of(segments(Example(text, None, slots), {"a": 0, "b": 1}))
    assert slots_of(text, tags, ["a", "b"]) == slots


SCORES = st.floats(-5, 5, width=32)


@given(arrays(np.float32, (4, 5), elements=SCORES), arrays(np.float32, (5, 5), elements=SCORES))
def test_viterbi_finds_the_best_path_without_a_stray_i_tag(emissions, transitions):
    def score(tags):
        steps = sum(transitions[a, b] for a, b in itertools.pairwise((0, *tags)))
        return steps + emissions[range(4), tags].sum()

    def is_valid(tags):
        return all(b % 2 or not b or a in (b - 1, b) for a, b in itertools.pairwise((0, *tags)))

    found = viterbi(emissions, transitions + constraints(2))
    best = max(map(score, filter(is_valid, itertools.product(range(5), repeat=4))))
    assert is_valid(found) and score(found) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_each_word_that_is_read_has_its_first_token(tiny, architecture):
    tokenizer = Backbone.find(tiny(architecture)).load_tokenizer().backend_tokenizer
    tokenizer.enable_truncation(24)
    rows = [["book", "flight", ",", "zq"], ["flight"] * 40, []]
    words = Words.of(rows, tokenizer, TextPreprocessor())
    starts = [tokenizer.decode([words.tokens[0][first]]).strip() for first in words.firsts[0]]
    assert all(word.startswith(start) for word, start in zip(rows[0], starts, strict=True))
    assert words.firsts[0] == sorted(set(words.firsts[0]))
    assert 0 < len(words.firsts[1]) <= 22 and words.firsts[2] == []
