import pytest

from benchmarks.results_page import PAGE, Runs, gap, render, verdict


def test_the_page_is_what_the_committed_results_give():
    assert PAGE.read_text("utf-8") == render(), "run python -m benchmarks.results_page"


def test_a_gap_is_taken_on_shared_seeds_only():
    def runs(*scores):
        return Runs([{"job": {"seed": n}, "metrics": {"score": x}} for n, x in enumerate(scores)])

    assert gap(runs(80, 10), runs(75)) == 5
    assert gap(runs(80), runs()) is None


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [([2, 3], "held (+2.0)"), ([2, None], "untested"), ([None, -1], "**failed** (-1.0)")],
)
def test_a_claim_holds_only_if_all_of_it_was_tested(gaps, expected):
    assert verdict(gaps) == expected
