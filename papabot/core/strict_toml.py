"""Reads the TOML that people edit, and explains syntax errors in plain words."""

import re
import tomllib
from typing import Any

from papabot.core.errors import Invalid
from papabot.core.text import invisible_character


def parse_toml(raw: bytes) -> dict[str, Any]:
    """Parse a file. Raises Invalid."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _in_plain_words(str(error), text) from None


def _in_plain_words(message: str, text: str) -> Invalid:
    # Before Python 3.14, only the message says where the error is.
    if place := re.search(r"line (\d+), column (\d+)", message):
        line, column = int(place[1]), int(place[2])
        rest = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 :]
        where = f"line {line}, column {column}"
        if invisible := invisible_character(rest[:1]):
            return Invalid(f"{where}: {invisible}", "Replace it with a plain space")
        if rest.startswith(("\u201c", "\u201d", "\u2018", "\u2019")):
            return Invalid(f"{where}: a curly quote", 'Use straight quotes (")')
        if rest.startswith("```"):
            return Invalid(f"line {line}: a Markdown code fence", "Remove the ``` lines")
        if rest.startswith("\r"):
            return Invalid(f"{where}: a line ends with CR alone", "Save it with LF or CRLF line ends")
    return Invalid(f"it is not valid TOML: {message}", "Correct that line; text needs quotes")
