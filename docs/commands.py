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

`--json` prints JSON. Every command takes it but these: {without_json}.
"""


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return " ".join([", ".join(parameter.opts), *([] if parameter.is_flag else [parameter.metavar or "VALUE"])])


def leaves(path, command):
    """Yield the name and the command of each that can be run, such as `agent serve` for `agent`."""
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(f"{path} {name}", inner)


def describe(path, command):
    text, _, example = inspect.cleandoc(command.help).partition("\n\nExample: ")
    yield f"### {path}\n\n{text}\n\n```sh\n{example}\n```\n"
    if rows := [f"| `{spelling(p)}` | {p.help} |" for p in command.params if not p.hidden and "--json" not in p.opts]:
        yield "\n".join(["| | |", "|---|---|", *rows, ""])


def page():
    commands = typer.main.get_command(application()).commands.items()
    runnable = (leaf for item in commands for leaf in leaves(*item))
    without_json = [f"`{path}`" for path, command in runnable if not any("--json" in p.opts for p in command.params)]
    yield INTRODUCTION.format(without_json=", ".join(without_json))
    for panel, members in itertools.groupby(commands, lambda item: item[1].rich_help_panel):
        yield f"## {panel}\n"
        for member in members:
            for leaf in leaves(*member):
                yield from describe(*leaf)


print("\n".join(page()), end="")
