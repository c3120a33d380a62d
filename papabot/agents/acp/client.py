"""Leads one ACP session: opens or resumes it, prompts it, answers its requests, and logs what it does."""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace

from papabot import __version__
from papabot.agents.acp.permissions import command_of
from papabot.agents.acp.rpc import Connection, Params, Procedure, RpcError
from papabot.agents.acp.spend import Spend
from papabot.agents.interface import Site, Spec
from papabot.agents.presets.reader import Event, Reader, RunEnded
from papabot.agents.provider_errors import ErrorKind, ProviderError, classify
from papabot.core.text import one_line
from papabot.process.supervisor import Outcome

PROTOCOL_VERSION = 1
# The coordinator gives a stopped attempt only a few seconds in all, and the guardian needs some of them.
_CANCEL_SECONDS = 2.0
# An agent gets this long to store its session and exit.
_EXIT_SECONDS = 3.0
_ERROR_CODES: dict[object, ErrorKind] = {
    -32000: ErrorKind.REFUSED_LOGIN,
    -32003: ErrorKind.NO_CREDIT,
    -32004: ErrorKind.SERVER_ERROR,
}
_STOP_REASONS = {
    "max_tokens": ErrorKind.CONTEXT_OVERFLOW,
    "max_turn_requests": ErrorKind.TURN_LIMIT,
    "refusal": ErrorKind.DECLINED,
}


