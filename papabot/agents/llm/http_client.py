"""Makes the HTTP client that every provider's SDK is given."""

import json
from typing import Any

import httpx2
from pydantic_ai.models import create_async_httpx2_client

from papabot.core.errors import BadInput
from papabot.core.usage import Usage
from papabot.process.environment import UNUSABLE_PROXY

# Google's SDK takes its time limit from the client, and the others from each request.
_TIMEOUT = httpx2.Timeout(1200, connect=5)
_NO_USAGE: dict[str, dict[str, int]] = {
    "usage": dict.fromkeys(("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens", "total_tokens"), 0),
    "usageMetadata": {},
}


def new_client() -> httpx2.AsyncClient:
    """Return a client that the caller must close after use. Raises BadInput."""
    try:
        client = create_async_httpx2_client(timeout=_TIMEOUT)
    except (ValueError, httpx2.InvalidURL):
        raise BadInput(UNUSABLE_PROXY) from None
    client.event_hooks["response"].append(_mend_usage)
    return client


async def _mend_usage(response: httpx2.Response) -> None:
    """Put zero for each count of tokens that cannot be read, since an SDK would refuse the whole answer over it."""
    if not response.is_success or "json" not in response.headers.get("content-type", ""):
        return
    unread = httpx2.Response(200, headers=response.headers, stream=response.stream, request=response.request)
    content = await unread.aread()
    try:
        answer = json.loads(content)
        for key in answer.keys() & _NO_USAGE:
            answer[key] = _with_counts(answer[key]) if isinstance(answer[key], dict) else _NO_USAGE[key]
        content = json.dumps(answer).encode()
    except (ValueError, AttributeError):
        pass  # The SDK says what is wrong with such an answer.
    response.headers.pop("content-encoding", None)
    response.stream = httpx2.ByteStream(content)


def _with_counts(usage: dict[str, Any]) -> dict[str, Any]:
    def mended(key: str, value: object) -> object:
        if key.endswith(("_tokens", "TokenCount")):
            return Usage.reported(input_tokens=value).input_tokens
        return _with_counts(value) if isinstance(value, dict) else value

    return {key: mended(key, value) for key, value in usage.items()}
