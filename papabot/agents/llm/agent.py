"""Implements the `model` agent, which lets an LLM call a few file tools in a loop."""

import json
from collections.abc import Sequence
from typing import Any

from papabot.agents.interface import Site, Spec
from papabot.agents.llm.chat import Call, Chat, Tool, TooLong, Turn, UserMessage
from papabot.agents.llm.endpoints import endpoints
from papabot.agents.llm.toolbox import Misuse, Toolbox
from papabot.core.errors import BadInput, needing_extra
from papabot.core.message import Failure, Message
from papabot.core.strict_json import split_final_object
from papabot.core.text import one_line, printable

MAX_MALFORMED = 3
# The history is summarised once it fills this share of the context window.
_SUMMARISE_AT = 0.75
_FINISH = Tool(
    "finish",
    "End your work. The summary is your whole answer, with any JSON that was asked for.",
    {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]},
)
_SUMMARISE = (
    "Below is the log of a developer's work so far. Summarise it for them to carry on from: "
    "what they learnt, which files they changed, and what is left.\n\n"
)


class ModelAgent:
    takes_messages = True

    def __init__(self, spec: Spec) -> None:
        if not spec.table.model:
            raise BadInput(f'agent {spec.name} has no model. Set "model" under [agents.{spec.name}]')
        self._shell = spec.table.shell
        self._endpoints = endpoints(spec.table.model, spec.settings)
        with needing_extra("llm"):
            from papabot.agents.llm import adapter

            adapter.verify(self._endpoints)
        self._open_chat = adapter.open_chat

    def reply(self, request: Message, site: Site) -> Message:
        table = self._endpoints[0].table
        with self._open_chat(self._endpoints, site) as chat:
            session = _Session(chat, Toolbox(site, shell=self._shell), site, table.tools)
            return request.answer(printable(session.run(request)).strip())


