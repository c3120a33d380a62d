"""Sends a forge's HTTP requests, and deals with tokens, pages, ETags, rate limits and failures."""

import functools
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from papabot import __version__
from papabot.core.errors import PapabotError
from papabot.core.text import one_line
from papabot.core.times import Clock, format_instant
from papabot.process.environment import UNUSABLE_PROXY

if TYPE_CHECKING:
    import httpx2

P = ParamSpec("P")
R = TypeVar("R")
_TIMEOUT_SECONDS = 20
# A reply that trickles in never meets the timeout above, so it has a limit of its own.
_REPLY_SECONDS = 120
_MAX_REPLY_BYTES = 20_000_000
_LOG_TAIL_BYTES = 64_000
_MAX_PAGES = 100
_MAX_CACHED_REPLIES = 500
_USUAL_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 3600


class ForgeError(PapabotError):
    """The forge cannot be used for now. Unless it is a refusal, this may end by itself."""


class OddReply(ForgeError):
    pass


class ForgeRefusal(ForgeError):
    """The token, its rights or the settings are wrong, so a person is needed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(ForgeError):
    pass


class Token(NamedTuple):
    value: str
    # Where it came from, for messages.
    source: str

    def __repr__(self) -> str:
        return f"<the token from {self.source}>"


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


def parses_replies(method: Callable[P, R]) -> Callable[P, R]:
    """Make a method raise OddReply when a reply lacks the shape that the forge documents."""

    @functools.wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        try:
            return method(*args, **options)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise OddReply(f"the forge gave an odd reply ({type(error).__name__} in {method.__name__})") from error

    return checked


class Transport:
    def __init__(self, api_url: str, find_token: Callable[[], Token] | None, clock: Clock = time.time) -> None:
        # The import is slow, and most commands never call a forge.
        import httpx2

        self.api_url = api_url
        self._host = httpx2.URL(api_url).netloc.decode()
        self._find_token = find_token
        self._token: Token | None = None
        self._clock = clock
        self._limited_until = 0.0
        self._cache: dict[str, _Reply] = {}
        headers = {"User-Agent": f"papabot/{__version__}", "Accept": "application/json"}
        try:
            self.client = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS)
        except (ValueError, httpx2.InvalidURL):
            raise ForgeRefusal(UNUSABLE_PROXY) from None

    def close(self) -> None:
        self.client.close()

    def get(self, path: str, **query: str | int) -> Any:
        return self._json(self._call("GET", path, query))

    def get_optional(self, path: str, **query: str | int) -> Any:
        """Return None if the thing does not exist, or if the token may not see it."""
        reply = self._call_optional(path, query)
        return reply and self._json(reply)

    def get_each(self, path: str, numbers: Iterable[int], **shortest_page: int) -> dict[int, Any]:
        """Return those of a list's numbered items that exist. Raises if it is the list itself that cannot be seen."""
        found = {number: self.get_optional(f"{path}/{number}") for number in numbers}
        if not all(found.values()):
            self.get(path, **shortest_page)
        return {number: item for number, item in found.items() if item}

    def header(self, path: str, name: str) -> str | None:
        return self._call("GET", path, {}).headers.get(name)

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """Yield the items of all pages. They are asked for by number, so that no link can send the token elsewhere."""
        count = 0
        for page in range(1, _MAX_PAGES + 1):
            reply = self._call("GET", path, {**query, "page": page})
            items = self._json(reply) or []
            if not isinstance(items, list):
                raise OddReply(f"{self._host} gave an odd reply: {path} is not a list")
            yield from items
            count += len(items)
            # Some of Gitea's lists have a total but no link.
            has_more = 'rel="next"' in reply.headers.get("link", "") or count < _number(reply, "x-total-count")
            # A full page that came from the cache may have gained a successor since.
            if not (items and (has_more or len(items) == query.get("per_page"))):
                return
        raise ForgeError(f"{self._host} has more than {_MAX_PAGES} pages of {path}")

    def send(self, method: str, path: str, body: object) -> Any:
        return self._json(self._call(method, path, {}, body))

    def tail(self, path: str) -> str:
        """Return the end of a text of any length, or nothing if it is not there."""
        reply = self._call_optional(path, {}, tail=True)
        return reply.content.decode(errors="replace") if reply else ""

    def rate_limited(self) -> RateLimited:
        """Send nothing for a while, and return the error that says so."""
        if self._limited_until <= self._clock():
            self._limited_until = self._clock() + _USUAL_PAUSE_SECONDS
        return RateLimited(f"the rate limit of {self._host} is used up until {format_instant(self._limited_until)}")

    @property
    def rights_advice(self) -> str:
        return f"check the remote, and the rights of the token from {self._token_source}"

    @property
    def _token_source(self) -> str:
        return self._token.source if self._token else "the settings"

    def _call_optional(self, path: str, query: Mapping[str, str | int], *, tail: bool = False) -> _Reply | None:
        try:
            return self._call("GET", path, query, tail=tail)
        except ForgeRefusal as error:
            # Gitea answers 422 about a deleted account, and 405 about the teams of a repository that has none.
            if error.status in (403, 404, 405, 410, 422):
                return None
            raise

    def _call(
        self, method: str, path: str, query: Mapping[str, str | int], body: object = None, *, tail: bool = False
    ) -> _Reply:
        if self._clock() < self._limited_until:
            raise self.rate_limited()
        url = path if "://" in path else self.api_url + path
        key = f"{url} {query}"
        cached = self._cache.get(key) if method == "GET" else None
        headers = {"If-None-Match": cached.headers["etag"]} if cached else {}
        reply = self._request(method, url, query, body, headers, tail)
        if reply.status == 401 and self._find_token:
            # A login's token may have been renewed since it was read.
            expired, self._token = self._token, self._find_token()
            if self._token != expired:
                reply = self._request(method, url, query, body, headers, tail)
        self._note_rate_limit(reply)
        if cached and reply.status == 304:
            return cached
        if reply.status >= 300:
            raise self._failure(method, path, reply)
        if method == "GET" and "etag" in reply.headers and not tail:
            if len(self._cache) >= _MAX_CACHED_REPLIES:
                self._cache.clear()
            self._cache[key] = reply
        return reply

    def _request(
        self, method: str, url: str, query: Mapping[str, str | int], body: object, headers: dict[str, str], tail: bool
    ) -> _Reply:
        import httpx2
        import socksio

        if self._find_token:
            self._token = self._token or self._find_token()
            # httpx2 drops this header, unlike GitLab's Private-Token, when it is redirected to another origin.
            headers = headers | {"Authorization": f"Bearer {self._token.value}"}
        try:
            # A redirected POST would become a GET, and would seem to have succeeded.
            with self.client.stream(
                method, url, params=query or None, json=body, headers=headers, follow_redirects=method == "GET"
            ) as response:
                return _Reply(response.status_code, dict(response.headers), self._read(response, tail))
        except (httpx2.HTTPError, httpx2.InvalidURL, socksio.SOCKSError) as error:
            # After a redirect, the host that fails is not the forge's.
            host = error.request.url.netloc.decode() if isinstance(error, httpx2.RequestError) else self._host
            raise ForgeError(f"cannot reach {host}: {self._clean(str(error) or type(error).__name__)}") from None

    def _read(self, response: "httpx2.Response", tail: bool) -> bytes:
        content, deadline = bytearray(), time.monotonic() + _REPLY_SECONDS
        for chunk in response.iter_bytes():
            content += chunk
            if tail:
                del content[:-_LOG_TAIL_BYTES]
            if len(content) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise OddReply(f"{self._host} gave an odd reply: it does not end")
        return bytes(content)

    def _note_rate_limit(self, reply: _Reply) -> None:
        now = self._clock()
        if seconds := _number(reply, "retry-after"):
            self._limited_until = now + min(seconds, _LONGEST_PAUSE_SECONDS)
        for prefix in ("x-ratelimit", "ratelimit"):
            if reply.headers.get(f"{prefix}-remaining") == "0":
                reset = min(_number(reply, f"{prefix}-reset"), now + _LONGEST_PAUSE_SECONDS)
                self._limited_until = max(self._limited_until, reset)

    def _failure(self, method: str, path: str, reply: _Reply) -> ForgeError:
        host, status, said = self._host, reply.status, self._message(reply)
        is_limited = self._clock() < self._limited_until or "rate limit" in said.lower()
        if status == 429 or (status == 403 and is_limited):
            return self.rate_limited()
        if status >= 500 or status == 408:
            return ForgeError(f"{host} is down (HTTP {status})")
        if status == 401:
            return ForgeRefusal(f"{host} does not accept the token from {self._token_source}; renew it", status)
        if status < 400:
            return ForgeRefusal(f"{host} says that the repository has moved; update the remote or forge_url", status)
        cure = f"; {self.rights_advice}" if status in (403, 404) else ""
        return ForgeRefusal(f"{host} refused {method} {path} (HTTP {status}){said and ': '}{said}{cure}", status)

    def _message(self, reply: _Reply) -> str:
        with suppress(ValueError, AttributeError, RecursionError):
            data = json.loads(reply.content)
            return self._clean(str(data.get("message") or data.get("error") or ""))
        return ""

    def _clean(self, text: str) -> str:
        """Shorten a server's words. Some servers repeat a token that they refuse."""
        return one_line(text.replace(self._token.value, "***") if self._token else text, 200)

    def _json(self, reply: _Reply) -> Any:
        try:
            return json.loads(reply.content)
        except (ValueError, RecursionError):
            raise OddReply(f"{self._host} gave an odd reply: it is not JSON. Is forge_url right?") from None


def _number(reply: _Reply, header: str) -> int:
    value = reply.headers.get(header, "")
    return int(value) if value.isdecimal() and len(value) < 20 else 0
