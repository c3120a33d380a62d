"""An executor on a machine that shares no files with the board."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from papabot.agents.registry import load_agents
from papabot.board.executors import Presence
from papabot.board.layout import read_settings
from papabot.checkouts.pool import Benches
from papabot.core.errors import Refused, needing_extra
from papabot.core.message import Failure
from papabot.core.workspace import Workspace
from papabot.executor.loop import Executor
from papabot.process.wakeup import Bell, stopping_on_signals
from papabot.scheduling.board_state import card_for
from papabot.scheduling.desk import excuse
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
        from papabot.remote.connection import Link
        from papabot.remote.desk_client import RemoteDesk
        from papabot.remote.session import Session, find_board

    settings, bell, presence = read_settings(workspace), Bell(), Presence(workspace)
    card = card_for(settings, name, agent, roles).but(host=socket.gethostname())
    agents, link, last = load_agents(card, settings, workspace), Link(url), presence.last_card(name)
    # The filter takes passwords from the environment, and no child is given this variable.
    os.environ["PAPABOT_BUS"] = url
    with stopping_on_signals(bell), presence.become_executor(card) as card:
        board_id, benches = find_board(link, bell, patience).board_id, Benches(workspace)
        # The name's lock proves that its last session is over, so that one's work need not wait for its lease.
        if last and last.host:
            with Session(link, board_id, last, bell) as session:
                desk = RemoteDesk(session, workspace)
                for draft in [seat.draft for seat in benches.seats() if seat.draft and seat.owner == name]:
                    benches.salvage(draft.ticket.__eq__, force=True)
                    desk.adopt(draft.ticket, draft.repository, draft.refs)
                    error = excuse(draft.ticket, name, Failure(f"executor {name} died"))
                    work = Repository(draft.repository).latest_work(draft.refs, draft.ticket.attempt - 1)
                    with suppress(Refused):
                        desk.fail(draft.ticket, error.but(metadata=error.metadata.but(commit=work)))
        with Session(link, board_id, card, bell) as session:
            duty(Executor(RemoteDesk(session, workspace), benches, bell, agents))
