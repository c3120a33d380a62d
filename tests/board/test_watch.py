"""File events: with this system's own, and with watchdog's, which serve macOS."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PAPABOT, until

from papabot.board.watch import watch
from papabot.process.events import open_events
from papabot.process.events.portable import ObservedEvents
from papabot.process.wakeup import Bell

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about inotify")


@pytest.fixture
def board(shop):
    shop.settings('heartbeat = "1h"')
    (board := shop.board()).prepare()
    return board


def places(board):
    return {key.number: entry.gist.place for key, entry in board.scan().entries.items()}


@pytest.mark.parametrize("source", [open_events, ObservedEvents])
def test_every_kind_of_change_rings_and_is_seen(shop, board, monkeypatch, source):
    monkeypatch.setattr("papabot.board.watch.open_events", source)
    bell, archive = Bell(), shop.tasks / "completed/new"

    def replace_the_board():
        shutil.copytree(shop.tasks, copy := shop.root.with_name("copy"))
        shop.tasks.rename(shop.root.with_name("old")), copy.rename(shop.tasks)

    def link_pending():
        (shop.tasks / "pending").symlink_to(shop.root.with_name("elsewhere"))

    def archive_it():
        archive.mkdir(parents=True)
        (path := shop.entry(1).file.path).rename(archive / path.name)

    with watch(board, bell):
        for change, expected in [
            (shop.task, {1: "pending"}),
            (lambda: shop.move(1, "cancelled"), {1: "cancelled"}),
            (archive_it, {1: "completed"}),
            (lambda: shop.entry(1).file.path.write_text("{"), {}),
            (replace_the_board, {}),
            (shop.task, {2: "pending"}),
            (lambda: shop.entry(2).file.path.rename(shop.root / "away"), {}),
            (lambda: shop.settings('heartbeat = "2h"'), {}),
            (lambda: (shop.tasks / "pending").rename(shop.root.with_name("elsewhere")), {}),
            (link_pending, {}),
            (shop.task, {3: "pending"}),
        ]:
            board.scan()
            heard = bell.rings
            change()
            until(lambda heard=heard: bell.rings > heard)
            until(lambda expected=expected: places(board) == expected)


@on_linux
def test_a_look_misses_nothing_that_came_before_it_and_rings_no_bell(shop, board):
    bell = Bell()
    with watch(board, bell):
        for number in range(1, 30):
            shop.task()
            assert len(places(board)) == number
        heard = bell.rings
        (shop.tasks / "heartbeat.json").write_text("{}"), (shop.root / "build").mkdir()
        board.scan(fresh=True), board.scan()
        assert bell.rings == heard


@on_linux
def test_a_change_that_an_overflow_dropped_is_found(shop, board):
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if most > 100_000:
        pytest.skip("the kernel's queue is too long to fill")
    noise = [shop.tasks / f"pending/.{n}.tmp" for n in range(2)]
    events = open_events()
    for path in noise:
        path.touch()
    with pytest.MonkeyPatch.context() as patch:
        # As in a process that is suspended, nothing is read meanwhile.
        patch.setattr("papabot.board.watch.open_events", lambda: events)
        patch.setattr("papabot.board.watch._Changes.listen", lambda *_: None)
        with watch(board, Bell()):
            assert not places(board)
            for number in range(most):
                os.utime(noise[number % 2])
            shop.task()
            assert places(board) == {1: "pending"}
    events.close()


def test_without_file_events_it_polls(shop, board, monkeypatch, caplog):
    def exhausted():
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("papabot.board.watch.open_events", exhausted)
    bell = Bell()
    with watch(board, bell):
        assert not places(board)
        shop.task()
        bell.wait(heard := bell.rings, 60)
        assert bell.rings > heard and places(board)
    assert "no file events" in caplog.text


def test_unreadable_settings_and_hidden_folders_do_not_deafen_a_daemon(shop, board, unprivileged):
    (shop.tasks / "pending/.private").mkdir(mode=0)
    daemon = shop.start("execute", "--as", "a", prefix=unprivileged)
    until(lambda: "is ready" in daemon.log.read_text())
    (shop.root / "papabot.toml").chmod(0)
    until(lambda: "Permission denied" in daemon.log.read_text())
    (shop.root / "papabot.toml").chmod(0o644)
    for number in (1, 2):
        shop.task("true")
        shop.reach(number, "success")
    assert "no file events" not in daemon.log.read_text() and "Traceback" not in daemon.log.read_text()
    (shop.tasks / "pending/.private").chmod(0o755)


@pytest.mark.parametrize("folder", ["completed/other", "records/app", "approved"])
def test_daemons_outlast_a_folder_that_cannot_be_read(shop, board, unprivileged, folder):
    shop.task("touch a"), shop("run")
    (closed := shop.tasks / folder).mkdir(parents=True, exist_ok=True)
    coordinator = shop.start("coordinate", prefix=unprivileged)
    until(lambda: "coordinating" in coordinator.log.read_text())
    closed.chmod(0)
    try:
        until(lambda: re.search(f"{folder}.*Permission denied", coordinator.log.read_text()))
        if folder.startswith("completed"):  # nothing depends on what it holds
            shop.task("touch b"), shop.work(), shop.reach(2, "approved")
    finally:
        closed.chmod(0o755)
    shop.task("touch c"), shop.work()
    until(lambda: (shop.repo / "c").exists())
    assert shop.entry(1).record.attempt == 1 and coordinator.poll() is None


@on_linux
def test_linked_settings_are_followed(shop, board, tmp_path):
    link, bell = shop.root / "papabot.toml", Bell()
    link.symlink_to(target := link.rename(tmp_path / "settings"))

    def replace():
        target.with_name("new").write_text('heartbeat = "2h"'), target.with_name("new").replace(target)

    with watch(board, bell):
        for change in (replace, lambda: target.write_text('heartbeat = "3h"')):
            board.scan()
            heard = bell.rings
            change()
            until(lambda heard=heard: bell.rings > heard)


def test_an_unreadable_folder_on_a_board_large_enough_to_cache(shop, board, unprivileged):
    for _ in range(150):
        shop.task()
    (closed := shop.tasks / "completed/lost+found").mkdir(mode=0, parents=True)
    for _ in ("cold", "cached"):
        command = [*unprivileged, *PAPABOT, "status", "--json"]
        status = json.loads(subprocess.run(command, cwd=shop.root, stdout=subprocess.PIPE).stdout)
        assert status["counts"]["pending"] == 150 and "lost+found" in status["problems"][0]["file"]
    closed.chmod(0o755)
