"""Shows a person at a terminal how far a long loop has come."""

import os
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 1.0


def with_progress(items: Collection[T], doing: str) -> Iterable[T]:
    """Go through the items. If that takes over a second, show a bar on stderr until it ends."""
    # Other threads work in the background, and would draw over what the command shows.
    is_awaited = threading.current_thread() is threading.main_thread()
    if is_awaited and sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return _with_bar(items, doing)
    return items


def _with_bar(items: Collection[T], doing: str) -> Iterator[T]:
    rest, done, deadline = iter(items), 0, time.monotonic() + _QUIET_SECONDS
    for item in rest:
        yield item
        done += 1
        if time.monotonic() >= deadline and done < len(items):
            break
    else:
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        yield from bar.track(rest, total=len(items), completed=done, description=doing)
