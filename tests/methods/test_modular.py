import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize, one_hot

from trainers.answering import heads
from trainers.data.task import Example, Task
from trainers.methods.encoder import augmented_episodes
from trainers.methods.encoder.modular import adapting, kernel
from trainers.methods.encoder.modular import method as modular
from trainers.methods.encoder.modular.kernel import KernelFit, balanced
from trainers.methods.encoder.modular.label_names import name_examples
from trainers.methods.encoder.noise import drop_tokens, swap_tokens
from trainers.store.storage import Store
from trainers.stream.loop import build_method, run_stream


def clusters(rows, classes=4):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(rows) % classes
    centres, noise = (torch.randn(n, 16, generator=generator) for n in (classes, rows))
    return normalize(centres[labels] + 0.5 * noise), labels


def test_the_head_is_kernel_ridge_regression():
    features, labels = clusters(40)
    gram = torch.exp(2 * (features @ features.T - 1))
    weights = torch.linalg.solve(gram[:30, :30] + 0.1 * torch.eye(30), one_hot(labels[:30]).float())
    head = KernelFit(features[:30], labels[:30], 2, 0.1).head()
    np.testing.assert_allclose(head(features[30:].numpy()), gram[30:, :30] @ weights, atol=5e-3)


def test_a_left_out_confidence_is_that_of_a_fit_without_the_rows_group():
    features, labels = clusters(30)
    features[1], labels[1] = normalize(features[0] + 0.01, dim=0), labels[0]
    fits = (KernelFit(features[n:], labels[n:], 2, 0.1) for n in (1, 2))
    without = np.concatenate([fit.head().confidence(features[:1].numpy()) for fit in fits])
    found = KernelFit(features, labels, 2, 0.1).left_out([[0], [0, 1]])
    torch.testing.assert_close(found, without, atol=1e-2, rtol=0)
    assert found[1] < found[0] - 0.05


def test_rows_beyond_the_anchors_still_count(monkeypatch):
    monkeypatch.setattr(kernel, "MAX_ANCHORS", 8)
    monkeypatch.setattr(kernel, "CHUNK_ROWS", 50)
    features, labels = clusters(200)
    whole, few = (KernelFit(features[:n], labels[:n], 2, 0.1).head() for n in (200, 8))
    assert np.array_equal(whole.anchors, few.anchors)
    errors = [np.square(head(features.numpy()) - np.eye(4)[labels]).mean() for head in (whole, few)]
    assert errors[0] < 0.8 * errors[1]


def test_identical_rows_can_be_solved_for():
    features = normalize(torch.ones(500, 64))
    scores = KernelFit(features, torch.arange(500) % 2, 2, 0.03).head()(features[:1].numpy())
    assert scores.tolist()[0] == pytest.approx([0.5, 0.5], abs=0.01)


@given(st.lists(st.integers(0, 5), min_size=1), st.integers(6, 20))
def test_anchors_cover_every_class(labels, count):
    chosen = balanced(torch.tensor(labels), count).tolist()
    assert len(set(chosen)) == min(count, len(labels))
    assert {labels[index] for index in chosen} == set(labels)


@given(st.integers(2, 30), st.floats(0, 0.99))
def test_token_dropout_keeps_the_ends_and_the_order(length, share):
    kept = drop_tokens(list(range(length)), share, np.random.default_rng(0))
    assert (kept[0], kept[-1]) == (0, length - 1)
    assert list(kept) == sorted(set(kept)) and len(kept) >= min(length, 4)


@given(st.integers(2, 30), st.floats(0, 0.99))
def test_token_noise_keeps_the_ends_and_the_length(length, share):
    noisy = swap_tokens(list(range(length)), share, [-1], np.random.default_rng(0))
    assert (noisy[0], noisy[-1], len(noisy)) == (0, length - 1, length)
    assert all(token in (place, -1) for place, token in enumerate(noisy))


