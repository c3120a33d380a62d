"""The transitions that a reader has not heard of yet, whoever made them."""

from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import Status, Transition


class TransitionEvent(NamedTuple):
    key: Key
    before: Status
    step: Transition

    def __str__(self) -> str:
        step = self.step
        who = f"{step.by}, attempt {step.attempt}" if step.status is Status.RUNNING else step.by
        note = "" if step.status is Status.RUNNING else step.note or ""
        who = f"{who}, {step.role}" if step.role else who
        return one_line(f"{self.key} {self.before} -> {step.status} ({who}) {note}")


class TransitionFeed:
    def __init__(self, since: float) -> None:
        self._since = since
        self._heard: dict[Key, int] = {}
        self._seen: TaskSnapshot | None = None

    def read(self, snapshot: TaskSnapshot) -> list[TransitionEvent]:
        seen, self._seen = self._seen, snapshot
        if seen is None:
            changed = [key for key, entry in snapshot.entries.items() if entry.summary.since >= self._since]
        else:
            before = seen.entries.get
            changed = [key for key, entry in snapshot.entries.items() if before(key) is not entry]
        items = []
        for key in [*changed, *snapshot.orphans]:
            history = state.history if (state := snapshot.state(key)) else ()
            if key not in self._heard:
                self._heard[key] = sum(step.at < self._since for step in history)
            for n in range(self._heard[key], len(history)):
                items.append(TransitionEvent(key, history[n - 1].status if n else Status.PENDING, history[n]))
            self._heard[key] = max(self._heard[key], len(history))
        return sorted(items, key=lambda item: item.step.at)