class _Session:
    """Holds the history of one exchange between the model and its tools."""

    def __init__(self, chat: Chat, toolbox: Toolbox, site: Site, mode: str) -> None:
        self._chat = chat
        self._toolbox = toolbox
        self._log = site.supervisor.log
        self._inbox = site.inbox
        self._mode = mode
        self._window = chat.window
        self._history: list[UserMessage | Turn] = []
        self._prompt = ""

    def run(self, request: Message) -> str:
        """Let the model use tools until it answers. Only the task's token and time limits bound the number of turns."""
        native = self._mode == "native"
        # A small model follows best what it read last, so the task is repeated at the end.
        reminder = "" if native else f"\nNow, with one tool at a time: {request.task.name}"
        self._prompt = request.content + reminder
        self._history = [UserMessage(self._prompt)]
        malformed = 0
        while malformed < MAX_MALFORMED:
            if message := self._inbox.take():
                self._history.append(UserMessage(message))
            turn = self._ask()
            self._history.append(turn)
            if native and turn.text:
                self._log.say(turn.text)
                if not turn.calls and not turn.cut_short:
                    return turn.text
            calls = turn.calls or ([] if native else _parse_action(turn.text))
            if calls and calls[0].name == _FINISH.name and isinstance(calls[0].arguments, dict):
                # A model may put the other keys of its result beside the summary.
                given = calls[0].arguments
                answer = given if given.keys() & {"tasks", "notes"} else given.get("summary", "")
                return answer if isinstance(answer, str) else json.dumps(answer)
            understood = [self._perform(call, turn) for call in calls]
            if not calls:
                self._history.append(
                    UserMessage(_error_reply(turn, "use a tool or give your answer" if native else _ONE_ACTION))
                )
            malformed = 0 if any(understood) else malformed + 1
            # A long task alone can nearly fill the window, so summarise only if that frees enough room.
            older = self._history[1 : self._history.index(turn)]
            if turn.tokens > self._window * _SUMMARISE_AT and len(str(older)) // 4 > self._window // 10:
                self._summarise()
        raise Failure(f"the model gave {MAX_MALFORMED} malformed replies in a row", self._history[-1].text)

    def _ask(self) -> Turn:
        """Get the model's next turn, summarising the history if it no longer fits."""
        tools = self._toolbox.tools
        schema = _action_schema([*tools, _FINISH]) if self._mode == "json" else None
        system_messages = [] if self._mode == "native" else [UserMessage(_instructions([*tools, _FINISH]), system=True)]
        while True:
            try:
                return self._chat.ask(
                    [*system_messages, *self._history], tools if self._mode == "native" else (), schema
                )
            except TooLong:
                if not self._summarise():
                    raise Failure("the task does not fit the model's context window") from None

    def _perform(self, call: Call, turn: Turn) -> bool:
        """Run a tool call and add its result to the history. Return whether the call was well formed."""
        understood = True
        try:
            arguments = split_final_object(call.arguments)[1] if isinstance(call.arguments, str) else call.arguments
            if arguments is None:
                raise Misuse("the arguments are not a JSON object")
            self._log.say(f"> {call.name} {one_line(str(next(iter(arguments.values()), '')), 160)}")
            result = self._toolbox.call(call.name, arguments)
        except Misuse as misuse:
            understood, result = False, _error_reply(turn, str(misuse))
        if result.startswith("Error: "):
            self._log.say(f"  {one_line(result, 200)}")
        self._history.append(UserMessage(result, call) if call.id else UserMessage(f"{result}\n\n{_WHAT_NEXT}"))
        return understood

    def _summarise(self) -> bool:
        """Replace all but the prompt and the latest turn with a summary. Return whether that was possible."""
        turns = [place for place, item in enumerate(self._history) if isinstance(item, Turn)]
        if not turns:
            return False
        cut = turns[-1] if len(turns) > 1 else len(self._history)
        earlier = self._history[0].text.removeprefix(self._prompt)
        steps = (f"{i.text} {i.calls or ''}" if isinstance(i, Turn) else i.text for i in self._history[1:cut])
        # At about four characters a token, this fills half of the context window.
        log = earlier + "\n".join(step[:3000] for step in steps)[-2 * self._window :]
        try:
            summary = self._chat.ask([UserMessage(_SUMMARISE + log)]).text
        except TooLong:
            return False
        self._log.say("[papabot] older turns were summarised")
        # A person's messages are kept whole, like the task.
        start = f"{self._prompt}\n\n## Your work so far\n\n{summary}\n\n{self._inbox.taken}".strip()
        self._history = [UserMessage(start), *self._history[cut:]]
        return True


_ONE_ACTION = 'reply with one JSON object, such as {"tool": "finish", "summary": "..."}'
_WHAT_NEXT = f"If the task is done, {_ONE_ACTION}. Otherwise use another tool."


def _error_reply(turn: Turn, problem: str) -> str:
    return "Error: your reply was too long; work in smaller steps." if turn.cut_short else f"Error: {problem}."


def _parse_action(text: str) -> list[Call]:
    """Read a tool call from the JSON object that ends a reply, for a model without native tool calls."""
    action = split_final_object(text)[1] or {}
    if "tool" not in action and action.keys() & {"verdict", "question", "tasks"}:
        return [Call(_FINISH.name, {"summary": action})]
    name = action.pop("tool", None)
    return [Call(name, action)] if isinstance(name, str) else []


def _instructions(tools: Sequence[Tool]) -> str:
    """Explain the tools in the prompt, for a model without native tool calls."""

    def example(tool: Tool) -> str:
        return json.dumps({"tool": tool.name} | dict.fromkeys(tool.parameters["required"], "..."))

    lines = (f"{example(tool)} {tool.description}" for tool in tools)
    return "You work by using tools. Each reply of yours is exactly one of these JSON objects:\n" + "\n".join(lines)


def _action_schema(tools: Sequence[Tool]) -> dict[str, Any]:
    def action(tool: Tool) -> dict[str, Any]:
        properties = {"tool": {"type": "string", "enum": [tool.name]}} | tool.parameters["properties"]
        required = ["tool", *tool.parameters["required"]]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    return {"anyOf": [action(tool) for tool in tools]}
