"""Drives Gemini CLI."""

import json
import re
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Event, Reader
from papabot.agents.presets.tally import Transcripts
from papabot.agents.provider_errors import classify
from papabot.core.usage import Usage, skipping_unreadable_usage
from papabot.process.files import write_atomically

_RULE = '[[rule]]\ntoolName = "run_shell_command"\n{}\ndecision = "allow"\npriority = 100\n'
_ANY_SYNTAX = "allowRedirection = true\nallowCommandSubstitution = true"


class GeminiReader(Reader):
    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        super().__init__(spec, site, prompt)
        self._transcripts = Transcripts(b'"tokens"')
        self._session = ""

    def event(self, event: Event) -> None:
        match event.get("type"):
            case "init":
                self.meter.model, self._session = event.get("model"), event["session_id"]
            case "message" if event["role"] == "assistant":
                self.note_answer()
                self.summary += event["content"]
            case "tool_use":
                # The answer is what it says after its last tool.
                self.say(self.summary)
                self.summary = ""
                self.open_tools.add(event.get("tool_id", ""))
                self.tool(event["tool_name"], event.get("parameters"))
            case "tool_result":
                self.open_tools.discard(event.get("tool_id", ""))
                self.update_spend()
                self.meter.check()
            case "result":
                self.say(self.summary)
                self.update_spend()
                with skipping_unreadable_usage():
                    stats = event["stats"]
                    self.tally.count_total(_usage(stats["total_tokens"], stats["input_tokens"], stats.get("cached", 0)))
                if event["status"] != "success":
                    self.error = classify(" ".join(map(str, event["error"].values())))

    def tick(self) -> None:
        super().tick()
        # A reply's usage is written after its tool has begun, and by the time that returns it is too late to stop.
        if self.open_tools:
            self.meter.check()

    def error_line(self, text: str) -> None:
        if re.match(r"Attempt \d+ failed", text):
            # It retries only what passes, but a limit by the minute has the same words as an empty account.
            self.retrying(text.replace("plan and billing", "rate limit"))

    def count_spend(self) -> None:
        """Read each reply's usage from the session files, since the output has only a total at the very end."""
        if not self._session:
            return
        projects = self.state_folder("GEMINI_CLI_HOME", "") / ".gemini/tmp"
        patterns = (f"*/chats/session-*-{self._session[:8]}.jsonl", f"*/chats/{self._session}/*.jsonl")
        for record in self._transcripts.new_records(path for pattern in patterns for path in projects.glob(pattern)):
            if counts := record.get("tokens"):
                usage = _usage(counts["total"], counts["input"], counts["cached"])
                self.meter.model = record["model"]
                self.tally.count_reply(record["id"], record["model"], usage)


def _usage(total: int, prompt: int, cached: int) -> Usage:
    # Thinking tokens are counted only in the total.
    return Usage(input_tokens=prompt - cached, output_tokens=total - prompt, cache_read_tokens=cached)


class Gemini(Preset):
    program = "gemini"
    reader = GeminiReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        policy = site.scratch / "policy.toml"
        prefixes = f"commandPrefix = {json.dumps(self.allowed(site), ensure_ascii=False)}"
        rule = _RULE.format(_ANY_SYNTAX if self.runs_anything(site) else prefixes)
        write_atomically(policy, rule.encode(), durable=False)
        # Every worktree is a folder that it has not seen.
        return ["--skip-trust", "--policy", str(policy), "--approval-mode", "auto_edit", "-o", "stream-json"]

    def variables(self, site: Site) -> dict[str, str]:
        return {"GEMINI_SANDBOX": "false"} if self.runs_anything(site) else {}
