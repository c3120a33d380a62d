"""Claims tasks and takes their results, for an executor that shares the board's filesystem."""

import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.board.predecessors import PredecessorGone, ensure_predecessors_present
from papabot.board.proposals import add_proposals
from papabot.board.secret_titles import SecretTitles
from papabot.core.errors import PapabotError, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.settings import TaskSettings
from papabot.core.text import one_line
from papabot.core.usage import Usage
from papabot.process.disk import is_lack_of_space
from papabot.process.locks import Busy, Lock
from papabot.scheduling.board_state import BoardState, ExecutorInfo
from papabot.scheduling.budget import account
from papabot.scheduling.desk import Assignment, AttemptId, Idle, Update, WarmUp
from papabot.scheduling.executor_choice import PREFERENCE_SECONDS, offers
from papabot.scheduling.outages import is_the_tasks_error
from papabot.scheduling.start_rules import BlockCause, may_start_early, serves, why_not_start
from papabot.scheduling.wait_reasons import refusal
from papabot.scheduling.warm_up import ExecutorWarmUps
from papabot.tasks import lifecycle, proposals, spend
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status
from papabot.tasks.sessions import with_session
from papabot.tasks.state import Claim, TaskState
from papabot.vcs.git import GitError
from papabot.workspace.projects import MissingWork, ProjectProblem

log = logging.getLogger(__name__)
# Some waits end without a file event, such as the wait for a missing project.
_LOOK_AGAIN_SECONDS = 2.0
_LOST_RACE_SECONDS = 0.1
# No file event tells that an attempt has lasted long enough for a warm-up.
_WARM_UP_SECONDS = 0.5
# Every change wakes every idle executor. With many of them, each looks less often to save CPU for those at work.
_PAUSE_PER_RIVAL_SECONDS = 0.025


