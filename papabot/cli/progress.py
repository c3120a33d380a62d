"""What `run` shows while it works: one line per transition, and on a terminal a live picture below."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.output import STATUS_STYLES, Styled, clock_time, is_terminal, line, show
from papabot.core.times import format_duration
from papabot.reports.status import View
from papabot.tasks.state import Status
from papabot.tasks.transition_feed import TransitionEvent, TransitionFeed

if TYPE_CHECKING:
    from rich.live import Live


class Progress:
    def __init__(self, board: Board, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._board = board
        self.started = board.clock()
        self._feed = TransitionFeed(since=self.started - 0.001)
        self._live: Live | None = None
        self.approved: list[TransitionEvent] = []

    @contextmanager
    def showing(self) -> Iterator[None]:
        if self._quiet or not is_terminal():
            yield
            return
        from rich.live import Live

        self._live = Live(auto_refresh=False, transient=True)
        self._live.start()
        try:
            yield
        finally:
            with suppress(OSError):
                self._live.stop()

    def observe(self) -> float:
        items = self._feed.read(self._board.scan())
        self.approved += [item for item in items if item.step.status is Status.APPROVED]
        lines = [
            line(Styled(clock_time(item.step.at), "dim"), " ", Styled(str(item), STATUS_STYLES.get(item.step.status)))
            for item in items
        ]
        # A closed terminal or pipe must not stop the work.
        with suppress(OSError):
            if self._live:
                self._draw(self._live, lines)
            elif not self._quiet:
                show(lines)
        return 1.0 if self._live else 3600.0

    def _draw(self, live: "Live", news: list[str]) -> None:
        from rich.text import Text

        for text in news:
            live.console.print(Text.from_ansi(text), no_wrap=True, overflow="ellipsis")
        status = View(self._board).status(5)
        elapsed = format_duration(round(self._board.clock() - self.started))
        lines = ["", *overview.needs_you(status)[:8], *overview.at_work(status), *overview.waiting(status, 5)]
        lines.append(line(f"{overview.counts(status)} · {elapsed}", Styled(" · Ctrl-C hands the tasks back", "dim")))
        live.update(Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)
