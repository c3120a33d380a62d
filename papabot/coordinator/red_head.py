"""Lets one agent task at a time try to fix a red branch."""

from papabot.board.board import Board
from papabot.board.projects import ProjectState
from papabot.core.roles import DEV
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.red_head import next_to_try, with_try
from papabot.scheduling.start_rules import serves
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import HoldCause


def let_one_try(board: Board, board_state: BoardState, branch: str) -> bool:
    """Allow the next task to start on the red branch with this id, if one should. Return whether one does."""

    def is_served(entry: Entry) -> bool:
        if entry.status is Status.PENDING:
            return any(serves(board_state, entry, executor) for executor in board_state.executors)
        able = (executor for executor in board_state.executors if executor.takes(DEV) and executor.agent_as(DEV))
        return any(entry.task.executor in (None, executor.name) for executor in able)

    def allow(state: ProjectState) -> ProjectState:
        red = state.red_head_of(group)
        return state.with_red_head(group, red and with_try(red, entry))

    project, group = split_branch_id(branch)
    is_paused = board_state.board_paused or project in board_state.paused
    if is_paused or board.projects.state(project).red_head_of(group) != board_state.red_heads[branch]:
        return False
    if (chosen := next_to_try(board_state, branch, is_served)) is None:
        return False
    entry = chosen
    with board.lock_and_recover(entry.key, wait=0) as task:
        if task.state == entry.state:
            board.projects.update(project, allow)
            if task.state.is_held_for(HoldCause.RED_HEAD):
                task.write(lifecycle.try_to_fix_red_head(task.state, board.clock()))
    return True
