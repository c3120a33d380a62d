"""Implements Chat with pydantic-ai. Every request goes through `ask`, so each one is filtered and metered."""

import asyncio
import re
import threading
import time
import warnings
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx2
import pydantic_ai
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from socksio import SOCKSError

from papabot.agents.interface import Site
from papabot.agents.llm.chat import Call, History, Tool, TooLong, Turn, UserMessage
from papabot.agents.llm.endpoints import Endpoint
from papabot.agents.llm.http_client import new_client
from papabot.agents.provider_errors import RETRY_WINDOW_SECONDS, ErrorKind, ProviderError, classify
from papabot.core.back_off import BackOff
from papabot.core.message import Cause, Failure
from papabot.core.usage import Usage

pydantic_ai.BANNER_ENABLED = False
warnings.filterwarnings("ignore", category=exceptions.UnsupportedSettingWarning)

T = TypeVar("T")
# Until the model has answered, there is nothing to lose by handing the task back, so it gets only these retries.
_FIRST_RETRIES = 3
_RETRIES = BackOff(0.5, 15)
# Thinking counts against a reply's limit, so a model that thinks needs more room than the default.
_THINKING_MAX_TOKENS = 32_000
# This dummy key stops the SDKs from taking a real one from the environment.
_NO_KEY = "none"
_OLLAMA_LOAD_SECONDS = 120


def connect(endpoint: Endpoint, client: httpx2.AsyncClient) -> Model:
    """Create the client for an endpoint, without making a request.

    Only its provider's SDK is imported, as each takes a second.
    """
    table = endpoint.table
    options: dict[str, Any] = {"api_key": endpoint.key or _NO_KEY, "base_url": endpoint.base_url, "http_client": client}
    if table.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(table.name, provider=AnthropicProvider(**options))
    if table.provider == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(table.name, provider=GoogleProvider(**options))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers import alibaba, deepseek, ollama, openai, openai_compatible

    if table.provider == "openai":
        # Chat Completions refuses tools to a model that reasons. The Responses API stores requests unless told not to.
        provider = openai.OpenAIProvider(**options)
        return OpenAIResponsesModel(
            table.name, provider=provider, settings=OpenAIResponsesModelSettings(openai_store=False)
        )
    providers: dict[str, Any] = {
        "deepseek": deepseek.DeepSeekProvider,
        "qwen": alibaba.AlibabaProvider,
        "ollama": ollama.OllamaProvider,
        "openai-compatible": lambda **options: openai_compatible.OpenAICompatibleProvider(
            "openai-compatible", profile={"supports_json_schema_output": True}, **options
        ),
    }
    return OpenAIChatModel(table.name, provider=providers[table.provider](**options))


def verify(endpoints: Sequence[Endpoint]) -> None:
    """Raise now if a provider's SDK is missing or the proxy is unusable. No request is made."""
    client = new_client()
    for endpoint in endpoints:
        connect(endpoint, client)


@contextmanager
def open_chat(endpoints: Sequence[Endpoint], site: Site) -> Iterator["_Chat"]:
    """Open a chat that tries the endpoints in order, and close its connections afterwards."""
    with asyncio.Runner() as runner:
        client = new_client()
        try:
            models = [(e, connect(e, client)) for e in endpoints]
            for endpoint in endpoints:
                if endpoint.key and len(endpoint.key) >= 8:
                    site.filter.learn(endpoint.key)
            yield _Chat(models, site, runner)
        finally:
            runner.run(client.aclose())


