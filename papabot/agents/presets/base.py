"""Runs a coding CLI, and works out from its output why it failed, since exit codes do not say."""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

from papabot.agents.interface import Site, Spec
from papabot.agents.presets import INSTALL
from papabot.core.message import Cause, Failure, Message
from papabot.core.text import one_line, printable
from papabot.core.usage import Usage
from papabot.process.supervisor import Unstartable

Event = dict[str, Any]
# A CLI may ride out a short rate limit by itself, which keeps its session.
MAX_RETRIES = 2
MAX_RETRY_SECONDS = 30

_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|>&|[^&|;\n])+""")


class Diagnosis(Enum):
    """Names a failure of the CLI or its provider, which is not the task's fault. The value is shown to the user."""

    NO_CREDIT = "its account is empty or out of quota. Top it up"
    REFUSED_LOGIN = "its key or login was refused. Set its key, or run it by hand and log in"
    UNREACHABLE = "it cannot reach its server. Check the network and its base URL"
    RATE_LIMITED = "it is rate limited"
    BAD_ARGUMENT = "it does not know that model or argument. Check its table in papabot.toml, and its version"

    @property
    def is_transient(self) -> bool:
        return self in (Diagnosis.UNREACHABLE, Diagnosis.RATE_LIMITED)


# The first match wins, since an empty account often comes as a 429.
_SYMPTOMS = {
    Diagnosis.NO_CREDIT: r"credit balance|insufficient.(quota|balance)|billing.error|plan and billing"
    r"|daily quota|TerminalQuota|\b402\b",
    Diagnosis.REFUSED_LOGIN: r"\b40[13]\b|authenticat|unauthori[sz]ed"
    r"|(invalid|incorrect|missing).{0,20}(api.?key|auth)|key not valid|not logged in|/login|auth (method|type)"
    r"|api.?key.{0,30}(not set|must be set|not found|is missing)|missing environment variable",
    Diagnosis.UNREACHABLE: r"ECONNREFUSED|ENOTFOUND|connection.?(refused|error|failed)|(unable to|cannot) connect"
    r"|fetch failed|error sending request",
    Diagnosis.RATE_LIMITED: r"\b(429|50[0234]|529)\b|high demand|server.error|rate.?limit|too many requests"
    r"|usage limit|hit your.{0,20}limit|overloaded|exhausted",
    Diagnosis.BAD_ARGUMENT: r"\b404\b|model.{0,60}(not.?found|not exist)|unknown model"
    r"|(unknown|unrecognized|unexpected) (option|argument)",
}


def diagnose(error: str) -> Diagnosis | None:
    """Return what a CLI's error means, or None if the failure may be the task's."""
    return next((found for found, pattern in _SYMPTOMS.items() if re.search(pattern, error, re.IGNORECASE)), None)


