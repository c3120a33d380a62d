"""Works out what one run of a coding CLI has spent, reply by reply, so that a stopped run is counted too."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from papabot.agents.interface import Site
from papabot.agents.prices import list_price
from papabot.core.settings import Priced
from papabot.core.times import parse_instant
from papabot.core.usage import Usage, total


class Tally:
    """Keeps the meter up to date from each reply's usage, and from the CLI's own totals when those come."""

    def __init__(self, prices: Priced, site: Site) -> None:
        self._prices = prices
        self._meter = site.meter
        self._before_run = site.meter.usage
        # The totals of a resumed session include this.
        self._before_resume = site.session.usage or Usage()
        self._replies: dict[str, Usage] = {}
        # The CLI's latest total for this run, and the replies that it includes.
        self._total: Usage | None = None
        self._in_total: set[str] = set()
        self.is_subscription = False

    @property
    def usage(self) -> Usage | None:
        """Return what this run has spent."""
        later = (usage for reply_id, usage in self._replies.items() if reply_id not in self._in_total)
        usage = total([self._total, *later])
        return usage.replace(subscription=True) if usage and self.is_subscription else usage

    def has(self, reply_id: str) -> bool:
        return reply_id in self._replies

    def count_reply(self, reply_id: str, model: str | None, usage: Usage, cache_writes: int = 0) -> None:
        """Count one reply of the model. A later count of the same reply replaces this one."""
        if usage.tokens or usage.cache_read_tokens:
            self._replies[reply_id] = self._priced(model, usage, cache_writes)
            self._publish()

    def count_total(self, usage: Usage) -> None:
        """Take the CLI's total for this run, which also has the requests that it showed no reply for."""
        counted = self.usage or Usage()
        if not usage.exceeds(counted):
            # Some CLIs leave requests out of their total, but its cost is still the best that there is.
            usage = counted.replace(cost=usage.cost)
        if usage.cost is None and counted.cost is not None:
            # Long prompts cost more by the token, so a sum must not be priced as if it were one request.
            rest = usage.beyond(counted)
            usage = total([counted, self._priced(self._meter.model, rest) if rest.tokens else None]) or counted
        if usage.tokens or usage.cost:
            self._total, self._in_total = self._priced(self._meter.model, usage), set(self._replies)
            self._publish()

    def since_resume(self, usage: Usage) -> Usage:
        """Return this run's part of a session's total. A CLI that was killed may have started again from zero."""
        before = self._before_resume
        tokens = usage.beyond(before) if usage.exceeds(before) else usage
        has_earlier_cost = usage.cost is not None and usage.cost >= (before.cost or 0) - 1e-9
        return tokens.replace(cost=usage.beyond(before).cost if has_earlier_cost else usage.cost)

    def _priced(self, model: str | None, usage: Usage, cache_writes: int = 0) -> Usage:
        """Give the usage a cost: from the user's own prices, or else the CLI's, or else the maker's list."""
        cost = self._prices.price(usage)
        if cost is None and usage.cost is not None:
            return usage
        return usage.replace(cost=list_price(model, usage, cache_writes) if cost is None else cost, partial=False)

    def _publish(self) -> None:
        self._meter.usage = total([self._before_run, self.usage])


class Transcripts:
    """Follows the files of JSON lines in which a CLI records its sessions. They have usage that its output lacks."""

    def __init__(self, marker: bytes) -> None:
        """Only lines that hold `marker` are parsed."""
        self._marker = marker
        self._offsets: dict[Path, int] = {}
        self._started_at = time.time()

    def new_records(self, paths: Iterable[Path]) -> Iterator[dict[str, Any]]:
        """Yield each record that this run has written since the last call."""
        for path in paths:
            for line in self._new_lines(path):
                with suppress(ValueError, LookupError, TypeError):
                    record = json.loads(line) if self._marker in line else None
                    if record and parse_instant(record["timestamp"]) >= self._started_at:
                        yield record

    def _new_lines(self, path: Path) -> list[bytes]:
        with suppress(OSError):
            # A file's time comes from a coarser clock than ours.
            if path.stat().st_mtime > self._started_at - 2:
                with path.open("rb") as file:
                    file.seek(offset := self._offsets.get(path, 0))
                    lines = file.read().rpartition(b"\n")[0]
                self._offsets[path] = offset + len(lines)
                return lines.splitlines()
        return []
