"""Provides the two simplest agents: a task's own `run` command, and any program that reads a prompt."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from papabot.agents.confinement import sandbox_for_command
from papabot.agents.interface import Site, Spec
from papabot.core.agent_result import AgentResult, parse_result
from papabot.core.errors import Invalid
from papabot.core.message import Cause, Failure, Message
from papabot.core.strict_json import MAX_BYTES, parse_object
from papabot.core.text import printable
from papabot.core.usage import Usage
from papabot.process.files import write_atomically
from papabot.process.supervisor import Unstartable


@dataclass(frozen=True)
class RunAgent:
    # The command is not taken from the request, since the outbound filter may have changed that.
    command: str

    def reply(self, request: Message, site: Site) -> Message:
        # The command is the user's own, such as a deploy, so it is not confined.
        site.supervisor.within(site.supervisor.sandbox.lifted()).shell("run", self.command)
        return request.answer("")


class CommandAgent:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._argv = [*spec.command(), *spec.table.args]

    def reply(self, request: Message, site: Site) -> Message:
        prompt, result_file = site.scratch / "prompt.md", site.scratch / "result.json"
        # An earlier start of the agent may have left a link there, and this does not follow it.
        write_atomically(prompt, request.content.encode(), durable=False)
        result_file.unlink(missing_ok=True)
        table, what = self._spec.table, f"agent {self._spec.name}"
        env = {**self._spec.env, "PAPABOT_PROMPT_FILE": str(prompt), "PAPABOT_RESULT_FILE": str(result_file)}
        sandbox = sandbox_for_command(site.supervisor.sandbox, self._argv, {**site.supervisor.env, **env})
        try:
            outcome = site.supervisor.within(sandbox).run(what, self._argv, stdin=prompt, env=env)
        except Unstartable as error:
            raise Failure(str(error), cause=Cause.UNAVAILABLE) from None
        finally:
            if usage := _read_usage(result_file):
                site.meter.add(usage if usage.cost is not None else usage.replace(cost=table.price(usage)))
        if outcome.code == os.EX_TEMPFAIL:
            # The program has asked for a pause itself, so it is waited for without a time limit.
            raise Failure(f"{what} is rate limited", outcome.output, Cause.RATE_LIMIT, retry_after=0)
        if outcome.code:
            raise Failure(f"{what} {outcome.ending}", outcome.output)
        result = _read_result(result_file).replace(usage=None)
        # Without a result in the file, what it printed is its reply, like any other agent's.
        return (
            request.answer(printable(result.summary), result=result)
            if result != AgentResult()
            else request.answer(outcome.tail)
        )


def _read_result(path: Path) -> AgentResult:
    try:
        return parse_result(_read_document(path))
    except Invalid as error:
        raise Failure(f"PAPABOT_RESULT_FILE cannot be read: {error.cause}") from None


def _read_usage(path: Path) -> Usage | None:
    """Read the usage alone, since it was spent even if the rest of the result is wrong."""
    with suppress(Invalid):
        return parse_result({"usage": _read_document(path).get("usage")}).usage
    return None


def _read_document(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size == 0:
        return {}
    with path.open("rb") as file:
        # Python's own encoder writes NaN for a cost that it could not work out.
        return parse_object(file.read(MAX_BYTES + 1), nan_as_null=True)
