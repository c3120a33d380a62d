"""Finds the projects that land on the same branch of the same repository, as those of a monorepo do."""

from collections.abc import Callable
from contextlib import suppress

from papabot.core.errors import PapabotError, Problem
from papabot.core.settings import Settings
from papabot.core.text import listed
from papabot.vcs.repository import Repository
from papabot.workspace.paths import Workspace


class SharedBranches:
    """The answers for one version of the settings."""

    def __init__(self, workspace: Workspace, settings: Settings, stored_branch: Callable[[str], str | None]) -> None:
        self._workspace = workspace
        self.settings = settings
        self._stored_branch = stored_branch
        self._siblings: dict[str, tuple[str, ...]] = {}

    def siblings(self, name: str) -> tuple[str, ...]:
        """Return the projects that share this one's branch, itself among them."""
        if name not in self._siblings:
            paths = {one: self._workspace.repository(self.settings, one) for one in {name, *self.settings.projects}}
            names = [other for other in sorted(paths) if paths[other] == paths[name]]
            self._siblings[name] = tuple(o for o in names if o == name or self._branch(o) == self._branch(name))
        return self._siblings[name]

    def disagreement(self, name: str) -> Problem | None:
        """Return a problem if the projects on this one's branch would land on it in different ways."""
        tables = map(self.settings.project, self.siblings(name))
        if len({(table.remote, table.pull_requests) for table in tables}) == 1:
            return None
        cause = f'the projects {listed(self.siblings(name))} share a branch, but not "remote" and "pull_requests"'
        return Problem(self._workspace.settings, cause, "Give those keys the same values in their tables")

    def _branch(self, name: str) -> str | None:
        with suppress(PapabotError):
            named = self.settings.project(name).branch or self._stored_branch(name)
            return named or Repository(self._workspace.repository(self.settings, name)).current_branch()
        return None
