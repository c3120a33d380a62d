"""These helpers clean and shorten the text that people and agents wrote."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Remove escape codes and control characters, which a terminal would act on."""
    return text if text.isprintable() else _CONTROLS.sub("", _ESCAPES.sub("", text))


def one_line(text: str, limit: int = 1000) -> str:
    """Make the text printable, join its lines, and cut it to the limit."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def abridged(text: str, limit: int) -> str:
    """Leave out the middle of a long text, since errors are usually named at the start and explained at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-(limit // 2) :]}"


def composed(text: str) -> str:
    """Normalise accents to their composed form, since macOS and some editors store them decomposed."""
    return unicodedata.normalize("NFC", text)


def invisible_character(text: str) -> str | None:
    """Name the first character that looks like a space or like nothing. Pasted text often has one."""
    odd = (c for c in text if c != " " and unicodedata.category(c) in ("Zs", "Cf"))
    return next((f"a {unicodedata.name(c).lower()} (U+{ord(c):04X})" for c in odd), None)


def slug(text: str, limit: int = 40) -> str:
    """Turn text into lower-case words joined by hyphens, for use in a file name."""
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in composed(text).lower())
    return "-".join("".join(kept).split())[:limit].strip("-")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str | None:
    """Return the choice that is most like a misspelt word, if any is close."""
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Iterable[object], limit: int = 5) -> str:
    """Join items with commas, and replace those past the limit with their count."""
    words = [str(item) for item in items]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit} more" if len(words) > limit else "")
