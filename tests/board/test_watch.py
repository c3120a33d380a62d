"""File events: with this system's own, and with watchdog's, which serve macOS."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from harness import PAPABOT, until
from watchdog.observers import Observer

from papabot.board.watch import watch
from papabot.process.events import open_events
from papabot.process.events.portable import ObservedEvents
from papabot.process.wakeup import Wakeup

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about inotify")


@pytest.fixture
def board(ws):
    ws.settings('heartbeat = "1h"')
    (board := ws.board()).prepare()
    return board


def places(board):
    return {key.number: entry.summary.folder for key, entry in board.scan().entries.items()}


@pytest.mark.parametrize("source", [open_events, ObservedEvents])
def test_every_kind_of_change_rings_and_is_seen(ws, board, monkeypatch, source):
    monkeypatch.setattr("papabot.board.watch.open_events", source)
    wakeup, archive = Wakeup(), ws.tasks / "completed/new"

    def replace_the_board():
        shutil.copytree(ws.tasks, copy := ws.root.with_name("copy"))
        ws.tasks.rename(ws.root.with_name("old")), copy.rename(ws.tasks)

    def link_pending():
        (ws.tasks / "pending").symlink_to(ws.root.with_name("elsewhere"))

    def archive_it():
        archive.mkdir(parents=True)
        (path := ws.entry(1).file.path).rename(archive / path.name)

    with watch(board, wakeup):
        for change, expected in [
            (ws.task, {1: "pending"}),
            (lambda: ws.move(1, "cancelled"), {1: "cancelled"}),
            (archive_it, {1: "completed"}),
            (lambda: ws.entry(1).file.path.write_text("{"), {}),
            (replace_the_board, {}),
            (ws.task, {2: "pending"}),
            (lambda: ws.entry(2).file.path.rename(ws.root / "away"), {}),
            (lambda: ws.settings('heartbeat = "2h"'), {}),
            (lambda: (ws.tasks / "pending").rename(ws.root.with_name("elsewhere")), {}),
            (link_pending, {}),
            (ws.task, {3: "pending"}),
        ]:
            board.scan()
            seen = wakeup.generation
            change()
            until(lambda seen=seen: wakeup.generation > seen)
            until(lambda expected=expected: places(board) == expected)


def test_an_event_has_the_watched_spelling_although_the_system_resolves_links(tmp_path, monkeypatch):
    """The observer is made to report resolved paths, as FSEvents does."""
    schedule = Observer.schedule
    monkeypatch.setattr(Observer, "schedule", lambda o, to, path, **more: schedule(o, to, path.resolve(), **more))
    (tmp_path / "private/var/board").mkdir(parents=True), (tmp_path / "var").symlink_to("private/var")
    with closing(ObservedEvents()) as events:
        events.watch([board := tmp_path / "var/board"], [])
        (board / "task.json").touch()
        assert until(lambda: next(events.read(), None)).path == str(board / "task.json")


@on_linux
def test_a_look_misses_nothing_that_came_before_it_and_rings_no_bell(ws, board):
    wakeup = Wakeup()
    with watch(board, wakeup):
        for number in range(1, 30):
            ws.task()
            assert len(places(board)) == number
        seen = wakeup.generation
        (ws.tasks / "heartbeat.json").write_text("{}"), (ws.root / "build").mkdir()
        board.scan(fresh=True), board.scan()
        assert wakeup.generation == seen


@on_linux
def test_a_change_that_an_overflow_dropped_is_found(ws, board):
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if most > 100_000:
        pytest.skip("the kernel's queue is too long to fill")
    noise = [ws.tasks / f"pending/.{n}.tmp" for n in range(2)]
    events = open_events()
    for path in noise:
        path.touch()
    with pytest.MonkeyPatch.context() as patch:
        # As in a process that is suspended, nothing is read meanwhile.
        patch.setattr("papabot.board.watch.open_events", lambda: events)
        patch.setattr("papabot.board.watch._Changes.listen", lambda *_: None)
        with watch(board, Wakeup()):
            assert not places(board)
            for number in range(most):
                os.utime(noise[number % 2])
            ws.task()
            assert places(board) == {1: "pending"}
    events.close()


def test_without_file_events_it_polls(ws, board, monkeypatch, caplog):
    def exhausted():
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("papabot.board.watch.open_events", exhausted)
    wakeup = Wakeup()
    with watch(board, wakeup):
        assert not places(board)
        ws.task()
        wakeup.wait(seen := wakeup.generation, 60)
        assert wakeup.generation > seen and places(board)
    assert "no file events" in caplog.text


def test_unreadable_settings_and_hidden_folders_do_not_deafen_a_daemon(ws, board, unprivileged):
    (ws.tasks / "pending/.private").mkdir(mode=0)
    daemon = ws.start("execute", "--as", "a", prefix=unprivileged)
    until(lambda: "is ready" in daemon.log.read_text())
    (ws.root / "papabot.toml").chmod(0)
    until(lambda: "Permission denied" in daemon.log.read_text())
    (ws.root / "papabot.toml").chmod(0o644)
    for number in (1, 2):
        ws.task("true")
        ws.reach(number, "success")
    assert "no file events" not in daemon.log.read_text() and "Traceback" not in daemon.log.read_text()
    (ws.tasks / "pending/.private").chmod(0o755)


@pytest.mark.parametrize("folder", ["completed/other", "records/app", "approved"])
def test_daemons_outlast_a_folder_that_cannot_be_read(ws, board, unprivileged, folder):
    ws.task("touch a"), ws("run")
    (closed := ws.tasks / folder).mkdir(parents=True, exist_ok=True)
    coordinator = ws.start("coordinate", prefix=unprivileged)
    until(lambda: "coordinating" in coordinator.log.read_text())
    closed.chmod(0)
    try:
        until(lambda: re.search(f"{folder}.*Permission denied", coordinator.log.read_text()))
        if folder.startswith("completed"):  # nothing depends on what it holds
            ws.task("touch b"), ws.work(), ws.reach(2, "approved")
    finally:
        closed.chmod(0o755)
    ws.task("touch c"), ws.work()
    until(lambda: (ws.repo / "c").exists())
    assert ws.entry(1).state.attempt == 1 and coordinator.poll() is None


@on_linux
def test_linked_settings_are_followed(ws, board, tmp_path):
    link, wakeup = ws.root / "papabot.toml", Wakeup()
    link.symlink_to(target := link.rename(tmp_path / "settings"))

    def replace():
        target.with_name("new").write_text('heartbeat = "2h"'), target.with_name("new").replace(target)

    with watch(board, wakeup):
        for change in (replace, lambda: target.write_text('heartbeat = "3h"')):
            board.scan()
            seen = wakeup.generation
            change()
            until(lambda seen=seen: wakeup.generation > seen)


def test_an_unreadable_folder_on_a_board_large_enough_to_cache(ws, board, unprivileged):
    for _ in range(150):
        ws.task()
    (closed := ws.tasks / "completed/lost+found").mkdir(mode=0, parents=True)
    for _ in ("cold", "cached"):
        command = [*unprivileged, *PAPABOT, "status", "--json"]
        status = json.loads(subprocess.run(command, cwd=ws.root, stdout=subprocess.PIPE).stdout)
        assert status["counts"]["pending"] == 150 and "lost+found" in status["problems"][0]["file"]
    closed.chmod(0o755)
