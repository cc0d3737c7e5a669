import shutil
from pathlib import Path

import pytest

import everlearn
from everlearn import InputError
from tests.model_fixtures import SAMPLES
from trainers.answering.text import spell_emoji
from trainers.data.task import Example
from trainers.methods.encoder.base import EncoderMethod
from trainers.models import languages

FOREIGN = {
    "de": ["Ich brauche morgen ein Fahrrad", "Wann öffnet die Werkstatt", "wo ist meine karte"],
    "nl": ["ik wil een fiets huren", "hoe laat gaan jullie open", "wat is mijn saldo"],
    "it": ["vorrei noleggiare una bici", "a che ora aprite", "qual e il mio saldo"],
}
REPLIES = {
    "affirm": ["yes", "sure", "sounds fine", "go on then", "certainly", "that is it", "👍", "✅"],
    "deny": ["no", "nope", "not really", "rather not", "never", "that is wrong", "👎", "❌"],
    "greet": ["hello", "hi there", "good evening"],
}


def language(texts):
    return languages.foreign_language("all-MiniLM-L6-v2", tuple(Example(t, "a") for t in texts))


@pytest.fixture
def english(monkeypatch, quick):
    """The tiny backbone counts as English."""
    monkeypatch.setattr(languages, "ENGLISH", {Path(quick["backbone"]).name})


@pytest.mark.parametrize("code", FOREIGN)
def test_a_language_in_latin_script_is_noticed_among_english_rows_too(code, pairs):
    assert repr(code) in language(FOREIGN[code])
    assert repr(code) in language(FOREIGN[code] + [text for text, _ in pairs["home"][:6]])


def test_english_with_foreign_words_is_english(demo):
    odd = [
        "hi",
        "yo",
        "ciao",
        "order a pizza margherita",
        "great 👍👍",
        "play 周杰伦 songs right now",
    ]
    assert language(odd) is language(["ok"]) is language(["007", "?"]) is None
    assert not any(language(row.text for row in task.train) for task in demo.values())


@pytest.mark.parametrize(
    ("texts", "said"),
    [(["где моя карта", "какой у меня баланс"], "Latin"), (FOREIGN["de"], "'de'")],
)
def test_a_new_model_gets_the_multilingual_backbone(tmp_path, monkeypatch, tiny, texts, said):
    monkeypatch.setattr(EncoderMethod, "multilingual_backbone", tiny("bert"))
    outcome = everlearn.learn(tmp_path, zip(texts, "abc", strict=False), "bank")
    assert outcome.backbone == tiny("bert")
    assert said in outcome.notes[0]


def test_an_english_model_refuses_another_script(model, english):
    with pytest.raises(InputError, match="multilingual"):
        everlearn.learn(model, [("我的卡丢了", "card")], "bank")


def test_an_english_model_learns_german_only_if_its_backbone_is_asked_for(tmp_path, pretrained):
    everlearn.learn(tmp_path, [("hello", "greet")], "chat", settings={"effort": 0})
    rows = list(zip(FOREIGN["de"], "abc", strict=True))
    with pytest.raises(InputError, match="multilingual"):
        everlearn.learn(tmp_path, rows, "rad")
    outcome = everlearn.learn(tmp_path, rows, "rad", settings={"backbone": pretrained})
    assert "English only" in outcome.notes[0]


def test_old_tasks_are_not_moved_to_a_backbone_that_cannot_read_them(tmp_path, monkeypatch, quick):
    folder = tmp_path / "new"
    monkeypatch.setattr(languages, "UNKNOWN_TOKENS", 1)
    everlearn.learn(folder, [("где моя карта", "card")], "bank", settings=quick)
    english = shutil.copytree(quick["backbone"], tmp_path / "all-MiniLM-L6-v2")
    (english / "other.json").write_text("{}")
    with pytest.raises(InputError, match="script of bank"):
        everlearn.learn(folder, [("hello", "greet")], "chat", settings={"backbone": str(english)})


def test_emoji_are_spelled_without_their_skin_tones():
    assert spell_emoji("great👍🏽, thanks").split() == ["great", "thumbs", "up", ",", "thanks"]
    assert spell_emoji("schön: 1_2") == "schön: 1_2"


def test_emoji_count(tmp_path, pretrained):
    rows = [(text, intent) for intent, texts in REPLIES.items() for text in texts]
    everlearn.learn(tmp_path, rows, "chat", settings={"effort": 0})
    *known, pizza = everlearn.predict(tmp_path, ["👍", "✅", "👍🏿", "👎", "❌", "🍕"])
    assert [answer.intent for answer in known] == 3 * ["affirm"] + 2 * ["deny"]
    assert all(answer.in_scope for answer in known) and not pizza.in_scope


def test_a_released_model_reads_emoji_as_it_did_until_it_is_taught_some(tmp_path):
    folder = shutil.copytree((SAMPLES / "format-1"), tmp_path / "model")
    everlearn.learn(folder, [("hello", "greet")], "chat")
    assert not everlearn.load(folder).method.encoder.spells_emoji
    outcome = everlearn.learn(folder, [("👋", "greet")], "chat")
    assert "learned again" in outcome.notes[0]
    wave, words = everlearn.predict(folder, ["👋", spell_emoji("👋")])
    assert wave.confidence == words.confidence