class LocalDesk:
    """The Desk that works on the board's files. An external executor has no instance, and is never published."""

    def __init__(
        self, board: Board, executor: ExecutorInfo, publish: Callable[[ExecutorInfo], None] | None = None
    ) -> None:
        self._board = board
        self._executor = executor
        self._publish = publish or board.executors.publish
        self._warm_ups = ExecutorWarmUps()

    def claim(self, key: Key | None = None) -> Assignment | Idle:
        self._update_info(task=None, set_up_at=None)
        board_state = self._board.state()
        seconds = _LOOK_AGAIN_SECONDS if board_state.snapshot.ready_or_early else board_state.settings.heartbeat
        soon = False
        for offer in offers(board_state, self._executor):
            if key not in (None, offer.entry.key):
                continue
            if offer.start > board_state.now:
                seconds, soon = min(seconds, offer.start - board_state.now), soon or offer.soon
                continue
            try:
                with self._board.bugs.isolating(offer.entry.key, board_state.snapshot):
                    if assignment := self._start(offer.entry, board_state, offer.why, wait=10 if key else 0):
                        self._warm_ups.done.add(offer.entry.key.project)
                        return assignment
            except (Busy, ProjectProblem):
                seconds, soon = _LOST_RACE_SECONDS, True
            except Refused as error:
                log.warning("%s", error)
        unchecked = None if soon else self._awaiting_checks(board_state, key)
        if unchecked and board_state.coordinator:
            soon = True
        elif unchecked:
            reason = f"{unchecked} waits for checks, which only a coordinator runs. Start one: papabot coordinate"
            return Idle(seconds, reason=reason)
        elif key:
            raise Refused(f"{key} cannot be claimed: {self._why_not(key)}")
        rivals = sum(other.instance != self._executor.instance and not other.host for other in board_state.idle)
        pause = min(rivals * _PAUSE_PER_RIVAL_SECONDS, PREFERENCE_SECONDS / 2)
        seconds = min(seconds, _WARM_UP_SECONDS) if self._warm_ups.may_be_due_soon(board_state) else seconds
        return Idle(seconds, soon, pause, warm_up=None if soon else self._warm_up(board_state))

    def _warm_up(self, board_state: BoardState) -> WarmUp | None:
        if (name := self._warm_ups.take(board_state, self._executor)) is None:
            return None
        project, rules = self._board.projects.open(name), board_state.settings.project(name)
        return WarmUp(self._executor.name, name, project.repository.path, self._board.projects.head(project), rules)

    def _awaiting_checks(self, board_state: BoardState, key: Key | None) -> Key | None:
        """Return a task that this executor could start if only its work, or the head, had been checked."""
        for entry in board_state.snapshot.ready:
            if key in (None, entry.key) and (entry.summary.once or entry.summary.requirements.stage):
                block = why_not_start(board_state, entry, self._executor)
                is_unchecked = block and block.cause in (BlockCause.UNCHECKED, BlockCause.UNCHECKED_HEAD)
                if is_unchecked and not entry.state.hold and serves(board_state, entry, self._executor):
                    return entry.key
        return None

    def _start(self, seen: Entry, board_state: BoardState, why: str, wait: float) -> Assignment | None:
        """Start an attempt, unless the task has changed since it was seen."""
        board, agent = self._board, board_state.agent_for(self._executor, seen)
        table = board_state.settings.agents.get(agent or "")
        # Where other running tasks can forbid this one, looking at them and starting it must be a single step.
        exclusive = bool((table and table.max_concurrent) or seen.state.conflict_paths)
        with (
            Lock(board.workspace.lock("concurrency"), wait) if exclusive else nullcontext(),
            board.lock_and_recover(seen.key, wait) as task,
        ):
            # A split that a crash interrupted has yet to give the task its predecessors.
            add_proposals(board, task)
            entry = task.entry
            if not entry or (entry.task, entry.state) != (seen.task, seen.state):
                return None
            SecretTitles(board).store_harmless_group(task)
            entry = task.readable_entry()
            early, now = None, replace(board_state, snapshot=task.snapshot)
            if now.unlanded.awaited(entry):
                if self._executor.host:
                    # The base goes to the remote, and a value in it may have become known as a secret meanwhile.
                    board.bases.forget()
                may_start = self._executor.instance and may_start_early(now, entry)
                if not (may_start and (early := board.early_base(entry, now.unlanded.before(entry)))):
                    return None
            if exclusive:
                latest = replace(board_state, snapshot=board.index.scan_task(seen.key, with_running=True))
                if why_not_start(latest, entry, self._executor):
                    return None
            try:
                assignment = next_assignment(board, task.snapshot, entry, self._executor.name, agent, early)
                ensure_predecessors_present(board.projects, task.snapshot, entry, assignment.base)
                if (
                    entry.task.once
                    and assignment.role.develops
                    and not board.projects.has_head_passed(seen.key.project, assignment.head)
                ):
                    return None
            except PredecessorGone as error:
                if entry.state.hold != error.hold:
                    task.write(entry.state.replace(hold=error.hold))
                return None
            except (MissingWork, GitError) as error:
                if isinstance(error, GitError) and not self._is_repository_usable(entry, error):
                    raise
                task.write(lifecycle.lose_work(entry.state, str(error), board.clock()))
                return None
            claim = Claim(
                executor=assignment.executor,
                instance=self._executor.instance,
                agent=agent,
                role=assignment.role.name,
                edits=assignment.role.edits,
                base=assignment.base,
                early_base=early,
                pipeline=assignment.rules.pipeline,
            )
            self._update_info(task=str(entry.key))
            task.write(lifecycle.start(entry.state, claim, board.clock(), clean=bool(assignment.run), why=why))
            return assignment

    def _is_repository_usable(self, entry: Entry, error: GitError) -> bool:
        """Whether git works on the task's branch, so that the error must lie in the task's own commits."""
        project = self._board.projects.open_for(entry)
        with suppress(GitError):
            project.repository.tree(self._board.projects.head(project))
            return not is_lack_of_space(str(error), project.repository.path)
        return False

    def _why_not(self, key: Key) -> str:
        board_state = self._board.state()
        if entry := board_state.snapshot.entries.get(key):
            return refusal(board_state, entry, self._executor)
        return str(board_state.snapshot.unreadable.get(key, "it is gone"))

    def renew(self, attempt_id: AttemptId) -> bool:
        entry = self._board.index.scan_task(attempt_id.key).entries.get(attempt_id.key)
        if entry and entry.in_sync:
            return entry.state.is_running(attempt_id.attempt)
        try:
            with self._board.lock_and_recover(attempt_id.key, wait=0) as task:
                return task.state.is_running(attempt_id.attempt)
        except Busy:
            return True

    def record_spend(self, attempt_id: AttemptId, usage: Usage | None) -> Update:
        board, key, attempt = self._board, attempt_id.key, attempt_id.attempt
        state = board.index.scan_task(key).state(key) or TaskState()
        agents = (step.agent for step in state.history if step.status is Status.RUNNING and step.attempt == attempt)
        spender = account(next(agents, None), self._executor.host)
        if usage and attempt not in state.paid_attempts:
            # The next call tries again.
            with suppress(Busy, OSError):
                board.spending.record(str(attempt_id), spender, usage, board.clock())
                if usage != state.attempt_usage.get(attempt):
                    with board.lock_and_recover(key, wait=0) as task:
                        task.write(spend.record_usage(task.state, attempt, usage))
        messages = state.messages if state.is_running(attempt) else ()
        return Update(messages=messages, budget_left=board.budget().left_for(spender))

    def submit(self, attempt_id: AttemptId, work: str | None, result: Message) -> None:
        board, key, said = self._board, attempt_id.key, result.metadata.result

        def step(state: TaskState, rules: TaskSettings) -> TaskState:
            if len(state.messages) > result.metadata.messages_read and not rules.once:
                reason = "a person's message came as it finished, so it goes on"
                return lifecycle.fail(state, Cause.STOPPED, reason, state.worker or USER, board.clock(), rules)
            if said and said.tasks:
                # They become task files, and the result of an outside claim has passed no filter yet.
                filtered = result.filtered(board.filter(key.project))
                return proposals.submit(board.scan(fresh=True), key, state, work, filtered, board.clock(), rules)
            return lifecycle.submit(state, work, result, board.clock(), rules)

        self._end(attempt_id, result, step)

    def fail(self, attempt_id: AttemptId, error: Message) -> None:
        error = self._blamed(attempt_id, error)

        def step(state: TaskState, rules: TaskSettings) -> TaskState:
            cause, by, now = error.metadata.cause or Cause.FAILED, state.worker or USER, self._board.clock()
            return lifecycle.fail(state, cause, error.content, by, now, rules, error.metadata.conflicts)

        self._end(attempt_id, error, step)

    def _blamed(self, attempt_id: AttemptId, error: Message) -> Message:
        """Turn a provider's error into the task's own failure, if only this task gets it."""
        board, facts = self._board, error.metadata
        state = board.index.scan_task(attempt_id.key).state(attempt_id.key) if facts.cause is Cause.OUTAGE else None
        if state and is_the_tasks_error(state, board.rate_limits.pauses().get(facts.agent or ""), board.clock()):
            return error.turned_into(Failure(error.content, "The error recurs, although other tasks are answered."))
        return error

    def post(self, key: Key, message: Message) -> None:
        self._board.threads.append(key, message)
        # An executor posts its request once the worktree is ready.
        if message.msg_type == "task":
            self._update_info(set_up_at=self._board.clock())

    def _end(self, attempt_id: AttemptId, reply: Message, step: Callable[[TaskState, TaskSettings], TaskState]) -> None:
        """Charge the attempt and apply `step` to its task. Raises Refused if the attempt is already over."""
        board, key, attempt = self._board, attempt_id.key, attempt_id.attempt
        self._announce_end(attempt_id, reply)
        with board.lock_and_recover(key, wait=300) as task, board.bugs.isolating(key, task.snapshot):
            if task.state.last_reply == reply.message_id:
                return
            # The thread's messages are added up too, so a second reply to a paid attempt stays out of it.
            if attempt not in task.state.paid_attempts:
                self.post(key, reply)
            state = spend.charge(task.state, attempt, reply.metadata)
            if not state.is_running(attempt):
                if state != task.state:
                    task.write(state)
                reason = f"it is {state.status}, and its latest attempt is {state.attempt}"
                raise Refused(f"attempt {attempt} of {key} is refused: {reason}")
            if task.entry:
                rules = task.entry.rules(board.settings)
            else:
                # While its file is unreadable, nobody can tell whether the task is safe to start again.
                rules = TaskSettings(once=True, pipeline=state.claim.pipeline if state.claim else (DEV,))
            task.write(step(with_session(state, reply).replace(last_reply=reply.message_id), rules))
            # The result is in. If its proposals cannot be added now, the coordinator tries again and reports why.
            with suppress(PapabotError, OSError):
                add_proposals(board, task)

    def _announce_end(self, attempt_id: AttemptId, reply: Message) -> None:
        """Publish the cost, the cooldown and any pause. Others must see these before they see the task move."""
        facts, now = reply.metadata, self._board.clock()
        if facts.usage:
            spender = account(facts.agent, self._executor.host)
            self._board.spending.record(str(attempt_id), spender, facts.usage, now, has_finished=facts.cause is None)
        if facts.cause in (None, Cause.FAILED, Cause.BUDGET):
            self._update_info(task=None, set_up_at=None, finished_at=now, worked_seconds=facts.duration or 0)
            if facts.agent and (facts.cause is None or (facts.usage and facts.usage.tokens)):
                self._board.rate_limits.note_answer(facts.agent, now, started_at=now - (facts.duration or 0))
        else:
            self._update_info(task=None, set_up_at=None)
            paused = facts.agent if facts.cause and facts.cause.pauses_agent else None
            if paused := self._executor.pause_key if facts.cause is Cause.DISK_FULL else paused:
                reason = one_line(self._board.filter(attempt_id.key.project)(reply.content).partition("\n")[0], 300)
                self._board.rate_limits.back_off(paused, now, facts.retry_after, reason)

    def _update_info(self, **changes: object) -> None:
        executor = self._executor.replace(**changes)
        if executor != self._executor and executor.instance:
            self._publish(executor)
            self._executor = executor
