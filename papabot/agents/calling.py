"""Calls an agent, and always returns its reply as a message, with secrets filtered and usage recorded."""

import errno
import logging
import os
import re
import time
from contextlib import suppress
from dataclasses import replace

from papabot.agents.interface import Agent, Site
from papabot.core.agent_result import AgentResult, parse_result
from papabot.core.errors import Invalid, PapabotError
from papabot.core.message import Cause, Failure, Message
from papabot.core.settings import TaskSettings
from papabot.core.strict_json import split_final_object
from papabot.core.text import abridged
from papabot.core.usage import Usage
from papabot.secrets.redaction import ADDRESS_PLACEHOLDER
from papabot.vcs.worktree import grep

log = logging.getLogger(__name__)
REPLY_CHARACTERS = 20_000
_ALREADY_STARTED = "## Work so far\n\nYou have already started on this. Whatever you changed is in the files.\n\n"
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENOMEM)


def call(agent: Agent, request: Message, site: Site) -> Message:
    """Call the agent with a request that has already been filtered."""
    started = time.monotonic()
    try:
        reply = _with_result(_reply_with_messages(agent, request, site))
    except Exception as error:
        reply = request.failed(as_failure(error))
    if "address" in site.filter.found:
        _put_addresses_back(site)
    reply = reply.filtered(site.filter)
    # An agent that ran and reported nothing has an unknown cost, which is not the same as none.
    ran = request.metadata.agent and reply.metadata.cause not in (Cause.RATE_LIMIT, Cause.OUTAGE, Cause.UNAVAILABLE)
    facts = reply.metadata.replace(
        model=site.meter.model,
        sandbox="none" if request.task.input and not request.metadata.agent else site.supervisor.sandbox.name,
        sandbox_notes=tuple(dict.fromkeys(map(site.filter, site.supervisor.sandbox.notes))),
        duration=round(time.monotonic() - started, 3),
        usage=site.meter.usage or reply.metadata.usage or (Usage() if ran else None),
        filtered=site.filter.found if request.metadata.agent else {},
    )
    content = abridged(reply.content, REPLY_CHARACTERS) if reply.type == "text" else reply.content
    if reply.msg_type == "error":
        # A CLI that cannot reach its provider may blame the key.
        content = "\n[papabot] ".join([content, *facts.sandbox_notes])
    return reply.replace(content=content, metadata=facts)


def _reply_with_messages(agent: Agent, request: Message, site: Site) -> Message:
    """Get the agent's reply, asking again whenever it has missed a person's message."""
    wanted, inbox, prompt = site.supervisor.wanted, site.inbox, request.content
    # A second start might do a `once` task twice.
    may_restart = not (isinstance(site.rules, TaskSettings) and site.rules.once)

    def has_missed_message() -> bool:
        return wanted() and inbox.has_unread and may_restart

    if may_restart and not getattr(agent, "takes_messages", False):
        site = replace(site, supervisor=replace(site.supervisor, wanted=lambda: wanted() and not inbox.has_unread))
    started = ""
    while True:
        # This also fetches the messages that came while the worktree was prepared.
        site.meter.record()
        if message := inbox.take():
            site.session.follow_up = f"{site.session.follow_up}\n\n{message}".strip()
            request = request.replace(content=f"{prompt}\n{started}{inbox.taken}\n")
        try:
            reply = agent.reply(request, site)
            if not has_missed_message():
                return reply
        except Failure as failure:
            if failure.cause is not Cause.STOPPED or not has_missed_message():
                raise
        site.meter.check()
        site.supervisor.log.say("[papabot] the agent is asked again, with a person's message")
        started = _ALREADY_STARTED


def _put_addresses_back(site: Site) -> None:
    with suppress(PapabotError, OSError):
        for file in {site.worktree / name for name, _, _ in grep(site.worktree, ADDRESS_PLACEHOLDER, site.worktree)}:
            text = file.read_bytes().decode(errors="surrogateescape")
            file.write_bytes(site.filter.with_addresses(text).encode(errors="surrogateescape"))


def as_failure(error: Exception, cause: Cause = Cause.FAILED) -> Failure:
    if isinstance(error, Failure):
        return error
    if not isinstance(error, PapabotError | OSError):
        log.error("unexpected error", exc_info=error)
    # Trouble with the machine would otherwise use up every task's attempts within seconds.
    if (isinstance(error, OSError) and error.errno in _MACHINE_ERRORS) or os.strerror(errno.ENOSPC) in str(error):
        cause = Cause.UNAVAILABLE
    return Failure(str(error) or repr(error), cause=cause)


def _with_result(reply: Message) -> Message:
    """Parse the result from the JSON object at the end of the reply. One elsewhere may be a quotation."""
    # Only a role is asked for a result. A `run` command and a remark in a conversation are taken as they are.
    asked = reply.metadata.role and reply.metadata.agent
    if not asked or reply.msg_type != "result" or reply.metadata.result or reply.type != "text":
        return reply
    prose, document = split_final_object(reply.content)
    if not document or not _is_result(document):
        if re.search(r'(?i)"verdict"\s*:\s*"revise"', reply.content):
            raise Failure("the reply asks for a revision, but does not end with that JSON object", reply.content)
        return reply
    try:
        result = parse_result(document | {"usage": None})
    except Invalid as error:
        if not document.keys() & {"question", "verdict"}:
            return reply
        raise Failure(f"the JSON at the end of the reply cannot be read: {error.cause}", reply.content) from None
    if result.verdict == "approve" and prose.rpartition("\n")[2].strip():
        return reply  # In the middle of a sentence, the object may be a quotation too.
    content = "\n\n".join(filter(None, [result.summary, prose.strip()]))
    return reply.replace(content=content, metadata=reply.metadata.replace(result=result))


def _is_result(document: dict[str, object]) -> bool:
    # Many other objects have a "message", so that key alone counts only if no foreign key stands beside it.
    return (
        bool(document.keys() & {"summary", "question", "verdict", "tasks"})
        or document.keys() <= AgentResult.model_fields.keys()
    )


def result_of(reply: Message) -> AgentResult:
    return reply.metadata.result or AgentResult()
