"""Names where a task stands in a word or two, with the class that colours it."""

from typing import NamedTuple

from papabot.reports.activity import Phase
from papabot.reports.outcomes import Place
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status


class Badge(NamedTuple):
    word: str
    tone: str


# The order is that of the board's columns.
BADGES: dict[Status | Place | Phase | str, Badge] = {
    Status.ESCALATED: Badge("escalated", "escalated"),
    Status.PENDING: Badge("waiting", "pending"),
    Status.RUNNING: Badge("running", "running"),
    Phase.INTERRUPTED: Badge("interrupted", "failed"),
    Status.SUCCESS: Badge("handed in", "success"),
    Status.FAILED: Badge("failed", "failed"),
    Place.UNMERGED: Badge("to be merged", "success"),
    Place.CLOSED: Badge("not merged", "escalated"),
    Place.LANDED: Badge("landed", "approved"),
    Place.MERGED: Badge("merged", "approved"),
    Status.APPROVED: Badge("done", "approved"),
    "reverted": Badge("reverted", "cancelled"),
    Place.DROPPED: Badge("dropped", "cancelled"),
    Status.CANCELLED: Badge("cancelled", "cancelled"),
}


def badge(view: View, entry: Entry) -> Badge:
    if (outcome := view.outcome(entry)) and outcome.commit:
        return BADGES["reverted" if outcome.reverted_by else outcome.place]
    if entry.status is Status.RUNNING and (activity := view.activity(entry)) and activity.phase is Phase.INTERRUPTED:
        return BADGES[Phase.INTERRUPTED]
    return BADGES[entry.status]
