"""Reads the end of a log as a terminal would show it: with colours, and with each progress line in its last state."""

import re
from pathlib import Path
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.style import Style

from papabot.core.text import printable

# A browser lays this much out without a pause. A reader who is further behind skips to the end.
_WINDOW_BYTES = 200_000
_STYLE_CODE = re.compile(r"(\x1b\[[0-9;]{0,60}m)")


class Run(NamedTuple):
    """Text of one look, with its classes in the style sheet."""

    text: str
    classes: str


class LogPart(NamedTuple):
    # These are the offsets of the whole lines in the file, in bytes.
    start: int
    end: int
    lines: list[Run]
    # What follows the last line break is read again next time, since a carriage return may yet overwrite it.
    open_line: list[Run]


def read_log(path: Path, after: int = 0) -> LogPart:
    """Return what follows an offset, or only the end of it if that is much."""
    size = path.stat().st_size
    start = max(min(after, size), size - _WINDOW_BYTES)
    with path.open("rb") as file:
        file.seek(start)
        data = file.read(size - start)
    if start > after:
        partial = data.find(b"\n", 0, _WINDOW_BYTES // 2) + 1
        start, data = start + partial, data[partial:]
    whole, decoder = data.rfind(b"\n") + 1, AnsiDecoder()
    return LogPart(start, start + whole, _runs(data[:whole], decoder), _runs(data[whole:], decoder))


def _runs(data: bytes, decoder: AnsiDecoder) -> list[Run]:
    shown = b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in data.split(b"\n"))
    runs = []
    for place, part in enumerate(_STYLE_CODE.split(shown.decode(errors="replace"))):
        if place % 2:
            decoder.decode_line(part)
        elif part:
            runs.append(Run(printable(part), _classes(decoder.style)))
    return runs


def _classes(style: Style) -> str:
    number = style.color.downgrade(ColorSystem.STANDARD).number if style.color else None
    return " ".join([*([] if number is None else [f"colour-{number % 8}"]), *(["bold"] if style.bold else [])])
