"""Rasa YAML and tagged tokens."""

from pathlib import Path

import pytest

from trainers.data.files import read_tasks, read_utterances
from trainers.data.task import Example, Slot
from trainers.errors import InputError

FLY = Example("to New York", "fly", (Slot("city", "New York", 3, 11),))


def rasa(*examples, intent="fly"):
    return f"nlu:\n- intent: {intent}\n  examples: |\n" + "".join(f"    {e}\n" for e in examples)


@pytest.mark.parametrize(
    "entity",
    [
        "(city)",
        "(city:NYC)",
        '{"entity": "city", "value": "N}YC", "role": "to"}',
        '[{"entity": "city", "role": "to"}, {"entity": "city", "group": "1"}]',
    ],
)
def test_every_entity_syntax(write, entity):
    content = rasa(f"- to [New York]{entity}", "", "- [sic] (so)")
    [task] = read_tasks([write("a.yml", content + "- synonym: NYC\n  examples: |\n    - NY\n")])
    assert task.train == (FLY, Example("[sic] (so)", "fly", ()))


@pytest.mark.parametrize("label", ["yes", "007", "1.10", "null", "~", "2024-01-02", "faq/hours"])
def test_yaml_does_not_interpret_labels(write, label):
    [task] = read_tasks([write("a.yml", rasa("- no", intent=label))])
    assert task.train == (Example("no", label),)


def test_joined_rasa_files_lose_nothing(write):
    [task] = read_tasks([write("a.yml", rasa("- a") + rasa("- b") + "---\n" + rasa("- c"))])
    assert [row.text for row in task.train] == ["a", "b", "c"]


def test_stories_beside_nlu_data_are_passed_over(write, tmp_path):
    write("data/stories.yml", "stories:\n- story: a\n  steps:\n  - intent: fly\n")
    write("data/cities.yml", "nlu:\n- lookup: city\n  examples: |\n    - Rome\n")
    write("data/nlu.yml", rasa("- to [New York](city)"))
    assert [(t.name, t.train) for t in read_tasks([str(tmp_path)])] == [("nlu", (FLY,))]
    assert list(read_utterances(str(tmp_path))) == [FLY.text]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "-DOCSTART- O\n\n# intent = fly\nto O\nNew B-city\nYork I-city\n\n\n"),
        ("a.bioes", "# intent: fly\r\nto IN O\r\nNew NNP B-city\r\nYork NNP E-city"),
        ("a.txt", "# intent = fly\nO\tto\nB-city\tNew\nI-city\tYork\n"),
        ("a.tsv", "word\ttag\n# intent = fly\nto\tO\nNew\tB-city\nYork\tI-city\n"),
        ("a.bio", "# id = 4\n# intent = fly\n1\tto\tO\n2\tNew\tB-city\n3\tYork\tI-city\n"),
    ],
)
def test_conll_layouts(write, name, content):
    assert read_tasks([write(name, content)])[0].train == (FLY,)


def test_a_hash_can_be_a_token(write):
    path = write("a.conll", "# O\n5 B-n\n\n#tag O\n")
    assert list(read_utterances(path)) == ["# 5", "#tag"]
    assert read_tasks([path])[0].train[0] == Example("# 5", None, (Slot("n", "5", 2, 3),))


def test_line_files(write, tmp_path):
    for split in ("train", "valid"):
        write(f"atis/{split}/seq.in", "to  New York \n\n")
        write(f"atis/{split}/seq.out", "O B-city I-city\n")
        label = write(f"atis/{split}/label", "fly")
    write("atis/intent_label.txt", "UNK\nfly\n")
    [task] = read_tasks([str(tmp_path / "atis")])
    assert (task.name, task.train, task.dev, task.test) == ("atis", (FLY,), (FLY,), ())
    Path(label).write_text("")
    with pytest.raises(InputError, match="valid/label, line 1: empty or missing"):
        read_tasks([str(tmp_path / "atis")])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yml", rasa("- a", "b"), "line 5: an example must start"),
        ("a.yml", rasa("- a", intent=""), "line 2: the intent is empty"),
        ("a.yml", rasa("- a", '- [b]{"entity": city}'), "line 5: expected"),
        ("a.yml", rasa("- a", "- b").replace("|", ">"), "line 3: '>' joins"),
        ("a.yml", "nlu:\n- intnet: a\n  examples: |\n    - b\n", "line 2: expected one 'intent'"),
        ("a.yml", "nlu:\n\t- a", "line 2: not valid YAML"),
        ("a.yml", "stories: []", "no 'nlu' section"),
        ("a.conll", "to O\nNew\n", "line 2: expected a token and its tag"),
        ("a.conll", "# intent = x\na O\n\nb O\n", "line 4: the intent is empty"),
        ("a.csv", "tokens,tags\nto New York,O B-city\n", "row 2: There are 3 words but 2 tags"),
    ],
)
def test_bad_annotation_is_placed(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tasks([write(name, content)])
