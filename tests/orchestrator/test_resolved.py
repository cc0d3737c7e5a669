"""A job's resolved config repeats it, and its subset of the data is described."""

import json
import os
import shutil

import pytest

from orchestrator.config import JobConfig
from orchestrator.jobs import read_jobs
from orchestrator.plan import Planner
from orchestrator.resolved import subset
from tests.orchestrator.harness import PLUGINS

QUICK = ("--no-ray", "--json")
SMALL = {"orders": 1, "seeds": 1, "final_streams": 0}
OPTIONS = {
    "run": {"method": "mine.py:dial", "name": "1e4"},
    "study": {"methods": ["mine.py:dial", "best.yaml"], "against": "best.yaml", **SMALL},
    "sweep": {"method": "mine.py:dial", "search": {"backbone": ["bert"]}, "trials": 1, **SMALL},
}


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_jobs_config_continues_it_from_any_directory(kind, command, here, tiny, workspace):
    (here / "mine.py").write_text(f"{PLUGINS.read_text()}# A module of its own.\n")
    shutil.copytree(tiny("bert"), "bert")
    (here / "best.yaml").write_text("{method: 'mine.py:knob', set: {backbone: bert, clicks: 2}}")
    rows = [f"card {number},intent {number % 2}" for number in range(40)]
    (here / "rows.csv").write_text("\n".join(["text,intent", *rows]))
    (here / "bank.csv").symlink_to("rows.csv")
    own = {"confirm_orders": 0} if kind == "sweep" else {"set": {"backbone": "bert"}}
    if kind == "sweep":
        own |= {"method": "frozen"}
    (here / "mine.yaml").write_text(json.dumps({"data": "bank.csv", **OPTIONS[kind], **own}))
    first = command(kind, "mine.yaml", "--shots", 3, *QUICK)

    [job], [file] = read_jobs(workspace.store), (workspace.folder / "configs").iterdir()
    assert job.subset == "3 shots" and job.config["precision"] == job.precision
    (here / "best.yaml").unlink()
    os.chdir(workspace.folder)
    assert command(kind, file, "--workspace", workspace.folder, *QUICK) == first
    [again] = read_jobs(workspace.store)
    assert (again.name, again.config, again.earlier_configs) == (job.name, job.config, [])


def test_a_study_that_grew_keeps_each_config_and_none_has_a_password(command, config, workspace):
    file = config(methods=[f"{PLUGINS}:dial"], tasks="home", **SMALL)
    for seed in 0, 1, 0:
        command(
            "study", file, "--seed", seed, "--shard", "1/1", "--name", "db://me:secret@a", *QUICK
        )
    [job] = read_jobs(workspace.store)
    assert [each["seed"] for each in (*job.earlier_configs, job.config)] == [1, 0]
    files = {file.name: file.read_text() for file in (workspace.folder / "configs").iterdir()}
    assert files == job.config_files() and "secret" not in str(files)


@pytest.mark.parametrize(
    ("options", "tasks", "words"),
    [
        ({"set": {"test_rows": 1000}}, 4, ""),
        ({}, 3, "3 of 4 tasks"),
        (
            {"tasks": "home,music", "shots": 5, "set": {"test_rows": 10, "dev_rows": 4}},
            2,
            "2 of 4 tasks, 5 shots, 10 test rows each, 4 dev rows each",
        ),
        ({"tasks": "home", "set": {"split_into": 2}}, 2, "home cut into 2 tasks"),
    ],
)
def test_a_subset_is_named(options, tasks, words):
    planner = Planner(JobConfig(benchmark="demo", **options))
    assert subset(planner, list(planner.dataset.tasks)[:tasks]) == words
