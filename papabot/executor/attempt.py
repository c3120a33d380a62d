"""Makes one attempt: it prepares a worktree, calls the agent, saves the work and returns the reply."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from papabot.agents.calling import as_failure, result_of
from papabot.agents.guides import guides_in
from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.prompt import request_for
from papabot.checkouts.checkout import Checkout, open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import Resumed, SavedWork, hidden_files_note, resume
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure, Message
from papabot.core.roles import Role
from papabot.core.text import listed, printable
from papabot.executor.relay import call_monitored
from papabot.process.bug_log import bug_message, is_bug
from papabot.process.disk import is_full, is_lack_of_space, ran_out_of_disk
from papabot.process.log import Log
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Assignment, Desk
from papabot.secrets.redaction import Filter
from papabot.secrets.sources import load_filter
from papabot.vcs.conflicts import only_resolves
from papabot.vcs.git import GitError
from papabot.vcs.repository import Repository
from papabot.vcs.work_rules import merge_work

log = logging.getLogger(__name__)
_SAVE_AGAIN_SECONDS = 1.0
# A full disk can show as any of these.
_MAY_BE_THE_DISK = (Cause.FAILED, Cause.SETUP, Cause.OUTAGE, Cause.UNAVAILABLE)


@dataclass(frozen=True)
class OpenAttempt:
    """An attempt whose worktree is ready."""

    checkout: Checkout
    supervisor: Supervisor
    # The request has been through the secret filter.
    request: Message
    resumed: Resumed


def perform(
    desk: Desk,
    pool: CheckoutPool,
    assignment: Assignment,
    agent: Agent,
    wanted: Callable[[], bool],
    on_answer: Callable[[], None],
) -> Message:
    """Make the attempt, and return a reply that names the commit of the work. The work is saved whatever goes wrong."""
    attempt_id, rules, role = assignment.attempt_id, assignment.rules, assignment.role
    secrets = load_filter(rules.filter, assignment.repository, rules.copy_, rules.folder)
    request: Message | None = None
    reply: Message | None = None
    _say(pool, assignment, f"attempt {attempt_id.attempt} of {attempt_id.key}, by {assignment.executor} as {role.name}")
    try:
        with open_attempt(pool, assignment, secrets, wanted) as attempt:
            checkout, request = attempt.checkout, attempt.request
            desk.post(attempt_id.key, request)
            meter = Meter(rules, assignment.budget_usage)
            site = Site(checkout.path, checkout.empty_scratch(), attempt.supervisor, rules, meter, secrets)
            reply = call_monitored(desk, assignment, agent, request, site, on_answer)
            reply = on_full_disk(reply, pool, assignment)
            if (cause := reply.metadata.cause) and cause.pauses_agent and meter.usage is None:
                checkout.keep_unused_setup(rules)
            saved = _save(attempt, assignment)
            # A predecessor that has changed may have left this task nothing to do.
            may_be_empty = bool(assignment.run or rules.allow_empty or assignment.predecessor_changes)
            may_be_empty |= rules.may_answer and bool(reply.content.strip() or result_of(reply).replies)
            reply = conclude(reply, saved, role, may_be_empty=may_be_empty)
            if _only_resolved(assignment, attempt.resumed, reply):
                reply = reply.replace(metadata=reply.metadata.replace(only_resolved=True))
    except Exception as error:
        # A worktree that cannot be prepared is the machine's fault, and not the task's.
        failure = attempt_failure(error, Cause.FAILED if request else Cause.UNAVAILABLE)
        if request is None:
            desk.post(attempt_id.key, request := request_for(assignment, secrets))
        reply = (reply.turned_into(failure) if reply else request.failed(failure)).filtered(secrets)
        reply = on_full_disk(reply, pool, assignment)
    _say(pool, assignment, "done" if reply.msg_type == "result" else reply.content.partition("\n")[0])
    if found := reply.metadata.filtered:
        log.warning("%s: secrets were filtered out: %s", attempt_id.key, listed(f"{n} {k}" for k, n in found.items()))
    return reply


def on_full_disk(reply: Message, pool: CheckoutPool, assignment: Assignment) -> Message:
    """Turn the reply into an outage if the attempt has run out of disk. Call it before any space is freed."""
    workspace, repository = pool.workspace, assignment.repository
    folders = [workspace.scratch, workspace.worktrees(repository), workspace.state_home, repository]
    # With this cause, the text is papabot's own and not a command's output.
    lacked_space = is_lack_of_space if reply.metadata.cause is Cause.UNAVAILABLE else ran_out_of_disk
    if reply.msg_type == "result" and not assignment.rules.once and is_full(workspace.worktrees(repository)):
        failure = Failure("the disk is full, so some of its files may be cut short", cause=Cause.DISK_FULL)
    elif reply.metadata.cause in _MAY_BE_THE_DISK and lacked_space(reply.content, *folders):
        failure = Failure(f"the disk is full: {reply.content}", cause=Cause.DISK_FULL)
    else:
        return reply
    return reply.turned_into(failure)


def _save(attempt: OpenAttempt, assignment: Assignment) -> SavedWork:
    """Save the work. On a full disk, wait for space until the time limit, so that the next attempt has the work."""
    supervisor, has_warned = attempt.supervisor, False
    while True:
        try:
            return attempt.checkout.save()
        except (PapabotError, OSError) as error:
            is_outage = is_lack_of_space(str(error), attempt.checkout.path, assignment.repository)
            if not (is_outage and supervisor.seconds_left > _SAVE_AGAIN_SECONDS and supervisor.wanted()):
                raise
        if not has_warned:
            log.warning(
                "%s: the disk is full, so its work waits in %s", assignment.attempt_id.key, attempt.checkout.path
            )
        has_warned = True
        time.sleep(_SAVE_AGAIN_SECONDS)


@contextmanager
def open_attempt(
    pool: CheckoutPool, assignment: Assignment, secrets: Filter, wanted: Callable[[], bool], *, external: bool = False
) -> Iterator[OpenAttempt]:
    """Prepare the worktree and the request. Raises Failure if the work is not fit for this stage, or `setup` fails."""
    role = assignment.role
    with _using_earlier_work(assignment, lambda: Repository(assignment.repository).tree(assignment.base)):
        if role.builds_on_dev:
            _ensure_fit_to_land(assignment, secrets)
        resumed = resume(assignment)
    with open_checkout(
        pool,
        assignment.executor,
        Repository(assignment.repository),
        assignment.attempt_id,
        assignment.rules,
        executor=assignment.executor,
        role=role.name,
        wanted=wanted,
    ) as (checkout, supervisor):
        bare = assignment.rules.replace(setup=None)
        with _using_earlier_work(assignment, lambda: checkout.prepare(assignment.base, bare, supervisor)):
            try:
                setup_failure = checkout.begin(assignment, resumed.tree, supervisor, external=external)
            except Failure as failure:
                # `setup` has failed on the bare head too, so the task is not to blame.
                if failure.cause is Cause.FAILED:
                    failure.cause = Cause.SETUP
                raise
        request = request_for(assignment, secrets, resumed, guides_in(checkout.path), setup_failure)
        yield OpenAttempt(checkout, supervisor, request, resumed)


def _ensure_fit_to_land(assignment: Assignment, secrets: Filter) -> None:
    """Raise Failure if the work conflicts or breaks a rule, so that no later stage is paid for it."""
    try:
        if assignment.earlier_work:
            merge_work(
                Repository(assignment.repository), assignment.earlier_work, assignment.base, assignment.rules, secrets
            )
    except Failure as failure:
        if failure.cause is Cause.FAILED:
            failure.cause = Cause.BROKEN_RULE
        raise


@contextmanager
def _using_earlier_work(assignment: Assignment, on_bare_head: Callable[[], object]) -> Iterator[None]:
    """Make an error in the block the task's own failure, unless `on_bare_head` fails too."""
    try:
        yield
    except (GitError, OSError) as error:
        if assignment.earlier_work is None:
            raise
        on_bare_head()
        fix = f"To go on without it: papabot retry {assignment.attempt_id.key} --discard"
        cause = as_failure(error).cause
        raise Failure(f"its earlier work cannot be used: {error}", fix, cause) from None


