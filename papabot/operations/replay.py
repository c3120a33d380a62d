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
from papabot.operations.scratch_worktree import agent_of, ensure_started, project_site
from papabot.scheduling.desk import AttemptId
from papabot.vcs.merge import merge


@dataclass(frozen=True)
class Answer:
    """Holds an agent's reply, and the diff of what it changed."""

    reply: Message | None
    diff: str


def replay(board: Board, message_id: str, agent: str | None) -> tuple[Answer, Answer]:
    """Run a recorded request again, and return the recorded result and the new one. Nothing on the board changes."""
    key, thread, request = _find_request(board, message_id)
    metadata, project = request.metadata, board.projects.open(key.project)
    repository, entry = project.repository, board.scan().entries.get(key)
    if not metadata.base or not all(
        repository.resolve(f"{c}^{{commit}}") for c in (metadata.base, metadata.commit) if c
    ):
        raise Refused(f"the commits that {request.message_id} started from are not in {repository.path}")
    rules = entry.rules(board.settings) if entry else board.settings.project(key.project)
    role = metadata.role or DEV
    if agent or metadata.agent or not request.task.input:
        name = agent_of(board, role, agent or metadata.agent)
        request = request.replace(metadata=metadata.replace(agent=name))
        runner = load_agent(name, board.settings, board.workspace.root)
    elif entry is None or not entry.task.run or entry.task.once:
        raise Refused(f"{key} runs only once, or is gone, so its command is not run again")
    else:
        runner = RunAgent(entry.task.run)
    tree = merge(repository, metadata.commit, metadata.base)[0] if metadata.commit else None
    attempt_id = AttemptId(key=key, attempt=metadata.attempt or 0)
    with project_site(board, project, attempt_id, role, rules, metadata.base, tree) as (site, worktree):
        skip = left_out(rules.keep, rules.copy_)
        before = worktree.write_tree(skip)[0]
        reply = call(runner, request, site).replace(from_agent="replay", created_at=board.clock())
        now = Answer(reply, repository.patch(before, worktree.write_tree(skip)[0]))
    ensure_started(reply)
    old = next((m for m in thread if m.parent_id == request.message_id and m.metadata.role == metadata.role), None)
    work = old and old.metadata.commit and repository.resolve(f"{old.metadata.commit}^{{tree}}")
    return Answer(old, repository.patch(tree or metadata.base, work) if work else ""), now


def _find_request(board: Board, message_id: str) -> tuple[Key, list[Message], Message]:
    """Find the request that has this id, or that the message with this id answers. Also return its task and thread."""
    found: dict[str, tuple[Key, list[Message], Message]] = {}
    for key in board.threads.tasks():
        thread = board.threads.read(key) if board.threads.may_have(key, message_id) else []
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
