"""A scripted stand-in for a model, on loopback. It speaks four providers' wire formats.

A script is a function from the request to a step. It should go by `request.results`, the number of tool
results so far, so that a client's retries and side requests do not upset it.
"""

import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
_ids = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: object


@dataclass
class Write:
    """Whichever tool the client has for writing a file."""

    path: str
    content: str


@dataclass
class Shell:
    command: str


@dataclass
class Refusal:
    kind: str
    retry_after: int | None = None


@dataclass
class Drop:
    """Close the connection without an answer."""


@dataclass
class Stall:
    """Say nothing until the client goes away."""


@dataclass
class Request:
    path: str
    headers: dict
    raw: str
    body: dict = field(init=False)
    # Whether the server answered it, and so would have billed it.
    answered: bool = False

    def __post_init__(self):
        self.body = json.loads(self.raw or "{}")

    @property
    def results(self):
        return sum(
            node.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output")
            or node.get("role") == "tool"
            or "functionResponse" in node
            for node in _nodes(self.body)
        )

    @property
    def tools(self):
        lists = [node[key] for node in _nodes(self.body) for key in ("tools", "functionDeclarations") if key in node]
        return {tool.get("function", tool).get("name") for tools in lists for tool in tools if isinstance(tool, dict)}

    @property
    def text(self):
        return "\n".join(value for node in _nodes(self.body) for value in node.values() if isinstance(value, str))


def _nodes(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nodes(child)


def in_turn(*steps):
    """A script of one step a request. The last is repeated."""
    return lambda request: steps[min(request.results, len(steps) - 1)]


def _in_the_clients_terms(step, request):
    tools = request.tools
    if not isinstance(step, Write | Shell):
        return step
    if not tools:  # a side request, such as for a title; or aider, which reads edits out of the text
        edit = "\n\n{0.path}\n```\n<<<<<<< SEARCH\n=======\n{0.content}>>>>>>> REPLACE\n```\n"
        return "Wrote it." + (edit.format(step) if isinstance(step, Write) else "")
    if "exec" in tools or "exec_command" in tools:  # Codex
        command = step.command if isinstance(step, Shell) else f"cat > {step.path} <<'END'\n{step.content}END"
        arguments = {"cmd": command, "yield_time_ms": 30000}
        if "exec" in tools:
            return Call("exec", f"text(await tools.exec_command({json.dumps(arguments)}))")
        return Call("exec_command", arguments)
    if isinstance(step, Shell):
        name = next(name for name in ("Bash", "bash", "run_shell_command", "shell", "run_checks") if name in tools)
        return Call(name, {} if name == "run_checks" else {"command": step.command})
    if "list_files" in tools:  # papabot's own
        return Call("write_file", {"path": step.path, "content": step.content})
    folder = re.search(r"/[\w./-]+/\.papabot/worktrees/[\w-]+/[\w-]+", request.text)[0]
    name = next(name for name in ("Write", "write_file", "write") if name in tools)
    return Call(
        name,
        {"filePath" if name == "write" else "file_path": f"{folder}/{step.path}", "content": step.content},
    )


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _anthropic(step, request):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": step.name, "input": step.arguments}
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _arguments(step)}
    else:
        block, empty, delta = (
            {"type": "text", "text": step},
            {"text": ""},
            {"type": "text_delta", "text": step},
        )
    ending = {"stop_reason": "tool_use" if isinstance(step, Call) else "end_turn"}
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request.body["model"]}
    if not request.body.get("stream"):
        return head | ending | {"content": [block], "usage": usage}
    return [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(step, request):
    item = {"id": f"item_{next(_ids)}", "status": "completed"}
    if not isinstance(step, Call):
        item |= {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step, "annotations": []}],
        }
    else:
        kind, key = ("custom_tool_call", "input") if step.name == "exec" else ("function_call", "arguments")
        item |= {"type": kind, "call_id": f"call_{next(_ids)}", "name": step.name, key: _arguments(step)}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response = {"id": f"resp_{next(_ids)}"}
    if not request.body.get("stream"):
        head = {"object": "response", "created_at": 1, "model": request.body["model"], "status": "completed"}
        return response | head | {"output": [item], "usage": usage}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | {"output": [item], "usage": usage}},
    ]


def _chat(step, request):
    message, reason = {"role": "assistant", "content": step}, "stop"
    if isinstance(step, Call):
        function = {"name": step.name, "arguments": _arguments(step)}
        call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function", "function": function}
        message, reason = message | {"content": None, "tool_calls": [call]}, "tool_calls"
    counts = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage = {} if "silent" in request.path else {"usage": counts | {"total_tokens": sum(counts.values())}}
    head = {
        "id": f"chat_{next(_ids)}",
        "created": 1,
        "model": request.body["model"],
        "object": "chat.completion",
    }
    if not request.body.get("stream"):
        return head | usage | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
    head["object"] = "chat.completion.chunk"
    return [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | usage | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        "[DONE]",
    ]


