"""Connects a command whose network is closed to the listed hosts, and to the listed ports of the loopback."""

import asyncio
import base64
import ipaddress
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from papabot.core.text import one_line, printable
from papabot.process.sandbox.network import Network

_CONNECT_SECONDS = 60
_MAX_REFUSED = 50
_Reader = asyncio.StreamReader
_Writer = asyncio.StreamWriter
_Connect = Callable[..., Awaitable[tuple[_Reader, _Writer]]]


class _Refusal(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.reply = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n{reason}\n".encode()


class Proxy:
    """Answers the connections of one command, in a thread of its own."""

    def __init__(self, network: Network, refused: list[str]) -> None:
        """Each host that is refused is appended to `refused`."""
        self._network = network
        self._refused = refused
        self._users_proxies = getproxies_environment()

    @contextmanager
    def serving(self, path: Path) -> Iterator[list[str]]:
        """Yield the arguments that go before the command, inside the sandbox. `path` is free for a Unix socket."""
        ports = map(str, (self._network.proxy_port, *self._network.ports))
        with socket.socket(socket.AF_UNIX) as channel:
            channel.bind(str(path))
            channel.listen()
            stop, stopped = socket.socketpair()
            thread = threading.Thread(target=lambda: self._run(channel, stopped), daemon=True)
            thread.start()
            try:
                yield [sys.executable, "-I", "-S", str(Path(__file__).with_name("listen.py")), str(path), *ports, "--"]
            finally:
                stop.close()
                thread.join()
                path.unlink(missing_ok=True)

    def _run(self, channel: socket.socket, stopped: socket.socket) -> None:
        # Unlike `asyncio.run`, this does not wait for a name that is still being looked up.
        loop = asyncio.new_event_loop()
        stopped.setblocking(False)
        with stopped:
            loop.create_task(self._listen(channel))  # noqa: RUF006 (it waits on a socket, so the loop keeps it)
            loop.run_until_complete(loop.sock_recv(stopped, 1))
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()

    async def _listen(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        loop = asyncio.get_running_loop()
        with ExitStack() as stack:
            sender = stack.enter_context((await loop.sock_accept(channel))[0])
            sender.settimeout(_CONNECT_SECONDS)
            listeners = []
            with suppress(OSError):
                while descriptors := socket.recv_fds(sender, 1, 1)[1]:
                    listeners.append(stack.enter_context(socket.socket(fileno=descriptors[0])))
            await asyncio.gather(*map(self._accept, listeners))

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        port, running = listener.getsockname()[1], set()
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            running.add(task := asyncio.create_task(self._answer(connection, port)))
            task.add_done_callback(running.discard)

    async def _answer(self, connection: socket.socket, port: int) -> None:
        with ExitStack() as stack, suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            stack.enter_context(connection)
            reader, writer = await asyncio.open_connection(sock=connection)
            stack.callback(writer.transport.abort)

            async def connect(host: str, port: int, socks: SplitResult | None = None) -> tuple[_Reader, _Writer]:
                opening = _through_socks(socks, host, port) if socks else asyncio.open_connection(host, port)
                streams = await asyncio.wait_for(opening, _CONNECT_SECONDS)
                stack.callback(streams[1].transport.abort)
                return streams

            try:
                is_proxy = port == self._network.proxy_port
                answers, requests = await (
                    self._proxy(reader, writer, connect) if is_proxy else connect("localhost", port)
                )
            except _Refusal as refusal:
                writer.write(refusal.reply)
                writer.write_eof()
                # Closing with unread data would reset the connection, and the reply would be lost.
                while await reader.read(65536):
                    pass
            else:
                await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    async def _proxy(self, reader: _Reader, writer: _Writer, connect: _Connect) -> tuple[_Reader, _Writer]:
        """Read the head of one request, and return the connection that the rest goes to."""
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").rstrip("\r\n").split("\r\n")
        method, target, version = first.split(" ")
        is_tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = (url.hostname or "").removesuffix("."), url.port or 80
        if not self._network.lists(host):
            raise self._refusal(host)
        if not is_tunnel:
            # A second request on this connection might be for another host.
            headers = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
            headers.append("Connection: close")
        try:
            upstream = self._users_proxy(host, "https" if is_tunnel else "http")
            if upstream and upstream.scheme == "http":
                streams = await connect(upstream.hostname or "", upstream.port or 80)
                streams[1].write(_head(first, [*headers, *_login(upstream)]))
                return streams
            streams = await (connect(host, port, upstream) if upstream else self._connect_directly(host, port, connect))
        except OSError as error:
            raise _Refusal("502 Bad Gateway", f"papabot's sandbox cannot reach {host}: {error}") from None
        if is_tunnel:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            path = url._replace(scheme="", netloc="").geturl() or "/"
            streams[1].write(_head(f"{method} {path} {version}", headers))
        return streams

    async def _connect_directly(self, host: str, port: int, connect: _Connect) -> tuple[_Reader, _Writer]:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(address[4][0]) for address in found]
        # Whoever owns a listed name must not be able to point it at this machine, or at a cloud's metadata service.
        if host not in (*addresses, "localhost") and port not in self._network.ports:
            addresses = [address for address in addresses if not _is_local(address)]
        if not addresses:
            raise self._refusal(f"{host} (it leads to a local address)")
        for address in addresses[:-1]:
            with suppress(OSError):
                return await connect(address, port)
        return await connect(addresses[-1], port)

    def _users_proxy(self, host: str, scheme: str) -> SplitResult | None:
        url = self._users_proxies.get(scheme) or self._users_proxies.get("all")
        if not url or proxy_bypass_environment(host, self._users_proxies):
            return None
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "socks5", "socks5h"):
            raise OSError(f"your own proxy is of the kind {parts.scheme}://, and only http:// and socks5:// work")
        return parts

    def _refusal(self, host: str) -> _Refusal:
        host = one_line(printable(host), 100)
        if host and host not in self._refused and len(self._refused) < _MAX_REFUSED:
            self._refused.append(host)
        return _Refusal("403 Forbidden", f'papabot\'s sandbox refuses {host}. See "hosts" under [sandbox].')


async def _through_socks(proxy: SplitResult, host: str, port: int) -> tuple[_Reader, _Writer]:
    """Connect through a SOCKS5 proxy, which also looks the name up."""
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy as SocksProxy

    login = unquote(proxy.username or ""), unquote(proxy.password or "")
    socks = SocksProxy(ProxyType.SOCKS5, proxy.hostname or "", proxy.port or 1080, *login, rdns=True)
    try:
        return await asyncio.open_connection(sock=await socks.connect(host, port))
    except ProxyError as error:
        raise OSError(f"your own proxy says: {error}") from None


def _is_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified


def _head(first: str, headers: Iterable[str]) -> bytes:
    return "\r\n".join([first, *headers, "", ""]).encode("latin-1")


def _login(proxy: SplitResult) -> list[str]:
    login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return [f"Proxy-Authorization: Basic {login}"] if proxy.username else []


async def _copy(reader: _Reader, writer: _Writer) -> None:
    # With no buffer, all has been sent once `drain` returns.
    writer.transport.set_write_buffer_limits(0)
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.transport.abort()
