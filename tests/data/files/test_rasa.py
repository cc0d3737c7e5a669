"""Rasa's YAML and Markdown, and whole projects."""

import pytest

from trainers.data.files import read_tasks, read_utterances
from trainers.data.task import Example, Slot
from trainers.errors import InputError

FLY = Example("to New York", "fly", (Slot("city", "New York", 3, 11),))


def rasa(*examples, intent="fly"):
    return f"nlu:\n- intent: {intent}\n  examples: |\n" + "".join(f"    {e}\n" for e in examples)


def texts(*paths):
    tasks = read_tasks(list(map(str, paths)))
    return {t.name: [[row.text for row in s] for s in (t.train, t.dev, t.test)] for t in tasks}


@pytest.mark.parametrize(
    "entity",
    [
        "(city)",
        "(city:NYC)",
        '("city")',
        "('city': 'NYC')",
        '{"entity": "city", "value": "N}YC", "role": null}',
        '[{"entity": "city"}, {"entity": "city", "group": "1"}]',
    ],
)
def test_every_entity_syntax(write, entity):
    content = rasa(f"- to [New York]{entity}", "", "-", "- [sic] (so)")
    [task] = read_tasks([write("a.yml", content + "- synonym: NYC\n  examples: |\n    - NY\n")])
    assert task.train == (FLY, Example("[sic] (so)", "fly", ()))


def test_the_roles_of_an_entity_stay_apart(write):
    example = '- [Oban]{"entity": "port", "role": "from"} [Mull]{"entity": "port", "role": "to"}'
    [task] = read_tasks([write("a.yml", rasa(example))])
    assert task.train[0].slots == (Slot("port.from", "Oban", 0, 4), Slot("port.to", "Mull", 5, 9))


@pytest.mark.parametrize("label", ["yes", "007", "1.10", "null", "~", "2024-01-02", "faq/hours"])
def test_yaml_does_not_interpret_labels(write, label):
    [task] = read_tasks([write("a.yml", rasa("- no", intent=label))])
    assert task.train == (Example("no", label, ()),)


def test_joined_rasa_files_lose_nothing(write):
    path = write("a.yml", rasa("- a") + rasa("- b") + "---\n" + rasa("- c").replace("nlu", "NLU"))
    assert texts(path) == {"a": [["a", "b", "c"], [], []]}


MARKDOWN = """# Travel
## intent: fly <!-- checked -->
- to [New York](city:NYC) <!-- a synonym -->
<!--
- not this
-->
## synonym:NYC
- big apple
## lookup:city
data/cities.txt

## intent:greet
* hi
+ yo
---
"""


def test_markdown_beside_yaml_is_read(write, tmp_path):
    write("boats.yml", rasa("- rent"))
    write("notes.md", "# Café\n- not data".encode("cp1252"))
    path = write("shop.md", MARKDOWN)
    boats, shop = read_tasks([str(tmp_path)])
    assert (boats.name, shop.name) == ("boats", "shop")
    assert shop.train == (FLY, Example("hi", "greet", ()), Example("yo", "greet", ()))
    assert list(read_utterances(path)) == [FLY.text, "hi", "yo"]


