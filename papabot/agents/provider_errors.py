"""Classifies the errors that providers and coding CLIs report, for presets, ACP agents and the `model` agent alike.

An error pauses the agent, unless it is known to be the task's or to need a person. So unknown words cost no attempt.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from zoneinfo import ZoneInfo

from papabot.core.message import Cause, Failure
from papabot.core.text import one_line
from papabot.core.times import format_duration

# An agent that has been answered keeps retrying for this long, since ending its attempt costs more than waiting.
RETRY_WINDOW_SECONDS = 120.0


class ErrorKind(Enum):
    """What an error means. The value is shown to the user, after the agent's name."""

    # These are the task's, and use an attempt.
    CONTEXT_OVERFLOW = "ran out of context"
    TURN_LIMIT = "reached its turn limit"
    DECLINED = "declined the task"

    # These need a person.
    NO_CREDIT = "its account is empty or out of quota. Top it up"
    REFUSED_LOGIN = "its key or login was refused. Set its key, or run it by hand and log in"
    BAD_ARGUMENT = "it does not know that model or argument. Check its table in papabot.toml, and its version"

    # These pause the agent.
    RATE_LIMITED = "is rate limited"
    UNREACHABLE = "cannot reach its server"
    SERVER_ERROR = "gets errors from its server"
    UNKNOWN = "reports an error"

    @property
    def is_the_tasks(self) -> bool:
        return self in (ErrorKind.CONTEXT_OVERFLOW, ErrorKind.TURN_LIMIT, ErrorKind.DECLINED)

    @property
    def may_be_the_sessions(self) -> bool:
        """Whether a new session may be free of this error, if it comes as soon as an old one is resumed."""
        return self in (ErrorKind.CONTEXT_OVERFLOW, ErrorKind.BAD_ARGUMENT, ErrorKind.UNKNOWN)

    @property
    def needs_person(self) -> bool:
        return self in (ErrorKind.NO_CREDIT, ErrorKind.REFUSED_LOGIN, ErrorKind.BAD_ARGUMENT)


@dataclass(frozen=True)
class ProviderError:
    kind: ErrorKind
    # This is the provider's or the CLI's own account, never the model's words, which may mention any error.
    text: str
    # The seconds until the limit resets, if the provider has said.
    retry_after: float | None = None

    def failure(self, who: str, *, answered: bool = False, advice: str = "") -> Failure:
        """Return the failure that ends the attempt. `answered` says whether the model has replied during it."""
        said = one_line(self.text, 300)
        if self.kind.is_the_tasks:
            return Failure(f"{who} {self.kind.value}: {said}")
        if self.kind is ErrorKind.REFUSED_LOGIN and answered:
            # A login that worked a moment ago has probably just expired, and is renewed at the next start.
            return Failure(f"{who} lost its login: {said}", cause=Cause.OUTAGE)
        if self.kind is ErrorKind.BAD_ARGUMENT and answered:
            # The same model and arguments worked a moment ago, so this is more likely a stray 404 from a gateway.
            return Failure(f"{who} {ErrorKind.UNKNOWN.value}: {said}", cause=Cause.OUTAGE)
        if self.kind.needs_person:
            return Failure(f"{who} cannot start: {advice or self.kind.value} ({said})", cause=Cause.UNAVAILABLE)
        if self.retry_after is not None:
            reason = f"{who} {self.kind.value} (a wait of {format_duration(self.retry_after)}): {said}"
            return Failure(reason, cause=Cause.RATE_LIMIT, retry_after=self.retry_after)
        cause = Cause.RATE_LIMIT if self.kind is ErrorKind.RATE_LIMITED else Cause.OUTAGE
        return Failure(f"{who} {self.kind.value}: {said}", cause=cause)


