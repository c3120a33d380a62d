"""Implements Chat with pydantic-ai. Every request goes through `ask`, so each one is filtered and metered."""

import asyncio
import os
import re
import warnings
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, TypeVar

import pydantic_ai
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from papabot.agents.interface import Site
from papabot.agents.llm.chat import Call, History, Tool, TooLong, Turn, UserMessage
from papabot.agents.llm.endpoints import Endpoint
from papabot.core.message import Cause, Failure
from papabot.core.text import one_line
from papabot.core.usage import Usage

pydantic_ai.BANNER_ENABLED = False
warnings.filterwarnings("ignore", category=exceptions.UnsupportedSettingWarning)

T = TypeVar("T")
# These are the pauses before each retry after a dropped connection or a server error.
_RETRY_SECONDS = (0.5, 2.0)
# For a longer rate limit, the task goes back to the board and waits there.
_MAX_RATE_LIMIT_WAIT_SECONDS = 60
# This dummy key stops the SDKs from taking a real one from the environment.
_NO_KEY = "none"


def connect(endpoint: Endpoint) -> Model:
    """Create the client for an endpoint, without making a request.

    Only its provider's SDK is imported, as each takes a second.
    """
    table, key = endpoint.table, endpoint.key or _NO_KEY
    if table.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(table.name, provider=AnthropicProvider(api_key=key, base_url=table.base_url))
    if table.provider == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(table.name, provider=GoogleProvider(api_key=key, base_url=table.base_url))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers import alibaba, deepseek, ollama, openai, openai_compatible

    providers: dict[str, Any] = {
        "openai": openai.OpenAIProvider,
        "deepseek": deepseek.DeepSeekProvider,
        "qwen": alibaba.AlibabaProvider,
        "ollama": ollama.OllamaProvider,
        "openai-compatible": lambda **options: openai_compatible.OpenAICompatibleProvider(
            "openai-compatible", profile={"supports_json_schema_output": True}, **options
        ),
    }
    local = os.environ.get("OLLAMA_BASE_URL", "http://127.0.0.1:11434/v1") if table.provider == "ollama" else None
    return OpenAIChatModel(
        table.name, provider=providers[table.provider](api_key=key, base_url=table.base_url or local)
    )


@contextmanager
def open_chat(endpoints: Sequence[Endpoint], site: Site) -> Iterator["_Chat"]:
    """Open a chat that tries the endpoints in order, and close its connections afterwards."""
    with asyncio.Runner() as runner:
        connections = AsyncExitStack()
        try:
            models = [(e, runner.run(connections.enter_async_context(connect(e)))) for e in endpoints]
            for endpoint in endpoints:
                if endpoint.key and len(endpoint.key) >= 8:
                    site.filter.learn(endpoint.key)
            yield _Chat(models, site, runner)
        finally:
            runner.run(connections.aclose())


class _Chat:
    def __init__(self, models: list[tuple[Endpoint, Model]], site: Site, runner: asyncio.Runner) -> None:
        self._models = models
        self._site = site
        self._runner = runner

    def ask(self, history: History, tools: Sequence[Tool] = (), schema: dict[str, Any] | None = None) -> Turn:
        self._site.meter.check()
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
                failures.append(_failure(endpoint, error))
                self._site.supervisor.log.say(self._site.filter(f"[papabot] {failures[-1]}"))
            else:
                return self._turn(endpoint, response, history)
        # A rate limit is reported first, because it passes and so should not stop the executor.
        raise next((failure for failure in failures if failure.cause is Cause.RATE_LIMIT), failures[0])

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
        settings = ModelSettings(
            max_tokens=min(table.max_tokens, self._site.meter.tokens_left),
            max_retries=0,
            timeout=self._site.supervisor.seconds_left + 60,
        )
        if table.temperature is not None:
            settings["temperature"] = table.temperature
        if table.provider == "anthropic":
            # The other providers cache prompts without being asked.
            settings["cache"] = True
        for pause in _RETRY_SECONDS:
            try:
                return await model_request(
                    model, history_messages, model_settings=settings, model_request_parameters=parameters
                )
            except (exceptions.ModelRateLimitError, exceptions.ModelOverloadedError) as error:
                # Handing the task back would throw away the chat so far, which has been paid for.
                worth_waiting = (
                    any(isinstance(message, messages.ModelResponse) for message in history_messages)
                    and len(self._models) == 1
                )
                if not worth_waiting or (error.retry_after or 0) > _MAX_RATE_LIMIT_WAIT_SECONDS:
                    raise
                await asyncio.sleep(error.retry_after or 10 * pause)
            except (exceptions.ModelConnectionError, exceptions.ModelServerError):
                await asyncio.sleep(pause)
        return await model_request(
            model, history_messages, model_settings=settings, model_request_parameters=parameters
        )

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


def _failure(endpoint: Endpoint, error: Exception) -> Failure:
    """Translate a provider's error into a Failure that names the cause and the fix."""
    body = getattr(error, "body", None) or error
    while isinstance(body, dict) and (body.get("message") or body.get("error")):
        body = body.get("message") or body["error"]
    detail = one_line(str(body), 300)
    if isinstance(error, exceptions.ModelRateLimitError | exceptions.ModelOverloadedError):
        return Failure(f"model {endpoint} is rate limited", detail, Cause.RATE_LIMIT, error.retry_after)
    server, key = endpoint.table.base_url or endpoint.table.provider, endpoint.key_variable or "api_key_env"
    meanings: dict[type[Exception], str] = {
        exceptions.ModelQuotaExceededError: "its account is empty or out of quota. Top it up",
        exceptions.ModelAuthenticationError: f"its key was refused. Check {key}",
        exceptions.ModelNotFoundError: f"{server} does not have it. Check its name and base_url",
        exceptions.ModelUnavailableError: f"{server} is unavailable. Try again later",
        exceptions.ModelServerError: f"{server} keeps failing. Try again later",
        exceptions.ModelConnectionError: f"{server} cannot be reached. Start it, or check base_url",
        exceptions.ModelInvalidResponseError: f"{server} is no model server. Check base_url",
        exceptions.ModelFeatureUnsupportedError: 'it lacks a feature. Try tools = "json" or "text"',
    }
    if re.search(r"(?i)support.{0,20}tool|tool.?(choice|call|use).{0,40}(require|support|enable)", detail):
        meanings[exceptions.ModelRequestRejectedError] = meanings[exceptions.ModelFeatureUnsupportedError]
    if meaning := next((text for kind, text in meanings.items() if isinstance(error, kind)), None):
        return Failure(f"model {endpoint} cannot start: {meaning} ({detail})", cause=Cause.UNAVAILABLE)
    return Failure(f"model {endpoint} failed: {detail}")
