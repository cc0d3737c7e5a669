"""CSV, TSV, xlsx and JSON as people save them."""

import json

import pytest

from trainers.data.files import read_tasks, read_utterances
from trainers.data.spec import Columns
from trainers.data.targets import for_target
from trainers.data.task import Example, Slot
from trainers.errors import InputError

CLEAN = (Example("hi, you", "greet"), Example("bye", "leave"))


def rows(path, **columns):
    [task] = read_tasks([path], Columns(**columns))
    return for_target(task, "intent", []).train


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet", "yml"])
def test_labels_and_scripts_come_back_as_written(write_pairs, suffix):
    labels = [
        "None",
        "NA",
        "007",
        "yes",
        "1.10",
        "reverted_card_payment?",
        "null",
        "e-mail",
        "残高",
    ]
    pairs = [(f'مرحبا "{n}", 你好\nनमस्ते', label) for n, label in enumerate(labels)]
    path = write_pairs(f"bank.{suffix}", pairs)
    assert rows(path) == tuple(Example(*pair) for pair in pairs)
    assert list(read_utterances(path)) == [text for text, _ in pairs]


@pytest.mark.parametrize(
    "content",
    [
        '\ufefftext,intent\r\n"hi, you",greet\r\nbye,leave\r\n',
        "sep=;\nUtterance;Label\nhi, you;greet\nbye;leave",
        "Intent Name\tUser Query\ngreet\thi, you\nleave\tbye\n",
        "sentences|categories\nhi, you|greet\nbye|leave\n",
        'Texts, intents and labels\n\n,text,,intent,\n0,"hi, you",,greet,\n,,,,\n1,bye,,leave,',
        'intent, text\ngreet , "hi, you"\n\nintent, text\nleave, bye\n',
        'id,text,label,label_text\n1,"hi, you",0,greet\n2,bye,1,leave\n3,,,\n',
        'query_id,queryText,category,intent\n1,"hi, you",social,greet\n2,bye,social,leave\n',
        'text,intent,tags,task\n"hi, you",greet,e-mail,\nbye,leave,old urgent,\n',
    ],
)
def test_an_untidy_table_reads_like_a_clean_one(write, content):
    path = write("a.CSV", content)
    assert rows(path) == CLEAN
    assert list(read_utterances(path))[:2] == ["hi, you", "bye"]


def test_quotes_in_a_tsv_that_a_script_wrote_are_text(write):
    path = write("a.tsv", 'text\tintent\n"play it\te-play\na 12"\te-size\n')
    assert rows(path) == (Example('"play it', "e-play"), Example('a 12"', "e-size"))


def test_a_row_that_resembles_a_header_is_data(write):
    path = write("a.csv", "text,intent,area\nhi,greet,chat\nsend a text,message_label,tasks\n")
    assert [row.text for row in rows(path)] == ["hi", "send a text"]


