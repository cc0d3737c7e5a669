"""PLE against values worked out apart from it. Equation numbers are the paper's."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.utils import parameters_to_vector

from trainers.data.task import Example, Task, by_intent
from trainers.errors import InputError
from trainers.methods.encoder import ple
from trainers.methods.encoder.ple_settings import PLESettings
from trainers.methods.encoder.prototypes import similarity_loss
from trainers.methods.encoder.whitening import Whitening
from trainers.methods.index import PRESETS
from trainers.methods.presets import preset_values
from trainers.store.cache import Cache
from trainers.store.storage import Store
from trainers.stream.loop import build_method

GRADIENTS = arrays(float, (2, 4), elements=st.integers(-9, 9))


@pytest.fixture(scope="module")
def tasks(demo):
    return list(demo.values())[:3]


@pytest.fixture(scope="module")
def full(trained):
    return trained("ple-original")


def texts(rows):
    return [row.text for row in rows]


def cosine(first, second):
    return first @ second / (np.linalg.norm(first) * np.linalg.norm(second))


def equation_3(features, labels, temperature):
    """One query at a time, left out of its own prototype."""
    losses, rows = [], range(len(labels))
    for query in rows:
        if labels.count(labels[query]) > 1:
            odds = {}
            for label in set(labels):
                support = [features[n] for n in rows if labels[n] == label and n != query]
                odds[label] = np.exp(cosine(features[query], np.mean(support, 0)) / temperature)
            losses.append(-np.log(odds[labels[query]] / sum(odds.values())))
    return np.mean(losses) if losses else 0


def loss_on(method, rows, temperature):
    features = method.encoder.embed(texts(rows), method.student).double().numpy()
    return equation_3(features, [row.intent for row in rows], temperature)


def logged(lesson, name):
    return [value for _, value in lesson.history()[name]]


def student(method):
    return parameters_to_vector(method.student.parameters()).detach()


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.floats(0.05, 1), st.integers(0, 99))
def test_equation_3_leaves_each_query_out_of_its_prototype(shots, temperature, seed):
    labels = np.repeat(range(len(shots)), shots).tolist()
    values = np.random.default_rng(seed).normal(size=(len(labels), 6))
    features, members = torch.tensor(values, requires_grad=True), np.eye(len(shots))[labels]
    loss = similarity_loss(features, torch.tensor(members), temperature)
    assert loss.item() == pytest.approx(equation_3(values, labels, temperature), abs=1e-9)
    assert torch.autograd.grad(loss, features)[0].isfinite().all()


def test_equation_4_is_an_unsquared_norm_with_no_gradient_at_zero():
    features = torch.tensor([[2.0, 0.0], [0.0, 2.0]], requires_grad=True)
    loss = ple.distillation_loss(features, torch.tensor([[0.0, 5.0], [0.0, 4.0]]))
    loss.backward()
    assert loss.item() == pytest.approx((2**0.5 + 0) / 2)  # between unit-length features
    torch.testing.assert_close(features.grad, torch.tensor([[0, -(2**-0.5) / 2], [0, 0]]) / 2)


def test_a_step_distils_each_row_from_its_teacher_and_replays_the_memory(quick_spec, teach, tasks):
    whole = {"ways": 99, "episode_shots": 99, "learning_rate": 0.002}
    method = build_method(quick_spec("ple-original", replay_ways=99, **whole))
    alone = build_method(quick_spec("s-ple", **whole))
    teach(method, tasks[0])
    replay = loss_on(method, method.memory[tasks[0].name], method.settings.replay_temperature)
    new = tasks[1]
    before = method.embed(texts(new.train), new.name).numpy()
    lesson = teach(method, new)
    teach(alone, new)  # a teacher is a PLE trained on the task alone
    teacher = alone.embed(texts(new.train), new.name).numpy()
    before, teacher = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (before, teacher))
    distance = np.linalg.norm(before - teacher, axis=1).mean()
    assert logged(lesson, "new_task_loss")[0] == pytest.approx(distance, rel=1e-4)
    assert logged(lesson, "memory_loss")[0] == pytest.approx(replay, rel=1e-4)


@given(GRADIENTS)
def test_no_weight_gives_a_shorter_gradient_than_the_pareto_weight(gradients):
    def length(weight):
        return np.linalg.norm(weight * gradients[0] + (1 - weight) * gradients[1])

    weight = ple.pareto_weight(*torch.tensor(gradients)).item()
    assert 0 <= weight <= 1
    assert length(weight) <= min(map(length, np.linspace(0, 1, 201))) + 1e-9


@pytest.mark.parametrize(
    ("weighting", "slopes", "weight"),
    [
        ("raw", [[1, 0], [0, 2]], 4 / 5),
        ("normalised", [[1, 0], [0, 2]], 9 / 10),  # compares (1/3, 0) with (0, 1)
        ("fixed", [[2, 0], [0, 1]], 0.9),
        ("raw", [[1, 0], [0, 0]], 1),
        ("normalised", [[0, 0], [0, 2]], 0),
    ],
)
def test_equation_6_weights_the_raw_gradients(weighting, slopes, weight):
    point, slopes = torch.nn.Parameter(torch.zeros(2)), torch.tensor(slopes).float()
    found = ple.balance(3 + slopes[0] @ point, 1 + slopes[1] @ point, [point], weighting)
    assert found.item() == pytest.approx(weight)
    torch.testing.assert_close(point.grad, weight * slopes[0] + (1 - weight) * slopes[1])


def test_the_weights_vary_from_step_to_step_and_sum_to_one(full):
    _, (first, second) = full
    new, old = (np.array(logged(second, name)) for name in ("new_task_weight", "memory_weight"))
    assert len(set(new)) == len(new) == 3
    assert new + old == pytest.approx(1)
    assert "memory_loss" not in first.history()


def test_the_backbone_never_changes_and_every_light_part_does(full, quick_spec):
    method, _ = full
    stock = method.context.backbone.load_model("AutoModel", add_pooling_layer=False)
    torch.testing.assert_close(
        method.encoder.model.state_dict(), stock.state_dict(), rtol=0, atol=0
    )
    start = build_method(quick_spec("ple-original")).student
    assert not any(map(torch.equal, start.parameters(), method.student.parameters()))


def test_the_memory_is_each_intents_nearest_and_farthest_row(full, tasks):
    (method, _), task, expected = full, tasks[1], []
    for rows in by_intent(task.train).values():
        features = method.embed(texts(rows), task.name).double().numpy()
        closeness = [cosine(feature, features.mean(0)) for feature in features]
        expected += [rows[np.argmax(closeness)], rows[np.argmin(closeness)]]
    assert list(method.memory[task.name]) == expected


@pytest.mark.parametrize("name", ["ple-original", "ple"])
@pytest.mark.parametrize("source", ["shots", "memory"])
def test_equation_7_uses_prototypes_from_the_current_model(name, source, trained, tasks):
    (method, _), old = trained(name, prototypes=source), tasks[0]
    kept = [task.train if source == "shots" else method.memory[task.name] for task in tasks[:2]]
    means = {
        intent: method.embed(texts(rows), old.name).mean(0).numpy()
        for intent, rows in by_intent(kept[0]).items()
    }
    found = method.predict(texts(old.test), old.name)
    for feature, prediction in zip(method.embed(texts(old.test), old.name), found, strict=True):
        best, intent = max((cosine(feature.numpy(), mean), label) for label, mean in means.items())
        assert (prediction.intent, prediction.confidence) == (intent, pytest.approx(best, abs=1e-5))
    assert method.footprint().stored_examples == sum(map(len, kept))


def test_without_prefix_only_adapters_are_trained(full, trained):
    method, _ = trained("ple-original", prefix_length=0)
    assert all("adapters" in key for key in method.state().tensors if key.startswith("parts"))
    saved = full[0].footprint().trainable_parameters - method.footprint().trainable_parameters
    assert saved == 2 * (2 * 2 * 10 * 32)  # teacher and student: layers, key and value, l, d


def test_without_memory_nothing_is_replayed(full, trained):
    method, (_, second) = trained("ple-original", memory="none")
    assert not method.memory
    assert set(second.history()) == {"teacher_loss", "new_task_loss"}
    assert not torch.equal(student(method), student(full[0]))


def test_without_tkt_the_student_learns_from_equation_3(quick_spec, teach, tasks):
    method = build_method(quick_spec("ple-original", teacher=False, ways=99, episode_shots=99))
    teach(method, tasks[0])
    expected = loss_on(method, tasks[1].train, method.settings.temperature)
    lesson = teach(method, tasks[1])
    assert logged(lesson, "new_task_loss")[0] == pytest.approx(expected, rel=1e-4)
    assert "teacher_loss" not in lesson.history() and "memory_loss" in lesson.history()


def test_without_psr_the_memory_is_as_large_but_random(full, trained, tasks):
    name = tasks[0].name
    drawn, chosen = trained("ple-original", memory="random")[0].memory[name], full[0].memory[name]
    assert [row.intent for row in drawn] == [row.intent for row in chosen]
    assert set(chosen) != set(drawn) <= set(tasks[0].train)


def test_without_dwr_the_weights_are_the_papers_constants(trained):
    _, (_, second) = trained("ple-original", weighting="fixed")
    assert logged(second, "new_task_weight") == pytest.approx([0.9] * 3)
    assert logged(second, "memory_weight") == pytest.approx([0.1] * 3)


def test_orders_share_teachers_and_learn_just_what_they_would_alone(
    quick_spec, teach, tasks, tmp_path
):
    def learn(order, cache=None, **settings):
        """The final student, and how many teachers were trained for it."""
        method = build_method(
            quick_spec("ple-original", order, dropout=0.1, **settings), cache=cache
        )
        teachers = sum("teacher_loss" in teach(method, task).history() for task in order)
        return student(method), teachers

    cache = Cache(Store(str(tmp_path)))
    assert learn(tasks, cache)[1] == 3
    (shared, none), (alone, all_three) = learn(tasks[::-1], cache), learn(tasks[::-1])
    assert (none, all_three) == (0, 3)
    assert torch.equal(shared, alone)
    assert learn(tasks[:1], cache, student_episodes=2)[1] == 0
    assert learn(tasks[:1], cache, temperature=0.2)[1] == 1
    assert learn(tasks[:1], cache, seed=1)[1] == 1


def test_an_intent_with_one_example_is_kept_once_and_recognised(quick_spec, teach, tasks):
    lone = Example("sing me a lullaby", "lullaby")
    method = build_method(quick_spec("ple-original", ways=99, replay_ways=99))
    teach(method, Task("first", (*tasks[0].train, lone)))
    assert np.isfinite(logged(teach(method, tasks[1]), "memory_loss")).all()
    assert method.memory["first"].count(lone) == 1
    assert method.predict([lone.text], "first")[0].intent == "lullaby"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prefix_length": 0, "adapter_rank": 0}, "cannot both be 0"),
        ({"memory": "none", "prototypes": "memory"}, "needs a memory"),
        ({"teacher": False, "similarity_weight": 2}, "needs teacher=true"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, cause, quick_spec):
    with pytest.raises(InputError, match=cause):
        quick_spec("ple-original", **settings)


def test_distilling_the_memory_holds_its_features_in_place(trained, teach, demo):
    def drift(weight):
        options = {"memory_distillation": weight, "weighting": "fixed", "student_episodes": 30}
        method, _ = trained("ple-original", 1, learning_rate=0.01, **options)
        texts = [row.text for row in method.memory["travel"]]
        before = method.encode(texts, "travel")
        teach(method, demo["home"])
        return ple.distillation_loss(method.encode(texts, "travel"), before)

    assert drift(30) < drift(0) / 2


def test_the_presets_of_the_paper_do_not_depart_from_it():
    fields = PLESettings.model_fields
    departures = {name for name, field in fields.items() if "Departure" in field.description}
    for method, preset in (ple.PLE, "paper"), *((ple.OriginalPLE, name) for name in PRESETS):
        values = preset_values(method, preset, "intent")
        assert departures and all(values[name] == fields[name].default for name in departures)
        assert values["memory"] == "extremes"


@pytest.mark.parametrize(("prototypes", "all_rows"), [("shots", True), ("memory", False)])
def test_the_small_preset_replays_every_row_that_it_keeps(trained, tasks, prototypes, all_rows):
    method, _ = trained("ple", prototypes=prototypes)
    task = tasks[0]
    assert method.memory == method.support
    assert len(method.memory[task.name]) == (
        len(task.train) if all_rows else 2 * len(by_intent(task.train))
    )


def test_the_student_may_add_equation_3_to_equation_4(quick_spec, teach, tasks):
    def first_loss(**settings):
        method = build_method(quick_spec("ple-original", ways=99, episode_shots=99, **settings))
        return logged(teach(method, tasks[0]), "new_task_loss")[0]

    expected = 0.5 * first_loss() + 2 * first_loss(teacher=False)
    assert first_loss(distillation_weight=0.5, similarity_weight=2) == pytest.approx(expected)


def test_replay_by_size_follows_the_root_of_a_tasks_intents(quick_spec):
    def rows(intents):
        return tuple(Example(f"{word} {n}", str(n)) for n in range(intents) for word in "ab")

    method = build_method(quick_spec("ple-original", replay_by="size", replay_ways=99))
    method.memory, sizes = {"small": rows(4), "large": rows(36)}, []
    method.encoder.register_forward_hook(lambda _, inputs, features: sizes.append(len(features)))
    loss = method.memory_loss(np.random.default_rng(0))
    with torch.no_grad():
        for _ in range(200):
            loss()
    assert sizes.count(72) / 200 == pytest.approx(6 / (6 + 2), abs=0.08)


def test_steps_scale_with_the_root_of_a_tasks_rows(trained, demo):
    _, [lesson] = trained("ple-original", 1, student_episodes=20, scale_episodes=True)
    assert len(lesson.logged["new_task_loss"]) == math.ceil(20 * (len(lesson.train) / 225) ** 0.5)


@given(st.floats(0.01, 0.99), st.integers(0, 99))
def test_whitening_inverts_the_shrunk_covariance_within_intents(shrinkage, seed):
    rows = tuple(Example(str(n), "ab"[n % 2]) for n in range(8))
    values = np.random.default_rng(seed).normal(size=(2, 8, 3)).astype("float32")
    whitening = Whitening(shrinkage)
    whitening.fit(dict(zip("xy", torch.tensor(values), strict=True)), {"x": rows, "y": rows})
    covariance = sum(np.cov(task[intent::2].T) for task in values for intent in (0, 1))
    shrunk = (1 - shrinkage) * 3 * covariance / covariance.trace() + shrinkage * np.eye(3)
    matrix = whitening.matrix.numpy()
    assert matrix.T @ shrunk @ matrix == pytest.approx(np.eye(3), abs=1e-4)


def test_whitening_changes_no_cosine_if_each_intent_has_one_row():
    whitening, features = Whitening(0.25), torch.arange(6.0).view(2, 3)
    whitening.fit({"x": features}, {"x": (Example("1", "a"), Example("2", "b"))})
    torch.testing.assert_close(whitening(features), 2 * features)
