"""Drives Codex."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Event, Reader
from papabot.agents.presets.tally import Transcripts
from papabot.agents.provider_errors import classify
from papabot.core.usage import Usage, skipping_unreadable_usage
from papabot.process.sandbox import locations
from papabot.process.sandbox.user_home import UserHome


class CodexReader(Reader):
    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        super().__init__(spec, site, prompt)
        self._transcripts = Transcripts(b'"token_')
        self._sessions = self.state_folder("CODEX_HOME", ".codex") / "sessions"
        self._thread = ""
        self._own_files: list[Path] = []

    def event(self, event: Event) -> None:
        item = event.get("item") or {}
        match event.get("type"), item.get("type"):
            case "thread.started", _:
                self._thread = self.site.session.id = event["thread_id"]
            case "item.started", kind:
                self.open_tools.add(item["id"])
                if kind == "command_execution":
                    self.tool("run", item["command"])
            case "item.completed", kind:
                self.open_tools.discard(item.get("id", ""))
                if kind == "file_change":
                    self.tool("edit", ", ".join(change["path"] for change in item["changes"]))
                elif kind == "agent_message":
                    self.note_answer()
                    self.summary = item["text"]
                    self.say(self.summary)
            case "turn.completed", _:
                self.note_answer()
                self.update_spend()
                with skipping_unreadable_usage():
                    self.tally.count_total(self.tally.since_resume(_usage(event["usage"])))
            case "turn.failed", _:
                self.error = classify(event["error"]["message"])
            case "error", _:
                # Retries and warnings come as errors too. Without a network, it would retry for ever.
                self.say(event["message"])
                if "waiting for network" in event["message"]:
                    self.retrying(event["message"])
                elif event["message"].startswith("Reconnecting"):
                    self.retried_error = classify(event["message"])

    def count_spend(self) -> None:
        """Read each reply's usage from the session files, since the output has only a total at the very end."""
        if not self._thread:
            return
        self._own_files = self._own_files or list(self._sessions.glob(f"*/*/*/*{self._thread}.jsonl"))
        # A subagent has a file of its own, in the folder of the day on which it starts.
        todays_files = self._sessions.glob(f"{date.today():%Y/%m/%d}/*.jsonl")
        for record in self._transcripts.new_records({*self._own_files, *todays_files}):
            payload = record["payload"]
            if record["type"] == "token_usage_record" and payload["session_id"] == self._thread:
                self.note_answer()
                self.note_life()
                if payload["thread_id"] == self._thread:
                    self.meter.model = payload["model"]
                self.tally.count_reply(payload["response_id"], payload["model"], _usage(payload["usage"]))
            elif (payload.get("rate_limits") or {}).get("plan_type"):
                self.tally.is_subscription = True


def _usage(counts: Event) -> Usage:
    reads = counts.get("cached_input_tokens", 0)
    fresh = max(counts["input_tokens"] - reads, 0)
    return Usage(input_tokens=fresh, output_tokens=counts["output_tokens"], cache_read_tokens=reads)


def _users_caches(env: Mapping[str, str]) -> list[Path]:
    names = (".cache", "Library/Caches", ".npm", "go/pkg", ".gradle", ".m2/repository", *locations.SHARED_FOLDERS)
    moved = (
        Path(env[key]) for key in (*locations.ALWAYS_MOVED_BY, "CARGO_TARGET_DIR") if env.get(key, "").startswith("/")
    )
    return [*map(UserHome(env).source, names), *moved]


class Codex(Preset):
    program = "codex"
    reader = CodexReader
    key_variable = "CODEX_API_KEY"
    login_check = (("login", "status"), "using ChatGPT")

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        if site.supervisor.sandbox.is_active:
            # Its own sandbox cannot start inside papabot's.
            return ["exec", "--json", "--dangerously-bypass-approvals-and-sandbox"]
        # Without the caches and the network, it could neither run `go test` nor add a dependency.
        caches = [f"--add-dir={folder}" for folder in _users_caches(site.supervisor.env) if folder.is_dir()]
        settings = ("-c", 'approval_policy="never"', "-c", "sandbox_workspace_write.network_access=true")
        return ["exec", "--json", "--sandbox", "workspace-write", *caches, *settings]

    def runs_anything(self, site: Site) -> bool:
        """Return True, since it uses its own sandbox where papabot has none."""
        return True

    def last_arguments(self, site: Site) -> list[str]:
        # Without --cd, a resumed session runs its commands in its old folder, which may be another task's by now.
        return ["--cd", str(site.worktree), "resume", site.session.id, "-"] if site.session.id else ["-"]
