"""The public data sets' own file formats, read into their published splits."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping

from trainers.data.catalog import catalog
from trainers.data.download import fetch
from trainers.data.tags import example_from_tags
from trainers.data.task import Example, Slot, Task

Files = Mapping[str, str]
"""The text of each of a set's files, by its role in the catalog."""


def read_source(name: str) -> Task:
    """A set of the catalog. A split that it does not publish is empty."""
    files, read = _contents(name), _READERS[name]
    return Task(name, *(tuple(read(files, split)) for split in ("train", "dev", "test")))


def out_of_scope_texts(split: str) -> tuple[str, ...]:
    """CLINC150's utterances that fit none of its intents: 100 train, 100 dev or 1,000 test."""
    return tuple(row.text for row in _clinc(_contents("CLINC150"), f"oos_{split}"))


def _contents(name: str) -> Files:
    return {role: fetch(file).read_text("utf-8") for role, file in catalog()[name].files.items()}


def _lines(text: str) -> list[str]:
    """Unlike `splitlines`, this breaks at no character inside an utterance."""
    return text.removesuffix("\n").split("\n")


def _root_intent(parse: str) -> str:
    return parse.split()[0].removeprefix("[IN:")


def _clinc(files: Files, split: str) -> Iterator[Example]:
    for text, intent in json.loads(files["all"])[split.replace("dev", "val")]:
        yield Example(text, intent)


def _banking(files: Files, split: str) -> Iterator[Example]:
    for row in csv.DictReader(io.StringIO(files.get(split, ""))):
        yield Example(row["text"], row["category"])


def _hwu(files: Files, split: str) -> Iterator[Example]:
    return map(Example, _lines(files[f"{split}_text"]), _lines(files[f"{split}_intent"]))


def _tagged_lines(files: Files, split: str) -> Iterator[Example]:
    columns = (_lines(files[f"{split}_{part}"]) for part in ("text", "tags", "intent"))
    for text, tags, intent in zip(*columns, strict=True):
        yield example_from_tags(text.split(), tags.split(), intent)


def _mtop(files: Files, split: str) -> Iterator[Example]:
    for line in _lines(files[split]):
        text, parse, *_ = line.split("\t")
        yield Example(text, _root_intent(parse))


def _top(files: Files, split: str) -> Iterator[Example]:
    for text, parse in csv.reader(_lines(files[split]), delimiter="\t"):
        yield Example(text, _root_intent(parse))


def _leyzer(files: Files, split: str) -> Iterator[Example]:
    for line in _lines(files[split])[1:]:
        _domain, intent, text, _tags = line.split("\t")
        yield Example(text, intent)


def _word_tag_line(line: str) -> tuple[list[str], list[str], str]:
    """The words, tags and intent of `word:TAG word:TAG <=> intent`. Words may contain colons."""
    body, intent = line.split(" <=> ")
    pairs = [pair.rpartition(":") for pair in body.split()]
    return [pair[0] for pair in pairs], [pair[2] for pair in pairs], intent


def _mit(files: Files, split: str) -> Iterator[Example]:
    for words, tags, _ in map(_word_tag_line, _lines(files[split])):
        yield example_from_tags(words, tags)


def _mslu(files: Files, split: str) -> Iterator[Example]:
    """Test repeats are dropped here, because only the raw text shows them as PLE counts them."""
    lines = _lines(files[split])
    if split == "test":
        raw = (line.split("\t")[2] for line in _lines(files["test_raw"]))
        lines = list(dict(zip(raw, lines, strict=True)).values())
    for words, _, intent in map(_word_tag_line, lines):
        yield Example(" ".join(words), intent.replace("__", "/"))


def _dstc(files: Files, split: str) -> Iterator[Example]:
    domains = (content for role, content in files.items() if role.startswith(split))
    for row in (row for content in domains for row in json.loads(content)):
        text = row["userInput"]["text"]
        spans = sorted(
            (label["valueSpan"].get("startIndex", 0), label["valueSpan"]["endIndex"], label["slot"])
            for label in row.get("labels", ())
        )
        slots = tuple(Slot(name, text[start:end], start, end) for start, end, name in spans)
        yield Example(text, slots=slots)


_READERS: dict[str, Callable[[Files, str], Iterator[Example]]] = {
    "CLINC150": _clinc,
    "BANKING77": _banking,
    "HWU64": _hwu,
    "ATIS": _tagged_lines,
    "SNIPS": _tagged_lines,
    "MTOP": _mtop,
    "LEYZER": _leyzer,
    "MSLU": _mslu,
    "TOP": _top,
    "DSTC8": _dstc,
    "MIT-Movie": _mit,
    "MIT-Restaurant": _mit,
}
