"""Turns one task into one for each file that matches a pattern. `{}` stands for the file's path."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from papabot.core.errors import BadInput
from papabot.core.group_names import new_group
from papabot.core.patterns import ensure_no_slip, path_matcher
from papabot.core.text import one_line, printable
from papabot.tasks.plan import NewTask

MAX_FILES = 1000
_PLACEHOLDER = "{}"
_VARIABLE = "PAPABOT_FILE"
# Such a path means the same wherever it stands in a command.
_PLAIN_PATH = re.compile(r"[\w./+-]+")


def for_each_file(task: NewTask, pattern: str, tracked: Sequence[str], redact: Callable[[str], str]) -> list[NewTask]:
    """Return a copy of the task for each of the `tracked` paths that matches, all in one group. Raises BadInput.

    A new group is named after the title, without its secrets, since the name may be pushed as a branch's.
    """
    description, command = task.keys.get("description") or "", task.keys.get("run") or ""
    if _VARIABLE not in command and not any(_PLACEHOLDER in text for text in (task.title, description, command)):
        raise BadInput("with --each, put {} for the file in the title, the description or --run. Nothing was added")
    group = task.keys.get("group") or new_group(redact(task.title))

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
    """Give a shell command its path, as text and never as code or an option.

    Only a plain path is put for `{}`, since the command may hand its text to another program that reads it as code.
    """
    path = f"./{path}" if path.startswith(("-", "+")) else path
    if _PLACEHOLDER in command and not _PLAIN_PATH.fullmatch(path):
        raise BadInput(
            f"the name {shlex.quote(one_line(path))} could be taken for code in --run, so nothing was added. "
            f"""Write "${_VARIABLE}" in place of {{}}, as in: --run 'cat "${_VARIABLE}"'"""
        )
    export = f"export {_VARIABLE}={shlex.quote(path)}; " if _VARIABLE in command else ""
    return export + command.replace(_PLACEHOLDER, path)