class AcpClient(Reader):
    """It offers the agent neither files nor a terminal, since papabot would serve those from outside the sandbox."""

    is_interactive = True

    def __init__(self, spec: Spec, site: Site, prompt: str, permits: Callable[[Params], bool], meta: Params) -> None:
        """`permits` decides on a tool call. `meta` holds options of a session that only this agent knows."""
        super().__init__(spec, site, prompt)
        self._permits = permits
        self._meta = meta
        self._connection = Connection(self.input, self._handle)
        self._spend = Spend(self.tally)
        self._session = ""
        self._can_steer = self._in_turn = self._is_cancelled = self._has_turn_failed = False
        # These are a person's messages that the agent has yet to accept.
        self._messages: list[str] = []
        self._calls: dict[str, Params] = {}
        self._logged_calls: set[str] = set()
        self._unlogged_text = ""
        self._finished_at: float | None = None
        self._stopped_at: float | None = None

    def start(self) -> None:
        self._connection.start(self._lead())

    def event(self, event: Event) -> None:
        self._connection.receive(event)

    def tick(self) -> None:
        if self._finished_at and time.monotonic() > self._finished_at + _EXIT_SECONDS:
            raise RunEnded
        super().tick()

    def has_succeeded(self, outcome: Outcome) -> bool:
        return self._finished_at is not None and not self.error

    def is_wanted(self) -> bool:
        """Whether the agent may live on. Once the attempt is stopped, it gets a moment to cancel its turn."""
        if self._stopped_at is None:
            if self.site.supervisor.wanted():
                return True
            self._stopped_at = time.monotonic()
            self._cancel()
        return self._in_turn and time.monotonic() < self._stopped_at + _CANCEL_SECONDS

    @property
    def takes_message(self) -> bool:
        return self._in_turn and not self._is_cancelled

    def deliver(self, message: str) -> None:
        self._messages.append(message)
        if self._can_steer:
            self._connection.start(self._steer(message))
        else:
            self._cancel()

    def _steer(self, message: str) -> Procedure:
        try:
            yield "_session/steering", self._prompt(message)
            if self._in_turn and message in self._messages:
                self._messages.remove(message)
        except RpcError:
            self._cancel()

    def _cancel(self) -> None:
        if self._in_turn and not self._is_cancelled:
            self._is_cancelled = True
            self._connection.notify("session/cancel", {"sessionId": self._session})

    def _prompt(self, text: str) -> Params:
        return {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}

    def _lead(self) -> Procedure:
        """Make every request of the session, in order."""
        try:
            yield from self._configure((yield from self._open()))
            yield from self._take_turns()
        except RpcError as error:
            self.error = _classified(error)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            self.error = ProviderError(ErrorKind.UNKNOWN, f"its answer does not follow the protocol ({error!r})")
        self._in_turn, self._finished_at = False, time.monotonic()
        self._log_text()
        self.input.close()

    def _open(self) -> Generator[tuple[str, Params], Params, Params]:
        """Open the session, and return what the agent says about its modes and models."""
        client = {"name": "papabot", "version": __version__}
        agent = yield (
            "initialize",
            {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client},
        )
        if agent["protocolVersion"] != PROTOCOL_VERSION:
            raise RpcError(None, f"unknown option: it speaks version {agent['protocolVersion']} of the protocol, not 1")
        capabilities = agent.get("agentCapabilities") or {}
        metas = (part.get("_meta") or {} for part in (agent, capabilities))
        self._can_steer = any((meta.get("steering") or {}).get("supported") for meta in metas)
        place: Params = {"cwd": str(self.site.worktree), "mcpServers": []} | (
            {"_meta": self._meta} if self._meta else {}
        )
        if not (known := self.site.session.id):
            session = yield "session/new", place
            self._session = self.site.session.id = str(session["sessionId"])
            return session
        self._session = known
        # Loading a session replays its history, and resuming it does not.
        can_resume = (capabilities.get("sessionCapabilities") or {}).get("resume") is not None
        try:
            return (yield "session/resume" if can_resume else "session/load", place | {"sessionId": known})
        except RpcError as error:
            raise ValueError(str(error)) from None

    def _configure(self, session: Params) -> Procedure:
        """Choose the mode in which the agent asks before it acts, and the model."""
        modes, wanted = session.get("modes") or {}, self.spec.table.model
        if modes.get("currentModeId") != "default" and any(
            m["id"] == "default" for m in modes.get("availableModes", ())
        ):
            yield "session/set_mode", {"sessionId": self._session, "modeId": "default"}
        options = (
            option for option in session.get("configOptions") or () if "model" in (option.get("category"), option["id"])
        )
        option = next(options, None)
        current = option["currentValue"] if option else (session.get("models") or {}).get("currentModelId")
        self.meter.model = wanted or (current and str(current))
        try:
            if wanted and wanted != current and option:
                yield (
                    "session/set_config_option",
                    {"sessionId": self._session, "configId": option["id"], "value": wanted},
                )
            elif wanted and wanted != current:
                yield "session/set_model", {"sessionId": self._session, "modelId": wanted}
        except RpcError as error:
            raise RpcError(None, f"unknown model {wanted}: {error}") from None

    def _take_turns(self) -> Procedure:
        """Send the prompt, and then each message that a turn has ended without."""
        text = self.prompt
        while text and self._stopped_at is None:
            self.meter.check()
            self._in_turn, self._is_cancelled, self.summary = True, False, ""
            try:
                result = yield "session/prompt", self._prompt(text)
            except RpcError:
                # Some agents answer a cancelled turn with an error.
                if not self._is_cancelled:
                    raise
                result = {"stopReason": "cancelled"}
            self._in_turn = False
            self._log_text()
            self.open_tools.clear()
            self._spend.end_turn(result.get("usage"))
            reason = result["stopReason"]
            if self._has_turn_failed:
                raise RpcError(None, self.summary)
            if reason != "end_turn" and not self._is_cancelled:
                self.error = ProviderError(
                    _STOP_REASONS.get(reason, ErrorKind.UNKNOWN), f"its turn ended with {reason}"
                )
                return
            # A turn that was cancelled before the model answered may not have been stored.
            unheard = [text] if self._is_cancelled and not self.answered else []
            text, self._messages = "\n\n".join([*unheard, *self._messages]), []
        if self._stopped_at is not None:
            self.error = ProviderError(ErrorKind.UNKNOWN, "its turn was cancelled")

    def _handle(self, method: str, params: Params) -> Params | None:
        if method == "session/request_permission":
            return {"outcome": self._decide(params)}
        # Before the first turn, updates replay the history of a session that is being loaded.
        if method == "session/update" and (self._in_turn or self.answered):
            self._update(params["update"])
        return None

    def _decide(self, request: Params) -> Params:
        """Answer a request for permission. An "always" option would change the user's own settings."""
        call = self._merge(request["toolCall"])
        is_permitted = self._permits(call)
        kind = "allow_once" if is_permitted else "reject_once"
        option = next((option for option in request["options"] if option["kind"] == kind), None)
        self._log_call(call)
        if not is_permitted:
            self.say("  denied, since there is no sandbox")
        if option is None or self._is_cancelled:
            return {"outcome": "cancelled"}
        return {"outcome": "selected", "optionId": option["optionId"]}

    def _update(self, update: Params) -> None:
        meta = update.get("_meta") or {}
        if counts := meta.get("usage"):
            self._spend.count_reply(self.meter.model, counts)
        match update["sessionUpdate"]:
            case "agent_message_chunk" if text := update["content"].get("text"):
                self.summary += text
                lines, _, self._unlogged_text = (self._unlogged_text + text).rpartition("\n")
                self.say(lines)
                if not self._has_turn_failed:
                    self.note_answer()
            case "tool_call" | "tool_call_update":
                call = self._merge(update)
                # A pending call's title may be a placeholder.
                if call.get("status", "pending") != "pending":
                    self._log_call(call)
                if call.get("status") in ("completed", "failed"):
                    self.open_tools.discard(call["toolCallId"])
                    self._calls.pop(call["toolCallId"])
                    self.meter.check()
            case "usage_update":
                self._spend.count_update(self.meter.model, update)
            case "session_info_update":
                # Codex ends a failed turn like any other. This marks it, and the cause follows as text.
                with suppress(LookupError):
                    if meta["codex"]["threadStatus"]["type"] == "systemError":
                        self._has_turn_failed, self.summary = True, ""

    def _merge(self, update: Params) -> Params:
        """Return all that is known about a tool call. An update has only the fields that changed."""
        call_id = update["toolCallId"]
        if call_id not in self._calls and call_id not in self._logged_calls:
            self.note_answer()
            self.open_tools.add(call_id)
            # The answer is what the agent says after its last tool.
            self._log_text()
            self.summary = ""
        call = self._calls.setdefault(call_id, {})
        call |= {key: value for key, value in update.items() if value is not None}
        return call

    def _log_call(self, call: Params) -> None:
        if call["toolCallId"] not in self._logged_calls:
            self._logged_calls.add(call["toolCallId"])
            if call.get("kind") == "execute":
                self.log_tool("run", command_of(call))
            else:
                paths = [location["path"] for location in call.get("locations") or ()]
                self.log_tool(one_line(call.get("kind", "tool"), 20), ", ".join(paths) or call.get("title", ""))

    def _log_text(self) -> None:
        self.say(self._unlogged_text)
        self._unlogged_text = ""


def _classified(error: RpcError) -> ProviderError:
    has_status = isinstance(error.code, int) and 400 <= error.code < 600
    by_words = classify(f"{error.code} {error}" if has_status else str(error))
    # Agents also use these codes for other errors, so words that are known come first.
    if by_words.kind is ErrorKind.UNKNOWN:
        return replace(by_words, kind=_ERROR_CODES.get(error.code, ErrorKind.UNKNOWN))
    return by_words
