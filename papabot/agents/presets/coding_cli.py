"""Runs a coding CLI, and works out from its output why it failed, since exit codes do not say."""

import re
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from papabot.agents.confinement import clis_named_by, sandbox_for
from papabot.agents.interface import Site, Spec
from papabot.agents.presets import INSTALL
from papabot.agents.presets.allow_list import allowed_commands, prompt_section
from papabot.agents.presets.reader import Reader, RunEnded
from papabot.agents.prices import load_prices
from papabot.agents.provider_errors import classify
from papabot.core.message import Cause, Failure, Message
from papabot.core.text import printable
from papabot.core.usage import Usage, total
from papabot.process.environment import child_environment
from papabot.process.files import write_atomically
from papabot.process.supervisor import Outcome, Supervisor, Unstartable

_LOGIN_CHECK_SECONDS = 30


class _SessionLost(Exception):
    """The CLI cannot go on with the session that it was asked to resume."""


class Preset(ABC):
    program: ClassVar[str]
    reader: ClassVar[type[Reader]]
    model_flag: ClassVar[str] = "--model"
    # If this variable is set, the CLI pays with it even though it has a subscription.
    key_variable: ClassVar[str | None] = None
    # The arguments with which the CLI says how it is logged in, and what it then prints for a subscription.
    login_check: ClassVar[tuple[tuple[str, ...], str]] = ((), "")

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._command = self.command()

    def command(self) -> list[str]:
        return self.spec.command(self.program, f"Install it: {INSTALL[self.program]}")

    @abstractmethod
    def arguments(self, site: Site, prompt: Path) -> list[str]: ...

    def last_arguments(self, site: Site) -> list[str]:
        """Return the arguments that follow the user's own."""
        return []

    def variables(self, site: Site) -> dict[str, str]:
        return {}

    def allowed(self, site: Site) -> list[str]:
        """Return the commands that it may run, with any arguments, unless it `runs_anything`."""
        return allowed_commands(site.worktree, site.rules.checks, self.spec.table.allow)

    def runs_anything(self, site: Site) -> bool:
        """Whether it may run any command, which is safe only in a sandbox."""
        return site.supervisor.sandbox.is_active

    @property
    def takes_messages(self) -> bool:
        return self.reader.is_interactive

    @property
    def payer(self) -> str | None:
        """Say what pays for this agent, if the CLI has a choice between a subscription and a key."""
        if self._has_stray_key:
            return f"its subscription, and not {self.key_variable}"
        if self.key_variable and (child_environment() | self.spec.env).get(self.key_variable):
            return self.key_variable
        return self.key_variable and "its own login"

    @cached_property
    def _has_stray_key(self) -> bool:
        """Whether the CLI has a subscription, and the environment a key that the agent's table does not name."""
        env, (arguments, subscribed) = child_environment(), self.login_check
        if not self.key_variable or self.key_variable in self.spec.table.env or not env.pop(self.key_variable, None):
            return False
        with suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryDirectory() as folder:
            status = subprocess.run(
                [*self._command, *arguments],
                cwd=folder,
                env=env | self.spec.env,
                input=b"",
                capture_output=True,
                timeout=_LOGIN_CHECK_SECONDS,
            )
            return not status.returncode and bool(re.search(subscribed.encode(), status.stdout + status.stderr))
        return False

    def reply(self, request: Message, site: Site) -> Message:
        load_prices()
        if site.session.id:
            site.supervisor.log.say(f"[papabot] resuming session {site.session.id}")
            try:
                return request.answer(self._run(site, site.session.follow_up))
            except _SessionLost:
                site.supervisor.log.say("[papabot] the session cannot be resumed, so it starts from the full prompt")
                site.session.forget()
        commands = [] if self.runs_anything(site) else self.allowed(site)
        prompt = f"{request.content}\n{site.filter(prompt_section(commands))}" if commands else request.content
        return request.answer(self._run(site, prompt))

    def make_reader(self, site: Site, prompt: str) -> Reader:
        return self.reader(self.spec, site, prompt)

    def supervisor(self, site: Site) -> Supervisor:
        """Return the supervisor that runs the CLI."""
        supervisor, env = site.supervisor, {**site.supervisor.env, **self.spec.env}
        clis = [self.program] if self.program in INSTALL else clis_named_by([*self._command, *self.spec.table.args])
        sandbox = sandbox_for(supervisor.sandbox, clis, env, runs_anything=self.runs_anything(site))
        supervisor = supervisor.within(sandbox)
        if self._has_stray_key:
            return replace(supervisor, env={k: v for k, v in supervisor.env.items() if k != self.key_variable})
        return supervisor

    def _run(self, site: Site, prompt: str) -> str:
        """Run the CLI once, and return its summary."""
        table, session, is_resumed = self.spec.table, site.session, site.session.id is not None
        site.meter.check()
        site.meter.model = table.model
        write_atomically(prompt_file := site.scratch / "prompt.md", prompt.encode(), durable=False)
        model = [self.model_flag, table.model] if table.model and self.model_flag else []
        argv = [*self._command, *self.arguments(site, prompt_file), *model, *table.args, *self.last_arguments(site)]
        reader = self.make_reader(site, prompt)
        reader.start()
        try:
            outcome = replace(self.supervisor(site), wanted=reader.is_wanted).run(
                reader.name,
                argv,
                stdin=reader.input if reader.is_interactive else prompt_file,
                env={"NO_COLOR": "1", **self.variables(site), **self.spec.env},
                read=reader.read,
                tick=reader.tick,
            )
        except Unstartable as error:
            raise Failure(str(error), cause=Cause.UNAVAILABLE) from None
        except RunEnded:
            outcome = Outcome(0, "")
        except Failure as failure:
            # Time that ran out while the provider was failing is not the task's fault.
            if failure.cause is Cause.FAILED and reader.retried_error:
                raise reader.failure(reader.retried_error) from None
            raise
        finally:
            reader.update_spend()
            session.usage = total([session.usage, reader.tally.usage])
            if reader.answered:
                session.follow_up = ""
            elif not is_resumed:
                # The model never answered, so the session may lack the prompt, and holds nothing worth resuming.
                session.forget()
        if reader.has_succeeded(outcome):
            site.meter.usage = site.meter.usage or Usage()
            return printable(reader.summary).strip()
        site.meter.check()
        raise _failure(reader, outcome, is_resumed=is_resumed)


def _failure(reader: Reader, outcome: Outcome, *, is_resumed: bool) -> Exception:
    """Work out why a run has failed."""
    error = reader.error or reader.retried_error
    # Once the model has answered, stderr also carries the output of its commands, which proves nothing.
    if error is None and outcome.output and not reader.answered:
        error = classify(outcome.output)
    if is_resumed and not reader.answered and (error is None or error.kind.may_be_the_sessions):
        return _SessionLost()
    if error:
        return reader.failure(error)
    return Failure(f"{reader.name} failed: it {outcome.ending}", outcome.output)
