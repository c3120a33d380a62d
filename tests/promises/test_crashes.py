"""Die at each durable step of each operation in turn, recover, and hold the promises. `make test-crash` runs this.

The operation runs in a forked process. Python's audit hook, and wrappers around the two calls that it does not see,
count the steps: each write, rename, delete and fsync, and the moments before and after starting any program that
can change something. `CrashPoints` leaves out a step that would leave the same as the one before.
"""

import itertools
import json
import os
import re
import subprocess
import sys

import pytest
from crash_points import CrashPoints
from harness import commit, git
from teams import APPROVE, result, team

from papabot.cli import main
from papabot.process import files

pytestmark = pytest.mark.crash
READERS = re.compile(
    r"(nice )?git (cat-file|config (--list|-z --get)|diff --cached|diff-tree|for-each-ref|ls-files|ls-tree|merge-base"
    r"|rev-list|rev-parse|status|symbolic-ref --quiet HEAD$|var)"
)
# A private git directory is written anew for each use. Its HEAD stands for the rest.
PRIVATE_GIT = r"/worktrees/app/[^/]+/\.git/(?!HEAD$)"
# Every operation furnishes a private home in the same way, so only one dies after each of its links and files.
PRIVATE_HOME = r"/worktrees/\.homes/app/[^/]+/"
PLAN = {"tasks": [{"task": "A"}, {"task": "B", "depends_on": [1]}, {"task": "C", "depends_on": [1]}]}
EXECUTE, SWEEP = ("execute", "--as", "executor-a", "--once"), ("coordinate", "--once")
# Each attempt adds a line to its work, and then says outside the worktree that it has.
DEV = "for file in . $PAPABOT_WORKSPACE; do echo $PAPABOT_ATTEMPT >> $file/file$PAPABOT_TASK_ID; done"


def only_reads(argv):
    """Whether it is a git command that changes nothing, so that dying there is the same as dying just before."""
    words = [word for before, word in itertools.pairwise(["", *map(str, argv)]) if "-c" not in (before, word)]
    return bool(READERS.match(" ".join(words)))


def dying(points, root, arguments):
    """Return the command as an operation that tells `points` of its steps."""

    def counted(function):
        return lambda *args, **options: points.step() or function(*args, **options)

    def hook(event, details):
        writes = event == "open" and isinstance(details[2], int) and details[2] & os.O_WRONLY
        if writes or event in ("os.rename", "os.remove"):
            points.step()
        elif event == "subprocess.Popen" and not only_reads(details[1]):
            points.step()
            points.changed_elsewhere()

    def communicate(process, *args, wait=subprocess.Popen.communicate, **options):
        if not only_reads(process.args):
            points.changed_elsewhere()
            points.step()
        return wait(process, *args, **options)

    def operation():
        os.fsync, files._rename = counted(os.fsync), counted(files._rename)
        subprocess.Popen.communicate = communicate
        sys.addaudithook(hook)
        try:
            main(["-C", str(root), *arguments])
        except SystemExit as ending:
            return ending.code or 0

    return operation


def one_task(ws, pipeline=("dev",), top="", dev=DEV, tasks=1, check="true", project=""):
    checks = f"checks = ['{check} && git rev-parse HEAD^{{tree}} >> {ws.root}/checked']\n{project}"
    team(ws, pipeline, f"max_attempts = 9\n{top}", checks, dev=dev, review=result(APPROVE), requirement=result(PLAN))
    for _ in range(tasks):
        ws.task()


def claim_and_submit(ws):
    one_task(ws)
    return EXECUTE


def stage_change(ws):
    one_task(ws, ["dev", "review"])
    ws.work(), ws.sweep()
    return EXECUTE


