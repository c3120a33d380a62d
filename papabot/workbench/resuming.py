"""Earlier work, carried over to the branch's head."""

from dataclasses import dataclass, field

from papabot.core.desk import Brief
from papabot.core.roles import DEV
from papabot.vcs.repository import Repository


@dataclass(frozen=True)
class Resumed:
    # None where there is no earlier work.
    tree: str | None = None
    conflicts: list[str] = field(default_factory=list)
    # Changes that could never land are not worth resuming, so they are not in the tree.
    protected: list[str] = field(default_factory=list)
    # For the roles that judge the work.
    diff: str = ""


def resume(brief: Brief) -> Resumed:
    if brief.earlier_work is None:
        return Resumed()
    repository = Repository(brief.repository)
    tree, conflicts = repository.merge(brief.earlier_work, brief.base)
    protected = repository.changed(brief.base, tree, brief.rules.protect)
    tree = repository.revert(tree, protected, brief.base)
    diff = "" if brief.role.name == DEV else repository.patch(brief.base, tree)
    return Resumed(tree, [path for path in conflicts if path not in protected], protected, diff)
