import json
import shutil
from functools import partial

import pytest
import safetensors.torch

import everlearn
from everlearn import InputError
from tests.model_fixtures import SAMPLES
from trainers.data.task import Example

ODD = ["None", "NA", "007", "reverted_card_payment?"]


def texts(pairs):
    return [text for text, _ in pairs]


def test_every_row_is_learned_and_labels_come_back_as_written(tmp_path, table, quick, pairs):
    odd = [(text, ODD[n]) for n, text in enumerate(texts(pairs["music"])[::9][:4])]
    rows = pairs["home"] + odd
    outcome = everlearn.learn(tmp_path / "new", table("house.csv", rows), settings=quick)
    [change] = outcome.changes
    assert (change.task, change.status, change.examples) == ("house", "new", len(rows))
    answers = everlearn.predict(tmp_path / "new", texts(rows))
    assert [(answer.text, answer.intent) for answer in answers] == rows


def test_it_says_when_utterances_are_shortened(tmp_path, table, quick, pairs):
    rows = [*pairs["home"], ("dim " * 200, pairs["home"][0][1])]
    [note] = everlearn.learn(tmp_path / "new", table("house.csv", rows), settings=quick).notes
    assert "house has 1 utterance(s) longer than max_tokens" in note


def test_a_new_task_changes_no_answer_about_an_old_one(model, pairs, demo):
    unseen = [row.text for row in demo["travel"].test]
    before = everlearn.predict(model, unseen, "travel")
    everlearn.learn(model, pairs["home"], "home")
    assert everlearn.predict(model, unseen, "travel") == before
    assert everlearn.predict(model, pairs["home"][0][0]).task == "home"


def test_files_taught_to_one_task_give_the_model_of_all_at_once(tmp_path, quick, pairs, demo):
    rows = sorted(pairs["home"], key=lambda row: row[1])
    everlearn.learn(tmp_path / "once", rows, "home", settings=quick)
    for part in rows[10:], rows[:10]:
        everlearn.learn(tmp_path / "parts", part, "home", settings=quick)
    unseen = [row.text for row in demo["home"].test]
    once, parts = (everlearn.predict(tmp_path / name, unseen) for name in ("once", "parts"))
    assert once == parts


def test_the_same_file_again_changes_nothing(model, table, pairs, content):
    before = content(model)
    [change] = everlearn.learn(model, table("Travel.csv", pairs["travel"])).changes
    assert (change.task, change.status) == ("travel", "unchanged")
    assert content(model) == before


def test_a_text_with_a_new_intent_is_a_correction(model, pairs):
    text = pairs["travel"][0][0]
    [change] = everlearn.learn(model, [(text, "fixed")], "travel").changes
    assert (change.examples, change.relabelled, change.added) == (0, 1, ["fixed"])
    assert everlearn.predict(model, text).intent == "fixed"


def test_labels_that_another_task_has_are_pointed_out(model, pairs):
    label = pairs["banking"][0][1]
    outcome = everlearn.learn(model, [*pairs["home"], ("some words", label.upper())], "home")
    [note] = outcome.notes
    assert all(word in note for word in ("overlap", "banking", "home", label))


def test_new_settings_relearn_the_old_tasks(model, pairs, tiny, content):
    settings = {"backbone": tiny("roberta")}
    outcome = everlearn.learn(model, pairs["home"], "home", settings=settings)
    assert "learned again" in outcome.notes[0]
    assert everlearn.predict(model, pairs["travel"][0][0]).intent == pairs["travel"][0][1]
    [config] = [data for name, data in content(model).items() if name[30:] == "config.json"]
    assert b"roberta" in config


def test_renaming_changes_the_name_alone_and_lasts(model, pairs):
    asked, old = texts(pairs["travel"] + pairs["banking"]), pairs["travel"][0][1]
    before = everlearn.predict(model, asked)
    everlearn.rename(model, old, "zzz")
    after = everlearn.predict(model, asked)
    assert [a.intent for a in after] == ["zzz" if a.intent == old else a.intent for a in before]
    assert [a.confidence for a in after] == [a.confidence for a in before]
    everlearn.learn(model, [("one more row", "zzz")], "travel")
    assert everlearn.predict(model, asked[0]).intent == "zzz"


def test_renaming_to_an_intent_that_exists_merges_them(model, pairs):
    text, old = pairs["travel"][0]
    other = next(intent for _, intent in pairs["travel"] if intent != old)
    assert everlearn.rename(model, old, other).changes[0].removed == [old]
    assert everlearn.predict(model, text).intent == other


