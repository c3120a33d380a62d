"""A connection to the bus, and asking over it until an answer comes."""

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
# A stream that nobody reads is cut to this, and every key expires.
MAX_ENTRIES = 10_000
KEY_SECONDS = 120
RETRY_SECONDS = 0.5
Down = (redis.RedisError, OSError)


class RedisConnection:
    def __init__(self, url: str) -> None:
        """`?board=NAME` in the URL is papabot's own. No error shows the URL, which may hold a password."""
        # Why it could not be reached just now, which may pass.
        self.trouble: str | None = None
        try:
            query = dict(parse_qsl(urlsplit(url).query))
            self.board = query.pop("board", None)
            # It would otherwise retry by itself, unseen and for long.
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
            self.trouble = str(error)
            if "CERTIFICATE" in str(error):
                raise BadInput(
                    f"the bus at {self.place} has a certificate that is not trusted. Add ?ssl_ca_certs=FILE"
                ) from None

    def send(self, stream: str, data: bytes, through: Any = None) -> None:
        """`through` is a pipeline that the caller executes."""
        pipeline = self.redis.pipeline(transaction=False) if through is None else through
        pipeline.xadd(stream, {"data": data}, maxlen=MAX_ENTRIES).expire(stream, KEY_SECONDS)
        if through is None:
            pipeline.execute()

    def receive(self, stream: str, seconds: float) -> bytes | None:
        """The newest entry. The stream is emptied."""
        for _, entries in self.redis.xread({stream: "0"}, block=max(int(seconds * 1000), 1)) or ():
            self.redis.xdel(stream, *(entry for entry, _ in entries))
            return bytes(entries[-1][1].get(b"data", b""))
        return None

    def ask(
        self, stream: str, data: bytes, answers: str, patient: Callable[[float], bool], every: float = 2.0
    ) -> bytes:
        """Sends again and again, so the request must be safe to repeat. Raises Busy once `patient(seconds)` fails."""
        started = time.monotonic()
        while True:
            try:
                self.send(stream, data)
                if (answer := self.receive(answers, every)) is not None:
                    return answer
            except Down:
                time.sleep(RETRY_SECONDS)
            if not patient(time.monotonic() - started):
                raise Busy(f"no answer comes over the bus at {self.place}")

    def take(self, stream: str, consumer: str, count: int) -> list[tuple[bytes, bytes]]:
        """The next requests for a stream's one consumer group, after a second at most. Pass their ids to `settle`."""
        try:
            found = self.redis.xreadgroup("papabot", consumer, {stream: ">"}, count=count, block=1000)
        except redis.ResponseError:
            # From 0, so that what was sent before the group existed is not skipped.
            with suppress(redis.ResponseError):
                self.redis.xgroup_create(stream, "papabot", id="0", mkstream=True)
                self.redis.expire(stream, KEY_SECONDS)
                return self.take(stream, consumer, count)
            raise
        return [(entry, fields.get(b"data", b"")) for _, entries in found or () for entry, fields in entries]

    def settle(self, stream: str, entry: bytes, answers: str | None = None, data: bytes = b"") -> None:
        """Answer and acknowledge. A request whose taker dies first is not claimed back: its sender repeats it."""
        pipeline = self.redis.pipeline(transaction=False)
        if answers:
            self.send(answers, data, pipeline)
        pipeline.xack(stream, "papabot", entry).xdel(stream, entry).execute()


def new_id() -> str:
    return secrets.token_hex(8)
