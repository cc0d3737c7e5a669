"""The defining behaviour of each encoder baseline."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.utils import parameters_to_vector
from torch.optim.optimizer import register_optimizer_step_pre_hook

from trainers.data.task import Example, Task, by_intent
from trainers.methods.encoder import l_dnnc
from trainers.methods.encoder.batches import BatchSettings
from trainers.methods.encoder.pn_agem import project
from trainers.methods.encoder.prototypes import Episodes
from trainers.models.backbone import Backbone
from trainers.models.encoder import Encoder
from trainers.models.matcher import Matcher
from trainers.stream.loop import build_method

TRAINED = ["lc", "sc", "l-pn", "pn-agem", "pn-joint", "s-pn", "s-ple"]


@pytest.fixture(scope="module")
def tasks(demo):
    return list(demo.values())[:2]


@pytest.fixture
def new(quick_spec):
    return lambda name, **settings: build_method(quick_spec(name, **settings))


def texts(rows):
    return [row.text for row in rows]


def weights(module):
    return parameters_to_vector(module.parameters()).detach()


def accuracy(method, task):
    found = method.predict(texts(task.train), task.name)
    return np.mean([p.intent == row.intent for p, row in zip(found, task.train, strict=True)])


def unit_features(method, rows):
    features = method.encoder.embed(texts(rows)).double().numpy()
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@pytest.mark.parametrize("name", TRAINED)
def test_training_fits_labels_that_the_backbone_does_not_know(name, new, teach, tasks):
    rows = tasks[0].train[:24]
    task = Task("any.name/at all", tuple(Example(r.text, "abc"[n % 3]) for n, r in enumerate(rows)))
    steps = {"min_steps": 60} if name in ("lc", "sc") else {"episodes": 60}
    light = {"learning_rate": 2e-2, "adapter_rank": 32} if name == "s-ple" else {}
    method = new(name, **{"learning_rate": 3e-3, **steps, **light})
    frozen = new("frozen")
    teach(method, task)
    teach(frozen, task)
    assert accuracy(method, task) > 0.95 > accuracy(frozen, task)


@pytest.mark.parametrize("name", [*TRAINED, "l-dnnc", "slda", "ranpac"])
def test_a_task_of_one_row_is_learned_and_leaves_all_finite(name, new, teach, tasks):
    method = new(name)
    teach(method, Task("one", (Example("hello", "greet"),)))
    teach(method, tasks[0]).history()
    assert method.predict(["hi"], "one")[0].intent == "greet"
    assert all(tensor.isfinite().all() for tensor in method.state().tensors.values())


def test_a_small_task_gets_whole_passes_until_it_has_had_enough_steps():
    settings = BatchSettings(backbone="", batch_size=4, epochs=2, min_steps=10)
    rng = np.random.default_rng(0)
    assert len(settings.batches(40, rng)) == 20
    assert np.bincount(np.concatenate(settings.batches(10, rng))).tolist() == [4] * 10


def test_lc_moves_the_backbone_from_under_an_old_head_that_stays(new, teach, tasks):
    method = new("lc")
    teach(method, tasks[0])
    backbone, head = weights(method.encoder), weights(method.heads[tasks[0].name])
    teach(method, tasks[1])
    assert not torch.equal(weights(method.encoder), backbone)
    assert torch.equal(weights(method.heads[tasks[0].name]), head)


def test_l_pn_computes_old_prototypes_again_with_the_moved_backbone(new, teach, tasks):
    method, old = new("l-pn", learning_rate=1e-3), tasks[0]
    teach(method, old)
    before = method.prototypes[old.name]
    teach(method, tasks[1])
    means = [method.encoder.embed(texts(rows)).mean(0) for rows in by_intent(old.train).values()]
    torch.testing.assert_close(method.prototypes[old.name], torch.stack(means))
    assert not torch.allclose(method.prototypes[old.name], before, atol=1e-3)


@pytest.mark.parametrize(("name", "share"), [("pn-joint", 1), ("l-pn", 0)])
def test_only_pn_joint_trains_on_all_of_an_old_task_again(name, share, new, teach, tasks):
    method, seen = new(name, ways=99, episode_shots=99), set()
    teach(method, tasks[0])

    def note(encoder, inputs):
        seen.update(map(tuple, inputs[0] if torch.is_grad_enabled() else ()))

    method.encoder.register_forward_pre_hook(note)
    teach(method, tasks[1])
    old, fresh = ([tuple(r) in seen for r in method.encoder.tokens(texts(t.train))] for t in tasks)
    assert np.mean(old) == share
    assert all(fresh)


@given(arrays(float, (2, 5), elements=st.integers(-5, 5)))
def test_projection_removes_just_the_part_that_opposes_the_reference(vectors):
    g, r = vectors
    expected = g - (g @ r) / (r @ r) * r if g @ r < 0 else g
    found = project(torch.tensor(g).split([2, 3]), torch.tensor(r).split([2, 3]))
    assert torch.cat(found).numpy() == pytest.approx(expected, abs=1e-9)


def test_no_gradient_that_pn_agem_applies_opposes_the_memory(new, teach, tasks):
    method, old = new("pn-agem", episodes=6, replay_ways=99), tasks[0]
    teach(method, old)
    memory, cosines = method.memory[old.name], []
    assert [len(rows) for rows in by_intent(memory).values()] == [2] * len(by_intent(old.train))
    whole = Episodes(memory, method.encoder, np.random.default_rng(0)).draw(99, 2)

    def compare(*_):
        parameters = list(method.encoder.parameters())
        reference = torch.autograd.grad(method.loss(whole), parameters)
        applied, reference = (
            torch.cat([part.flatten() for part in parts])
            for parts in ([p.grad for p in parameters], reference)
        )
        cosines.append(torch.cosine_similarity(applied, reference, 0).item())

    # The new task separates each pair in the memory, so every raw gradient opposes the memory's.
    rival = tuple(Example(row.text, "ab"[n % 2]) for n, row in enumerate(memory))
    with register_optimizer_step_pre_hook(compare):
        teach(method, Task("rival", rival))
    assert cosines == pytest.approx([0] * 6, abs=1e-3)


@pytest.mark.parametrize("name", ["sc", "s-pn", "s-ple"])
def test_a_single_task_model_owes_nothing_to_earlier_tasks(name, trained, new, teach, tasks):
    (after, _), alone, last = trained(name), new(name), tasks[1]
    teach(alone, last)
    queries = texts(last.test)
    assert torch.equal(after.scores(queries, last.name), alone.scores(queries, last.name))
    assert not torch.equal(after.embed(queries, tasks[0].name), after.embed(queries, last.name))


@pytest.mark.parametrize("name", [*TRAINED, "l-dnnc", "slda", "ranpac"])
def test_footprints_follow_table_4(name, trained, tiny, tasks):
    stock = transformers.AutoModel.from_pretrained(tiny("bert"), add_pooling_layer=False)
    backbone, width = stock.num_parameters(), stock.config.hidden_size
    intents = [len(by_intent(task.train)) for task in tasks]
    shots = sum(len(task.train) for task in tasks)
    head, heads, means = (
        (width + 1) * max(intents),
        (width + 1) * sum(intents),
        width * sum(intents),
    )
    light = 2 * (2 * 10 * width + 2 * 8 * width)  # two layers, a prefix of 10, a rank of 8
    matcher = backbone + (width + 1) * (width + 2)
    expected = {
        "lc": (backbone + head, backbone + heads, 0),
        "sc": (backbone + head, 2 * backbone + heads, 0),
        "s-pn": (backbone, 2 * backbone + means, 0),
        "s-ple": (light, backbone + 2 * light + means, 0),
        "l-dnnc": (matcher, matcher, shots),
        "slda": (0, backbone + means + width**2, 0),
        "ranpac": (0, backbone + 64 * (width + 64 + sum(intents)), 0),
    }
    assert trained(name)[0].footprint() == expected.get(name, (backbone, backbone + means, shots))


def test_slda_is_lda_with_the_covariance_of_all_tasks(trained, tasks):
    method, _ = trained("slda", shrinkage=0.01)
    groups = [[unit_features(method, g) for g in by_intent(t.train).values()] for t in tasks]
    residuals = np.concatenate([group - group.mean(0) for task in groups for group in task])
    rows, width = residuals.shape
    precision = np.linalg.inv(0.99 * residuals.T @ residuals / rows + 0.01 * np.eye(width) / width)
    means = np.stack([group.mean(0) for group in groups[0]])
    gaps = unit_features(method, tasks[0].test)[:, None] - means
    distances = np.einsum("tid,de,tie->ti", gaps, precision, gaps)
    found = method.scores(texts(tasks[0].test), tasks[0].name).numpy()
    assert found == pytest.approx(1 / (1 + distances / width), abs=1e-4)


def test_ranpac_is_ridge_regression_on_all_tasks_at_once(trained, tasks):
    method, _ = trained("ranpac", ridge=0.05)

    def hidden(rows):
        return np.maximum(unit_features(method, rows) @ method.projection.numpy(), 0)

    first, inputs = tasks[0], hidden(tasks[0].train + tasks[1].train)
    targets = np.zeros((len(inputs), len(by_intent(first.train))))
    for index, row in enumerate(first.train):
        targets[index, method.intents[first.name].index(row.intent)] = 1
    solved = np.linalg.solve(inputs.T @ inputs + 0.05 * np.eye(64), inputs.T @ targets)
    found = method.scores(texts(first.test), first.name).numpy()
    assert found == pytest.approx(np.tanh(hidden(first.test) @ solved), abs=1e-3)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "mpnet"])
def test_dnnc_starts_as_the_nli_model(architecture, tiny, tmp_path):
    labels = {0: "contradiction", 1: "ENTAILMENT", 2: "neutral"}
    config = transformers.AutoConfig.from_pretrained(
        tiny(architecture), id2label=labels, initializer_range=0.3
    )
    torch.manual_seed(0)
    stock = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    stock.save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(architecture))
    tokenizer.save_pretrained(tmp_path)
    backbone = Backbone.find(str(tmp_path))
    pairs = [("book a flight", "i need a ticket to rome"), ("play some jazz", "what is my balance")]
    expected = stock(**tokenizer(pairs, padding=True, return_tensors="pt")).logits.softmax(1)[:, 1]
    found = Matcher(Encoder(backbone, torch.device("cpu")), backbone).probabilities(pairs)
    torch.testing.assert_close(found.float(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shortlist", [3, 999])
def test_dnnc_scores_an_intent_by_its_best_shortlisted_shot(shortlist, trained, tasks):
    (method, _), task = trained("l-dnnc", 1, shortlist=shortlist), tasks[0]
    query, table = task.test[0].text, method.encoder.model.embeddings.word_embeddings.weight

    def likeness(row):
        first, second = (table[ids].mean(0) for ids in method.encoder.tokens([query, row.text]))
        return torch.cosine_similarity(first, second, 0).item()

    best = dict.fromkeys(by_intent(task.train), 0.0)
    for row in sorted(task.train, key=likeness)[-shortlist:]:
        match = method.matcher.probabilities([(query, row.text)]).item()
        best[row.intent] = max(best[row.intent], match)
    found = method.scores([query], task.name)[0].tolist()
    assert found == pytest.approx(list(best.values()), abs=1e-7)


def test_dnnc_learns_that_rows_of_one_intent_entail_each_other(new, teach, tasks):
    groups = [rows[:3] for rows in by_intent(tasks[0].train).values()][:2]
    rows = (*groups[0], *groups[1])
    method = new("l-dnnc", learning_rate=5e-3, min_steps=150)
    teach(method, Task("pairs", rows))
    pairs = [(a, b) for a in rows for b in rows if a != b]
    found = method.matcher.probabilities([(a.text, b.text) for a, b in pairs])
    assert (found > 0.5).tolist() == [a.intent == b.intent for a, b in pairs]


def test_dnnc_smooths_its_targets(new, teach, tasks, monkeypatch):
    targets, loss = set(), l_dnnc.binary_cross_entropy_with_logits
    monkeypatch.setattr(
        l_dnnc, loss.__name__, lambda odds, to: targets.update(to.tolist()) or loss(odds, to)
    )
    teach(new("l-dnnc", label_smoothing=0.5), tasks[0])
    assert targets == {0.25, 0.75}


def test_dnnc_draws_its_negatives_from_the_nearest_rows_of_other_intents(new, tasks):
    method, rows = new("l-dnnc", shortlist=3), tasks[0].train
    sketches = method.matcher.mean_embeddings(texts(rows))
    rivals = [n for n, row in enumerate(rows) if row.intent != rows[0].intent]
    nearest = sorted(rivals, key=lambda n: -float(sketches[0] @ sketches[n]))[:3]
    assert method.candidates(rows)[0][1] == [(rows[0].text, rows[n].text) for n in nearest]


def test_lc_trains_its_head_at_a_rate_of_its_own(new, teach, tasks):
    rates = []
    with register_optimizer_step_pre_hook(
        lambda optimiser, *_: rates.append([group["lr"] for group in optimiser.param_groups])
    ):
        teach(new("lc", learning_rate=1e-4, head_learning_rate=1e-2), tasks[0])
    assert np.max(rates, axis=0) == pytest.approx([1e-4, 1e-2])


@pytest.mark.parametrize(
    ("name", "settings", "episodes"),
    [
        ("pn-joint", {"old_episodes": None}, [4, 4, 4]),
        ("pn-joint", {"old_episodes": 2}, [1, 1, 4]),
        ("pn-agem", {}, [4, 4, 4]),
    ],
)
def test_old_tasks_get_their_share_of_episodes(name, settings, episodes, new, teach, demo):
    method, three, drawn = new(name, episodes=4, **settings), list(demo.values())[:3], []
    owners = {
        tuple(row): number
        for number, task in enumerate(three)
        for row in method.encoder.tokens(texts(task.train))
    }

    def note(encoder, inputs):
        if torch.is_grad_enabled():
            drawn.append(owners[tuple(inputs[0][0])])

    teach(method, three[0])
    teach(method, three[1])
    method.encoder.register_forward_pre_hook(note)
    teach(method, three[2])
    assert np.bincount(drawn).tolist() == episodes