def test_a_removed_intent_leaves_no_trace(model, tmp_path, pairs, quick, content):
    text, intent = pairs["travel"][0]
    everlearn.remove(model, intent)
    assert everlearn.remove(model, task="banking").changes[0].status == "removed"
    assert not any(text.encode() in data for data in content(model).values())
    rest = [row for row in pairs["travel"] if row[1] != intent]
    everlearn.learn(tmp_path / "never", rest, "travel", settings=quick)
    assert everlearn.predict(model, text) == everlearn.predict(tmp_path / "never", text)
    with pytest.raises(InputError, match="empty"):
        everlearn.remove(model, task="travel")


def test_an_intent_of_two_tasks_needs_its_task(model, pairs):
    intent = pairs["travel"][0][1]
    everlearn.learn(model, [("something else", intent)], "banking")
    with pytest.raises(InputError, match="--task"):
        everlearn.remove(model, intent)
    assert everlearn.remove(model, intent, "banking").changes[0].removed == [intent]


@pytest.mark.parametrize(
    ("rows", "header", "options", "message"),
    [
        ([("hi", "greet"), ("bye", "")], ("text", "intent"), {}, r"bad.csv.* 3"),
        ([("hi", "greet")], ("text", "colour"), {}, "bad.csv"),
        ([("hi", "greet")], ("text", "intent"), {"method": "ple"}, "method is modular"),
        ([("hi", "greet")], ("text", "intent"), {"settings": {"efort": 1}}, "'effort'"),
        ([("hi", "greet")], ("text", "intent"), {"settings": {"target": "slots"}}, "target"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(
    model, table, content, rows, header, options, message
):
    before = content(model)
    with pytest.raises(InputError, match=message):
        everlearn.learn(model, table("bad.csv", rows, header), **options)
    assert content(model) == before


def test_ple_learns_tasks_but_cannot_extend_one(tmp_path, tiny, pairs):
    settings = {"backbone": tiny("bert"), "episodes": 2, "student_episodes": 2}
    for task in "home", "music":
        everlearn.learn(tmp_path, pairs[task], task, method="ple", settings=settings)
    loaded = everlearn.load(tmp_path)
    assert loaded.method.footprint().stored_examples == len(pairs["home"] + pairs["music"])
    assert all(task.threshold > 0 for task in loaded.manifest.tasks.values())
    with pytest.raises(InputError, match="cannot add"):
        everlearn.learn(tmp_path, pairs["travel"], "home")
    with pytest.raises(InputError, match="adapter_rank"):
        everlearn.learn(tmp_path, pairs["travel"], "travel", settings={"adapter_rank": 2})


def test_slots_are_learned_by_dcl_and_have_offsets(tmp_path, tiny, demo, content):
    rows = [row for row in demo["travel"].train if row.slots][:4]
    settings = {"backbone": tiny("gpt2"), "target": "slots", "latent_dim": 4, "min_steps": 120}
    settings |= {"learning_rate": 1e-2, "train_embeddings": True}
    everlearn.learn(tmp_path, rows, "travel", method="dcl", settings=settings)
    answers = everlearn.predict(tmp_path, [row.text for row in rows])
    assert sum(a.slots == row.slots for a, row in zip(answers, rows, strict=True)) >= 2
    assert not any(row.text.encode() in data for row in rows for data in content(tmp_path).values())
    before = everlearn.load(tmp_path)
    more = [row for row in demo["home"].train if row.slots][:4]
    everlearn.learn(tmp_path, more, "travel", settings={"min_steps": 5})
    assert set(everlearn.load(tmp_path).tasks["travel"]) > set(before.tasks["travel"])


def test_a_name_that_is_not_text_is_refused(model, pairs):
    with pytest.raises(InputError, match="not UTF-8"):
        everlearn.learn(model, [("hello", "greet")], "caf\udce9")
    with pytest.raises(InputError, match="not UTF-8"):
        everlearn.rename(model, pairs["travel"][0][1], "caf\udce9")


def test_other_words_with_the_same_letters_are_no_correction(tmp_path, quick):
    everlearn.learn(tmp_path, [("now here", "present"), ("hi", "greet")], "t", settings=quick)
    [change] = everlearn.learn(tmp_path, [("nowhere", "absent")], "t ").changes
    assert (change.task, change.relabelled, change.removed, change.labels) == ("t", 0, [], 3)


def test_a_task_column_in_mixed_case_makes_one_task(tmp_path, table, quick):
    rows = [("hi", "greet", "Chat"), ("bye", "leave", "chat")]
    everlearn.learn(
        tmp_path / "m", table("a.csv", rows, ("text", "intent", "task")), settings=quick
    )
    assert everlearn.load(tmp_path / "m").tasks == {"Chat": ["greet", "leave"]}


def test_a_model_may_lie_in_the_folder_that_it_learns_from(tmp_path, table, quick, pairs):
    table("home.csv", pairs["home"])
    everlearn.learn(tmp_path / "model", tmp_path, settings=quick)
    assert [c.status for c in everlearn.learn(tmp_path / "model", tmp_path).changes] == [
        "unchanged"
    ]


def test_another_preset_keeps_the_settings_that_were_chosen(model, quick, pairs):
    before = everlearn.load(model).manifest.settings
    everlearn.learn(model, pairs["home"], "home", preset="base")
    assert everlearn.load(model).manifest.settings == before


def test_an_empty_list_of_intents_removes_nothing(model, content):
    before = content(model)
    with pytest.raises(InputError, match="Name the intents"):
        everlearn.remove(model, [], "travel")
    assert content(model) == before


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("hi \ud83d", "greet"), "not text"),
        (("hi", "x" * 5000), "1,000"),
        (Example("hi", "", ()), "intent is empty"),
        (Example("hi", None, (("name", "hi"),)), "must be a text and its intent"),
    ],
)
def test_rows_from_python_are_checked_like_those_of_files(tmp_path, quick, row, message):
    with pytest.raises(InputError, match=f"Row 2.*{message}"):
        everlearn.learn(tmp_path, [("bye", "leave"), row], "chat", settings=quick)


