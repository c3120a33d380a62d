"""Says which paths a confined command may write, read or not see. Every backend applies the same policy."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

# Other programs keep their files and sockets here, so the policy hides it and each backend supplies a substitute.
SHARED_TMP = Path("/tmp").resolve()


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Policy:
    """The rule for the nearest enclosing path applies. A path under no rule can be read but not written."""

    worktree: Path
    # This folder holds the files that papabot and the command exchange, such as the prompt.
    scratch: Path
    # This folder is the command's TMPDIR.
    tmp: Path
    # This is the git directory whose objects the worktree borrows.
    git_dir: Path
    rules: Mapping[Path, Access] = field(default_factory=dict)

    def granting(self, access: Access, paths: Iterable[Path]) -> "Policy":
        """Return the policy with these rules added. They replace any earlier rule for the same path."""
        return replace(self, rules={**self.rules, **{_real(path): access for path in paths}})

    def showing(self, paths: Iterable[Path]) -> "Policy":
        """Return the policy with these paths readable, where they lie inside a hidden folder.

        The whole entry of the hidden folder is shown, since a program needs the files around it: a virtual
        environment in /tmp needs more than its `bin`.
        """
        rules = dict(self.rules)
        for path in paths:
            for spelling in {path, _real(path)}:
                folder = self._nearest_rule(spelling)
                if folder and folder != spelling and self.rules[folder] is Access.HIDDEN:
                    rules[folder / spelling.relative_to(folder).parts[0]] = Access.READ
        return replace(self, rules=rules)

    def access(self, path: Path) -> Access:
        folder = self._nearest_rule(_real(path))
        return self.rules[folder] if folder else Access.READ

    def existing_rules(self) -> dict[Path, Access]:
        """Return the rules for the paths that exist now, outermost first."""
        return {path: access for path, access in sorted(self.rules.items()) if os.path.exists(path)}  # noqa: PTH110

    def _nearest_rule(self, path: Path) -> Path | None:
        return next((folder for folder in (path, *path.parents) if folder in self.rules), None)


def _real(path: Path) -> Path:
    """Resolve symlinks. Unlike `Path.resolve`, this accepts a loop of them."""
    return Path(os.path.realpath(path))