def test_other_markdown_is_plain_lines_to_predict(write):
    assert list(read_utterances(write("a.md", "## hi\nyo\n"))) == ["## hi", "yo"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yml", rasa("- a", "b"), "line 5: an example must start"),
        ("a.yml", rasa("- a", intent=""), "line 2: the intent is empty"),
        ("a.yml", rasa("- a", '- [b]{"entity": city}'), "line 5: expected"),
        ("a.yml", rasa("- to [Rome](city"), "line 4: .*closing bracket"),
        ("a.yml", rasa("- a", "- b").replace("|", ">"), "line 3: '>' joins"),
        ("a.yml", rasa("- a").replace("- intent", "- regex: r\n  intent"), "line 2: .*own item"),
        ("a.yml", "nlu:\n- intnet: a\n  examples: |\n    - b\n", "line 2: expected one 'intent'"),
        ("a.yml", "nlu:\n\t- a", "line 2: not valid YAML"),
        ("a.yml", "stories: []", "no 'nlu' section"),
        ("a.md", "## intent:a\n- b\n## intnet:c\n- d", "line 3: expected '## intent:'"),
        ("a.md", "## intnet:c\n- d\n## intent:a\n- b", "line 2: .*under an '## intent:'"),
        ("a.md", "## intent:a\n<!--\n-->\nb", "line 4: an example must start"),
        ("a.md", "## intent:a\n- b <!--\n- c", "line 2: the comment is not closed"),
        ("a.md", "## a story\n* greet\n", "no '## intent:' heading"),
    ],
)
def test_bad_annotation_is_placed(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tasks([write(name, content)])


STORIES = "stories:\n- story: a\n  steps:\n  - intent: fly\n  - action: utter_ok\n"
OTHER_DATA = {
    "data/stories.yml": STORIES,
    "data/rules.yml": STORIES.replace("stories", "rules").replace("story", "rule"),
    "data/flows/book.yml": "flows:\n  book:\n    nlu_trigger:\n    - intent: fly\n",
    "data/stories.md": "## a story\n* fly\n  - utter_ok\n",
    "data/cities.yml": "nlu:\n- lookup: city\n  examples: |\n    - Rome\n",
    "data/empty.yml": "",
    "data/later.yml": '# To do\nversion: "3.1"\nnlu:\n',
    "endpoints.yml": "nlu:\n  url: http://localhost:5005\n",
    "credentials.yml": "rest:\n",
}
REST_OF_A_PROJECT = {
    **OTHER_DATA,
    "data/lookups/cities.txt": "Rome\nOslo\n",
    "data/prices.json": '{"kayak": 9}',
    "actions/actions.py": "",
    "db/contacts.json": '[{"name": "Jo"}]',
    "docker-compose.yml": "services:\n  nlu:\n    image: rasa\n",
    "e2e_tests/book.yml": "test_cases:\n- test_case: a\n",
    "models/20240101-bot.tar.gz": b"\x1f\x8b",
    "requirements.txt": "rasa\n",
    "results/intent_errors.json": '[{"text": "wrong", "intent": "fly"}]',
    "tests/test_stories.yml": STORIES,
    "train_test_split/test_data.yml": rasa("- held out"),
    "train_test_split/training_data.yml": rasa("- copied"),
}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("config.yml", "recipe: default.v1\nlanguage: en\npipeline: null\n"),
        ("domain.yaml", "intents:\n- fly\n"),
        ("domain/travel/shared.yml", "responses: {}\n"),
    ],
)
def test_a_project_is_one_task_read_from_its_root(write, tmp_path, caplog, name, settings):
    nlu = {
        "data/nlu.yml": rasa("- a"),
        "data/nlu/more.md": "## intent:fly\n- b",
        "data/nlu/old.json": '{"rasa_nlu_data": {"common_examples": [["c", "fly"]]}}',
        "data/nlu/speed_test.yml": rasa("- d"),
        "data/test/more.yml": rasa("- e"),
    }
    for file, content in (REST_OF_A_PROJECT | nlu | {name: settings}).items():
        write(f"bots/boats/{file}", content)
    for folder in "bots/boats", "bots":
        assert texts(tmp_path / folder) == {"boats": [["b", "c", "d", "a"], [], ["e"]]}
    assert sorted(read_utterances(str(tmp_path / "bots/boats"))) == list("abcde")
    assert not caplog.text
    assert texts(tmp_path / "bots/boats/train_test_split") == {
        "boats": [["copied"], [], ["held out"]]
    }


def test_labelled_files_that_a_project_does_not_use_are_named(write, tmp_path, caplog):
    write("boats/domain.yml", "intents: [fly]")
    write("boats/backup.yml", rasa("- old"))
    assert texts(tmp_path / "boats") == {"boats": [["old"], [], []]}
    write("boats/data/nlu.yml", rasa("- new"))
    write("boats/data/faq.csv", "text,intent\nhi,greet")
    assert texts(tmp_path / "boats") == {"boats": [["new"], [], []]}
    assert "backup.yml" in caplog.text and "faq.csv" in caplog.text


def test_a_project_without_examples_says_so(write, tmp_path):
    for file, content in (OTHER_DATA | {"config.yml": "pipeline:"}).items():
        write(file, content)
    with pytest.raises(InputError, match="a Rasa project with no NLU examples"):
        texts(tmp_path)
    write("data/faq.csv", "text,intent\nhi,greet")
    assert texts(tmp_path) == {"faq": [["hi"], [], []]}


@pytest.mark.parametrize("broken", ["nlu:\n\t- a", "responses: {}\nnlu: [{intnet: a}]"])
def test_a_broken_file_in_a_project_is_not_skipped(write, tmp_path, broken):
    write("config.yml", "pipeline:")
    write("data/nlu.yml", rasa("- a"))
    write("data/more.yml", broken)
    with pytest.raises(InputError, match=r"more\.yml, line 2"):
        texts(tmp_path)


@pytest.mark.parametrize("given", ["", "data", "data/nlu.yml"])
def test_two_bots_are_named_after_their_folders(write, tmp_path, given):
    for bot in "boats", "tours":
        for file, content in (OTHER_DATA | {"data/nlu.yml": rasa("- cancel it")}).items():
            write(f"{bot}/{file}", content)
    assert list(texts(tmp_path / "boats" / given, tmp_path / "tours" / given)) == ["boats", "tours"]


@pytest.mark.parametrize("intents", ["{greet: [hi]}", "[{name: greet, examples: [hi]}]"])
def test_yaml_of_another_tool_is_not_taken_for_a_domain(write, tmp_path, intents):
    write("a.yml", rasa("- a"))
    write("b.yml", "intents: [fly, {greet: {use_entities: []}}]")
    assert list(texts(tmp_path)) == ["a"]
    write("b.yml", f"intents: {intents}")
    with pytest.raises(InputError, match=r"b\.yml: no 'nlu' section"):
        texts(tmp_path)
