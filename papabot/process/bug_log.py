"""Writes the details of a bug in papabot to a log file, so that the terminal gets one line and no traceback."""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import traceback
from datetime import UTC, datetime
from pathlib import Path

from papabot import __version__
from papabot.core.errors import PapabotError
from papabot.core.settings import FilterSettings
from papabot.core.text import one_line
from papabot.process.environment import state_home
from papabot.secrets.names import secret_variables
from papabot.secrets.redaction import Filter

# This is EX_SOFTWARE in sysexits.h.
BUG_EXIT_CODE = 70


def is_bug(error: BaseException) -> bool:
    """Tell whether papabot itself is at fault, and not the input, the machine or an interrupt."""
    return isinstance(error, Exception) and not isinstance(error, PapabotError | OSError)


def report_bug(error: BaseException) -> Path:
    """Write the versions, the command and the traceback to a log, without secrets, and return its path.

    The same bug always gets the same file, so one that recurs in a loop cannot fill the disk.
    """
    text = _without_secrets(_log_text(error))
    name = f"bug-{_fingerprint(error)}"
    try:
        folder = state_home() / "papabot" / "bugs"
        folder.mkdir(parents=True, exist_ok=True)
        return _write_private_file(text, name, folder).replace(folder / f"{name}.log")
    except OSError:
        # The home folder is read-only in many containers.
        return _write_private_file(text, name, None)


def bug_message(error: BaseException) -> str:
    """Report the bug, and return one line for the user that names the log."""
    summary = one_line(_without_secrets(traceback.format_exception_only(error)[0]), 200)
    try:
        details = f"The details are in {report_bug(error)}"
    except OSError as failure:
        details = f"Its log could not be written: {failure.strerror}"
    return f"internal error ({summary}). This is a bug in papabot. {details}"


def _log_text(error: BaseException) -> str:
    facts = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "papabot": __version__,
        "Python": platform.python_version(),
        "git": _git_version(),
        "OS": platform.platform(),
        "command": shlex.join(["papabot", *sys.argv[1:]]),
    }
    header = "".join(f"{name}: {value}\n" for name, value in facts.items())
    return header + "\n" + "".join(traceback.format_exception(error))


def _git_version() -> str:
    # This bypasses papabot's git wrapper, which may be what is broken.
    try:
        result = subprocess.run(["git", "--version"], capture_output=True, text=True, errors="replace", timeout=5)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"unknown ({error})"
    return result.stdout.strip().removeprefix("git version ")


def _without_secrets(text: str) -> str:
    # An argument such as --bus URL can hold a password, which the traceback may repeat.
    arguments = {f"argument {number}": word for number, word in enumerate(sys.argv)}
    return Filter(FilterSettings(), secret_variables({**os.environ, **arguments}))(text)


def _fingerprint(error: BaseException) -> str:
    """Identify a bug by the exception's type and the innermost lines of its traceback."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return hashlib.sha256(ascii((type(error), lines[-8:])).encode()).hexdigest()[:8]


def _write_private_file(text: str, name: str, folder: Path | None) -> Path:
    with tempfile.NamedTemporaryFile(prefix=f"papabot-{name}-", suffix=".log", dir=folder, delete=False) as file:
        file.write(text.encode(errors="replace"))
    return Path(file.name)
