"""`mv`, an editor and `rm` are a supported interface."""

import json
import shutil

from harness import commit, git, is_alive, until


def test_a_new_file_is_picked_up_between_heartbeats(shop):
    shop.settings('heartbeat = "1h"')
    shop.coordinator(), shop.executor("a")
    shop.task("touch a")
    shop.reach(1, "approved")


def test_an_edit_to_a_running_task_is_kept(shop):
    gate = shop.gate()
    shop.task(f"{gate.command}; touch a")
    daemon = shop.start("run")
    gate.reached()
    shop.edit(1, task="Новое имя", mine={"x": [1]})
    gate.open()
    assert daemon.wait(60) == 0
    raw = shop.entry(1).file.path.read_text("utf-8")
    assert "Новое имя" in raw and json.loads(raw)["mine"] == {"x": [1]}


def test_moving_or_deleting_a_running_task_stops_it_and_keeps_its_work(shop):
    gate = shop.gate()
    for n in (1, 2):
        shop.task(f"echo {n} > work; {gate.command}")
    daemon = shop.start("run")
    pids = gate.reached(2)
    shop.move(1, "cancelled")
    shop.entry(2).file.path.unlink()
    assert daemon.wait(60) == 0
    assert not any(map(is_alive, pids))
    assert (shop.kept("work"), shop.landed()) == (["1", "2"], [])
    assert shop.entry(1).task.status == "cancelled"


def test_changing_the_status_moves_the_file_and_the_folder_wins(shop):
    shop.task("true"), shop.task("true")
    shop.edit(1, status=" Cancelled ")
    shop.edit(2, status="approved")
    shop.move(2, "escalated")
    shop.sweep()
    assert (shop.state(1), shop.state(2)) == ("cancelled", "escalated")


def test_a_file_first_seen_in_a_final_folder_is_not_rewritten(shop):
    path = shop.task(folder="approved")
    before = path.read_bytes()
    shop.task("touch a", after=1)
    shop("run")
    assert path.read_bytes() == before and shop.landed() == ["app/002"]


def test_moving_to_pending_gives_a_fresh_budget(shop):
    shop.task("test $PAPABOT_ATTEMPT = 4", max_attempts=2)
    shop("run", code=1)
    shop.move(1, "pending")
    shop("run")


def test_an_approved_task_reopened_or_copied_starts_anew(shop):
    shop.agent("echo $PAPABOT_TASK_ID >> work")
    shop.task()
    shop("run")
    copy = json.loads(shop.entry(1).file.raw) | {"task_id": "002"}
    (shop.tasks / "pending/20260217-app-002-2-1-copy.json").write_text(json.dumps(copy))
    shop.move(1, "pending")
    shop("run")
    assert (shop.repo / "work").read_text() == "001\n001\n002\n"


def test_approving_by_hand_does_not_skip_the_checks(shop):
    shop.task("touch a", checks=["test -e green"], max_attempts=1)
    shop.task("touch b", after=1)
    shop("run", code=1)
    shop.move(1, "approved")
    assert shop("list", "--ready", "--json").json == []
    shop("run", code=1)
    assert (shop.state(1), shop.landed()) == ("escalated", [])
    commit(shop.repo, {"green": ""})
    shop.move(1, "approved")
    shop("run")
    assert shop.landed() == ["app/001", "app/002"]


def test_a_task_with_no_work_is_taken_as_done(shop):
    shop.task(checks=["false"])
    shop.move(1, "approved")
    shop("run")


def test_an_outside_agent_needs_only_mv_and_git(shop):
    shop.task(checks=["test -e made"])
    shop.move(1, "running")
    shop.sweep()
    assert shop.state(1) == "running"
    commit(shop.repo, {"made": ""})
    shop.move(1, "success")
    shop.sweep()
    assert shop.state(1) == "approved" and shop.entry(1).record.checked


