"""Lets a person, or an agent that papabot does not run, claim or take a task, and then hand it in, give up or ask."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Base64Bytes, Field

from papabot.agents.prompt import request_for
from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.checkouts.checkout import attempt_variables
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import SavedWork, UnsavedWork
from papabot.core.agent_result import AgentResult, parse_result
from papabot.core.errors import BadInput, NothingToClaim, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key, parse_executor
from papabot.core.roles import DEV, Role
from papabot.core.text import listed, printable
from papabot.core.usage import Usage
from papabot.executor.attempt import attempt_failure, conclude, open_attempt
from papabot.executor.loop import hand_in
from papabot.operations.decide import save_work
from papabot.operations.result import TaskResult
from papabot.process.locks import Lock
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Assignment, AttemptId, Desk, Idle
from papabot.scheduling.start_rules import may_start_early
from papabot.secrets.sources import load_filter
from papabot.tasks import lifecycle
from papabot.tasks.decisions import take_over
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, FINISHED, USER, Status
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import EarlyBase
from papabot.vcs import bundles
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree

_CLAIM_POLL_SECONDS = 0.25
# A remote executor hears of a stop with its next heartbeat, and must then push its work.
_STOP_SECONDS = 60
_STOP_POLL_SECONDS = 0.05
_Label = Annotated[str | None, Field(max_length=200)]
_REGISTERED = {"name", "roles", "agent", "model"}


@dataclass(frozen=True)
class OutsideClaim:
    assignment: Assignment
    worktree: Path
    prompt: str
    variables: dict[str, str]

    @property
    def data(self) -> dict[str, object]:
        attempt_id = self.assignment.attempt_id
        return {
            "task": str(attempt_id.key),
            "attempt": attempt_id.attempt,
            "worktree": str(self.worktree),
            "title": self.assignment.title,
            "role": self.assignment.role.name,
            "base": self.assignment.base,
            "prompt": self.prompt,
            "timeout": None if self.assignment.executor == USER else self.assignment.rules.timeout,
            "env": self.variables,
        }


def register(
    board: Board, name: str, roles: Sequence[str] = (DEV,), agent: _Label = None, model: _Label = None
) -> dict[str, Any]:
    """Register an agent. Its roles decide what it may claim; an agent that has not registered claims as dev."""
    board.executors.register(info := _executor(board, name, roles).replace(agent=agent, model=model))
    return info.model_dump(include=_REGISTERED)


def agents(board: Board) -> list[dict[str, Any]]:
    """List the agents that have registered."""
    return [info.model_dump(include=_REGISTERED) for info in board.executors.registered()]


def claim(board: Board, name: str, id: str | None = None, role: str | Sequence[str] | None = None) -> OutsideClaim:
    """Take the best ready task, or the named one. Gives `task` (its id), its prompt, its attempt and a worktree."""
    board.prepare()
    key = board.scan().find(id) if id else None
    registered = (info.roles for info in board.executors.registered() if info.name == name)
    roles = [role] if isinstance(role, str) else role or next(registered, None) or [DEV]
    desk = LocalDesk(board, _executor(board, name, roles))
    while isinstance(assignment := desk.claim(key), Idle):
        if not assignment.soon:
            raise NothingToClaim(f"nothing to claim. {assignment.reason}")
        time.sleep(min(assignment.seconds, _CLAIM_POLL_SECONDS))
    return _open_claim(desk, CheckoutPool.of(board), assignment)


def take(board: Board, id: str) -> OutsideClaim:
    """Stop a task's agent, and claim the task with its work so far. Use it only if the person asks you to."""
    key = board.scan().find(id)
    board.prepare()
    pool = CheckoutPool.of(board)
    with Lock(board.workspace.lock("takeovers", key.project, key.id), wait=_STOP_SECONDS):
        attempt_id = _take_over(board, key)
        _wait_for_earlier_work(board, pool, attempt_id)
        with board.lock_and_recover(key) as task:
            entry = task.open_entry("take")
            if not entry.state.is_running(attempt_id.attempt):
                raise Refused(f"{key} is now {entry.status}, so it is no longer yours")
            assignment = _assignment(board, task.snapshot, entry)
        if (slot := pool.external_slot(attempt_id)) and slot.unsaved:
            variables = attempt_variables(pool, slot.slot, attempt_id, USER, assignment.role.name)
            return OutsideClaim(
                assignment, slot.unsaved.worktree, _request_of(board, attempt_id, USER).content, variables
            )
        return _open_claim(LocalDesk(board, ExecutorInfo(name=USER)), pool, assignment)


