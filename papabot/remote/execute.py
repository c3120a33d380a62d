"""An executor on a machine that shares no files with the board."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from papabot.agents.registry import load_agents
from papabot.board.executors import ExecutorRegistry
from papabot.board.layout import read_settings
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import Refused, needing_extra
from papabot.core.message import Failure
from papabot.core.workspace import Workspace
from papabot.executor.loop import Executor
from papabot.process.wakeup import Wakeup, stopping_on_signals
from papabot.scheduling.board_state import executor_info
from papabot.scheduling.desk import failure_message
from papabot.vcs.repository import Repository


def execute_remotely(
    workspace: Workspace,
    url: str,
    name: str,
    agent: str | None,
    roles: Sequence[str],
    duty: Callable[[Executor], object],
    patience: float,
) -> None:
    """Its agents and keys are this machine's. `patience` is the seconds that it waits for a coordinator."""
    with needing_extra("redis"):
        from papabot.remote.connection import RedisConnection
        from papabot.remote.desk_client import RemoteDesk
        from papabot.remote.session import Session, find_board

    settings, wakeup, executors = read_settings(workspace), Wakeup(), ExecutorRegistry(workspace)
    info = executor_info(settings, name, agent, roles).replace(host=socket.gethostname())
    agents, connection, last = load_agents(info, settings, workspace), RedisConnection(url), executors.last_info(name)
    # The filter takes passwords from the environment, and no child is given this variable.
    os.environ["PAPABOT_BUS"] = url
    with stopping_on_signals(wakeup), executors.become_executor(info) as info:
        board_id, pool = find_board(connection, wakeup, patience).board_id, CheckoutPool(workspace)
        # The name's lock proves that its last session is over, so that one's work need not wait for its lease.
        if last and last.host:
            with Session(connection, board_id, last, wakeup) as session:
                desk = RemoteDesk(session, workspace)
                for unsaved in [
                    slot_state.unsaved
                    for slot_state in pool.slot_states()
                    if slot_state.unsaved and slot_state.owner == name
                ]:
                    pool.recover_work(unsaved.attempt_id.__eq__, force=True)
                    desk.adopt(unsaved.attempt_id, unsaved.repository, unsaved.refs)
                    error = failure_message(unsaved.attempt_id, name, Failure(f"executor {name} died"))
                    work = Repository(unsaved.repository).latest_work(unsaved.refs, unsaved.attempt_id.attempt - 1)
                    with suppress(Refused):
                        desk.fail(unsaved.attempt_id, error.replace(metadata=error.metadata.replace(commit=work)))
        with Session(connection, board_id, info, wakeup) as session:
            duty(Executor(RemoteDesk(session, workspace), pool, wakeup, agents))
