"""Follows one run of a coding CLI: its progress, its spend, its errors and its signs of life."""

import json
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.tally import Tally
from papabot.agents.provider_errors import RETRY_WINDOW_SECONDS, ErrorKind, ProviderError, classify
from papabot.core.message import Failure
from papabot.core.text import one_line
from papabot.core.times import format_duration
from papabot.core.usage import skipping_unreadable_usage
from papabot.process.streams import Input
from papabot.process.supervisor import Outcome

Event = dict[str, Any]
# Until the model has answered there is little to lose by handing the task back, so a CLI gets only a few retries.
_FIRST_RETRIES = 3
# A longer wait comes from the provider, and is spent in a pause that all executors share.
_LONGEST_DELAY_SECONDS = 45
# A test suite may be silent for a long time, so `stall_after` is this much longer while a command runs.
_COMMAND_STALL_FACTOR = 3


class RunEnded(Exception):
    """A reader raises this to end a CLI that has given its result and has not exited."""


class Reader(ABC):
    """Turns a CLI's events into readable progress, and notes the outcome."""

    # Whether the CLI's stdin stays open, so that it can take a person's messages while it works.
    is_interactive: ClassVar[bool] = False

    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        self.spec = spec
        self.site = site
        self.prompt = prompt
        self.name = f"agent {spec.name}"
        self.env = {**site.supervisor.env, **spec.env}
        self.meter = site.meter
        self.tally = Tally(spec.table, site)
        self.input = Input()
        self.summary = ""
        # This is the CLI's own account of why it failed, never the model's words, which may mention any error.
        self.error: ProviderError | None = None
        # This is the error that the CLI is retrying by itself.
        self.retried_error: ProviderError | None = None
        # Whether the model has replied in this run.
        self.answered = False
        # These are the ids of the tool calls that have not returned.
        self.open_tools: set[str] = set()
        self._retries = 0
        self._retrying_since = self._heard_at = time.monotonic()

    @abstractmethod
    def event(self, event: Event) -> None: ...

    def start(self) -> None:  # noqa: B027 (most CLIs read their prompt from a file)
        """Send an interactive CLI its first input."""

    def deliver(self, message: str) -> None:
        """Pass a person's message to an interactive CLI."""
        raise NotImplementedError

    def count_spend(self) -> None:  # noqa: B027 (most CLIs report their spend in their events)
        """Read the usage that the CLI has written to its own files."""

    def error_line(self, text: str) -> None:  # noqa: B027 (few CLIs say anything of use there)
        """Read a line of stderr."""

    def read(self, text: str, is_error: bool) -> None:
        if is_error:
            self.say(text)
            self.error_line(text)
        elif text:
            self.line(text)

    def line(self, text: str) -> None:
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            return self.say(one_line(text, 2000))
        self.note_life()
        try:
            return self.event(event)
        except (LookupError, TypeError, AttributeError, ValueError):
            return self.say(f"[papabot] an event that this version cannot read: {one_line(text, 200)}")

    def tick(self) -> None:
        """Do what does not wait for output: count the spend, pass messages on, and end a stalled run."""
        self.update_spend()
        if self.takes_message and (message := self.site.inbox.take()):
            self.say("[papabot] a person's message is passed to the agent")
            self.deliver(message)
        limit = self.spec.table.stall_after or self.site.rules.stall_after
        limit *= _COMMAND_STALL_FACTOR if self.open_tools else 1
        if time.monotonic() - self._heard_at > limit:
            raise Failure(f"{self.name} stalled: it showed no sign of life for {format_duration(limit)}")

    @property
    def takes_message(self) -> bool:
        """Whether a message that is sent now would reach the model."""
        return self.is_interactive and not self.input.is_closed

    def is_wanted(self) -> bool:
        """Whether the CLI may go on running."""
        return self.site.supervisor.wanted()

    def has_succeeded(self, outcome: Outcome) -> bool:
        return not self.error and not outcome.code

    def state_folder(self, variable: str, default: str) -> Path:
        """Return the folder that the variable names, or else the default one in the home folder."""
        return Path(self.env.get(variable) or Path(self.env.get("HOME") or Path.home(), default))

    def update_spend(self) -> None:
        # The CLI's files are no public interface. If they change, its total at the end still counts.
        with skipping_unreadable_usage():
            self.count_spend()

    def note_life(self) -> None:
        self._heard_at = time.monotonic()

    def note_answer(self) -> None:
        self.answered, self.retried_error, self._retries = True, None, 0

    def say(self, text: str) -> None:
        if text.strip():
            self.site.supervisor.log.say(text.rstrip())

    def log_tool(self, name: str, arguments: object) -> None:
        values = arguments.values() if isinstance(arguments, dict) else [arguments]
        keys = ("command", "file_path", "filePath", "path", "pattern")
        named = [arguments[key] for key in keys if isinstance(arguments, dict) and key in arguments]
        subject = str(next(iter([*named, *values]), "")).replace(f"{self.site.worktree}/", "")
        self.say(f"> {name} {one_line(subject, 160)}")

    def tool(self, name: str, arguments: object) -> None:
        """Log a tool call. The model will be called again, so this is the moment to stop at a limit."""
        self.note_answer()
        self.log_tool(name, arguments)
        self.update_spend()
        self.meter.check()

    def retrying(self, text: str, seconds: float | None = None) -> None:
        """Note that the CLI retries a request after `seconds`, and stop it if that is not worth waiting for.

        Left alone, CLIs retry even a bad key for minutes.
        """
        self.note_life()
        if not self._retries:
            self._retrying_since = time.monotonic()
        self._retries += 1
        error = self.retried_error = classify(text)
        if (delay := max(seconds or 0, error.retry_after or 0)) > _LONGEST_DELAY_SECONDS:
            raise self.failure(replace(error, retry_after=delay))
        if self.answered and not error.kind.needs_person:
            gives_up = time.monotonic() - self._retrying_since > RETRY_WINDOW_SECONDS
        else:
            gives_up = self._retries > _FIRST_RETRIES or error.kind is ErrorKind.NO_CREDIT
        if gives_up:
            raise self.failure(error)

    def failure(self, error: ProviderError) -> Failure:
        return error.failure(self.name, answered=self.answered)
