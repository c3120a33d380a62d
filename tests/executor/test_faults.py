"""A full disk uses no attempt, and a fault of one task stops no executor."""

import errno
import os
import subprocess
from pathlib import Path

import pytest
from harness import git, until

from papabot.core.errors import BadInput
from papabot.core.message import Cause, Message, Metadata
from papabot.executor import attempt
from papabot.executor.patience import FIRST_ANSWER_SECONDS, Patience
from papabot.process.disk import ran_out_of_disk
from papabot.tasks.history import TransitionCause


@pytest.fixture
def small_disk(tmp_path):
    """Return a function that starts a daemon with a folder on a small tmpfs, in a mount namespace of its own."""
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace")
    (staging := tmp_path / "disk").mkdir()

    def start(ws, folder, *args):
        folder.mkdir(parents=True, exist_ok=True)
        mount = f"mount -t tmpfs -o size=8m none {staging} && cp -a {folder}/. {staging}"
        script = f'{mount} && mount --bind {staging} {folder} && exec "$@"'
        return ws.start(*args, prefix=["unshare", "-rm", "sh", "-c", script, "sh"])

    return start


def inside(daemon, path):
    return Path(f"/proc/{daemon.pid}/root{path}")


ONCE_ONLY = "test $PAPABOT_ATTEMPT != 1 ||"
# This fills the disk and frees it again, as an installer that fails does.
OVERFLOW = "{ cat /dev/zero > big; rm big; exit 1; }"


@pytest.mark.parametrize("where", ["agent", "run", "setup"])
def test_a_command_that_runs_out_of_disk_uses_no_attempt(ws, small_disk, where):
    setup = f"[projects.app]\nsetup = '{ONCE_ONLY} {OVERFLOW}'" if where == "setup" else ""
    script = "touch a" if setup else f"echo $PAPABOT_ATTEMPT >> a; {ONCE_ONLY} {OVERFLOW}"
    ws.agent(script, f"max_attempts = 1\n{setup}")
    ws.task(script if where == "run" else None)
    small_disk(ws, ws.root / ".papabot/worktrees", "execute", "--as", "a")
    ws.reach(1, "success")
    state = ws.entry(1).state
    assert state.failures == 0 and state.history[1].cause is TransitionCause.DISK_FULL
    assert where != "agent" or "1\n2" in ws.kept("a")


def test_work_that_cannot_be_saved_waits_for_space(ws, small_disk):
    gate, objects = ws.gate(), ws.repo / ".git/objects"
    ws.agent(f"head -c 500000 /dev/urandom > work; {gate.command}", "max_attempts = 1")
    ws.task()
    run = small_disk(ws, objects, "run", "-j1")
    gate.reached()
    filler = inside(run, objects / "filler")
    assert subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=64k", "count=200"], capture_output=True).returncode
    gate.open()
    until(lambda: "its work waits in" in run.log.read_text())
    filler.unlink()
    assert run.wait(60) == 0 and ws.entry(1).state.attempt == 1


def test_a_result_from_a_full_disk_is_not_trusted(ws, small_disk):
    ws.agent(f"rm -f big; {ONCE_ONLY} cat /dev/zero > big; echo whole > a; true", "max_attempts = 1")
    ws.task()
    assert small_disk(ws, ws.root / ".papabot/worktrees", "execute", "--as", "a", "--once").wait(60) == 0
    assert (ws.state(1), ws.entry(1).state.cause) == ("pending", TransitionCause.DISK_FULL)
    assert ws.board().rate_limits.pauses()["executor/a"].reason.startswith("the disk is full")


@pytest.mark.parametrize(
    ("output", "free_megabytes", "free_inodes", "expected"),
    [
        ("", 0, 10**6, True),
        ("", 10**5, 0, True),
        ("1 failed", 500, 10**6, False),
        ("npm error code ENOSPC", 500, 10**6, True),
        ("FAILED test_says[No space left on device]", 10**5, 10**6, False),
        ("write: Disk quota exceeded", 10**5, 10**6, False),
    ],
)
def test_a_commands_words_count_only_if_space_is_low(
    monkeypatch, tmp_path, output, free_megabytes, free_inodes, expected
):
    disk = os.statvfs_result((4096, 2**20, 10**6, 0, free_megabytes, 10**7, 0, free_inodes, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    assert ran_out_of_disk(output, tmp_path) == expected


@pytest.mark.parametrize("is_over_quota", [False, True])
def test_an_agent_that_speaks_of_a_quota_is_believed_only_if_a_write_fails(ws, monkeypatch, is_over_quota):
    def refuse(**_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    if is_over_quota:
        # A real quota needs root and a filesystem that was made for it.
        monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    ws.agent("echo Disk quota exceeded; exit 1")
    ws.task()
    ws.work()
    assert ws.entry(1).state.cause is (TransitionCause.DISK_FULL if is_over_quota else TransitionCause.FAILED)


def test_a_plain_run_does_not_wait_for_a_full_disk_for_ever():
    now = 0
    patience = Patience({}, lambda: now)
    facts = Metadata(cause=Cause.DISK_FULL)
    full = Message(msg_type="error", from_agent="a", to_agent="b", content="the disk is full", metadata=facts)
    patience.judge_disk(full)
    now = FIRST_ANSWER_SECONDS
    with pytest.raises(BadInput, match="Free some space"):
        patience.judge_disk(full)


@pytest.mark.parametrize("lost", ["", "^{tree}", ":half"], ids=["commit", "tree", "file"])
@pytest.mark.parametrize("ending", ["exit 1", "true"], ids=["unfinished", "before its review"])
def test_work_that_git_has_lost_stops_only_its_own_task(ws, lost, ending):
    ws.agent(f"echo only here > half; {ending}")
    ws.task(pipeline=["dev", "review"], max_attempts=2)
    ws.work()
    ref = git(ws.repo, "for-each-ref", "--format=%(refname)", "refs/papabot/")
    name = git(ws.repo, "rev-parse", ref + lost)
    (ws.repo / ".git/objects" / name[:2] / name[2:]).unlink()
    ws.task("touch other")
    ws("run", "-j", 1, code=1)
    assert ws.state(1) == "escalated" and ws.landed() == ["app/002"]


def test_a_bug_before_the_agent_starts_stops_only_its_own_task(ws, monkeypatch):
    def request_for(assignment, *rest, real=attempt.request_for):
        return 1 / 0 if assignment.attempt_id.key.number == 1 else real(assignment, *rest)

    ws.expects_bugs = True
    monkeypatch.setattr(attempt, "request_for", request_for)
    ws.task("touch a"), ws.task("touch b")
    ws("run", "-j", 1, code=1)
    assert ws.state(1) == "escalated" and ws.landed() == ["app/002"]
