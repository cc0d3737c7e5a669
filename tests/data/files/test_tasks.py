"""How paths become tasks and splits."""

import json

import pytest

from trainers.data.files import read_tasks
from trainers.errors import InputError


@pytest.fixture
def read(write_pairs, tmp_path):
    """Make files whose one text is their own name; read them, or the paths given."""

    def read(names, given=None):
        for name in names:
            write_pairs(name, [(name, "x")])
        return texts(read_tasks([str(tmp_path / name) for name in given or names]))

    return read


def texts(tasks):
    return {t.name: [[row.text for row in s] for s in (t.train, t.dev, t.test)] for t in tasks}


def test_files_are_tasks_in_the_order_given(read):
    tasks = read(["z.v2.csv", "speed_test.json"], ["z.v2.csv", "speed_test.json", "z.v2.csv"])
    assert list(tasks.items()) == [
        ("z.v2", [["z.v2.csv"], [], []]),
        ("speed_test", [["speed_test.json"], [], []]),
    ]


@pytest.mark.parametrize("given", [None, ["bank"], ["."]])
def test_splits_in_any_format_are_one_task(read, given):
    names = ["bank/Train.csv", "bank/validation.jsonl", "bank/test.yml"]
    assert read(names, given) == {"bank": [[name] for name in names]}


def test_splits_named_after_their_task(read):
    assert read(["a_train.csv", "b.train.csv", "a_test.csv", "b.dev.csv"], ["."]) == {
        "a": [["a_train.csv"], [], ["a_test.csv"]],
        "b": [["b.train.csv"], ["b.dev.csv"], []],
    }


def test_splits_of_different_folders_stay_apart(read):
    assert read(["a/train.csv", "b/test.csv"]) == {
        "a": [["a/train.csv"], [], []],
        "b": [[], [], ["b/test.csv"]],
    }


def test_clutter_in_a_folder_is_harmless(read, write, tmp_path):
    for name in ("README.txt", ".train.csv", "~$train.xlsx", "train.py", "categories.json"):
        write(f"a/{name}", '["x"]')
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert read(["a/train.csv"], ["a"]) == {"a": [["a/train.csv"], [], []]}


def test_data_in_a_folder_is_never_taken_for_clutter(read, write):
    assert list(read(["license_renewal.csv"], ["."])) == ["license_renewal"]
    write("old.xls", "")
    with pytest.raises(InputError, match=r"old\.xls: unknown format"):
        read([], ["."])


def test_task_and_split_columns(write):
    content = "text,intent,Task,Split\na,x,007,train\nb,x,NA,Valid\nc,x,007,TEST\n"
    tasks = texts(read_tasks([write("all.csv", content)]))
    assert tasks == {"007": [["a"], [], ["c"]], "NA": [[], ["b"], []]}


def test_keys_of_json_are_splits(write):
    content = json.dumps({split: [[split, "x"]] for split in ("test", "val", "train")})
    assert texts(read_tasks([write("a.json", content)])) == {"a": [["train"], ["val"], ["test"]]}


@pytest.mark.parametrize(
    ("names", "given", "message"),
    [
        (["a/x.csv", "b/x.csv"], None, "a/x.csv and .*b/x.csv both give a task called 'x'"),
        (["x.csv", "x.json"], ["."], "both give a task called 'x'"),
        (["x.csv", "x/train.csv"], None, "both give a task called 'x'"),
        (["dev.csv", "val.csv"], None, "both the dev split"),
        (["train.csv", "more/extra.csv"], ["."], "extra.csv is in a folder of train"),
        (["bank.csv"], ["bnak.csv"], "no such file or folder. Did you mean .*bank.csv"),
        ([], ["."], "no data files"),
    ],
)
def test_nothing_is_merged_or_lost_in_silence(read, names, given, message):
    with pytest.raises(InputError, match=message):
        read(names, given)


def test_a_labelled_file_beside_splits_is_not_passed_over_for_a_bad_row(write, tmp_path):
    write("cards/train.csv", "text,intent\nhi,greet\n")
    write("cards/extra.csv", "text,intent\nyo,\nhey,greet\n")
    with pytest.raises(InputError, match=r"extra\.csv is in a folder of train"):
        read_tasks([str(tmp_path / "cards")])


def test_a_conll_token_is_not_cut_at_its_space(write):
    with pytest.raises(InputError, match="line 2: more columns"):
        read_tasks([write("a.conll", "to O\nNew York B-city\nnow O\n")])
