"""Splits a Markdown file into its YAML front matter and its body. Role files and Backlog.md's tasks are such files."""

import re
import textwrap
from typing import NamedTuple

from papabot.core.errors import Invalid


class Markdown(NamedTuple):
    # This is the whole file, with "\n" line ends and without the blank space around it.
    text: str
    # This is the text between the two `---` lines, or None if the file does not start with one.
    front_matter: str | None
    body: str


def read_markdown(raw: bytes) -> Markdown:
    """Split a file at its `---` lines. Raises Invalid if it is not text, or if its front matter is never closed."""
    try:
        text = re.sub(r"\r\n?", "\n", raw.decode("utf-8-sig"))
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    without_blank_start = re.sub(r"\A\s*\n", "", text)
    first, *lines = without_blank_start.split("\n")
    if first.strip() != "---":
        return Markdown(text.strip(), None, text.strip())
    # A `---` that is indented further than the first one is part of a YAML value.
    closing_fences = ("---", "...", first.rstrip())
    for end, line in enumerate(lines):
        if line.rstrip() in closing_fences:
            front_matter = textwrap.dedent("\n".join(line.rstrip() for line in lines[:end]))
            return Markdown(text.strip(), front_matter, "\n".join(lines[end + 1 :]))
    raise Invalid("its front matter is never closed", "End it with a line that holds only ---")
