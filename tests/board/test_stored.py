"""A board that an earlier release stored opens whole. The boards in stored/ are never regenerated."""

import json
import os
import shutil
import subprocess

import pytest
from harness import ROOT, git, until
from teams import APPROVE, result, team

FIRST_RELEASE = "44d4f2e"


def test_format_1(ws):
    shutil.copytree(ROOT / "tests/stored/format-1", ws.tasks, dirs_exist_ok=True)
    ws("validate")
    landed, asking, failed, waiting, cancelled = ws("list", "--json").json
    assert (landed["status"], landed["archived"], landed["attempt"]) == ("approved", True, 2)
    assert (landed["usage"]["cost"], landed["summary"], len(landed["commit"])) == (0.25, "Wrote it.", 40)
    assert asking["question"] == "Which database?" and failed["feedback"] == "run `exit 1` exited 1"
    assert waiting["predecessors"] == ["app/002", "app/003"] and cancelled["status"] == "cancelled"
    for thread in ws.tasks.glob("messages/app/*.jsonl"):
        assert len(ws("trace", thread.stem, "--json").json) == len(thread.read_bytes().splitlines())
    ws.agent("touch $PAPABOT_TASK_ID")
    ws("reply", 2, "SQLite"), ws("approve", 3), ws("run")
    assert ws.landed() == ["app/002", "app/004"] and ws.entry(2).state.attempt == 2
    assert ws("add", "Next", "--json").json["id"] == "app/006"


@pytest.fixture
def first_release(tmp_path):
    """Return a function that starts the first release, which is taken from this project's own history."""
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "archive", FIRST_RELEASE, "papabot"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this copy of the source has no history")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    def start(ws, *args):
        return ws.start(*args, env=os.environ | {"PYTHONPATH": str(folder)})

    return start


@pytest.mark.slow
def test_a_board_that_the_first_release_left_midway_goes_on_to_the_end(ws, first_release):
    gate = ws.gate()
    dev = f"""echo $PAPABOT_ATTEMPT >> $PAPABOT_TASK_ID; case $PAPABOT_TASK_ID-$PAPABOT_ATTEMPT in
        002-1) exit 1;; 003-1) {result({"question": "Which?"})};; 004-1) {gate.command};; esac"""
    project = 'approval = "manual"\nchecks = ["true"]'
    team(ws, project=project, dev=dev, review=result(APPROVE))
    ws.task(), ws.task(max_attempts=1), ws.task(), ws.task(), ws.task(depends_on=[1, 2, 3, 4])
    old = first_release(ws, "run", "-j", "2")
    gate.reached()
    records = ws.tasks / "records/app"
    until(lambda: len(list(ws.tasks.glob("escalated/*.json"))) == 2 and list(ws.tasks.glob("success/*.json")))
    until(lambda: json.loads((records / "001.state").read_text()).get("waiting") == "awaits your approval")
    old.kill(), old.wait()

    assert "awaits your approval" in ws("status").out
    ws("retry", 2), ws("reply", 3, "That one")
    team(ws, project='checks = ["true"]', dev=dev, review=result(APPROVE))
    ws("run")
    assert sorted(ws.landed()) == [f"app/00{number}" for number in range(1, 6)]
    assert [(ws.repo / f"00{number}").read_text().split() for number in range(1, 5)] == [["1"], *[["1", "2"]] * 3]


@pytest.mark.parametrize("has_refs", [False, True])
def test_a_board_without_its_records_never_takes_missing_work_for_no_work(ws, has_refs):
    ws.task("touch a"), ws.work()
    shutil.rmtree(ws.tasks / "records/app")
    for ref in () if has_refs else git(ws.repo, "for-each-ref", "--format=%(refname)", "refs/papabot/").split():
        git(ws.repo, "update-ref", "-d", ref)
    ws.sweep()
    assert (ws.state(1), (ws.repo / "a").exists()) == (("approved", True) if has_refs else ("escalated", False))
    if not has_refs:
        ws("retry", 1, "--discard"), ws("run")
        assert (ws.repo / "a").exists()
