"""How the team is doing, for a view that asks again and again."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.reports import stats
from papabot.reports.stats import Sample
from papabot.reports.status import View
from papabot.tasks.entry import Entry
from papabot.tasks.snapshot import Snapshot
from papabot.tasks.state import HAND

_MOST_SHIFTS = 300


class Shift(NamedTuple):
    key: Key
    # As shares of the whole span.
    start: float
    length: float
    outcome: str


class Shifts(NamedTuple):
    since: float
    until: float
    by_executor: dict[str, list[Shift]]


class Health:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._known: dict[Key, tuple[Entry, list[Sample]]] = {}
        self._counting = threading.Lock()

    def samples(self, snapshot: Snapshot) -> list[Sample]:
        """Only the tasks that have changed are read again."""
        with self._counting:
            for key, entry in snapshot.entries.items():
                if key not in self._known or self._known[key][0] is not entry:
                    self._known[key] = entry, list(stats.samples_of(self._board, snapshot, entry))
            return [sample for key in snapshot.entries for sample in self._known[key][1]]

    def queues(self, view: View) -> dict[str, Counter[str]]:
        """The ready tasks that each executor could take, and those of each role and project."""
        situation = view.situation
        return {
            "executors": Counter({card.name: sum(1 for _ in situation.servable(card)) for card in situation.cards}),
            "roles": Counter(map(situation.role, situation.startable)),
            "projects": Counter(entry.key.project for entry in situation.startable),
        }

    def shifts(self, view: View, samples: Sequence[Sample]) -> Shifts:
        """Who worked when, over the latest attempts."""
        now, outcomes = view.situation.now, {True: "approved", False: "failed", None: "pending"}
        spans = [(s.start, s.seconds, s.executor, s.key, outcomes[s.succeeded]) for s in samples]
        spans += [(e.since, now - e.since, e.record.worker or HAND, e.key, "running") for e in view.situation.running]
        spans = sorted(spans)[-_MOST_SHIFTS:]
        since, until = (
            spans[0][0] if spans else now,
            max((start + seconds for start, seconds, *_ in spans), default=now),
        )
        width, found = max(until - since, 1), defaultdict(list)
        for start, seconds, executor, key, outcome in spans:
            found[executor].append(Shift(key, (start - since) / width, seconds / width, outcome))
        return Shifts(since, until, dict(sorted(found.items())))
