"""Wakes waiting loops. A wakeup carries no data; it only says that something may have changed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Wakeup:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.generation = 0
        self.stopped = False

    def notify(self) -> None:
        with self._changed:
            self.generation += 1
            self._changed.notify_all()

    def stop(self) -> None:
        self.stopped = True
        self.notify()

    def wait(self, seen: int, seconds: float) -> None:
        """Wait for a wakeup. Read `generation` before looking for work and pass it here, so that none is missed."""
        with self._changed:
            self._changed.wait_for(lambda: self.generation != seen or self.stopped, seconds)

    def sleep(self, seconds: float) -> None:
        """Sleep for this long, or until `stop` is called."""
        with self._changed:
            self._changed.wait_for(lambda: self.stopped, seconds)


@contextmanager
def stopping_on_signals(wakeup: Wakeup) -> Iterator[None]:
    def stop(*_: object) -> None:
        # The handler may have interrupted this thread inside `wait`, where a notification would be lost.
        wakeup.stopped = True
        threading.Thread(target=wakeup.stop).start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
