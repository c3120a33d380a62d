"""A board that an earlier release stored opens whole. The boards in stored/ are never regenerated."""

import shutil

from harness import ROOT


def test_format_1(shop):
    shutil.copytree(ROOT / "tests/stored/format-1", shop.tasks, dirs_exist_ok=True)
    shop("validate")
    landed, asking, failed, waiting, cancelled = shop("list", "--json").json
    assert (landed["status"], landed["archived"], landed["attempt"]) == ("approved", True, 2)
    assert (landed["usage"]["cost"], landed["summary"], len(landed["commit"])) == (0.25, "Wrote it.", 40)
    assert asking["question"] == "Which database?" and failed["feedback"] == "run `exit 1` exited 1"
    assert waiting["predecessors"] == ["app/002", "app/003"] and cancelled["status"] == "cancelled"
    for thread in shop.tasks.glob("messages/app/*.jsonl"):
        assert len(shop("trace", thread.stem, "--json").json) == len(thread.read_bytes().splitlines())
    shop.agent("touch $PAPABOT_TASK_ID")
    shop("reply", 2, "SQLite"), shop("approve", 3), shop("run")
    assert shop.landed() == ["app/002", "app/004"] and shop.entry(2).record.attempt == 2
    assert shop("add", "Next", "--json").json["id"] == "app/006"
