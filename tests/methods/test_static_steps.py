"""Steps that are padded for CUDA graphs train as the plain ones do."""

import pytest
import torch

from trainers.errors import InputError
from trainers.methods.generative.finetune import Finetune
from trainers.methods.registry import all_methods
from trainers.models.cuda_graphs import SHAPES_PER_KIND, Shapes
from trainers.models.packing import Packed, pack
from trainers.stream.loop import build_method

GENERATIVE = [name for name, kind in all_methods().items() if kind.family == "generative"]
GATED = {"ctr"}
"""CTR draws a random gate for each token, so padding a batch changes its draws."""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", GENERATIVE)
def test_static_steps_train_as_eager_ones(name, device, quick_spec, teach, demo):
    histories = []
    longer = {"min_steps": 40, "learning_rate": 0.01} if name == "dcl" else {"epochs": 2}
    for graphs in False, True:
        method = build_method(quick_spec(name, cuda_graphs=False, **longer), device)
        teach(method, demo["travel"], False)  # eagerly, since rounding would change the samples
        method.static = graphs
        lesson = teach(method, demo["home"])
        histories.append(lesson.history())
    assert name != "dcl" or lesson.notes["pseudo_samples"]
    torch.testing.assert_close(*histories, rtol=0.05 if name in GATED else 0.005, atol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "mpnet"])
def test_an_encoder_ignores_padding_with_zeros(kind, quick_spec, tiny):
    method = build_method(quick_spec("ple", backbone=tiny(kind)))
    encoder, batch = method.encoder, pack([[5, 6, 7], [8, 9]], torch.device("cpu"))
    padded = Packed(*torch.nn.functional.pad(torch.stack(batch[:4]), (0, 11)))
    expected, found = (encoder.states(each, method.student)[-1] for each in (batch, padded))
    torch.testing.assert_close(found[:5], expected)
    assert found.isfinite().all()


def test_each_kind_of_batch_gets_a_few_shapes_that_hold_it():
    batches = [(rows, (rows, 100 + 7 * step, step % 5)) for step in range(50) for rows in (15, 16)]
    shapes = Shapes(batches)
    assert len({shapes.smallest_fitting(*batch) for batch in batches}) == 2 * SHAPES_PER_KIND
    for rows, lengths in [*batches, (15, (15, 999, 0)), (15, (15, 9, 70)), (3, (3, 5, 1))]:
        shape = shapes.smallest_fitting(rows, lengths)
        assert shape[0] == rows and all(a <= b for a, b in zip(lengths, shape, strict=True))


def test_a_loss_of_rows_cannot_be_captured(quick_spec):
    class Own(Finetune):
        def loss(self, rows, lesson, progress):
            return 2 * super().loss(rows, lesson, progress)

    method = build_method(quick_spec("finetune", cuda_graphs=True))
    with pytest.raises(InputError, match="must override `losses`"):
        Own.check(method.settings, method.context.backbone)
