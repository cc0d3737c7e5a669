"""What every registered method must do. Registering a method enrols it here."""

import pytest
import torch

from trainers.data.task import by_intent
from trainers.methods.base import Method
from trainers.methods.index import PRESETS
from trainers.methods.presets import resolve_settings
from trainers.methods.registry import all_methods
from trainers.store.state import State
from trainers.store.storage import Store
from trainers.stream.loop import build_method, run_stream
from trainers.stream.record import stream_folder

CASES = [(name, target) for name, kind in all_methods().items() for target in kind.targets]


class Stop(Exception):
    pass


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def learned(request, quick_spec, teach, demo):
    """A spec, its method after both tasks, and its predictions after the first."""
    name, target = request.param
    spec = quick_spec(name, target=target)
    method, (first, second) = build_method(spec), (demo[task] for task in spec.order)
    teach(method, first, final=False)
    early = None if method.learns_at_end else method.predict(texts(first), first.name)
    teach(method, second)
    return spec, method, early


def texts(task):
    return [row.text for row in task.test[::3]]


def labels(predictions):
    return [(p.task, p.intent, p.slots) for p in predictions]


def test_a_resumed_stream_learns_exactly_what_an_unbroken_one_does(learned, demo, tmp_path):
    spec, method, _ = learned
    store = Store(str(tmp_path))

    def stop_in_second_task(progress):
        if progress.done == 1 and progress.phase != "saved":
            raise Stop

    torch.manual_seed(123)  # global state must not matter
    with pytest.raises(Stop):
        run_stream(spec, demo, store, watch=stop_in_second_task)
    record = run_stream(spec, demo, store)

    resumed = State.load(stream_folder(store, spec.key), record.state_name)
    torch.testing.assert_close(resumed.tensors, method.state().tensors, rtol=0, atol=0)
    assert record.metrics("test")["score"] is not None


def test_saving_and_loading_changes_no_prediction(learned, demo, tmp_path):
    spec, method, _ = learned
    method.state().save(Store(str(tmp_path)), "state")
    loaded = build_method(spec)
    loaded.restore(State.load(Store(str(tmp_path)), "state"))
    for task in spec.order:
        assert loaded.predict(texts(demo[task]), task) == method.predict(texts(demo[task]), task)
    assert loaded.footprint() == method.footprint()


def test_batch_company_changes_no_prediction(learned, demo):
    spec, method, _ = learned
    task = spec.order[0]
    some = [*texts(demo[task])[:3], "", "a much longer utterance than the others " * 4]
    for predict in method.predict, lambda batch, _: method.serve(batch, None):
        together, alone = predict(some, task), [predict([text], task)[0] for text in some]
        assert labels(together) == labels(alone)
        confidences = [p.confidence or 0 for p in together]
        assert confidences == pytest.approx([p.confidence or 0 for p in alone], abs=1e-4)
    assert method.predict([], task) == method.serve([], None) == []


def test_serving_gives_known_labels_and_a_confidence(learned, demo):
    spec, method, _ = learned
    for prediction in method.serve(texts(demo[spec.order[0]]), None):
        rows = demo[prediction.task].train
        assert 0 <= prediction.confidence <= 1
        if spec.target != "slots":
            assert prediction.intent in {row.intent for row in rows}
        if spec.target != "intent":
            known = {slot.name for row in rows for slot in row.slots}
            assert {slot.name for slot in prediction.slots} <= known


def test_a_ranking_has_each_intent_once_and_the_best_first(learned, demo):
    spec, method, _ = learned
    if spec.target != "slots" and type(method).rank is not Method.rank:
        task = demo[spec.order[0]]
        for ranking in method.rank(texts(task)[:2], task.name, 99):
            assert sorted(each.intent for each in ranking) == list(by_intent(task.train))
            assert sorted(ranking, key=lambda each: -each.score) == ranking


def test_only_methods_that_leave_old_tasks_alone_claim_to(learned, demo):
    spec, method, early = learned
    later = method.predict(texts(demo[spec.order[0]]), spec.order[0])
    assert later == early or not method.isolated


@pytest.mark.parametrize(("name", "target"), CASES)
def test_every_preset_is_valid_and_every_setting_documented(name, target):
    kind = all_methods()[name]
    assert all(resolve_settings(kind, preset, target, {}).backbone for preset in PRESETS)
    assert all(field.description for field in kind.Settings.model_fields.values())
    assert kind.source and kind.stores and kind.__doc__


@pytest.mark.parametrize("name", all_methods())
def test_a_stream_runs_in_bfloat16(name, quick_spec, demo, tmp_path):
    spec = quick_spec(name, target=all_methods()[name].targets[-1], precision="bfloat16")
    record = run_stream(spec, demo, Store(str(tmp_path)))
    state = State.load(stream_folder(Store(str(tmp_path)), spec.key), record.state_name)
    assert 0 <= record.metrics("test")["score"] <= 100
    assert torch.bfloat16 not in {tensor.dtype for tensor in state.tensors.values()}


@pytest.mark.parametrize("name", [n for n, kind in all_methods().items() if not kind.needs_task])
def test_without_the_task_it_classifies_among_merged_labels(name, quick_spec, teach, demo):
    first, second = list(demo.values())[:2]
    shared = {row.intent: row.intent for row in second.train}
    shared[second.train[0].intent] = first.train[0].intent
    tasks = [first, second.relabelled(shared)]
    spec = quick_spec(name, tasks, protocol="class")
    method, loaded = build_method(spec), build_method(spec)
    for task in tasks:
        teach(method, task, final=task is tasks[-1])
    loaded.restore(method.state())
    some = texts(first)[:3] + texts(second)[:3]
    found = method.classify(some)
    assert set(found) <= {row.intent for task in tasks for row in task.train}
    assert found == [loaded.classify([text])[0] for text in some]
    assert method.classify([]) == []
