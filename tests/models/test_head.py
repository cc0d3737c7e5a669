"""The chunked vocabulary loss with DCL's distillation (eq. 5 to 7), against scipy and autograd."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import jensenshannon
from torch.nn.functional import cross_entropy

from trainers.methods.generative.dcl_loss import Distillation, js_divergence, kl_divergence
from trainers.models.head import (
    CHUNK_POSITIONS,
    OutputTable,
    head_loss,
)

POSITIONS, WIDTH, VOCABULARY = 23, 6, 11
LOGITS = st.lists(st.floats(-20, 20), min_size=5, max_size=5)


def plain_divergence(kind, student, teacher):
    def kl(first, second):
        return (first * (first / second).log()).sum(1)

    p, q = student.softmax(1), teacher.softmax(1)
    return kl(q, p) if kind == "kl" else (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2


def problem(distilled, scale=1.0):
    """Hidden states, head, targets, weights, and a teacher's head and hidden states."""
    torch.manual_seed(0)
    hidden = (scale * torch.randn(POSITIONS, WIDTH)).requires_grad_()
    head = torch.randn(VOCABULARY, WIDTH, requires_grad=True)
    targets, weights = torch.randint(VOCABULARY, (POSITIONS,)), 3 * torch.rand(POSITIONS)
    taught = scale * torch.randn(distilled, WIDTH)
    return hidden, head, targets, weights, torch.randn(VOCABULARY, WIDTH), taught


@given(LOGITS, LOGITS)
def test_divergences_are_scipys(student, teacher):
    p, q = special.softmax(student), special.softmax(teacher)
    logs = torch.tensor(np.log([[p], [q]]))
    js, backwards = js_divergence(*logs)[0].item(), js_divergence(*logs.flip(0))[0].item()
    # scipy takes a square root, which is NaN where rounding leaves a tiny negative number.
    with np.errstate(invalid="ignore"):
        assert js == pytest.approx(np.nan_to_num(jensenshannon(p, q)) ** 2, abs=1e-9)
    assert js == pytest.approx(backwards, abs=1e-9)
    assert kl_divergence(*logs)[0].item() == pytest.approx(stats.entropy(q, p), abs=1e-9)


def test_js_is_log_2_without_shared_support_and_0_between_equals():
    first, second = torch.tensor([[[1e4, 0.0]], [[0.0, 1e4]]]).log_softmax(2)
    assert js_divergence(first, second)[0].item() == pytest.approx(math.log(2))
    assert js_divergence(first, first)[0].item() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("chunk", [1, 5, 100])
@pytest.mark.parametrize("distilled", [0, 9, POSITIONS])
@pytest.mark.parametrize(
    ("kind", "alpha", "tau"), [("js", 0.9, 2.0), ("js", 1.0, 0.7), ("kl", 0.4, 3.0)]
)
def test_losses_and_gradients_are_those_of_eq_5_and_7(
    monkeypatch, chunk, distilled, kind, alpha, tau
):
    monkeypatch.setitem(CHUNK_POSITIONS, "cpu", chunk)
    hidden, head, targets, weights, their_head, taught = problem(distilled)
    teacher = Distillation(OutputTable(their_head, torch.float32), alpha, tau, kind)
    table = OutputTable(head, torch.float32)
    total, entropies = head_loss(hidden, head, table, targets, weights, teacher, taught)

    logits, first = hidden.double() @ head.double().T, POSITIONS - distilled
    hard = cross_entropy(logits, targets, reduction="none")
    soft = plain_divergence(kind, logits[first:] / tau, (taught @ their_head.T).double() / tau)
    losses = torch.cat([hard[:first], alpha * tau**2 * soft + (1 - alpha) * hard[first:]])
    expected = (losses * weights).sum().float()

    torch.testing.assert_close((total, entropies), (expected, hard.float()))
    found, wanted = (torch.autograd.grad(0.3 * x, [hidden, head]) for x in (total, expected))
    torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("kind", ["js", "kl"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("tau", [0.01, 2.0, 100.0])
def test_extreme_logits_leave_losses_and_gradients_finite(kind, dtype, tau):
    hidden, head, targets, weights, their_head, taught = problem(12, scale=1e5)
    teacher = Distillation(OutputTable(their_head, dtype), 0.9, tau, kind)
    total, entropies = head_loss(
        hidden, head, OutputTable(head, dtype), targets, weights, teacher, taught
    )
    total.backward()
    assert all(x.isfinite().all() for x in (total, entropies, hidden.grad, head.grad))


def test_a_frozen_head_or_no_gradient_changes_no_value():
    hidden, head, targets, weights, their_head, taught = problem(9)
    own, theirs = (OutputTable(each, torch.float32) for each in (head, their_head))
    rest = own, targets, weights, Distillation(theirs, 0.9, 2.0, "js"), taught
    both, frozen = head_loss(hidden, head, *rest)[0], head_loss(hidden, head.detach(), *rest)[0]
    with torch.no_grad():
        assert head_loss(hidden, head, *rest)[0] == both == frozen
    assert torch.equal(*(torch.autograd.grad(total, hidden)[0] for total in (both, frozen)))


def test_a_shared_offset_costs_bfloat16_no_accuracy():
    hidden, head, *_ = problem(0)
    table = OutputTable(head + 100, torch.bfloat16)
    logits = table.logits(hidden.detach()).float()
    assert logits.shape[1] == 64
    expected = (hidden @ head.T).softmax(1)
    torch.testing.assert_close(logits.softmax(1)[:, :VOCABULARY], expected, atol=0.02, rtol=0)
