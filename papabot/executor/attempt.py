"""One attempt, from a brief to a result or an error."""

import logging
import shutil
import time
from collections.abc import Callable

from papabot.agents.interface import Agent, Site
from papabot.agents.prompt import request_for
from papabot.core.desk import Brief, Desk
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure, Message
from papabot.core.text import listed
from papabot.process.log import Log
from papabot.vcs.repository import Repository
from papabot.workbench.bench import Bench
from papabot.workbench.benches import Benches
from papabot.workbench.draft import Saved

log = logging.getLogger(__name__)
SUMMARY_CHARACTERS = 4000


def perform(
    desk: Desk, benches: Benches, brief: Brief, name: str, agent: Agent, wanted: Callable[[], bool]
) -> Message:
    """Gives the reply, which holds the commit of the work. Whatever goes wrong, the work is saved."""
    ticket, started = brief.ticket, time.monotonic()
    request: Message | None = None
    saved = Saved(None, [])
    with Log(benches.workspace.log(ticket.key, ticket.attempt)) as output:
        output.say(f"[papabot] attempt {ticket.attempt} of {ticket.key}, by {brief.executor}")
        try:
            with Bench(benches, brief.executor, ticket.key.project, Repository(brief.repository)) as bench:
                variables = bench.variables(ticket, brief.executor, "dev")
                supervisor = bench.supervisor(variables, output, brief.rules.timeout, wanted)
                request = request_for(brief, name, bench.begin(brief, supervisor))
                desk.post(ticket.key, request)
                shutil.rmtree(bench.scratch, ignore_errors=True)
                bench.scratch.mkdir(parents=True, exist_ok=True)
                try:
                    reply = agent.reply(request, Site(bench.path, bench.scratch, supervisor))
                finally:
                    saved = bench.save()
            if reply.msg_type == "result" and (flaw := flaw_of(saved, may_be_empty=bool(brief.run))):
                reply = request.answer(flaw, cause=Cause.FAILED, usage=reply.metadata.usage)
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("%s: unexpected error", ticket.key)
            if request is None:
                desk.post(ticket.key, request := request_for(brief, name, []))
            cause = error.cause if isinstance(error, Failure) else Cause.FAILED
            reply = request.answer(str(error) or repr(error), cause=cause)
        output.say("[papabot] " + (reply.content.partition("\n")[0] or "done"))
    facts = {"agent": name, "duration": round(time.monotonic() - started, 3), "commit": saved.commit}
    content = reply.content[:SUMMARY_CHARACTERS] if reply.msg_type == "result" else reply.content
    return reply.but(content=content, metadata=reply.metadata.but(**facts))


def flaw_of(saved: Saved, *, may_be_empty: bool) -> str | None:
    if saved.left_out:
        return f"{listed(saved.left_out)} is a git repository, which cannot be committed; remove its .git"
    return None if saved.commit or may_be_empty else "the agent changed nothing"
