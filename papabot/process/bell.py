"""Wakes loops. A ring carries no news: it only says that looking again is worthwhile."""

import threading


class Bell:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.rings = 0
        self.stopped = False

    def ring(self) -> None:
        with self._changed:
            self.rings += 1
            self._changed.notify_all()

    def stop(self) -> None:
        self.stopped = True
        self.ring()

    def wait(self, heard: int, seconds: float) -> None:
        """Read `rings` before looking and pass it here, so that no ring falls in between."""
        with self._changed:
            self._changed.wait_for(lambda: self.rings != heard or self.stopped, seconds)

    def rest(self, seconds: float) -> None:
        """Only a stop cuts it short."""
        with self._changed:
            self._changed.wait_for(lambda: self.stopped, seconds)
