"""Runs an executor on a machine that shares no files with the board."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from papabot.agents.registry import load_agents
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import Refused, needing_extra
from papabot.core.message import Failure
from papabot.executor.loop import Executor
from papabot.executor.patience import Patience
from papabot.process.awake import keeping_awake
from papabot.process.garbage import collect_often
from papabot.process.sandbox import announce_sandbox
from papabot.process.wakeup import Wakeup, stopping_on_signals
from papabot.scheduling.board_state import executor_info
from papabot.scheduling.desk import failure_message
from papabot.vcs.repository import Repository
from papabot.workspace.executors import ExecutorRegistry
from papabot.workspace.finding import read_settings
from papabot.workspace.paths import Workspace

if TYPE_CHECKING:
    from papabot.remote.desk_client import RemoteDesk


def execute_remotely(
    workspace: Workspace,
    url: str,
    name: str,
    agent: str | None,
    roles: Sequence[str],
    serve: Callable[[Executor], object],
    connect_seconds: float,
) -> None:
    """Find the coordinator within `connect_seconds`, then run `serve` with this machine's agents and keys."""
    with needing_extra("redis"):
        from papabot.remote.connection import RedisConnection
        from papabot.remote.desk_client import RemoteDesk
        from papabot.remote.lease import Lease, find_board

    settings, wakeup, executors = read_settings(workspace), Wakeup(), ExecutorRegistry(workspace)
    announce_sandbox(settings.sandbox)
    info = executor_info(settings, name, agent, roles).replace(host=socket.gethostname())
    agents, connection, last = load_agents(info, settings, workspace), RedisConnection(url), executors.last_info(name)
    # This lets the secret filter learn the bus's password. Child processes never get this variable.
    os.environ["PAPABOT_BUS"] = url
    collect_often()
    with stopping_on_signals(wakeup), keeping_awake(), executors.become_executor(info) as info:
        board_id = find_board(connection, wakeup, connect_seconds).board_id
        pool = CheckoutPool(workspace, lambda: settings)
        # We hold this name's lock, so its last instance has ended. Deliver its work now, before its lease runs out.
        if last and last.host:
            with Lease(connection, board_id, last, wakeup) as lease:
                _deliver_unsaved_work(RemoteDesk(lease, workspace), pool, name)
        with Lease(connection, board_id, info, wakeup) as lease:
            serve(Executor(RemoteDesk(lease, workspace), pool, wakeup, agents, Patience(info.fallbacks)))


def _deliver_unsaved_work(desk: "RemoteDesk", pool: CheckoutPool, name: str) -> None:
    """Hand in, as failed attempts, the work that this executor left behind when it died."""
    left_behind = [slot.unsaved for slot in pool.slot_states() if slot.unsaved and slot.owner == name]
    for unsaved in left_behind:
        pool.recover_work(unsaved.attempt_id.__eq__, force=True)
        desk.adopt(unsaved.attempt_id, unsaved.repository, unsaved.refs)
        error = failure_message(unsaved.attempt_id, name, Failure(f"executor {name} died"))
        work = Repository(unsaved.repository).latest_work(unsaved.refs, unsaved.attempt_id.attempt - 1)
        with suppress(Refused):
            try:
                desk.fail(unsaved.attempt_id, error.replace(metadata=error.metadata.replace(commit=work)))
            except Failure as failure:
                desk.fail(unsaved.attempt_id, error.turned_into(failure))
