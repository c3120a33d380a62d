"""`papabot archive` saves a project's code, threads and summary."""

import tarfile

from harness import commit


def test_archive(shop):
    commit(shop.repo, {".gitignore": ".env\n", ".gitattributes": "README export-ignore\n"})
    (shop.repo / ".env").write_text("private")
    shop.agent("""touch a; echo '{"usage": {"cost": 1.5}}' > $PAPABOT_RESULT_FILE""")
    shop.task(task="A | b")
    shop("run", "-j", 1)
    shop.task("touch b", after=1)
    shop("archive", "app")
    folder = shop.root / "papabot-archives/app"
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
    assert (folder / "messages/001.jsonl").exists() and shop.entry(1).file.path.parent.name == "executor-a"
    shop("run")
