import io
import subprocess
import sys

import pytest

from trainers.data.files import read_utterances
from trainers.data.spec import Columns
from trainers.errors import InputError


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('\ufefftext\r\n\n "a\rb\u2028c\x0c\nlast', ["text", "", ' "a\rb\u2028c\x0c', "last"]),
        ("a\r\rb\r", ["a", "", "b"]),
        ("", []),
    ],
)
def test_one_item_for_each_line(write, monkeypatch, content, lines):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    for source in ("-", write("a.txt", content), write("log", content)):
        assert list(read_utterances(source)) == lines
    assert not sys.stdin.closed


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("a.txt", "", "hi"), ("a.csv", "text\n", "hi"), ("a.jsonl", "", '{"query": "hi"}')],
)
def test_rows_arrive_before_the_end_is_read(write, name, header, line):
    utterances = read_utterances(write(name, (header + f"{line}\n" * 100).encode() + b"\xff"))
    assert next(utterances) == "hi"
    with pytest.raises(InputError, match=r"line 10[12]: not UTF-8"):
        list(utterances)


def test_labels_are_neither_needed_nor_checked(write):
    one_column = write("a.csv", 'Utterances to check\nText\nhi, you\n"a; b"\n')
    assert list(read_utterances(one_column)) == ["hi, you", "a; b"]
    path = write("b.csv", "said,label,category\nhi,,\n")
    assert list(read_utterances(path, Columns(text_column="said", task_column="x"))) == ["hi"]


def test_a_row_without_the_text_is_an_error(write):
    with pytest.raises(InputError, match="line 2: no 'text'"):
        list(read_utterances(write("a.jsonl", '{"text": "a"}\n{"query": "b"}')))


def test_reading_csv_imports_nothing_heavy(write):
    code = (
        "import sys; from trainers.data.files import read_tasks; read_tasks(sys.argv[1:]);"
        "print({'datasets', 'pyarrow', 'torch', 'pandas'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write("a.csv", "text,intent\na,b")]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_an_utterance_that_reads_like_its_header_is_kept(write):
    assert list(read_utterances(write("a.csv", "text\ncall\ntext\n"))) == ["call", "text"]
