"""Keeps titles and commit messages from acting on a forge, and cleans the text that comes from one."""

import re

from papabot.core.text import abridged, one_line, printable

_KEYWORD = r"clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?"
_REFERENCE = (
    r"[\w./-]{0,200}\\?[#!]\d+|(?-i:[A-Z][A-Z0-9_]{1,20}|gh)-\d+"
    r"|https?://\S{1,300}?/(?:issues|pulls?|work_items|merge_requests)/\d+"
)
_CLOSING = re.compile(rf"(?i)(?<![a-z])((?:{_KEYWORD})[\s:*_~`\[<]{{1,20}}(?:issues?\s+)?)({_REFERENCE})")
_MENTION = re.compile(r"(?<![\w`])@\w[\w/-]*")
_HTML_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
# Zero-width characters and Unicode's tag letters show nothing to the person who reads the page.
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")


def without_closing_keywords(text: str) -> str:
    """Put brackets around a reference that follows a word such as "fixes", so that it links but closes nothing."""
    return _CLOSING.sub(r"\1(\2)", text)


def inert_title(text: str) -> str:
    """Return a title that closes no issue, mentions nobody, and fits every forge."""
    return one_line(_MENTION.sub(r"`\g<0>`", without_closing_keywords(one_line(text, 200))), 240)


def as_shown(text: str, limit: int) -> str:
    """Return what a person sees of a comment or an issue, within the limit."""
    return abridged(_HTML_COMMENT.sub("", _INVISIBLE.sub("", printable(text))).strip(), limit)
