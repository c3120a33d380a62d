"""Small helpers for text that people and agents wrote."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def one_line(text: str, limit: int = 1000) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def abridged(text: str, limit: int) -> str:
    """With its middle left out: errors tend to be named at the start and explained at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-(limit // 2) :]}"


def composed(text: str) -> str:
    """One spelling for accents, which macOS and editors may store decomposed."""
    return unicodedata.normalize("NFC", text)


def slug(text: str, limit: int = 40) -> str:
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in composed(text).lower())
    return "-".join("".join(kept).split())[:limit].strip("-")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str | None:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Iterable[object], limit: int = 5) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit} more" if len(words) > limit else "")
