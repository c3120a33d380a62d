"""The names of groups. A group is a set of tasks that make one change, and its name can be part of a branch's."""

import re
import secrets
import unicodedata
import zlib
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

from papabot.core.names import Key

MAX_LENGTH = 80
_WORDS_IN_NEW_NAME = 4
_FILLERS = ("a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with")


def parse_group(text: str) -> str:
    """Validate a group's name as it was typed. Raises ValueError."""
    if not re.fullmatch(rf"[a-z0-9][a-z0-9-]{{0,{MAX_LENGTH - 1}}}", text):
        raise ValueError(f'should be at most {MAX_LENGTH} lower-case letters, digits and hyphens, such as "dark-mode"')
    return text


def new_group(text: str) -> str:
    """Make a name from the first words of a request or title, with a random suffix."""
    return f"{_first_words(text)}-{secrets.token_hex(3)}"


@lru_cache(maxsize=20_000)
def own_group(title: str, key: Key) -> str:
    """Name the group of a task whose file names none. Every process must get the same name, so it is not random."""
    return f"{_first_words(title)}-{key.id}-{zlib.crc32(ascii((key, title)).encode()) % 16**4:04x}"


def is_named_after(name: str, title: str) -> bool:
    """Whether papabot has made the group's name from this title."""
    return bool(re.fullmatch(rf"{_first_words(title)}-(?:\d+-[0-9a-f]{{4}}|[0-9a-f]{{6}})", name))


def _first_words(text: str) -> str:
    words = [word for word in _words(text[:1000]) if word not in _FILLERS]
    return "-".join(words[:_WORDS_IN_NEW_NAME])[:32].strip("-") or "tasks"


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower())


def _read_group(value: object) -> str | None:
    """Read a task file's `group`, so that "Dark mode" means "dark-mode".

    No value is refused, because a board may hold this key from a time when it was free for any use.
    """
    if not isinstance(value, str | int):
        return None
    try:
        return parse_group(str(value))
    except ValueError:
        return "-".join(_words(str(value)))[:MAX_LENGTH] or None


StoredGroup = Annotated[str | None, BeforeValidator(_read_group)]
