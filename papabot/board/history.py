"""The board's own git history and its heartbeat file. Only the coordinator writes them."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import PurePosixPath

from papabot.core.errors import PapabotError
from papabot.core.strict_json import render
from papabot.core.text import listed, one_line, plural
from papabot.core.times import format_instant
from papabot.core.workspace import Workspace
from papabot.process.files import write_atomically
from papabot.scheduling.board_state import Situation
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.snapshot import Snapshot
from papabot.tasks.transition_feed import News
from papabot.vcs.snapshot_repository import Journal

log = logging.getLogger(__name__)
BATCH_SECONDS = 2.0
# Nobody else commits to the board, so a lock of this age has no owner.
_STALE_SECONDS = 60
_VERBS = {"A": "added", "M": "edited", "D": "deleted"}


class History:
    """Commits in batches on a thread of its own, so that no task ever waits for one."""

    def __init__(self, workspace: Workspace, scan: Callable[[], Snapshot]) -> None:
        self._workspace = workspace
        self._scan = scan
        self._journal = Journal(workspace.board)
        self._news = News(since=self._journal.last_commit_at())
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep)
        self._thread.start()

    def commit_soon(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._closing.set()
        self._changed.set()
        self._thread.join()

    def _keep(self) -> None:
        # A commit looks at every file, so the larger the board, the rarer they get.
        failures, last, took = 0, False, 0.0
        while not last and self._changed.wait():
            last = self._closing.wait(max(BATCH_SECONDS, 20 * took))
            started = time.monotonic()
            if not last:
                self._changed.clear()
            try:
                self._commit()
                failures = 0
            except (PapabotError, OSError) as error:
                # git gives up when a file moves while it reads the folder, so one failure means nothing.
                failures += 1
                self._changed.set()
                if failures == 10 or last:
                    log.warning("the board's history is behind: %s", error)
            took = min(time.monotonic() - started, 3)
            if self._closing.is_set():
                self._changed.set()

    def _commit(self) -> None:
        self._journal.unlock(older_than=time.time() - _STALE_SECONDS)
        if not (changes := self._journal.stage()):
            return
        snapshot = self._scan()
        steps = self._news.read(snapshot)
        edits = _other_changes(changes, {record.file for item in steps if (record := snapshot.record(item.key))})
        latest = {item.key: item.step.status for item in steps}
        subject = listed((f"{key} {status}" for key, status in latest.items()), 3)
        if not subject:
            subject = edits[0] if len(edits) == 1 else f"Change {plural(len(edits) or len(changes), 'file')}"
        self._journal.commit(one_line(subject) + "\n\n" + "\n".join([*map(str, steps), *map(one_line, edits)]))
        self._journal.pack()

    def beat(self, situation: Situation) -> None:
        state = {
            "at": format_instant(situation.now),
            "pid": os.getpid(),
            "counts": situation.snapshot.counts,
            "executors": [card.name for card in situation.cards],
            "problems": len(situation.problems),
        }
        write_atomically(self._workspace.board / "heartbeat.json", render(state), durable=False)


def _other_changes(changes: list[tuple[str, str]], told: set[str]) -> list[str]:
    """Changes to task files that no transition accounts for."""
    verbs: dict[str, str] = {}
    for letter, location in changes:
        path = PurePosixPath(location)
        if path.suffix.lower() == ".json" and path.name not in told:
            moved = "archived" if path.parts[0] == ARCHIVE else "moved"
            verbs[path.name] = moved if path.name in verbs else _VERBS.get(letter, "edited")
    return [f"{verb} {name}" for name, verb in verbs.items()]
