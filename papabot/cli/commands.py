"""Every command, in the order of the help page."""

from papabot.cli import connect, decide, look, outside, plan, run, start, trace, transfer
from papabot.cli.base import app, register

register("Start", start.init, start.demo, start.doctor)
register("Plan", plan.add, plan.plan, transfer.import_, plan.validate)
register("Run", run.run, run.coordinate, run.execute, run.pause, run.resume)
register(
    "Look",
    look.status,
    look.list_,
    look.show,
    look.logs,
    look.diff,
    transfer.graph,
    trace.trace,
    trace.replay,
    look.stats,
)
register(
    "Decide", decide.inbox, decide.reply, decide.approve, decide.reject, decide.retry, decide.cancel, transfer.archive
)
register(
    "Work from outside",
    outside.claim,
    outside.done,
    outside.fail,
    outside.ask,
    connect.mcp,
    connect.serve,
    connect.agent_serve,
)

__all__ = ["app"]
