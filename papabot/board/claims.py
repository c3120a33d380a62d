"""The Desk of an executor that shares the board's filesystem."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.board.projects import ProjectProblem
from papabot.core.errors import Refused
from papabot.core.message import Cause, Message
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.settings import TaskSettings
from papabot.process.locks import Busy, Lock
from papabot.scheduling.board_state import BoardState, ExecutorInfo
from papabot.scheduling.budget import Budget
from papabot.scheduling.desk import Assignment, AttemptId, Idle
from papabot.scheduling.scheduler import COURTESY_SECONDS, free_at, offers
from papabot.scheduling.wait_reasons import waits
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.state import USER, Claim, Status, TaskState

# For waits whose end raises no file event, such as a missing project.
_LOOK_AGAIN_SECONDS = 2.0
_LOST_RACE_SECONDS = 0.1
# Every change wakes every idle executor. Looking less often in a crowd leaves the processor to those at work.
_REST_PER_RIVAL_SECONDS = 0.025


class LocalDesk:
    def __init__(
        self,
        board: Board,
        info: ExecutorInfo,
        publish: Callable[[ExecutorInfo], None] | None = None,
        budget: Budget | None = None,
    ) -> None:
        """A card without a session claims from outside: it is not published, and never cools down."""
        self._board = board
        self._info = info
        self._announce = publish or board.executors.publish
        self._budget = budget or Budget()

    def claim(self, key: Key | None = None) -> Assignment | Idle:
        self._publish(task=None)
        if self._budget.is_exhausted:
            return Idle(self._board.settings.heartbeat)
        board_state = self._board.state()
        seconds = _LOOK_AGAIN_SECONDS if board_state.snapshot.ready_keys else board_state.settings.heartbeat
        soon = False
        for entry, start, why in offers(board_state, self._info):
            if key not in (None, entry.key):
                continue
            if start > board_state.now:
                seconds = min(seconds, start - board_state.now)
                soon |= free_at(board_state, self._info, entry) <= board_state.now
                continue
            try:
                if assignment := self._take(entry, board_state, why, wait=10 if key else 0):
                    return assignment
            except (Busy, ProjectProblem):
                seconds, soon = _LOST_RACE_SECONDS, True
        if key:
            raise Refused(f"{key} cannot be claimed: {self._why_not(key)}")
        rivals = sum(info.session != self._info.session and not info.host for info in board_state.idle)
        return Idle(seconds, soon, rest=min(rivals * _REST_PER_RIVAL_SECONDS, COURTESY_SECONDS / 2))

    def _take(self, seen: Entry, board_state: BoardState, why: str, wait: float) -> Assignment | None:
        board, agent = self._board, board_state.agent_for(self._info, seen)
        table = board_state.settings.agents.get(agent or "")
        capped = bool(table and table.max_concurrent)
        # Counting an agent's attempts and starting one more must be a single step.
        counting = Lock(board.workspace.lock("concurrency"), wait) if capped else nullcontext()
        with counting, board.open(seen.key, wait) as task:
            entry = task.entry
            if not entry or not task.snapshot.is_ready(entry) or (entry.task, entry.state) != (seen.task, seen.state):
                return None
            if capped and replace(board_state, snapshot=board.index.scan_task(seen.key, with_running=True)).is_full(
                agent
            ):
                return None
            assignment = next_assignment(board, task.snapshot, entry, self._info.name, agent)
            claim = Claim(
                executor=assignment.executor,
                session=self._info.session,
                agent=agent,
                role=assignment.role.name,
                edits=assignment.role.edits,
                pipeline=assignment.rules.pipeline,
            )
            self._publish(task=str(entry.key))
            task.write(lifecycle.claim(entry.state, claim, board.clock(), clean=bool(assignment.run), why=why))
            return assignment

    def _why_not(self, key: Key) -> str:
        board_state = self._board.state()
        entry = board_state.snapshot.entries.get(key)
        if entry is None:
            return str(board_state.snapshot.unreadable.get(key, "it is gone"))
        if entry.status is not Status.PENDING:
            return f"it is {entry.status}"
        if entry.task.executor not in (None, self._info.name):
            return f"it is exclusive to {entry.task.executor}"
        if not board_state.serves(self._info, entry):
            return f"it waits for the {board_state.role(entry)} role"
        if any(entry.key == ready.key for ready in board_state.startable):
            return "its last attempt is still stopping; try again"
        return waits(board_state)[key].reason

    def renew(self, attempt_id: AttemptId) -> bool:
        entry = self._board.index.scan_task(attempt_id.key).entries.get(attempt_id.key)
        if entry and entry.in_sync:
            return entry.state.holds(attempt_id.attempt)
        try:
            with self._board.open(attempt_id.key, wait=0) as task:
                return task.state.holds(attempt_id.attempt)
        except Busy:
            return True

    def submit(self, attempt_id: AttemptId, work: str | None, result: Message) -> None:
        now = self._board.clock
        self._end(attempt_id, result, lambda state, rules: lifecycle.submit(state, work, result, now(), rules))

    def fail(self, attempt_id: AttemptId, error: Message) -> None:
        cause, now = error.metadata.cause or Cause.FAILED, self._board.clock
        self._end(
            attempt_id,
            error,
            lambda state, rules: lifecycle.fail(state, cause, error.content, state.worker or USER, now(), rules),
        )

    def post(self, key: Key, message: Message) -> None:
        self._board.threads.append(key, message)

    def _end(self, attempt_id: AttemptId, reply: Message, step: Callable[[TaskState, TaskSettings], TaskState]) -> None:
        """Others learn of the cost, the cooldown and the rate limit before they can see the task move."""
        board, agent = self._board, reply.metadata.agent
        self._budget.add(reply)
        cools = reply.metadata.cause in (None, Cause.FAILED, Cause.BUDGET)
        rest = {"finished_at": board.clock(), "worked_seconds": reply.metadata.duration or 0} if cools else {}
        self._publish(task=None, **rest)
        if agent and reply.metadata.cause is Cause.RATE_LIMIT:
            board.executors.back_off(agent, board.clock(), reply.metadata.retry_after)
        elif agent and cools:
            board.executors.reset_backoff(agent, board.clock())
        self.post(attempt_id.key, reply)
        with board.open(attempt_id.key, wait=300) as task:
            if task.state.last_reply == reply.message_id:
                return
            state = lifecycle.charge(task.state, reply.metadata)
            if not state.holds(attempt_id.attempt):
                if state != task.state:
                    task.write(state)
                reason = f"it is {state.status}, and its latest attempt is {state.attempt}"
                raise Refused(f"attempt {attempt_id.attempt} of {attempt_id.key} is refused: {reason}")
            # With its file unreadable, nobody can tell that the task is safe to start again.
            wary = TaskSettings(once=True, pipeline=state.claim.pipeline if state.claim else (DEV,))
            state = state.replace(last_reply=reply.message_id)
            task.write(step(state, task.entry.rules(board.settings) if task.entry else wary))

    def _publish(self, **changes: object) -> None:
        info = self._info.replace(**changes)
        if info != self._info and info.session:
            self._announce(info)
            self._info = info
