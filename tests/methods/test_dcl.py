"""DCL: its loss against the paper's equations, its replay, and its tuning modes."""

import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

import search_spaces
from trainers.data.task import Example, Task
from trainers.methods.generative import replay
from trainers.methods.generative.dcl import DCL
from trainers.methods.generative.dcl_loss import annealing
from trainers.methods.generative.replay import Pseudo, pseudo_samples
from trainers.methods.lesson import Lesson
from trainers.store.state import State
from trainers.store.storage import Store
from trainers.stream.lesson_warnings import lesson_warnings
from trainers.stream.loop import build_method, run_stream
from trainers.stream.record import stream_folder
from trainers.training import trainable

# Enough for a tiny random model to memorise a demo task's training rows.
THOROUGH = {"min_steps": 200, "learning_rate": 0.01, "train_embeddings": True, "batch_size": 12}


def mixed_rows(method, demo):
    """Three rows of the first task as if generated, the shifts that did it, and two real rows."""
    old, new = list(method.answers)
    torch.manual_seed(0)
    shifts = method.draw_from_prior(old, 3)
    pseudo = list(map(Pseudo, method.prompt(old).rows(demo[old].train[:3]), shifts))
    return method.add_teacher_states(pseudo), shifts, method.prompt(new).rows(demo[new].train[:2])


def move(method):
    """Change every trained weight, as learning would."""
    with torch.no_grad():
        for weight in trainable(method.parts):
            weight += 0.1 * torch.randn_like(weight)


def loss_of(method, rows, progress=0.1):
    torch.manual_seed(1)
    return method.loss(rows, Lesson("any", ()), progress)


def stock_logits(model, row, targets, shift=0):
    """By transformers' own forward pass, the logits for each token of the row but the first."""
    embedded = model.get_input_embeddings()(torch.tensor([*row.prefix, *targets[:-1]]))
    steered = (torch.arange(len(embedded)) >= len(row.prefix) - 1)[:, None]
    first, last = (steered * shift).expand(-1, 2 * embedded.shape[1]).chunk(2, 1)
    return model.lm_head(model.base_model(inputs_embeds=(embedded + first)[None])[0][0] + last)


def eq_7(student, teacher, hard, alpha, tau):
    p, q = (student / tau).softmax(1), (teacher / tau).softmax(1)
    js = sum((x * (2 * x / (p + q)).log()).sum(1) for x in (p, q)) / 2
    return alpha * tau**2 * js + (1 - alpha) * hard


def eq_4(a, b):
    norms = a.sum().lgamma() - a.lgamma().sum() - b.sum().lgamma() + b.lgamma().sum()
    return norms + (a - b) @ (a.digamma() - a.sum().digamma())


def test_the_loss_and_its_gradients_are_those_of_eq_8_to_10(trained, demo):
    """The teacher is a copy of the model from before its weights moved, used on pseudo rows."""
    settings = {"answer_weight": 1, "kl_weight": 1, "train_embeddings": True}
    method, _ = trained("dcl", kd_alpha=0.7, kd_temperature=3, **settings)
    model, previous = method.decoder.model, copy.deepcopy(method.decoder.model)
    pseudo, generating, real = mixed_rows(method, demo)
    rows = [real[0], *pseudo, real[1]]
    move(method)

    def token_losses(row, targets, shift, their_shift):
        logits, own = stock_logits(model, row, targets, shift), -len(targets)
        hard = cross_entropy(logits, torch.tensor([*row.prefix[1:], *targets]), reduction="none")
        if their_shift is None:
            return hard
        taught = stock_logits(previous, row, targets, their_shift).detach()
        return torch.cat([hard[:own], eq_7(logits[own:], taught[own:], hard[own:], 0.7, 3)])

    torch.manual_seed(1)
    prior, posterior = method.latent(method.collate(rows, 1).utterances)
    shifts, expected = method.latent.shift(posterior.rsample()), 0
    for index, (row, source) in enumerate(zip(rows, [None, *generating, None], strict=True)):
        unshifted = None if source is None else 0
        lm = token_losses(row, row.utterance + row.postfix + row.answer, 0, unshifted)
        rebuilt = token_losses(row, row.utterance + row.postfix[:1], shifts[index], source)
        kl = eq_4(posterior.concentration[index], prior.concentration[index])
        expected += lm.sum() + lm[-len(row.answer) :].sum()  # eq. 1 and 9
        expected += rebuilt[len(row.prefix) - 1 :].sum() + 0.4 / 0.9 * kl  # eq. 8 and 10

    both = loss_of(method, rows, progress=0.1), expected / len(rows)
    torch.testing.assert_close(*both)
    gradients = [torch.autograd.grad(x, trainable(method.parts), retain_graph=True) for x in both]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_lambda_rises_from_0_to_1_four_times_in_a_task():
    progress = [0.009, 0.1125, 0.225, 0.25, 0.259, 0.3625, 0.759, 1]
    assert [annealing(x) for x in progress] == pytest.approx([0.04, 0.5, 1, 1, 0.04, 0.5, 0.04, 1])


