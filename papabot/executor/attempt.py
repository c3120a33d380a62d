"""One attempt, from a brief to a result, a question or an error."""

import logging
from collections.abc import Callable

from papabot.agents.calling import as_failure, call, report_of
from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.prompt import request_for
from papabot.checkouts.checkout import Bench
from papabot.checkouts.pool import Benches
from papabot.checkouts.work import Resumed, Saved, resume
from papabot.core.message import Cause, Failure, Message
from papabot.core.roles import DEV, REQUIREMENT, Role
from papabot.core.text import listed, printable
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Brief, Desk
from papabot.vcs.repository import Repository

log = logging.getLogger(__name__)


def perform(desk: Desk, benches: Benches, brief: Brief, agent: Agent, wanted: Callable[[], bool]) -> Message:
    """Gives the reply, which holds the commit of the work. Whatever goes wrong, the work is saved."""
    ticket, rules = brief.ticket, brief.rules
    secrets = load_filter(rules.filter, brief.repository, rules.copy_)
    request: Message | None = None
    reply: Message | None = None
    with Log(benches.workspace.log(ticket.key, ticket.attempt)) as output:
        output.say(f"[papabot] attempt {ticket.attempt} of {ticket.key}, by {brief.executor} as {brief.role.name}")
        try:
            with Bench(benches, brief.executor, ticket.key.project, Repository(brief.repository)) as bench:
                variables = bench.variables(ticket, brief.executor, brief.role.name)
                supervisor = bench.supervisor(variables, output, rules.timeout, wanted)
                request = open_attempt(bench, brief, supervisor).filtered(secrets)
                desk.post(ticket.key, request)
                site = Site(bench.path, bench.empty_scratch(), supervisor, rules, Meter(rules, brief.charged), secrets)
                reply = call(agent, request, site)
                reply = concluded(reply, bench.save(), brief.role, may_be_empty=bool(brief.run) or rules.allow_empty)
        except Exception as error:
            # A worktree that cannot be made ready is the machine's fault, and no task's.
            failure = as_failure(error, Cause.FAILED if request else Cause.UNAVAILABLE)
            if request is None:
                desk.post(ticket.key, request := request_for(brief).filtered(secrets))
            reply = (reply.turned_into(failure) if reply else request.failed(failure)).filtered(secrets)
        output.say("[papabot] " + ("done" if reply.msg_type == "result" else reply.content.partition("\n")[0]))
    if found := reply.metadata.filtered:
        log.warning("%s: secrets were filtered out: %s", ticket.key, listed(f"{n} {k}" for k, n in found.items()))
    return reply


def open_attempt(bench: Bench, brief: Brief, supervisor: Supervisor, *, lend: bool = False) -> Message:
    """Ready the bench, and give the request. Raises Failure if the work must go back to dev first."""
    resumed = resume(brief)
    judged = brief.role.name not in (DEV, REQUIREMENT)
    if judged:
        _ensure_fit(resumed)
    bench.begin(brief, resumed.tree, supervisor, lend=lend)
    if judged and not brief.role.edits:
        try:
            supervisor.check(brief.rules.checks)
        except Failure as failure:
            # No review is paid for while the checks fail.
            raise Failure(str(failure), cause=Cause.RED if failure.cause is Cause.FAILED else failure.cause) from None
    return request_for(brief, resumed.conflicts, resumed.diff)


def _ensure_fit(resumed: Resumed) -> None:
    if resumed.protected:
        raise Failure(f"it changes protected paths: {listed(resumed.protected)}", cause=Cause.RED)
    if resumed.conflicts:
        raise Failure(f"merge conflict in {listed(resumed.conflicts)}", cause=Cause.CONFLICT)


def concluded(reply: Message, saved: Saved, role: Role, *, may_be_empty: bool) -> Message:
    """What the reply amounts to, given the work and the role."""
    reply, report = reply.but(metadata=reply.metadata.but(commit=saved.commit)), report_of(reply)
    if reply.msg_type != "result":
        return reply
    if report.question:
        return reply.but(msg_type="query", content=printable(report.question))
    if saved.left_out:
        flaw = f"{listed(saved.left_out)} is a submodule or a nested repository, so changes in it cannot be committed"
    elif role.name == DEV and not saved.commit and not may_be_empty:
        flaw = "the agent changed nothing"
    elif role.name == REQUIREMENT and not reply.content:
        flaw = "the agent gave no answer"
    elif role.name != REQUIREMENT and not role.edits and not report.verdict:
        flaw = f'the {role.name} gave no verdict: it must end with a JSON object whose "verdict" is approve or revise'
    else:
        return reply
    return reply.turned_into(Failure(flaw, reply.content))
