"""Asks Ollama how much context a model really has. Ollama drops what does not fit, and does not say so."""

import json
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from papabot.agents.llm.endpoints import Endpoint

_LOAD_SECONDS = 120


def context_size(endpoint: Endpoint) -> int | None:
    """Return the model's context in tokens, or None if the server does not say, as for a cloud model."""
    name = endpoint.table.name
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        # The size depends on the server's settings and memory, so it is known only once the model is loaded.
        _call(endpoint, "generate", {"model": name, "stream": False})
        for model in _call(endpoint, "ps")["models"]:
            if model["name"] in (name, f"{name}:latest"):
                return int(model["context_length"]) or None
    return None


def _call(endpoint: Endpoint, action: str, body: dict[str, object] | None = None) -> Any:
    server = (endpoint.base_url or "").rstrip("/").removesuffix("/v1")
    request = urllib.request.Request(f"{server}/api/{action}", json.dumps(body).encode() if body else None)
    if endpoint.key:
        request.add_unredirected_header("Authorization", f"Bearer {endpoint.key}")
    with urllib.request.urlopen(request, timeout=_LOAD_SECONDS) as response:
        return json.load(response)
