"""The index and its cache never give a stale answer."""

import json
import os
import random
import weakref
from contextlib import suppress

import pytest
from harness import until

from papabot.board.watch import watch
from papabot.process.wakeup import Wakeup


@pytest.fixture(autouse=True)
def every_stamp_is_trusted(monkeypatch):
    """Treat files as old almost at once, so that only the stat key can reveal a change."""
    monkeypatch.setattr("papabot.process.file_cache._FRESH_NANOSECONDS", 20_000_000)
    for name, value in {"_SAVE_AFTER_READS": 3, "_MAX_PARSED_TASKS": 30}.items():
        monkeypatch.setattr(f"papabot.board.index.scanner.{name}", value)


def facts(snapshot):
    summaries = {key: entry.summary._replace(since=0) for key, entry in snapshot.entries.items()}
    return (
        summaries,
        [e.key for e in snapshot.ready],
        set(snapshot.problems),
        set(snapshot.needs_reconcile),
        +snapshot.outcomes,
    )


def test_an_edit_of_the_same_size_and_mtime_is_seen(ws):
    paths = [ws.task("true") for _ in range(9)]
    until(lambda: ws("list") and (ws.root / ".papabot/index.cache").exists())
    before = paths[0].stat()
    with paths[0].open("r+b") as file:
        file.write(paths[0].read_bytes().replace(b"Task 1", b"Edit 1"))
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Edit 1" in ws("list").out


def test_a_damaged_cache_is_ignored(ws):
    for _ in range(9):
        ws.task("true")
    expected = ws("list", "--json").json
    cache = ws.root / ".papabot/index.cache"
    for content in (cache.read_bytes().replace(b"Task 1", b"Task X"), cache.read_bytes()[:99], b""):
        cache.write_bytes(content)
        assert ws("list", "--json").json == expected


def test_a_task_looks_the_same_from_the_cache_as_when_it_is_parsed(ws):
    ws.task("touch a", max_attempts="5", executor="executor-a")
    ws.work()
    ws.task(history=[{"at": 1, "status": "failed", "attempt": 3}])
    ws.task(folder="approved", history=[{"at": 1, "status": "approved", "attempt": 2}])
    ws.task(status="cancelled")
    ws.task(folder="completed/someone", status="completed")
    (path := ws.task(task="Café")).write_bytes(path.read_text().encode("utf-16"))
    (ws.root / ".papabot/index.cache").unlink(missing_ok=True)
    parsed = ws("list", "--json").json
    assert [task["attempt"] for task in parsed] == [1, 0, 2, 0, 0, 0] and parsed[0]["max_attempts"] == 5
    assert until(lambda: ws("list") and (ws.root / ".papabot/index.cache").exists())
    assert ws("list", "--json").json == parsed


def test_a_deep_chain_needs_no_recursion(ws):
    for number in range(3000):
        ws.task("true", after=number)
    assert [task["task_id"] for task in ws("list", "--ready", "--json").json] == ["001"]
    assert ws("status", "--json").json["waiting_count"] == 2999


@pytest.mark.parametrize("seed", range(3))
def test_events_and_the_cache_agree_with_a_cold_read(ws, seed):
    chance, board = random.Random(seed), ws.board()
    board.prepare()

    def change():
        files = sorted(ws.tasks.glob("*/*.json"))
        kind, folder = (
            chance.choice("aaammedbcs") if files else "a",
            chance.choice(["pending", "approved", "cancelled"]),
        )
        file = chance.choice(files) if files else None
        if kind == "a":
            ws.task("true", number=chance.randint(1, 12), after=chance.randint(0, 12), folder=folder)
        elif kind == "m":
            file.rename(ws.tasks / folder / file.name)
        elif kind == "e":
            with suppress(ValueError):
                file.write_text(json.dumps(json.loads(file.read_bytes()) | {"priority": chance.randint(0, 9)}))
        elif kind == "d":
            file.unlink()
        elif kind == "b":
            file.write_text("{")
        elif kind == "c":
            (ws.tasks / folder / file.name).write_bytes(file.read_bytes())
        else:
            ws.work(code=None), ws.sweep()

    with watch(board, Wakeup()):
        for _ in range(60):
            change()
            cached = facts(ws.board().scan())
            (ws.root / ".papabot/index.cache").unlink(missing_ok=True)
            cold = facts(ws.board().scan())
            assert cached == cold
            until(lambda cold=cold: facts(board.scan()) == cold, 10)


def test_finished_tasks_do_not_stay_parsed(ws, monkeypatch):
    monkeypatch.setattr("papabot.board.index.scanner._KEPT_PARSES", 4)
    board = ws.board()
    for number in range(1, 21):
        ws.task(folder="approved", history=[{"at": 1, "status": "approved", "attempt": number}])
        board.scan()
    # A report reads them all again.
    for _ in range(2):
        entries = board.scan().entries.values()
        assert [(e.state.attempt, e.task.title) for e in entries] == [(n, f"Task {n}") for n in range(1, 21)]
        states = [weakref.ref(entry.state) for entry in entries]
        board.scan()
        assert 0 < sum(state() is not None for state in states) <= 4
