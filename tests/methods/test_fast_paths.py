"""Each fast training path gives the losses and gradients of the plain, padded one."""

import torch

from benchmarks.plain import PlainDCL, PlainEncoder
from trainers.methods.generative.replay import Pseudo
from trainers.methods.lesson import Lesson
from trainers.models import head
from trainers.training import trainable


def test_dcl(trained, demo, monkeypatch):
    monkeypatch.setitem(head.CHUNK_POSITIONS, "cpu", 50)
    method, _ = trained("dcl", dropout=0, train_embeddings=True, reconstruction_weight=0.7)
    old, new = (method.prompt(name).rows(demo[name].train[:5]) for name in method.answers)
    pseudo = [Pseudo(row, method.draw_from_prior(row.task, 1)[0]) for row in old]
    taught = method.add_teacher_states(pseudo)
    rows = [*new[:2], *taught, *new[2:]]
    shifts = [None] * 2 + [shift for _, shift in pseudo] + [None] * 3
    plain = PlainDCL(method)
    torch.manual_seed(0)
    for parameter in method.decoder.parameters():  # the student has moved away from its teacher
        parameter.data += 0.1 * torch.randn_like(parameter)
    plain.decoder.load_state_dict(method.decoder.model.state_dict())

    torch.manual_seed(1)
    ours = method.loss(rows, Lesson("", ()), 0.2)
    torch.manual_seed(1)
    theirs = plain.loss(rows, shifts, 0.2)

    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, trainable(method.decoder, method.latent)),
        torch.autograd.grad(theirs, trainable(plain.decoder, plain.latent)),
        rtol=1e-3,
        atol=1e-4,
    )


def test_ple(trained, demo):
    method, _ = trained("ple-original", learning_rate=0.05)
    plain = PlainEncoder(method.student, method.context)
    rows = method.encoder.tokens([row.text for row in demo["home"].train])
    features = method.encoder(rows, method.student), plain(rows)
    torch.testing.assert_close(*features)
    gradients = [torch.autograd.grad(f[:, 0].sum(), trainable(method.student)) for f in features]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
