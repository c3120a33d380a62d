"""`papabot show` prints everything about one task."""

import re
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Part, Styled, clock_time, print_json, say, show_lines, styled_status, table
from papabot.core.text import listed, plural
from papabot.core.times import format_duration
from papabot.reports.as_json import Data, task_json
from papabot.reports.pull_requests import describe_ci
from papabot.reports.view import View
from papabot.tasks.entry import Entry


def show(
    reference: TaskId,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print exactly what its next agent would get.")] = False,
    as_json: AsJson = False,
) -> None:
    """One task: its text, its history, and why it waits or failed.

    Example: papabot show simple-blog/004
    """
    board = open_board()
    view = View(board)
    entry = view.entry(reference)
    task = task_json(view, entry)
    if as_json:
        print_json(task | ({"prompt": view.prompt(entry)} if prompt else {}))
        return
    if prompt:
        print(view.prompt(entry), end="")
        return
    say(Styled(f"{entry.key}  {entry.task.title}", "bold"))
    _show_facts(board, view, entry, task)
    _show_texts(entry, task)
    _show_history(entry)


def _show_facts(board: Board, view: View, entry: Entry, task: Data) -> None:
    rules = entry.rules(board.settings)
    stages = [f"[{role}]" if role == task["role"] else role for role in rules.pipeline]
    group = view.board_state.groups.of(entry)
    facts = [
        ("status", ": ".join(filter(None, [task["status"], view.remark(entry)]))),
        ("you can", re.sub(r"papabot show \S+, then ", "", task["action"] or "")),
        ("pipeline", " → ".join(stages) if len(stages) > 1 else ""),
        ("so far", ", ".join(overview.setbacks(view, entry))),
        ("after", ", ".join(task["predecessors"])),
        ("built on", task["built_on"] and f"the unlanded work of {listed(task['built_on'], 12)}"),
        ("changed since", ", ".join(task["changed_predecessors"])),
        ("waits for", ", ".join(task["waits_for"])),
        ("group", group.name if group else entry.task.group),
        (
            "pull request",
            f"{pull.url} ({pull.status}; {describe_ci(pull)})" if (pull := view.pull_request(entry)) else "",
        ),
        ("only for", task["executor"]),
        ("run", entry.task.run),
        *(("check", check) for check in rules.checks),
        ("last check", _last_check(entry, task)),
        *(("flaky", command) for command in task["flaky"]),
        ("spent", entry.state.usage and str(entry.state.usage)),
        ("filtered", task["filtered"] and plural(task["filtered"], "secret")),
        ("file", str(board.workspace.relative(entry.file.path))),
    ]
    show_lines(table(([Styled(name, "dim"), value] for name, value in facts if value), "  "))


def _last_check(entry: Entry, task: Data) -> str:
    if task["checking"]:
        return "running"
    result = next((result for result in reversed(entry.state.check_results) if not result.guarded_paths), None)
    if result is None:
        return ""
    outcome = result.failed.failure if result.failed else "passed"
    return (
        f"{outcome}, on {result.base[:10]}, in {format_duration(sum(command.seconds for command in result.commands))}"
    )


def _show_texts(entry: Entry, task: Data) -> None:
    repeats_title = entry.task.text.endswith(f"Objective\n{entry.task.title}")
    sections = {
        "Description": "" if repeats_title else entry.task.text,
        "Summary": task["summary"],
        "Commit message": task["message"],
        "Risks": "\n".join(f"- {risk['text']}" for risk in task["risks"]),
        "Notes and answers": task["user_notes"],
        "What led to its question": task["reasoning"],
        "Revision asked for": task["findings"],
        "What went wrong": task["feedback"],
    }
    for title, body in sections.items():
        if body:
            say("\n", Styled(title, "bold"), "\n  ", body.replace("\n", "\n  "))


def _show_history(entry: Entry) -> None:
    if not entry.state.history:
        return
    rows: list[list[Part]] = []
    for step in entry.state.history:
        role = f"as {step.role}" if step.role else ""
        remark = ": ".join(text for text in (role, step.note) if text)
        rows.append(
            [clock_time(step.at, date=True), styled_status(step.status), step.by or "", f"#{step.attempt}", remark]
        )
    say("\n", Styled("History", "bold"))
    show_lines(table(rows, "  "))
