"""A board that an earlier release stored opens whole. The boards in stored/ are never regenerated."""

import shutil

from harness import ROOT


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
