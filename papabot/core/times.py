"""Instants and durations. In code both are seconds; in files they are text."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo

from papabot.core.model import FROM_CODE

Clock = Callable[[], float]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*"
_TEN_YEARS = 3650 * 86400
# These are the times that `datetime` can format.
_EARLIEST, _LATEST = (datetime(*day, tzinfo=UTC).timestamp() for day in ((1, 1, 1), (9999, 12, 31)))
# As seconds, a larger number would be after the year 5000.
_MILLISECONDS_FROM = 1e11


def parse_duration(value: object) -> float:
    text = str(value).strip().lower()
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError('should be a duration with a unit, such as "90s", "3m" or "24h"')
    return min(sum(float(n) * _UNITS[unit] for n, unit in re.findall(_PART, text)), _TEN_YEARS)


def format_duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{seconds:.1f}s"
    minutes, secs = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (secs, "s")]
    return "".join(f"{n}{unit}" for n, unit in parts if n) or "0s"


def format_instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "milliseconds").replace("+00:00", "Z")


def parse_instant(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _read_duration(value: object, info: ValidationInfo) -> object:
    """Parse a duration. Code passes seconds, but a file must name the unit."""
    return value if info.context is FROM_CODE else parse_duration(value)


def _read_instant(value: object) -> object:
    """Parse an ISO 8601 time, or a Unix time in seconds or milliseconds."""
    try:
        seconds = parse_instant(value) if isinstance(value, str) else float(value)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        seconds = math.nan
    if not isinstance(value, str) and seconds > _MILLISECONDS_FROM:
        seconds /= 1000
    if not _EARLIEST <= seconds <= _LATEST:
        raise ValueError('should be a time such as "2026-02-17T21:10:00Z"')
    return seconds


Duration = Annotated[float, BeforeValidator(_read_duration), PlainSerializer(lambda s: f"{s:f}s")]
PositiveDuration = Annotated[Duration, Field(gt=0)]
Instant = Annotated[float, BeforeValidator(_read_instant), PlainSerializer(format_instant)]
