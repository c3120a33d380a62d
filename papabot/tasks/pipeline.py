"""Which stage of its pipeline a task does next."""

from collections.abc import Collection, Sequence

from papabot.core.roles import DEV


def next_stage(pipeline: Sequence[str], stage: str, done: Collection[str]) -> str | None:
    """Return the first stage, from `stage` on, that is not done. None means that the work is ready to land.

    The pipeline can change while a task is under way. If `stage` is no longer in it, the search starts at dev once
    dev is done, and at the beginning before that.
    """
    if stage not in pipeline:
        stage = DEV if DEV in done else pipeline[0]
    return next((role for role in pipeline[pipeline.index(stage) :] if role not in done), None)
