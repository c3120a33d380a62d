"""Splits a CI script into its commands, and finds out which of them mean the same outside CI."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from papabot.onboarding.ci.job import Script

_TOKEN = re.compile(r"""(?s)\$\{\{.*?\}\}|'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)#[^\n]*|&&|.""")
_HERE_DOCUMENT = re.compile(r"""(?ms)<<-? *['"]?(\w+)['"]?.*?^\s*\1$""")
# In a script that has one of these, a command may not run at all, or its failure may not count.
_CONTROL = re.compile(r"(if|for|while|until|case|function|set \+e)\b|[({]|\w+ *\(\)")
_KEYWORD = re.compile(r"^(then|else|do|time)\s+")
# These make a command depend on CI's variables or on other commands, or hide its exit code.
_NOT_PLAIN = re.compile(r"[`|&<>()]|\$(?!(PATH|PWD)\b)")
_ASSIGNMENT = re.compile(r"(?s)([A-Za-z_]\w*)=(.*)")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_PLAIN_VALUE = re.compile(r"[\w./=:,+-]+")
_WORKSPACE = re.compile(r"\$\{\{ *github\.workspace *\}\}|\$\{?(GITHUB_WORKSPACE|CI_PROJECT_DIR)\b\}?")
_PROCESSORS = re.compile(r""" (-j|--jobs|--parallel)[ =]?"?\$\(nproc\)"?""")
# These only start the program that follows them.
_LAUNCHER = re.compile(
    r"(\w+=\S* |env |sh -c '\. \S+ && |xvfb-run (-\S+ )*|"
    r"(uv|poetry|pdm|pipenv|pipx) run (--with \S+ |-\S+ )*|uvx (--with \S+ |-\S+ )*|"
    r"(bundle|pnpm|opam) exec (-- )?|npx (-\S+ )*|\S*python[\d.]* (-[WX] ?\S+ )*-I?m |coverage run .*?-m )*"
)
_NODE_SCRIPT = re.compile(r"^(npm|pnpm|yarn|bun) (-\S+ )*(run(-script)? )?")


@dataclass(frozen=True)
class Command:
    text: str
    folder: str
    # These are the variables that the script was given or has set, where their values are plain text.
    variables: dict[str, str]
    # A command is usable if it means the same, and its exit code counts, when it is run alone and outside CI.
    is_usable: bool
    is_conditional: bool

    @property
    def with_variables(self) -> str:
        return "".join(f"{name}={shlex.quote(value)} " for name, value in self.variables.items()) + self.text


def commands(script: Script) -> Iterator[Command]:
    parts = split(script.text)
    is_straight = script.is_usable and not any(map(_CONTROL.match, parts))
    start = folder = posixpath.normpath(_WORKSPACE.sub(".", script.folder))
    variables = {name: value for name, value in script.variables.items() if _is_literal(name, value)}

    def value_of(found: re.Match[str]) -> str:
        value = variables.get(found[1] or found[2], "")
        return value if _PLAIN_VALUE.fullmatch(value) else found[0]

    for part in parts:
        to_top = "/".join(".." for name in folder.split("/") if name != ".") or "."
        part = _VARIABLE.sub(value_of, _PROCESSORS.sub("", _WORKSPACE.sub(to_top, _KEYWORD.sub("", part))))
        program, *arguments = words = _words(part) or [""]
        if program in ("cd", "pushd", "popd"):
            folder = start if program == "popd" else posixpath.normpath(posixpath.join(folder, *arguments[:1] or ["~"]))
        elif program == "export" or all(map(_ASSIGNMENT.fullmatch, words)):
            assigned = (found.groups() for word in words if (found := _ASSIGNMENT.fullmatch(word)))
            variables = variables | {name: value for name, value in assigned if _is_literal(name, value)}
        else:
            is_plain = program and part.isprintable() and not _NOT_PLAIN.search(part)
            yield Command(part, folder, variables, bool(is_straight and is_plain), script.is_conditional)


def split(script: str) -> list[str]:
    """Split a script at its line ends, `;` and `&&`, and drop its comments. A pipeline stays one command."""
    parts = [""]
    for token in _TOKEN.findall(_HERE_DOCUMENT.sub("<<", script)):
        if token in (";", "&&") or (token == "\n" and not parts[-1].rstrip().endswith("|")):
            parts.append("")
        elif token in (" ", "\t", "\n", "\\\n"):
            parts[-1] = parts[-1].rstrip(" ") + " "
        elif not re.match(r"#.", token) and (token != "#" or parts[-1][-1:].strip()):
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def essence(command: str) -> str:
    """Return a command without what only launches it: `uv run pytest -q` gives `pytest -q`.

    All of Node's package managers give `npm SCRIPT`.
    """
    launcher = _LAUNCHER.match(command)
    bare = command[launcher.end() if launcher else 0 :]
    return _NODE_SCRIPT.sub("npm ", re.sub(r"^\S*(\.venv|vendor|node_modules)/\.?bin/|^\./(?=gradlew|mvnw)", "", bare))


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _is_literal(name: str, value: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)) and value.isprintable() and not re.search(r"[$`]", value)
