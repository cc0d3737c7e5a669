import json
import shutil

import pytest
import torch

from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.models.encoder import ARCHITECTURES, Encoder

CPU = torch.device("cpu")


@pytest.fixture(params=ARCHITECTURES)
def encoder(request, tiny):
    return Encoder(Backbone.find(tiny(request.param)), CPU)


@pytest.fixture
def texts(demo):
    return [row.text for task in demo.values() for row in task.dev[:6]] + ["", "long " * 90]


def stock_states(encoder, texts):
    batch = encoder.tokenizer(
        texts, padding=True, truncation=True, max_length=128, return_tensors="pt"
    )
    return encoder.model(**batch).last_hidden_state, batch["attention_mask"][..., None]


def test_without_modules_it_is_the_stock_model(encoder, texts):
    states, mask = stock_states(encoder, texts)
    torch.testing.assert_close(encoder.embed(texts), (states * mask).sum(1) / mask.sum(1))


def test_new_adapters_are_the_identity(encoder, texts):
    assert torch.equal(encoder.embed(texts, encoder.new_modules(0, 4)), encoder.embed(texts))


def test_batch_company_changes_no_feature(encoder, texts):
    modules = encoder.new_modules(5, 4)
    for parameter in modules.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    alone = torch.cat([encoder.embed([text], modules) for text in texts])
    torch.testing.assert_close(encoder.embed(texts, modules), alone)


def test_gradients_reach_every_prefix_row_and_never_the_backbone(encoder, texts):
    modules = encoder.new_modules(3, 4)
    encoder(encoder.tokens(texts), modules)[:, 0].sum().backward()
    assert all(prefix.grad.flatten(2).any(2).all() for prefix in modules.prefixes)
    assert all(parameter.grad is None for parameter in encoder.parameters())


def test_pooling_follows_the_backbone(tiny, texts, tmp_path):
    folder = shutil.copytree(tiny("roberta"), tmp_path / "model")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    encoder = Encoder(Backbone.find(str(folder)), CPU)
    torch.testing.assert_close(encoder.embed(texts), stock_states(encoder, texts)[0][:, 0])


def test_a_special_token_in_the_text_stays_text(encoder):
    assert encoder.tokens(["stop </s> here"])[0].count(encoder.tokenizer.eos_token_id) == 1


def test_a_model_that_the_prefix_cannot_reach_is_refused(tiny):
    with pytest.raises(InputError, match=r"type gpt2.*Supported types: bert"):
        Encoder(Backbone.find(tiny("gpt2")), CPU)
