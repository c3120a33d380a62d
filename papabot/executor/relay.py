"""Keeps a working agent in touch with the board: its spend goes out, and messages and the budget come in."""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from papabot.agents.calling import call
from papabot.agents.interface import Agent, Session, Site
from papabot.agents.prompt import compose
from papabot.core.agent_session import SESSION_ID, SavedSession
from papabot.core.message import Message
from papabot.scheduling.desk import Assignment, Desk


def call_monitored(
    desk: Desk, assignment: Assignment, agent: Agent, request: Message, site: Site, on_answer: Callable[[], None]
) -> Message:
    """Call the agent, in its earlier session if it has one. `on_answer` is called whenever it has spent more."""
    if assignment.agent is None:
        return call(agent, request, site)
    meter, inbox, wanted = site.meter, site.inbox, site.supervisor.wanted
    reported = meter.usage
    # A CLI is told its limit only once, and stops there. So what the budget allows one attempt never grows.
    allowed = math.inf

    def record() -> float | None:
        nonlocal reported, allowed
        if meter.usage != reported:
            reported = meter.usage
            on_answer()
        update = desk.record_spend(assignment.attempt_id, reported)
        inbox.messages += map(site.filter, update.messages[len(inbox.messages) :])
        cost = (reported and reported.cost) or 0
        if update.budget_left is not None:
            allowed = min(allowed, cost + update.budget_left)
        return None if allowed == math.inf else round(allowed - cost, 9)

    def record_and_ask() -> bool:
        record()
        return wanted()

    meter.record = record
    supervisor = replace(site.supervisor, wanted=record_and_ask)
    site = replace(site, supervisor=supervisor, session=_opened(assignment, request, site))
    reply = call(agent, request, site)
    session = _saved(assignment, assignment.agent, request, site)
    return reply.replace(metadata=reply.metadata.replace(session=session, messages_read=inbox.read))


def _opened(assignment: Assignment, request: Message, site: Site) -> Session:
    if (saved := assignment.session) is None:
        return Session()
    text = follow_up(request.content, assignment, saved, site.worktree)
    return Session(saved.id, saved.usage, text, has_moved=str(site.worktree) != saved.worktree)


def _saved(assignment: Assignment, agent: str, request: Message, site: Site) -> SavedSession | None:
    session, earlier = site.session, assignment.session
    if not isinstance(session.id, str) or not re.fullmatch(SESSION_ID, session.id):
        return None
    was_resumed = earlier is not None and earlier.id == session.id
    return SavedSession(
        id=session.id,
        agent=agent,
        attempt=assignment.attempt_id.attempt,
        worktree=str(site.worktree),
        base=assignment.base,
        usage=session.usage,
        sections=earlier.sections if earlier and was_resumed else lasting_sections(request.content, assignment),
    )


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
