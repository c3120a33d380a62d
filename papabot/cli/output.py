"""Printing. Whatever people and agents wrote passes through here, and stays text."""

import json
import logging
import os
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from papabot.core.text import one_line, printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
STATUS_STYLES = {
    "running": "cyan",
    "success": "blue",
    "approved": "green",
    "completed": "green",
    "failed": "red",
    "escalated": "yellow",
    "cancelled": "dim",
}


class Styled(NamedTuple):
    text: str
    style: str | None = None


Part = str | Styled


def state(status: str) -> Styled:
    return Styled(status, STATUS_STYLES.get(status))


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def line(*parts: Part) -> str:
    """Safe to print: the only escape codes in it are its styles."""
    colours = is_terminal() and not os.environ.get("NO_COLOR")
    pieces = ((printable(text), style) for text, style in map(_styled, parts))
    return "".join(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and colours else text for text, style in pieces)


def say(*parts: Part) -> None:
    print(line(*parts))


def show(lines: Iterable[str]) -> None:
    """Print what `line` and `table` have made."""
    sys.stdout.write("".join(f"{text}\n" for text in lines))


def table(rows: Iterable[Sequence[Part]], indent: str = "") -> list[str]:
    """Aligned columns. On a terminal, all but the last are cut to leave it room."""
    from rich.cells import cell_len, set_cell_size

    longest = max(shutil.get_terminal_size().columns // 3, 24) if is_terminal() else 1000
    cells = [[Styled(one_line(text), style) for text, style in map(_styled, row)] for row in rows]
    widths = [min(max(cell_len(cell.text) for cell in column), longest) for column in zip(*cells, strict=True)]

    def fit(cell: Styled, width: int) -> Styled:
        text = set_cell_size(cell.text, width - 1) + "…" if cell_len(cell.text) > width else cell.text
        return Styled(set_cell_size(text, width) + "  " * bool(width), cell.style)

    return [line(indent, *map(fit, row[:-1], widths), row[-1]).rstrip() for row in cells]


def say_diff(patch: str) -> None:
    styles = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}
    show(line(Styled(text, styles.get(text[:1]))) for text in patch.split("\n"))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def complain(error: object) -> None:
    print(f"papabot: {printable(str(error))}", file=sys.stderr)


def clock_time(seconds: float, *, date: bool = False) -> str:
    return time.strftime("%Y-%m-%d " * date + "%H:%M:%S", time.localtime(seconds))


class Diagnostics(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A closed terminal must not stop the work.
        with suppress(OSError):
            # Looked up each time, since the live display stands in for stderr while it runs.
            sys.stderr.write(f"{clock_time(record.created)} {printable(self.format(record))}\n")


def _styled(part: Part) -> Styled:
    return part if isinstance(part, Styled) else Styled(part)
