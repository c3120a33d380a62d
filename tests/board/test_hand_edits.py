"""`mv`, an editor and `rm` are a supported interface."""

import json
import shutil

from harness import commit, git, is_alive, until


def test_a_new_file_is_picked_up_between_heartbeats(ws):
    ws.settings('heartbeat = "1h"')
    ws.coordinator(), ws.executor("a")
    ws.task("touch a")
    ws.reach(1, "approved")


def test_an_edit_to_a_running_task_is_kept(ws):
    gate = ws.gate()
    ws.task(f"{gate.command}; touch a")
    daemon = ws.start("run")
    gate.reached()
    ws.edit(1, task="Новое имя", mine={"x": [1]})
    gate.open()
    assert daemon.wait(60) == 0
    raw = ws.entry(1).file.path.read_text("utf-8")
    assert "Новое имя" in raw and json.loads(raw)["mine"] == {"x": [1]}


def test_moving_or_deleting_a_running_task_stops_it_and_keeps_its_work(ws):
    gate = ws.gate()
    for n in (1, 2):
        ws.task(f"echo {n} > work; {gate.command}")
    daemon = ws.start("run")
    pids = gate.reached(2)
    ws.move(1, "cancelled")
    ws.entry(2).file.path.unlink()
    assert daemon.wait(60) == 0
    assert not any(map(is_alive, pids))
    assert (ws.kept("work"), ws.landed()) == (["1", "2"], [])
    assert ws.entry(1).task.status == "cancelled"


def test_changing_the_status_moves_the_file_and_the_folder_wins(ws):
    ws.task("true"), ws.task("true")
    ws.edit(1, status=" Cancelled ")
    ws.edit(2, status="approved")
    ws.move(2, "escalated")
    ws.sweep()
    assert (ws.state(1), ws.state(2)) == ("cancelled", "escalated")


def test_a_file_first_seen_in_a_final_folder_is_not_rewritten(ws):
    path = ws.task(folder="approved")
    before = path.read_bytes()
    ws.task("touch a", after=1)
    ws("run")
    assert path.read_bytes() == before and ws.landed() == ["app/002"]


def test_moving_to_pending_gives_a_fresh_budget(ws):
    ws.task("test $PAPABOT_ATTEMPT = 4", max_attempts=2)
    ws("run", code=1)
    ws.move(1, "pending")
    ws("run")


def test_an_approved_task_reopened_or_copied_starts_anew(ws):
    ws.agent("echo $PAPABOT_TASK_ID >> work")
    ws.task()
    ws("run")
    copy = json.loads(ws.entry(1).file.raw) | {"task_id": "002"}
    (ws.tasks / "pending/20260217-app-002-2-1-copy.json").write_text(json.dumps(copy))
    ws.move(1, "pending")
    ws("run")
    assert (ws.repo / "work").read_text() == "001\n001\n002\n"


def test_approving_by_hand_does_not_skip_the_checks(ws):
    ws.task("touch a", checks=["test -e green"], max_attempts=1)
    ws.task("touch b", after=1)
    ws("run", code=1)
    ws.move(1, "approved")
    assert ws("list", "--ready", "--json").json == []
    ws("run", code=1)
    assert (ws.state(1), ws.landed()) == ("escalated", [])
    commit(ws.repo, {"green": ""})
    ws.move(1, "approved")
    ws("run")
    assert ws.landed() == ["app/001", "app/002"]


def test_a_task_with_no_work_is_taken_as_done(ws):
    ws.task(checks=["false"])
    ws.move(1, "approved")
    ws("run")


def test_an_outside_agent_needs_only_mv_and_git(ws):
    ws.task(checks=["test -e made"])
    ws.move(1, "running")
    ws.sweep()
    assert ws.state(1) == "running"
    commit(ws.repo, {"made": ""})
    ws.move(1, "success")
    ws.sweep()
    assert ws.state(1) == "approved" and ws.entry(1).state.checked


