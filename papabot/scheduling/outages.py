"""Whether `run` should keep waiting for something that is down, instead of ending."""

from papabot.scheduling.board_state import BoardState
from papabot.tasks.state import HoldCause, Status

# `run` waits this long for something that has worked before.
OUTAGE_SECONDS = 6 * 3600.0
# A remote that has not answered once is more likely misconfigured than down, so it gets less time.
FIRST_CONTACT_SECONDS = 45.0


def waits_for_outage(board: BoardState) -> bool:
    """Whether unfinished work is held up only by a remote that is down, or by a red head that has passed before."""
    for branch, red in board.red_heads.items():
        has_work = any(board.groups.starts_from(entry) == branch for entry in board.snapshot.unfinished.values())
        if red.passed_before and has_work and board.now < red.since + OUTAGE_SECONDS:
            return True
    for entry in board.having(Status.SUCCESS):
        train = board.trains.get(entry.key.project)
        trouble = train.remote if train and entry.state.is_held_for(HoldCause.REMOTE) else None
        if trouble and not trouble.refused:
            patience = OUTAGE_SECONDS if trouble.has_answered else FIRST_CONTACT_SECONDS
            if board.now < trouble.since + patience:
                return True
    return False