def early_start(ws):
    # Task 1 leaves a draft that only its first attempt has, and task 2 can do nothing without task 1's file.
    drafting = "case $PAPABOT_TASK_ID.$PAPABOT_ATTEMPT in 001.1) touch draft;; 001.*) rm -f draft;; esac"
    one_task(ws, dev=f"{DEV}; {drafting}; test -e file001")
    ws.task(after=1)
    ws.work()
    return EXECUTE


def land_a_revised_chain(ws):
    early_start(ws), ws.work()
    ws("retry", 1, "--note", "Remove the draft"), ws.work()
    assert ws.entry(2).state.built_on and ws.state(1) == ws.state(2) == "success"
    return SWEEP


def land_without_a_predecessor(ws):
    early_start(ws), ws.work()
    ws("cancel", 1), ws.sweep()
    assert ws.entry(2).state.built_on and ws.landed() == []
    ws("approve", 1, "--discard")
    return SWEEP


def second_run(ws):
    one_task(ws, check=f"! mkdir {ws.root}/failed-once")
    ws.work()
    return SWEEP


def red_in_a_new_project(ws):
    # The check fails on the head until the task's second attempt has added its line.
    one_task(ws, check="test $(wc -l < file001) -ge 2")
    ws.work()
    return SWEEP


def repair(ws):
    one_task(ws, dev=f"{DEV}; test $PAPABOT_TASK_ID -lt 3 || rm -f broken", check="! ls | grep -q ^brok")
    ws("run")
    commit(ws.repo, {"broken": ""})
    ws.task(), ws.work()
    return SWEEP


def guard_review(ws):
    commit(ws.repo, {"tests/test.sh": "test ! -e file001"})
    one_task(ws, dev=f"{DEV}; echo true > tests/test.sh", check="sh tests/test.sh")
    ws.work()
    return SWEEP


def conflict(ws):
    one_task(ws, dev=f"{DEV}; echo $PAPABOT_TASK_ID > shared", tasks=2)
    ws.work(), ws.work()
    return SWEEP


def changed_setup(ws):
    # No task gets done in a worktree that has the dropped dependency, or lacks the new one.
    table = 'setup = "mkdir -p .venv && touch .venv/$(cat deps)"\nsetup_inputs = ["deps"]'
    for dependency in ("dropped", "new"):
        ws("run", "-j", 1)
        commit(ws.repo, {"deps": dependency})
        one_task(ws, dev=f'test "$(ls .venv)" = {dependency} || exit 1; {DEV}', project=table)
    return EXECUTE


def moved_workspace(ws):
    gate = ws.gate()
    one_task(ws, dev=f"{DEV}; {gate.command}")
    executor = ws.executor("executor-a")
    gate.reached()
    executor.kill(), executor.wait(), gate.open()
    ws.root = ws.root.rename(ws.root.with_name("moved"))
    ws.tasks, ws.repo = ws.root / "papabot-tasks", ws.root / "papabot-projects/app"
    one_task(ws, tasks=0)
    return SWEEP


def fail(ws):
    one_task(ws, dev=f"{DEV}; test $PAPABOT_ATTEMPT != 1")
    return EXECUTE


def retry(ws):
    fail(ws)
    ws.work()
    return SWEEP


def hand_move(ws):
    retry(ws)
    ws.move(1, "pending")
    return SWEEP


def plan(ws):
    one_task(ws, tasks=0)
    return ("plan", "Three things", "--yes")


def archive(ws):
    one_task(ws)
    ws("run")
    one_task(ws, top='archive_after = "0s"', tasks=0)
    return SWEEP


LANDINGS = [land_a_revised_chain, land_without_a_predecessor, second_run, guard_review, conflict]
RED_BRANCHES = [repair, red_in_a_new_project]
ATTEMPTS = [claim_and_submit, early_start, stage_change, changed_setup, fail]
OTHERS = [moved_workspace, retry, hand_move, plan, archive]


