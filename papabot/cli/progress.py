"""Shows the progress of `run`: one line for each transition and, on a terminal, a live summary below them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.output import STATUS_STYLES, Line, Styled, clock_time, is_terminal, line, rich_text, show_lines
from papabot.core.names import Key
from papabot.core.times import format_duration
from papabot.reports.events import describe_event
from papabot.reports.pull_requests import pull_request_news
from papabot.reports.view import View
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.outages import outages
from papabot.tasks.history import Status
from papabot.tasks.transition_feed import TransitionFeed

if TYPE_CHECKING:
    from rich.live import Live

# No file event tells that a remote has gone, so the board is also looked at this often.
_PIPED_SECONDS = 5.0
_NEEDS_LINES = 9


class Progress:
    def __init__(self, board: Board, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._board = board
        self.started = board.clock()
        self._feed = TransitionFeed(since=self.started - 0.001)
        self._forges = board.groups().states
        self._troubles: dict[str, str] = {}
        self._live: Live | None = None
        self.approved: list[Key] = []

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Keep the live summary on the screen for the duration of the block, if there is a terminal."""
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
        """Show what has changed, and return the seconds until the display needs to be drawn again."""
        board_state = self._board.state()
        events = self._feed.read(board_state.snapshot)
        self.approved += [event.key for event in events if event.step.status is Status.APPROVED]
        view = View(self._board, board_state=board_state)
        lines = [
            line(
                Styled(clock_time(event.step.at), "dim"),
                " ",
                Styled(describe_event(board_state, event), STATUS_STYLES.get(event.step.status)),
            )
            for event in events
        ]
        lines += [line(Styled(clock_time(board_state.now), "dim"), " ", text) for text in self._news(board_state)]
        # A closed terminal or pipe must not stop the work.
        with suppress(OSError):
            if self._live:
                self._draw(self._live, view, lines)
            elif not self._quiet:
                show_lines(lines)
        return 1.0 if self._live else _PIPED_SECONDS

    def _news(self, board_state: BoardState) -> list[str]:
        """Say what has changed about pull requests, red branches and outages, none of which is a transition."""
        troubles = {branch: red.headline for branch, red in board_state.red_heads.items() if not red.has_moved}
        for branch, outage in outages(board_state).items():
            troubles[branch] = f"{outage.reason}. Trying again until {clock_time(outage.until)}"
        news = [text for _, text in pull_request_news(self._forges, board_state.forges)]
        news += [f"{branch}: {text}" for branch, text in troubles.items() if self._troubles.get(branch) != text]
        self._forges, self._troubles = board_state.forges, troubles
        return news

    def _draw(self, live: "Live", view: View, transitions: list[Line]) -> None:
        for transition in transitions:
            live.console.print(rich_text([transition]), no_wrap=True, overflow="ellipsis")
        elapsed = format_duration(round(self._board.clock() - self.started))
        needs = overview.needs_you(view)
        if len(needs) > _NEEDS_LINES:
            needs[_NEEDS_LINES - 2 :] = [line(Styled("  … and more: papabot status", "dim")), line()]
        lines = [line(), *needs, *overview.at_work(view), *overview.waiting(view, 5)]
        lines.append(line(f"{overview.counts(view)} · {elapsed}", Styled(" · Ctrl-C hands the tasks back", "dim")))
        live.update(rich_text(lines), refresh=True)
