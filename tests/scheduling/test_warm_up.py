"""Where `setup` is run ahead, for executors and for the checks."""

import pytest
from states import EXECUTOR, NOW, board, entry, run, running

from papabot.scheduling.ledger import Ledger
from papabot.scheduling.warm_up import CheckWarmUps, ExecutorWarmUps

APP = {"setup": "install", "setup_inputs": ["lock"], "checks": ["test"]}
IDLE = EXECUTOR.replace(name="b", instance="b")


def busy(tasks=3, *, since=NOW - 100, **rules):
    entries = [entry(1, running(at=since)), *map(entry, range(2, tasks + 1))]
    return board(*entries, settings={"projects": {"app": APP | rules}}, executors=(EXECUTOR, IDLE))


@pytest.mark.parametrize(
    ("state", "executor", "project"),
    [
        (busy(), IDLE, "app"),
        (busy(tasks=1), IDLE, None),
        (busy(since=NOW - 1), IDLE, None),
        (busy(setup_inputs=None), IDLE, None),
        (busy(), IDLE.replace(host="far"), None),
        (busy(), IDLE.replace(instance=None), None),
    ],
)
def test_an_idle_executor_warms_up_once_if_it_will_be_needed(state, executor, project):
    warm_ups = ExecutorWarmUps()
    assert [warm_ups.take(state, executor) for _ in range(2)] == [project, None]


def test_an_executor_looks_again_soon_until_it_is_warm():
    warm_ups = ExecutorWarmUps()
    assert warm_ups.may_be_due_soon(busy(since=NOW - 1))
    warm_ups.take(busy(), IDLE)
    assert not warm_ups.may_be_due_soon(busy())


@pytest.mark.parametrize(
    ("state", "projects", "count"),
    [(busy(), ["app"], 2), (busy(tasks=1), ["app"], 1), (busy(checks=[]), ["app"], 0), (busy(), ["other"], 0)],
)
def test_no_more_worktrees_of_the_checks_are_warmed_than_can_be_used(state, projects, count):
    assert len(CheckWarmUps(projects).jobs(state, Ledger(), 2, has_work_to_check=False)) == count


def test_a_warm_up_of_the_checks_runs_once_and_ends_with_the_work():
    warm_ups, ledger, quiet = CheckWarmUps(["app"]), Ledger(), board(settings={"projects": {"app": APP}})
    first, second = warm_ups.jobs(busy(), ledger, 2, has_work_to_check=False)
    ledger.record(first, run())
    assert warm_ups.jobs(quiet, ledger, 2, has_work_to_check=True) == [second]
    assert warm_ups.jobs(quiet, ledger, 2, has_work_to_check=False) == []
