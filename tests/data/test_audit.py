import json

from trainers.data.audit import summarise
from trainers.data.spec import Dataset
from trainers.data.task import Example, Slot, Task


def audit(target, *splits):
    summary = summarise(Dataset("d", target, {"t": Task("t", *splits)}))
    return json.loads(json.dumps(summary))["tasks"]["t"]


def test_each_kind_of_fault_is_found():
    greetings = [Example(text, "greet") for text in ("hi there", "Hi  there", "hello", "ciao")]
    train = (*greetings, Example("ciao", "leave"))
    found = audit("intent", train, (), (Example("HELLO", "greet"), Example("ta", "thank")))
    assert [found[key] for key in ("classes", "train", "dev", "test")] == [2, 5, 0, 2]
    assert found["duplicates"]["examples"] == [
        {"text": "hi there", "split": "train", "rows": 2},
        {"text": "ciao", "split": "train", "rows": 2},
    ]
    assert found["conflicts"]["examples"] == [{"text": "ciao", "labels": ["greet", "leave"]}]
    assert found["leaks"]["examples"] == [{"text": "HELLO", "splits": ["train", "test"]}]
    assert found["tiny_classes"]["examples"] == [{"class": "leave", "texts": 1}]
    assert found["unseen_classes"]["examples"] == [{"class": "thank"}]


def test_slots_conflict_by_value_and_not_by_letter_case():
    same = tuple(Example(text, slots=(Slot("city", text),)) for text in ("Oslo", "oslo"))
    assert audit("slots", same)["conflicts"]["count"] == 0
    assert audit("slots", (*same, Example("Oslo", slots=())))["conflicts"]["count"] == 1


def test_all_findings_are_counted_and_a_few_shown():
    rows = tuple(Example(str(n), "a") for n in range(20))
    leaks = audit("intent", rows, rows)["leaks"]
    assert (leaks["count"], len(leaks["examples"])) == (20, 5)
