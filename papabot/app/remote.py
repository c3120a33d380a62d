"""An executor on a machine that shares no files with the board."""

import socket
from collections.abc import Callable, Sequence

from papabot.app.team import load_agents, stopping_on_signals
from papabot.board.layout import read_settings
from papabot.board.presence import Presence
from papabot.core.errors import needing_extra
from papabot.core.situation import card_for
from papabot.core.workspace import Workspace
from papabot.executor.loop import Executor, Purse
from papabot.process.bell import Bell
from papabot.workbench.benches import Benches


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
        from papabot.bus.client import Session, find_board
        from papabot.bus.desk import RemoteDesk
        from papabot.bus.link import Link

    settings, bell, presence = read_settings(workspace), Bell(), Presence(workspace)
    card = card_for(settings, name, agent, roles).but(host=socket.gethostname())
    agents, link, last = load_agents(card, settings, workspace), Link(url), presence.last_card(name)
    # Holding the name's lock here proves that the last session under it is dead, so its lease need not run out.
    with stopping_on_signals(bell), presence.become_executor(card) as card:
        board_id = find_board(link, bell, patience).board_id
        with Session(link, board_id, card, bell, last.session if last else None) as session:
            duty(Executor(RemoteDesk(session, workspace), Benches(workspace), bell, agents, Purse()))
