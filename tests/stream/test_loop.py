import json
import random
import shutil
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import trainers
from trainers.data.task import Example, Task
from trainers.errors import DivergedError, InputError
from trainers.methods.encoder import ple
from trainers.methods.registry import find_method
from trainers.models.encoder import Encoder
from trainers.store.cache import Cache
from trainers.store.storage import Store
from trainers.stream.loop import run_stream
from trainers.stream.record import Record, state_files, stream_folder
from trainers.stream.spec import make_spec, source_digest
from trainers.training import seeded

QUICK = {"episodes": 2, "student_episodes": 2, "adapter_rank": 4}


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


@pytest.fixture
def spec(tiny, demo):
    return make_spec("ple", list(demo.values())[:3], overrides={"backbone": tiny("bert"), **QUICK})


def test_a_stream_fills_a_triangle_and_keeps_one_checkpoint(spec, demo, store):
    record = run_stream(spec, demo, store)
    for split in "dev", "test":
        filled = [[cell is not None for cell in row] for row in record.matrix(split)]
        assert filled == [[True, False, False], [True, True, False], [True, True, True]]
    kept = {name for name in stream_folder(store, spec.key).names() if not name.endswith(".lock")}
    assert kept == {
        "record.json",
        "overview.json",
        "state-3.json",
        "state-3.safetensors",
        "trained.json",
    }
    assert Record.read(stream_folder(store, spec.key)) == record
    assert json.loads(json.dumps(record.summary(), allow_nan=False))["tasks"] == list(spec.order)


def test_a_finished_stream_is_not_run_again(spec, demo, store):
    first, events = run_stream(spec, demo, store), []
    assert run_stream(spec, demo, store, watch=events.append) == first
    assert not events


def test_a_stream_that_chooses_never_reads_test_rows(tiny, demo, store):
    tasks = {name: Task(name, t.train, t.dev, (Example(None),)) for name, t in demo.items()}
    overrides = {"backbone": tiny("bert"), **QUICK}
    spec = make_spec("ple", list(tasks.values()), overrides=overrides, test=False)
    record = run_stream(spec, tasks, store)
    assert not any(stage.test for stage in record.stages)
    assert record.summary()["metrics"]["score"] is not None
    closing = record.closing
    assert closing.thresholds.keys() == tasks.keys()  # it can be exported, and that is all
    assert not (closing.variants or closing.features or closing.confusions)


def test_a_save_cut_short_resumes_from_the_task_before(spec, demo, store, tmp_path, monkeypatch):
    whole, write = run_stream(spec, demo, Store(str(tmp_path / "whole"))), Record.write

    def fail_at_the_second(record, folder):
        if len(record.stages) == 2:
            raise OSError("disk full")
        write(record, folder)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(Record, "write", fail_at_the_second)
        run_stream(spec, demo, store)
    events = []
    assert run_stream(spec, demo, store, watch=events.append).matrix("dev") == whole.matrix("dev")
    assert events[0].done == 1


@pytest.mark.parametrize(
    "name", ["record.json", "state-2.json", "state-2.safetensors", "trained.json"]
)
def test_a_checkpoint_that_is_cut_short_is_made_again(name, spec, demo, store, tmp_path):
    whole, folder = Store(str(tmp_path / "whole")), stream_folder(store, spec.key)
    run_stream(spec, demo, whole)

    def stop_after_two(progress):
        if progress.done == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_stream(spec, demo, store, watch=stop_after_two)
    folder.write(name, folder.read(name)[:20])
    run_stream(spec, demo, store)
    weights = "state-3.safetensors"
    assert folder.read(weights) == stream_folder(whole, spec.key).read(weights)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:-999] + bytes(999)],
    ids=["empty", "cut", "zeros"],
)
def test_a_damaged_cache_file_is_computed_again(damage, store):
    values = torch.arange(1000.0)
    Cache(store).get("kind", "key", lambda: {"values": values})
    [name] = [name for name in store.names() if name.endswith(".safetensors")]
    store.write(name, damage(store.read(name)))
    assert Cache(store).get("kind", "key", lambda: {"values": values})["values"].equal(values)
    assert list(Cache(store).get("kind", "key", dict)) == ["values"]  # and it is stored again


