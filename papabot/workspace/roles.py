"""Finds a role's file. A file in the workspace wins over the built-in one."""

from functools import cache
from pathlib import Path

from papabot.core.errors import BadInput, Invalid, Problem
from papabot.core.roles import Role, parse_role
from papabot.core.text import nearest
from papabot.process.file_cache import FileCache
from papabot.workspace.own_folders import RoleSource
from papabot.workspace.paths import Workspace

_BUILT_IN = Path(__file__).with_name("builtin_roles")


class Roles:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.roles
        self._files = FileCache(_parse)
        self._source = cache(lambda name: RoleSource(workspace, self._folder / f"{name}.md"))
        # A role needs its copy before `git clean` runs, which may be before any task has asked for that role.
        for file in self._folder.glob("*.md"):
            self._source(file.stem).save_copy()

    def find(self, name: str) -> Role | Problem:
        for path in (self._source(name).path(), _BUILT_IN / f"{name}.md"):
            if path.is_file():
                return self._files.get(str(path))
        meant = nearest(name, (file.stem for folder in (self._folder, _BUILT_IN) for file in folder.glob("*.md")), 0.6)
        fix = f'Did you mean "{meant}"?' if meant else "Write its prompt in that file"
        return Problem(self._folder / f"{name}.md", f'there is no role "{name}"', fix)

    def get(self, name: str) -> Role:
        if isinstance(found := self.find(name), Problem):
            raise BadInput(str(found))
        return found


def _parse(location: str, raw: bytes) -> Role | Problem:
    path = Path(location)
    built_in = _BUILT_IN / path.name
    try:
        # A new prompt for the review role must not turn it into a stage that passes without a verdict.
        edits = not built_in.is_file() or parse_role(path.stem, built_in.read_bytes()).edits
        return parse_role(path.stem, raw, edits=edits)
    except Invalid as error:
        return Problem(path, error.cause, error.fix)
