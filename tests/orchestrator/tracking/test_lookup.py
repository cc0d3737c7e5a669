"""Exporting from a job, and the model card."""

import json

import pytest

import everlearn
from everlearn.editing.card import model_card
from orchestrator.jobs import Job, read_jobs
from orchestrator.tracking.lookup import Choice
from tests.orchestrator.simulated import record
from trainers.store.manifest import Manifest, TaskInfo
from trainers.stream.record import state_files, stream_folder


def stream_of(folder):
    return json.loads((folder / "everlearn.json").read_text())["stream"]


def test_a_methods_best_stream_by_dev_is_exported_with_a_card(
    command, here, tiny, workspace, pairs
):
    line = ["--benchmark=demo", "--tasks=travel,home", "--methods=frozen,slda", "--shots=2"]
    line += ["--orders=1", "--seeds=3", f"--set=backbone={tiny('bert')}", "--name=my <study>"]
    result = command("study", *line, "--no-ray", "--json")
    [job], folder = read_jobs(workspace.store), here / "model"
    runs = job.records(workspace.store)["slda"]
    for run, dev, test in zip(runs, (50, 70, 60), (90, 10, 20), strict=True):
        for split, score in ("dev", dev), ("test", test):
            getattr(run.stages[-1], split).update({t: {"score": score} for t in run.spec.order})
        run.write(stream_folder(workspace.store, run.key))

    assert "Give --method: frozen, slda" in command("export", job.name, folder, status=2)
    assert "Did you mean 'slda'" in command("export", job.key, folder, "--method=sda", status=2)
    assert "Did you mean 'my <study>'" in command("export", "my study", folder, status=2)
    other = result["methods"]["frozen"]["runs"][0]["run_id"]
    assert "is frozen, not slda" in command("export", other, folder, "--method=slda", status=2)
    command("export", job.name, folder, "--method", "slda")
    assert stream_of(folder) == runs[1].key
    card = folder / "README.md"
    text = card.read_text("utf-8")
    assert "| All tasks |  | 10.0 | 70.0 |" in text and "2 of 4 tasks, 2 shots" in text
    assert "part of Everlearn" in text and "<study>" not in text

    card.write_text(f"Mine above.\n{text}Mine below.\n", "utf-8")
    everlearn.learn(folder, pairs["music"], "music")
    text = card.read_text("utf-8")
    assert "70.0" not in text and "part of Everlearn" in text
    assert everlearn.load(folder).predict("play some jazz").intent

    best = stream_folder(workspace.store, runs[1].key)
    for name in state_files(best):
        best.delete(name)
    everlearn.export(result["run_id"], folder, method="SLDA", replace=True)
    text = card.read_text("utf-8")
    assert stream_of(folder) == runs[2].key and "| 20.0 | 60.0 |" in text
    assert text.startswith("Mine above.") and text.endswith("Mine below.\n")

    card.write_text("All mine.")
    [note] = everlearn.export(other, folder, replace=True).notes
    assert "README.md" in note and card.read_text() == "All mine."


@pytest.mark.parametrize(
    ("task", "built_in", "expected"),
    [
        ("CLINC150-2", True, "CC BY 3.0"),
        ("TOP-S1", True, "| TOP |"),
        ("MIT-Movie", True, "| MIT-Movie |"),
        ("CLINC150", False, "does not know the licences"),
    ],
)
def test_a_card_credits_the_sets_that_tasks_come_from(task, built_in, expected):
    run, job = record([task], [[90]]), Job(key="k", kind="run", name="n", built_in=built_in)
    tasks = {task: TaskInfo(labels=["a"], threshold=0)}
    manifest = Manifest(method="m", target="intent", settings={}, revision="0", tasks=tasks)
    assert expected in model_card(run, manifest, Choice(None, job))[1]
