"""Decides which of an ACP agent's tool calls go ahead where there is no sandbox to confine them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from papabot.agents.acp.rpc import Params
from papabot.agents.presets.allow_list import simple_commands

_FILE_KINDS = ("read", "search", "edit", "delete", "move")
# With these, the arguments of an allowed command could run another command or write any file.
_EXPANSIONS = re.compile(r"\$\(|`|\\|[<>]")
_HARMLESS_REDIRECTION = re.compile(r"\d?>(&\d|\s*/dev/null)(?!\S)")


def command_of(call: Params) -> str:
    """Return the command line of an `execute` call. Gemini CLI has it only in the title."""
    arguments = call.get("rawInput")
    command = arguments.get("command") if isinstance(arguments, dict) else None
    return shlex.join(map(str, command)) if isinstance(command, list) else str(command or call.get("title", ""))


def is_allowed(call: Params, worktree: Path, commands: Sequence[str]) -> bool:
    """Whether the call only touches files in the worktree, or only runs the listed commands."""
    if call.get("kind") == "execute":
        parts = simple_commands(command_of(call))
        return bool(parts) and all(any(_is_use_of(command, part) for command in commands) for part in parts)
    paths = [item["path"] for key in ("locations", "content") for item in call.get(key) or () if "path" in item]
    if call.get("kind") in _FILE_KINDS and paths:
        return all(_is_inside(path, worktree) for path in paths)
    return call.get("kind") == "think"


def _is_use_of(command: str, part: str) -> bool:
    arguments = _HARMLESS_REDIRECTION.sub("", part.removeprefix(command))
    return f"{part} ".startswith(f"{command} ") and not _EXPANSIONS.search(arguments)


def _is_inside(path: str, worktree: Path) -> bool:
    real, root = Path(os.path.realpath(worktree / path)), worktree.resolve()
    return real.is_relative_to(root) and ".git" not in real.relative_to(root).parts
