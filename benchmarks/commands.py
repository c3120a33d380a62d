"""Times every command on boards of three sizes, and its HTTP and MCP twins on the smaller two.

The figures are CPU time, user and system, of the process and its children. SIZES="100 10000" chooses the sizes.
AGAINST=/path/to/python compares each figure with that of the papabot which this Python has, such as the last release.
"""

import itertools
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import psutil
from boards import PAPABOT, report, until, workspace
from used_board import fill_used, write_backlog_md, write_beads, write_task_master

# Ten times the size may cost at most this many times as much.
_MOST_GROWTH = 12
_LARGEST_FOR_TWINS = 10_000
_PATCH = "diff --git a/new b/new\nnew file mode 100644\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+text\n"


def commands():
    sizes = [int(size) for size in os.environ.get("SIZES", "100 10000 100000").split()]
    if other := os.environ.get("AGAINST"):
        return _compare(sizes, other)
    seconds = defaultdict(dict)
    for size in sizes:
        for label, used in measure(size):
            seconds[label][size] = used
            if sys.stderr.isatty():
                print(f"\r{size:,} tasks: {label}\x1b[K", end="", file=sys.stderr)
    print(f"\n| Command | {' | '.join(f'{size:,}' for size in sizes)} | Growth | |\n|---|{'--:|' * len(sizes)}--:|---|")
    for label, found in seconds.items():
        growth = _growth(found)
        cells = [f"{found[size]:.2f}" if size in found else "" for size in sizes]
        print(f"| {label} | {' | '.join(cells)} | {growth:.1f} | {'met' if growth <= _MOST_GROWTH else 'MISSED'} |")
    return print()


def _compare(sizes, other):
    """Measure both in turn, several times, and compare the least that each command took."""
    own, least = PAPABOT[0], defaultdict(lambda: math.inf)
    try:
        for size, _, python in itertools.product(sizes, range(int(os.environ.get("ROUNDS", "3"))), (own, other)):
            PAPABOT[0] = python
            for label, used in measure(size):
                least[size, label, python] = min(least[size, label, python], used)
    finally:
        PAPABOT[0] = own
    for size, label in dict.fromkeys(key[:2] for key in least):
        # A server's clock ticks in hundredths of a second.
        ours, theirs = (max(least[size, label, python], 0.01) for python in (own, other))
        report(f"{label} at {size:,} tasks, against the other papabot", ours, theirs, "<= 1")


def _growth(seconds):
    """Return the most that ten times the size costs, among the steps from one size to the next."""
    steps = itertools.pairwise(seconds.items())
    # The clock of another process ticks in hundredths of a second.
    return max(((b / max(a, 0.01)) ** (1 / math.log10(large / small)) for (small, a), (large, b) in steps), default=1)


def measure(size):
    """Yield the label and the seconds of each command, on a board of this size."""
    with workspace() as ws:
        fill_used(ws, size)
        yield from _looking(ws.root)
        if size <= _LARGEST_FOR_TWINS:
            yield from _http(ws)
            yield from _mcp(ws.root)
        yield from _steering(ws.root)
        yield from _running(ws.root)
        yield _command(ws.root, "archive app")
    for tracker, write in {
        "beads": write_beads,
        "Task Master": write_task_master,
        "Backlog.md": write_backlog_md,
    }.items():
        # The trackers differ only in how they are read, so one of them stands for all at the largest size.
        if size <= _LARGEST_FOR_TWINS or write is write_beads:
            with workspace() as ws:
                yield _command(ws.root, f"import {write(ws.root.parent, size)}", f"`import`, {tracker}")


def _looking(root):
    yield _command(root, "status", "`status`, with no cache")
    for line in ("--version", "status", "status --json", "inbox", "validate", "list", "list --ready", "list --json"):
        yield _command(root, line)
    for line in ("report", "prs", "stats", "graph", "doctor --quick"):
        yield _command(root, line)
    for name in ("show", "logs", "diff", "trace"):
        yield _command(root, f"{name} seed/001", f"`{name} ID`")
    yield _command(root, "trace docs", "`trace PROJECT`")
    request = (root / "papabot-tasks/messages/seed/001.jsonl").read_text().splitlines()[0]
    yield _command(root, f"replay {json.loads(request)['message_id']}", "`replay`")


