"""Other tools' exports, in the shapes that their makers describe."""

import json
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.data.files import limits, read_tasks, read_utterances
from trainers.data.files.exports import exported_rows
from trainers.data.task import Example, Slot
from trainers.errors import InputError

TEXT = "🙂 rent a kayak now"
ROWS = (Example(TEXT, "rent", (Slot("boat", "kayak", 9, 14),)), Example("blah", "None", ()))

WATSON = {
    "intents": [
        {"intent": "unused", "examples": []},
        {
            "intent": "rent",
            "examples": [{"text": TEXT, "mentions": [{"entity": "boat", "location": [9, 14]}]}],
        },
        {"intent": "None", "examples": [{"text": "blah"}]},
    ],
    "entities": [{"entity": "boat", "values": [{"value": "kayak"}]}],
    "dialog_nodes": [{"output": {"text": "North pier."}}],
}


def luis(*entities):
    rent = {"text": TEXT, "intent": "rent", "entities": entities}
    return {
        "luis_schema_version": "7.0.0",
        "intents": [{"name": "rent"}, {"name": "None"}],
        "utterances": [rent, {"text": "blah", "intent": "None", "entities": []}],
    }


KAYAK = {"entity": "boat", "startPos": 10, "endPos": 14, "children": []}
CLU_ROWS = [
    {"text": TEXT, "intent": "rent", "entities": [{"category": "boat", "offset": 10, "length": 5}]},
    {"text": "blah", "intent": "None"},
]
CLU = {"stringIndexType": "Utf16CodeUnit", "assets": {"utterances": CLU_ROWS}}
CHUNKS = [{"text": "🙂 rent a"}, {"text": " kayak", "entity": "craft", "slot_name": "boat"}]
SNIPS = {
    "entities": {"craft": {"data": [{"value": "kayak"}]}},
    "intents": {
        "rent": {"utterances": [{"data": [*CHUNKS, {"text": " now"}]}]},
        "None": {"utterances": [{"data": [{"text": "blah"}]}]},
    },
}
EXPORTS = [WATSON, {"type": "action", "workspace": WATSON}, luis(KAYAK), CLU, SNIPS]


@pytest.fixture
def read(write):
    return lambda document: read_tasks([write("boats.json", json.dumps(document))])[0]


@pytest.mark.parametrize("document", EXPORTS)
def test_an_export_gives_its_intents_and_slots(write, document):
    path = write("boats.json", json.dumps(document))
    assert [(task.name, task.train) for task in read_tasks([path])] == [("boats", ROWS)]
    assert list(read_utterances(path)) == [TEXT, "blah"]


def test_what_is_no_example_of_an_intent_is_named_as_left_out(read, caplog):
    assert read(WATSON | {"counterexamples": [{"text": "pizza"}]}).train == ROWS
    assert read(luis(KAYAK) | {"patterns": [{"pattern": "rent {boat}"}]}).train == ROWS
    assert "1 counterexample" in caplog.text and "1 pattern" in caplog.text


def test_nested_entities_and_roles_of_luis_are_slots_of_their_own(read):
    order = {"entity": "order", "startPos": 8, "endPos": 14, "children": [KAYAK]}
    time = {"entity": "time", "role": "from", "startPos": 16, "endPos": 18}
    slots = read(luis(order, time)).train[0].slots
    assert slots == (Slot("order.boat", "kayak", 9, 14), Slot("time.from", "now", 15, 18))


def test_the_test_set_of_clu_is_the_test_split(read):
    sets = zip(CLU_ROWS, ("Train", "Test"), strict=True)
    rows = [row | {"language": "en-us", "dataset": name} for row, name in sets]
    for task in map(read, (rows, {"assets": {"utterances": rows}})):
        assert task.train + task.test == ROWS and len(task.test) == 1


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"interactionModel": {"languageModel": {}}}, "Alexa"),
        ({"intents": [{"id": 0}], "train": [{"utterance": "hi", "label": 0}]}, "AutoIntent"),
        (CLU | {"stringIndexType": "TextElements_v8"}, "CLU writes it: stringIndexType"),
        (luis() | {"utterances": [{"text": "hi"}]}, "LUIS writes it: utterances/0/intent"),
        (luis(KAYAK | {"endPos": 40}), "utterance 1: .*not within the text"),
    ],
)
def test_a_refusal_names_the_format_or_the_place(read, document, message):
    with pytest.raises(InputError, match=rf"boats\.json.*{message}"):
        read(document)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(document=st.sampled_from(EXPORTS), data=st.data())