JOINT = search_spaces.load("joint", "space")


@pytest.fixture
def joint_loss(trained, demo):
    def loss(**settings):
        method, _ = trained("dcl", replay_ratio=0, **JOINT["set"] | settings)
        method.decoder.head.mul_(20)  # on flat logits, eq. 7's tau^2 cancels the temperature
        pseudo, _, real = mixed_rows(method, demo)
        move(method)
        return method, loss_of(method, pseudo + real)

    return loss


@pytest.mark.parametrize(
    ("setting", "weight", "axis"),
    [
        ("prefix_length", "shared_modules.prefixes.0", 1),
        ("adapter_rank", "shared_modules.adapters.0.down.weight", 0),
        ("latent_dim", "latent.heads.to_output.weight", 1),
    ],
)
def test_each_size_of_the_joint_space_gives_that_many_live_units(joint_loss, setting, weight, axis):
    for value in JOINT["search"][setting][:2]:
        method, loss = joint_loss(**{setting: value})
        [gradient] = torch.autograd.grad(loss, method.parts.get_parameter(weight))
        live = gradient.movedim(axis, 0).flatten(1).any(1)
        assert len(live) == value and live.sum() > 0.7 * value  # a ReLU may be off on five rows


@pytest.mark.parametrize("setting", ["kd_alpha", "kd_temperature"])
def test_each_distillation_setting_of_the_joint_space_changes_the_loss(joint_loss, setting):
    low, high = (joint_loss(**{setting: end})[1] for end in JOINT["search"][setting].values())
    assert abs(low - high) > 1e-3


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize("tuning", ["full", "lora", "prefix_adapter"])
def test_a_tuning_mode_trains_its_own_weights_and_survives_saving(
    quick_spec, teach, tiny, demo, tmp_path, architecture, tuning
):
    settings = {"tuning": tuning, "learning_rate": 0.01, "epochs": 3}
    settings["train_embeddings"] = tuning == "full"
    spec, task = quick_spec("dcl", 1, backbone=tiny(architecture), **settings), demo["travel"]
    method, loaded = build_method(spec), build_method(spec)
    teach(method, task)

    start, end = (dict(m.parts.named_parameters()) for m in (loaded, method))
    marks = {"full": ("decoder.", "reader."), "lora": ("lora_",), "prefix_adapter": ("shared_",)}
    changed = {name for name in end if not torch.equal(start[name], end[name])}
    wanted = {name for name in end if any(m in name for m in (*marks[tuning], "latent.heads"))}
    assert changed == wanted - {"latent.reader.model.lm_head.weight"}  # it writes nothing
    assert method.footprint().trainable_parameters == sum(end[name].numel() for name in changed)

    method.state().save(Store(str(tmp_path)), "state")
    loaded.restore(State.load(Store(str(tmp_path)), "state"))
    torch.testing.assert_close(start, end, rtol=0, atol=0)
    texts = [row.text for row in task.dev[:4]]
    assert loaded.serve(texts, None) == method.serve(texts, None)


def test_overlong_utterances_are_counted_in_the_lesson(quick_spec, teach, demo):
    rows = (*demo["travel"].train, Example("fly " * 400, "book_flight", ()))
    lesson = teach(build_method(quick_spec("dcl")), Task("long", rows))
    assert lesson.notes["shortened_utterances"] == 1


