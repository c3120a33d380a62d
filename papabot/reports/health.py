"""Computes the figures on the health page, caching what it can because the page is refreshed often."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.reports import stats
from papabot.reports.stats import Sample
from papabot.reports.view import View
from papabot.scheduling.start_rules import startable
from papabot.tasks.entry import Entry
from papabot.tasks.history import HAND
from papabot.tasks.snapshot import TaskSnapshot

_MOST_SPANS = 300


class AttemptSpan(NamedTuple):
    """Holds one attempt's bar on the timeline."""

    key: Key
    # The start and the length are fractions of the whole timeline.
    start: float
    length: float
    outcome: str


class Timeline(NamedTuple):
    since: float
    until: float
    by_executor: dict[str, list[AttemptSpan]]


class Health:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._known: dict[Key, tuple[Entry, list[Sample]]] = {}
        self._planning: dict[str, list[Sample]] = {}
        self._counting = threading.Lock()

    def samples(self, snapshot: TaskSnapshot) -> list[Sample]:
        """Return a sample for every finished attempt, reading again only the tasks that have changed."""
        with self._counting:
            for key, entry in snapshot.entries.items():
                if key not in self._known or self._known[key][0] is not entry:
                    self._known[key] = entry, list(stats.samples_of(self._board, snapshot, entry))
            return [sample for key in snapshot.entries for sample in self._known[key][1]]

    def planning_samples(self, snapshot: TaskSnapshot) -> list[Sample]:
        """Return the samples of the planning of each group, which are read once, since they never change."""
        with self._counting:
            for entry in snapshot.entries.values():
                if (group := entry.summary.group) and group not in self._planning:
                    self._planning[group] = list(stats.planning_samples(self._board, [entry]))
            return [sample for samples in self._planning.values() for sample in samples]

    def queues(self, view: View) -> dict[str, Counter[str]]:
        """Count the ready tasks that each executor could take, and those of each role and project."""
        board_state = view.board_state
        return {
            "executors": Counter(
                {info.name: sum(1 for _ in startable(board_state, info)) for info in board_state.executors}
            ),
            "roles": Counter(map(board_state.role, startable(board_state))),
            "projects": Counter(entry.key.project for entry in startable(board_state)),
        }

    def timeline(self, view: View, samples: Sequence[Sample]) -> Timeline:
        """Lay out the latest attempts by executor and time."""
        now, outcomes = view.board_state.now, {True: "approved", False: "failed", None: "pending"}
        spans = [(s.start, s.seconds, s.executor, s.key, outcomes[s.succeeded]) for s in samples]
        for entry in view.board_state.running:
            outcome = "pending" if view.board_state.is_interrupted(entry) else "running"
            spans.append((entry.since, now - entry.since, entry.state.worker or HAND, entry.key, outcome))
        spans = sorted(spans)[-_MOST_SPANS:]
        since = min((start for start, *_ in spans), default=now)
        until = max((start + seconds for start, seconds, *_ in spans), default=now)
        width, found = max(until - since, 1), defaultdict(list)
        for start, seconds, executor, key, outcome in spans:
            found[executor].append(AttemptSpan(key, (start - since) / width, seconds / width, outcome))
        return Timeline(since, until, dict(sorted(found.items())))
