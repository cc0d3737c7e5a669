"""The built-in spaces and studies, and the validation of a space."""

import optuna
import pytest

import search_spaces
from orchestrator.config import StudyConfig, SweepConfig
from orchestrator.plan import Planner, data_spec
from orchestrator.study import chosen_arms
from orchestrator.sweep.command import plan_sweep
from trainers.data.benchmarks import PUBLIC
from trainers.data.spec import Dataset
from trainers.data.task import Task
from trainers.errors import InputError
from trainers.methods.presets import resolve_settings
from trainers.methods.registry import all_methods, find_method


@pytest.fixture
def plan(here, tiny):
    def plan(file):
        method = file.get("method", "ple")
        generative = find_method(method).family == "generative"
        typed = {"benchmark": "demo", "set": {"backbone": tiny("gpt2" if generative else "bert")}}
        config = SweepConfig.merge(typed, file)
        return plan_sweep(Planner(config), config, (("travel", "home"), 0))[1]

    return plan


@pytest.mark.parametrize("name", search_spaces.built_in("space"))
def test_built_in_spaces_are_valid(plan, name):
    space = plan(search_spaces.load(name, "space"))
    _, settings = space.draw(optuna.create_study().ask())
    assert settings


def test_every_method_that_trains_has_a_space():
    assert set(all_methods()) - set(search_spaces.built_in("space")) <= {"frozen"}


@pytest.mark.parametrize("name", search_spaces.built_in("study"))
def test_built_in_studies_are_valid(here, monkeypatch, name):
    """With empty tasks under the benchmark's names, so that nothing is downloaded."""
    config = StudyConfig.merge({}, search_spaces.load(name, "study"))
    data = data_spec(config)
    benchmark = PUBLIC[data.benchmark]
    assert set(data.tasks) <= set(benchmark.tasks)
    target = "slots" if benchmark.recipe.startswith("slots") else "intent"
    tasks = {task: Task(task, ()) for task in data.tasks or benchmark.tasks}
    empty = Dataset(data.benchmark, target, tasks, benchmark.paper_orders)
    monkeypatch.setattr("orchestrator.plan.load_dataset", lambda spec, seed, protocol: empty)
    planner = Planner(config)
    assert planner.orders(config.orders) and planner.seeds(config.seeds)
    for arm in planner.arms(list(chosen_arms(config).values())):
        resolve_settings(arm.kind, arm.preset, target, arm.settings)


def test_a_range_is_whole_only_if_its_setting_is(plan):
    search = {"temperature": {"low": 1, "high": 2}, "ways": {"low": 2.0, "high": 9.0}}
    _, drawn = plan({"search": search}).draw(optuna.create_study().ask())
    assert 1 < drawn["temperature"] < 2 and isinstance(drawn["ways"], int)


def test_a_fixed_setting_is_not_searched_and_still_decides_conditions(plan):
    search = {"teacher": [True, False], "episodes": {"choices": [5], "when": {"teacher": True}}}
    search |= {"ways": [3]}
    space = plan({"search": search, "set": {"teacher": "false"}})
    assert space.draw(optuna.create_study().ask()) == ("ple", {"ways": 3})


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({}, "nothing to search"),
        ({"ways": 3}, "go under `set`"),
        ({"ways": {"low": 3}}, "low and high"),
        ({"ways": {"low": 9, "high": 3}}, "below high"),
        ({"ways": {"low": 3, "hihg": 9}}, "Did you mean 'high'"),
        ({"dropout": {"low": 0, "high": 0.5, "log": True}}, "above 0"),
        ({"prefix_length": [5, 9999]}, "less than or equal"),
        ({"memory": ["none", "randm"]}, "Did you mean 'random'"),
        ({"ways": {"choices": [3], "when": {"teacher": True}}, "teacher": [True]}, "before it"),
        ({"ways": {"choices": [3], "when": {"memory": "randm"}}}, "Did you mean 'random'"),
    ],
)
def test_a_bad_space_is_refused(plan, search, message):
    with pytest.raises(InputError, match=message):
        plan({"search": search})


def test_yaml_reads_exponents_and_refuses_repeats(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text("no-prune: true\nset: {learning_rate: 1e-4}")
    loaded = search_spaces.load(str(file), "space")
    assert loaded == {"no_prune": True, "set": {"learning_rate": 0.0001}}
    file.write_text("seeds: 1\nseeds: 2")
    with pytest.raises(InputError, match="given twice"):
        search_spaces.load(str(file), "space")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "orders:\n- &a0 [x, x, x, x, x]\n"
            + "".join(f"- &a{n + 1} [{f'*a{n}, ' * 5}]\n" for n in range(9)),
            "YAML aliases",
        ),
        ("orders: &a [*a]", "YAML aliases"),
        ("orders: " + "[" * 60 + "]" * 60, "levels of nesting"),
        ("seeds: 1" + ":1" * 1_000, "characters in a word"),
        ("#\n" * 100_001, "200,000 bytes"),
        ("seeds: !!bool many", "Cannot read"),
    ],
    ids=["aliases", "cycle", "depth", "number", "size", "tag"],
)
def test_yaml_that_is_too_costly_or_odd_is_refused(tmp_path, content, message):
    (file := tmp_path / "config.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        search_spaces.load(str(file), "config")


def test_yaml_may_share_settings_through_an_alias(tmp_path):
    (file := tmp_path / "config.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}")
    assert search_spaces.load(str(file), "config")["b"] == {"x": 1, "y": 2}
