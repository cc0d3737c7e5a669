"""Reading CoNLL files, which have a token and its tag on each line.

Blank lines separate the utterances.
"""

import re
from collections.abc import Iterator
from itertools import compress, groupby, islice
from pathlib import Path

from trainers.data.files import limits
from trainers.data.files.columns import ReadOptions
from trainers.data.files.slots import is_tag
from trainers.data.files.table import Row, Table, is_blank
from trainers.data.files.text import read_lines
from trainers.errors import InputError

# A comment that gives the utterance's intent, such as `# intent = book_flight`.
_INTENT_COMMENT = re.compile(r"#\s*(?:intent|label)\s*[=:](.*)", re.IGNORECASE)
# That comment, or any other of the form `# key = value`.
_METADATA_COMMENT = re.compile(r"#\s*(intent|label)\s*[=:]|# [\w-]+ ?[=:]", re.IGNORECASE)
# CoNLL-2003's document marker, or a header line such as `token pos tag`.
_HEADING = re.compile(r"-DOCSTART-|(token|word)s?\s+(\w+\s+)*\w*(tag|label)s?$", re.IGNORECASE)

TokenLines = dict[str, list[str]]
"""The fields of each token's line in one utterance, keyed by the line's location."""


def _fields(line: str) -> list[str]:
    """Split a token's line into fields. A comment or heading gives an empty list.

    A line that starts with `#` is a token's line if it ends in a tag and is not `# key = value`.
    """
    line = line.rstrip(" \t\n")
    # Tabs separate the fields, unless they only indent a line that is separated by spaces.
    if "\t" in line and ("\t" in line.lstrip() or " " not in line.lstrip()):
        fields = [field.strip() for field in line.split("\t")]
    else:
        fields = re.split(" +", line.lstrip(" \t"))
    comment = line.startswith("#") and (_METADATA_COMMENT.match(line) or not is_tag(fields[-1]))
    return [] if comment or _HEADING.match(line) else fields


def looks_like_conll(path: Path, options: ReadOptions) -> bool:
    """Return whether a `.txt` or `.tsv` file is CoNLL rather than a table.

    It is CoNLL if most of its first lines have a tag, and none of them is a table's header. The
    header matters because an intent such as `e-mail` looks like a tag.
    """
    top = islice(read_lines(path), limits.HEADER_LINES)
    lines = [fields for line in top if line.strip() and (fields := _fields(line))]
    if any("text" in found and len(found) > 1 for found in map(options.candidates, lines)):
        return False
    tagged = sum(len(line) > 1 and (is_tag(line[0]) or is_tag(line[-1])) for line in lines)
    return tagged > len(lines) / 2


def read_conll(path: Path, options: ReadOptions) -> Iterator[Table]:
    yield Table(str(path), _sentences(path, options), has_user_columns=False)


def _sentences(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Yield a row of tokens, tags and an optional intent for each block of lines."""
    tag_first, numbered = _detect_columns(path)
    for blank, group in groupby(enumerate(read_lines(path), 1), lambda line: is_blank(line[1])):
        if blank:
            continue
        lines = list(islice(group, limits.UTTERANCE_CHARACTERS + 1))
        where = f"{path}, line {lines[0][0]}"
        limits.check(where, len(lines), limits.UTTERANCE_CHARACTERS, "lines in an utterance")
        token_lines = {
            f"{path}, line {number}": fields[::-1] if tag_first else fields
            for number, line in lines
            if (fields := _fields(line))
        }
        intents = [found[1] for _, line in lines if (found := _INTENT_COMMENT.match(line))]
        if token_lines:
            pairs = list(_tagged_tokens(_drop_padding(token_lines), numbered, options))
            cells = {"tokens": [token for token, _ in pairs], "slots": [tag for _, tag in pairs]}
            yield Row(where, cells | {"intent": intents} if intents else cells)
        elif intents and options.needs_labels:
            raise InputError(f"{where}: an intent with no tokens. Remove the blank line below it.")


def _detect_columns(path: Path) -> tuple[bool, bool]:
    """Return whether the tag is in the first column, and whether a column numbers the tokens."""
    lines = (fields for line in read_lines(path) if line.strip() and (fields := _fields(line)))
    top = [list(filter(None, fields)) for fields in islice(lines, limits.HEADER_LINES)]
    tag_first = sum(is_tag(fields[0]) - is_tag(fields[-1]) for fields in top) > 0
    numbers = all(fields[-1 if tag_first else 0].isdigit() for fields in top)
    return tag_first, numbers and any(len(fields) > 2 for fields in top)


def _drop_padding(token_lines: TokenLines) -> TokenLines:
    """Remove the empty fields that come from using several tabs to align the columns.

    If all lines have the same number of fields, an empty field may be an empty token, so only the
    columns that are empty on every line are removed.
    """
    if len(set(map(len, token_lines.values()))) > 1:
        return {where: list(filter(None, fields)) for where, fields in token_lines.items()}
    used = [any(column) for column in zip(*token_lines.values(), strict=True)]
    return {where: list(compress(fields, used)) for where, fields in token_lines.items()}


def _tagged_tokens(
    token_lines: TokenLines, numbered: bool, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    """Validate each line and yield its token and tag. An empty token tagged `O` is skipped."""
    token_column = 1 if numbered else 0
    fewest = min(map(len, token_lines.values()))
    for where, fields in token_lines.items():
        untagged = len(fields) < token_column + 2 or not is_tag(fields[-1])
        if (options.needs_labels and untagged) or (
            numbered and not (fields[0].isdigit() and fields[1:])
        ):
            expected = "a number, a token" if numbered else "a token"
            raise InputError(f"{where}: expected {expected} and its tag, such as 'Paris B-city'.")
        if len(fields) > fewest > 1:
            raise InputError(
                f"{where}: more columns than the lines around it. Give each line the same "
                "columns, and separate them with tabs if a token holds a space."
            )
        if token := fields[token_column]:
            yield token, fields[-1]
        elif fields[-1].upper() != "O":
            raise InputError(f"{where}: the token is empty, but is tagged {fields[-1][:80]!r}.")
