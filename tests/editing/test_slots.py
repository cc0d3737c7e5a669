"""Models of slots, and of intents and slots together."""

import json
import shutil

import pytest
import torch

import everlearn
from everlearn import Example, InputError, Slot


def write(file, rows):
    def line(row):
        slots = {} if row.slots is None else {"slots": [slot._asdict() for slot in row.slots]}
        return json.dumps({"text": row.text, "intent": row.intent, **slots})

    file.write_text("\n".join(map(line, rows)))
    return file


@pytest.fixture(scope="module")
def settings(tiny):
    return {
        "backbone": tiny("bert"),
        "effort": 0.5,
        "tagger_effort": 40,
        "tagger_learning_rate": 0.01,
    }


@pytest.fixture(scope="module")
def made(tmp_path_factory, demo, settings):
    folder = tmp_path_factory.mktemp("both")
    file = write(folder / "travel.jsonl", demo["travel"].train)
    assert everlearn.learn(folder / "model", file, settings=settings).target == "both"
    return folder / "model"


@pytest.fixture
def both(made, tmp_path):
    return shutil.copytree(made, tmp_path / "both")


def test_each_half_is_what_it_would_be_alone(made, demo, settings, tmp_path):
    texts = [row.text for row in demo["travel"].test] + ["", "🍕 " * 200]
    together = everlearn.predict(made, texts)
    assert [everlearn.predict(made, text).slots for text in texts] == [a.slots for a in together]
    for target, other in ("intent", "slots"), ("slots", "intent"):
        rows = demo["travel"].train
        everlearn.learn(tmp_path / target, rows, "travel", target=target, settings=settings)
        alone = everlearn.predict(tmp_path / target, texts)
        assert [getattr(a, target) for a in alone] == [getattr(a, target) for a in together]
        assert other not in alone[0].to_json()
    assert {"intent", "slots"} <= together[0].to_json().keys()
    assert all(a.text[s.start : s.end] == s.value for a in together for s in a.slots)


def test_evaluate_scores_each_half_each_type_and_whole_rows(made, demo, tmp_path):
    rows = [row._replace(text=f"{row.text} ?") for row in demo["travel"].train]
    answers = everlearn.predict(made, [row.text for row in rows])
    right = [(r.intent, r.slots) == (a.intent, a.slots) for r, a in zip(rows, answers, strict=True)]
    found = everlearn.evaluate(made, write(tmp_path / "travel.jsonl", rows))
    assert found["slots_score"] > 60 and found["exact_match"] == 100 * sum(right) / len(rows)
    assert found["score"] == (found["intent_score"] + found["slots_score"]) / 2
    types = found["slots"].values()
    assert found["slots_score"] == pytest.approx(sum(t["score"] for t in types) / len(types))

    half = [row._replace(slots=None) if n % 2 else row for n, row in enumerate(rows)]
    partly = everlearn.evaluate(made, write(tmp_path / "travel.jsonl", half))
    assert partly["intent_score"] == found["intent_score"]
    assert partly["slots"] == everlearn.evaluate(made, rows[::2])["slots"]


def test_a_missing_field_teaches_the_tagger_nothing_and_an_empty_list_does(both, tmp_path):
    def tagger():
        return {
            k: t for k, t in everlearn.load(both).method.state().tensors.items() if "tagger" in k
        }

    before, marked = tagger(), Example("to Oslo", "book_flight", ())
    known = everlearn.load(both).kept_rows()["travel"][0]
    file = write(tmp_path / "travel.jsonl", [known, marked._replace(slots=None)])
    assert everlearn.learn(both, file).changes[0].examples == 1
    torch.testing.assert_close(tagger(), before, atol=0, rtol=0)
    assert everlearn.learn(both, write(file, [marked])).changes[0].examples == 0
    assert marked in everlearn.load(both).kept_rows()["travel"]
    assert not all(torch.equal(tensor, before[name]) for name, tensor in tagger().items())


