"""Asks Ollama how much context a model really has. Ollama drops what does not fit, and does not say so."""

from contextlib import suppress
from typing import Any

import httpx2
from socksio import SOCKSError

from papabot.agents.llm.endpoints import Endpoint

_LOAD_SECONDS = 120


def context_size(endpoint: Endpoint) -> int | None:
    """Return the model's context in tokens, or None if the server does not say, as for a cloud model."""
    name = endpoint.table.name
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, ValueError, LookupError, TypeError):
        # The size depends on the server's settings and memory, so it is known only once the model is loaded.
        _call(endpoint, "generate", {"model": name, "stream": False})
        for model in _call(endpoint, "ps")["models"]:
            if model["name"] in (name, f"{name}:latest"):
                return int(model["context_length"]) or None
    return None


def _call(endpoint: Endpoint, action: str, body: dict[str, object] | None = None) -> Any:
    server = (endpoint.base_url or "").rstrip("/").removesuffix("/v1")
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    method, url = "POST" if body else "GET", f"{server}/api/{action}"
    return httpx2.request(method, url, json=body, headers=headers, timeout=_LOAD_SECONDS).raise_for_status().json()