# The first match wins. An empty account often comes as a 429, and a failing server may well mention its login service.
_SYMPTOMS = {
    ErrorKind.CONTEXT_OVERFLOW: r"prompt is too long|context.length.exceeded|maximum context length|ran out of room"
    r"|exceeds? (the |its )?(model's )?context (window|size)|input token count.{0,30}exceeds|ContextWindowExceeded",
    ErrorKind.TURN_LIMIT: r"error_max_turns|TurnLimited|max(imum)? (number of |session )?turns",
    ErrorKind.NO_CREDIT: r"credit balance|insufficient.(quota|balance)|billing.error|plan and billing|daily quota"
    r"|TerminalQuota|out of credits|spend(ing)? (cap|limit)|specified (workspace )?API usage limits|\b402\b",
    ErrorKind.RATE_LIMITED: r"\b429\b|rate.?limit|too many requests|usage limit|hit your.{0,20}limit|exhausted",
    ErrorKind.UNREACHABLE: r"ECONN(REFUSED|RESET)|ENOTFOUND|connection.?(refused|error|failed|reset)|fetch failed"
    r"|(unable to|cannot) connect|error sending request|stream disconnected|timed out",
    ErrorKind.SERVER_ERROR: r"\b(50[0234]|529)\b|high demand|server.error|overloaded|at capacity",
    ErrorKind.REFUSED_LOGIN: r"\b40[13]\b|authenticat|unauthori[sz]ed|(invalid|incorrect|missing).{0,20}(api.?key|auth)"
    r"|key not valid|not logged in|/login|(?<!/)auth (method|type)|missing environment variable"
    r"|api.?key.{0,30}(not set|must be set|not found|is missing)",
    ErrorKind.BAD_ARGUMENT: r"\b404\b|model.{0,60}(not.?found|not exist)|unknown model|No LLM model was specified"
    r"|(unknown|unrecognized|unexpected) (option|argument)",
}

_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|d|days?)(?![a-z])"
_DELAY = re.compile(rf"(?:(?:try again|retry|resets?) (?:in|after) |retryDelay\W+)((?:{_AMOUNT}[ ,]*)+)", re.IGNORECASE)
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# Codex prints "try again at Jan 3rd, 2027 8:04 AM", and Claude Code "resets Jan 3, 8am (UTC)". The date is optional.
_CLOCK_TIME = re.compile(
    r"(?:try again at|resets(?: at)?) (?:(?P<month>[a-z]{3}) (?P<day>\d+)[a-z]*,? (?:\d{4} |at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def classify(text: str, now: float | None = None) -> ProviderError:
    """Work out what an error's words mean."""
    words = re.sub(r"https?://\S+", "", text)
    matches = (kind for kind, pattern in _SYMPTOMS.items() if re.search(pattern, words, re.IGNORECASE))
    kind = next(matches, ErrorKind.UNKNOWN)
    retry_after = _delay(words) or _seconds_until_reset(words, now or time.time())
    # Whatever else it says about plans and billing, a limit that names its end needs nobody.
    if retry_after and kind in (ErrorKind.NO_CREDIT, ErrorKind.UNKNOWN):
        kind = ErrorKind.RATE_LIMITED
    return ProviderError(kind, text, retry_after)


def _delay(text: str) -> float | None:
    """Read a wait such as "try again in 2 hours 5 minutes"."""
    if not (match := _DELAY.search(text)):
        return None
    amounts = re.findall(_AMOUNT, match[1].lower())
    return sum(float(number) * _UNIT_SECONDS.get(unit[:3], _UNIT_SECONDS[unit[0]]) for number, unit in amounts)


def _seconds_until_reset(text: str, now: float) -> float | None:
    """Read a reset that is given as a time of day, which is local unless it names a zone."""
    if not (match := _CLOCK_TIME.search(text)):
        return None
    with suppress(ValueError, LookupError, OSError):
        today = datetime.fromtimestamp(now, ZoneInfo(match["zone"]) if match["zone"] else None)
        hour = int(match["hour"]) % 12 + (12 if match["half"].lower() == "pm" else 0)
        reset = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
        if match["month"]:
            month = _MONTHS.index(match["month"].lower()) + 1
            reset = reset.replace(
                year=today.year + (month == 1 and today.month == 12), month=month, day=int(match["day"])
            )
        elif reset < today - timedelta(hours=1):
            # A time that has only just passed is not tomorrow's: the two clocks differ a little.
            reset += timedelta(days=1)
        # The seconds are not printed, so the limit may last until the end of that minute.
        if (seconds := reset.timestamp() + 60 - now) > 0:
            return seconds
    return None
