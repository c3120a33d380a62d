"""Opens a file in the user's editor."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import IO

from papabot.core.errors import Refused


def run_editor(path: Path, terminal: IO[str] | None = None) -> None:
    """Wait until the user has edited the file. `terminal` stands in for stdin, if that is used for something else."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    sys.stdout.flush()
    # As with git, the variable may hold arguments, so a shell reads it. stdout may be taken by JSON.
    done = subprocess.run(f"{editor} {shlex.quote(str(path))}", shell=True, stdin=terminal, stdout=2)
    if done.returncode:
        raise Refused(f"the editor `{editor}` exited {done.returncode}, so nothing was changed. EDITOR names another")
