"""The merge train."""

from harness import git, is_alive, until


def hand_in(shop, *names, **keys):
    for name in names:
        shop.task(f"touch {name}", **keys)
        shop.work()


def log_of(shop, check):
    """Each run of the check notes which files it saw."""
    return f"echo $(ls | grep -v README) >> {shop.root}/seen; {check}"


def seen(shop):
    return (shop.root / "seen").read_text().splitlines()


def test_candidates_are_stacked_and_checked_at_once_up_to_the_limit(shop):
    gate = shop.gate()
    shop.settings("parallel_checks = 3")
    hand_in(shop, *"abcd", checks=[log_of(shop, f"git rev-parse HEAD >> {shop.root}/checked; {gate.command}")])
    shop.coordinator()
    gate.reached(3)
    assert sorted(seen(shop)) == ["a", "a b", "a b c"]
    gate.open()
    shop.reach(4, "approved")
    assert sorted(git(shop.repo, "rev-list", "-4", "main").split()) == sorted(
        (shop.root / "checked").read_text().split()
    )


def test_those_behind_a_failure_are_stopped_rebuilt_and_not_blamed(shop):
    gate, release = shop.gate(), shop.gate("release")
    check = f"if test -e b; then if test -e c; then {gate.command}; else {release.command}; exit 1; fi; fi"
    hand_in(shop, *"abc", checks=[log_of(shop, check)], max_attempts=1)
    shop.coordinator()
    (pointless,) = gate.reached()
    release.open()
    shop.reach(3, "approved")
    assert shop.landed() == ["app/001", "app/003"] and shop.state(2) == "escalated"
    assert not is_alive(pointless) and seen(shop)[-2:] == ["a b", "a c"]


def test_suites_that_collide_blame_nobody(shop):
    port, gate = shop.root / "port", shop.gate()
    check = f"mkdir {port} || {{ touch {shop.root}/collided; exit 1; }}; "
    check += f"trap 'rmdir {port}' EXIT; trap exit TERM; {gate.command}"
    hand_in(shop, *"abc", checks=[check], max_attempts=1)
    shop.coordinator()
    until((shop.root / "collided").exists)
    gate.open()
    until(lambda: len(shop.landed()) == 3)


def test_a_conflict_with_a_candidate_that_fails_is_no_conflict(shop):
    shop.task("echo a > README", checks=["false"], max_attempts=1)
    shop.task("echo b > README")
    shop.work(), shop.work(), shop.sweep()
    assert shop.landed() == ["app/002"] and shop.entry(2).record.conflicts == 0


def test_work_that_awaits_approval_does_not_ride_along(shop):
    shop.settings('[projects.app]\napproval = "manual"\nchecks = ["true"]')
    hand_in(shop, *"ab")
    shop("approve", 2)
    shop.sweep()
    assert git(shop.repo, "ls-files").split() == ["README", "b"]


def test_projects_land_independently(shop):
    gate, other = shop.gate(), shop.project("other")
    hand_in(shop, "a", checks=[gate.command])
    hand_in(shop, "b", project="other", checks=["true"])
    shop.coordinator()
    until(lambda: shop.landed(other))
    assert shop.landed() == []
