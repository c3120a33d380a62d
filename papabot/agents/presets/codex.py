"""Drives Codex. Its own sandbox confines writes to the worktree and /tmp, so it needs no list of commands."""

import json
import os
from pathlib import Path

from papabot.agents.interface import Site
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.usage import Usage


class CodexReader(Reader):
    _outages = 0
    _thread = ""
    _offset = 0

    def event(self, event: Event) -> None:
        item = event.get("item") or {}
        match event.get("type"), item.get("type"):
            case "thread.started", _:
                self._thread = event["thread_id"]
            case "item.started", "command_execution":
                self._step("run", item["command"])
            case "item.completed", "file_change":
                self._step("edit", ", ".join(change["path"] for change in item["changes"]))
            case "item.completed", "agent_message":
                self.summary = item["text"]
                self.say(self.summary)
            case "turn.completed", _:
                self._count(event["usage"])
                self._thread = ""
            case "turn.failed", _:
                self.error = event["error"]["message"]
            case "error", _:
                # Retries and warnings come as errors too. Without a network, it would retry for ever.
                self.say(event["message"])
                if "waiting for network" in event["message"]:
                    self._outages += 1
                    self.retrying(event["message"], self._outages)

    def close(self) -> None:
        self._follow_session()

    def _step(self, name: str, subject: str) -> None:
        self.tool(name, subject)
        self._follow_session()
        self.meter.check()

    def _follow_session(self) -> None:
        """Read the usage so far from the session file, since the output has it only at the very end."""
        home = Path((os.environ | self.spec.table.env).get("CODEX_HOME") or Path.home() / ".codex")
        for path in home.glob(f"sessions/*/*/*/*{self._thread}.jsonl") if self._thread else ():
            with path.open("rb") as file:
                file.seek(self._offset)
                lines = file.read().rpartition(b"\n")[0]
            self._offset += len(lines)
            for line in lines.splitlines():
                if b'"token_count"' in line and (info := json.loads(line)["payload"].get("info")):
                    self._count(info["total_token_usage"])

    def _count(self, counts: Event) -> None:
        reads = counts.get("cached_input_tokens", 0)
        fresh = max(counts["input_tokens"] - reads, 0)
        self.meter.usage = Usage(input_tokens=fresh, output_tokens=counts["output_tokens"], cache_read_tokens=reads)


class Codex(Preset):
    program = "codex"
    reader = CodexReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        return ["exec", "--json", "--sandbox", "workspace-write", "-c", 'approval_policy="never"', "-"]