def attempt_failure(error: Exception, cause: Cause) -> Failure:
    """Turn an error outside the agent's own call into the failure that ends the attempt."""
    return Failure(bug_message(error), cause=Cause.BUG) if is_bug(error) else as_failure(error, cause)


def conclude(reply: Message, saved: SavedWork, role: Role, *, may_be_empty: bool) -> Message:
    """Add the commit to a reply, and turn it into a question or an error if it is not the result that the role owes."""
    reply, result = reply.replace(metadata=reply.metadata.replace(commit=saved.commit)), result_of(reply)
    if reply.msg_type != "result":
        return reply
    if result.question:
        # What the agent said before its question is kept as the summary.
        facts = reply.metadata.replace(result=result.replace(summary=reply.content))
        return reply.replace(msg_type="query", content=printable(result.question), metadata=facts)
    if saved.left_out:
        flaw = f"{listed(saved.left_out)} is a submodule or a linked worktree, so changes in it cannot be committed"
    elif role.develops and saved.is_empty and result.tasks and not (result.replies and may_be_empty):
        # Where replies to comments are enough, an agent that gives them has done its task and only proposes more.
        return reply.replace(metadata=reply.metadata.replace(is_split=True))
    elif role.develops and saved.is_empty and not may_be_empty:
        flaw = "the agent changed nothing" + (f"; {hidden_files_note(saved.hidden)}" if saved.hidden else "")
    elif role.answers and not reply.content:
        flaw = "the agent gave no answer"
    elif (role.reviews or reply.metadata.guard) and not result.verdict:
        flaw = f'the {role.name} gave no verdict: it must end with a JSON object whose "verdict" is approve or revise'
    else:
        return reply
    return reply.turned_into(Failure(flaw, reply.content))


def _only_resolved(assignment: Assignment, resumed: Resumed, reply: Message) -> bool:
    """Whether the attempt resolved its conflicts, or gave a new commit message, and changed nothing else."""
    commit = reply.metadata.commit
    if not (resumed.tree and commit and reply.msg_type == "result"):
        return False
    repository = Repository(assignment.repository)
    if resumed.conflicts:
        return only_resolves(repository, resumed.tree, commit)
    return assignment.message_refused and repository.tree(commit) == resumed.tree


def _say(pool: CheckoutPool, assignment: Assignment, text: str) -> None:
    """Add a line to the attempt's log. If that cannot be written, the reply must still be handed in."""
    attempt_id = assignment.attempt_id
    with suppress(OSError), Log(pool.workspace.log(attempt_id.key, attempt_id.attempt)) as output:
        output.say(f"[papabot] {text}")
