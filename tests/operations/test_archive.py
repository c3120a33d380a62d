"""`papabot archive` saves a project's code, threads and summary."""

import tarfile

from harness import commit


def test_archive(ws):
    commit(ws.repo, {".gitignore": ".env\n", ".gitattributes": "README export-ignore\n"})
    (ws.repo / ".env").write_text("private")
    ws.agent("""touch a; echo '{"usage": {"cost": 1.5}}' > $PAPABOT_RESULT_FILE""")
    ws.task(task="A | b")
    ws("run", "-j", 1)
    ws.task("touch b", after=1)
    ws("archive", "app")
    folder = ws.root / "papabot-archives/app"
    with tarfile.open(next(folder.glob("*.tar.gz"))) as tar:
        assert sorted(tar.getnames()) == ["app", "app/.gitattributes", "app/.gitignore", "app/README", "app/a"]
    summary = (folder / "SUMMARY.md").read_text()
    assert (
        "1 of 2 tasks" in summary
        and "| executor-a | 1 | 1 | 100% |" in summary
        and "$1.50" in summary
        and r"A \| b" in summary
    )
    assert "attempt 1" in (folder / "logs/001/1.log").read_text()
    assert (folder / "messages/001.jsonl").exists() and ws.entry(1).file.path.parent.name == "executor-a"
    ws("run")


def test_tasks_that_came_finished_are_archived_and_leave_no_locks(ws):
    for _ in range(3):
        ws.task(folder="approved")
    ws.sweep()
    ws.move(1, "pending")
    ws.task(folder="approved")
    ws("archive", "app")
    assert [task["archived"] for task in ws("list", "--json").json] == [False, True, True, True]
    assert not list(ws.root.glob(".papabot/locks/tasks/app/*"))