def test_a_stale_copy_is_a_problem_and_the_original_carries_on(ws):
    path = ws.task("touch a")
    stale = path.read_bytes()
    ws.work()
    path.write_bytes(stale)
    assert "duplicate id" in ws("run", code=1).out
    assert ws.landed() == ["app/001"] and path.read_bytes() == stale


def test_a_stale_save_does_not_roll_the_attempt_back(ws):
    stale = ws.task("test $PAPABOT_ATTEMPT = 2").read_bytes()
    ws.work(), ws.sweep()
    ws.entry(1).file.path.write_bytes(stale)
    ws("run")
    assert [step.attempt for step in ws.entry(1).task.history if step.status == "running"] == [1, 2]


def test_the_board_keeps_its_own_history_and_archives(ws):
    ws.task("touch a")
    ws("run", "-j", 1)
    assert "app/001 success -> approved" in git(ws.tasks, "log")
    assert git(ws.tasks, "status", "--porcelain") == ""
    assert json.loads((ws.tasks / "heartbeat.json").read_bytes())["at"]
    ws.settings('archive_after = "0s"\nheartbeat = "200ms"')
    ws.coordinator()
    until(lambda: list((ws.tasks / "completed/executor-a").glob("*.json")))
    ws.task("touch b", after=1)
    ws.work()
    ws.reach(2, "approved")


def test_the_scratch_folder_may_be_deleted_between_runs(ws):
    ws.task("touch a", checks=["true"])
    ws("run")
    shutil.rmtree(ws.root / ".papabot")
    ws.task("touch b", checks=["true"])
    ws("run")
    assert ws.landed() == ["app/001", "app/002"]


def test_a_new_task_with_a_deleted_tasks_id_does_not_inherit_its_work(ws):
    ws.agent("touch work$PAPABOT_ATTEMPT; test $PAPABOT_ATTEMPT = 2", "max_attempts = 1")
    ws.task()
    ws("run", code=1)
    ws.entry(1).file.path.unlink()
    ws.task(number=1, task="Unrelated")
    ws("run")
    assert git(ws.repo, "ls-files").split() == ["README", "work2"]


def test_an_old_copy_does_not_run_a_once_task_again(ws):
    path = ws.task(f"echo >> {ws.root}/deploys", once=True)
    stale = path.read_bytes()
    ws("run")
    ws.entry(1).file.path.unlink()
    path.write_bytes(stale)
    ws("run")
    assert (ws.state(1), (ws.root / "deploys").read_text()) == ("approved", "\n")


def test_checking_out_the_boards_past_does_nothing_again(ws):
    ws.task(f"echo >> {ws.root}/runs; echo x >> work")
    ws.sweep()
    past = git(ws.tasks, "rev-parse", "HEAD")
    ws("run")
    git(ws.tasks, "checkout", past)
    ws("run")
    assert (ws.state(1), (ws.root / "runs").read_text()) == ("approved", "\n")


def test_a_board_without_its_records_still_lands_its_work(ws):
    ws.task("touch a")
    ws.work()
    shutil.rmtree(ws.tasks / "records")
    ws("run")
    assert ws.landed() == ["app/001"]


def test_daemons_notice_a_board_that_is_put_back_from_a_copy(ws):
    ws.coordinator(), ws.executor("a")
    # A file that git removes halfway would break the copy, and the first commit is the last until a task comes.
    until(lambda: [ref for ref in ws.tasks.glob(".git/refs/heads/*") if ref.suffix != ".lock"])
    until(lambda: not list(ws.tasks.glob(".git/*.lock")))
    shutil.copytree(ws.tasks, copy := ws.root / "copy")
    ws.tasks.rename(ws.root / "old"), copy.rename(ws.tasks)
    ws.task("touch a")
    ws.reach(1, "approved")


def test_work_that_was_set_aside_outlives_a_later_landing(ws):
    ws.agent("echo $PAPABOT_ATTEMPT > work; test $PAPABOT_ATTEMPT = 2", "max_attempts = 1")
    ws.task()
    ws("run", code=1), ws("retry", 1, "--discard"), ws("run")
    assert ws.kept("work") == ["1"]
