"""A real workspace with a real repository, and short ways to drive it."""

import json
import re
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from papabot.board.board import Board
from papabot.cli import main
from papabot.core.message import Message
from papabot.core.names import Key
from papabot.workspace.finding import workspace_at

ROOT = Path(__file__).parent.parent
PAPABOT = [sys.executable, "-m", "papabot"]


def git(folder, *args):
    # Tests look into bare remotes, which git 3.0 refuses by default. papabot's own calls do not get this setting.
    done = subprocess.run(
        ["git", "-c", "safe.bareRepository=all", *args], cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files, message="A commit by the user"):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8")
    git(folder, "add", "--", *files)
    git(folder, "commit", "--quiet", "--no-verify", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


# This shell word names the shell's process even inside a PID namespace. `host_pid` reads it.
PROCESS_NAME = "$$.$(stat -Lc %i /proc/self/ns/pid 2>/dev/null)"


def host_pid(name):
    """Return the pid here of a process that gave its PROCESS_NAME, or None if its namespace has no such process."""
    pid, namespace = name.split(".")[:2]
    if not namespace or int(namespace) == Path("/proc/self/ns/pid").stat().st_ino:
        return int(pid)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_inside = (folder / "ns/pid").stat().st_ino == int(namespace)
            if is_inside and re.search(rf"(?m)^NSpid:.*\s{pid}$", (folder / "status").read_text()):
                return int(folder.name)
    return None


def is_alive(pid):
    try:
        return pid is not None and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Gate:
    """A shell command that says when it has been reached, and then blocks until the test opens it."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._folder = folder
        quoted = shlex.quote(str(folder))
        self.command = (
            f"mktemp {quoted}/{PROCESS_NAME}.XXXXXX >/dev/null; until test -e {quoted}/open; do sleep 0.02; done"
        )

    def reached(self, times=1):
        """The pids of the shells that came."""
        marks = until(lambda: len(found := list(self._folder.glob("*.*.*"))) >= times and found)
        return [host_pid(mark.name) for mark in marks]

    def open(self):
        (self._folder / "open").touch()


class Driver:
    def __init__(self, root, capture=None):
        self.root = root
        self.tasks = root / "papabot-tasks"
        (self.tasks / "pending").mkdir(parents=True)
        self.repo = self.project("app")
        self._capture = capture
        self._daemons = []
        self._last = {}
        # A test that plants a bug in papabot sets this. In any other, a reported bug fails the test.
        self.expects_bugs = False

    def project(self, name):
        folder = self.root / "papabot-projects" / name
        folder.mkdir(parents=True)
        git(folder, "init", "--quiet", "--initial-branch=main")
        commit(folder, {"README": "start\n"}, "Start")
        return folder

    def settings(self, text):
        (self.root / "papabot.toml").write_text(textwrap.dedent(text), "utf-8")

    def script(self, name, text):
        path = self.root / name
        path.write_text("#!/bin/sh\n" + textwrap.dedent(text), "utf-8")
        path.chmod(0o755)
        return path

    def agent(self, script, settings=""):
        """Make a shell script the default agent."""
        command = json.dumps([str(self.script("agent.sh", script))])
        self.settings(f'agent = "script"\n{textwrap.dedent(settings)}\n[agents.script]\ncommand = {command}\n')

    def gate(self, name="gate"):
        return Gate(self.root.parent / "gates" / name)

    def task(self, run=None, *, after=0, project="app", number=None, folder="pending", **keys):
        """Write a task file as a person would."""
        number = self._last[project] = number or self._last.get(project, 0) + 1
        document = {
            "task_id": f"{number:03d}",
            "task": f"Task {number}",
            "project": project,
            "status": folder,
        }
        path = self.tasks / folder / f"20260217-{project}-{number:03d}-1-{after}-task.json"
        path.parent.mkdir(exist_ok=True)
        staged = path.with_name(".staged")
        staged.write_text(json.dumps(document | ({"run": run} if run else {}) | keys), "utf-8")
        return staged.rename(path)

    def board(self, **options):
        return Board(workspace_at(self.root), **options)

    def entry(self, number, project="app"):
        return self.board().scan().entries[Key(project, number)]

    def state(self, number, project="app"):
        """Where the task is, once its file has followed its record. Commands tell of a change before that."""

        def settled():
            entry = self.board().scan().entries.get(Key(project, number))
            return entry and entry.in_sync and not entry.state.pending_move and entry.status

        return until(settled)

    def reach(self, number, status, project="app"):
        until(lambda: self.state(number, project) == status)

    def edit(self, number, **keys):
        path = self.entry(number).file.path
        staged = path.with_name(".staged")
        staged.write_text(json.dumps(json.loads(path.read_bytes()) | keys), "utf-8")
        staged.rename(path)

    def move(self, number, folder):
        path = self.entry(number).file.path
        (self.tasks / folder).mkdir(exist_ok=True)
        return path.rename(self.tasks / folder / path.name)

    def landed(self, repo=None, branch="main"):
        """The tasks on the branch, oldest first."""
        trailers = "--format=%(trailers:key=Papabot-Task,valueonly)"
        return git(repo or self.repo, "log", "--reverse", trailers, branch).split()

    def kept(self, path):
        """The contents of a file in all the work that is kept under papabot's refs."""
        refs = git(self.repo, "for-each-ref", "--format=%(refname)", "refs/papabot/").split()
        return [git(self.repo, "show", f"{r}:{path}") for r in refs if git(self.repo, "ls-tree", r, "--", path)]

    def __call__(self, *args, code=0, folder=None):
        """Run a command in this process."""
        self._capture.readouterr()
        try:
            main(["-C", str(folder or self.root), *map(str, args)])
        except SystemExit as ending:
            result = Result(ending.code or 0, *self._capture.readouterr())
        assert code is None or result.code == code, result.out + result.err
        self._assert_no_bug(result.err)
        return result

    def _assert_no_bug(self, output):
        assert "Traceback" not in output, output
        assert self.expects_bugs or "This is a bug in papabot" not in output, output

    def start(self, *args, folder=None, prefix=(), **options):
        """Run a command as a process of its own."""
        log = self.root.parent / f"daemon-{len(self._daemons)}.log"
        with log.open("wb") as file:
            argv = [*prefix, *PAPABOT, "-C", str(folder or self.root), *args]
            daemon = subprocess.Popen(argv, stdout=file, stderr=file, start_new_session=True, **options)
        daemon.log = log
        self._daemons.append(daemon)
        return daemon

    def executor(self, name, *args):
        daemon = self.start("execute", "--as", name, *args)
        until(lambda: "is ready" in daemon.log.read_text() or daemon.poll() is not None)
        return daemon

    def coordinator(self):
        daemon = self.start("coordinate")
        until(lambda: "coordinating" in daemon.log.read_text() or daemon.poll() is not None)
        return daemon

    def work(self, name="executor-a", code=0):
        return self("execute", "--as", name, "--once", code=code)

    def sweep(self):
        return self("coordinate", "--once")

    def close(self):
        for daemon in self._daemons:
            daemon.send_signal(signal.SIGCONT)
            daemon.terminate()
        for daemon in self._daemons:
            try:
                daemon.wait(30)
            finally:
                daemon.kill()
            self._assert_no_bug(daemon.log.read_text())


def finish(desk):
    assignment = desk.claim()
    desk.submit(assignment.attempt_id, None, Message(msg_type="result", from_agent="a", to_agent="b"))
    return assignment.attempt_id.key.number
