"""Provides the `model` agent's tools. The file tools reach the worktree's own files and nothing else."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from papabot.agents.interface import Site
from papabot.agents.llm.chat import Tool
from papabot.core.message import Cause, Failure
from papabot.secrets.sources import copied_files
from papabot.vcs.git import GitError
from papabot.vcs.worktree import grep, visible_files

RESULT_CHARACTERS = 20_000
MAX_HITS = 100
MAX_FILE_BYTES = 2 * 1024 * 1024


class Misuse(Exception):
    """The model did not call a tool as it is declared."""


class Toolbox:
    """Runs the tools that a model calls. The model is shown each tool's docstring and signature."""

    def __init__(self, site: Site, *, shell: bool) -> None:
        self._site = site
        self._root = site.worktree.resolve()
        # Private files are known by inode, so that no other spelling or link reaches them.
        self._private = {_identity(self._root / file) for file in copied_files(self._root, site.rules.copy_)}
        tools: list[Callable[..., str]] = [
            self.write_file,
            self.edit_file,
            self.delete_file,
            self.rename_file,
            self.read_file,
            self.list_files,
            self.search,
        ]
        tools += [self.run_checks] if site.rules.checks else []
        tools += [self.shell] if shell else []
        self._tools = {tool.__name__: tool for tool in tools}

    @property
    def tools(self) -> list[Tool]:
        return [Tool(name, tool.__doc__ or "", _schema(tool)) for name, tool in self._tools.items()]

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in self._tools:
            raise Misuse(f"there is no tool {name}; the tools are {', '.join(self._tools)}")
        signature = inspect.signature(self._tools[name])
        try:
            bound = signature.bind(**{key: value for key, value in arguments.items() if value is not None})
        except TypeError as error:
            raise Misuse(f"{name}: {error}") from None
        for key, value in bound.arguments.items():
            if not isinstance(value, kind := signature.parameters[key].annotation):
                raise Misuse(f"{name}: {key} should be {'text' if kind is str else 'a whole number'}")
        try:
            # The result is filtered before it is cut, since half a secret is not recognised.
            result = self._site.filter(self._tools[name](**bound.arguments))
        except UnicodeError:
            return "Error: that is not UTF-8 text"
        except OSError as error:
            return f"Error: {error.strerror}"
        except (ValueError, GitError, RuntimeError) as error:
            return f"Error: {error}"
        return result if len(result) <= RESULT_CHARACTERS else result[:RESULT_CHARACTERS] + "\n[cut short]"

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of it."""
        file = self._inside(path)
        old = file.read_bytes().decode(errors="replace") if file.is_file() else ""
        data = self._site.filter.restore(content, old).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the one place in a file that holds the text `old`."""
        text = self._read(path)
        old, new = (self._site.filter.restore(part, text) for part in (old, new))
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (count := text.count(old)) != 1:
            raise ValueError(f"`old` is in {path} {count} times; it must be there exactly once")
        self._inside(path).write_bytes(text.replace(old, new).encode())
        return f"Edited {path}."

    def delete_file(self, path: str) -> str:
        """Delete one file."""
        file = self._entry(path)
        if file.is_dir() and not file.is_symlink():
            raise ValueError(f"{path} is a folder; delete its files one by one")
        file.unlink()
        return f"Deleted {path}."

    def rename_file(self, path: str, new_path: str) -> str:
        """Rename or move a file or a folder."""
        source, target = self._entry(path), self._entry(new_path)
        if not os.path.lexists(source):
            raise ValueError(f"there is no {path}")
        if os.path.lexists(target):
            raise ValueError(f"{new_path} exists already")
        # Under another name, a private file would become part of the work.
        if not source.is_symlink() and any(_identity(f) in self._private for f in source.rglob("*") if f.is_file()):
            raise ValueError(f"{path} holds a private file")
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        return f"Renamed {path} to {new_path}."

    def read_file(self, path: str, from_line: int = 1) -> str:
        """Read a file."""
        lines = self._site.filter(self._read(path)).splitlines(keepends=True)[max(from_line, 1) - 1 :]
        size = 0
        for count, line in enumerate(lines):
            if (size := size + len(line)) > RESULT_CHARACTERS - 100 and count:
                return "".join(lines[:count]) + f"[it goes on: from_line={max(from_line, 1) + count}]"
        return "".join(lines) or "[empty]"

    def list_files(self, path: str = ".") -> str:
        """List the files in and below a folder."""
        return "\n".join(filter(self._is_accessible, visible_files(self._root, self._inside(path)))) or "[none]"

    def search(self, pattern: str, path: str = ".") -> str:
        """Find the lines that match a regular expression."""
        hits = grep(self._root, pattern, self._inside(path))
        more = f"\n[{len(hits) - MAX_HITS} more matches]" if len(hits) > MAX_HITS else ""
        del hits[MAX_HITS:]
        # The filter cannot recognise one line of a private key. So a line is shown only if it is still there after its
        # whole file has been filtered.
        shown = {
            name: self._site.filter(self._read(name))
            for name in {hit[0] for hit in hits}
            if self._is_accessible(name, read=True)
        }
        lines = ((name, number, self._site.filter(text)) for name, number, text in hits if name in shown)
        matches = "\n".join(f"{name}:{number}: {text[:300]}" for name, number, text in lines if text in shown[name])
        return f"{matches}{more}" or "[none]"

    def run_checks(self) -> str:
        """Run the checks that the work must pass."""
        return self._run("check", self._site.rules.checks, "The checks pass.")

    def shell(self, command: str) -> str:
        """Run a shell command in the worktree."""
        if self._site.filter.mentions(command):
            raise ValueError("a placeholder cannot be used in a command")
        return self._run("shell", [command], "It exited 0.")

    def _run(self, what: str, commands: Sequence[str], success: str) -> str:
        try:
            return "\n".join([*(self._site.supervisor.shell(what, command) for command in commands), success])
        except Failure as failure:
            if failure.cause is not Cause.FAILED or self._site.supervisor.seconds_left <= 0:
                raise
            return str(failure)

    def _read(self, path: str) -> str:
        file = self._inside(path)
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is not a file of at most 2 MiB")
        return file.read_bytes().decode()

    def _is_accessible(self, path: str, *, read: bool = False) -> bool:
        try:
            self._inside(path)
            if read:
                self._read(path)
        except (ValueError, OSError, RuntimeError):
            return False
        return True

    def _entry(self, path: str) -> Path:
        """Resolve a path as `_inside` does, but return a symlink itself and not its target."""
        link = self._root / path
        return self._inside(str(link.parent)) / link.name if link.is_symlink() else self._inside(path)

    def _inside(self, path: str) -> Path:
        """Resolve a path that the model gave. Raises ValueError if it is private or outside the worktree."""
        file = (self._root / path).resolve()
        if not file.is_relative_to(self._root):
            raise ValueError(f"{path} is outside the worktree")
        if any(part.lower() == ".git" for part in file.relative_to(self._root).parts) or (
            file.exists() and _identity(file) in self._private
        ):
            raise ValueError(f"{path} is private")
        if self._site.filter.mentions(path):
            raise ValueError("a placeholder cannot be used in a path")
        return file


def _identity(file: Path) -> tuple[int, int]:
    stat = file.stat()
    return stat.st_dev, stat.st_ino


def _schema(tool: Callable[..., str]) -> dict[str, Any]:
    parameters = inspect.signature(tool).parameters
    return {
        "type": "object",
        "properties": {
            name: {"type": "string" if p.annotation is str else "integer"} for name, p in parameters.items()
        },
        "required": [name for name, p in parameters.items() if p.default is p.empty],
        "additionalProperties": False,
    }
