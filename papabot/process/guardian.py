"""Runs one command and makes sure that nothing it started outlives it.

    python -I -S guardian.py SOCKET SECONDS PROGRAM [ARGUMENT...]

The guardian is a process of its own, in a session of its own, so it still acts when papabot is
killed or suspended. End of file on the socket means stop. It answers with one line: `exit CODE`,
`timeout`, `stopped` or `unstartable REASON`. It starts once per command, so it imports little.
"""

import ctypes
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

GRACE_SECONDS = 1.5
_PR_SET_CHILD_SUBREAPER = 36
_LOOK_SECONDS = 0.25


def main(channel: int, seconds: float, argv: list[str]) -> str:
    # The command must not inherit the worktree's lock, which lasts as long as the guardian and no longer.
    for name in os.listdir("/dev/fd"):  # noqa: PTH208 (pathlib is slow to import)
        if int(name) > 2:
            with suppress(OSError):
                os.set_inheritable(int(name), False)
    if sys.platform == "linux":
        # Orphans, even those in a new session, now become our children rather than init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, notify = os.pipe()
    os.set_blocking(notify, False)
    signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        return f"unstartable {error.strerror}"
    groups = None if sys.platform == "linux" else _Groups(child)
    try:
        return _wait(child, channel, signals, time.monotonic() + seconds, groups)
    finally:
        _end_all(child, groups.strays if groups else lambda: _orphans(child))


class _Groups:
    """Follows the process groups that a command starts, on a system where the guardian cannot adopt orphans.

    Nothing there shows where an orphan came from, so its group must be noted while its parent still lives.
    """

    def __init__(self, first: int) -> None:
        self._first = first
        self._known = {first}

    def look(self) -> None:
        """Note the groups that descend from the known ones, and forget those that have ended, since ids are reused."""
        import subprocess

        argv = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]
        try:
            table = subprocess.check_output(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={})
        except (OSError, subprocess.CalledProcessError):
            self._known = {self._first}
            return
        rows = [list(map(int, row[:3])) for row in map(bytes.split, table.splitlines()) if row[-1][:1] != b"Z"]
        group_of = {pid: group for pid, _, group in rows}
        self._known.intersection_update(group_of.values())
        while new := {group for _, parent, group in rows if group_of.get(parent) in self._known} - self._known:
            self._known |= new

    def strays(self) -> list[int]:
        """Return the groups other than the command's own, as targets for a signal."""
        self.look()
        return [-group for group in self._known - {self._first}]


def _wait(child: int, channel: int, signals: int, deadline: float, groups: _Groups | None) -> str:
    while (left := deadline - time.monotonic()) > 0:
        ready = select.select([channel, signals], [], [], min(left, _LOOK_SECONDS if groups else 3600))[0]
        if groups and not ready:
            groups.look()
        if channel in ready or (ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            return "stopped"
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return f"exit {os.waitstatus_to_exitcode(ended[1])}"
    return "timeout"


def _end_all(group: int, find_strays: Callable[[], list[int]]) -> None:
    """End the command and its descendants, with SIGTERM first and SIGKILL after the grace period.

    Only the command's group is signalled, and the strays: those of its descendants that have left the group.
    """
    kill_at = time.monotonic() + GRACE_SECONDS
    warned: set[int] = set()
    group_alive, pause = True, 0.001
    while time.monotonic() < kill_at + 5:
        has_children = _reap()
        group_alive = group_alive and _signal(-group, 0)
        # On Linux every stray is below one of our children, which saves the search after most commands.
        strays = find_strays() if has_children or group_alive or sys.platform != "linux" else []
        if not (has_children or group_alive or strays):
            return
        for target in [-group] * group_alive + strays:
            if time.monotonic() >= kill_at:
                _signal(target, signal.SIGKILL)
            elif target not in warned:
                warned.add(target)
                _signal(target, signal.SIGTERM)
        time.sleep(pause)
        pause = min(pause * 2, 0.02)


def _reap() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def _orphans(group: int) -> list[int]:
    """Return the adopted orphans that are outside the command's process group.

    Inside bubblewrap, orphans go to its own first process, which stays in the group until they have all ended.
    """
    adopters, outsiders = {os.getpid()}, {}
    for name in os.listdir("/proc"):  # noqa: PTH208
        with suppress(OSError, ValueError), open(f"/proc/{int(name)}/stat", "rb") as file:  # noqa: PTH123
            head, _, fields = file.read().rpartition(b")")
            parent, its_group = map(int, fields.split()[1:3])
            if its_group != group:
                outsiders[int(name)] = parent
            elif head.endswith(b"(bwrap"):
                adopters.add(int(name))
    return [pid for pid, parent in outsiders.items() if parent in adopters]


if __name__ == "__main__":
    ending = main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
    with suppress(OSError):
        os.write(int(sys.argv[1]), ending.encode())
