"""Readers for the file formats in which the public data sets are published."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping

from trainers.data.catalog import catalog
from trainers.data.download import fetch
from trainers.data.tags import example_from_tags
from trainers.data.task import Example, Slot, Task

Files = Mapping[str, str]
"""The text of each of a data set's files, keyed by the file's role in the catalog."""


def read_source(name: str) -> Task:
    """Read a data set of the catalog. A split that the data set does not publish is empty."""
    files, read = _file_contents(name), _READERS[name]
    return Task(name, *(tuple(read(files, split)) for split in ("train", "dev", "test")))


def out_of_scope_texts(split: str) -> tuple[str, ...]:
    """Return CLINC150's out-of-scope utterances: 100 for train, 100 for dev or 1,000 for test."""
    return tuple(row.text for row in _read_clinc(_file_contents("CLINC150"), f"oos_{split}"))


def _file_contents(name: str) -> Files:
    return {role: fetch(file).read_text("utf-8") for role, file in catalog()[name].files.items()}


def _lines(text: str) -> list[str]:
    """Split at line feeds only, since `splitlines` also splits at characters in utterances."""
    return text.removesuffix("\n").split("\n")


def _root_intent(parse: str) -> str:
    """Return the outermost intent of a semantic parse such as `[IN:GET_WEATHER ... ]`."""
    return parse.split()[0].removeprefix("[IN:")


def _read_clinc(files: Files, split: str) -> Iterator[Example]:
    for text, intent in json.loads(files["all"])[split.replace("dev", "val")]:
        yield Example(text, intent)


def _read_banking(files: Files, split: str) -> Iterator[Example]:
    for row in csv.DictReader(io.StringIO(files.get(split, ""))):
        yield Example(row["text"], row["category"])


def _read_hwu(files: Files, split: str) -> Iterator[Example]:
    return map(Example, _lines(files[f"{split}_text"]), _lines(files[f"{split}_intent"]))


def _read_tagged_lines(files: Files, split: str) -> Iterator[Example]:
    """Read three parallel files, with an utterance's words, BIO tags and intent on each line."""
    columns = (_lines(files[f"{split}_{part}"]) for part in ("text", "tags", "intent"))
    for text, tags, intent in zip(*columns, strict=True):
        yield example_from_tags(text.split(), tags.split(), intent)


def _read_mtop(files: Files, split: str) -> Iterator[Example]:
    for line in _lines(files[split]):
        text, parse, *_ = line.split("\t")
        yield Example(text, _root_intent(parse))


def _read_top(files: Files, split: str) -> Iterator[Example]:
    for text, parse in csv.reader(_lines(files[split]), delimiter="\t"):
        yield Example(text, _root_intent(parse))


def _read_leyzer(files: Files, split: str) -> Iterator[Example]:
    for line in _lines(files[split])[1:]:
        _domain, intent, text, _tags = line.split("\t")
        yield Example(text, intent)


def _parse_word_tag_line(line: str) -> tuple[list[str], list[str], str]:
    """Parse `word:TAG word:TAG <=> intent` into words, tags and intent. Words may have colons."""
    body, intent = line.split(" <=> ")
    pairs = [pair.rpartition(":") for pair in body.split()]
    return [pair[0] for pair in pairs], [pair[2] for pair in pairs], intent


def _read_mit(files: Files, split: str) -> Iterator[Example]:
    for words, tags, _ in map(_parse_word_tag_line, _lines(files[split])):
        yield example_from_tags(words, tags)


def _read_mslu(files: Files, split: str) -> Iterator[Example]:
    """Read MSLU, without the repeated texts of its test split.

    PLE's test count results from comparing the raw, untokenised texts, which only this reader sees.
    """
    lines = _lines(files[split])
    if split == "test":
        raw = (line.split("\t")[2] for line in _lines(files["test_raw"]))
        lines = list(dict(zip(raw, lines, strict=True)).values())
    for words, _, intent in map(_parse_word_tag_line, lines):
        yield Example(" ".join(words), intent.replace("__", "/"))


def _read_dstc(files: Files, split: str) -> Iterator[Example]:
    """Read DSTC8, which has a JSON file for each domain and split, with slots as offsets."""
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
    "CLINC150": _read_clinc,
    "BANKING77": _read_banking,
    "HWU64": _read_hwu,
    "ATIS": _read_tagged_lines,
    "SNIPS": _read_tagged_lines,
    "MTOP": _read_mtop,
    "LEYZER": _read_leyzer,
    "MSLU": _read_mslu,
    "TOP": _read_top,
    "DSTC8": _read_dstc,
    "MIT-Movie": _read_mit,
    "MIT-Restaurant": _read_mit,
}
