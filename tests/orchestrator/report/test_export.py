import csv

import pyarrow.parquet as pq
from pytest import approx

from orchestrator.jobs import Sweep, Trial, read_jobs
from orchestrator.report.export import data_files
from orchestrator.report.files import write_files
from orchestrator.report.results import read_results
from orchestrator.statistics import analyse_study
from tests.orchestrator.simulated import record, save


def export_tables(store, folder):
    write_files({folder / name: data for name, data in data_files(read_results(store)).items()})


def read(folder, name):
    """The rows of the CSV file, and of the Parquet file."""
    with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file)), pq.read_table(folder / f"{name}.parquet").to_pylist()


def test_the_formats_hold_the_analysis(filled, report):
    folder = report.parent
    expected = analyse_study(read_jobs(filled)[0].records(filled))["methods"]["ple"]
    for rows in read(folder, "methods"):
        assert [float(rows[0][key]) for key in ("mean", "ci95_low", "ci95_high", "aopd")] == approx(
            [expected["mean"], *expected["ci95"], expected["aopd"]]
        )
    assert f"ple & 30 & {expected['mean']:.1f} & " in (folder / "tables.tex").read_text("utf-8")
    counts = {name: len(read(folder, name)[0]) for name in ("runs", "scores", "trials")}
    assert counts == {"runs": 60 + 8, "scores": 60 * 45 + 8 * 6, "trials": 40}


def test_names_are_no_formulas_but_numbers_keep_their_sign(store, tmp_path):
    save(store, "run", "@job", {"=1+1": [record(["-a", '予,"約'], [[90], [70, 80]])]})
    export_tables(store, tmp_path)
    (text,), (exact,) = read(tmp_path, "runs")
    assert (text["job"], text["method"], text["order"]) == ("'@job", "'=1+1", "'-a,予,\"約")
    assert (text["backward_transfer"], exact["method"]) == ("-20.0", "=1+1")


def test_a_setting_may_change_its_type_between_trials(store, tmp_path):
    values = [4, "all", None, [1, 2]]
    trials = [Trial(number=0, state="pruned", params={"keep": v}, values=[99]) for v in values]
    save(store, "sweep", "mixed", {}, Sweep(trials=trials))
    export_tables(store, tmp_path)
    rows = read(tmp_path, "trials")[1]
    assert [row["params.keep"] for row in rows] == ["4", "all", None, "[1, 2]"]
    assert "score" not in rows[0]
