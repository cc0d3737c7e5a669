"""The defining behaviour of each of the DCL paper's baselines."""

import copy
import functools
from collections import Counter

import pytest
import torch
from torch.nn.functional import cross_entropy

from trainers.data.task import Example, Task
from trainers.errors import InputError
from trainers.methods.generative import hat
from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.hat import soft_masks
from trainers.methods.generative.lamol import LamolT
from trainers.methods.lesson import Lesson
from trainers.methods.presets import resolve_settings
from trainers.methods.registry import find_method
from trainers.stream.loop import build_method
from trainers.training import seeded, trainable

# Enough for a tiny random model to memorise a demo task's training rows.
THOROUGH = {"min_steps": 150, "learning_rate": 0.01, "train_embeddings": True, "batch_size": 12}
BRISK = {"epochs": 3, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def tasks(demo):
    return list(demo.values())


def stock_logits(model, row):
    """By transformers' own forward pass, the logits for each token of a row but the first."""
    tokens = torch.tensor([*row.prefix, *row.utterance, *row.postfix, *row.answer])
    return model(tokens[None, :-1]).logits[0], tokens[1:]


def flat_gradient(method, value):
    return torch.cat([g.flatten() for g in torch.autograd.grad(value, trainable(method.parts))])


def outputs(method, task):
    """Numbers that change with any change to how the model reads a task."""
    return method.inverse_perplexity([row.text for row in task.dev[:6]], task.name)


def accuracy(method, task):
    found = method.predict([row.text for row in task.train], task.name)
    return sum(p.intent == r.intent for p, r in zip(found, task.train, strict=True)) / len(found)


# EWC and MAS


def fisher(method, row):
    logits, targets = stock_logits(method.decoder.model, row)
    answer = -len(row.answer)
    surprise = cross_entropy(logits[answer:], targets[answer:], reduction="sum")
    return flat_gradient(method, surprise) ** 2


def sensitivity(method, row):
    tokens = torch.tensor([*row.prefix, *row.utterance, *row.postfix])  # no label
    logits = method.decoder.model(tokens[None]).logits[0, len(row.prefix) :]
    return flat_gradient(method, logits.square().mean()).abs()


@pytest.mark.parametrize(("name", "importance"), [("ewc", fisher), ("mas", sensitivity)])
def test_the_penalty_is_the_papers(quick_spec, teach, tasks, name, importance):
    """EWC has a term for each old task, at its own weights. MAS anchors all at the latest."""
    method, terms = build_method(quick_spec(name, penalty=900, dropout=0.2, **BRISK)), []
    for task in tasks[:2]:
        teach(method, Task(task.name, task.train[::5]))
        rows = method.prompt(task.name).rows(task.train[::5])
        terms.append((sum(importance(method, row) for row in rows) / len(rows), method.weights()))
    assert method.decoder.dropout == 0.2
    with torch.no_grad():
        for weight in trainable(method.parts):
            weight += 0.05 * torch.randn_like(weight)

    now, (first, early), (second, late) = method.weights(), *terms
    if name == "ewc":
        expected = (
            900 / 2 * (first * (now - early.detach()) ** 2 + second * (now - late.detach()) ** 2)
        )
    else:
        expected = 900 * (first + second) * (now - late.detach()) ** 2
    gradients = []
    for losses in type(method).losses, GenerativeMethod.losses:
        torch.manual_seed(0)
        loss = losses(method, method.collate(rows, 0), "any")["loss"]
        gradients.append(flat_gradient(method, loss))
    wanted = flat_gradient(method, expected.sum())
    assert (gradients[0] - gradients[1] - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize("name", ["ewc", "mas"])
def test_the_penalty_holds_important_weights(quick_spec, teach, tasks, name):
    def drift(penalty):
        settings = {"penalty": penalty, "importance_rows": 4, "epochs": 10, "learning_rate": 0.01}
        method = build_method(quick_spec(name, **settings))
        teach(method, tasks[0])
        stiffness, before = method.importances, method.weights()
        teach(method, tasks[1])
        trained, stored, _ = method.footprint()
        assert stored == sum(p.numel() for p in method.parts.parameters()) + 2 * trained
        return (stiffness * (method.weights() - before) ** 2).sum()

    assert drift(1e6) < drift(0) / 10


# AdapterCL, HAT and CTR


@pytest.mark.parametrize("name", ["adaptercl", "hat"])
def test_a_new_task_is_learned_and_old_ones_do_not_change_at_all(quick_spec, teach, tasks, name):
    method = build_method(quick_spec(name, adapter_rank=32, **BRISK))
    teach(method, tasks[0])
    first = outputs(method, tasks[0])
    losses = teach(method, tasks[1]).history()["loss"]
    assert losses[-1][1] < losses[0][1]
    assert outputs(method, tasks[0]) == first

    second = outputs(method, tasks[1])
    teach(method, tasks[0])  # more of an old task
    assert outputs(method, tasks[0]) != first
    assert outputs(method, tasks[1]) == second


def test_adaptercl_stores_adapters_for_each_task_and_trains_one_set(trained):
    one, three = (trained("adaptercl", count)[0].footprint() for count in (1, 3))
    assert one.trainable_parameters == three.trainable_parameters == 2 * (2 * 32 * 8)
    assert three.stored_parameters == one.stored_parameters + 2 * one.trainable_parameters


def test_adaptercl_gives_a_text_to_the_adapters_that_it_perplexes_least(trained, tasks):
    method, _ = trained("adaptercl", **BRISK)
    texts, names = [row.text for task in tasks[:2] for row in task.train], method.learned
    fits = torch.tensor([method.inverse_perplexity(texts, name) for name in names])
    chosen = [prediction.task for prediction in method.serve(texts, None)]
    assert chosen == [names[best] for best in fits.argmax(0)]
    assert set(chosen) == set(names)


@pytest.mark.parametrize("name", ["hat", "ctr"])
def test_weights_under_an_old_tasks_masks_stay_and_others_move(quick_spec, teach, tasks, name):
    method = build_method(quick_spec(name, adapter_rank=32, **BRISK))
    teach(method, tasks[0])
    before, masks = copy.deepcopy(method.adapters), method.masks(tasks[0].name).bool()
    teach(method, tasks[1])
    assert torch.equal(method.masks(tasks[0].name).bool(), masks)
    for old, new, mask in zip(before, method.adapters, masks, strict=True):
        inner, outer = mask.split([32, 32])
        down, up = old.down.weight != new.down.weight, old.up.weight != new.up.weight
        assert not down[inner].any() and not up[outer][:, inner].any()
        assert down[~inner].any() and up[~outer][:, inner].any() and up[outer][:, ~inner].any()


def test_hats_masks_sharpen_over_each_epoch(quick_spec, teach, tasks, monkeypatch):
    used = []
    monkeypatch.setattr(hat, "soft_masks", lambda e, s: used.append(s) or soft_masks(e, s))
    teach(build_method(quick_spec("hat", epochs=2, batch_size=8, max_sharpness=100)), tasks[0])
    assert used == pytest.approx([0.01, 50.005, 100] * 2)


@pytest.mark.parametrize("sharpness", [0.0025, 1.0, 9.0])
def test_hats_embedding_gradient_is_compensated(sharpness):
    embedding = torch.linspace(-2, 2, 9, dtype=torch.float64, requires_grad=True)
    found, plain = soft_masks(embedding, sharpness), (sharpness * embedding).sigmoid()
    ours, raw = (torch.autograd.grad(masks.sum(), embedding)[0] for masks in (found, plain))
    compensation = ((sharpness * embedding).cosh() + 1) / (sharpness * (embedding.cosh() + 1))
    torch.testing.assert_close((found, ours), (plain, raw * compensation))


def test_hats_sparsity_penalty_leaves_units_free(trained):
    lax, strict = (
        trained("hat", 1, sparsity=c, mask_learning_rate=0.5, **BRISK)[1][0].notes["taken_units"]
        for c in (0, 1000)
    )
    assert strict < lax / 2


@pytest.mark.parametrize("connected", [True, False])
def test_ctr_transfers_and_trains_only_the_capsules_that_it_connects(trained, connected):
    sharing, hidden = trained("ctr", 3)[0].sharing[0], torch.randn(40, 32)
    opening = torch.ones(2, 1, 1, 1)
    opening[0] = connected
    sharing.gates = lambda similarity: opening
    sharing(hidden, 1).square().sum().backward()
    earlier, own, later = (capsule.vote.weight.grad for capsule in sharing.capsules)
    assert bool(earlier.any()) == connected
    assert own.any() and later is None


def test_ctr_trains_its_router_and_earlier_capsules(quick_spec, teach, tasks):
    method = build_method(quick_spec("ctr", **BRISK))
    teach(method, tasks[0])
    before = copy.deepcopy(method.sharing)
    teach(method, tasks[1])
    for name, old in before.named_parameters():
        moved = not torch.equal(old, method.sharing.get_parameter(name))
        assert moved == ("widenings" not in name), name


def test_ctr_transfers_nothing_from_capsules_with_no_similarity(trained):
    sharing, hidden = trained("ctr", 2)[0].sharing[0], torch.randn(40, 32)
    sharing.gates = torch.ones_like
    assert sharing(hidden, 1).any()
    torch.nn.init.constant_(sharing.key.bias, -1000)
    assert not sharing(hidden, 1).any()


def test_ctrs_router_makes_hard_choices_that_it_can_learn(trained):
    sharing, similarity = trained("ctr", 1)[0].sharing[0], 3 * torch.randn(200, 16)
    drawn = sharing.gates(similarity)
    assert torch.autograd.grad(drawn.sum(), sharing.gate.weight)[0].any()
    assert not torch.equal(drawn, sharing.gates(similarity))
    with torch.no_grad():
        chosen = sharing.gates(similarity)
        assert torch.equal(chosen[:, 0], 1.0 - sharing.gate(similarity).argmax(1))
    for gates in drawn, chosen:
        assert set(gates.flatten().round(decimals=5).tolist()) == {0, 1}


def test_ctrs_routing_decides_whether_an_old_capsule_reaches_a_new_tasks_output(trained, tasks):
    method, _ = trained("ctr", **BRISK)

    @torch.no_grad()
    def old_capsules_matter(bias):
        for layer in method.sharing:
            layer.gate.bias[0] = bias
        before = outputs(method, tasks[1])
        for layer in method.sharing:
            layer.capsules[0].vote.weight.normal_()
        return outputs(method, tasks[1]) != before

    assert old_capsules_matter(1000) and not old_capsules_matter(-1000)


# ER


def test_er_keeps_the_same_sample_of_all_tasks_in_any_order(trained, tasks):
    forwards, backwards = (
        trained("er", order, memory_size=20)[0] for order in (tasks, tasks[::-1])
    )
    assert forwards.memory == backwards.memory
    assert {task for task, _ in forwards.memory} == {task.name for task in tasks}
    assert forwards.footprint().stored_examples == 20


def test_er_mixes_remembered_rows_into_every_batch(trained, tasks):
    method, _ = trained("er", 2, memory_size=10, replay_ratio=0.5, batch_size=8)
    prompt = method.prompt(tasks[0].name)
    new = [row._replace(task="new") for row in prompt.rows(tasks[0].train)]
    for batch in method.batches(Lesson("new", ()), new):
        old = [(row.task, row.example) for row in batch if row.task != "new"]
        assert (len(batch), len(old)) == (12, 4)
        assert set(old) <= set(method.memory)


def test_er_remembers_by_its_memory(trained, tasks):
    assert accuracy(trained("er", memory_size=100, **THOROUGH)[0], tasks[0]) > 0.9


# LAMOL and L2KD


@pytest.fixture(scope="module")
def fluent(trained):
    """A method that has learned two tasks well enough to write their rows."""
    return functools.cache(lambda name: trained(name, replay_ratio=2, **THOROUGH)[0])


@pytest.mark.parametrize("name", ["lamol-g", "lamol-t"])
def test_lamol_remembers_by_replay_and_finds_a_texts_task(fluent, tasks, name):
    method, texts = fluent(name), [(r.text, t.name) for t in tasks[:2] for r in t.train]
    assert accuracy(method, tasks[0]) > 0.6 and accuracy(method, tasks[1]) > 0.9
    served = method.serve([text for text, _ in texts], None)
    assert sum(p.task == task for p, (_, task) in zip(served, texts, strict=True)) > 0.8 * len(
        texts
    )


def test_lamol_without_replay_forgets(trained, tasks):
    assert accuracy(trained("lamol-t", replay_ratio=0, **THOROUGH)[0], tasks[0]) < 0.2


@pytest.mark.parametrize(("name", "tokens"), [("lamol-g", 1), ("lamol-t", 2)])
def test_lamol_shares_its_attempts_equally_among_its_tokens(
    fluent, tasks, monkeypatch, name, tokens
):
    method, lesson, calls = fluent(name), Lesson("next", tasks[2].train[:20]), []
    write = method._write
    monkeypatch.setattr(method, "_write", lambda p, count: calls.append(count) or write(p, count))
    torch.manual_seed(0)
    rows = method.replay(lesson)
    assert calls == [40 / tokens] * tokens
    assert len({row.prefix for row in rows}) == tokens
    replayed = {task: len(texts) for task, texts in lesson.pseudo_texts.items()}
    assert Counter(row.task for row in rows) == replayed and len(replayed) == 2
    assert lesson.notes["pseudo_rejected"] == pytest.approx(100 - 100 * len(rows) / 40)


def test_lamols_loss_is_the_answers_mean_plus_lambda_times_the_rows(trained, tasks):
    method, _ = trained("lamol-t", average_over="tokens", sequence_weight=0.25, answer_weight=1)
    rows = [row for task in tasks[:2] for row in method.prompt(task.name).rows(task.train[::9])]
    whole = [cross_entropy(*stock_logits(method.decoder.model, r), reduction="none") for r in rows]
    answers = [losses[-len(row.answer) :] for losses, row in zip(whole, rows, strict=True)]
    plain = torch.cat(answers).mean() + 0.25 * torch.cat(whole).mean()
    ours = method.loss(rows, Lesson("any", ()), 0)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(flat_gradient(method, ours), flat_gradient(method, plain))


@pytest.mark.parametrize("name", ["lamol-g", "lamol-t", "l2kd"])
def test_the_paper_preset_has_lamols_loss_and_older_saved_settings_keep_theirs(name):
    kind = find_method(name)
    paper = resolve_settings(kind, "paper", "intent", {})
    assert (paper.average_over, paper.sequence_weight, paper.answer_weight) == ("tokens", 0.25, 1)
    saved = paper.model_dump(mode="json", exclude={"average_over"})
    assert kind.Settings.parse(saved).average_over == "rows"


def test_lamols_loss_over_rows_is_the_shared_one(trained, tasks):
    method, _ = trained("lamol-t", 1, average_over="rows")
    rows = method.prompt(tasks[0].name).rows(tasks[0].train[::9])
    shared = method.losses(GenerativeMethod.collate(method, rows, 0), "any")["loss"]
    torch.testing.assert_close(method.loss(rows, Lesson("any", ()), 0), shared)


def test_lamol_drops_malformed_samples(trained):
    method, _ = trained("lamol-g")
    asks, other = (method.prompt_template(task)[1] for task in method.learned)
    written = [
        f"to Rome{asks} book flight",
        f"to Rome{asks} no such intent",
        f"to Rome{asks}{asks} book flight",
        f"to Rome{other} book flight",
        f"{asks} book flight",
        "to Rome book flight",
    ]
    rows = method._read(method.prompt("travel"), written)
    assert [row.example for row in rows] == [Example("to Rome", "book_flight")]


@pytest.mark.parametrize("over", ["tokens", "rows"])
def test_l2kd_distils_new_rows_from_a_teacher_of_that_task_alone(
    quick_spec, teach, tasks, monkeypatch, over
):
    """One pseudo row weighs as much as three new ones."""
    spec = quick_spec("l2kd", answer_weight=1, average_over=over, **BRISK)
    method, task = build_method(spec), tasks[1]
    teach(method, tasks[0])
    with seeded(0, task.name, "teacher"):
        alone = LamolT(method.settings, method.context)
        alone.learn(Lesson(task.name, task.train))
    [pseudo], found = method.prompt(tasks[0].name).rows(tasks[0].train[:1]), {}

    def expected(row):
        logits, targets = stock_logits(method.decoder.model, row)
        losses, own = cross_entropy(logits, targets, reduction="none"), len(row.prefix) - 1
        if row is not pseudo:
            taught = (stock_logits(alone.decoder.model, row)[0][own:] / 2).softmax(1)
            losses[own:] = 4 * (taught * (taught.log() - (logits[own:] / 2).log_softmax(1))).sum(1)
        return losses, losses[-len(row.answer) :]

    def mean(rows):
        parts = map(torch.cat, zip(*map(expected, rows), strict=True))
        return sum(part.mean() if over == "tokens" else part.sum() / len(rows) for part in parts)

    def compare(lesson, rows):
        assert rows[-1] is pseudo
        new = rows[:3]
        batches = [new, [pseudo], [pseudo, *new]]
        found["ours"] = [method.loss(batch, lesson, 0) for batch in batches]
        found["plain"] = [mean(new), mean([pseudo]), mean(new) + mean([pseudo])]

    monkeypatch.setattr(method, "replay", lambda lesson: [pseudo])
    monkeypatch.setattr(method, "train", compare)
    teach(method, task)
    torch.testing.assert_close(found["ours"], found["plain"], rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"prefix_length": 3},
        {"adapter_rank": 3, "tuning": "lora"},
        {"lora_rank": 3, "tuning": "prefix_adapter"},
        {"train_embeddings": True, "tuning": "lora"},
    ],
)
def test_a_setting_of_another_tuning_mode_is_refused(quick_spec, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))}=.* no effect"):
        quick_spec("finetune", **settings)
    assert quick_spec("finetune", lora_rank=8).key == quick_spec("finetune").key
