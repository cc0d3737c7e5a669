from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

import everlearn
from everlearn import InputError
from everlearn.editing.scoring import auroc

UNLIKE = " ".join(["%%%% ^^^^"] * 9)


@pytest.fixture(scope="module")
def loaded(original):
    return everlearn.load(original)


@pytest.fixture(scope="module")
def unseen(pairs):
    """New rows, so near the model's own that a random backbone gets them right."""
    return [(f"{text}.", intent) for text, intent in pairs["travel"]]


@pytest.fixture(scope="module")
def least(loaded):
    """A threshold just above UNLIKE: a random backbone's own means little."""
    return loaded.predict(UNLIKE).confidence + 0.001


def test_unlike_text_is_out_of_scope_and_still_has_an_intent(loaded, pairs, least):
    known, unlike, blank = loaded.predict([pairs["travel"][0][0], UNLIKE, " "], threshold=least)
    assert (known.in_scope, unlike.in_scope, blank.in_scope) == (True, False, False)
    assert unlike.intent in loaded.tasks[unlike.task]
    assert loaded.predict(unlike.text, threshold=0).in_scope


def test_the_threshold_turns_away_few_unseen_rows(loaded, demo):
    answers = loaded.predict(row.text for task in loaded.tasks for row in demo[task].test)
    assert sum(answer.in_scope for answer in answers) > 0.8 * len(answers)
    tasks = loaded.manifest.tasks
    assert all(a.in_scope == (a.confidence >= tasks[a.task].threshold > 0) for a in answers)


def test_an_endless_input_is_answered(loaded):
    answers = islice(loaded.stream(map(str, count())), 300)
    assert [answer.text for answer in answers] == list(map(str, range(300)))


def test_threads_can_share_a_model(loaded, pairs):
    texts = [text for text, _ in pairs["home"]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(loaded.predict, texts)) == [loaded.predict(text) for text in texts]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("hi", "travle"), "'travel'"), (([None],), "string"), (("hi", None, 50), "from 0 to 1")],
)
def test_bad_arguments_are_named(loaded, arguments, message):
    with pytest.raises(InputError, match=message):
        loaded.predict(*arguments)


def test_labels_never_learned_are_scored_apart(loaded, pairs, least, monkeypatch):
    monkeypatch.setattr(loaded.method, "kept_rows", dict)  # a method that cannot tell its rows
    near = pairs["travel"][:3]
    (text, intent), other = near[0], pairs["banking"][0][1]
    rows = [*near, (text, other), (UNLIKE, "oos")]
    scores = everlearn.evaluate(loaded, rows, threshold=least)
    assert (scores["rows"], scores["score"], scores["rejected"]) == (4, 75, 0)
    assert scores["confusions"] == [(other, intent, 1)]
    assert scores["out_of_scope"] == {"rows": 1, "labels": ["oos"], "rejected": 100, "auroc": 100}
    given = everlearn.evaluate(loaded, rows, "travel")
    assert (given["score"], given["out_of_scope"]["labels"]) == (100, sorted([other, "oos"]))


def test_scores_of_no_rows_are_undefined(loaded):
    scores = everlearn.evaluate(loaded, [("anything", "oos")])
    assert scores["score"] is scores["rejected"] is scores["out_of_scope"]["auroc"] is None


def test_auroc_counts_ties_as_half():
    assert auroc([0.9, 0.5], [0.5, 0.1]) == 87.5


def test_training_rows_beside_a_test_split_are_not_scored(loaded, unseen, table, caplog):
    rows = [(*pair, "test" if n < 2 else "train") for n, pair in enumerate(unseen[:5])]
    assert (
        everlearn.evaluate(loaded, table("a.csv", rows, ("text", "intent", "split")))["rows"] == 2
    )
    assert "3 other rows" in caplog.text


def test_listed_splits_are_scored_like_their_folder(loaded, tmp_path, table, unseen):
    (tmp_path / "travel").mkdir()
    rows = unseen
    files = [table("travel/train.csv", rows[3:]), table("travel/test.csv", rows[:3])]
    scores = everlearn.evaluate(loaded, files)
    assert scores["rows"] == 3
    assert scores == everlearn.evaluate(loaded, tmp_path / "travel")


def test_labels_in_another_case_are_scored_as_those_learned(loaded, unseen):
    shouted = [(text, intent.upper()) for text, intent in unseen]
    assert everlearn.evaluate(loaded, shouted) == everlearn.evaluate(loaded, unseen)


def test_a_data_frame_or_half_a_character_gets_a_clear_error(loaded):
    from pandas import DataFrame

    frame = DataFrame({"text": ["hi"], "intent": ["greet"]})
    with pytest.raises(InputError, match="utterances alone"):
        loaded.predict(frame)
    with pytest.raises(InputError, match="rows of a data frame"):
        everlearn.evaluate(loaded, frame)
    with pytest.raises(InputError, match="an unpaired surrogate"):
        loaded.predict("hi \ud83d")
    assert [answer.text for answer in loaded.predict(frame["text"])] == ["hi"]


def test_columns_are_named_as_they_are_for_learn(loaded, unseen, table):
    file = table("odd.csv", unseen, ("foo", "bar"))
    named = {"text_column": "foo", "intent_column": "bar", "target": "intent"}
    found = everlearn.evaluate(loaded, file, settings=named)
    assert found == everlearn.evaluate(loaded, unseen)


def test_rows_that_were_taught_are_scored_apart(loaded, unseen, pairs):
    wrong = [(text, pairs["banking"][0][1]) for text, _ in unseen[:2]]
    taught = [(text.replace(" ", "  "), intent) for text, intent in pairs["travel"]]
    scores = everlearn.evaluate(loaded, taught + wrong)
    assert (scores["rows"], scores["score"], scores["taught"]["rows"]) == (2, 0, len(taught))


def test_the_right_label_in_the_wrong_task_is_a_mistake(tmp_path, quick, table):
    for task, text in ("boats", "cancel my kayak"), ("tours", "drop the seal trip"):
        everlearn.learn(tmp_path / "m", [(text, "cancel")], task, settings=quick)
    rows = [("cancel my kayak.", "cancel", "boats"), ("cancel my kayak!", "cancel", "Tours")]
    scores = everlearn.evaluate(tmp_path / "m", table("a.csv", rows, ("text", "intent", "task")))
    assert (scores["score"], scores["confusions"]) == (50, [("cancel", "cancel (in boats)", 1)])


def test_an_utterance_that_is_cut_says_so(loaded, unseen):
    short, long = loaded.predict(["hi " * 30, "hi " * 300])
    assert "shortened" not in short.to_json() and long.to_json()["shortened"] is True
    assert everlearn.evaluate(loaded, [*unseen, (long.text, unseen[0][1])])["shortened"] == 1


def test_a_missing_model_under_the_home_folder_is_named_by_its_real_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=f"^{tmp_path.resolve()}/absent is not an Everlearn model"):
        everlearn.load("~/absent")
