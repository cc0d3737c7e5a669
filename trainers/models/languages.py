"""Checking whether a backbone knows the language that a task's rows are written in."""

import unicodedata
from functools import lru_cache

from trainers.answering.text import spell_emoji
from trainers.data.task import Rows, by_intent
from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.models.hub import MULTILINGUAL, SUGGESTED

ENGLISH = frozenset(name.rpartition("/")[2] for name in SUGGESTED if name != MULTILINGUAL)
"""The backbones that are known to read English alone."""
OTHER_SCRIPT = "not in Latin script"
OTHER_SCRIPT_ROWS, OTHER_LANGUAGE_ROWS = 0.1, 0.2
"""The shares of rows in another script, or another language, above which a task is foreign."""
ROW_LOG_ODDS, TASK_LOG_ODDS = 12, 40
"""The log-odds against English that another language needs, in one row and in all together. English
rows with foreign names seldom reach the first, and most German or Italian rows do."""
UNKNOWN_TOKENS = 0.25
"""The share of unknown tokens above which a backbone cannot read a task."""
SAMPLED_ROWS, SAMPLED_CHARACTERS = 1000, 200


def foreign_language(backbone: str, rows: Rows) -> str | None:
    """Describe the rows' language if the backbone is English and they are not, or return None.

    The description completes the sentence "The text is ...". Counting unknown tokens would not
    detect this, because English vocabularies split German, Cyrillic and Arabic words into known but
    meaningless pieces.
    """
    if backbone.rpartition("/")[2] not in ENGLISH:
        return None
    groups = [[_other_script(row.text) for row in group] for group in by_intent(rows).values()]
    mostly = any(2 * sum(group) > len(group) for group in groups)
    if mostly or sum(map(sum, groups)) > OTHER_SCRIPT_ROWS * len(rows):
        return OTHER_SCRIPT
    code = _other_language(tuple(text[:SAMPLED_CHARACTERS].lower() for text in _sample(rows)))
    return code and f"not in English (its language seems to be {code!r})"


def check_readable(backbone: Backbone, task: str, rows: Rows, chosen: bool) -> list[str]:
    """Return warnings about a task's language, or raise if an encoder cannot learn it.

    An encoder that cannot read the script is always refused. One that does not know the language is
    refused unless the user has `chosen` it. A language model only gets a warning, since it reads
    any bytes and can still copy slot values.
    """
    foreign, name = foreign_language(backbone.name, rows), backbone.name
    found = f"{task} is {foreign}, and {name} knows English only"
    if backbone.is_causal:
        advice = "Start a new model with a multilingual language model in --set backbone=NAME."
        return [f"{found}: expect poor results. {advice}"] if foreign else []
    other = "NAME" if name == MULTILINGUAL else MULTILINGUAL
    advice = f"Add --set backbone={other}; a modular model then learns its old tasks again on it."
    if foreign == OTHER_SCRIPT or _unknown_share(backbone, rows) > UNKNOWN_TOKENS:
        raise InputError(f"The backbone {name} cannot read the script of {task}. {advice}")
    if foreign and not chosen:
        raise InputError(f"{found}. {advice} To keep the backbone, add --set backbone={name}.")
    return [f"{found}. {MULTILINGUAL} would do better."] if foreign else []


def _sample(rows: Rows) -> list[str]:
    return sorted(row.text for row in rows)[:: 1 + len(rows) // SAMPLED_ROWS]


def _other_script(text: str) -> bool:
    """Whether more than a third of the text's letters are not Latin."""
    if text.isascii():
        return False
    letters = [letter for letter in text if letter.isalpha()]
    return 3 * sum("LATIN" not in unicodedata.name(letter, "") for letter in letters) > len(letters)


@lru_cache(maxsize=256)
def _other_language(texts: tuple[str, ...]) -> str | None:
    """The code of the texts' language, or None if it is English.

    If enough single texts are foreign, only those are classified.
    """
    from py3langid import rank

    def language(text: str, least: float) -> str | None:
        ranking = rank("".join(sign if sign.isalpha() or sign in "'’" else " " for sign in text))
        code, likelihood = ranking[0]
        return code if likelihood - dict(ranking)["en"] > least else None

    foreign = [text for text in texts if language(text, ROW_LOG_ODDS)]
    evidence = foreign if len(foreign) > OTHER_LANGUAGE_ROWS * len(texts) else texts
    return language(" ".join(evidence), TASK_LOG_ODDS)


def _unknown_share(backbone: Backbone, rows: Rows) -> float:
    texts = list(map(spell_emoji, _sample(rows)))
    if all(map(str.isascii, texts)):
        return 0
    tokenizer = backbone.load_tokenizer()
    tokens = [t for row in tokenizer(texts, add_special_tokens=False)["input_ids"] for t in row]
    return tokens.count(tokenizer.unk_token_id) / max(len(tokens), 1)
