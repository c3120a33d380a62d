"""Finds the hooks that the user's checkout has for an event, in git's config and in the hooks folder."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from papabot.vcs.git import Git

# git before 2.54 has no `hook list`, and ignores hooks in its config.
_UNKNOWN_SUBCOMMAND = 129


@dataclass(frozen=True)
class Hook:
    """Everything that git would run for one event. It is taken from the user's checkout, so no task can weaken it."""

    # These shell commands come from git's config, and run before the file.
    commands: tuple[str, ...]
    file: Path | None

    def __str__(self) -> str:
        return "; ".join([*self.commands, *([str(self.file)] if self.file else [])])

    def argv(self, *args: str) -> list[str]:
        """Return the command that runs it as git would: at the top of the worktree, with git's own scripts on PATH.

        `git -c core.hooksPath=... hook run` would pass that setting on to every repository that its tests create.
        """
        programs = [["/bin/sh", "-c", f'{command} "$@"' if args else command, command] for command in self.commands]
        programs += [[str(self.file)]] if self.file else []
        lines = ['PATH="$(git --exec-path):$PATH"', 'cd "./$(git rev-parse --show-cdup)" || exit', "code=0"]
        lines += [f'{shlex.join(program)} "$@" || code=$?' for program in programs]
        return ["/bin/sh", "-c", "\n".join([*lines, "exit $code"]), "hook", *args]


def find_hook(git: Git, common_dir: Path, event: str) -> Hook | None:
    """Return the event's hook, if there is one. `git` must run with the user's own settings."""
    items = git.ask("config", "-z", "--get-regexp", r"^(core\.hookspath|hook\..+\.command)$") or ""
    settings = {key: value for key, _, value in (item.partition("\n") for item in items.split("\0") if item)}
    folder = settings.pop("core.hookspath", None)
    file = git.folder / os.path.expanduser(common_dir / "hooks" if folder is None else folder) / event  # noqa: PTH111
    commands: tuple[str, ...] = ()
    if settings:
        # git puts a word before the name of a disabled hook, so such a name matches no key.
        names = git.run("hook", "list", "-z", event, ok=(0, 1, _UNKNOWN_SUBCOMMAND))[1].split("\0")
        commands = tuple(settings[key] for name in names if (key := f"hook.{name}.command") in settings)
    has_file = file.is_file() and os.access(file, os.X_OK)
    return Hook(commands, file if has_file else None) if commands or has_file else None