def test_an_export_with_any_part_replaced_is_read_or_refused(document, data):
    def damaged(value):
        if not value or not isinstance(value, dict | list) or not data.draw(st.integers(0, 4)):
            return data.draw(st.sampled_from([None, "x", [], {}, [None], {"x": None}]))
        copy = value.copy()
        key = data.draw(st.sampled_from(list(copy if isinstance(copy, dict) else range(len(copy)))))
        copy[key] = damaged(copy[key])
        return copy

    try:
        rows = list(exported_rows("a.json", damaged(document)) or ())
    except InputError as error:
        assert str(error).startswith("a.json")
    else:
        assert all(isinstance(row.cells["text"], str) for row in rows)


def es_phrase(*parts, **more):
    return {"data": [{"text": part} if isinstance(part, str) else part for part in parts], **more}


ES = {
    "agent.json": {"language": "en", "supportedLanguages": ["pt-BR"]},
    "package.json": {"version": "1.0.0"},
    "entities/craft_entries_en.json": [{"value": "kayak"}],
    "intents/a_rent.json": {"name": "rent"},
    "intents/a_rent_usersays_en.json": [
        es_phrase(
            "🙂 rent a ",
            {"text": "kayak", "alias": "boat", "meta": "@craft"},
            {"text": " now", "meta": "@sys.ignore"},
        ),
        es_phrase("rent a @craft:boat", isTemplate=True),
    ],
    "intents/a_rent_usersays_pt-br.json": [es_phrase("alugar")],
    "intents/b.json": {"name": "None"},
    "intents/b_usersays_en.json": [es_phrase("blah")],
    "intents/fallback.json": {"name": "Default Fallback Intent", "fallbackIntent": True},
    "intents/fallback_usersays_en.json": [es_phrase("pizza")],
}
CX_PARTS = [{"text": "🙂 rent a "}, {"text": "kayak", "parameterId": "boat"}, {"text": " now"}]
CX = {
    "agent.json": {"defaultLanguageCode": "en"},
    "intents/a/a.json": {"name": "0123-4567", "displayName": "rent"},
    "intents/a/trainingPhrases/en.json": {"trainingPhrases": [{"parts": CX_PARTS}]},
    "intents/a/trainingPhrases/pt-br.json": {"trainingPhrases": [{"parts": [{"text": "alugar"}]}]},
    "intents/b/b.json": {"displayName": "None"},
    "intents/b/trainingPhrases/en.json": {"trainingPhrases": [{"parts": [{"text": "blah"}]}]},
}


@pytest.fixture
def write_zip(tmp_path):
    def write_zip(name, files, folder=""):
        with ZipFile(tmp_path / name, "w", ZIP_DEFLATED) as archive:
            for member, value in files.items():
                archive.writestr(folder + member, "\ufeff" + json.dumps(value))
        return str(tmp_path / name)

    return write_zip


@pytest.mark.parametrize("files", [ES, CX], ids=["es", "cx"])
@pytest.mark.parametrize("form", ["folder", "zip", "zipped folder"])
def test_a_dialogflow_agent_gives_a_task_for_each_language(write, write_zip, tmp_path, files, form):
    if form == "folder":
        for name, value in files.items():
            write(f"boats/{name}", json.dumps(value))
    else:
        write_zip("boats.zip", files, "export/" if form == "zipped folder" else "")
    write_zip("backup.zip", {"notes.json": []})
    before = sorted(tmp_path.rglob("*"))
    assert {task.name: task.train for task in read_tasks([str(tmp_path)])} == {
        "boats": ROWS,
        "boats-pt-br": (Example("alugar", "rent", ()),),
    }
    assert sorted(tmp_path.rglob("*")) == before


def test_dialogflow_names_what_it_leaves_out(write_zip, caplog):
    assert list(read_utterances(write_zip("a.zip", ES))) == [TEXT, "blah", "alugar"]
    assert "1 template" in caplog.text and "1 negative example" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.json": []}, "not one Dialogflow agent"),
        (ES | {"intents/c_usersays_en.json": []}, r"intents/c\.json is missing"),
        (ES | {"intents/b_usersays_en.json": [{}]}, r"b_usersays_en\.json: not as Dialogflow"),
        (ES | {"a.json": " " * limits.ZIP_ALLOWANCE}, "over the limit"),
    ],
)
def test_a_bad_archive_is_refused(write_zip, files, message):
    with pytest.raises(InputError, match=rf"a\.zip.*{message}"):
        read_tasks([write_zip("a.zip", files)])


def test_a_cut_archive_is_refused_even_in_a_folder(write, tmp_path):
    write("b.csv", "text,intent\nhi,greet")
    for path in write("a.zip", b"PK\x03\x04"), str(tmp_path):
        with pytest.raises(InputError, match=r"a\.zip: cannot be read as a zip archive"):
            read_tasks([path])


def test_agents_can_be_the_splits_of_a_task(write_zip, tmp_path):
    tasks = read_tasks([write_zip("train.zip", CX), write_zip("test.zip", CX)])
    assert (tasks[0].name, tasks[0].train, tasks[0].test) == (tmp_path.name, ROWS, ROWS)
