"""Finds the transitions that are new since a reader last looked, whichever process made them."""

from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.tasks.history import Status, Transition
from papabot.tasks.snapshot import TaskSnapshot


class TransitionEvent(NamedTuple):
    key: Key
    before: Status
    step: Transition

    def __str__(self) -> str:
        step = self.step
        who = f"{step.by}, {step.role}" if step.role else step.by
        note = "" if step.status is Status.RUNNING else step.note or ""
        return one_line(f"{self.key} {self.before} -> {step.status} ({who}) {note}")


class TransitionFeed:
    def __init__(self, since: float) -> None:
        self._since = since
        # How many of each task's transitions have been reported.
        self._reported: dict[Key, int] = {}
        self._last: TaskSnapshot | None = None

    def read(self, snapshot: TaskSnapshot) -> list[TransitionEvent]:
        """Return the transitions that no earlier call has returned, oldest first."""
        last, self._last = self._last, snapshot
        if last is None:
            changed = [key for key, entry in snapshot.entries.items() if entry.summary.since >= self._since]
        else:
            before = last.entries.get
            changed = [key for key, entry in snapshot.entries.items() if before(key) is not entry]
        events = []
        for key in [*changed, *snapshot.orphans]:
            history = state.history if (state := snapshot.state(key)) else ()
            if key not in self._reported:
                self._reported[key] = sum(step.at < self._since for step in history)
            for n in range(self._reported[key], len(history)):
                events.append(TransitionEvent(key, history[n - 1].status if n else Status.PENDING, history[n]))
            self._reported[key] = max(self._reported[key], len(history))
        return sorted(events, key=lambda event: event.step.at)
