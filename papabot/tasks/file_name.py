"""Parses and formats the name of a task file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from papabot.core.errors import Invalid
from papabot.core.names import MOST_DIGITS, Key
from papabot.core.text import composed, slug

_DATE = r"(?:\d{8}|\d{4}[-_.]\d\d?[-_.]\d\d?)"
_NUMBER = rf"\d{{1,{MOST_DIGITS}}}"
_TAIL = rf"(?P<id>{_NUMBER})-(?P<layer>{_NUMBER})-(?P<after>{_NUMBER}(?:\+{_NUMBER})*)(?:-.*)?\.json"
_BACKUP = re.compile(r"^[.#]|(?:~|\.(?:bak|orig|save|sw.|te?mp\S*)|___jb_\w+)$", re.IGNORECASE)
# More predecessors than this go into `depends_on`, so that a name stays under 255 bytes.
MOST_IN_NAME = 6


@dataclass(frozen=True)
class FileName:
    """Holds the layer and the predecessors that a task file's name gives."""

    layer: int
    after: tuple[int, ...]


def format_file_name(date: str, key: Key, name: FileName, title: str) -> str:
    after = "+".join(map(str, name.after)) or "0"
    return f"{date}-{key.project}-{key.id}-{name.layer}-{after}-{slug(title, 32) or 'task'}.json"


@lru_cache(maxsize=1024)
def _file_names_of(project: str) -> re.Pattern[str]:
    return re.compile(rf"{_DATE}-{re.escape(project)}-{_TAIL}", re.IGNORECASE)


def parse_file_name(text: str, key: Key) -> FileName:
    """Parse a task file's name. Hyphens and digits make names ambiguous, so this needs the key from the JSON."""
    match = _file_names_of(key.project).fullmatch(composed(text))
    if match and int(match["id"]) == key.number:
        return FileName(int(match["layer"]), tuple(int(n) for n in match["after"].split("+") if int(n)))
    if named := guess_key(text):
        raise Invalid(f"its name says {named}, but its JSON says {key}", "Make the two agree")
    raise Invalid(
        "its name is not DATE-PROJECT-ID-LAYER-PREDECESSOR-DESCRIPTION.json",
        f"Rename it like {format_file_name('20260217', key, FileName(1, ()), 'description')}",
    )


def guess_key(text: str, projects: Iterable[str] = ()) -> Key | None:
    """Guess a task's key from its file name alone.

    A number of three digits is taken for the id, as layers are not padded.
    """
    for project in sorted(projects, key=len, reverse=True):
        if match := _file_names_of(project).fullmatch(composed(text)):
            return Key(project, int(match["id"]))
    for hint in (r"(?=\d{3})", ""):
        if match := re.fullmatch(rf"{_DATE}-(?P<project>.+?)-{hint}{_TAIL}", composed(text), re.IGNORECASE):
            return Key(match["project"], int(match["id"]))
    return None


def is_task_file(text: str) -> bool:
    """Tell whether a file name looks meant as a task, in which case ignoring the file would hide a mistake."""
    return not _BACKUP.search(text) and (text.lower().endswith(".json") or bool(re.match(_DATE, text)))
