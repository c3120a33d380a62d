"""The two plainest agents: a task's own `run` command, and any program that reads a prompt."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from papabot.agents.interface import Site
from papabot.core.errors import BadInput, Invalid
from papabot.core.message import Cause, Failure, Message, Usage
from papabot.core.model import Model, explain
from papabot.core.strict_json import MAX_BYTES, parse_object
from papabot.core.text import printable
from papabot.process.supervisor import Unstartable


class RunAgent:
    def reply(self, request: Message, site: Site) -> Message:
        site.supervisor.shell("run", request.task.input)
        return request.answer("")


class Report(Model):
    """What a command may write to PAPABOT_RESULT_FILE."""

    summary: str = ""
    usage: Usage | None = None


class CommandAgent:
    def __init__(self, name: str, argv: Sequence[str], root: Path) -> None:
        """A relative path is looked for in the workspace first, and then in the worktree."""
        self._name = name
        program = argv[0]
        if "/" in program and (in_workspace := root / Path(program).expanduser()).exists():
            program = str(in_workspace)
        if (Path(program).is_absolute() or "/" not in program) and not shutil.which(program):
            cause = "is not executable" if "/" in program and Path(program).exists() else "was not found"
            raise BadInput(
                f'agent {name} cannot start: {program} {cause}. Check "command" under [agents.{name}]'
            )
        self._argv = [program, *argv[1:]]

    def reply(self, request: Message, site: Site) -> Message:
        prompt, result = site.scratch / "prompt.md", site.scratch / "result.json"
        prompt.write_text(request.content, "utf-8")
        env = {"PAPABOT_PROMPT_FILE": str(prompt), "PAPABOT_RESULT_FILE": str(result)}
        what = f"agent {self._name}"
        try:
            outcome = site.supervisor.run(what, self._argv, stdin=prompt, env=env)
        except Unstartable as error:
            raise Failure(str(error), cause=Cause.UNAVAILABLE) from None
        if outcome.code == os.EX_TEMPFAIL:
            raise Failure(f"{what} is rate limited", outcome.output, Cause.RATE_LIMIT)
        if outcome.code:
            raise Failure(f"{what} {outcome.ending}", outcome.output)
        report = _read_report(result)
        return request.answer(printable(report.summary), usage=report.usage)


def _read_report(path: Path) -> Report:
    if not path.is_file() or path.stat().st_size == 0:
        return Report()
    try:
        with path.open("rb") as file:
            document = parse_object(file.read(MAX_BYTES + 1))
        return Report.model_validate({key: value for key, value in document.items() if value is not None})
    except Invalid as error:
        raise Failure(f"PAPABOT_RESULT_FILE cannot be read: {error.cause}") from None
    except ValidationError as error:
        raise Failure(f"PAPABOT_RESULT_FILE cannot be read: {explain(error.errors()[0])}") from None
