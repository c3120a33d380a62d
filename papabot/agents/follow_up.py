"""Builds what a resumed session is sent: the parts of the prompt that it has not seen."""

import hashlib
import re
from pathlib import Path

from papabot.agents.prompt import compose
from papabot.core.agent_session import SavedSession
from papabot.scheduling.desk import Assignment


def follow_up(prompt: str, assignment: Assignment, session: SavedSession, worktree: Path) -> str:
    """Return the prompt's new sections, and its last one, which says how to answer."""
    *sections, output = _sections(prompt)
    lines = ["This task has come back to you. Your earlier instructions still hold, and whatever is new follows."]
    if assignment.base != session.base:
        lines.append("Other work has landed meanwhile, so read a file again before you change it.")
    if str(worktree) != session.worktree:
        lines.append(f"You now work in {worktree}. Do not use {session.worktree}, which holds another task.")
    new = (section for section in sections if _digest(section) not in session.sections)
    return "\n\n".join([compose({"Carry on": " ".join(lines)}).strip(), *new, output]) + "\n"


def lasting_sections(prompt: str, assignment: Assignment) -> tuple[str, ...]:
    """Return the digests of the sections that a session needs only once. A failure that recurs is news each time."""
    news = [text.partition("\n")[0] for text in (assignment.feedback, assignment.findings) if text]
    lasting = (section for section in _sections(prompt) if not any(line in section for line in news))
    return tuple(map(_digest, lasting))


def _sections(prompt: str) -> list[str]:
    return re.split(r"\n\n(?=## )", prompt.strip())


def _digest(section: str) -> str:
    return hashlib.sha256(section.encode(errors="replace")).hexdigest()[:10]
