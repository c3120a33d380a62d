"""Prints commands.md from the commands' own help. `make docs` runs it; a test notices drift."""

import inspect
import itertools

import typer.main

from papabot.cli.app import application

INTRODUCTION = """\
# Commands

<!-- Generated from the help by `make docs`. -->

Every command finds its workspace by `-C DIR`, then `PAPABOT_WORKSPACE`, then by walking up to a folder with
`papabot.toml` or `papabot-tasks/`. Data goes to stdout and logs to stderr. `papabot --install-completion` sets up
your shell, and `papabot --version` prints the version.

| Exit code | Meaning |
|---|---|
| 0 | done |
| 1 | refused, or unfinished |
| 2 | bad usage or settings |
| 3 | nothing to claim |
| 70 | a bug in papabot |

After a bug, the message names a log in `~/.local/state/papabot/bugs/` (or under `$XDG_STATE_HOME`). It holds the
versions, the command and the traceback, with secrets filtered out; attach it to your report.

`--verbose`, before or after any command's name, logs each git call to stderr with its arguments, folder, exit code and
duration. Credentials in URLs are left out.
"""


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return " ".join([", ".join(parameter.opts), *([] if parameter.is_flag else [parameter.metavar or "VALUE"])])


def describe(path, command):
    for name, inner in getattr(command, "commands", {}).items():
        yield from describe(f"{path} {name}", inner)
    if hasattr(command, "commands"):
        return
    text, _, example = inspect.cleandoc(command.help).partition("\n\nExample: ")
    yield f"### {path}\n\n{text}\n\n```sh\n{example}\n```\n"
    if rows := [f"| `{spelling(p)}` | {p.help} |" for p in command.params if not p.hidden]:
        yield "\n".join(["| | |", "|---|---|", *rows, ""])


def page():
    yield INTRODUCTION
    commands = typer.main.get_command(application()).commands.items()
    for panel, members in itertools.groupby(commands, lambda item: item[1].rich_help_panel):
        yield f"## {panel}\n"
        for name, command in members:
            yield from describe(name, command)


print("\n".join(page()), end="")