def test_a_stale_copy_is_a_problem_and_the_original_carries_on(shop):
    path = shop.task("touch a")
    stale = path.read_bytes()
    shop.work()
    path.write_bytes(stale)
    assert "duplicate id" in shop("run", code=1).out
    assert shop.landed() == ["app/001"] and path.read_bytes() == stale


def test_a_stale_save_does_not_roll_the_attempt_back(shop):
    stale = shop.task("test $PAPABOT_ATTEMPT = 2").read_bytes()
    shop.work(), shop.sweep()
    shop.entry(1).file.path.write_bytes(stale)
    shop("run")
    assert [step.attempt for step in shop.entry(1).task.history if step.status == "running"] == [1, 2]


def test_the_board_keeps_its_own_history_and_archives(shop):
    shop.task("touch a")
    shop("run", "-j", 1)
    assert "app/001 success -> approved" in git(shop.tasks, "log")
    assert git(shop.tasks, "status", "--porcelain") == ""
    assert json.loads((shop.tasks / "heartbeat.json").read_bytes())["at"]
    shop.settings('archive_after = "0s"\nheartbeat = "200ms"')
    shop.coordinator()
    until(lambda: list((shop.tasks / "completed/executor-a").glob("*.json")))
    shop.task("touch b", after=1)
    shop.work()
    shop.reach(2, "approved")


def test_the_scratch_folder_may_be_deleted_between_runs(shop):
    shop.task("touch a", checks=["true"])
    shop("run")
    shutil.rmtree(shop.root / ".papabot")
    shop.task("touch b", checks=["true"])
    shop("run")
    assert shop.landed() == ["app/001", "app/002"]


def test_a_new_task_with_a_deleted_tasks_id_does_not_inherit_its_work(shop):
    shop.agent("touch work$PAPABOT_ATTEMPT; test $PAPABOT_ATTEMPT = 2", "max_attempts = 1")
    shop.task()
    shop("run", code=1)
    shop.entry(1).file.path.unlink()
    shop.task(number=1, task="Unrelated")
    shop("run")
    assert git(shop.repo, "ls-files").split() == ["README", "work2"]


def test_an_old_copy_does_not_run_a_once_task_again(shop):
    path = shop.task(f"echo >> {shop.root}/deploys", once=True)
    stale = path.read_bytes()
    shop("run")
    shop.entry(1).file.path.unlink()
    path.write_bytes(stale)
    shop("run")
    assert (shop.state(1), (shop.root / "deploys").read_text()) == ("approved", "\n")


def test_checking_out_the_boards_past_does_nothing_again(shop):
    shop.task(f"echo >> {shop.root}/runs; echo x >> work")
    shop.sweep()
    past = git(shop.tasks, "rev-parse", "HEAD")
    shop("run")
    git(shop.tasks, "checkout", past)
    shop("run")
    assert (shop.state(1), (shop.root / "runs").read_text()) == ("approved", "\n")


def test_a_board_without_its_records_still_lands_its_work(shop):
    shop.task("touch a")
    shop.work()
    shutil.rmtree(shop.tasks / "records")
    shop("run")
    assert shop.landed() == ["app/001"]


def test_daemons_notice_a_board_that_is_put_back_from_a_copy(shop):
    shop.coordinator(), shop.executor("a")
    # A file that git removes halfway would break the copy, and the first commit is the last until a task comes.
    until(lambda: [ref for ref in shop.tasks.glob(".git/refs/heads/*") if ref.suffix != ".lock"])
    until(lambda: not list(shop.tasks.glob(".git/*.lock")))
    shutil.copytree(shop.tasks, copy := shop.root / "copy")
    shop.tasks.rename(shop.root / "old"), copy.rename(shop.tasks)
    shop.task("touch a")
    shop.reach(1, "approved")


def test_work_that_was_set_aside_outlives_a_later_landing(shop):
    shop.agent("echo $PAPABOT_ATTEMPT > work; test $PAPABOT_ATTEMPT = 2", "max_attempts = 1")
    shop.task()
    shop("run", code=1), shop("retry", 1, "--discard"), shop("run")
    assert shop.kept("work") == ["1"]
