"""status, list, show, logs, diff and stats. None of them changes the board."""

import codecs
import gc
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.base import AsJson, ProjectName, TaskId, open_board
from papabot.cli.output import Part, Styled, clock_time, is_terminal, print_json, say, say_diff, state, table
from papabot.cli.output import show as show_lines
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import plural, printable
from papabot.reports.status import View
from papabot.tasks.state import FINAL, Status


def status(as_json: AsJson = False) -> None:
    """What needs you, who is doing what, and why the rest waits.

    Example: papabot status
    """
    gc.set_threshold(0)  # a large board makes many objects and no garbage, and this ends at once
    data = View(open_board()).status(None if as_json else 20)
    if as_json:
        return print_json(data)
    show_lines(overview.needs_you(data) or ["Nothing needs you.", ""])
    show_lines([*overview.at_work(data), *overview.waiting(data, 20)])
    coordinator = "coordinator running" if data["coordinator"] else "no coordinator"
    return say(overview.counts(data), Styled(f" · {coordinator}" + " · paused" * data["paused"], "dim"))


def list_(
    ready: Annotated[bool, typer.Option("--ready", help="Only what can start now, in the order of claiming.")] = False,
    project: ProjectName = None,
    only: Annotated[
        Status | None, typer.Option("--status", case_sensitive=False, metavar="S", help=f"One of {', '.join(Status)}.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks.

    Example: papabot list --ready
    """
    gc.set_threshold(0)  # as for status
    board = open_board()
    view = View(board)
    entries = view.entries(ready=ready, project=project and board.projects.choose(project), status=only)
    if as_json:
        return print_json([view.task(entry) for entry in entries])
    rows = (
        (str(e.key), state(e.summary.folder), e.summary.title, Styled("" if ready else view.remark(e), "dim"))
        for e in entries
    )
    show_lines(table(rows))
    if view.board_state.problems:
        print("Some files have problems: papabot validate", file=sys.stderr)
    return None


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
    task, rules = view.task(entry), entry.rules(board.settings)
    if as_json:
        return print_json(task | ({"prompt": view.prompt(entry)} if prompt else {}))
    if prompt:
        return print(view.prompt(entry), end="")
    say(Styled(f"{entry.key}  {entry.task.title}", "bold"))
    facts = [
        ("status", f"{task['status']}  {view.remark(entry)}"),
        ("you can", re.sub(r"papabot show \S+, then ", "", task["action"] or "")),
        (
            "pipeline",
            len(rules.pipeline) > 1 and " → ".join(f"[{r}]" if r == task["role"] else r for r in rules.pipeline),
        ),
        ("after", ", ".join(task["predecessors"])),
        ("only for", task["executor"]),
        ("run", entry.task.run),
        *(("check", check) for check in rules.checks),
        ("spent", entry.state.usage and str(entry.state.usage)),
        ("filtered", task["filtered"] and plural(task["filtered"], "secret")),
        ("file", str(board.workspace.relative(entry.file.path))),
    ]
    show_lines(table(([Styled(name, "dim"), value] for name, value in facts if value), "  "))
    text = "" if entry.task.text.endswith(f"Objective\n{entry.task.title}") else entry.task.text
    for title, body in {
        "Description": text,
        "Summary": task["summary"],
        "Revision asked for": task["findings"],
        "What went wrong": task["feedback"],
    }.items():
        if body:
            say("\n", Styled(title, "bold"), "\n  ", body.replace("\n", "\n  "))
    if history := entry.state.history:
        say("\n", Styled("History", "bold"))
        rows = (
            (
                clock_time(step.at, date=True),
                state(step.status),
                step.by or "",
                f"#{step.attempt}",
                ": ".join(filter(None, [step.role and f"as {step.role}", step.note])),
            )
            for step in history
        )
        show_lines(table(rows, "  "))
    return None


def logs(
    reference: TaskId,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Keep printing until the task ends.")] = False,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="Only this attempt.")] = None,
    as_json: AsJson = False,
) -> None:
    """The output of a task's attempts and checks.

    Example: papabot logs 004 -f
    """
    board = open_board()
    key = board.scan().find(reference)
    if not follow and not board.workspace.attempt_logs(key, attempt):
        raise Refused(f"{key} has no log" + (f" of attempt {attempt}" if attempt else " yet"))
    if as_json:
        found = board.workspace.attempt_logs(key, attempt).items()
        return print_json([{"attempt": n, "text": path.read_text("utf-8", "replace")} for n, path in found])
    for text in codecs.iterdecode(_follow(board, key, attempt, follow), "utf-8", "replace"):
        print(printable(text), end="", flush=True)
    return None


def _follow(board: Board, key: Key, attempt: int | None, follow: bool) -> Iterator[bytes]:
    offsets: dict[Path, int] = {}
    while True:
        entry = board.scan().entries.get(key)
        for path in board.workspace.attempt_logs(key, attempt).values():
            with path.open("rb") as file:
                file.seek(offsets.get(path, 0))
                yield file.read()
                offsets[path] = file.tell()
        if not follow or entry is None or entry.effective_status in FINAL:
            return
        time.sleep(0.2)


def diff(
    reference: TaskId,
    stat: Annotated[bool, typer.Option("--stat", help="Only which files changed, and by how much.")] = False,
    as_json: AsJson = False,
) -> None:
    """A task's changes: its unlanded work, or else the commit that it landed as.

    Example: papabot diff 004
    """
    view = View(open_board())
    entry = view.entry(reference)
    commit, patch = view.patch(entry, stat=stat)
    if as_json:
        print_json({"id": str(entry.key), "commit": commit, "diff": patch})
    elif commit is None:
        print(f"{entry.key} has no saved changes.", file=sys.stderr)
    elif is_terminal():
        say_diff(patch)
    else:
        # Byte for byte, so that `git apply` takes it.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape") + b"\n")


def stats(project: ProjectName = None, as_json: AsJson = False) -> None:
    """By executor, role and project: tasks, success rate, time, queue wait, tokens and cost.

    Example: papabot stats
    """
    from papabot.reports import stats as counting

    board = open_board()
    found = counting.stats(list(counting.samples(board, board.scan(), project and board.projects.choose(project))))
    if as_json:
        return print_json(found)
    rows: list[Sequence[Part]] = []
    for kind, summaries in found.items():
        rows += [[Styled(heading, "bold") for heading in (kind, *counting.HEADINGS)]]
        rows += [[name, *counting.in_words(summary)] for name, summary in summaries.items()]
    return show_lines(table(rows))