def _steering(root):
    """Take one new task through every command that changes a task."""
    lines = """add Steered -p seed
        edit seed/004 --priority 1
        tell seed/004 Hurry
        claim seed/004 --as me
        fail seed/004 --attempt 1
        cancel seed/004
        retry seed/004
        ask seed/004 Why?
        reply seed/004 Because
        take seed/004
        done seed/004 --attempt 2
        reject seed/004 --note No
        approve seed/003
        revert seed/001 --yes
        plan Search -p seed --yes
        pause
        resume"""
    for line in map(str.strip, lines.splitlines()):
        if line.startswith("done"):
            (next(root.glob(".papabot/worktrees/seed/user-*")) / "work.txt").write_text("By hand\n")
        yield _command(root, line, f"`{line.split()[0]}`")


def _running(root):
    yield _command(root, "coordinate --once", "`coordinate --once`, the first")
    yield _command(root, "execute --as a --once", "`execute --once`")
    # The agent spends the budget with its first task.
    yield _command(root, "run -j 1 --budget 0.1", "`run`, one task", code=1)


def _command(root, line, label=None, code=0):
    with tempfile.TemporaryFile() as errors:
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
        with subprocess.Popen([*PAPABOT, *shlex.split(line)], cwd=root, **options) as process:
            _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert os.waitstatus_to_exitcode(status) == code, f"{line}: {errors.read().decode()}"
    return label or f"`{line}`", usage.ru_utime + usage.ru_stime


def _used_by(pid, label, action):
    """Return the label, and the CPU time that a running server spends on the action."""
    server = psutil.Process(pid)
    before = sum(server.cpu_times()[:4])
    action()
    return label, sum(server.cpu_times()[:4]) - before


def _http(ws):
    server = ws.start("serve", "--port", "0")
    address, token = until(lambda: re.search(r"(http://\S+)/\?token=(\S+)", server.log.read_text())).groups()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(path, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with opener.open(urllib.request.Request(address + path, body and json.dumps(body).encode(), headers)) as answer:
            return answer.read()

    def timed(path, body=None):
        label = f"`{'POST' if body else 'GET'} {re.sub(r'(seed|docs)/[0-9]+', 'ID', path)}`"
        return _used_by(server.pid, label, lambda: request(path, body))

    # The first request loads the index, as `status` does.
    request("/api/agents"), request("/api/status")
    for path in (
        "status",
        "tasks?limit=100",
        "tasks",
        "report",
        *(f"tasks/seed/001{end}" for end in ("", "/diff", "/messages")),
    ):
        yield timed(f"/api/{path}")
    for path in ("/", "/board", "/graph", "/health"):
        yield timed(path)
    yield timed("/api/tasks", {"task": "Over HTTP", "project": "docs", "priority": 9})
    task = json.loads(request("/api/tasks?ready=true&limit=1"))[0]["id"]
    yield timed(f"/api/tasks/{task}/edit", {"title": "Renamed"})
    yield timed(f"/api/tasks/{task}/tell", {"text": "Hurry"})
    yield timed("/api/claim", {"name": "remote"})
    yield timed(f"/api/tasks/{task}/submit", {"attempt": 1, "patch": _PATCH})
    server.terminate()
    server.wait()


def _mcp(root):
    with _mcp_server(root) as (pid, call):
        call("show", {"id": "seed/001"})
        for name in ("list", "report"):
            yield _used_by(pid, f"MCP `{name}`", partial(call, name, {}))
        for name in ("show", "diff"):
            yield _used_by(pid, f"MCP `{name}`", partial(call, name, {"id": "seed/001"}))
        yield _used_by(pid, "MCP `add`", partial(call, "add", {"title": "Over MCP", "project": "docs", "priority": 10}))
        task = call("list", {"ready": True, "limit": 1})["tasks"][0]["id"]
        calls = {"edit": {"title": "Renamed"}, "tell": {"text": "Hurry"}, "claim": {}, "fail": {"attempt": 1}}
        for name, arguments in calls.items():
            yield _used_by(pid, f"MCP `{name}`", partial(call, name, {"id": task, **arguments}))


@contextmanager
def _mcp_server(root):
    """Start `papabot mcp`, and yield its process id and a function that calls a tool."""
    with subprocess.Popen(
        [*PAPABOT, "mcp"], cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        ids = itertools.count()

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(method, **params):
            send(id=next(ids), method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        def call(name, arguments):
            result = ask("tools/call", name=name, arguments=arguments)
            assert not result.get("isError"), result
            return result.get("structuredContent")

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        send(method="notifications/initialized")
        yield server.pid, call
