import pytest

from trainers.data.files import read_tasks, read_utterances
from trainers.data.task import Example, Slot
from trainers.errors import InputError

FLY = Example("to Rome", "007", (Slot("city", "Rome", 3, 7),))


def dataset(label=1):
    from datasets import ClassLabel, Dataset, Features, List, Value

    features = Features(
        tokens=List(Value("string")),
        ner_tags=List(ClassLabel(names=["O", "B-city"])),
        label=ClassLabel(names=["None", "007"]),
        audio=Value("binary"),
    )
    row = {"tokens": ["to", "Rome"], "ner_tags": [0, 1], "label": label, "audio": b"\xff"}
    return Dataset.from_list([row], features)


def test_saved_splits_with_class_labels(tmp_path):
    from datasets import DatasetDict

    DatasetDict(train=dataset(), validation=dataset()).save_to_disk(tmp_path / "trips")
    dataset().save_to_disk(tmp_path / "flat")
    flat, trips = read_tasks([str(tmp_path)])
    assert (flat.name, flat.train, flat.dev) == ("flat", (FLY,), ())
    assert (trips.name, trips.train, trips.dev, trips.test) == ("trips", (FLY,), (FLY,), ())


def test_an_empty_saved_split_is_left_out(tmp_path):
    from datasets import DatasetDict

    DatasetDict(train=dataset(), test=dataset().select([])).save_to_disk(tmp_path / "trips")
    [task] = read_tasks([str(tmp_path / "trips")])
    assert (task.train, task.test) == ((FLY,), ())
    dataset().select([]).save_to_disk(tmp_path / "empty")
    with pytest.raises(InputError, match="has no rows"):
        read_tasks([str(tmp_path / "empty")])


def test_a_copy_of_a_repository(tmp_path, write):
    write("trips/README.md", "# Trips")
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        dataset().to_parquet(write(f"trips/data/{name}.parquet", ""))
    [task] = read_tasks([str(tmp_path / "trips")])
    assert (task.name, task.train, task.test) == ("trips", (FLY, FLY), (FLY,))


def test_minus_one_is_no_label_rather_than_the_last(tmp_path):
    dataset(label=-1).save_to_disk(tmp_path)
    with pytest.raises(InputError, match="row 1: the intent is empty"):
        read_tasks([str(tmp_path)])
    assert list(read_utterances(str(tmp_path))) == ["to Rome"]


def test_only_a_name_that_is_no_path_goes_to_the_hub(tmp_path, monkeypatch):
    asked = []

    def load_dataset(*arguments):
        asked.append(arguments)
        return {"train": dataset(), "test": dataset()}

    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data" / "trips").mkdir(parents=True)
    [task] = read_tasks(["acme/trips:small"])
    assert (task.name, task.train, task.test) == ("trips", (FLY,), (FLY,))
    for mistyped in ("data/trisp", "dta/trips.csv", "trips", "./dta/trips"):
        with pytest.raises(InputError, match="no such file or folder"):
            read_tasks([mistyped])
    assert asked == [("acme/trips", "small")]


@pytest.mark.parametrize("column", ["task", "split"])
def test_a_column_of_nan_is_an_empty_column(write, column):
    from pyarrow import parquet, table

    columns = {"text": ["hi"], "intent": ["greet"], column: [float("nan")]}
    parquet.write_table(table(columns), path := write("a.parquet", ""))
    [task] = read_tasks([path])
    assert (task.name, task.train) == ("a", (Example("hi", "greet"),))
