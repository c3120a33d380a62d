"""The merge train."""

from harness import git, is_alive, until
from teams import checks, team


def hand_in(ws, *names, **keys):
    for name in names:
        ws.task(f"touch {name}", **keys)
        ws.work()


def log_of(ws, check):
    """Each run of the check notes which files it saw."""
    return f"echo $(ls | grep -v README) >> {ws.root}/seen; {check}"


def seen(ws):
    return (ws.root / "seen").read_text().splitlines()


def test_candidates_are_stacked_and_checked_at_once_up_to_the_limit(ws):
    gate = ws.gate()
    ws.settings("parallel_checks = 3")
    hand_in(ws, *"abcd", checks=[log_of(ws, f"git rev-parse HEAD >> {ws.root}/checked; {gate.command}")])
    ws.coordinator()
    gate.reached(3)
    assert sorted(seen(ws)) == ["a", "a b", "a b c"]
    gate.open()
    ws.reach(4, "approved")
    assert sorted(git(ws.repo, "rev-list", "-4", "main").split()) == sorted((ws.root / "checked").read_text().split())


def test_those_behind_a_failure_are_stopped_rebuilt_and_not_blamed(ws):
    gate, release = ws.gate(), ws.gate("release")
    check = f"if test -e b; then if test -e c; then {gate.command}; else {release.command}; exit 1; fi; fi"
    hand_in(ws, *"abc", checks=[log_of(ws, check)], max_attempts=1)
    ws.coordinator()
    (pointless,) = gate.reached()
    release.open()
    ws.reach(3, "approved"), ws.reach(2, "escalated")
    assert ws.landed() == ["app/001", "app/003"]
    assert not is_alive(pointless) and set(seen(ws)) == {"a", "a b", "a b c", "a c"}
    assert seen(ws).count("a b") > 1 and seen(ws).count("a b c") == seen(ws).count("a c") == 1


def test_suites_that_collide_blame_nobody(ws):
    port, gate = ws.root / "port", ws.gate()
    check = f"mkdir {port} || {{ touch {ws.root}/collided; exit 1; }}; "
    check += f"trap 'rmdir {port}' EXIT; trap exit TERM; {gate.command}"
    hand_in(ws, *"abc", checks=[check], max_attempts=1)
    ws.coordinator()
    until((ws.root / "collided").exists)
    gate.open()
    until(lambda: len(ws.landed()) == 3)


def test_a_conflict_with_a_candidate_that_fails_is_no_conflict(ws):
    ws.task("echo a > README", checks=["false"], max_attempts=1)
    ws.task("echo b > README")
    ws.work(), ws.work(), ws.sweep()
    assert ws.landed() == ["app/002"] and ws.entry(2).state.conflicts == 0


def test_work_that_awaits_approval_does_not_ride_along(ws):
    ws.settings('[projects.app]\napproval = "manual"\nchecks = ["true"]')
    hand_in(ws, *"ab")
    ws("approve", 2)
    ws.sweep()
    assert git(ws.repo, "ls-files").split() == ["README", "b"]


def test_projects_land_independently(ws):
    gate, other = ws.gate(), ws.project("other")
    hand_in(ws, "a", checks=[gate.command])
    hand_in(ws, "b", project="other", checks=["true"])
    ws.coordinator()
    until(lambda: ws.landed(other))
    assert ws.landed() == []


def test_tasks_that_change_one_spot_each_resolve_one_conflict(ws):
    dev = "grep -v '^[<=>]' README > new; grep -q $PAPABOT_TASK_ID new || echo $PAPABOT_TASK_ID >> new; mv new README"
    team(ws, ["dev"], project=checks(ws), dev=dev)
    for _ in range(4):
        ws.task(), ws.work()
    ws("run", "-j", 3)
    assert sorted(ws.entry(number).state.conflicts for number in range(1, 5)) == [0, 1, 1, 1]
    assert sorted((ws.repo / "README").read_text().split()) == ["001", "002", "003", "004", "start"]


def test_work_that_is_blamed_as_the_head_is_found_to_pass_is_not_judged_again_at_the_back(ws):
    ws.settings(f"parallel_checks = 1\nmax_attempts = 1\n[projects.app]\nchecks = ['{log_of(ws, 'test ! -e a')}']")
    hand_in(ws, *"abc")
    ws.sweep()
    assert [run for run in seen(ws) if "a" in run] == ["a", "a"] and ws.landed() == ["app/002", "app/003"]
