"""Drives aider, which prints prose and exits 0 whatever happened."""

import json
import os
import re
import shlex
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.usage import Usage, total

_EVENTS = "aider-events.jsonl"
_QUIET = (
    "auto-commits dirty-commits gitignore suggest-shell-commands check-update show-release-notes analytics "
    "pretty stream fancy-input show-model-warnings detect-urls auto-lint"
)


class AiderReader(Reader):
    def __init__(self, spec: Spec, site: Site) -> None:
        super().__init__(spec, site)
        self._prose: list[str] = []
        self._retries = 0

    def line(self, text: str) -> None:
        self.say(text)
        if text.startswith("Tokens: "):
            # A reply has come, so all since the last one was the model's, even if it looked like an error.
            self.summary = re.split(r"\n\S+\n(?:```|<<<<<<<)", "\n".join(self._prose))[0]
            self._prose, self._retries, self.error, self.started = [], 0, "", True
        elif re.match(r"litellm\.\w+Error", text) or text.startswith("No LLM model was specified"):
            self.error = text
        elif text.startswith("Retrying in ") and self.error:
            self._retries += 1
            self.retrying(self.error, self._retries)
        elif self.error:
            self.error = f"{self.error} {text}"[:2000]
        elif match := re.match(r"(?:Main m|M)odel: (\S+)", text):
            self.meter.model = match[1]
        elif text.startswith("Repo-map:"):
            self._prose = []
        # Before the reply, it names the files that it adds to the chat.
        elif self._prose or (text.strip() and not os.path.lexists(self.site.worktree / text)):
            self._prose = [*self._prose[:200], text]

    def event(self, event: Event) -> None:
        """Do nothing, since aider's output has no events."""

    def close(self) -> None:
        events = map(json.loads, (self.site.scratch / _EVENTS).read_bytes().splitlines())
        sends = [event["properties"] for event in events if event["event"] == "message_send"]
        self.meter.usage = total(
            Usage(input_tokens=s["prompt_tokens"], output_tokens=s["completion_tokens"], cost=s["cost"] or None)
            for s in sends
        )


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

    def variables(self, site: Site) -> dict[str, str]:
        # It wraps its output to the terminal's width, in the middle of error messages too.
        return {"COLUMNS": "10000", "PYTHONUNBUFFERED": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
