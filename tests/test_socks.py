"""Everything that speaks HTTP goes through the SOCKS proxy of the environment. Only the proxy knows the test's host."""

import socket
import socketserver
import sys
import threading
from contextlib import closing, suppress

import pytest
from model_server import Write, in_turn, use_model

from papabot.agents.llm.adapter import ollama_context_size
from papabot.agents.llm.endpoints import Endpoint
from papabot.core.settings import ModelSettings
from papabot.pull_requests.forges.transport import ForgeError, ForgeRefusal, Transport

HOST = "behind-the-proxy.test"


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class _Socks5(socketserver.StreamRequestHandler):
    """Connects HOST to the loopback, and hangs up on any other request."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        if self.rfile.read(self.rfile.read(5)[4]) == HOST.encode():
            with socket.create_connection(("127.0.0.1", int.from_bytes(self.rfile.read(2)))) as target:
                self.wfile.write(b"\5\0\0\1" + bytes(6))
                threading.Thread(target=_copy, args=(self.request, target), daemon=True).start()
                _copy(target, self.request)


@pytest.fixture
def url(isolated, server, monkeypatch):
    """Start the proxy, and give the URL at which the scripted server is reached through it."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks5) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("all_proxy", f"socks5h://127.0.0.1:{proxy.server_address[1]}")
        server.url = server.url.replace("127.0.0.1", HOST)
        yield server.url
        proxy.shutdown()


def test_a_forge(url):
    with closing(Transport(url, None)) as forge:
        assert forge.get("/api/ps") == {"models": []}
    with closing(Transport("http://other.test", None)) as forge, pytest.raises(ForgeError, match=r"other\.test"):
        forge.get("/")


def test_a_model_and_a_notification(ws, server, url):
    channel = f'[notify.hook]\nurl = "{url.replace("http", "json")}/hook"\nevents = ["approved"]'
    use_model(ws, server, table=channel, provider="ollama")
    server.script = in_turn(Write("a", ""), "Done.")
    ws.task()
    ws("run", "-j", 1)
    assert ws.landed() == ["app/001"] and "/hook" in [request.path for request in server.requests]


def test_the_question_for_ollamas_context(server, url):
    server.loaded_models = [{"name": "m", "context_length": 4096}]
    table = ModelSettings(provider="ollama", name="m", base_url=f"{url}/v1")
    assert ollama_context_size(Endpoint(table, None, None)) == 4096


def test_a_command_whose_network_is_closed(ws, confined, url):
    if confined != "bubblewrap":
        pytest.skip("only bubblewrap closes the network")
    ask = f"import urllib.request as r; print(r.urlopen('{url}/api/ps').read().decode())"
    ws.agent(f'{sys.executable} -c "{ask}" > answer', f'sandbox.hosts = ["{HOST}"]')
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert (ws.repo / "answer").read_text() == '{"models": []}\n'


def test_a_kind_of_proxy_that_cannot_be_used_is_named(ws, server, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    use_model(ws, server)
    ws.task()
    assert "socks5://" in ws("run", code=2).err
    with pytest.raises(ForgeRefusal, match="socks5://"):
        Transport(server.url, None)