def test_slot_types_are_added_corrected_renamed_and_removed(both, demo):
    text, rows = "get me a window seat", demo["travel"].train
    seat = [Example(text, None, (Slot("seat", "window"),))]
    assert everlearn.learn(both, seat, "travel").changes[0].added == ["seat"]
    other = [Example(text, None, (Slot("book_flight", "window seat"),))]
    [change] = everlearn.learn(both, other, "travel").changes
    assert (change.relabelled, change.added, change.removed) == (1, ["book_flight"], ["seat"])
    with pytest.raises(InputError, match="an intent and a slot type"):
        everlearn.remove(both, "book_flight")
    everlearn.remove(both, "book_flight", target="slots")

    old, texts = rows[0].slots[0].name, [row.text for row in rows]
    before = everlearn.predict(both, texts)
    everlearn.rename(both, old, "zzz")
    renamed = [
        tuple(s._replace(name="zzz") if s.name == old else s for s in a.slots) for a in before
    ]
    assert [answer.slots for answer in everlearn.predict(both, texts)] == renamed
    assert everlearn.remove(both, "zzz").changes[0].removed == ["zzz"]
    after = everlearn.predict(both, texts)
    assert "zzz" not in {slot.name for answer in after for slot in answer.slots}
    assert [answer.intent for answer in after] == [answer.intent for answer in before]


def test_a_task_without_slots_joins_a_model_of_both(both, pairs):
    everlearn.learn(both, pairs["home"], "home")
    answer = everlearn.predict(both, pairs["home"][0][0])
    assert (answer.task, answer.slots) == ("home", ())


def test_a_model_keeps_its_target_and_other_methods_learn_intents(model, demo, quick, tmp_path):
    outcome = everlearn.learn(model, demo["music"].train, "music")
    assert outcome.target == "intent" and "slots are left out" in outcome.notes[0]
    with pytest.raises(InputError, match="target is intent"):
        everlearn.learn(model, demo["music"].train, "music", target="both")
    options = {"method": "frozen", "settings": {"backbone": quick["backbone"]}}
    assert (
        everlearn.learn(tmp_path / "f", demo["music"].train, "music", **options).target == "intent"
    )


def test_a_ranking_starts_with_the_answer(model, demo):
    texts = [row.text for row in demo["travel"].test]
    for task in None, "travel":
        for answer in everlearn.predict(model, texts, task, top_k=3):
            scores = [ranked.score for ranked in answer.ranking]
            assert answer.ranking[0][:2] == (answer.task, answer.intent)
            assert len({ranked[:2] for ranked in answer.ranking}) == 3
            assert scores == sorted(scores, reverse=True)


def test_a_check_keeps_the_old_model_from_a_worse_one(model, pairs, content):
    (text, intent), rows = pairs["travel"][0], pairs["travel"]
    wrong, before = [(text, rows[-1][1])], content(model)
    with pytest.raises(everlearn.CheckFailed, match="old one is kept") as failure:
        everlearn.learn(model, wrong, "travel", check=rows)
    check = failure.value.outcome.check
    assert check.new < check.old and [worse.label for worse in check.worse] == [intent]
    assert content(model) == before

    more = [("a brand new sentence", intent)]
    outcome = everlearn.learn(model, more, "travel", check=rows + more)
    assert outcome.check.passed and outcome.check.rows == len(rows) and content(model) != before


def test_a_check_leaves_out_new_rows_of_a_method_that_keeps_none(tmp_path, tiny, pairs):
    options = {"method": "frozen", "settings": {"backbone": tiny("bert")}}
    everlearn.learn(tmp_path / "m", pairs["travel"][1:], "travel", **options)
    rows = pairs["home"] + pairs["travel"][:1]
    try:
        outcome = everlearn.learn(tmp_path / "m", pairs["home"], "home", check=rows)
    except everlearn.CheckFailed as failure:
        outcome = failure.outcome
    assert outcome.check.rows == 1