@pytest.mark.parametrize("operation", [*LANDINGS, *RED_BRANCHES, *ATTEMPTS, *OTHERS])
def test_every_crash_point_recovers(ws, operation, record_property):
    commit(ws.repo, {".gitignore": "ignored\n"})
    mine = {"README": "edited", "untracked": "mine", "ignored": "secret"}
    for name, content in mine.items():
        (ws.repo / name).write_text(content)
    arguments = operation(ws)
    expected = {plan: {0, 3}, repair: {3}}.get(operation) or {len(ws.board().scan().entries)}
    discarded = {"app/001"} if operation is land_without_a_predecessor else set()
    ignored = PRIVATE_GIT if operation is claim_and_submit else f"{PRIVATE_GIT}|{PRIVATE_HOME}"
    points = CrashPoints(ws.root, ignored=re.compile(ignored).search)
    for step in points.crash(dying(points, ws.root, arguments)):
        ws("run", "-j", 1)
        assert_promises(ws, expected, discarded, mine, f"after step {step}")
    assert points.count > 10
    record_property("crash points", points.count)


def assert_promises(ws, expected, discarded, mine, when):
    entries, landed = ws.board().scan().entries, ws.landed()
    assert len(entries) in expected, when
    entries = {key: entry for key, entry in entries.items() if str(key) not in discarded}
    assert sorted(landed) == sorted(map(str, entries)), when
    landings = git(ws.repo, "log", "--format=%H", "--grep=Papabot-Task").split()
    trees = {commit: git(ws.repo, "rev-parse", f"{commit}^{{tree}}") for commit in landings}
    assert not landings or set(trees.values()) <= set((ws.root / "checked").read_text().split()), when
    for key, entry in entries.items():
        assert entry.in_sync and entry.state.landed in landings, when
        assert any(run.passed and run.tree == trees[entry.state.landed] for run in entry.state.check_results), when
        changed = set(git(ws.repo, "show", "--format=", "--name-only", entry.state.landed).split())
        others = {"broken"} if entry.task.generated_for.repair else {"shared", "tests/test.sh"}
        others |= {"draft"} if (key.number, entry.state.attempt) == (1, 1) else set()
        assert changed - others == {f"file{key.id}"}, when
        assert set(map(str, entry.summary.predecessors)) - discarded <= set(landed[: landed.index(str(key))]), when
        kept, written = ((folder / f"file{key.id}").read_text().split() for folder in (ws.repo, ws.root))
        assert set(written) <= set(kept) and len(kept) == len(set(kept)), when
        attempts = [step["attempt"] for step in json.loads(entry.file.raw)["history"] if step["status"] == "running"]
        assert attempts == sorted(set(attempts)), when
        needs_review = "review" in entry.rules(ws.board().settings).pipeline or (ws.repo / "tests").exists()
        assert bool(entry.state.reviewers) == needs_review, when
    assert {name: (ws.repo / name).read_text() for name in mine} == mine, when
    assert git(ws.repo, "status", "--porcelain") == "M README\n?? untracked", when


def test_no_crash_loses_or_repeats_the_parts_of_a_split(ws):
    # Each attempt words its proposal anew, so only the order of the writes can keep it from being added twice.
    tasks = result(PLAN).replace('"A"', "\"A'$PAPABOT_ATTEMPT'\"").replace('"B"', "\"B'$PAPABOT_ATTEMPT'\"")
    one_task(ws, dev=tasks)
    points = CrashPoints(ws.root, ignored=re.compile(f"{PRIVATE_GIT}|{PRIVATE_HOME}").search)
    for step in points.crash(dying(points, ws.root, EXECUTE)):
        ws("run", "-j", 1, code=1)
        own, *proposed = (entry for _, entry in sorted(ws.board().scan().entries.items()))
        assert [(entry.task.title[0], entry.status) for entry in proposed] == [(t, "escalated") for t in "ABC"], step
        assert own.summary.predecessors == tuple(entry.key for entry in proposed), step
        assert ws.landed() == [] and not own.state.proposals_to_add, step
    assert points.count > 10
