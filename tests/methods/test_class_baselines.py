"""The defining behaviour of each class-incremental baseline."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import chisquare
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.utils import parameters_to_vector

from trainers.methods.encoder.der import MemoryEntry
from trainers.methods.encoder.lwf import distillation
from trainers.models.lora import lora_layers
from trainers.stream.loop import build_method

LONGER = {"min_steps": 30, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def tasks(demo):
    return list(demo.values())[:2]


@pytest.fixture
def new(quick_spec):
    return lambda name, **settings: build_method(quick_spec(name, protocol="class", **settings))


def texts(rows):
    return [row.text for row in rows]


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


def test_kldas_features_approach_the_gaussian_kernel(new, tasks):
    method, some = new("klda", random_features=4000, gamma=20), texts(tasks[0].train)
    unit = torch.nn.functional.normalize(method.encoder.embed(some))
    kernel, features = (-20 * torch.cdist(unit, unit).square()).exp(), method.encode(some, "")
    assert kernel.min() < 0.5
    torch.testing.assert_close(features @ features.T, kernel, atol=0.08, rtol=0)


def test_klda_is_lda_on_those_features(new, teach, tasks):
    method = new("klda", random_features=12, shrinkage=1e-6, gamma=20)
    for task in tasks:
        teach(method, task)
    rows, unseen = tasks[0].train + tasks[1].train, texts(tasks[0].test + tasks[1].test)
    equal = np.full(len(method.labels), 1 / len(method.labels))
    lda = LinearDiscriminantAnalysis(priors=equal)
    lda.fit(method.encode(texts(rows), ""), [row.intent for row in rows])
    assert method.classify(unseen) == list(lda.predict(method.encode(unseen, "")))


def test_seq_star_moves_the_backbone_once_and_no_old_head(new, teach, tasks):
    method = new("seq-star")
    untrained = weights(method.encoder)
    teach(method, tasks[0])
    backbone, head = weights(method.encoder), weights(method.heads[tasks[0].name])
    teach(method, tasks[1])
    assert not torch.equal(backbone, untrained) and torch.equal(backbone, weights(method.encoder))
    assert torch.equal(head, weights(method.heads[tasks[0].name]))

    before = method.label_scores(texts(tasks[0].test))
    method.heads[tasks[1].name].weight.data *= 100
    torch.testing.assert_close(method.label_scores(texts(tasks[0].test)), before)


def test_lwf_holds_the_old_head_to_its_responses_on_new_rows(new, teach, tasks):
    def drift(weight):
        method, some = new("lwf", distillation_weight=weight, **LONGER), texts(tasks[1].train)
        teach(method, tasks[0])
        before = method.scores(some, tasks[0].name)
        teach(method, tasks[1])
        return (method.scores(some, tasks[0].name) - before).abs().mean()

    assert drift(10) < drift(0) / 2


LOGITS = arrays(np.float32, (3, 4), elements=st.floats(-5, 5, width=32)).map(torch.tensor)


@given(LOGITS, LOGITS)
def test_lwfs_loss_is_least_at_the_recorded_logits(logits, recorded):
    softened = recorded.softmax(1) ** 0.5  # eq. 4
    softened /= softened.sum(1, keepdim=True)
    expected = -(softened * (logits / 2).log_softmax(1)).sum(1).mean()
    torch.testing.assert_close(distillation(logits, recorded, 2), expected)
    assert distillation(recorded, recorded, 2) <= expected + 1e-5


@pytest.mark.parametrize("term", ["logit_weight", "label_weight"])
def test_each_of_ders_replay_terms_keeps_the_old_task(new, teach, tasks, term):
    def kept(weight):
        settings = {"logit_weight": 0, "label_weight": 0, term: weight, "memory_size": 40}
        method = new("der++", **settings, **LONGER | {"min_steps": 60})
        for task in tasks:
            teach(method, task)
        assert method.footprint().stored_examples == 40
        found = method.classify(texts(tasks[0].train))
        return np.mean([a == row.intent for a, row in zip(found, tasks[0].train, strict=True)])

    assert kept(1) > kept(0) + 0.3


def test_ders_reservoir_is_a_uniform_sample(new):
    method = new("der++", memory_size=200)
    method.reservoir_rng = np.random.default_rng(0)
    for number in range(4000):
        method.offer(MemoryEntry(number, None))
    quarters = np.bincount([each.row // 1000 for each in method.memory])
    assert quarters.sum() == 200 and chisquare(quarters).pvalue > 0.01


def test_seq_lora_trains_one_set_of_matrices_and_never_the_backbone(new, teach, tasks):
    method = new("seq-lora")
    backbone = [(p, p.detach().clone()) for p in method.encoder.parameters()]
    teach(method, tasks[0])
    layers = lora_layers(method.encoder.model)
    first = weights(layers[0].lora_B)
    teach(method, tasks[1])
    assert len(layers) == 2 * method.encoder.depth and len(layers[0].lora_A) == 1
    assert first.any() and not torch.equal(first, weights(layers[0].lora_B))
    assert all(torch.equal(*pair) for pair in backbone)


def test_o_lora_keeps_old_matrices_in_use_and_new_ones_orthogonal(new, teach, tasks):
    overlaps = []
    for weight in 0, 0.5:
        method = new("o-lora", orthogonality_weight=weight, **LONGER | {"min_steps": 80})
        teach(method, tasks[0])
        [old] = lora_layers(method.encoder.model)[1].lora_B.values()
        first = weights(old)
        teach(method, tasks[1])
        assert torch.equal(first, weights(old))
        overlaps.append(method.overlap())
    assert overlaps[1] < overlaps[0] / 10

    features = method.encoder.embed(texts(tasks[0].test))
    old.weight.data.zero_()
    assert not torch.allclose(features, method.encoder.embed(texts(tasks[0].test)))


@pytest.mark.parametrize("architecture", ["mpnet", "distilbert", "modernbert"])
def test_lora_finds_the_queries_of_other_backbones(new, teach, tasks, tiny, architecture):
    method = new("seq-lora", backbone=tiny(architecture))
    teach(method, tasks[0])
    assert all(weights(layer.lora_B).any() for layer in lora_layers(method.encoder.model))
