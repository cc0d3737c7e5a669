"""Run by `python -m benchmarks.gpu`. They need `trainers` alone, and skip without a GPU."""

import pytest
import torch

from trainers.methods.lesson import Lesson
from trainers.methods.registry import all_methods
from trainers.models.captured_encoder import training_encoder
from trainers.store.storage import Store
from trainers.stream.loop import build_method, run_stream
from trainers.training import seeded, trainable

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("name", all_methods())
def test_every_method_runs_a_stream(name, quick_spec, demo, tmp_path):
    spec = quick_spec(name, target=all_methods()[name].targets[-1], precision="bfloat16")
    record = run_stream(spec, demo, Store(str(tmp_path)), "cuda")
    assert 0 <= record.metrics("test")["score"] <= 100


@pytest.mark.parametrize("kind", ["bert", "mpnet"])
def test_bfloat16_features_are_near_float32_ones(kind, quick_spec, tiny, demo):
    texts = [row.text for row in demo["home"].train]
    exact, fast = (
        build_method(quick_spec("ple", backbone=tiny(kind), precision=low), device).embed(
            texts, "home"
        )
        for device, low in (("cpu", "float32"), ("cuda", "bfloat16"))
    )
    assert torch.cosine_similarity(exact, fast.cpu()).min() > 0.999


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_bfloat16_losses_and_gradients_are_near_float32_ones(kind, quick_spec, tiny, teach, demo):
    method = build_method(quick_spec("dcl", backbone=tiny(kind), dropout=0), "cuda")
    lesson = teach(method, demo["home"])
    rows, found = method.prompt("home").rows(lesson.train), []
    for dtype in torch.float32, torch.bfloat16:
        method.decoder.dtype = method.latent.reader.dtype = dtype
        with seeded(0, "", ""):
            loss = method.loss(rows, lesson, 0.2)
        gradients = torch.autograd.grad(loss, trainable(method.decoder))
        found.append((loss.item(), torch.cat([gradient.flatten() for gradient in gradients])))
    assert found[1][0] == pytest.approx(found[0][0], rel=0.01)
    assert torch.cosine_similarity(found[0][1], found[1][1], 0) > 0.99


@pytest.mark.parametrize("name", ["ple", "dcl", "pcll"])
def test_no_step_waits_for_the_device(name, quick_spec, teach, demo):
    episodes, steps = (
        {"episodes": 20, "student_episodes": 20},
        {"min_steps": 80, "learning_rate": 0.01},
    )
    long_enough = episodes if name == "ple" else steps
    method = build_method(quick_spec(name, precision="bfloat16", **long_enough), "cuda")
    teach(method, demo["travel"])
    guarded = []

    def guard_steps(phase, step, steps):
        guarded.append(phase != "sampling" and step < steps)
        torch.cuda.set_sync_debug_mode("error" if guarded[-1] else "default")

    lesson = Lesson("home", demo["home"].train, progress=guard_steps)
    try:
        method.learn(lesson)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert any(guarded)
    assert name == "ple" or lesson.notes["pseudo_samples"]


@pytest.fixture(params=["bert", "mpnet", "roberta"])
def student(request, quick_spec, tiny, teach, demo):
    """A trained student, its encoder, and the tokens of some rows."""
    method = build_method(quick_spec("ple", backbone=tiny(request.param)), "cuda")
    assert method.encoder.cuda_graphs
    teach(method, demo["home"])
    rows = method.encoder.tokens([row.text for row in demo["travel"].train])
    return method.encoder, method.student, rows


def test_captured_passes_give_the_features_and_gradients_of_eager_ones(student):
    encoder, modules, rows = student
    encode, parameters, sizes = training_encoder(encoder, modules), trainable(modules), set()
    for count in 3, 2, 40, 5, 2000, 7:
        batch, found = (rows * 200)[:count], []
        for features in encode(batch), encoder(batch, modules):
            found.append((features, torch.autograd.grad(features.sin().mean(), parameters)))
        torch.testing.assert_close(*found, rtol=1e-3, atol=1e-5)
        sizes.add(encode.captured.inputs.shape)
        for parameter in parameters:
            parameter.detach().mul_(1.1)
    assert len(sizes) == 2


def test_an_overwritten_pass_gives_no_gradient(student):
    encoder, modules, rows = student
    encode = training_encoder(encoder, modules)
    first, _ = encode(rows[:3]), encode(rows[3:5])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.sum().backward()


def test_each_replay_draws_new_dropout(student):
    encoder, modules, rows = student
    encoder.dropout = 0.3
    encode = training_encoder(encoder, modules)
    assert not torch.equal(encode(rows[:3]), encode(rows[:3]))
