"""Tables and figures for a paper."""

import re
import shutil
import statistics
import subprocess
from xml.etree import ElementTree

import pytest

from orchestrator.report.files import write_files
from orchestrator.report.latex import escape, latex_file
from orchestrator.report.paper_tables import job_tables
from orchestrator.report.printing import print_files
from orchestrator.report.results import read_results
from orchestrator.report.search import trials_table
from tests.orchestrator.simulated import grid, record, save, search
from trainers.errors import InputError

ODD = r"""[a_b] 5% & $\x{#}^^~ <|> "q" `r'' a--b é"""


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("orchestrator.report.results.DETAILED", 0)


def study(store, name, levels, seeds=8, **about):
    """Streams of two tasks. A method that is named `replay` keeps 40 rows."""
    arms = {
        method: [
            record("AB", [[90], [level, level + seed * (1 + level / 1e5)]], seed, method + name)
            for seed in range(seeds)
        ]
        for method, level in levels.items()
    }
    for method, runs in arms.items():
        for run in runs:
            run.stages[-1].footprint = {"stored_examples": 40 * (method == "replay")}
            run.spec = run.spec.model_copy(update={"protocol": about.get("protocol", "task")})
    job = save(store, "study", name, arms).model_copy(update=about)
    job.write(store)


def check_compiles(folder, text, options="", packages="booktabs,graphicx"):
    """pdfLaTeX must find no table too wide or too tall."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on the PATH")
    start = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "paper.tex").write_text(f"{start}\n{text}\n\\end{{document}}", "utf-8")
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search(r"Overfull \\hbox.*\n ?\[\] *\n|Float too large", done.stdout), done.stdout


def test_a_table_has_deviations_the_best_in_bold_and_marks(store):
    study(store, "s", {"near": 80.01, "replay": 80.02, "far": 60}, subset="2 of 9 tasks")
    table = job_tables(*read_results(store))[0]
    deviation = statistics.stdev(range(8)) * (1 + 60 / 1e5)
    assert table.header == ["Method", "Rows kept", "Score", "A", "B"]
    assert [row[:2] for row in table.rows] == [["replay", "40"], ["near", "0"], ["far", "0"]]
    assert table.rows[2][2:] == [
        f"61.8 ± {deviation / 2:.1f}†",
        "60.0 ± 0.0",
        f"63.5 ± {deviation:.1f}",
    ]
    assert "†" not in table.rows[0][2]
    assert table.bold == {(row, column) for row in (0, 1) for column in (2, 3, 4)}
    assert "8 runs (1 order, 8 seeds)" in table.caption and "2 of 9 tasks" in table.caption


def test_the_least_forgetting_is_best_and_few_runs_get_no_mark(store):
    study(store, "s", {"good": 80, "bad": 60}, seeds=2)
    table = job_tables(*read_results(store))[1]
    assert (0, table.header.index("Forgetting")) in table.bold and table.rows[0][0] == "good"
    assert "†" not in str(table.rows) and "too few runs" in table.caption


def test_studies_stand_side_by_side_only_under_one_protocol(store, no_figures):
    study(store, "one", {"replay": 80, "m": 60}, benchmark="first")
    study(store, "two", {"m": 70}, benchmark="second", subset="5 shots")
    study(store, "three", {"m": 30}, benchmark="third", protocol="class")
    files = {name: text.decode() for name, text in print_files(read_results(store)).items()}
    assert [name for name in files if name.startswith("studies")] == ["studies-task.tex"]
    table = files["studies-task.tex"]
    assert "first & second \\\\" in table and "third" not in table and "two (5 shots)" in table
    assert re.search(r"replay & 40 & \\textbf\{81\.8 .*\} & -- ", table)
    own = [text for name, text in files.items() if name.startswith("one-")]
    assert own and all("replay (40)" in text or "replay & 40" in text for text in own)


def test_the_tables_compile_and_fit(report, store, tmp_path, no_figures):
    methods = {f"{ODD} {number}": (80, 1) for number in range(2)}
    save(store, "study", ODD, grid(methods, [ODD, "x" * 90, "*"], orders=2, seeds=1))
    study(store, "many", {f"method-{number}": 50 + number for number in range(40)}, seeds=1)
    texts = [file.read_text("utf-8") for file in report.parent.glob("*.tex")]
    texts += [text.decode() for text in print_files(read_results(store)).values()]
    texts.append(latex_file([trials_table(search(2000))]).decode())
    for options in "", "twocolumn":
        check_compiles(tmp_path, "\\clearpage\n".join(texts), options)
    check_compiles(tmp_path, (report.parent / "tables.tex").read_text("utf-8"), packages="booktabs")


def test_latex_is_escaped():
    assert escape("[a_b]\n\n50% & $\\x{}--") == r"{[}a\_b] 50\% \& \$\textbackslash{}x\{\}-{}-"


def test_figures_are_a_column_wide_with_their_legends(report):
    figure = ElementTree.parse(report.with_name("a-study-scores.svg")).getroot()
    assert figure.get("width") == "234pt"
    assert {"ple", "finetune", "made-up, task given"} <= set(figure.itertext())
    stems = [{file.stem for file in report.parent.glob(f"*.{end}")} for end in ("pdf", "svg")]
    assert stems[0] == stems[1] >= {"a-study-tasks", "a-sweep-history", "a-sweep-pareto"}
    assert b"/Type3" not in report.with_name("a-study-scores.pdf").read_bytes()


def test_a_method_looks_the_same_in_every_report(store):
    study(store, "one", {"a": 80, "b": 60}, seeds=1)
    study(store, "two", {"c": 70, "b": 90}, seeds=1)
    [one], [two] = (read_results(store, [name]) for name in ("one", "two"))
    assert one.styles == two.styles
    assert all(len(set(traits)) == 3 for traits in zip(*one.styles.values(), strict=True))


@pytest.mark.parametrize("end", ["pdf", "svg"])
def test_a_figure_replaces_only_our_own(end, report, tmp_path):
    own = shutil.copy(report.with_name(f"a-study-scores.{end}"), tmp_path / f"figure.{end}")
    edited = own.read_bytes().replace(b"Everlearn", b"An editor")
    write_files({own: edited})
    with pytest.raises(InputError, match="did not write it"):
        write_files({own: b""})


def test_only_the_named_jobs_are_reported(command, workspace, here):
    for name in "one", "two":
        save(workspace.store, "sweep", name, {}, search(3))
    written = command("report", "--job", "two", "--tables", "out", "--json")
    assert {name.rpartition("/")[2][:4] for name in written["tables"]} == {"tabl", "two-", "tria"}
    assert ">one<" not in (workspace.folder / "report.html").read_text("utf-8")
    assert "Did you mean 'one'" in command("report", "--job", "on", status=2)