def test_options_name_the_columns(write):
    path = write("a.csv", "Title\n内容,text,task,Area\nhi,no,greet,shop\n")
    [task] = read_tasks(
        [path], Columns(text_column="内容", intent_column="TASK", task_column="area")
    )
    assert (task.name, task.train) == ("shop", (Example("hi", "greet"),))
    with pytest.raises(InputError, match=r"a\.csv, row 2: Unknown column 'Aera'.*'Area'"):
        rows(path, intent_column="Aera")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,intent\nhi,greet\n\nbye, \n", "row 4: the intent is empty"),
        ("a.csv", "text,intent\nbye\n", "row 2: the intent is empty"),
        ("a.csv", "text,intent\n,greet\n", "row 2: the text is empty"),
        ("a.csv", "text,answer\nhi,greet\n", "row 1: no intent column among 'text', 'answer'"),
        ("a.csv", "hi,greet\nsend a text,sms\n", "row 1: no text column"),
        ("a.csv", "text,query,intent\na,b,c\n", "row 1: .* 'text', 'query'.*--set text_column="),
        ("a.csv", "text,label,category\na,b,c\n", "row 1: .*--set intent_column="),
        ("a.csv", "text,intent,intent\na,b,c\n", "row 1: .* 'intent', 'intent'"),
        ("a.csv", "text,intent\nhi, you,greet\n", "row 2: 3 cells"),
        ("a.csv", 'text,intent\n"hi,greet\nbye,leave\n', "row 2: .*quote"),
        ("a.csv", "text,intent,split\nhi,greet,later\n", "row 2: the split is 'later'"),
        ("a.csv", "text,intent\ncafé,eat\n".encode("cp1252"), "line 2: not UTF-8"),
        ("a.csv", "text,intent\nhi,greet".encode("utf-16")[:-1], "cannot be read as text"),
        ("a.csv", "March\nSaid;Meant\nhi;greet\n", "row 2: no text column among 'Said', 'Meant'"),
        ("a.csv", "text,intent\n", "no rows"),
        ("a.jsonl", '{"text": "a", "intent": "b"}\n\n{"text": "a"}', "line 3: the intent is empty"),
        ("a.jsonl", '{"text": "a", "intent": "b"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "intent": ["b", "c"]}', "line 1: expected one intent"),
        ("a.jsonl", '{"text": "\\ud800", "intent": "b"}', "line 1: .*not text"),
        ("a.json", '[{"text": "a", "intent": NaN}]', "row 1: the intent is empty"),
        ("a.json", '{"greet": ["hi"], "greet": ["yo"]}', "'greet' occurs twice"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"text": "a", "slots": [[0, 5, "x"]]}]', "row 1: .*not within the text"),
        ("a.xlsx", "text,intent", "cannot be read as an xlsx"),
        ("a.parquet", "text,intent", "cannot be read as Parquet"),
        ("a.docx", "text,intent", "unknown format"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named_and_placed(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        rows(write(name, content))


RECORDS = [{"text": "hi, you", "intent": "greet"}, {"text": "bye", "intent": "leave"}]
PAIRS = [["hi, you", "greet"], ["bye", "leave"]]


@pytest.mark.parametrize(
    "document",
    [
        PAIRS,
        [["text", "intent"], *PAIRS],
        {"version": 2, "labels": ["greet", "leave"], "examples": RECORDS},
        {"columns": ["text", "intent"], "index": [0, 1], "data": PAIRS},
        {"text": ["hi, you", "bye"], "label": ["greet", "leave"]},
        {"text": {"0": "hi, you", "1": "bye"}, "label": {"0": "greet", "1": "leave"}},
        {"a": RECORDS[0], "b": RECORDS[1]},
        {"greet": ["hi, you"], "leave": ["bye"]},
        {"intents": [{"intent": intent, "examples": [text]} for text, intent in PAIRS]},
        {"rasa_nlu_data": {"common_examples": [r | {"entities": []} for r in RECORDS]}},
    ],
)
def test_shapes_of_json(write, document):
    path = write("a.json", json.dumps(document))
    assert rows(path) == CLEAN
    assert list(read_utterances(path)) == ["hi, you", "bye"]


def test_json_and_json_lines_under_each_others_suffix(write):
    assert rows(write("a.json", "\n".join(map(json.dumps, RECORDS)))) == CLEAN
    assert rows(write("a.jsonl", json.dumps(RECORDS, indent=2))) == CLEAN


def test_json_numbers_keep_their_digits(write):
    path = write("a.jsonl", '{"text": 42, "label": 1.10}\n{"text": "a", "label": 0}')
    assert rows(path) == (Example("42", "1.10"), Example("a", "0"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,intent,slots\nto Rome,fly,O B-city\n"),
        ("a.csv", "tokens,intent,tags\n\"['to', 'Rome']\",fly,\"['O', 'S-city']\"\n"),
        ("a.csv", "tokens,intent,tags\n['to' 'Rome'],fly,['O' 'B-city']\n"),
        ("a.json", '{"sentence": ["to", "Rome"], "intent": "fly", "ner_tags": ["O", "B-city"]}'),
        (
            "a.jsonl",
            '{"text":"to Rome","intent":"fly","entities":[{"entity":"city","start":3,"end":7}]}',
        ),
    ],
)
def test_slots_in_a_column(write, name, content):
    assert rows(write(name, content)) == (Example("to Rome", "fly", (Slot("city", "Rome", 3, 7),)),)


def test_a_label_column_of_tags_is_slots(write):
    path = write("a.jsonl", '{"tokens": ["to", "Rome"], "labels": ["O", "B-city"]}')
    assert rows(path) == (Example("to Rome", None, (Slot("city", "Rome", 3, 7),)),)


def test_sheets_are_splits_or_more_rows(write_workbook, caplog):
    def sheet(text):
        return [["March"], [], [None, "Text", "Intent"], [None, text, 7]]

    sheets = {"About": [["Made in March"]], "Cards": sheet("a"), "Speed test": sheet("b")}
    [task] = read_tasks([write_workbook("bank.xlsx", sheets | {"Test": sheet("c"), "Empty": []})])
    assert task.name == "bank"
    assert task.train == (Example("a", "7"), Example("b", "7"))
    assert task.test == (Example("c", "7"),)
    assert "sheet 'About'" in caplog.text


def test_a_sheet_without_labels_is_not_dropped(write_workbook):
    path = write_workbook("a.xlsx", {"A": [["text", "intent"], ["a", "b"]], "B": [["text"], ["c"]]})
    with pytest.raises(InputError, match="sheet 'B', row 1: no intent column"):
        rows(path)


def test_a_glossary_is_left_out_but_examples_under_an_unknown_name_are_not(write_workbook):
    sheets = {"A": [["text", "intent"], ["a", "b"]]}
    other = [["Spanish"], ["Frase", "Intent"], ["hola", "greet"], ["adiós", "bye"], ["note"]]
    assert rows(write_workbook("a.xlsx", sheets | {"B": other})) == rows(
        write_workbook("b.xlsx", sheets)
    )
    with pytest.raises(InputError, match=r"sheet 'B', row 2: no text column.*hide it"):
        rows(write_workbook("a.xlsx", sheets | {"B": [*other, ["buenas", "greet"]]}))


def test_a_merged_label_covers_its_rows_and_no_more(write_workbook):
    def merge(book):
        book["A"].merge_cells("A2:A3")

    sheet = [["intent", "text"], ["greet", "hi"], [None, "yo"]]
    assert rows(write_workbook("a.xlsx", {"A": sheet}, merge))[1] == Example("yo", "greet")
    with pytest.raises(InputError, match="sheet 'A', row 4: the intent is empty"):
        rows(write_workbook("a.xlsx", {"A": [*sheet, [None, "bye"]]}, merge))


def test_numbers_keep_the_zeros_that_their_format_shows(write_workbook):
    cells = [(7, "000"), (7, "General"), (1.1, "0.00"), (1.234, "0.00"), ("x", "000")]

    def style(book):
        for row, (_, code) in enumerate(cells, 3):
            book["A"].cell(row, 3).number_format = code

    sheet = [[], [None, "text", "intent"], *([None, "hi", value] for value, _ in cells)]
    found = rows(write_workbook("a.xlsx", {"A": sheet}, style))
    assert [row.intent for row in found] == ["007", "7", "1.10", "1.234", "x"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "text\tintent\r\ncafé 上\teat\r\n"),
        ("a.json", '[{"text": "café 上", "intent": "eat"}]'),
    ],
)
def test_unicode_is_read_in_any_encoding(write, name, content, encoding):
    assert list(rows(write(name, f"\ufeff{content}".encode(encoding)))) == [
        Example("café 上", "eat")
    ]


