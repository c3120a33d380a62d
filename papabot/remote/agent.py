"""Calls an agent on another machine through the ordinary agent interface, and offers a local agent to such callers."""

import base64
import logging
from collections.abc import Callable

from papabot.agents.calling import as_failure, call
from papabot.agents.interface import Agent, Site, Spec
from papabot.agents.registry import load_agent
from papabot.agents.sites import empty_site
from papabot.checkouts.work import left_out
from papabot.core.errors import BadInput, PapabotError, needing_extra
from papabot.core.message import Cause, Failure, Message
from papabot.core.settings import Settings
from papabot.core.text import one_line
from papabot.core.usage import total
from papabot.process.awake import keeping_awake
from papabot.process.garbage import collect_often
from papabot.process.wakeup import Wakeup, stopping_on_signals
from papabot.vcs import bundles
from papabot.workspace.finding import bus_url, read_settings
from papabot.workspace.paths import Workspace

with needing_extra("redis"):
    from papabot.remote.agent_rpc import AgentRpc, Call, CallResult, encoded
    from papabot.remote.connection import RedisConnection

log = logging.getLogger(__name__)


class RemoteAgent:
    """Calls an agent over the bus. The worktree's files go with the call, and the changes return as a patch."""

    def __init__(self, spec: Spec) -> None:
        if not (url := spec.table.bus or bus_url(spec.settings)):
            raise BadInput(f'agent {spec.name} has no bus. Set PAPABOT_BUS, or "bus" under [agents.{spec.name}]')
        self._rpc = AgentRpc(RedisConnection(url), spec.table.model or spec.name)

    def reply(self, request: Message, site: Site) -> Message:
        meter, rules = site.meter, site.rules
        meter.check()
        bundle = encoded(bundles.pack_files(site.worktree, left_out(rules.keep, rules.copy_)))
        remote_call = Call(
            request=request,
            seconds=site.supervisor.seconds_left,
            tokens=meter.tokens_left,
            cost=meter.cost_left,
            bundle=bundle,
        )
        result = self._rpc.call(remote_call, lambda: site.supervisor.ensure_wanted("the remote agent"))
        reply, metadata = result.reply, result.reply.metadata
        meter.usage, meter.model = total([meter.usage, metadata.usage]), metadata.model
        bundles.apply(site.worktree, base64.b64decode(result.patch))
        if metadata.cause is Cause.BUDGET:
            # The limit that it was given may have been the run's, which is not held against the task.
            meter.check()
        if reply.msg_type == "error":
            raise Failure(reply.content, cause=metadata.cause or Cause.FAILED, retry_after=metadata.retry_after)
        return request.answer(reply.content, result=metadata.result).replace(type=reply.type)


def offer(workspace: Workspace, url: str, name: str) -> None:
    """Answer calls to a local agent until a signal stops the process."""
    settings, wakeup = read_settings(workspace), Wakeup()
    agent = load_agent(name, settings, workspace.root)
    if isinstance(agent, RemoteAgent):
        raise BadInput(f"agent {name} is itself on the bus, so it would call itself. Offer it where it runs")
    collect_often()
    with stopping_on_signals(wakeup), keeping_awake():
        rpc = AgentRpc(RedisConnection(url), name)
        rpc.serve(
            lambda remote_call, wanted: _answer(agent, remote_call, wanted, settings, workspace),
            wakeup,
            lambda: log.info("%s is ready", name),
        )


def _answer(
    agent: Agent, remote_call: Call, wanted: Callable[[], bool], settings: Settings, workspace: Workspace
) -> CallResult:
    """Run the agent on the caller's files in a temporary repository, and return its reply and changes."""
    request = remote_call.request
    log.info("a call about %s", one_line(f"{request.context.ref} {request.task.name}", 100))
    # A caller may lower this machine's limits, but not raise them.
    rules = settings.project("").replace(
        timeout=min(remote_call.seconds, settings.timeout),
        token_limit=min(remote_call.tokens, settings.token_limit),
        cost_limit=min(remote_call.cost, settings.cost_limit),
    )
    try:
        with empty_site(settings, rules, workspace, request.metadata.role or request.to_agent, wanted) as site:
            base = bundles.unpack_files(site.worktree, base64.b64decode(remote_call.bundle))
            reply = call(agent, request.filtered(site.filter), site)
            return CallResult(reply=reply, patch=encoded(bundles.changes(site.worktree, base, left_out(rules.keep))))
    except (PapabotError, OSError, ValueError) as error:
        return CallResult(reply=request.failed(as_failure(error)))
