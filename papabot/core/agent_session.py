"""What is stored about an agent's own session, so that a later attempt can resume it."""

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.core.usage import Usage

# The id becomes an argument of a command, so it must not look like an option. With Unicode's \w, this pattern
# would take 80 ms and 30 MB to compile, in every command.
SESSION_ID = r"^[A-Za-z0-9_][A-Za-z0-9_.:/=+-]{0,199}$"


class SavedSession(FrozenModel):
    id: str = Field(pattern=SESSION_ID)
    agent: str
    # The last attempt that used the session, its worktree, and the commit that it started from.
    attempt: int
    worktree: str
    base: str
    # What the session has used in all of its attempts. The totals that a resumed agent reports include it.
    usage: Usage | None = None
    # The digests of the sections of its first prompt, which need not be sent again.
    sections: tuple[str, ...] = ()
