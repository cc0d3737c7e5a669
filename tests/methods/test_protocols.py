"""Class- and domain-incremental streams."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector

import everlearn
from trainers.data.splits import split_by_intent
from trainers.data.task import Task
from trainers.errors import InputError
from trainers.models.precision import resolve_precision
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter, average
from trainers.store.export import export_stream
from trainers.store.storage import Store
from trainers.stream.loop import build_method, run_stream
from trainers.stream.metrics import intent_scores
from trainers.stream.record import Record, Stage, stream_folder


@pytest.fixture(scope="module")
def whole(demo):
    splits = (sum((getattr(t, s) for t in demo.values()), ()) for s in ("train", "dev", "test"))
    return Task("all", *splits)


@pytest.fixture
def run(quick_spec, tmp_path):
    def run(name, tasks, **options):
        spec = quick_spec(name, tasks, **options)
        return run_stream(spec, {task.name: task for task in tasks}, Store(str(tmp_path)))

    return run


def months(task):
    """Two tasks of unequal size with the same labels."""
    splits = task.train, task.dev, task.test
    return [
        Task("may", *(rows[::3] for rows in splits)),
        Task("june", *(rows[1::3] + rows[2::3] for rows in splits)),
    ]


def test_frozen_ends_where_learning_at_once_does_and_forgets_on_the_way(run, whole):
    parts = split_by_intent(whole, 3, seed=0)
    record, once = run("frozen", parts, protocol="class"), run("frozen", [whole]).metrics("test")
    metrics, matrix = record.metrics("test"), record.matrix("test")
    assert metrics["score"] == pytest.approx(once["score"])
    assert metrics["macro_f1"] == pytest.approx(once["macro_f1"])

    drops = [max(matrix[0][0], matrix[1][0]) - matrix[2][0], matrix[1][1] - matrix[2][1]]
    assert metrics["forgetting"] == pytest.approx(sum(drops) / 2) and sum(drops) > 0

    rows = [len(part.test) for part in parts]
    steps = [np.average(row[:n], weights=rows[:n]) for n, row in enumerate(matrix, 1)]
    assert len(set(rows)) > 1 and record.summary()["step_scores"] == pytest.approx(steps)
    assert metrics["avg_score"] == pytest.approx(np.mean(steps))
    assert metrics["task_given_score"] == run("frozen", parts).metrics("test")["score"]
    assert "task_free_score" not in metrics


@pytest.mark.parametrize("name", ["frozen", "slda", "ranpac"])
def test_closed_forms_merge_shared_labels_as_if_learned_at_once(name, quick_spec, teach, whole):
    found = []
    for tasks in months(whole), [whole]:
        method = build_method(quick_spec(name, tasks, protocol="domain"))
        for task in tasks:
            teach(method, task)
        found.append(method.label_scores([row.text for row in whole.test]))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_under_domain_tasks_count_equally(run, whole):
    record = run("frozen", months(whole), protocol="domain")
    assert record.metrics("test")["score"] == pytest.approx(np.mean(record.matrix("test")[-1]))
    assert record.summary()["merged_labels"] == len({row.intent for row in whole.train})
    assert run("frozen", months(whole)).summary()["merged_labels"] == 0


@pytest.mark.parametrize("name", ["sc", "hat", "ctr"])
def test_a_method_that_needs_the_task_is_refused(name, quick_spec):
    with pytest.raises(InputError, match=f"{name} needs each utterance's task"):
        quick_spec(name, protocol="domain")


@pytest.mark.parametrize("name", ["modular", "lc"])
def test_an_exported_model_answers_as_its_stream_was_scored(name, run, whole, tmp_path):
    tasks = months(whole)
    record = run(name, tasks, protocol="domain")
    export_stream(stream_folder(Store(str(tmp_path)), record.key), tmp_path / "model")
    for task, expected in zip(tasks, record.matrix("test")[-1], strict=True):
        lines = [json.dumps({"text": row.text, "intent": row.intent}) for row in task.test]
        (file := tmp_path / f"{task.name}.jsonl").write_text("\n".join(lines))
        found = everlearn.evaluate(tmp_path / "model", file)
        assert found["score"] == pytest.approx(expected)


def test_modular_trains_against_old_rows_and_leaves_old_adapters_alone(quick_spec, teach, whole):
    first, second = split_by_intent(whole, 2, seed=0)

    def adapters(protocol):
        method = build_method(quick_spec("modular", [first, second], protocol=protocol))
        teach(method, first)
        before = parameters_to_vector(method.read.for_intents[first.name].parameters())
        teach(method, second)
        after = [
            parameters_to_vector(each.parameters()) for each in method.read.for_intents.values()
        ]
        assert torch.equal(before, after[0])
        return after

    alone, together = adapters("task"), adapters("class")
    assert torch.equal(alone[0], together[0]) and not torch.equal(alone[1], together[1])


def test_the_mean_of_adapters_adds_the_mean_of_what_they_add():
    parts, hidden = [PrefixAdapter(1, 6, (1, 6), 0, 3) for _ in range(3)], torch.randn(5, 6)
    for part in parts:
        torch.nn.init.normal_(part.adapters[0].up.weight)
    expected = torch.stack([part.adapt(0, hidden) for part in parts]).mean(0)
    torch.testing.assert_close(average([*parts, NO_MODULES]).adapt(0, hidden), expected)


def test_nothing_of_a_removed_task_stays_in_the_adapters_of_others(run, whole, tmp_path):
    first, second = split_by_intent(whole, 2, seed=0)
    for name, tasks in {"both": [first, second], "alone": [second]}.items():
        record = run("modular", tasks, protocol="class", precision=resolve_precision("auto", "cpu"))
        export_stream(stream_folder(Store(str(tmp_path)), record.key), tmp_path / name)
    everlearn.remove(tmp_path / "both", task=first.name)
    both, alone = (everlearn.load(tmp_path / name).method.state() for name in ("both", "alone"))
    torch.testing.assert_close(both.tensors, alone.tensors)


LABELS = st.sampled_from("abcd")


@given(st.lists(st.lists(st.tuples(LABELS, LABELS), min_size=1), min_size=1, max_size=4))
def test_a_pooled_score_weighs_each_task_by_its_rows(quick_spec, tasks):
    def scores(pairs):
        return intent_scores(*zip(*pairs, strict=True))

    names = [str(number) for number in range(len(tasks))]
    stages = [
        Stage(
            task=name,
            dev={n: scores(pairs) for n, pairs in zip(names[:done], tasks, strict=False)},
            pooled={"dev": scores([pair for pairs in tasks[:done] for pair in pairs])},
        )
        for done, name in enumerate(names, 1)
    ]
    spec = quick_spec("frozen", protocol="class").model_copy(update={"order": tuple(names)})
    record = Record(spec=spec, stages=stages)
    metrics, last = record.metrics("dev"), record.matrix("dev")[-1]
    assert metrics["score"] == pytest.approx(np.average(last, weights=list(map(len, tasks))))
    assert min(last) - 1e-9 <= metrics["score"] <= max(last) + 1e-9
    assert metrics["avg_score"] == pytest.approx(np.mean([s.score("dev") for s in stages]))
    unpooled = [stage.model_copy(update={"pooled": {}}) for stage in stages]
    equal = Record(spec=spec, stages=unpooled).metrics("dev")
    assert equal["score"] == pytest.approx(np.mean(last))
    assert equal["forgetting"] == metrics["forgetting"]
