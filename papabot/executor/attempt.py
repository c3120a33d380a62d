"""One attempt, from a brief to a result or an error."""

import errno
import logging
import time
from collections.abc import Callable

from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.prompt import request_for
from papabot.core.desk import Brief, Desk
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure, Message
from papabot.core.text import listed
from papabot.core.usage import Usage
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.vcs.repository import Repository
from papabot.workbench.bench import Bench
from papabot.workbench.benches import Benches
from papabot.workbench.draft import Saved

log = logging.getLogger(__name__)
REPLY_CHARACTERS = 20_000
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENOMEM)


def perform(
    desk: Desk, benches: Benches, brief: Brief, name: str, agent: Agent, wanted: Callable[[], bool]
) -> Message:
    """Gives the reply, which holds the commit of the work. Whatever goes wrong, the work is saved."""
    ticket, rules, started = brief.ticket, brief.rules, time.monotonic()
    request: Message | None = None
    saved = Saved(None, [])
    meter, secrets = Meter(rules, brief.charged), load_filter(rules.filter, brief.repository, rules.copy_)
    with Log(benches.workspace.log(ticket.key, ticket.attempt)) as output:
        output.say(f"[papabot] attempt {ticket.attempt} of {ticket.key}, by {brief.executor}")
        try:
            with Bench(benches, brief.executor, ticket.key.project, Repository(brief.repository)) as bench:
                variables = bench.variables(ticket, brief.executor, "dev")
                supervisor = bench.supervisor(variables, output, rules.timeout, wanted)
                request = request_for(brief, name, bench.begin(brief, supervisor)).filtered(secrets)
                desk.post(ticket.key, request)
                try:
                    reply = agent.reply(
                        request, Site(bench.path, bench.empty_scratch(), supervisor, rules, meter, secrets)
                    )
                finally:
                    saved = bench.save()
            if reply.msg_type == "result" and (flaw := flaw_of(saved, may_be_empty=bool(brief.run))):
                raise Failure(flaw, reply.content)
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("%s: unexpected error", ticket.key)
            # Trouble with the machine would otherwise use up every task's attempts within seconds.
            ours = request is None or (isinstance(error, OSError) and error.errno in _MACHINE_ERRORS)
            cause = Cause.UNAVAILABLE if ours else Cause.FAILED
            failure = error if isinstance(error, Failure) else Failure(str(error) or repr(error), cause=cause)
            if request is None:
                desk.post(ticket.key, request := request_for(brief, name, []).filtered(secrets))
            reply = request.answer(str(failure), cause=failure.cause, retry_after=failure.retry_after)
        reply = reply.filtered(secrets)
        output.say(
            "[papabot] " + ("done" if reply.msg_type == "result" else reply.content.partition("\n")[0])
        )
    # An agent that ran and reported nothing has an unknown cost, which is not the same as none.
    unknown = None if brief.run or reply.metadata.cause in (Cause.RATE_LIMIT, Cause.UNAVAILABLE) else Usage()
    if secrets.found and not brief.run:
        log.warning(
            "%s: secrets were filtered out: %s",
            ticket.key,
            listed(f"{n} {k}" for k, n in secrets.found.items()),
        )
    facts = reply.metadata.but(
        agent=name,
        model=meter.model,
        duration=round(time.monotonic() - started, 3),
        usage=meter.usage or reply.metadata.usage or unknown,
        commit=saved.commit,
        filtered=secrets.found,
    )
    return reply.but(content=reply.content[:REPLY_CHARACTERS], metadata=facts)


def flaw_of(saved: Saved, *, may_be_empty: bool) -> str | None:
    if saved.left_out:
        return f"{listed(saved.left_out)} is a git repository, which cannot be committed; remove its .git"
    return None if saved.commit or may_be_empty else "the agent changed nothing"
