"""One attempt, from a brief to a result, a question or an error."""

import logging
from collections.abc import Callable

from papabot.agents.calling import as_failure, call, report_of
from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.prompt import request_for
from papabot.checkouts.checkout import Checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import Resumed, SavedWork, resume
from papabot.core.message import Cause, Failure, Message
from papabot.core.roles import DEV, REQUIREMENT, Role
from papabot.core.text import listed, printable
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Assignment, Desk
from papabot.vcs.repository import Repository

log = logging.getLogger(__name__)


def perform(
    desk: Desk, pool: CheckoutPool, assignment: Assignment, agent: Agent, wanted: Callable[[], bool]
) -> Message:
    """Gives the reply, which holds the commit of the work. Whatever goes wrong, the work is saved."""
    attempt_id, rules = assignment.attempt_id, assignment.rules
    secrets = load_filter(rules.filter, assignment.repository, rules.copy_)
    request: Message | None = None
    reply: Message | None = None
    with Log(pool.workspace.log(attempt_id.key, attempt_id.attempt)) as output:
        worker = f"{assignment.executor} as {assignment.role.name}"
        output.say(f"[papabot] attempt {attempt_id.attempt} of {attempt_id.key}, by {worker}")
        try:
            with Checkout(
                pool, assignment.executor, attempt_id.key.project, Repository(assignment.repository)
            ) as checkout:
                variables = checkout.variables(attempt_id, assignment.executor, assignment.role.name)
                supervisor = checkout.supervisor(variables, output, rules.timeout, wanted)
                request = open_attempt(checkout, assignment, supervisor).filtered(secrets)
                desk.post(attempt_id.key, request)
                site = Site(
                    checkout.path,
                    checkout.empty_scratch(),
                    supervisor,
                    rules,
                    Meter(rules, assignment.budget_usage),
                    secrets,
                )
                reply = call(agent, request, site)
                reply = concluded(
                    reply, checkout.save(), assignment.role, may_be_empty=bool(assignment.run) or rules.allow_empty
                )
        except Exception as error:
            # A worktree that cannot be made ready is the machine's fault, and no task's.
            failure = as_failure(error, Cause.FAILED if request else Cause.UNAVAILABLE)
            if request is None:
                desk.post(attempt_id.key, request := request_for(assignment).filtered(secrets))
            reply = (reply.turned_into(failure) if reply else request.failed(failure)).filtered(secrets)
        output.say("[papabot] " + ("done" if reply.msg_type == "result" else reply.content.partition("\n")[0]))
    if found := reply.metadata.filtered:
        log.warning("%s: secrets were filtered out: %s", attempt_id.key, listed(f"{n} {k}" for k, n in found.items()))
    return reply


def open_attempt(
    checkout: Checkout, assignment: Assignment, supervisor: Supervisor, *, external: bool = False
) -> Message:
    """Ready the bench, and give the request. Raises Failure if the work must go back to dev first."""
    resumed = resume(assignment)
    judged = assignment.role.name not in (DEV, REQUIREMENT)
    if judged:
        _ensure_fit(resumed)
    checkout.begin(assignment, resumed.tree, supervisor, external=external)
    if judged and not assignment.role.edits:
        try:
            supervisor.check(assignment.rules.checks)
        except Failure as failure:
            # No review is paid for while the checks fail.
            raise Failure(str(failure), cause=Cause.RED if failure.cause is Cause.FAILED else failure.cause) from None
    return request_for(assignment, resumed.conflicts, resumed.diff)


def _ensure_fit(resumed: Resumed) -> None:
    if resumed.protected:
        raise Failure(f"it changes protected paths: {listed(resumed.protected)}", cause=Cause.RED)
    if resumed.conflicts:
        raise Failure(f"merge conflict in {listed(resumed.conflicts)}", cause=Cause.CONFLICT)


def concluded(reply: Message, saved: SavedWork, role: Role, *, may_be_empty: bool) -> Message:
    """What the reply amounts to, given the work and the role."""
    reply, report = reply.replace(metadata=reply.metadata.replace(commit=saved.commit)), report_of(reply)
    if reply.msg_type != "result":
        return reply
    if report.question:
        return reply.replace(msg_type="query", content=printable(report.question))
    if saved.left_out:
        flaw = f"{listed(saved.left_out)} is a submodule or a nested repository, so changes in it cannot be committed"
    elif role.name == DEV and saved.is_empty and not may_be_empty:
        flaw = "the agent changed nothing"
    elif role.name == REQUIREMENT and not reply.content:
        flaw = "the agent gave no answer"
    elif role.name != REQUIREMENT and not role.edits and not report.verdict:
        flaw = f'the {role.name} gave no verdict: it must end with a JSON object whose "verdict" is approve or revise'
    else:
        return reply
    return reply.turned_into(Failure(flaw, reply.content))
