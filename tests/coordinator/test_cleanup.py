from harness import git


def test_lock_files_and_loose_objects_do_not_pile_up(ws, monkeypatch):
    ws.task("for n in $(seq 400); do echo $n > $n; done")
    ws.task("false", max_attempts=1)
    ws("run", code=1)
    monkeypatch.setattr("papabot.vcs.repository.MAX_LOOSE_OBJECTS", -1)
    git(ws.repo, "config", "gc.auto", "0")
    ws.sweep()
    assert not list(ws.repo.glob(".git/objects/pack/*"))
    git(ws.repo, "config", "--unset", "gc.auto")
    ws.sweep()
    assert git(ws.repo, "count-objects").startswith("0 objects") and git(ws.repo, "show", "main:400") == "400"
    for kind in ("tasks", "threads"):
        assert [lock.name for lock in ws.root.glob(f".papabot/locks/{kind}/app/*")] == ["002.lock"]
