import subprocess
import sys

import pytest

from trainers.data.audit import summarise
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.data.task import by_intent
from trainers.errors import InputError


def demo(seed=0, **options):
    return load_dataset(DataSpec(benchmark="demo", **options), seed)


def write_csv(path, rows):
    path.write_text("text,intent\n" + "".join(f"{text},{intent}\n" for text, intent in rows))
    return str(path)


def numbered(intents, size):
    return [(f"{intent} number {n}", intent) for intent in intents for n in range(size)]


def test_the_demo_is_clean_and_says_who_labelled_it():
    summary = summarise(demo())
    assert list(summary["tasks"]) == ["travel", "banking", "home", "music"]
    assert "model-labelled" in summary["credits"][0]["authors"]
    for task in summary["tasks"].values():
        assert [task[key] for key in ("classes", "train", "dev", "test")] == [4, 24, 16, 16]
        assert task["leaks"]["count"] == task["duplicates"]["count"] == 0


def test_demo_slots_point_into_their_text():
    for task in demo(target="slots").tasks.values():
        for row in task.train + task.dev + task.test:
            assert not set(row.text) & set("[]()")
            assert all(row.text[slot.start : slot.end] == slot.value for slot in row.slots)


def test_choosing_the_target_for_the_user_is_noted():
    assert demo().target == "intent"
    assert "--target slots" in demo().notes[0]
    assert demo(target="intent").notes == demo(target="slots").notes == []


def test_the_seed_changes_the_shots_and_nothing_else():
    options = {"shots": 2, "dev_rows": 5, "test_rows": 7}
    first, second = (demo(seed, **options).tasks["home"] for seed in (0, 1))
    assert (len(first.train), len(first.dev), len(first.test)) == (8, 5, 7)
    assert first.train != second.train
    assert (first.dev, first.test) == (second.dev, second.test)


def test_a_task_is_the_same_in_any_company():
    chosen = demo(tasks=("MUSIC", "travel"), shots=3).tasks
    assert list(chosen) == ["music", "travel"]
    assert chosen["music"] == demo(shots=3).tasks["music"]


def test_too_few_rows_for_the_shots_are_noted():
    assert "home: 4 of 4 intents have under 9 shots." in demo(shots=9).notes


def test_a_cut_deals_out_the_intents_as_the_seed_draws_them(tmp_path):
    flat = {"paths": (write_csv(tmp_path / "flat.csv", numbered("abcdefg", 10)),), "shots": 2}
    whole = load_dataset(DataSpec(**flat), 0).tasks["flat"]
    parts, reseeded = (load_dataset(DataSpec(**flat, split_into=3), s).tasks for s in (0, 1))
    assert list(parts) == ["flat-1", "flat-2", "flat-3"]
    assert [len(by_intent(part.train)) for part in parts.values()] == [3, 2, 2]
    assert sorted(row for part in parts.values() for row in part.train) == sorted(whole.train)
    tests = [[part.test for part in cut.values()] for cut in (parts, reseeded)]
    assert tests[0] != tests[1] and sorted(sum(tests[0], ())) == sorted(sum(tests[1], ()))
    picked = load_dataset(DataSpec(**flat, split_into=3, tasks=("flat-2",)), 0)
    assert picked.tasks == {"flat-2": parts["flat-2"]}


def test_without_the_task_labels_merge_and_no_task_trains_on_anothers_test(tmp_path):
    def month(name, train, test):
        (folder := tmp_path / name).mkdir()
        write_csv(folder / "train.csv", train + numbered(["pay"], 5))
        write_csv(folder / "dev.csv", [(f"paid in {name}", "pay")])
        write_csv(folder / "test.csv", test)
        return str(folder)

    may = month("may", [("my rent", "Rent"), ("rent is due", "Rent")], [("the rent", "Rent")])
    june = month("june", [("The  rent", "rent"), ("rent now", "rent")], [("pay up", "pay")])
    dataset = load_dataset(DataSpec(paths=(may, june)), 0, protocol="domain")
    assert [list(by_intent(task.train)) for task in dataset.tasks.values()] == [["Rent", "pay"]] * 2
    assert "The  rent" not in [row.text for row in dataset.tasks["june"].train]
    assert "2 label(s) are in more than one task, and each is one intent." in dataset.notes
    assert "rent" in by_intent(load_dataset(DataSpec(paths=(may, june)), 0).tasks["june"].train)


def test_slots_need_the_task():
    with pytest.raises(InputError, match="--protocol class classifies intents"):
        load_dataset(DataSpec(benchmark="demo", target="slots"), 0, protocol="class")


def test_one_task_of_several_can_be_cut():
    assert list(demo(tasks=("Home",), split_into=2).tasks) == ["home-1", "home-2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"benchmark": "cfid5"}, "Did you mean 'cfid-5'"),
        ({"benchmark": "cfid-5", "tasks": ("ATSI",)}, "Did you mean 'ATIS'"),
        ({"benchmark": "cfid-5", "target": "slots"}, "labelled for target=intent"),
        ({"benchmark": "demo", "split_into": 2}, "there are 4 tasks"),
        ({"benchmark": "demo", "split_into": 5, "tasks": ("home",)}, "it has 4 intents"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(DataSpec(**options), 0)


def test_a_file_gives_the_same_task_in_any_row_order(tmp_path):
    rows, path = numbered("ab", 10), tmp_path / "cards.csv"
    first = load_dataset(DataSpec(paths=(write_csv(path, rows),)), 0)
    assert first == load_dataset(DataSpec(paths=(write_csv(path, rows[::-1]),)), 1)
    assert first.notes == ["cards: held out 2 dev and 4 test rows."]
    with pytest.raises(InputError, match="'cards' has no slot labels"):
        load_dataset(DataSpec(paths=(str(path),), target="slots"), 0)


def test_slot_data_learns_slots_and_has_no_shots(tmp_path):
    path = tmp_path / "cities.bio"
    path.write_text("".join(f"to O\ntown{n} B-city\n\n" for n in range(10)))
    assert load_dataset(DataSpec(paths=(str(path),)), 0).target == "slots"
    with pytest.raises(InputError, match="'cities' has no intents"):
        load_dataset(DataSpec(paths=(str(path),), shots=2), 0)


def test_leaks_are_shown_on_inspection_and_kept_from_experiments(tmp_path):
    write_csv(tmp_path / "train.csv", numbered("ab", 10))
    write_csv(tmp_path / "test.csv", [("A number 1", "a"), ("something new", "b")])
    spec = DataSpec(paths=(str(tmp_path),))
    [seen] = summarise(load_dataset(spec, 0, strict=False))["tasks"].values()
    [used] = summarise(load_dataset(spec, 0))["tasks"].values()
    assert (seen["leaks"]["count"], used["leaks"]["count"]) == (1, 0)
    assert (used["train"], used["test"]) == (seen["train"] - 1, 2)


def test_a_tiny_file_can_be_inspected_but_not_run(tmp_path):
    spec = DataSpec(paths=(write_csv(tmp_path / "tiny.csv", numbered("ab", 1)),))
    summary = summarise(load_dataset(spec, 0, strict=False))
    assert summary["tasks"]["tiny"]["train"] == 2
    assert "too small" in summary["notes"][0]
    with pytest.raises(InputError, match="too small"):
        load_dataset(spec, 0)


def test_listing_the_benchmarks_imports_nothing_heavy():
    code = "import sys, trainers.data.benchmarks; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "pooch", "torch"} & set(modules)
