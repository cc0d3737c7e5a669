import json
import shutil

import pytest
import safetensors.torch
import torch

from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.models.encoder import Encoder
from trainers.store.backbone_copy import copy_backbone
from trainers.testing import make_backbone

CPU = torch.device("cpu")


@pytest.fixture(params=["bert", "roberta", "mpnet", "distilbert", "modernbert", "electra"])
def encoder(request, tiny):
    return Encoder(Backbone.find(tiny(request.param)), CPU)


@pytest.fixture
def texts(demo):
    return [row.text for task in demo.values() for row in task.dev[:6]] + ["", "long " * 90]


def stock_states(folder, texts):
    """From a model that nothing was plugged into."""
    backbone = Backbone.find(folder)
    options = {"padding": True, "truncation": True, "max_length": 128, "return_tensors": "pt"}
    batch = backbone.load_tokenizer()(texts, **options)
    with torch.no_grad():
        states = backbone.load_model("AutoModel")(**batch).last_hidden_state
    return [
        row[:length] for row, length in zip(states, batch["attention_mask"].sum(1), strict=True)
    ]


def test_without_modules_it_is_the_stock_model(encoder, texts, tiny):
    rows = stock_states(tiny(encoder.model.config.model_type), texts)
    torch.testing.assert_close(encoder.embed(texts), torch.stack([row.mean(0) for row in rows]))
    alone = encoder.model(torch.tensor(encoder.tokens(texts[:1]))).last_hidden_state[0]
    torch.testing.assert_close(alone, rows[0])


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


@pytest.fixture
def folder(tiny, tmp_path):
    """Writes a sentence-transformers folder with these files."""

    def write(files):
        made = shutil.copytree(tiny("roberta"), tmp_path / "model")
        for name, content in files.items():
            (made / name).parent.mkdir(exist_ok=True)
            if name.endswith(".json"):
                (made / name).write_text(json.dumps(content))
            else:
                safetensors.torch.save_file(content, made / name)
        return str(made)

    return write


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda row: row[0]),
        ({"pooling_mode": "lasttoken"}, lambda row: row[-1]),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda row: row.sum(0) / len(row) ** 0.5),
        (
            {"pooling_mode": "weightedmean"},
            lambda row: (weights := torch.arange(len(row)) + 1.0) @ row / weights.sum(),
        ),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda row: torch.cat([row.amax(0), row.mean(0)]),
        ),
    ],
)
def test_pooling_follows_the_backbone(folder, texts, config, pool):
    path = folder({"1_Pooling/config.json": config})
    encoder = Encoder(Backbone.find(path), CPU)
    expected = torch.stack([pool(row) for row in stock_states(path, texts)])
    torch.testing.assert_close(encoder.embed(texts), expected)
    assert encoder.width == expected.shape[1]


@pytest.mark.parametrize("pools_prompt", [True, False])
def test_dense_layers_and_a_prompt_are_used_and_copied(folder, texts, tmp_path, pools_prompt):
    weight, bias = torch.randn(5, 32) / 6, torch.randn(5)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3": "Normalize"}
    path = folder(
        {
            "modules.json": [{"path": at, "type": f"models.{kind}"} for at, kind in kinds.items()],
            "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": pools_prompt},
            "2_Dense/config.json": {"in_features": 32, "out_features": 5},
            "2_Dense/model.safetensors": {"linear.weight": weight, "linear.bias": bias},
            "config_sentence_transformers.json": {
                "prompts": {"query": "query:"},
                "default_prompt_name": "query",
            },
        }
    )
    encoder = Encoder(Backbone.find(path), CPU)
    unpooled_tokens = 0 if pools_prompt else len(encoder.tokenizer("query:")["input_ids"]) - 1
    rows = stock_states(path, [f"query:{text}" for text in texts])
    expected = (
        torch.stack([row[unpooled_tokens:].mean(0) for row in rows]) @ weight.T + bias
    ).tanh()
    torch.testing.assert_close(encoder.embed(texts), expected)
    copy_backbone(Backbone.find(path), tmp_path / "copy")
    copied = Encoder(Backbone.find(str(tmp_path / "copy")), CPU)
    assert torch.equal(copied.embed(texts), encoder.embed(texts))


def test_a_special_token_in_the_text_stays_text(encoder):
    assert encoder.tokens(["stop </s> here"])[0].count(encoder.tokenizer.eos_token_id) == 1


@pytest.mark.parametrize(
    ("kind", "message"),
    [("gpt2", "needs an encoder"), ("deberta-v2", "attention interface"), ("albert", "layers")],
)
def test_a_model_that_would_be_computed_wrongly_is_refused(tmp_path, kind, message):
    backbone = Backbone.find(make_backbone(tmp_path, kind, []))
    with pytest.raises(InputError, match=message):
        Encoder(backbone, CPU)


def test_an_unknown_sentence_module_is_refused(folder):
    path = folder({"modules.json": [{"path": "1_LSTM", "type": "models.LSTM"}]})
    with pytest.raises(InputError, match="LSTM"):
        Encoder(Backbone.find(path), CPU)
