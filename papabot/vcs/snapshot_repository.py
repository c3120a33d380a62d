"""Commits a folder's whole content from time to time."""

from contextlib import suppress
from pathlib import Path

from papabot.vcs.git import Git


class SnapshotRepository:
    def __init__(self, path: Path) -> None:
        self.git = Git(path)
        # It runs at low priority, since it looks at every file and nothing waits for it.
        self.git.argv.insert(0, "nice")

    def create(self) -> None:
        self.git("init", "--quiet", "--initial-branch=main", "--template=")

    def last_commit_at(self) -> float:
        if self.git.ask("rev-parse", "--quiet", "--verify", "HEAD") is None:
            return 0.0
        return float(self.git("log", "-1", "--no-show-signature", "--format=%ct"))

    def unlock(self, older_than: float) -> None:
        """Remove the locks that a killed git has left."""
        folder = self.git.folder / ".git"
        for lock in (*folder.glob("*.lock"), *folder.glob("refs/heads/*.lock")):
            with suppress(FileNotFoundError):
                if lock.stat().st_mtime < older_than:
                    lock.unlink()

    def stage(self) -> list[tuple[str, str]]:
        """Stage everything, and return git's status letter and the path of each change."""
        # With every file "big", git writes one pack rather than a synced file for each.
        self.git("-c", "core.excludesFile=/dev/null", "-c", "core.bigFileThreshold=1", "add", "--all")
        items = self.git.paths("diff", "--cached", "--name-status", "--no-renames", "-z")
        return list(zip(items[::2], items[1::2], strict=True))

    def commit(self, message: str) -> None:
        self.git("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=message, env=self.git.identity)

    def pack(self) -> None:
        self.git(
            "-c", "gc.auto=6700", "-c", "gc.autoPackLimit=200", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"
        )
