import pytest
import torch

from benchmarks.plain import plain_generate
from trainers.errors import InputError
from trainers.models import generation
from trainers.models.backbone import Backbone
from trainers.models.continuations import Continuation, hidden_states, negative_log_likelihood
from trainers.models.decoder import Decoder
from trainers.models.generation import constrained_to, generate, stop_at, top_k
from trainers.testing import make_backbone

PROMPTS = [(5, 6, 7, 8), (9, 10)]
ROWS = [list(range(20 + n, 20 + n + length)) for n, length in enumerate([3, 70, 1, 12, 30, 30, 8])]


@pytest.fixture(params=["gpt2", "llama", "qwen3"])
def decoder(request, tiny):
    decoder = Decoder(Backbone.find(tiny(request.param)), torch.device("cpu"))
    torch.manual_seed(0)
    for parameter in decoder.parameters():  # large enough for the output to depend on everything
        parameter.add_(0.3 * torch.randn_like(parameter))
    return decoder


@pytest.fixture
def stock(decoder, tiny):
    """The same weights in a model that nothing was plugged into."""
    model = Backbone.find(tiny(decoder.model.config.model_type)).load_model("AutoModelForCausalLM")
    model.load_state_dict(decoder.model.state_dict())
    return model


@pytest.fixture
def modules(decoder):
    modules = decoder.new_modules(3, 4)
    for parameter in modules.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return modules


@pytest.mark.parametrize(
    "decoder", ["gpt2", "llama", "qwen3", "gemma3_text", "gpt_neox", "opt"], indirect=True
)
def test_rows_that_share_prompts_get_the_stock_models_losses(decoder, stock):
    rows = [Continuation(PROMPTS[n % 2], targets) for n, targets in enumerate(ROWS)]
    for row, ours in zip(rows, negative_log_likelihood(decoder, rows), strict=True):
        logits = stock(torch.tensor([[*row.prompt, *row.targets]])).logits[0]
        scored, targets = logits[len(row.prompt) - 1 : -1], torch.tensor(row.targets)
        expected = torch.nn.functional.cross_entropy(scored, targets, reduction="sum")
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)


def test_greedy_generation_is_the_stock_models(decoder, stock, monkeypatch):
    monkeypatch.setitem(generation.BATCH_ROWS, "cpu", 4)
    free = generate(decoder, PROMPTS[0], ROWS, 30, stop_at())
    stop = [free[0][2], free[3][11], free[4][5]]  # so that rows finish at different times
    ours = generate(decoder, PROMPTS[0], ROWS, 30, stop_at(*stop))
    rows = [[*PROMPTS[0], *row] for row in ROWS]
    assert ours == plain_generate(stock, rows, 30, stop, 1, do_sample=False)
    assert len({len(tokens) for tokens in ours}) > 1


def test_rows_that_begin_alike_are_read_once_and_continued_as_if_alone(decoder, modules):
    rows = [[20, 21, 22], [20, 21], [20, 23, 22], [24, 21, 22], [20, 21, 22], []]
    alone = [generate(decoder, PROMPTS[0], [row], 6, stop_at(), modules=modules)[0] for row in rows]
    read = []
    decoder.register_forward_pre_hook(lambda _, arguments: read.append(len(arguments[0])))
    assert generate(decoder, PROMPTS[0], rows, 6, stop_at(), modules=modules) == alone
    assert read[0] == len(PROMPTS[0]) + 8


def test_generation_sees_the_prefix_adapters_and_shift_that_training_does(decoder, modules):
    shift, blank = torch.randn(9, 2 * decoder.width), [[]] * 9
    stop = set(range(0, 1000, 6))
    written = generate(decoder, PROMPTS[0], blank, 40, stop_at(*stop), modules=modules, shift=shift)
    rows = [Continuation(PROMPTS[0], tokens) for tokens in written]
    states = hidden_states(decoder, rows, modules, shift)
    assert [(state @ decoder.head.T).argmax(1).tolist() for state in states] == written


def test_constrained_generation_writes_only_the_answers_given(decoder):
    answers = [[40, 41, 2], [40, 2], [50, 51, 52, 2]]
    assert all(
        row in answers
        for row in generate(decoder, PROMPTS[0], ROWS, 9, stop_at(2), constrained_to(answers))
    )


def test_top_k_draws_the_k_likeliest_tokens_in_proportion():
    torch.manual_seed(0)
    logits = torch.tensor([0.05, 0.6, 0.2, 0.15]).log().expand(20_000, -1)
    shares = top_k(2)(logits, []).bincount(minlength=4) / 20_000
    assert shares.tolist() == pytest.approx([0, 0.75, 0.25, 0], abs=0.01)


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("bert", {}, "needs a causal language model"),
        ("gemma2", {}, "attention has softcap"),
        ("gemma3_text", {"final_logit_softcapping": 0.1}, "differs from its usual output"),
    ],
)
def test_a_model_that_would_be_computed_wrongly_is_refused(tmp_path, kind, config, message):
    backbone = Backbone.find(make_backbone(tmp_path, kind, [], **config))
    with pytest.raises(InputError, match=message):
        Decoder(backbone, torch.device("cpu"))
