"""Turns one task into one for each file that matches a pattern. `{}` stands for the file's path."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from papabot.core.errors import BadInput
from papabot.core.group_names import new_group
from papabot.core.patterns import ensure_no_slip, path_matcher
from papabot.core.text import one_line, printable
from papabot.tasks.plan import NewTask

MAX_FILES = 1000
_PLACEHOLDER = "{}"
# Such a path means the same wherever it stands in a command.
_PLAIN_PATH = re.compile(r"[\w./+-]+")
# A text that starts like this is read as a program once more, and no quoting of papabot's reaches that far.
_INNER_PROGRAM = re.compile(
    r"""(?: \beval\s[^;&|]*
          | \s-\w*[ce]\s*(?:--\s+)? (?=['"]|\S*\\\s)              # An option such as -c, and a word with quoting,
            (?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|])*       # which may have several pieces,
            (?:'[^']*|"(?:\\.|[^"\\])*)?                          # and has not ended.
        )\Z""",
    re.DOTALL | re.VERBOSE,
)


def for_each_file(task: NewTask, pattern: str, tracked: Sequence[str]) -> list[NewTask]:
    """Return a copy of the task for each of the `tracked` paths that matches, all in one group. Raises BadInput."""
    description, command = task.keys.get("description") or "", task.keys.get("run") or ""
    if not any(_PLACEHOLDER in text for text in (task.title, description, command)):
        raise BadInput("with --each, put {} for the file in the title, the description or --run. Nothing was added")
    group = task.keys.get("group") or new_group(task.title)

    def for_file(number: int, path: str) -> NewTask:
        keys = {"description": description.replace(_PLACEHOLDER, path), "run": _with_path(command, path)}
        title = task.title.replace(_PLACEHOLDER, one_line(path))
        return replace(task, label=f"file {number}", title=title, keys={**task.keys, **keys, "group": group})

    return [for_file(number, path) for number, path in enumerate(_matching(pattern, tracked))]


def _matching(pattern: str, tracked: Sequence[str]) -> list[str]:
    anchored = pattern.removeprefix(".") if pattern.startswith("./") else pattern
    ensure_no_slip("--each", [anchored], takes_exceptions=False)
    try:
        matches = path_matcher((anchored,))
    except (ValueError, re.error):
        raise BadInput(f'--each "{pattern}" should be a pattern as in .gitignore') from None
    # The library's wildcards stop at a line break.
    paths = [path for path in tracked if matches(path.replace("\n", " "))]
    if not paths:
        raise BadInput(f'no committed file matches "{pattern}", so nothing was added. Write it from the project\'s top')
    if len(paths) > MAX_FILES:
        raise BadInput(
            f'{len(paths):,} files match "{pattern}", and the limit is {MAX_FILES:,}, so nothing was added. '
            "Take one folder at a time"
        )
    if broken := next((path for path in paths if re.search("[\ud800-\udfff]", path)), None):
        raise BadInput(f'the name of "{printable(broken)}" is not UTF-8, so nothing was added. Rename the file')
    return paths


def _with_path(command: str, path: str) -> str:
    """Put the path into a shell command, as text and never as code or an option.

    An unusual path goes into a variable, since the shell does not read a variable's value as code.
    """
    path = f"./{path}" if path.startswith(("-", "+")) else path
    if _PLAIN_PATH.fullmatch(path) or _PLACEHOLDER not in command:
        return command.replace(_PLACEHOLDER, path)
    if any(_INNER_PROGRAM.search(command[: place.start()]) for place in re.finditer(r"\{\}", command)):
        raise BadInput(
            f"--run has {{}} inside another program's text, where the name {shlex.quote(one_line(path))} could be "
            "taken for code, so nothing was added. Pass it as an argument, as in: sh -c 'cat \"$1\"' sh {}"
        )
    forms = {'"': "${papabot_file}", "'": "'\"$papabot_file\"'"}
    pieces = (forms.get(quote, '"$papabot_file"') if text == _PLACEHOLDER else text for text, quote in _scan(command))
    return f"papabot_file={shlex.quote(path)}; {''.join(pieces)}"


def _scan(command: str) -> list[tuple[str, str]]:
    """Cut a command into pieces, each with the innermost quote or bracket that is open before it."""
    pieces, opened, is_escaped = [], [""], False
    for text in re.findall(r"\{\}|\$\(|.", command, re.DOTALL):
        inside = opened[-1]
        pieces.append((text, inside))
        if is_escaped or (inside == "'" and text != "'"):
            is_escaped = False
        elif text == "\\":
            is_escaped = True
        elif text == inside or (text == ")" and inside == "$("):
            opened.pop()
        elif text in ('"', "`", "$(") or (text == "'" and inside != '"'):
            opened.append(text)
    return pieces