def test_training_seconds_count_shared_teachers_and_no_waits(tiny, demo, store, monkeypatch):
    """On a clock that only teachers, locks and the watcher move."""
    now, train_alone, lock = [0.0], ple.train_alone, Store.lock

    def spend(seconds):
        now[0] += seconds

    @contextmanager
    def slow_lock(*arguments):
        spend(1000)
        with lock(*arguments):
            yield

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Store, "lock", slow_lock)
    monkeypatch.setattr(ple, "train_alone", lambda *given: spend(5) or train_alone(*given))
    tasks, overrides = list(demo.values())[:2], {"backbone": tiny("bert"), **QUICK}
    specs = [make_spec("ple", order, overrides=overrides) for order in (tasks, tasks[::-1])]
    first, second = (run_stream(spec, demo, store, watch=lambda _: spend(100)) for spec in specs)
    for record in first, second:
        metrics = record.metrics("dev")
        assert (metrics["training_seconds"], metrics["scoring_seconds"]) == (10, 0)
    assert [stage.reused_seconds for stage in first.stages + second.stages] == [0, 0, 5, 5]


def test_shared_work_inside_shared_work_counts_once(store, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def get(cache, name, seconds, *inner):
        def compute():
            now[0] += seconds
            return get(cache, *inner) if inner else {}

        return cache.get(name, "key", compute)

    for _ in range(2):  # the first stream computes both, and the second reuses them
        cache = Cache(store)
        get(cache, "teacher", 5, "tokens", 2)
        assert cache.stopwatch.seconds == 7
        get(cache, "tokens", 2)
        assert cache.stopwatch.seconds == 7


def test_without_locks_a_slower_twin_undoes_nothing(spec, demo, store, monkeypatch):
    monkeypatch.setattr(Store, "lock", lambda *_: nullcontext())  # as on S3
    folder, faster = stream_folder(store, spec.key), []

    def overtake(progress):
        faster[:] = faster or [run_stream(spec, demo, store)]
        assert Record.read(folder).finished

    assert [run_stream(spec, demo, store, watch=overtake)] == faster
    assert folder.exists("state-3.safetensors")


def test_divergence_is_an_error_and_saves_nothing(spec, demo, store):
    settings = {**spec.settings, "temperature": 1e-45}
    diverging = spec.parse({**spec.model_dump(), "settings": settings})
    with pytest.raises(DivergedError):
        run_stream(diverging, demo, store)
    assert Record.read(stream_folder(store, diverging.key)) is None


def test_the_key_follows_settings_data_order_and_seed(spec, tiny, demo):
    first, second, third = tasks = list(demo.values())[:3]
    overrides = {"backbone": tiny("bert"), **QUICK}
    others = [
        make_spec("ple", tasks, overrides={**overrides, "ways": 3}),
        make_spec("ple", tasks, overrides={**overrides, "backbone": tiny("mpnet")}),
        make_spec("ple", tasks, overrides=overrides, seed=1),
        make_spec("ple", [second, first, third], overrides=overrides),
        make_spec("ple", [first, second, Task(third.name, third.train[1:])], overrides=overrides),
    ]
    assert len({spec.key, *(other.key for other in others)}) == 6
    assert make_spec("PLE", tasks, overrides={**overrides, "adapter_rank": "4"}).key == spec.key


def test_other_data_than_the_specs_is_refused(spec, demo, store):
    changed = {name: Task(name, task.train[1:]) for name, task in demo.items()}
    with pytest.raises(InputError, match="not the data"):
        run_stream(spec, changed, store)


def test_a_record_from_a_later_version_is_refused(store):
    store.write_json("record.json", {"format": 99})
    with pytest.raises(InputError, match="later Everlearn"):
        Record.read(store)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"prefix_lenght": 3}, "Did you mean 'prefix_length'"),
        ({"temperature": 0}, "temperature=0.*greater than 0"),
        ({"memory": "extreme"}, "Did you mean 'extremes'"),
        ({"backbone": "all MiniLM-L6"}, "Did you mean 'sentence-transformers/all-MiniLM-L6-v2'"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        make_spec("ple", [], overrides=overrides)


def test_an_unknown_method_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'finetune'"):
        find_method("fine-tune")


def test_further_scores_can_be_of_a_sample_while_the_main_one_is_of_all(tiny, demo, store):
    def run(rows):
        settings = {"backbone": tiny("bert"), "variant_rows": rows}
        return run_stream(make_spec("frozen", list(demo.values()), overrides=settings), demo, store)

    whole, sampled = run(None), run(1)
    assert sampled.matrix("test") == whole.matrix("test")
    assert {s["score"] for s in sampled.closing.variants["task_free"].values()} <= {0, 100}
    assert any(0 < s["score"] < 100 for s in whole.closing.variants["task_free"].values())


def test_what_a_killed_save_left_behind_is_deleted(spec, demo, store):
    folder = stream_folder(store, spec.key)

    def litter(progress):
        if progress.done == 2:
            folder.write("state-3.safetensors.0a.partial", b"")

    run_stream(spec, demo, store, watch=litter)
    assert state_files(folder) == ["state-3.json", "state-3.safetensors"]


@pytest.mark.parametrize("name", ["s-ple", "sc", "s-pn"])
def test_separate_models_are_trained_and_scored_once_for_all_orders(
    name, tiny, demo, store, monkeypatch
):
    steps = {"epochs": 1, "min_steps": 2} if name == "sc" else {"episodes": 2}
    tasks, overrides = list(demo.values())[:3], {"backbone": tiny("bert"), **steps}
    first = run_stream(make_spec(name, tasks, overrides=overrides), demo, store)
    passes = []
    forward = Encoder.forward
    monkeypatch.setattr(Encoder, "forward", lambda *given: passes.append(1) or forward(*given))
    second = run_stream(make_spec(name, tasks[::-1], overrides=overrides), demo, store)
    assert not passes and second.stages[-1].test == first.stages[-1].test
    assert (second.stages[0].steps, second.stages[0].history) == (
        first.stages[2].steps,
        first.stages[2].history,
    )


def test_a_checkpoint_holds_only_the_new_model_until_the_last(tiny, demo, store, tmp_path):
    overrides = {"backbone": tiny("bert"), "episodes": 1}
    spec = make_spec("s-pn", list(demo.values()), overrides=overrides)
    folder, sizes = stream_folder(store, spec.key), []

    def watch(progress):
        if progress.phase == "saved":
            sizes.append(folder.sizes()[f"state-{progress.done}.safetensors"])
            if progress.done == 3:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stream(spec, demo, store, watch=watch)
    resumed = run_stream(spec, demo, store, watch=watch)
    assert [round(size / sizes[0]) for size in sizes] == [1, 1, 1, 4]
    assert state_files(folder) == ["state-4.json", "state-4.safetensors"]
    assert (
        resumed.state_digests == run_stream(spec, demo, Store(str(tmp_path / "calm"))).state_digests
    )


def test_a_key_covers_what_decides_the_result_and_no_more(tiny, demo, tmp_path, monkeypatch):
    source = "from trainers.methods.encoder.frozen import Frozen, register\n"
    source += "@register\nclass Own(Frozen):\n    name = 'own'\n"
    tasks, overrides = [demo["home"]], {"backbone": tiny("bert")}

    def key(file, text, **options):
        (tmp_path / file).write_text(text)
        return make_spec(f"{tmp_path / file}:own", tasks, overrides=overrides, **options).key

    usual = key("a.py", source)
    assert key("moved.py", f'"""Words."""\n{source}  # and more\n') == usual
    assert key("a.py", source + "    isolated = False\n") != usual
    assert key("a.py", source, precision="bfloat16") != usual

    copy = shutil.copytree(Path(trainers.__file__).parent, tmp_path / "trainers")
    monkeypatch.setattr(trainers, "__file__", str(copy / "__init__.py"))
    assert source_digest.__wrapped__() == source_digest()
    with (copy / "methods/encoder/ple.py").open("a") as file:
        file.write("MEMORY_SHOTS = 3\n")
    edited = source_digest.__wrapped__()
    monkeypatch.setattr("trainers.stream.spec.version", lambda name: "0.1")
    assert len({source_digest(), edited, source_digest.__wrapped__()}) == 3


def test_global_random_state_does_not_carry_into_a_stream():
    def draw():
        with seeded(0, "task", "use"):
            return random.random(), np.random.rand(), float(torch.rand(()))

    first = draw()
    random.random(), np.random.rand(), torch.rand(())
    state = random.getstate()
    assert draw() == first and random.getstate() == state
