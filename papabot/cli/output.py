"""Prints the commands' output. Text from people and agents is never read as markup or as escape codes.

A line is a list of (text, style) pairs. rich draws it on a terminal; a pipe gets the bare text, without loading rich.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from papabot.core.text import one_line, printable

if TYPE_CHECKING:
    from rich.text import Text

STATUS_STYLES = {
    "running": "cyan",
    "success": "blue",
    "approved": "green",
    "completed": "green",
    "failed": "red",
    "escalated": "yellow",
    "cancelled": "dim",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


class Styled(NamedTuple):
    """A piece of text, with the name of a rich style."""

    text: str
    style: str | None = None


Part = str | Styled
Line = list[Styled]


def styled_status(status: str) -> Styled:
    return Styled(status, STATUS_STYLES.get(status))


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def line(*parts: Part) -> Line:
    """Join the parts into a line, removing any control characters from them."""
    return [Styled(printable(text), style) for text, style in map(_styled, parts)]


def say(*parts: Part) -> None:
    """Print the parts as one line."""
    show_lines([line(*parts)])


def show_lines(lines: Iterable[Line | str]) -> None:
    """Print plain strings, and lines that `line` or `table` made."""
    safe_lines = (line(item) if isinstance(item, str) else item for item in lines)
    if _has_colour():
        _show_in_colour(safe_lines)
    else:
        sys.stdout.write("".join(_plain(parts) + "\n" for parts in safe_lines))


def rich_text(lines: Iterable[Line]) -> "Text":
    """Convert lines for rich's live display, which cuts each of them at the edge of the screen."""
    from rich.text import Text

    texts = (Text.assemble(*((text, style or "") for text, style in parts)) for parts in lines)
    return Text("\n", no_wrap=True, overflow="ellipsis").join(texts)


def table(rows: Iterable[Sequence[Part]], indent: str = "") -> list[Line]:
    """Align rows in columns. On a terminal, long cells are cut to leave room for the last column."""
    from rich.cells import cell_len, set_cell_size

    longest = max(shutil.get_terminal_size().columns // 3, 24) if is_terminal() else 1000
    cells = [[Styled(one_line(text), style) for text, style in map(_styled, row)] for row in rows]
    widths = [min(max(cell_len(cell.text) for cell in column), longest) for column in zip(*cells, strict=True)]

    def fit(cell: Styled, width: int) -> Styled:
        text = set_cell_size(cell.text, width - 1) + "…" if cell_len(cell.text) > width else cell.text
        gap = "  " if width else ""
        return Styled(set_cell_size(text, width) + gap, cell.style)

    return [_without_trailing_space([Styled(indent), *map(fit, row[:-1], widths), row[-1]]) for row in cells]


def say_diff(patch: str) -> None:
    show_lines(line(Styled(text, _DIFF_STYLES.get(text[:1]))) for text in patch.split("\n"))


def print_json(value: object) -> None:
    try:
        # With `indent`, the standard library's encoder is several times slower before Python 3.14.
        print(to_json(value, indent=2, ensure_ascii=True).decode())
    except PydanticSerializationError:
        # Only the standard library can write the surrogates that stand for bytes which are not UTF-8.
        print(json.dumps(value, indent=2))


def clock_time(seconds: float, *, date: bool = False) -> str:
    """Format a Unix time in the local time zone."""
    return time.strftime("%Y-%m-%d %H:%M:%S" if date else "%H:%M:%S", time.localtime(seconds))


def _has_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def _show_in_colour(lines: Iterable[Line]) -> None:
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    # Segments are printed as they are. Text would be measured and wrapped, which is slow for thousands of lines.
    segments = []
    for parts in lines:
        segments += [Segment(text, Style.parse(style) if style else None) for text, style in parts]
        segments.append(Segment.line())
    Console().print(Segments(segments), crop=False)


def _plain(parts: Line) -> str:
    return "".join([part.text for part in parts])


def _without_trailing_space(parts: Line) -> Line:
    while parts:
        text, style = parts.pop()
        if stripped := text.rstrip():
            return [*parts, Styled(stripped, style)]
    return parts


def _styled(part: Part) -> Styled:
    return part if isinstance(part, Styled) else Styled(part)
