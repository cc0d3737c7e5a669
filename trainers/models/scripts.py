"""Whether a backbone can read the script that some rows are written in."""

import unicodedata

from trainers.data.task import Rows, by_intent
from trainers.errors import InputError
from trainers.models.backbone import SUGGESTED, Backbone
from trainers.models.encoder import ARCHITECTURES

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = frozenset(name.rpartition("/")[2] for name in SUGGESTED if name != MULTILINGUAL)
FOREIGN_ROWS = 0.1
UNKNOWN_TOKENS = 0.25
SAMPLED_ROWS = 2000


def needs_multilingual(backbone: str, rows: Rows) -> bool:
    """The backbone is English, and a tenth of the rows, or most of an intent's, are not Latin.

    Counting unknown tokens would not do: English vocabularies spell Cyrillic, Greek and Arabic
    out letter by letter, to no purpose.
    """
    if backbone.rpartition("/")[2] not in ENGLISH:
        return False
    groups = [[_foreign(row.text) for row in group] for group in by_intent(rows).values()]
    mostly = any(2 * sum(group) > len(group) for group in groups)
    return mostly or sum(map(sum, groups)) > FOREIGN_ROWS * len(rows)


def check_readable(backbone: Backbone, task: str, rows: Rows) -> list[str]:
    """Raise if an encoder would learn nothing from the rows. A language model gets a note, since
    it reads any bytes and can still copy slots' values."""
    foreign = needs_multilingual(backbone.name, rows)
    if backbone.config["model_type"] not in ARCHITECTURES:
        note = (
            f"{task} is not in Latin script, and {backbone.name} knows English only: expect poor "
            "results. Start a new model with a multilingual language model in --set backbone=NAME."
        )
        return [note] if foreign else []
    if foreign or _unknown_share(backbone, rows) > UNKNOWN_TOKENS:
        other = "NAME" if backbone.name == MULTILINGUAL else MULTILINGUAL
        raise InputError(
            f"The backbone {backbone.name} cannot read the script of {task}. "
            f"Add --set backbone={other}; a modular model then learns its old tasks again on it."
        )
    return []


def _foreign(text: str) -> bool:
    if text.isascii():
        return False
    letters = [letter for letter in text if letter.isalpha()]
    return 3 * sum("LATIN" not in unicodedata.name(letter, "") for letter in letters) > len(letters)


def _unknown_share(backbone: Backbone, rows: Rows) -> float:
    texts = [row.text for row in rows[:: 1 + len(rows) // SAMPLED_ROWS]]
    if all(map(str.isascii, texts)):
        return 0
    tokenizer = backbone.load_tokenizer()
    tokens = [t for row in tokenizer(texts, add_special_tokens=False)["input_ids"] for t in row]
    return tokens.count(tokenizer.unk_token_id) / max(len(tokens), 1)
