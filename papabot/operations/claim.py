"""Lets a person, or an agent that papabot does not run, claim tasks, hand in work, ask and add tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict

from papabot.board import decisions
from papabot.board.adding import add_tasks
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.board.editing import edit_task
from papabot.board.seen import Seen
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import UnsavedWork
from papabot.core.agent_result import Report
from papabot.core.errors import BadInput, Forbidden, Refused
from papabot.core.groups import parse_group
from papabot.core.message import Cause, Message
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import printable
from papabot.executor import external as steps
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import AttemptId
from papabot.tasks.history import COORDINATOR, USER
from papabot.tasks.plan import NewTask
from papabot.vcs import bundles
from papabot.vcs.repository import Repository


def claim(board: Board, name: str, reference: str | None, roles: Sequence[str] = ()) -> steps.ExternalClaim:
    board.prepare()
    key = board.scan().find(reference) if reference else None
    info = ExecutorInfo(name=name, roles=tuple(board.roles.get(role).name for role in roles or [DEV]))
    return steps.claim(LocalDesk(board, info), CheckoutPool(board.workspace, lambda: board.settings), key)


def finish(
    board: Board, reference: str, attempt: int, report: Report, cause: Cause | None = None, tree: str | None = None
) -> AttemptId:
    """Hand in the work, which is the claim's worktree or else `tree`. With a `cause`, give the attempt up instead."""
    snapshot = board.scan()
    attempt_id = AttemptId(key=snapshot.find(reference), attempt=attempt)
    entry = snapshot.entries.get(attempt_id.key)
    state = snapshot.state(attempt_id.key)
    if not (entry and entry.requested_status) and not (state and 0 < attempt <= state.attempt):
        raise Refused(f"attempt {attempt} of {attempt_id.key} is refused: there has been no such attempt")
    name = (entry and entry.state.worker) or USER
    desk, pool = LocalDesk(board, ExecutorInfo(name=name)), CheckoutPool(board.workspace, lambda: board.settings)
    if not cause and desk.renew(attempt_id) and not pool.external_slot(attempt_id):
        raise Refused(f"attempt {attempt} of {attempt_id.key} is not from `papabot claim`, or lost its worktree")
    if name == USER and not cause:
        # A person who has taken a task over describes all of it, and not just their own part.
        report = report.replace(new_summary=report.new_summary or report.summary, summary="")
    reply = request_of(board, attempt_id, name).answer(
        printable(report.summary or report.new_summary),
        cause=cause,
        report=report.replace(usage=None),
        usage=report.usage,
    )
    role = board.roles.get(reply.metadata.role or DEV)
    is_answer = entry and (reply.content or report.replies) and entry.rules(board.settings).may_answer
    may_be_empty = bool(entry and (entry.task.run or entry.task.allow_empty or is_answer))
    steps.finish(desk, pool, attempt_id, reply, role, tree, may_be_empty=may_be_empty)
    return attempt_id


def find_claim(board: Board, reference: str | None, attempt: int | None, folder: Path) -> AttemptId:
    """Return the attempt that a command means. What it leaves out is known from the worktree that it is run in."""
    snapshot = board.scan()
    key = snapshot.find(reference) if reference else None
    if key and attempt is not None:
        return AttemptId(key=key, attempt=attempt)
    for slot in CheckoutPool(board.workspace).slot_states():
        work = slot.unsaved if slot.external else None
        if work and folder.resolve().is_relative_to(work.worktree.resolve()) and key in (None, work.attempt_id.key):
            return work.attempt_id if attempt is None else work.attempt_id.replace(attempt=attempt)
    if key and (state := snapshot.state(key)) and state.is_taken:
        return AttemptId(key=key, attempt=state.attempt)
    raise BadInput("this folder is not the worktree of an open claim. Go there, or give the task's id and --attempt N")


def request_of(board: Board, attempt_id: AttemptId, executor: str) -> Message:
    """Return the message that opened an attempt. For one that was claimed with `mv`, write it first."""
    thread = board.threads.read(attempt_id.key)
    asked = (
        message
        for message in thread
        if (message.msg_type, message.from_agent) == ("task", COORDINATOR)
        and message.metadata.attempt == attempt_id.attempt
    )
    return next(asked, None) or board.threads.tell(
        attempt_id.key, "task", COORDINATOR, executor, "", attempt=attempt_id.attempt
    )


