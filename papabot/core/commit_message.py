"""Composes a commit's message. Only papabot writes the trailers that say who made and who approved the work."""

import re
import textwrap
from collections.abc import Sequence

from papabot.core.text import abridged, one_line, printable

TASK_TRAILER = "Papabot-Task"
_WIDTH = 72
_BODY_CHARACTERS = 4000
# These lines would vouch for the work in someone's name, or make git and `git am` take the rest for a patch.
_NOT_TEXT = re.compile(r"^(?=\s*(?:papabot-[\w-]+|[\w-]+-by)\s*:|---(?:\s|$)|diff -|Index: |\W.*-- >8 --)", re.I)
_LIST_ITEM = re.compile(r" {0,3}(?:[-*+]|\d+[.)]) +")
_TRAILER = re.compile(r"[\w-]+: \S.*")


def compose_message(title: str, summary: str, message: str = "") -> str:
    """Return the agent's `message`, or else the title and the summary, as text with no trailers of papabot's."""
    subject, _, body = printable(message).strip().partition("\n") if message.strip() else (title, "", summary)
    subject, body = one_line(subject), abridged(printable(body).strip("\n"), _BODY_CHARACTERS)
    if one_line(body).rstrip(".") == subject.rstrip("."):
        body = ""
    # Wrapping can bring any words to the start of a line, so it comes first.
    lines = (_NOT_TEXT.sub("> ", line).rstrip() for line in _wrapped(body))
    return re.sub(r"\n{3,}", "\n\n", "\n".join([subject, "", *lines])).strip()


def _wrapped(body: str) -> list[str]:
    """Wrap the long lines of prose. Code and tables stay as they are."""
    lines, is_fenced = [], False
    for line in body.splitlines():
        is_fenced ^= line.lstrip().startswith("```")
        if is_fenced or len(line) <= _WIDTH or line.startswith(("    ", "\t", "|")):
            lines.append(line)
            continue
        indent = " " * (item.end() if (item := _LIST_ITEM.match(line)) else 0)
        lines += textwrap.wrap(line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return lines


def with_trailers(message: str, trailers: Sequence[str]) -> str:
    """Append trailers. git reads only the last paragraph, so they join one that consists of trailers already."""
    before, _, last = message.strip().rpartition("\n\n")
    joins = before and all(map(_TRAILER.fullmatch, last.split("\n")))
    return message.strip() + ("\n" if joins else "\n\n") + "\n".join(trailers) if trailers else message.strip()