def renew(board: Board, id: str, attempt: int) -> dict[str, bool]:
    """Tell whether the attempt is still wanted. This does not extend its timeout."""
    attempt_id = AttemptId(key=board.scan().find(id), attempt=attempt)
    return {"wanted": LocalDesk(board, ExecutorInfo(name=USER)).renew(attempt_id)}


def source(board: Board, id: str, attempt: int) -> bytes:
    """Return a git bundle to clone. Its HEAD is the base, with any earlier work as one commit on top."""
    unsaved = _unsaved_work(board, id, attempt)
    repository, earlier = Repository(unsaved.repository), unsaved.starts_from
    return bundles.pack(
        repository, repository.commit(earlier, unsaved.base, "Earlier work") if earlier else unsaved.base
    )


def done(
    board: Board,
    id: str,
    attempt: int,
    summary: str = "",
    message: str = "",
    notes: Any = None,
    verdict: str | None = None,
    findings: Any = None,
    risk: str | float | None = None,
    question: str | None = None,
    tasks: Any = None,
    new_summary: str = "",
    replies: Any = None,
    title: str = "",
    usage: Usage | None = None,
    patch: Annotated[str | None, Field(description="The whole work, as `git diff --binary BASE` prints it.")] = None,
    bundle: Annotated[Base64Bytes | None, Field(description="A git bundle whose HEAD descends from the base.")] = None,
) -> TaskResult:
    """Hand in the work of a claimed task. Over HTTP, a patch or a bundle may take the place of its worktree.

    A review gives the verdict "approve" or "revise", with its findings as the summary. `notes` lists concerns for the
    person. `tasks` proposes other work, or with no change splits this task.
    """
    said = {"summary": summary, "new_summary": new_summary, "message": message, "notes": notes, "question": question}
    judged = {"verdict": verdict, "findings": findings, "risk": risk}
    result = parse_result(said | judged | {"tasks": tasks, "replies": replies, "title": title, "usage": usage})
    return _finish(board, id, attempt, result, tree=_delivered_tree(board, id, attempt, patch, bundle))


def fail(board: Board, id: str, attempt: int, note: str = "given up") -> TaskResult:
    """Give a claimed task up. The note goes into the next attempt's prompt."""
    return _finish(board, id, attempt, parse_result({"summary": note}), Cause.FAILED)


def ask(board: Board, id: str, question: str) -> TaskResult:
    """Park a task until a person answers. A claim on it ends, and its work is kept."""
    key = board.scan().find(id)
    board.prepare()
    with board.lock_and_recover(key) as task:
        state = task.state
        if task.entry is None or state.status in FINISHED or not (question := printable(question).strip()):
            raise Refused(f"{key} is {state.status}; only an open task takes a question, and not an empty one")
        if state.question:
            raise Refused(f"{key} is waiting for an answer already: {state.question}")
        if state.status is Status.RUNNING:
            save_work(board, AttemptId(key=key, attempt=state.attempt))
        sender = state.claim.executor if state.claim else USER
        board.threads.tell(key, "query", sender, COORDINATOR, question, attempt=state.attempt)
        task.write(lifecycle.ask(state, question, USER, board.clock()))
    return TaskResult(board, key)


def find_claim(board: Board, reference: str | None, attempt: int | None, folder: Path) -> AttemptId:
    """Return the attempt that a command means. What it leaves out is known from the worktree that it is run in."""
    snapshot = board.scan()
    key = snapshot.find(reference) if reference else None
    if key and attempt is not None:
        return AttemptId(key=key, attempt=attempt)
    for slot in CheckoutPool.of(board).slot_states():
        work = slot.unsaved if slot.external else None
        if work and folder.resolve().is_relative_to(work.worktree.resolve()) and key in (None, work.attempt_id.key):
            return work.attempt_id if attempt is None else work.attempt_id.replace(attempt=attempt)
    if key and (state := snapshot.state(key)) and state.is_taken:
        return AttemptId(key=key, attempt=state.attempt)
    raise BadInput("this folder is not the worktree of an open claim. Go there, or give the task's id and --attempt N")


