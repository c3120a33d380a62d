"""Connects to Redis, and sends requests and answers over its streams."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from papabot.core.errors import BadInput
from papabot.process.locks import Busy

MAX_BYTES = 4 * 1024 * 1024
# A stream is trimmed to this length and every key expires, so unread data cannot fill Redis.
MAX_ENTRIES = 10_000
KEY_SECONDS = 120
RETRY_SECONDS = 0.5
Down = (redis.RedisError, OSError)


class RedisConnection:
    def __init__(self, url: str) -> None:
        """Connect to the URL. Its `board=NAME` parameter is for papabot, and is not passed to Redis.

        No error shows the URL, because it may hold a password.
        """
        # This is why the first connection failed, if it did. Later ones may succeed.
        self.connect_error: str | None = None
        try:
            query = dict(parse_qsl(urlsplit(url).query))
            self.board = query.pop("board", None)
            # By default the client retries silently, and for a long time.
            options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "socket_timeout": 5, "socket_connect_timeout": 3}
            self.redis: Any = redis.Redis.from_url(f"{url.partition('?')[0]}?{urlencode(query)}", **options)
            settings = self.redis.connection_pool.connection_kwargs
            self.place = settings.get("path") or f"{settings.get('host', 'localhost')}:{settings.get('port', 6379)}"
            self.redis.ping()
        except redis.AuthenticationError:
            raise BadInput(f"the bus at {self.place} refuses the password. Check its URL") from None
        except (ValueError, TypeError):
            fix = "redis://[:PASSWORD@]HOST:PORT, or rediss://; special characters in a password are percent-encoded"
            raise BadInput(f"the bus's URL cannot be read. It should be {fix}") from None
        except Down as error:
            self.connect_error = str(error)
            if "CERTIFICATE" in str(error):
                raise BadInput(
                    f"the bus at {self.place} has a certificate that is not trusted. Add ?ssl_ca_certs=FILE"
                ) from None

    def send(self, stream: str, data: bytes, through: Any = None) -> None:
        """Add an entry to a stream. If `through` is a pipeline, the command is only queued on it."""
        pipeline = self.redis.pipeline(transaction=False) if through is None else through
        pipeline.xadd(stream, {"data": data}, maxlen=MAX_ENTRIES).expire(stream, KEY_SECONDS)
        if through is None:
            pipeline.execute()

    def receive(self, stream: str, seconds: float) -> bytes | None:
        """Wait up to `seconds` for entries, empty the stream, and return the newest entry."""
        for _, entries in self.redis.xread({stream: "0"}, block=max(int(seconds * 1000), 1)) or ():
            self.redis.xdel(stream, *(entry for entry, _ in entries))
            return bytes(entries[-1][1].get(b"data", b""))
        return None

    def ask(
        self, stream: str, data: bytes, answers: str, keep_waiting: Callable[[float], bool], every: float = 2.0
    ) -> bytes:
        """Send a request until an answer comes, so the request must be safe to repeat.

        Raises Busy once `keep_waiting(seconds so far)` returns false.
        """
        started = time.monotonic()
        while True:
            try:
                self.send(stream, data)
                if (answer := self.receive(answers, every)) is not None:
                    return answer
            except Down:
                time.sleep(RETRY_SECONDS)
            if not keep_waiting(time.monotonic() - started):
                raise Busy(f"no answer comes over the bus at {self.place}")

    def take(self, stream: str, consumer: str, count: int) -> list[tuple[bytes, bytes]]:
        """Wait up to a second for new requests, and return their ids and data. Pass each id to `acknowledge`."""
        try:
            found = self.redis.xreadgroup("papabot", consumer, {stream: ">"}, count=count, block=1000)
        except redis.ResponseError:
            # The group starts at id 0, so that it also gets the requests that were sent before it existed.
            with suppress(redis.ResponseError):
                self.redis.xgroup_create(stream, "papabot", id="0", mkstream=True)
                self.redis.expire(stream, KEY_SECONDS)
                return self.take(stream, consumer, count)
            raise
        return [(entry, fields.get(b"data", b"")) for _, entries in found or () for entry, fields in entries]

    def acknowledge(self, stream: str, entry: bytes, answers: str | None = None, data: bytes = b"") -> None:
        """Send the answer, if there is one, and remove the request from its stream.

        If a consumer dies before this, nobody takes its request over; the sender repeats it instead.
        """
        pipeline = self.redis.pipeline(transaction=False)
        if answers:
            self.send(answers, data, pipeline)
        pipeline.xack(stream, "papabot", entry).xdel(stream, entry).execute()


def new_id() -> str:
    return secrets.token_hex(8)
