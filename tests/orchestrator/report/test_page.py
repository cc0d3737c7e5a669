import html
import re
from xml.etree import ElementTree

import pytest

from orchestrator.jobs import Job, Sweep, Trial, read_jobs
from orchestrator.report.figures import svg
from orchestrator.report.files import write_files
from orchestrator.report.heat_maps import matrix_figure
from orchestrator.report.page import render_report
from orchestrator.report.results import read_results
from orchestrator.report.sections import job_blocks
from orchestrator.sweep.importance import importance
from tests.orchestrator.simulated import grid, record, save, search
from trainers.errors import InputError
from trainers.stream.loop import run_stream
from trainers.stream.spec import make_spec

ODD_NAMES = ["<b>x</b>&amp;", r"$5 \bad $6", "予約_注文"]


def written(store, names=()):
    return render_report(read_results(store, names))


def titles(text):
    return [html.unescape(title) for title in re.findall("<h3>(.*?)</h3>", text)]


def test_every_figure_is_there(report):
    found = "\n".join(titles(report.read_text("utf-8")))
    wanted = (
        "Mean test score, spread over orders, Learning curves, Paired comparisons, "
        "Each task's test score, "
        "Test scores in the worst order, Which task hurts which, t-SNE, Most confused intents, "
        "Pseudo samples, Diversity, Scores without the task's name, Search history, "
        "Parameter importance, Pareto front, Best settings"
    )
    assert [title for title in wanted.split(", ") if title not in found] == []


@pytest.mark.filterwarnings("error")
def test_names_stay_text(store):
    arms = grid(dict.fromkeys(ODD_NAMES[:2], (80, 1)), ODD_NAMES, orders=2, seeds=1)
    save(store, "study", ODD_NAMES[0], arms)
    text = written(store)
    assert "<b>" not in text
    figure = svg(matrix_figure(arms[ODD_NAMES[0]][0], "test"))
    for drawing in figure, "".join(re.findall("<svg.*?</svg>", text, re.DOTALL)):
        assert set(ODD_NAMES) <= set(ElementTree.fromstring(f"<a>{drawing}</a>").itertext())


def test_a_matrix_can_be_drawn_before_its_stream_ends():
    (axes,) = matrix_figure(record("ABC", [[90], [70.04, 80]]), "dev").axes
    cells = {text.get_position(): text.get_text() for text in axes.texts if text.get_text()}
    assert cells == {(0, 0): "90.0", (0, 1): "70.0", (1, 1): "80.0"}


def test_a_real_run(store, demo, tiny):
    spec = make_spec("frozen", list(demo.values())[:2], overrides={"backbone": tiny("bert")})
    run = run_stream(spec, demo, store)
    save(store, "run", "real", {"frozen": [run]})
    text = written(store)
    assert f"frozen {run.metrics('test')['score']:.1f} on test" in text
    assert "t-SNE" in text and "Most confused intents" in text


def test_unfinished_and_failed_work_is_reported(store):
    failed = Sweep(trials=[Trial(number=0, state="failed", error="Out of memory")])
    save(store, "sweep", "failed", {}, failed)
    joint = [record("AB", [[], [70, 80]], method="multi")]
    save(store, "study", "stopped", {"multi": joint, "m": [record("AB", [[90]])]})
    Job(key="new", kind="run", name="not begun", arms={"m": ["absent"]}).write(store)
    text = written(store)
    for fact in "Out of memory", "1 of 2 runs finished", "multi 75.0", "0 of 1 run finished":
        assert fact in text


def test_old_jobs_are_listed_without_figures_unless_asked_for(store, monkeypatch):
    monkeypatch.setattr("orchestrator.report.results.DETAILED", 1)
    jobs = [save(store, "run", f"run {n}", {"m": [record("A", [[90 + n]], n)]}) for n in range(3)]
    text = written(store)
    assert text.count("<section") == 1 and "m 90.0 on test" in text
    text = written(store, [jobs[0].key])
    assert "Learning curves on dev" in titles(text) and "run 2" not in text


def test_the_main_figure_is_on_test_and_names_the_subset(store):
    run = record("AB", [[90], [70, 80]])
    for stage in run.stages:
        stage.dev = {task: {"score": 10} for task in stage.dev}
    job = save(store, "run", "a run", {"m": [run]})
    job.subset = "2 of 9 tasks"
    job.write(store)
    chart = next(job_blocks(*read_results(store)))
    assert chart.figure.axes[0].lines[0].get_xydata().tolist() == [[1, 90], [2, 75]]
    assert "2 of 9 tasks" in chart.caption


def test_importance_finds_what_matters_and_not_what_depends_on_it():
    shares = importance(search(100))
    assert list(shares)[:2] == ["learning_rate", "method"]
    assert shares["rank"] < 0.05
    assert importance(search(3)) == {}


def test_mistakes_are_named(store, tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        written(store)
    Job(key="job", kind="run", name="job").write(store)
    with pytest.raises(InputError, match=r"Cannot write .*Is a directory"):
        write_files({tmp_path / "workspace": b""})
    Job(key="job", kind="run", name="job", format=99).write(store)
    with pytest.raises(InputError, match="later Everlearn"):
        read_jobs(store)