def ask(board: Board, reference: str, question: str) -> None:
    decisions.ask(board, board.scan().find(reference), question, save_work=_work_saver(board))


def retry(board: Board, key: Key, note: str = "", *, discard: bool = False, seen: Seen | None = None) -> None:
    decisions.retry(board, key, note, save_work=_work_saver(board), discard=discard, seen=seen)


def cancel(board: Board, key: Key, note: str = "", *, seen: Seen | None = None) -> None:
    decisions.cancel(board, key, note, save_work=_work_saver(board), seen=seen)


def _work_saver(board: Board) -> decisions.SaveWork:
    """Return what saves the work of an open claim. No executor does that for it, and the next attempt needs it."""
    pool = CheckoutPool(board.workspace, lambda: board.settings)
    return lambda attempt_id: pool.recover_work(lambda other: other == attempt_id)


def is_wanted(board: Board, reference: str, attempt: int) -> bool:
    return LocalDesk(board, ExecutorInfo(name=USER)).renew(AttemptId(key=board.scan().find(reference), attempt=attempt))


def source(board: Board, reference: str, attempt: int) -> bytes:
    """Return a git bundle of the code that a claim starts from, for someone who cannot reach its worktree."""
    unsaved = _unsaved_work(board, reference, attempt)
    repository, earlier = Repository(unsaved.repository), unsaved.starts_from
    return bundles.pack(
        repository, repository.commit(earlier, unsaved.base, "Earlier work") if earlier else unsaved.base
    )


def delivered_tree(board: Board, reference: str, attempt: int, patch: str | None, bundle: bytes | None) -> str | None:
    """Return the tree of work that was done elsewhere, or None if there is neither a patch nor a bundle."""
    if patch is not None and bundle is not None:
        raise BadInput("send a patch or a bundle, not both")
    if patch is None and bundle is None:
        return None
    unsaved = _unsaved_work(board, reference, attempt)
    repository = Repository(unsaved.repository)
    if bundle is not None:
        return bundles.tree_of_bundle(repository, unsaved.base, bundle)
    return bundles.tree_of_patch(repository, unsaved.base, patch or "")


def _unsaved_work(board: Board, reference: str, attempt: int) -> UnsavedWork:
    attempt_id = AttemptId(key=board.scan().find(reference), attempt=attempt)
    slot_state = CheckoutPool(board.workspace, lambda: board.settings).external_slot(attempt_id)
    if slot_state is None or slot_state.unsaved is None:
        raise Refused(f"attempt {attempt} of {attempt_id.key} is refused: it is not an open claim")
    return slot_state.unsaved


class Addition(FrozenModel):
    """A new task that arrives over HTTP or MCP, where the sender may be an agent."""

    model_config = ConfigDict(extra="forbid")

    task: str
    project: str | None = None
    description: Any = None
    depends_on: Sequence[str | int] = ()
    group: Annotated[str, AfterValidator(parse_group)] | None = None
    priority: int = 0
    executor: str | None = None
    run: str | None = None
    checks: Sequence[str] = ()


def add(board: Board, task: Addition) -> Key:
    if (task.run or task.checks) and not board.settings.gateway.allow_commands:
        raise Forbidden('"run" and "checks" are shell commands. To accept them, set allow_commands under [gateway]')
    keys = task.model_dump(mode="json", exclude={"task", "project", "depends_on"})
    new = NewTask("", task.task, [str(reference) for reference in task.depends_on], keys)
    return add_tasks(board, board.projects.choose(task.project), [new])[0].key


class Edit(FrozenModel):
    """Changes to a task from a source that may not be the person. None of them is a command."""

    model_config = ConfigDict(extra="forbid")

    title: str | None = None
    description: Any = None
    priority: int | None = None
    after: Sequence[str | int] = ()
    no_after: Sequence[str | int] = ()


def edit(board: Board, reference: str, changes: Edit) -> None:
    keys = {"task": changes.title, "description": changes.description, "priority": changes.priority}
    given = {name: value for name, value in keys.items() if value is not None}
    edit_task(board, board.scan().find(reference), given, [*map(str, changes.after)], [*map(str, changes.no_after)])
