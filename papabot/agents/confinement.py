"""Says what an agent needs in its sandbox, and what a coding CLI may run when it has none."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from papabot.process.sandbox.locations import AGENT_STATE

# A larger file is a program, not a script.
_SCRIPT_BYTES = 64 * 1024


def clis_named_by(argv: Sequence[str]) -> list[str]:
    """Return the coding CLIs that a command or its script mentions, since it will need their logins."""
    texts = list(argv)
    for file in map(Path, argv):
        with suppress(OSError):
            if file.is_absolute() and file.is_file() and file.stat().st_size <= _SCRIPT_BYTES:
                texts.append(file.read_text("utf-8", "replace"))
    return [cli for cli in AGENT_STATE if any(re.search(rf"(?<![\w.]){cli}\b", text) for text in texts)]
