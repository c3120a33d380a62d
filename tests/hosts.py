"""Provides a real Redis server, a git remote, and machines that share nothing else with the board."""

import json
import os
import socket
import subprocess
from contextlib import suppress

from harness import commit, git, until

PASSWORD = "a-bus-password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port, address="127.0.0.1"):
    with suppress(OSError), socket.create_connection((address, port), 1):
        return True


class Redis:
    """Runs a Redis server that saves nothing, so a restart leaves it empty."""

    def __init__(self, *options, address="127.0.0.1"):
        self.port, self._address, self._options = free_port(), address, options
        self.url = f"redis://:{PASSWORD}@{address}:{self.port}"
        self.start()

    def start(self):
        ports = ("--port", "0", "--tls-port") if "--tls-cert-file" in self._options else ("--port",)
        options = [
            *ports,
            str(self.port),
            "--bind",
            self._address,
            "--save",
            "",
            "--requirepass",
            PASSWORD,
            *self._options,
        ]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        until(lambda: is_listening(self.port, self._address))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Origin:
    """Makes a bare repository as the project's remote, and a teammate's clone of it."""

    def __init__(self, ws):
        self.path, self.clone = ws.root.with_name("origin.git"), ws.root.with_name("teammate")
        git(ws.root, "clone", "--quiet", "--bare", str(ws.repo), str(self.path))
        git(ws.repo, "remote", "add", "origin", str(self.path))
        git(ws.root, "clone", "--quiet", str(self.path), str(self.clone))

    def push(self, files):
        """Push as the teammate. Return the commit, or None if a landing came first."""
        git(self.clone, "fetch", "--quiet")
        git(self.clone, "reset", "--quiet", "--hard", "origin/main")
        made = commit(self.clone, files, "A commit by a teammate")
        return (
            None if subprocess.run(["git", "push", "--quiet"], cwd=self.clone, capture_output=True).returncode else made
        )

    @property
    def head(self):
        return git(self.path, "rev-parse", "main")


def start_host(ws, name, url, *arguments, agent=None, prefix=()):
    """Start a command as if on another machine, with its own folder and settings."""
    (folder := ws.root.with_name(f"host-{name}")).mkdir(exist_ok=True)
    if agent:
        command = json.dumps(["sh", "-c", agent])
        (folder / "papabot.toml").write_text(f'agent = "theirs"\n[agents.theirs]\ncommand = {command}\n')
    arguments = arguments or ("execute", "--as", name)
    return ws.start(*arguments, folder=folder, prefix=prefix, env=os.environ | {"PAPABOT_BUS": url})


def ready(daemon):
    until(lambda: "is ready" in daemon.log.read_text() or daemon.poll() is not None)
    assert daemon.poll() is None, daemon.log.read_text()
    return daemon
