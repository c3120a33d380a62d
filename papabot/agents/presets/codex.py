"""Codex. Its own sandbox confines commands to the worktree, so it needs no list of them."""

from pathlib import Path

from papabot.agents.interface import Site
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.usage import Usage


class CodexReader(Reader):
    _outages = 0

    def event(self, event: Event) -> None:
        item = event.get("item") or {}
        match event.get("type"), item.get("type"):
            case "item.started", "command_execution":
                self.tool("run", item["command"])
            case "item.completed", "file_change":
                self.tool("edit", ", ".join(change["path"] for change in item["changes"]))
            case "item.completed", "agent_message":
                self.summary = item["text"]
                self.say(self.summary)
            case "turn.completed", _:
                counts = event["usage"]
                reads = counts.get("cached_input_tokens", 0)
                fresh = max(counts["input_tokens"] - reads, 0)
                self.meter.add(
                    Usage(input_tokens=fresh, output_tokens=counts["output_tokens"], cache_read_tokens=reads)
                )
            case "turn.failed", _:
                self.error = event["error"]["message"]
            case "error", _:
                # Retries and warnings come as errors too. Without a network, it would retry for ever.
                self.say(event["message"])
                if "waiting for network" in event["message"]:
                    self._outages += 1
                    self.retrying(event["message"], self._outages)


class Codex(Preset):
    program = "codex"
    reader = CodexReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        return ["exec", "--json", "--sandbox", "workspace-write", "-c", 'approval_policy="never"', "-"]
