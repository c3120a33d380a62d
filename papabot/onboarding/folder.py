"""Reads the tracked files of a folder. Untracked ones do not count, since a worktree will not have them."""

import configparser
import json
import logging
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml

from papabot.core.text import one_line

log = logging.getLogger(__name__)

_MAX_BYTES = 5_000_000
_AUTOMATION = r"\.\w+/workflows/.*|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|Makefile|[jJ]ustfile|tox\.ini"


@dataclass(frozen=True)
class Folder:
    path: Path
    # These are relative to the folder.
    files: frozenset[str]
    # This is the nearest enclosing folder that was looked at, or None at the repository's top.
    outer: "Folder | None" = None

    def inner(self, name: str) -> "Folder":
        """Return a folder inside this one. The name "." gives this one."""
        folder = self
        for part in Path(name).parts:
            files = (file[len(part) + 1 :] for file in folder.files if file.startswith(part + "/"))
            folder = Folder(folder.path / part, frozenset(files), folder)
        return folder

    def upwards(self) -> Iterator["Folder"]:
        """Yield this folder, and then each one around it in the repository."""
        yield self
        if self.outer:
            yield from self.outer.upwards()

    def has(self, *names: str) -> bool:
        return not self.files.isdisjoint(names)

    def matching(self, expression: str) -> list[str]:
        """Return the files whose whole path matches a regular expression."""
        return sorted(filter(re.compile(expression).fullmatch, self.files))

    def text(self, *names: str) -> str:
        """Return the text of these files, joined. A file that is missing, huge or unreadable gives none."""
        texts = []
        for path in (self.path / name for name in names if name in self.files):
            with suppress(OSError):
                if path.stat().st_size < _MAX_BYTES:
                    texts.append(path.read_text("utf-8-sig", "replace"))
        return "\n".join(texts)

    def toml(self, name: str) -> dict[str, Any]:
        return _parsed(self.path / name, self.text(name), tomllib.loads)

    def json(self, name: str) -> dict[str, Any]:
        return _parsed(self.path / name, self.text(name), json.loads)

    def yaml(self, name: str) -> dict[str, Any]:
        """Return the file's last document. Its scalars stay strings, so that `on` is no boolean and 3.10 no number."""
        return _parsed(self.path / name, self.text(name), _load_yaml)

    def ini(self, *names: str) -> dict[str, dict[str, str]]:
        parser = configparser.RawConfigParser(strict=False)
        for name in names:
            with suppress(configparser.Error):
                parser.read_string(self.text(name))
        return {section: dict(parser[section]) for section in parser.sections()}

    @cached_property
    def automation(self) -> str:
        """Return the text of the files that say what the project itself runs: CI, hooks and task runners."""
        text = "\n".join(folder.text(*folder.matching(_AUTOMATION)) for folder in self.upwards())
        return re.sub(r"(?m)^\s*#.*", "", text)


class Tagged(list[Any]):
    """Marks a YAML list that has GitLab's tag `!reference`."""


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def _tagged(loader: yaml.SafeLoader, node: Any) -> Tagged:
    return Tagged(loader.construct_sequence(node))


def _text(loader: yaml.SafeLoader, node: Any) -> str:
    return loader.construct_scalar(node)


_TextLoader.add_constructor("!reference", _tagged)
for _kind in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _text)


def _load_yaml(text: str) -> object:
    return [None, *yaml.load_all(text, _TextLoader)][-1]


# The cache keeps the warning from being repeated, since several guesses read the same manifest.
@cache
def _parsed(path: Path, text: str, parse: Callable[[str], object]) -> dict[str, Any]:
    try:
        return table(parse(text)) if text else {}
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        log.warning("%s cannot be read, so nothing is guessed from it: %s", path, one_line(str(error), 300))
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """Return the table under these nested keys, or an empty one if something else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def matching_folders(folders: list[str], globs: list[str]) -> list[str]:
    """Return the folders that a workspace's globs name. A glob that starts with `!` takes folders out again."""

    def matches(folder: str, glob: str) -> bool:
        # In fnmatch a star crosses slashes, so the depths must agree unless the glob has a `**`.
        glob = glob.removeprefix("./").rstrip("/")
        return fnmatchcase(folder, glob) and ("**" in glob or folder.count("/") == glob.count("/"))

    included = (folder for folder in folders if any(matches(folder, glob) for glob in globs))
    return [folder for folder in included if not any(matches(folder, glob[1:]) for glob in globs if glob[:1] == "!")]
