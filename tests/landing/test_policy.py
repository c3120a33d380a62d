"""The decision to land, run again, check the head, blame the task or hold the project."""

import pytest
from states import run

from papabot.core.check_results import Step
from papabot.landing.policy import Evidence, Head, Verdict, judge

PASS, FAIL, FAIL_AGAIN = run(at=0), run(fails="test", at=10), run(fails="test", at=20)
CROWDED = run(fails="test", at=20, ran_concurrently=True)
OWN_CHECK = run(fails="own", commands=("test", "own"))
SETUP = run(fails="make", commands=("make",), step=Step.SETUP)
UNKNOWN, GREEN, RED = Head(["test"]), Head(["test"], passed=["test"]), Head(["test"], red=FAIL)


def having_seen(*results, earlier=()):
    evidence = Evidence()
    for result in results:
        evidence.learn(result, earlier)
    return evidence


NOTHING, PASSED_SINCE = Evidence(), having_seen(run(at=30))
SIDE_BY_SIDE = having_seen(run(at=30), run(at=30.2))
FLAKY = having_seen(run(at=30), earlier=[FAIL])

CASES = {
    "no result yet": ([], NOTHING, GREEN, Verdict.RUN),
    "a pass": ([PASS], NOTHING, UNKNOWN, Verdict.PASSED),
    "a pass on a red head is the fix": ([PASS], NOTHING, RED, Verdict.PASSED),
    "one failure is run again": ([FAIL], PASSED_SINCE, GREEN, Verdict.RUN),
    "a pass after a failure": ([FAIL, PASS], NOTHING, GREEN, Verdict.PASSED),
    "two failures on a head of which nothing is known": ([FAIL, FAIL_AGAIN], NOTHING, UNKNOWN, Verdict.CHECK_HEAD),
    "a service may have died since the head passed": ([FAIL, FAIL_AGAIN], having_seen(PASS), GREEN, Verdict.CHECK_HEAD),
    "the pass since may be another task's fix": ([FAIL, FAIL_AGAIN], PASSED_SINCE, UNKNOWN, Verdict.CHECK_HEAD),
    "the head is green, and the check has passed since": ([FAIL, FAIL_AGAIN], PASSED_SINCE, GREEN, Verdict.FAILED),
    "the second failure may be a collision": ([FAIL, CROWDED], PASSED_SINCE, GREEN, Verdict.RUN),
    "unless the suite has passed beside itself": ([FAIL, CROWDED, CROWDED], SIDE_BY_SIDE, GREEN, Verdict.FAILED),
    "a known flaky check gets more runs": ([FAIL, FAIL_AGAIN], FLAKY, GREEN, Verdict.RUN),
    "but not for ever": ([FAIL, FAIL_AGAIN] * 2, FLAKY, GREEN, Verdict.FAILED),
    "on a red head, work is checked once": ([FAIL], NOTHING, RED, Verdict.RED_HEAD),
    "a task's own check is never the head's": ([OWN_CHECK] * 2, NOTHING, RED, Verdict.FAILED),
    "setup may be the head's": ([SETUP] * 2, NOTHING, GREEN, Verdict.CHECK_HEAD),
    "without a head, two failures are enough": ([FAIL, FAIL_AGAIN], NOTHING, None, Verdict.FAILED),
    "a check that the red head passes is the task's": (
        [FAIL, FAIL_AGAIN],
        PASSED_SINCE,
        Head(["test", "lint"], passed=["test"], red=run(fails="lint", commands=("test", "lint"))),
        Verdict.FAILED,
    ),
}


@pytest.mark.parametrize(("results", "evidence", "head", "verdict"), CASES.values(), ids=CASES)
def test_the_verdict(results, evidence, head, verdict):
    assert judge(results, evidence, head) is verdict


def test_runs_that_barely_overlap_do_not_show_that_a_suite_can_run_beside_itself():
    assert not having_seen(run(at=0), run(at=0.9)).parallel_safe
    assert not having_seen(PASS, PASS).parallel_safe


def test_a_failure_that_a_collision_explains_does_not_make_a_check_flaky():
    assert not having_seen(run(at=30), earlier=[CROWDED]).flaky


@pytest.mark.parametrize(
    ("facts", "is_concurrent", "runs"),
    [
        ({}, False, 2),
        ({}, True, 3),
        ({"steady": {"test"}}, True, 2),
        ({"may_collide": {"test"}}, False, 2),
        ({"may_collide": {"test"}, "parallel_safe": {"test"}}, False, 4),
    ],
)
def test_how_many_runs_a_failure_gets(facts, is_concurrent, runs):
    assert Evidence(**facts).runs_needed(run(fails="test", ran_concurrently=is_concurrent)) == runs


def test_a_third_failure_in_a_row_shows_that_a_command_is_steady():
    evidence, failure = Evidence(), run(fails="test")
    evidence.learn(failure, [failure])
    assert not evidence.steady
    evidence.learn(failure, [failure, failure])
    assert evidence.steady == {"test"}