@pytest.mark.parametrize(("intents", "temperature", "noisy"), [(4, 0.2, True), (64, 0.1, False)])
def test_few_intents_get_a_softer_loss_and_noise(
    quick_spec, teach, monkeypatch, intents, temperature, noisy
):
    used, swapped, loss = set(), [], adapting.similarity_loss
    monkeypatch.setattr(adapting, "similarity_loss", lambda *a: used.add(a[2]) or loss(*a))
    monkeypatch.setattr(
        augmented_episodes, "swap_tokens", lambda row, *_: swapped.append(row) or row
    )
    rows = tuple(Example(f"{word} {n}", str(n)) for n in range(intents) for word in ("a", "b"))
    teach(build_method(quick_spec("modular", effort=0.1)), Task("task", rows))
    assert (used, bool(swapped)) == ({temperature}, noisy)


def test_only_names_that_say_something_become_examples():
    names = ["alarm/SetAlarm", "GET_EVENT", "openURLNow", "007", "LABEL_1", "LABEL_2", "退款"]
    texts = {row.text for row in name_examples(names)}
    assert texts == {"alarm set alarm", "get event", "open url now", "退款"}


@pytest.fixture(scope="module")
def orders(quick_spec, demo, tmp_path_factory):
    """The records of two orders, and the tasks that an adapter was trained for."""
    store, tasks = Store(str(tmp_path_factory.mktemp("orders"))), list(demo.values())[:3]
    trained, train = [], modular.train_adapter
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modular, "train_adapter", lambda *a: trained.append(a[5].name) or train(*a))
        specs = [quick_spec("modular", order, effort=1) for order in (tasks, tasks[::-1])]
        return [run_stream(spec, demo, store) for spec in specs], trained


def test_another_order_trains_nothing_and_records_the_same(orders):
    (first, second), trained = orders
    assert trained == list(first.spec.order)
    assert first.closing == second.closing
    assert first.stages[0].steps == second.stages[-1].steps > 0
    assert first.stages[0].history == second.stages[-1].history
    assert first.metrics("test")["forgetting"] == 0


def test_the_order_of_tasks_and_of_rows_changes_no_weight(quick_spec, teach, demo):
    tasks = list(demo.values())[:2]
    backwards = [Task(task.name, task.train[::-1]) for task in tasks[::-1]]
    states = []
    for order in tasks, backwards:
        method = build_method(quick_spec("modular", effort=1))
        for task in order:
            teach(method, task)
        states.append(method.state().tensors)
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_an_utterance_takes_two_passes_and_finds_its_task(trained, demo):
    method, lessons = trained("modular", 4, effort=1)
    assert lessons[0].history()["loss"]
    passes = []
    method.encoder.register_forward_hook(lambda *_: passes.append(1))
    for name, task in demo.items():
        [found] = method.serve([task.train[0].text + " "], None)
        assert (found.task, found.intent) == (name, task.train[0].intent)
    assert len(passes) == 2 * len(demo)


def test_a_task_of_one_row_is_learned(quick_spec, teach):
    method = build_method(quick_spec("modular"))
    teach(method, Task("one", (Example("hello there", "007"),)))
    assert method.serve(["hello there"], None)[0].intent == "007"
    assert method.held_out_confidences("one") == [("007", pytest.approx(0, abs=0.05))]


def test_beyond_a_few_tasks_the_router_needs_no_fit_and_agrees_with_one(trained, demo, monkeypatch):
    texts = [row.text for task in demo.values() for row in task.dev]
    fitted, _ = trained("modular", 4, effort=0)
    monkeypatch.setattr(modular, "FITTED_TASKS", 3)
    monkeypatch.setattr(heads, "LOCAL_ANCHORS", 1000)
    local, _ = trained("modular", 4, effort=0)
    assert not any(name.startswith("router") for name in local.state().tensors)
    scores = (
        [[each.score for each in row] for row in m.rank(texts, None, 16)] for m in (local, fitted)
    )
    np.testing.assert_allclose(*scores, atol=0.02)


def test_a_local_head_on_few_anchors_still_tells_clusters_apart(monkeypatch):
    monkeypatch.setattr(heads, "LOCAL_ANCHORS", 10)
    features, labels = (each.numpy() for each in clusters(200))
    head = heads.LocalKernelHead(features[:150], labels[:150], 2, 0.1)
    assert (head(features[150:]).argmax(1) == labels[150:]).mean() > 0.9
