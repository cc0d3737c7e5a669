"""`everlearn.run`, `.study`, `.sweep` and `.results`, from a script and from a notebook."""

import logging
import os
import signal
import sys
from pathlib import Path

import pytest

import everlearn
from everlearn.experiments import functions
from everlearn.experiments.starting import CONFIGS
from tests.orchestrator.harness import DIAL, Process, alive, wait_for

CELLS = [
    "import everlearn, torch\nfrom pydantic import Field",
    "WEIGHTS = {'right': 1.0}\nrows = object()",
    "from trainers.methods.encoder.frozen import Frozen\nclass Mine(Frozen):\n    name = 'old'",
    "class Own(Frozen.Settings):\n    sign: float = Field(1.0)",
    "def scaled(rows, sign):\n    return torch.mul(rows, sign * WEIGHTS['right'])",
    "class Mine(Frozen):\n    name, Settings = 'mine', Own\n"
    "    def scores(self, texts, task):\n"
    "        return scaled(super().scores(texts, task), self.settings.sign)",
    "arms = {'worse': {'method': Mine, 'set': {'sign': -1}}}\n"
    "everlearn.study(methods=[Mine, Frozen, 'worse'], arms=arms, orders=1, seeds=1, **OPTIONS)",
]


@pytest.fixture
def options(here, tiny):
    return {"benchmark": "demo", "tasks": ["travel", "home"], "set": {"backbone": tiny("bert")}}


def test_the_keywords_are_the_keys_of_a_config():
    for kind, (config, *_) in CONFIGS.items():
        keywords = getattr(functions, f"{kind.title()}Options").__annotations__
        assert keywords.keys() == config.model_fields.keys() - {"source"}


@pytest.mark.ray
def test_jobs_leave_the_caller_as_it_was_and_their_streams_are_rows(options, control, workspace):
    def caller():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), handlers, logging.root.level, [*logging.root.handlers], Path.cwd()

    options["set"]["control"], before = control.folder, caller()
    one = everlearn.run(method=DIAL, order=["home", "travel"], no_ray=True, **options)
    search = {"search": {"decay": [0.125, 0]}, "trials": 2, "orders": 1, "final_streams": 0}
    swept = everlearn.sweep(method=DIAL, confirm_orders=0, name="a sweep", **search, **options)
    table = everlearn.results()
    assert caller() == before
    first, trials = table.iloc[0], table[table.job == "a sweep"]
    assert (first.order, first.score, first.run_id) == (
        *("home,travel", one["metrics"]["score"], one["run_id"]),
    )
    values = {each["number"]: each["value"] for each in swept["trials"] if each["value"]}
    assert values.items() <= dict(zip(trials.trial, trials.dev_score, strict=True)).items()
    assert trials.score.isna().all() and set(trials.subset) == {"2 of 4 tasks"}


def test_bad_options_raise_with_their_cause(options):
    with pytest.raises(everlearn.InputError, match="Did you mean 'methods'"):
        everlearn.study(metods=["frozen"], **options)
    with pytest.raises(everlearn.InputError, match="cannot be <object"):
        everlearn.run(seed=object())
    with pytest.raises(everlearn.InputError, match="is no workspace"):
        everlearn.results("elsewhere")


def test_an_error_shows_no_password(options):
    with pytest.raises(everlearn.InputError) as raised:
        everlearn.run(**options | {"method": "frozen", "order": ["db://user:hunter2@localhost/x"]})
    assert "db://***@localhost/x" in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_method_from_a_notebook_is_studied_and_exported(options, here, workspace):
    notebook = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {[f"OPTIONS = {options | {'no_ray': True, 'name': 'mine'}!r}", *CELLS]!r}:
    shell.run_cell(cell + "\\nNone", store_history=True).raise_error()
"""
    Process([sys.executable, "-c", notebook], here, {"IPYTHONDIR": str(here / "ipython")}).finish()
    table = everlearn.results().set_index("method")
    assert table.score["mine"] == table.score["frozen"] > table.score["worse"]
    assert table.sign["worse"] == -1
    assert workspace.client().get_run(table.run_id["mine"]).info.run_name == "mine o1 s0"
    everlearn.export("mine", "model", method="mine")
    [file] = (workspace.folder / "methods").glob("*.py")
    assert (
        everlearn.load("model", method=f"{file}:mine").predict("book a flight").task
        in options["tasks"]
    )


def test_a_job_ends_with_its_caller(options, control, here):
    options["set"]["control"] = str(control.folder)
    control.close("dial-home")
    script = f"import everlearn; everlearn.run(method={DIAL!r}, no_ray=True, **{options!r})"
    caller = Process([sys.executable, "-c", script], here)
    workers = control.held(caller, "dial-home")
    caller.process.kill()
    assert wait_for(lambda: not alive(workers), "the job's end", 60)


@pytest.mark.ray
def test_the_example(here, pretrained):
    script = Process([sys.executable, Path(__file__).parents[2] / "examples/paper.py"], here)
    assert script.process.wait(500) == 0, script.err.read_text()
    assert {".tex", ".pdf"} <= {file.suffix for file in (here / "paper").iterdir()}
    assert "slda" in script.out.read_text()


SCRIPT = """
import xml.dom.minidom
from everlearn import InputError
from everlearn.experiments.classes import reference
from trainers.store.storage import Store

RATE = 0.1
class Mine:
    name, rate = "mine", RATE
    def answer(self):
        return xml.dom.minidom.parseString("<first/>").firstChild.tagName
first = Mine
class Mine:
    name = "mine"
    def answer(self):
        return "second"
for _ in "x":
    class Mine:
        name = "mine"
        def answer(self):
            return "nested"

def attempt(method):
    try:
        return open(reference(method, Store(FOLDER)).rpartition(":")[0]).read()
    except InputError as error:
        return str(error)

assert "<first/>" in attempt(first) and "__import__('xml.dom.minidom')" in attempt(first)
assert "not at the top level" in attempt(Mine)
RATE = 0.9
assert "has changed since" in attempt(first)
"""


def test_a_class_is_written_down_as_it_is_or_refused(here):
    (here / "script.py").write_text(f"FOLDER = {str(here)!r}{SCRIPT}")
    assert Process([sys.executable, "script.py"], here).finish() is None
