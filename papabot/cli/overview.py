"""The sections of `status`, which `run` also shows as it goes and when it ends."""

import time
from collections.abc import Sequence

from papabot.cli.output import Line, Styled, line, table
from papabot.core.text import listed
from papabot.core.times import format_duration, parse_instant
from papabot.reports.status import Data

_DOING = {"success": "checking", "failed": "failed"}


def needs_you(status: Data) -> list[Line]:
    lines = []
    for need in status["needs_you"]:
        lines.append(line("  ", Styled(listed(need["tasks"], 3), "bold"), f": {need['reason']}"))
        lines.append(line("    ", Styled(f"→ {need['action']}", "cyan")))
    if status["bus_failure"]:
        lines.append(line("  ", status["bus_failure"]))
    for channel, why in status["notification_failures"].items():
        lines.append(line("  ", Styled(f"notify.{channel}", "bold"), f": {why}"))
    return _section("Needs you", "yellow", lines) + _section("Problems", "red", problems(status["problems"]))


def problems(found: Sequence[Data]) -> list[Line]:
    return [
        text
        for problem in found
        for text in (
            line("  ", Styled(problem["file"], "bold"), f": {problem['cause']}"),
            line("    ", Styled(f"→ {problem['fix']}", "cyan")),
        )
    ]


def at_work(status: Data) -> list[Line]:
    names = {e["name"]: e["name"] + f" on {e['host']}" * bool(e["host"]) for e in status["executors"]}
    rows = [
        [
            Styled(names.get(task["worker"], task["worker"]) if task["status"] == "running" else "coordinator", "cyan"),
            task["id"],
            task["task"],
            f"{_DOING.get(task['status'], task['role'])} {age(task['since'])}"
            + (f", attempt {task['attempt']}" if task["attempt"] > 1 else ""),
        ]
        for task in status["active"]
    ]
    idle = [names[executor["name"]] for executor in status["executors"] if not executor["task"]]
    return _section(
        "At work", "bold", table(rows, "  ") + [line(Styled(f"  idle: {listed(idle, 8)}", "dim"))] * bool(idle)
    )


def waiting(status: Data, limit: int) -> list[Line]:
    tasks = status["waiting"]
    lines = table(([task["id"], task["task"], Styled(task["reason"], "dim")] for task in tasks[:limit]), "  ")
    if status["waiting_count"] > limit:
        lines.append(line(Styled(f"  and {status['waiting_count'] - limit} more: papabot list", "dim")))
    return _section("Waiting", "bold", lines)


def counts(status: Data) -> str:
    return ", ".join(f"{count} {place}" for place, count in status["counts"].items() if count) or "no tasks"


def age(instant: str) -> str:
    return format_duration(round(time.time() - parse_instant(instant)))


def _section(title: str, style: str, lines: list[Line]) -> list[Line]:
    return [line(Styled(title, style)), *lines, line()] if lines else []
