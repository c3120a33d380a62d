"""Die at each durable step of each operation in turn, recover, and hold the promises. `make test-crash` runs this.

The operation runs in a forked process. Python's audit hook, and wrappers around the two calls that it does not see,
count the steps: each write, rename, delete and fsync, and the moments before and after starting any program.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import commit, git
from teams import APPROVE, result, team

from papabot.cli import main
from papabot.process import files

pytestmark = pytest.mark.crash
DIED = 99
PLAN = {"tasks": [{"task": "A"}, {"task": "B", "depends_on": [1]}, {"task": "C", "depends_on": [1]}]}
EXECUTE, SWEEP = ("execute", "--as", "executor-a", "--once"), ("coordinate", "--once")
# Each attempt adds a line to its work, and then says outside the worktree that it has.
DEV = "for file in . $PAPABOT_WORKSPACE; do echo $PAPABOT_ATTEMPT >> $file/file$PAPABOT_TASK_ID; done"


def die_at(step, root, arguments):
    """Whether the command got as far as that step."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, DIED), f"the command failed by itself at step {step}"
        return code == DIED
    steps = itertools.count(1)

    def count():
        if next(steps) >= step:
            os._exit(DIED)

    def counted(function):
        return lambda *args, **options: count() or function(*args, **options)

    def hook(event, details):
        writes = event == "open" and isinstance(details[2], int) and details[2] & os.O_WRONLY
        if writes or event in ("os.rename", "os.remove", "subprocess.Popen"):
            count()

    try:
        os.fsync, files._rename = counted(os.fsync), counted(files._rename)
        subprocess.Popen.communicate = counted(subprocess.Popen.communicate)
        sys.addaudithook(hook)
        main(["-C", str(root), *arguments])
    except SystemExit as ending:
        os._exit(ending.code or 0)
    finally:
        os._exit(1)


def one_task(shop, pipeline=("dev",), top="", dev=DEV, tasks=1):
    checks = f'checks = ["git rev-parse HEAD >> {shop.root}/checked"]'
    team(shop, pipeline, f"max_attempts = 9\n{top}", checks, dev=dev, review=result(APPROVE), requirement=result(PLAN))
    for _ in range(tasks):
        shop.task()


def claim_and_submit(shop):
    one_task(shop)
    return EXECUTE


def stage_change(shop):
    one_task(shop, ["dev", "review"])
    shop.work()
    return EXECUTE


def land(shop):
    one_task(shop)
    shop.work()
    return SWEEP


def land_a_train(shop):
    one_task(shop, tasks=2)
    shop.work(), shop.work()
    return SWEEP


def fail(shop):
    one_task(shop, dev=f"{DEV}; test $PAPABOT_ATTEMPT != 1")
    return EXECUTE


def retry(shop):
    fail(shop)
    shop.work()
    return SWEEP


def hand_move(shop):
    retry(shop)
    shop.move(1, "pending")
    return SWEEP


def plan(shop):
    one_task(shop, tasks=0)
    return ("plan", "Three things", "--yes")


def archive(shop):
    one_task(shop)
    shop("run")
    one_task(shop, top='archive_after = "0s"', tasks=0)
    return SWEEP


@pytest.mark.parametrize(
    "operation", [claim_and_submit, stage_change, land, land_a_train, fail, retry, hand_move, plan, archive]
)
def test_every_crash_point_recovers(shop, operation, record_property):
    commit(shop.repo, {".gitignore": "ignored\n"})
    mine = {"README": "edited", "untracked": "mine", "ignored": "secret"}
    for name, content in mine.items():
        (shop.repo / name).write_text(content)
    arguments = operation(shop)
    expected = {len(shop.board().scan().entries)} if operation is not plan else {0, 3}
    shutil.copytree(shop.root, before := shop.root.with_name("before"), symlinks=True)
    for step in itertools.count(1):
        if not die_at(step, shop.root, arguments):
            break
        shop("run", "-j", 1)
        assert_promises(shop, expected, mine, f"after step {step}")
        shop.root.rename(shop.root.with_name(f"after-{step}"))
        shutil.copytree(before, shop.root, symlinks=True)
    assert step > 10
    record_property("crash points", step - 1)


def assert_promises(shop, expected, mine, when):
    entries = shop.board().scan().entries
    assert len(entries) in expected, when
    assert sorted(shop.landed()) == sorted(map(str, entries)), when
    landings = git(shop.repo, "log", "--format=%H", "--grep=Papabot-Task").split()
    assert not landings or set(landings) <= set((shop.root / "checked").read_text().split()), when
    for key, entry in entries.items():
        assert entry.in_line and entry.record.landed in landings, when
        kept, written = ((folder / f"file{key.id}").read_text().split() for folder in (shop.repo, shop.root))
        assert set(written) <= set(kept) and len(kept) == len(set(kept)), when
        attempts = [step["attempt"] for step in json.loads(entry.file.raw)["history"] if step["status"] == "running"]
        assert attempts == sorted(set(attempts)), when
        assert bool(entry.record.reviewers) == ("review" in entry.rules(shop.board().settings).pipeline), when
    assert {name: (shop.repo / name).read_text() for name in mine} == mine, when
    assert git(shop.repo, "status", "--porcelain") == "M README\n?? untracked", when
