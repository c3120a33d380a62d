"""Builds the boards that the benchmarks measure, using the tests' harness."""

import itertools
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from harness import PAPABOT, Driver, commit, git, until
from hosts import Origin, Redis, ready, start_host

from papabot.tasks.history import Transition
from papabot.tasks.state import TaskState

__all__ = [
    "PAPABOT",
    "Driver",
    "Origin",
    "Redis",
    "commit",
    "fill",
    "git",
    "hop_of",
    "ready",
    "report",
    "start_host",
    "timed",
    "timestamp_command",
    "until",
    "workspace",
]


def report(measure, value, base, target, unit="s"):
    """Print one row of the table. `target` is a relation and a limit for the ratio, such as "<= 2", or empty."""
    relation, _, limit = target.partition(" ")
    holds = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}.get(relation)
    verdict = "" if holds is None else "met" if holds(round(value / base, 3), float(limit)) else "MISSED"
    cells = measure, f"{value:.3g} {unit}", f"{base:.3g} {unit}", f"{value / base:.2f}", target, verdict
    print("|", " | ".join(cell.strip() for cell in cells), "|", flush=True)


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory(prefix="papabot-bench-") as folder:
        ws = Driver(Path(folder).resolve() / "work")
        # Commands run confined, as they do for users, and may write their counts and times here.
        os.environ["PAPABOT_SANDBOX_WRITABLE"] = str(ws.root)
        try:
            yield ws
        finally:
            ws.close()


def fill(ws, count, *, finished):
    """Add tasks to a project `old`. The first `finished` have landed, and the others wait in chains of ten."""
    ws.project("old")
    for folder in ("approved", "records/old"):
        (ws.tasks / folder).mkdir(parents=True, exist_ok=True)
    description = {"objective": "An ordinary task " * 8, "acceptance_criteria": ["It works", "It is tested"]}
    steps = [("running", "a"), ("success", "a"), ("approved", "coordinator")]
    history = [Transition(at=time.time(), status=status, by=by, attempt=1, note="A few words") for status, by in steps]
    for number in range(1, count + 1):
        status = "approved" if number <= finished else "pending"
        after = 0 if number % 10 == 1 else number - 1
        name = f"20260217-old-{number:03d}-1-{after}-task.json"
        document = {"task_id": number, "task": f"Task {number}", "project": "old", "description": description}
        if status == "approved":
            document["history"] = [step.model_dump(mode="json", exclude_none=True) for step in history]
            state = TaskState(
                status=status, history=history, file=name, attempt=1, resume_after_attempt=1, landed="0" * 40
            )
            (ws.tasks / f"records/old/{number:03d}.state").write_text(state.model_dump_json(exclude_defaults=True))
        (ws.tasks / status / name).write_text(json.dumps(document | {"status": status}, indent=2))


def timestamp_command(path):
    """Return a shell command that appends the current time to a file."""
    return f"perl -MTime::HiRes=time -le 'print time' >> {path}"


def hop_of(path, count):
    """Wait for `count` timestamps in the file, and return the median time between two of them."""
    until(lambda: path.exists() and len(path.read_text().split()) == count, 300)
    times = [float(line) for line in path.read_text().split()]
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def timed(argv, cwd, runs=5):
    """Return a command's median time in seconds and its peak memory in MB, after one run to warm up."""
    seconds = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        with subprocess.Popen(argv, cwd=cwd, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, argv
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:]), usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