def test_only_a_model_with_old_tasks_is_warned_of_forgetting(tmp_path, tiny, pairs):
    untrained = {"backbone": tiny("gpt2"), "latent_dim": 4, "epochs": 1, "min_steps": 1}
    first = everlearn.learn(tmp_path, pairs["travel"], "travel", method="dcl", settings=untrained)
    second = everlearn.learn(tmp_path, pairs["home"], "home")
    assert "forgotten" not in str(first.notes) and "forgotten" in str(second.notes)


@pytest.mark.parametrize("task", [None, "bot"])
def test_a_test_split_is_left_out_for_evaluate(tmp_path, table, quick, pairs, task):
    (tmp_path / "bot").mkdir()
    rows = pairs["home"]
    splits = {"train": rows[2:-3], "dev": rows[:2], "test": rows[-3:]}
    files = [table(f"bot/{name}.csv", some) for name, some in splits.items()]
    outcome = everlearn.learn(tmp_path / "m", files, task, settings=quick)
    assert outcome.changes[0].examples == len(rows) - 3
    assert "Left out the test split of bot (3 rows)" in outcome.notes[0]
    assert everlearn.evaluate(tmp_path / "m", tmp_path / "bot")["rows"] == 3
    with pytest.raises(InputError, match="test split"):
        everlearn.learn(tmp_path / "m", files[2], task)


def test_a_text_with_another_intent_in_another_task_is_pointed_out(model, pairs):
    text, intent = pairs["travel"][0]
    [note] = everlearn.learn(model, [*pairs["home"], (text, "other")], "home").notes
    assert f"{text!r}: {intent} in travel, other in home" in note


def test_a_repaired_backbone_is_learned_on_again(tmp_path, quick, pairs):
    backbone = shutil.copytree(quick["backbone"], tmp_path / "backbone")
    learn = partial(everlearn.learn, tmp_path / "m", pairs["home"], "home")
    learn(settings=quick | {"backbone": str(backbone)})
    weights = safetensors.torch.load((backbone / "model.safetensors").read_bytes())
    repaired = {name: 2 * tensor for name, tensor in weights.items()}
    safetensors.torch.save_file(repaired, backbone / "model.safetensors")
    assert learn().changes[0].status == "unchanged"
    outcome = learn(settings={"backbone": str(backbone)})
    assert outcome.changes[0].status == "updated" and "new backbone" in outcome.notes[0]


def test_a_setting_without_effect_is_refused_but_a_stored_one_loads(tmp_path, demo):
    folder = shutil.copytree((SAMPLES / "format-1-slots"), tmp_path / "model")
    manifest = json.loads((folder / "everlearn.json").read_text())
    manifest["settings"]["lora_rank"] = 3
    (folder / "everlearn.json").write_text(json.dumps(manifest))
    rows = [row for row in demo["home"].train if row.slots][:2]
    with pytest.raises(InputError, match=r"prefix_length=3 .* needs tuning=prefix_adapter"):
        everlearn.learn(folder, rows, "new", settings={"prefix_length": 3})
    settings = {"lora_rank": 3, "epochs": 1, "min_steps": 1, "replay_ratio": 0}
    assert everlearn.learn(folder, rows, "new", settings=settings).changes[0].status == "new"


def test_a_model_that_learned_in_bfloat16_answers_in_float32(tmp_path, quick, pairs):
    answers = []
    for precision in "float32", "bfloat16":
        everlearn.learn(
            tmp_path / precision, pairs["home"], "home", settings=quick, precision=precision
        )
        loaded = everlearn.load(tmp_path / precision)
        assert (loaded.manifest.precision, loaded.precision) == (precision, "float32")
        answers.append(loaded.predict(texts(pairs["home"])))
    assert [a.intent for a in answers[0]] == [a.intent for a in answers[1]]