class Reader(ABC):
    """Follows one run of a CLI. It turns events into readable progress, and notes the outcome."""

    def __init__(self, spec: Spec, site: Site) -> None:
        self.spec = spec
        self.site = site
        self.meter = site.meter
        self.summary = ""
        # This is the CLI's own account of why it failed, never the model's words, which may mention any error.
        self.error = ""
        self.retry_after: float | None = None
        self.started = False

    @abstractmethod
    def event(self, event: Event) -> None: ...

    def read(self, text: str, is_error: bool) -> None:
        if is_error:
            self.say(text)
            self.error_line(text)
        else:
            self.line(text)

    def error_line(self, text: str) -> None:  # noqa: B027 (few CLIs say anything of use there)
        """Read a line of stderr."""

    def line(self, text: str) -> None:
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            return self.say(text)
        try:
            return self.event(event)
        except (LookupError, TypeError, AttributeError, ValueError):
            return self.say(f"[papabot] an event that this version cannot read: {one_line(text, 200)}")

    def close(self) -> None:  # noqa: B027 (most readers have nothing left to do)
        """Finish reading. It is called however the run ended."""

    def say(self, text: str) -> None:
        if text.strip():
            self.site.supervisor.log.say(text.rstrip())

    def tool(self, name: str, arguments: object) -> None:
        """Log a tool call. The model will be called again, so this is the moment to stop at a limit."""
        values = arguments.values() if isinstance(arguments, dict) else [arguments]
        keys = ("command", "file_path", "filePath", "path", "pattern")
        named = [arguments[key] for key in keys if isinstance(arguments, dict) and key in arguments]
        subject = str(next(iter([*named, *values]), "")).replace(f"{self.site.worktree}/", "")
        self.started = True
        self.say(f"> {name} {one_line(subject, 160)}")

    def retrying(self, error: str, attempt: int, seconds: float | None = None) -> None:
        """Stop a CLI whose retries are not worth waiting for. Left alone, CLIs retry even a bad key for minutes."""
        self.retry_after = seconds
        waited_enough = attempt > MAX_RETRIES or (seconds or 0) > MAX_RETRY_SECONDS
        if (diagnosis := diagnose(error)) and (waited_enough or not diagnosis.is_transient):
            raise self.failure(diagnosis, error)

    def failure(self, diagnosis: Diagnosis, error: str) -> Failure:
        what, said = f"agent {self.spec.name}", one_line(error, 300)
        if diagnosis is Diagnosis.RATE_LIMITED:
            return Failure(f"{what} is rate limited", said, Cause.RATE_LIMIT, self.retry_after)
        return Failure(f"{what} cannot start: {diagnosis.value} ({said})", cause=Cause.UNAVAILABLE)


class Preset(ABC):
    program: ClassVar[str]
    reader: ClassVar[type[Reader]]
    model_flag: ClassVar[str] = "--model"

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._command = spec.command(self.program, f"Install it: {INSTALL[self.program]}")

    @abstractmethod
    def arguments(self, site: Site, prompt: Path) -> list[str]: ...

    def variables(self, site: Site) -> dict[str, str]:
        return {}

    def allowed(self, site: Site) -> list[str]:
        """Return the commands that it may run, with any arguments. CLIs judge each part of a pipeline alone."""
        parts = (part.strip() for check in site.rules.checks for part in _SIMPLE_COMMAND.findall(check))
        plain = [part for part in parts if part and not re.search(r"[(),*{}]", part)]
        return list(dict.fromkeys([*plain, *self.spec.table.allow]))

    def reply(self, request: Message, site: Site) -> Message:
        table, what = self.spec.table, f"agent {self.spec.name}"
        prompt = site.scratch / "prompt.md"
        prompt.write_text(request.content, "utf-8")
        model = [self.model_flag, table.model] if table.model else []
        argv = [*self._command, *self.arguments(site, prompt), *model, *table.args]
        reader = self.reader(self.spec, site)
        site.meter.model = table.model
        try:
            env = {"NO_COLOR": "1", **self.variables(site), **table.env}
            outcome = site.supervisor.run(what, argv, stdin=prompt, env=env, read=reader.read)
        except Unstartable as error:
            raise Failure(str(error), cause=Cause.UNAVAILABLE) from None
        finally:
            with suppress(OSError, ValueError, LookupError):
                reader.close()
            if (usage := site.meter.usage) and (price := table.price(usage)) is not None:
                site.meter.usage = usage.replace(cost=price, partial=False)
        if not reader.error and not outcome.code:
            site.meter.usage = site.meter.usage or Usage()
            return request.answer(printable(reader.summary).strip())
        site.meter.check()
        # Once it has begun, stderr also carries the output of its commands, which proves nothing.
        account = reader.error or ("" if reader.started else outcome.output)
        if diagnosis := diagnose(account):
            raise reader.failure(diagnosis, account)
        raise Failure(f"{what} failed: {one_line(reader.error, 300) or outcome.ending}", outcome.output)