def _executor(board: Board, name: str, roles: Sequence[str]) -> ExecutorInfo:
    try:
        name = parse_executor(name)
    except ValueError as error:
        raise BadInput(f"the name {error}") from None
    return ExecutorInfo(name=name, roles=tuple(board.roles.get(role).name for role in roles))


def _open_claim(desk: Desk, pool: CheckoutPool, assignment: Assignment) -> OutsideClaim:
    """Prepare the worktree of an attempt that has started. If that fails, the attempt is handed back."""
    attempt_id, rules = assignment.attempt_id, assignment.rules
    secrets = load_filter(rules.filter, assignment.repository, rules.copy_, rules.folder)
    try:
        with open_attempt(pool, assignment, secrets, lambda: desk.renew(attempt_id), external=True) as attempt:
            variables = attempt.checkout.variables(attempt_id, assignment.executor, assignment.role.name)
    except (Exception, KeyboardInterrupt) as error:
        failure = (
            attempt_failure(error, Cause.UNAVAILABLE)
            if isinstance(error, Exception)
            else Failure("stopped", cause=Cause.STOPPED)
        )
        desk.post(attempt_id.key, request := request_for(assignment, secrets))
        desk.fail(attempt_id, request.failed(failure).filtered(secrets))
        raise
    desk.post(attempt_id.key, attempt.request)
    return OutsideClaim(assignment, attempt.checkout.path, attempt.request.content, variables)


def _take_over(board: Board, key: Key) -> AttemptId:
    """End any running attempt and start the person's, in one step, so that no executor can come between."""
    with board.lock_and_recover(key) as task:
        entry = task.open_entry("take")
        if not entry.state.is_taken:
            base = _early_base(board, entry)
            taken = take_over(entry.state, entry.rules(board.settings).pipeline, board.clock(), base)
            # No agent is stopped for an attempt that cannot start, as when its branch, role or earlier work is missing.
            _assignment(board, task.snapshot, Entry(entry.file, taken))
            task.write(taken)
        return AttemptId(key=key, attempt=task.state.attempt)


def _early_base(board: Board, entry: Entry) -> EarlyBase | None:
    """Return the unlanded work that the task builds on, if there is any. Raises Refused if it cannot start yet."""
    board_state, state = board.state(), entry.state
    if not board_state.unlanded.awaited(entry):
        return None
    if state.claim and state.claim.early_base:
        return state.claim.early_base
    base = board.early_base(entry, board_state.unlanded.before(entry)) if may_start_early(board_state, entry) else None
    if not (base or state.built_on) and (blockers := board_state.snapshot.blockers(entry)):
        refusal = Refused(f"{entry.key} waits for {listed(blockers)}")
        raise refusal.advising("To go on without that", "edit", f"{entry.key} --no-after {blockers[0]}")
    return base or state.built_on


def _assignment(board: Board, snapshot: TaskSnapshot, taken: Entry) -> Assignment:
    """Return the assignment of the person's attempt, which is the entry's latest."""
    before = Entry(taken.file, taken.state.replace(attempt=taken.state.attempt - 1))
    claim = taken.state.claim
    assignment = next_assignment(board, snapshot, before, USER, None, claim.early_base if claim else None)
    # A `run` command starts clean each time, but a person wants to see what it left.
    return assignment.replace(
        run=None, earlier_work=board.projects.open(taken.key.project).work(taken.key, before.state)
    )


def _wait_for_earlier_work(board: Board, pool: CheckoutPool, attempt_id: AttemptId) -> None:
    """Wait until the attempt that was stopped has saved its work."""
    key, deadline = attempt_id.key, time.monotonic() + _STOP_SECONDS

    def is_earlier(other: AttemptId) -> bool:
        return other.key == key and other.attempt < attempt_id.attempt

    while True:
        is_overdue = time.monotonic() > deadline
        busy = [info for info in board.executors.alive() if info.task == str(key)]
        if is_overdue and (remote := next((info for info in busy if info.host), None)):
            raise Refused(f"{remote.name} has not sent its work on {key} yet. The task is yours; `take` it again later")
        if (is_overdue or not busy) and pool.recover_work(is_earlier, force=is_overdue):
            return
        time.sleep(_STOP_POLL_SECONDS)


