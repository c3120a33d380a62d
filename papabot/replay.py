"""Gives a recorded prompt to an agent again, in a scratch worktree."""

from dataclasses import dataclass

from papabot.agents.calling import call
from papabot.agents.command import RunAgent
from papabot.agents.registry import load_agent
from papabot.board.board import Board
from papabot.checkouts.work import left_out
from papabot.core.errors import BadInput, Refused
from papabot.core.message import Message
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.scheduling.desk import AttemptId
from papabot.sites import agent_of, ensure_started, project_site


@dataclass(frozen=True)
class Outcome:
    reply: Message | None
    diff: str


def replay(board: Board, message_id: str, agent: str | None) -> tuple[Outcome, Outcome]:
    """What came of the request then, and what comes of it now. Nothing lands, and no thread changes."""
    key, thread, request = _request(board, message_id)
    facts, project = request.metadata, board.projects.open(key.project)
    repository, entry = project.repository, board.scan().entries.get(key)
    if not facts.base or not all(repository.resolve(f"{c}^{{commit}}") for c in (facts.base, facts.commit) if c):
        raise Refused(f"the commits that {request.message_id} started from are not in {repository.path}")
    rules = entry.rules(board.settings) if entry else board.settings.project(key.project)
    role = facts.role or DEV
    if agent or facts.agent or not request.task.input:
        name = agent_of(board, role, agent or facts.agent)
        request = request.replace(metadata=facts.replace(agent=name))
        performer = load_agent(name, board.settings, board.workspace.root)
    elif entry is None or not entry.task.run or entry.task.once:
        raise Refused(f"{key} runs only once, or is gone, so its command is not run again")
    else:
        performer = RunAgent(entry.task.run)
    tree = repository.merge(facts.commit, facts.base)[0] if facts.commit else None
    with project_site(
        board, project, AttemptId(key=key, attempt=facts.attempt or 0), role, rules, facts.base, tree
    ) as (
        site,
        worktree,
    ):
        skip = left_out(rules.keep, rules.copy_)
        before = worktree.write_tree(skip)[0]
        reply = call(performer, request, site).replace(from_agent="replay", created_at=board.clock())
        now = Outcome(reply, repository.patch(before, worktree.write_tree(skip)[0]))
    ensure_started(reply)
    old = next((m for m in thread if m.parent_id == request.message_id and m.metadata.role == facts.role), None)
    work = old and old.metadata.commit and repository.resolve(f"{old.metadata.commit}^{{tree}}")
    return Outcome(old, repository.patch(tree or facts.base, work) if work else ""), now


def _request(board: Board, message_id: str) -> tuple[Key, list[Message], Message]:
    """The request with this id, or the one that the message with this id answers."""
    found: dict[str, tuple[Key, list[Message], Message]] = {}
    for key in board.threads.tasks():
        thread = board.threads.read(key)
        found |= {m.message_id: (key, thread, m) for m in thread if m.message_id.startswith(message_id)}
    if len(found) != 1:
        cause = "is ambiguous" if found else "is not known"
        raise BadInput(f'the message "{message_id}" {cause}. `papabot trace ID` shows the ids')
    key, thread, message = next(iter(found.values()))
    for earlier in reversed(thread):
        if message.msg_type != "task" and earlier.message_id == message.parent_id:
            message = earlier
    if message.msg_type != "task":
        raise Refused(f"{message.message_id} answers no request, so there is nothing to replay")
    return key, thread, message
