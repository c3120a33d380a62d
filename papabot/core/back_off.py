"""Says how long to wait before another try of something that keeps failing."""

from typing import NamedTuple

_MOST_DOUBLINGS = 30


class BackOff(NamedTuple):
    """A wait that doubles with each failure, up to a limit."""

    first_seconds: float
    longest_seconds: float

    def after_waits(self, count: int) -> float:
        """Return the wait that follows this many earlier ones."""
        return min(self.first_seconds * 2.0 ** min(count, _MOST_DOUBLINGS), self.longest_seconds)

    def after_failing_for(self, seconds: float) -> float:
        """Return the wait for a caller that keeps no count. Waiting as long again doubles it too."""
        return min(max(seconds, self.first_seconds), self.longest_seconds)
