"""`papabot logs` prints the output of a task's attempts."""

import codecs
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import print_json
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks.history import FINAL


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
        print_json([{"attempt": n, "text": path.read_text("utf-8", "replace")} for n, path in found])
        return
    for text in codecs.iterdecode(_follow(board, key, attempt, follow), "utf-8", "replace"):
        print(printable(text), end="", flush=True)


def _follow(board: Board, key: Key, attempt: int | None, follow: bool) -> Iterator[bytes]:
    """Yield the logs' content. With `follow`, go on yielding what is added until the task ends."""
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
