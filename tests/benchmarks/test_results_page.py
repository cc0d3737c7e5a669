import re

import pytest

from benchmarks.claims import Claim
from benchmarks.experiments import COMMANDS, FOLDER, result
from benchmarks.results_page import PAGE, render


def study(**scores):
    """From each method's scores as [order][seed]."""

    def runs(table):
        return [
            {"tasks": [f"order {order}"], "seed": seed, "metrics": {"score": score}}
            for order, row in enumerate(table)
            for seed, score in enumerate(row)
        ]

    return {"methods": {name: {"runs": runs(table)} for name, table in scores.items()}}


def test_the_page_is_what_the_committed_results_give():
    assert PAGE.read_text("utf-8") == render(), "run python -m benchmarks.results_page"


def test_each_result_is_from_its_listed_command():
    found = {file.stem: result(file.stem)["command"] for file in FOLDER.glob("*.json")}
    assert found == {name: f"everlearn {line}" for name, line in COMMANDS.items()}


def test_no_verdict_lacks_an_interval():
    verdicts = re.findall(r".*\| \**(?:supported|contradicted|undecided).*", render())
    assert verdicts and all(re.search(r"\[\S+, \S+\]", row) for row in verdicts)


def test_a_difference_pairs_runs_by_order_and_seed():
    found = Claim("", methods=("a", "b")).differences(study(a=[[80, 10], [70, 20]], b=[[75, 11]]))
    assert found.cells == {(("order 0",), 0): 5, (("order 0",), 1): -1}


def test_one_method_is_compared_across_its_orders():
    found = Claim("", methods=("a",)).differences(study(a=[[80, 10, 5], [70, 14, 6]]))
    assert found.mean == 5
    assert found.interval() == pytest.approx([5 - 4.303 * 7**0.5, 5 + 4.303 * 7**0.5], abs=0.01)


@pytest.mark.parametrize(
    ("limit", "interval", "verdict"),
    [
        ({}, [0.1, 3], "supported"),
        ({}, [-0.1, 3], "undecided"),
        ({}, [-3, -0.1], "contradicted"),
        ({}, None, "undecided"),
        ({"above": -1}, [-0.9, -0.1], "supported"),
        ({"below": 0}, [-3, -0.1], "supported"),
        ({"below": 2}, [2.1, 3], "contradicted"),
        ({"below": 2}, [1, 3], "undecided"),
    ],
)
def test_only_an_interval_on_one_side_decides_a_claim(limit, interval, verdict):
    assert Claim("", **limit).verdict(interval) == verdict