def test_a_row_that_names_no_split_is_for_training(write):
    [task] = read_tasks([write("a.csv", "text,intent,split\nhi,greet,\nyo,greet,test\n")])
    assert (task.train, task.test) == ((Example("hi", "greet"),), (Example("yo", "greet"),))


@pytest.mark.parametrize(
    "content",
    [
        "message,intent\nhi,greet\nyo,greet\nquery,intent\nbye,leave\n",
        "text,intent\nhi,greet\nintent,text\nleave,bye\n",
        "question,category\n" + "hi,greet\n" * 60 + "text,label\nbye,leave\n",
    ],
)
def test_a_second_header_costs_no_row_and_is_not_learned(write, content):
    with pytest.raises(InputError, match=r"rows 1 and \d+ both look like a header"):
        rows(write("joined.csv", content))


def test_a_header_repeated_in_another_case_is_skipped(write):
    assert rows(write("a.csv", 'text,intent\n"hi, you",greet\nText,Intent\nbye,leave\n')) == CLEAN


def test_a_title_above_a_loosely_named_column_changes_nothing(write):
    for title in "Sample utterances", "Export of March":
        path = write("a.csv", f"{title}\nid,message\n1,hi\n2,bye\n")
        assert list(read_utterances(path)) == ["hi", "bye"]


def test_an_utterance_that_looks_like_a_better_header_hides_no_row(write):
    with pytest.raises(InputError, match="rows 1 and 4 both look like a header"):
        list(read_utterances(write("a.csv", "message\nhi\nplease send it\ntext\nbye\n")))


def test_a_stray_column_hides_no_unquoted_comma_but_may_hold_notes(write):
    with pytest.raises(InputError, match="row 3: 3 cells, but the header has 2"):
        rows(write("a.csv", "text,intent,\nbye,leave\nhi, you,greet\n"))
    assert rows(write("b.csv", 'text,intent,\n"hi, you",greet,check this\nbye,leave,\n')) == CLEAN


def test_intents_that_are_named_like_columns_are_not_taken_for_them(write):
    listed = {"greet": ["hi"], "ask_question": ["why", "how"], "change_category": ["move it"]}
    found = rows(write("a.json", json.dumps(listed)))
    assert [row[:2] for row in found] == [(t, i) for i, texts in listed.items() for t in texts]
    path = write(
        "b.json", json.dumps({"question": ["hi, you", "bye"], "class": ["greet", "leave"]})
    )
    with pytest.raises(InputError, match="could be columns or intents"):
        rows(path)
    assert rows(path, text_column="question", intent_column="class") == CLEAN
    columns = {"question": ["hi", "yo"], "class": ["greet", "greet"]}
    assert len(rows(write("c.json", json.dumps(columns)))) == 2


@pytest.mark.parametrize("key", ["examples", "text"])
def test_a_list_of_utterances_is_not_joined_into_one(write, key):
    record = {"intent": "greet", key: ["hi there", "good morning"], "entities": []}
    assert [row.text for row in rows(write("a.json", json.dumps([record])))] == record[key]


def test_an_empty_list_means_no_slots_and_a_missing_field_no_annotation(write):
    given = [{"slots": []}, {"slots": ["O", "O"]}, {"slots": ["O", "B-city"]}, {"slots": None}, {}]
    lines = [json.dumps({"text": "to Rome", "intent": "go"} | each) for each in given]
    found = [row.slots and len(row.slots) for row in rows(write("a.jsonl", "\n".join(lines)))]
    assert found == [(), (), 1, None, None]
