"""Drives aider, which prints prose and exits 0 whatever happened."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Event, Reader
from papabot.agents.provider_errors import classify
from papabot.core.usage import Usage

_EVENTS = "aider-events.jsonl"
_QUIET = (
    "auto-commits dirty-commits gitignore suggest-shell-commands check-update show-release-notes analytics "
    "pretty stream fancy-input show-model-warnings detect-urls auto-lint"
)


class AiderReader(Reader):
    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        super().__init__(spec, site, prompt)
        self._prose: list[str] = []
        self._events = site.scratch / _EVENTS
        self._events.unlink(missing_ok=True)

    def line(self, text: str) -> None:
        self.say(text)
        self.note_life()
        if text.startswith("Tokens: "):
            # A reply has come, so all since the last one was the model's, even if it looked like an error.
            self.summary = re.split(r"\n\S+\n(?:```|<<<<<<<)", "\n".join(self._prose))[0]
            self._prose, self.error = [], None
            self.note_answer()
            # From here on it may be running the checks, and it does not say when.
            self.open_tools.add("checks")
        elif re.match(r"litellm\.\w+Error", text) or text.startswith("No LLM model was specified"):
            self.error = classify(text)
        elif text.startswith("Retrying in ") and self.error:
            self.retrying(self.error.text)
        elif self.error:
            self.error = classify(f"{self.error.text} {text}"[:2000])
        elif match := re.match(r"(?:Main m|M)odel: (\S+)", text):
            self.meter.model = match[1]
        elif text.startswith("Repo-map:"):
            self._prose = []
        # Before the reply, it names the files that it adds to the chat.
        elif self._prose or (text.strip() and not os.path.lexists(self.site.worktree / text)):
            self._prose = [*self._prose[:200], text]

    def event(self, event: Event) -> None:
        """Do nothing, since aider's output has no events."""

    def count_spend(self) -> None:
        with suppress(OSError):
            events = map(json.loads, self._events.read_bytes().splitlines())
            for number, send in enumerate(event["properties"] for event in events if event["event"] == "message_send"):
                usage = Usage.reported(
                    input_tokens=send["prompt_tokens"],
                    output_tokens=send["completion_tokens"],
                    cost=send["cost"] or None,
                )
                self.tally.count_reply(str(number), self.meter.model, usage)


class Aider(Preset):
    program = "aider"
    reader = AiderReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        checks = " && ".join(f"sh -c {shlex.quote(check)}" for check in site.rules.checks)
        files = {"chat-history-file": "chat.md", "input-history-file": "input.txt", "analytics-log": _EVENTS}
        return [
            # It has no tools: this accepts its own questions, such as whether to create a file.
            *("--message-file", str(prompt), "--yes-always", "--disable-playwright"),
            *(f"--no-{option}" for option in _QUIET.split()),
            *(f"--{option}={site.scratch / name}" for option, name in files.items()),
            *(["--auto-test", f"--test-cmd={checks}"] if checks else []),
        ]

    def allowed(self, site: Site) -> list[str]:
        """Return no commands, since its model has no tool to run one."""
        return []

    def runs_anything(self, site: Site) -> bool:
        return False

    def variables(self, site: Site) -> dict[str, str]:
        # It wraps its output to the terminal's width, in the middle of error messages too.
        return {"COLUMNS": "10000", "PYTHONUNBUFFERED": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
