import pytest

from benchmarks.page import PAGES, joined, updated, verdicts
from benchmarks.timing import Row


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_show_the_kept_figures(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- speed:" in text
    assert updated(text) == text, "run python -m benchmarks page"


def judged(rows):
    return {(each["job"], each["beside"]): each["verdict"] for each in verdicts(joined(rows))}


def test_one_slow_case_misses_a_target_and_an_absent_peer_meets_none():
    rows = [Row("kalman", "", {"ours": 1.0, "dynamax": theirs}) for theirs in (9.0, 50.0)]
    found = judged([*rows, Row("commands", "--help", {"command": 0.2})])
    assert found["Kalman smoothing", "dynamax"] == "**missed** in 1 of 2"
    assert found["Kalman smoothing", "statsmodels"] == "not measured"
    assert found["`--help`", ""] == "met"


def test_a_whole_job_is_judged_once_both_of_its_sides_are_measured():
    old, new = (Row("comparison", "`run an4`", times) for times in ({"old": 300}, {"new": 100}))
    assert judged([old])["`run an4`", "old"] == "not measured"
    assert judged([old, new])["`run an4`", "old"] == "met"