def test_sampling_gives_up_on_a_model_that_writes_nothing_usable(trained, demo):
    method, _ = trained("dcl", 1, replay_ratio=0.5)
    lesson, attempts = Lesson("next", demo["home"].train[:10]), []
    assert pseudo_samples(method, lesson, lambda task, count: attempts.append(count)) == []
    assert sum(attempts) == 5 * replay.MAX_ATTEMPTS
    assert lesson.notes == {"pseudo_samples": 0, "pseudo_rejected": 100}
    assert "next was learned without replay" in lesson_warnings("next", lesson.notes)[0]


@pytest.fixture(scope="module")
def streams(quick_spec, demo, tmp_path_factory):
    """DCL's and finetune's records when scored on their training rows, DCL's final model, and
    the rows that it trained on for each task."""
    tasks = {name: Task(name, *[demo[name].train] * 3) for name in list(demo)[:2]}
    store, seen = Store(str(tmp_path_factory.mktemp("streams"))), {}
    spec = quick_spec("dcl", list(tasks.values()), replay_ratio=1, **THOROUGH)
    train = DCL.train

    def noting(method, lesson, rows):
        seen[lesson.name] = rows
        train(method, lesson, rows)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DCL, "train", noting)
        record = run_stream(spec, tasks, store)
    method = build_method(spec)
    method.restore(State.load(stream_folder(store, spec.key), record.state_name))
    plain = run_stream(quick_spec("finetune", list(tasks.values()), **THOROUGH), tasks, store)
    return record, plain, method, seen


def test_it_forgets_far_less_than_finetune(streams):
    ours, plain = (record.metrics("test") for record in streams[:2])
    assert min(ours["learning_accuracy"], plain["learning_accuracy"]) > 90
    assert plain["forgetting"] > 80
    assert ours["forgetting"] < plain["forgetting"] - 50


def test_pseudo_rows_are_replayed_and_they_alone_are_distilled(streams, demo):
    record, _, _, seen = streams
    old, new = record.spec.order
    pseudo = [row for row in seen[new] if row.task == old]
    assert len(pseudo) == record.stages[1].notes["pseudo_samples"] > len(demo[new].train) / 2
    assert len({row.example.text for row in pseudo}) == len(pseudo)
    assert {row.example.intent for row in pseudo} <= {row.intent for row in demo[old].train}
    for task, rows in seen.items():
        for row in rows:
            taught = row.teacher is not None, row.teacher_reconstruction is not None
            assert taught == (row.task != task,) * 2


def test_samples_and_their_diversity_are_logged_beside_the_real_datas(streams):
    first, second = streams[0].stages
    assert not first.samples and "pseudo_dist_1" not in first.notes
    assert {sample["task"] for sample in second.samples} == {first.task}
    assert 0 <= second.notes["pseudo_rejected"] < 100
    for kind in "pseudo", "real":
        assert 0 < second.notes[f"{kind}_dist_1"] < second.notes[f"{kind}_dist_4"] <= 100


def test_reconstruction_is_worse_with_another_rows_z(streams):
    notes = streams[0].stages[0].notes
    assert notes["reconstruction_shuffled_z"] > notes["reconstruction_own_z"] + 1


def test_z_from_the_prior_decides_what_is_sampled(streams, demo, monkeypatch):
    """With greedy decoding, nothing else can make one sample differ from another."""
    method, lesson = streams[2], Lesson("next", demo["home"].train)
    monkeypatch.setattr(method, "settings", method.settings.model_copy(update={"top_k": 1}))
    torch.manual_seed(0)
    assert len(pseudo_samples(method, lesson)) <= len(method.learned)
    assert len(pseudo_samples(method, lesson, method.draw_from_prior)) > 3 * len(method.learned)


@pytest.mark.parametrize(
    "texts",
    [["yes", "sure", "no", "never"], [f'play "{song}" for me' for song in ("rain", "home")]],
    ids=["terse", "with a quotation"],
)
def test_unusual_utterances_are_still_replayed(quick_spec, teach, demo, texts):
    method = build_method(quick_spec("dcl", **THOROUGH | {"min_steps": 80}))
    teach(method, Task("unusual", tuple(Example(text, "reply") for text in texts)))
    torch.manual_seed(0)
    replayed = pseudo_samples(method, Lesson("home", demo["home"].train))
    assert {row.example.text for row, _ in replayed} & set(texts)