def _finish(
    board: Board, reference: str, attempt: int, result: AgentResult, cause: Cause | None = None, tree: str | None = None
) -> TaskResult:
    """Hand in the work, which is the claim's worktree or else `tree`. With a `cause`, give the attempt up instead."""
    snapshot = board.scan()
    attempt_id = AttemptId(key=snapshot.find(reference), attempt=attempt)
    entry = snapshot.entries.get(attempt_id.key)
    state = snapshot.state(attempt_id.key)
    if not (entry and entry.requested_status) and not (state and 0 < attempt <= state.attempt):
        raise Refused(f"attempt {attempt} of {attempt_id.key} is refused: there has been no such attempt")
    name = (entry and entry.state.worker) or USER
    desk, pool = LocalDesk(board, ExecutorInfo(name=name)), CheckoutPool.of(board)
    if not cause and desk.renew(attempt_id) and not pool.external_slot(attempt_id):
        raise Refused(f"attempt {attempt} of {attempt_id.key} is not from `papabot claim`, or lost its worktree")
    if name == USER and not cause:
        # A person who has taken a task over describes all of it, and not just their own part.
        result = result.replace(new_summary=result.new_summary or result.summary, summary="")
    reply = _request_of(board, attempt_id, name).answer(
        printable(result.summary or result.new_summary),
        cause=cause,
        result=result.replace(usage=None),
        usage=result.usage,
    )
    role = board.roles.get(reply.metadata.role or DEV)
    is_answer = entry and (reply.content or result.replies) and entry.rules(board.settings).may_answer
    may_be_empty = bool(entry and (entry.task.run or entry.task.allow_empty or is_answer))
    _hand_in(desk, pool, attempt_id, reply, role, tree, may_be_empty=may_be_empty)
    return TaskResult(board, attempt_id.key)


def _hand_in(
    desk: Desk,
    pool: CheckoutPool,
    attempt_id: AttemptId,
    reply: Message,
    role: Role,
    tree: str | None = None,
    *,
    may_be_empty: bool,
) -> None:
    """Hand in the work of an external claim. A `tree` replaces the files of its worktree.

    If the result is not what the role owes, the claim stands and nothing changes. The work of an attempt that is
    over is saved, although the attempt is refused.
    """
    slot_state, valid = pool.external_slot(attempt_id), desk.renew(attempt_id)
    unsaved = slot_state.unsaved if slot_state else None

    def concluded(work: SavedWork) -> Message:
        outcome = conclude(reply, work, role, may_be_empty=may_be_empty)
        if valid and unsaved and outcome.msg_type == "error" != reply.msg_type:
            flaw = outcome.content.partition("\n")[0]
            raise Refused(f"{flaw}. The claim stands: go on in {unsaved.worktree}, or use `papabot fail`")
        return outcome

    if unsaved and tree:
        concluded(SavedWork(None, [], is_empty=tree == Repository(unsaved.repository).tree(unsaved.base)))
        Worktree(unsaved.worktree, unsaved.git_dir).lay_over(tree)
    outcome = concluded(work := unsaved.commit() if unsaved else SavedWork(None, []))
    if unsaved:
        unsaved.retain(work)
    pool.release(attempt_id.key, attempt_id.attempt)
    hand_in(desk, attempt_id, outcome)


def _request_of(board: Board, attempt_id: AttemptId, executor: str) -> Message:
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


def _delivered_tree(board: Board, reference: str, attempt: int, patch: str | None, bundle: bytes | None) -> str | None:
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
    slot_state = CheckoutPool.of(board).external_slot(attempt_id)
    if slot_state is None or slot_state.unsaved is None:
        raise Refused(f"attempt {attempt} of {attempt_id.key} is refused: it is not an open claim")
    return slot_state.unsaved
