import os
from zipfile import ZipFile

import pytest

from trainers.data.files import limits, read_tasks, read_utterances
from trainers.errors import InputError


def test_a_large_file_is_refused_unread(write):
    os.truncate(path := write("a.csv", ""), limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="bytes in a file"):
        read_tasks([path])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "yml"])
def test_utterance_length(write_pairs, suffix):
    longest = "a" * limits.UTTERANCE_CHARACTERS
    assert read_tasks([write_pairs(f"a.{suffix}", [(longest, "x")])])[0].train[0].text == longest
    with pytest.raises(InputError, match="limit of 100,000 characters"):
        read_tasks([write_pairs(f"a.{suffix}", [(longest + "a", "x")])])


@pytest.mark.parametrize("length", [limits.UTTERANCE_CHARACTERS, limits.LINE_CHARACTERS])
def test_line_length(write, length):
    with pytest.raises(InputError, match="line 2: over the limit"):
        list(read_utterances(write("a.txt", "hi\n" + "a" * (length + 1))))


@pytest.mark.parametrize(
    ("content", "message"),
    [("a: &a [x]\nnlu: [" + "*a, " * 101 + "]", "YAML aliases"), ("[" * 100_000, "nesting")],
    ids=["aliases", "depth"],
)
def test_yaml_structure(write, content, message):
    with pytest.raises(InputError, match=message):
        read_tasks([write("a.yml", content)])


def test_a_far_cell_does_not_allocate_the_whole_sheet(write_workbook):
    path = write_workbook("a.xlsx", {"A": [["a"]]}, lambda book: book["A"].cell(10**6, 100, "x"))
    with pytest.raises(InputError, match="20,000,000 cells"):
        read_tasks([path])


@pytest.mark.parametrize(("length", "uses"), [(60_000, 1), (1_000, 60)])
def test_workbook_expansion(tmp_path, monkeypatch, length, uses):
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with ZipFile(tmp_path / "a.xlsx", "w", compression=8) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * length}</t></si></sst>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c r="A1" t="s"><v>0</v></c>' * uses)
    with pytest.raises(InputError, match="bytes in an unpacked workbook"):
        read_tasks([str(tmp_path / "a.xlsx")])