class _Chat:
    def __init__(self, models: list[tuple[Endpoint, Model]], site: Site, runner: asyncio.Runner) -> None:
        self._models = models
        self._site = site
        self._runner = runner
        self._answered = False
        first = models[0][0]
        self._silent_limit = None
        if first.table.provider == "ollama":
            self._silent_limit = runner.run(self._supervised(_in_background(lambda: ollama_context_size(first))))
        self.window = first.table.context_window
        if self._silent_limit:
            is_set = "context_window" in first.table.model_fields_set
            self.window = min(self.window, self._silent_limit) if is_set else self._silent_limit

    def ask(self, history: History, tools: Sequence[Tool] = (), schema: dict[str, Any] | None = None) -> Turn:
        self._site.meter.check()
        self._ensure_fits(history, tools)
        history_messages = [self._message(item) for item in history]
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.parameters)
                for t in tools
            ],
            output_mode="native" if schema else "text",
            output_object=OutputObjectDefinition(schema, name="action", strict=False) if schema else None,
        )
        failures: list[Failure] = []
        for endpoint, model in self._models:
            try:
                response = self._runner.run(
                    self._supervised(self._request(endpoint, model, history_messages, parameters))
                )
            except exceptions.ModelContextWindowExceededError:
                raise TooLong from None
            except (exceptions.AgentRunError, exceptions.UserError) as error:
                failures.append(_failure(endpoint, error, answered=self._answered))
                self._site.supervisor.log.say(self._site.filter(f"[papabot] {failures[-1]}"))
            else:
                self._answered = True
                return self._turn(endpoint, response, history)
        # An error that passes is reported first, because it should not stop the executor.
        raise next((failure for failure in failures if failure.cause.pauses_agent), failures[0])

    def _ensure_fits(self, history: History, tools: Sequence[Tool]) -> None:
        """Refuse a request that the server would cut without saying so."""
        if not self._silent_limit or len(f"{history}{tools}") // 4 <= self._silent_limit:
            return
        if self._answered:
            raise TooLong
        cause = f"Ollama gives it {self._silent_limit:,} tokens of context, which is too little for the prompt"
        fix = "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000"
        raise Failure(f"model {self._models[0][0]} cannot start: {cause}. {fix}", cause=Cause.UNAVAILABLE)

    def _message(self, item: UserMessage | Turn) -> messages.ModelMessage:
        if isinstance(item, Turn):
            assert isinstance(item.original, messages.ModelResponse)
            return item.original
        text = self._site.filter(item.text)
        if item.system:
            return messages.ModelRequest([messages.SystemPromptPart(text)])
        if item.call:
            return messages.ModelRequest([messages.ToolReturnPart(item.call.name, text, item.call.id)])
        return messages.ModelRequest([messages.UserPromptPart(text)])

    async def _request(
        self,
        endpoint: Endpoint,
        model: Model,
        history_messages: list[messages.ModelMessage],
        parameters: ModelRequestParameters,
    ) -> messages.ModelResponse:
        """Send one request, retrying after connection errors, server errors and short rate limits."""
        table = endpoint.table
        needs_room = model.profile.get("supports_thinking") and "max_tokens" not in table.model_fields_set
        settings = ModelSettings(
            max_tokens=min(_THINKING_MAX_TOKENS if needs_room else table.max_tokens, self._site.meter.tokens_left),
            max_retries=0,
            timeout=self._site.supervisor.seconds_left + 60,
        )
        if table.temperature is not None:
            settings["temperature"] = table.temperature
        if table.provider == "anthropic":
            # The other providers cache prompts without being asked.
            settings["cache"] = True
        failed_at, retries = None, 0
        while True:
            try:
                return await model_request(
                    model, history_messages, model_settings=settings, model_request_parameters=parameters
                )
            except exceptions.ModelAPIError as error:
                failed_at = failed_at or time.monotonic()
                delay = self._retry_delay(_classified(error), retries, time.monotonic() - failed_at)
                if delay is None:
                    raise
                self._site.supervisor.log.say(f"[papabot] model {endpoint} gave an error; trying again")
                retries += 1
                await asyncio.sleep(delay)

    def _retry_delay(self, error: ProviderError, retries: int, waited: float) -> float | None:
        """Return how long to wait before asking again, or None to give up."""
        delay = error.retry_after or _RETRIES.after_waits(retries)
        is_outage = error.kind in (ErrorKind.UNREACHABLE, ErrorKind.SERVER_ERROR)
        # Handing the task back would throw away the chat so far, which has been paid for.
        is_patient = self._answered and len(self._models) == 1
        if is_patient and (is_outage or error.kind is ErrorKind.RATE_LIMITED):
            return delay if waited + delay <= RETRY_WINDOW_SECONDS else None
        may_pass = is_outage or (is_patient and error.kind in (ErrorKind.REFUSED_LOGIN, ErrorKind.UNKNOWN))
        return delay if may_pass and retries < _FIRST_RETRIES and not error.retry_after else None

    async def _supervised(self, request: Coroutine[Any, Any, T]) -> T:
        """Await a request, and cancel it if the attempt is stopped or runs out of time."""
        task = asyncio.create_task(request)
        try:
            while not task.done():
                self._site.supervisor.ensure_wanted("the model")
                await asyncio.wait([task], timeout=0.25)
            return task.result()
        finally:
            task.cancel()

    def _turn(self, endpoint: Endpoint, response: messages.ModelResponse, history: History) -> Turn:
        """Convert a response to a Turn, and add its usage and cost to the meter."""
        counts = response.usage
        usage = Usage(
            input_tokens=max(counts.input_tokens - counts.cache_read_tokens, 0),
            output_tokens=counts.output_tokens,
            cache_read_tokens=counts.cache_read_tokens,
        )
        calls = [Call(part.tool_name, part.args or {}, part.tool_call_id) for part in response.tool_calls]
        if not counts.total_tokens:
            # The server reported no usage, so it is estimated. Otherwise the token limit would never apply.
            usage = Usage(input_tokens=len(str(history)) // 4, output_tokens=len(f"{response.text}{calls}") // 4 + 1)
        cost = endpoint.table.price(usage)
        # The library knows only the makers' prices, which do not apply to a model on another server.
        if cost is None and endpoint.table.provider not in ("ollama", "openai-compatible"):
            with suppress(LookupError, ValueError):
                cost = float(response.cost().total_price)
        self._site.meter.add(usage.replace(cost=cost))
        self._site.meter.model = str(endpoint)
        size = usage.tokens + usage.cache_read_tokens
        return Turn(response.text or "", calls, size, response.finish_reason == "length", response)


async def _in_background(work: Callable[[], T]) -> T:
    """Wait for blocking work. Its thread is a daemon, so that a stopped attempt need not wait for it."""
    results: list[T] = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    while thread.is_alive():
        await asyncio.sleep(0.02)
    return results[0]


# The library's own categories come first. An error that is in none of these is classified by its words.
_KINDS: dict[type[Exception], ErrorKind] = {
    exceptions.ModelContextWindowExceededError: ErrorKind.CONTEXT_OVERFLOW,
    exceptions.ContentFilterError: ErrorKind.DECLINED,
    exceptions.ModelQuotaExceededError: ErrorKind.NO_CREDIT,
    exceptions.ModelAuthenticationError: ErrorKind.REFUSED_LOGIN,
    exceptions.ModelNotFoundError: ErrorKind.BAD_ARGUMENT,
    exceptions.ModelFeatureUnsupportedError: ErrorKind.BAD_ARGUMENT,
    exceptions.ModelRateLimitError: ErrorKind.RATE_LIMITED,
    exceptions.ModelConnectionError: ErrorKind.UNREACHABLE,
    exceptions.ModelUnavailableError: ErrorKind.SERVER_ERROR,
    exceptions.ModelServerError: ErrorKind.SERVER_ERROR,
}
_LACKS_TOOLS = re.compile(r"(?i)support.{0,20}tool|tool.?(choice|call|use).{0,40}(require|support|enable)")


def _classified(error: Exception) -> ProviderError:
    body = getattr(error, "body", None) or error
    while isinstance(body, dict) and (body.get("message") or body.get("error")):
        body = body.get("message") or body["error"]
    by_words = classify(str(body))
    kind = next((kind for category, kind in _KINDS.items() if isinstance(error, category)), by_words.kind)
    if isinstance(error, exceptions.ModelRequestRejectedError) and _LACKS_TOOLS.search(by_words.text):
        kind = ErrorKind.BAD_ARGUMENT
    return ProviderError(kind, by_words.text, getattr(error, "retry_after", None) or by_words.retry_after)


def _failure(endpoint: Endpoint, error: Exception, *, answered: bool) -> Failure:
    found, advice = _classified(error), ""
    if found.kind is ErrorKind.REFUSED_LOGIN:
        advice = f"its key was refused. Check {endpoint.key_variable or 'api_key_env'}"
    elif isinstance(error, exceptions.ModelNotFoundError):
        advice = f"{endpoint.base_url or endpoint.table.provider} does not have it. Check its name and base_url"
    elif found.kind is ErrorKind.BAD_ARGUMENT:
        advice = 'it lacks a feature. Try tools = "json" or "text"'
    return found.failure(f"model {endpoint}", answered=answered, advice=advice)


def ollama_context_size(endpoint: Endpoint) -> int | None:
    """Return the model's context in tokens, or None if the server does not say, as for a cloud model.

    Ollama drops what does not fit, and does not say so.
    """
    name = endpoint.table.name
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, ValueError, LookupError, TypeError):
        # The size depends on the server's settings and memory, so it is known only once the model is loaded.
        _ask_ollama(endpoint, "generate", {"model": name, "stream": False})
        for model in _ask_ollama(endpoint, "ps")["models"]:
            if model["name"] in (name, f"{name}:latest"):
                return int(model["context_length"]) or None
    return None


def _ask_ollama(endpoint: Endpoint, action: str, body: dict[str, object] | None = None) -> Any:
    server = (endpoint.base_url or "").rstrip("/").removesuffix("/v1")
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    method, url = "POST" if body else "GET", f"{server}/api/{action}"
    return (
        httpx2.request(method, url, json=body, headers=headers, timeout=_OLLAMA_LOAD_SECONDS).raise_for_status().json()
    )
