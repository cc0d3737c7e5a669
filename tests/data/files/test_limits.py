"""Small files that stand for a lot of work are refused, or cost no more than their size."""

import json
import os
from pathlib import Path
from zipfile import ZipFile

import pytest

from trainers.data.files import limits, read_tasks, read_utterances
from trainers.data.files.columns import ReadOptions
from trainers.data.files.formats import read_tables
from trainers.data.spec import Columns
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
    [
        ("a: &a [x]\nnlu: [" + "*a, " * 101 + "]", "YAML aliases"),
        (
            "b: &b |\n  - hi\n" + "  #\n" * 1000 + "i: &i {intent: a, examples: *b}\n"
            "n: &n [" + "*i, " * 30 + "]\n" + "nlu: *n\n" * 30,
            "YAML aliases",
        ),
        ("[" * 100_000, "nesting"),
        ("nlu:\n- intent: a\n  examples: |\n    - " + "[a](b:" * 1000, "closing bracket"),
    ],
    ids=["aliases", "repeats", "depth", "brackets"],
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
        cells = '<c r="A1" t="s"><v>0</v></c>' * uses
        archive.writestr("xl/worksheets/sheet1.xml", f"<sheetData>{cells}</sheetData>")
    with pytest.raises(InputError, match="bytes in an unpacked workbook"):
        read_tasks([str(tmp_path / "a.xlsx")])


@pytest.fixture
def edited_workbook(write_pairs, tmp_path):
    def edited_workbook(old, new):
        path = tmp_path / "edited.xlsx"
        with (
            ZipFile(write_pairs("a.xlsx", [("hi", "a")])) as plain,
            ZipFile(path, "w", 8) as edited,
        ):
            for name in plain.namelist():
                edited.writestr(name, plain.read(name).decode().replace(old, new))
        return str(path)

    return edited_workbook


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('<row r="3"><c r="U3"><v>1</v></c></row><row r="999999"><c><v>1</v></c></row>', "cells"),
        ('<row r="999999">' + "<c/>" * 20 + "<c><v>1</v></c></row>", "20,000,000 cells"),
        ('<row><c x=">" r="U999999"><v>1</v></c></row>', "20,000,000 cells"),
        (" " * limits.ZIP_ALLOWANCE, "for each byte of its file"),
    ],
    ids=["no row", "no column", "quoted bracket", "ratio"],
)
def test_a_sheet_cannot_hide_its_size(edited_workbook, rows, message):
    with pytest.raises(InputError, match=f"over the limit of .*{message}"):
        read_tasks([edited_workbook("</sheetData>", rows + "</sheetData>")])


@pytest.mark.parametrize(
    ("end", "added", "message"),
    [
        (
            "</worksheet>",
            "<mergeCells>" + '<mergeCell ref="B2:B9"/>' * 2 + "</mergeCells>",
            "merged cells overlap",
        ),
        ("</sheets>", '<sheet xmlns:r="r" name="B" r:id="rId1"/>', "two sheets share"),
    ],
)
def test_a_workbook_cannot_repeat_its_cells(edited_workbook, end, added, message):
    with pytest.raises(InputError, match=message):
        read_tasks([edited_workbook(end, added + end)])


def test_cells_need_no_address(edited_workbook):
    [task] = read_tasks([edited_workbook(' r="B2"', "")])
    assert task.train[0][:2] == ("hi", "a")


OTHERS = [f"c{n}" for n in range(100)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", ",".join(["text", "intent", *OTHERS]) + "\nhi,a" * 100),
        ("a.json", json.dumps({key: {key: "x"} for key in ["text", "intent", *OTHERS]})),
    ],
    ids=["csv", "json"],
)
def test_short_rows_are_not_filled_out_to_every_column(write, name, content):
    [table] = read_tables(Path(write(name, content)), ReadOptions(Columns(), needs_labels=True))
    assert max(len(row.cells) for row in table.rows) <= 2


def test_a_long_key_is_not_copied_into_every_row(write):
    path = Path(write("a.json", json.dumps({"k" * 10_000: [["hi", "a"]]})))
    [table] = read_tables(path, ReadOptions(Columns(), needs_labels=True))
    assert len(table.where) < len(str(path)) + 100


@pytest.mark.parametrize(
    ("spans", "message"),
    [([[0, 100, "a"]] * 21, "20 times the text"), ([[0, 1, "a"]] * 1001, "1,000 spans")],
)
def test_spans_cannot_multiply_their_text(write, spans, message):
    with pytest.raises(InputError, match=message):
        read_tasks([write("a.json", json.dumps([{"text": "a" * 100, "slots": spans}]))])


@pytest.mark.parametrize(
    "columns",
    [{"text": ["a" * 1000] * 60}, {"tokens": [["a" * 1000] * 60]}],
    ids=["rows", "list"],
)
def test_a_parquet_string_counts_each_time_it_is_used(write, monkeypatch, columns):
    from pyarrow import parquet, table

    parquet.write_table(table(columns), path := write("a.parquet", ""))
    assert "".join(read_utterances(path)).count("a") == 60_000
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with pytest.raises(InputError, match="bytes of unpacked rows"):
        list(read_utterances(path))


def test_links_between_folders_are_not_followed_round(write, tmp_path):
    for name, other in ("a", "b"), ("b", "a"):
        write(f"{name}/{name}.csv", f"text\n{name}")
        (tmp_path / name / "next").symlink_to(tmp_path / other)
    assert list(read_utterances(str(tmp_path / "a"))) == ["a", "b"]


@pytest.mark.parametrize("column", ["text", "user.text"])
def test_a_large_parquet_column_is_refused_before_it_is_decoded(write, monkeypatch, column):
    from pyarrow import parquet, table

    parquet.write_table(table({column: ["a" * 60_000]}), path := write("a.parquet", ""))
    assert list(read_utterances(path)) == ["a" * 60_000]
    monkeypatch.setattr(limits, "FILE_BYTES", 50_000)
    with pytest.raises(InputError, match="bytes in a row group's column"):
        list(read_utterances(path))
