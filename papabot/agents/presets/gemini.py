"""Drives Gemini CLI."""

import json
import re
from pathlib import Path

from papabot.agents.interface import Site
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.usage import Usage

_RULE = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = {}\ndecision = "allow"\npriority = 100\n'


class GeminiReader(Reader):
    def event(self, event: Event) -> None:
        match event.get("type"):
            case "init":
                self.meter.model = event.get("model")
            case "message" if event["role"] == "assistant":
                self.summary += event["content"]
            case "tool_use":
                # The answer is what it says after its last tool.
                self.say(self.summary)
                self.summary = ""
                self.tool(event["tool_name"], event.get("parameters"))
            case "result":
                self.say(self.summary)
                stats = event.get("stats") or {}
                reads = stats.get("cached", 0)
                if stats.get("total_tokens"):
                    # Thinking tokens are counted only in the total.
                    output = stats["total_tokens"] - stats["input_tokens"]
                    self.meter.add(
                        Usage(input_tokens=stats["input_tokens"] - reads, output_tokens=output, cache_read_tokens=reads)
                    )
                if event["status"] != "success":
                    self.error = " ".join(map(str, event["error"].values()))

    def error_line(self, text: str) -> None:
        if match := re.match(r"Attempt (\d+) failed", text):
            self.retrying(text, int(match[1]))


class Gemini(Preset):
    program = "gemini"
    reader = GeminiReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        policy = site.scratch / "policy.toml"
        commands = (json.dumps(command, ensure_ascii=False) for command in self.allowed(site))
        policy.write_text("".join(map(_RULE.format, commands)), "utf-8")
        # Every worktree is a folder that it has not seen.
        return ["--skip-trust", "--policy", str(policy), "--approval-mode", "auto_edit", "-o", "stream-json"]