def _gemini(step, request):
    part = {"functionCall": {"name": step.name, "args": step.arguments}} if isinstance(step, Call) else {"text": step}
    counts = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": counts | {"totalTokenCount": sum(counts.values())},
    }
    return [answer] if "stream" in request.path else answer


_FORMATS = {
    "/messages": _anthropic,
    "/responses": _responses,
    "/completions": _chat,
    "enerateContent": _gemini,
}
# Imitations of the providers' errors: status, OpenAI's code, Anthropic's type, Google's status, message.
_REFUSALS = {
    "key": (401, "invalid_api_key", "authentication_error", "UNAUTHENTICATED", "Incorrect API key provided."),
    "rate": (429, "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "Rate limit reached."),
    "quota": (
        429,
        "insufficient_quota",
        "",
        "RESOURCE_EXHAUSTED",
        "Please check your plan and billing details.",
    ),
    "server": (500, "server_error", "api_error", "INTERNAL", "Internal server error."),
    "strange": (400, "strange", "invalid_request_error", "INVALID_ARGUMENT", "The moon is in the wrong phase."),
    # This is a subscription's usage limit, which resets after `retry_after` seconds.
    "limit": (429, "usage_limit_reached", "rate_limit_error", "RESOURCE_EXHAUSTED", "The usage limit has been reached"),
    "model": (404, "model_not_found", "not_found_error", "NOT_FOUND", "The model does not exist."),
    "window": (
        400,
        "context_length_exceeded",
        "invalid_request_error",
        "INVALID_ARGUMENT",
        "prompt is too long",
    ),
}


def _refusal(step, form):
    status, code, kind, google, message = _REFUSALS[step.kind]
    if form is _anthropic and step.kind == "quota":
        status, kind, message = 400, "invalid_request_error", "Your credit balance is too low."
    if form is _anthropic:
        return status, {"type": "error", "error": {"type": kind, "message": message}}
    if form is _gemini:
        daily = {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": "RequestsPerDay"}],
        }
        details = [daily] * (step.kind == "quota")
        return status, {"error": {"code": status, "status": google, "message": message, "details": details}}
    reset = {"resets_at": int(time.time() + step.retry_after)} if step.kind == "limit" else {}
    return status, {"error": {"type": code, "code": code, "message": message} | reset}


def _refusal_headers(step):
    if step.kind != "limit":
        return {"retry-after": step.retry_after} if step.retry_after else {}
    limit = {"status": "rejected", "reset": int(time.time() + step.retry_after), "representative-claim": "five_hour"}
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
        if self.path in ("/api/generate", "/api/ps"):  # Ollama's own
            return self._send(200, {"models": self.server.loaded_models})
        self.server.requests.append(request)
        form = next((form for end, form in _FORMATS.items() if self.path.split("?")[0].endswith(end)), None)
        if form is None:
            return self._send(404, {"error": {"message": "no such path"}})
        step = _in_the_clients_terms(self.server.script(request), request)
        if isinstance(step, Refusal):
            return self._send(*_refusal(step, form), _refusal_headers(step))
        if isinstance(step, Stall):
            with suppress(ConnectionError):
                self.rfile.read()
        if isinstance(step, Drop | Stall):
            return None
        request.answered = True
        answer = form(step, request)
        if self.server.usage is not None:
            answer["usageMetadata" if form is _gemini else "usage"] = self.server.usage
        return self._send(200, answer)

    do_GET = do_HEAD = do_POST

    def _send(self, status, body, headers=None):
        if isinstance(body, list):
            names = (f"event: {event['type']}\n" if "type" in event else "" for event in body)
            lines = (event if isinstance(event, str) else json.dumps(event) for event in body)
            data = "".join(f"{name}data: {line}\n\n" for name, line in zip(names, lines, strict=True))
        else:
            data = json.dumps(body)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", "text/event-stream" if isinstance(body, list) else "application/json")
            self.send_header("content-length", str(len(data)))
            for name, value in (headers or {}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data.encode())


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = in_turn("Nothing to do.")
        self.requests = []
        self.loaded_models = []
        # If this is set, it takes the place of the usage in each answer.
        self.usage = None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


def use_model(ws, server, top="", table="", provider="openai-compatible", path="/v1"):
    ws.settings(
        f'agent = "m"\n{top}\n[models.m]\nprovider = "{provider}"\nname = "scripted"\n'
        f'base_url = "{server.url}{path}"\n{table}'
    )


def results(server):
    return [message["content"] for message in server.requests[-1].body["messages"] if message["role"] == "tool"]
