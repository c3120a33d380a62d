"""Runs commands with a time limit and a log, and leaves none of their processes behind."""

import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from papabot.core.message import Cause, Failure
from papabot.core.text import listed, one_line, printable
from papabot.core.times import format_duration
from papabot.process.log import Log
from papabot.process.sandbox import Sandbox
from papabot.process.streams import Input, LineSplitter

TAG_VARIABLE = "PAPABOT_TAG"
FEEDBACK_CHARACTERS = 6000
# This much is kept from each end of a command's output.
_END_BYTES = 64 * 1024
_GUARDIAN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guardian.py"))]
_TICK_SECONDS = 0.25
_WRITE_AGAIN_SECONDS = 0.01
# Past the deadline by this much, the guardian itself is stuck.
_OVERTIME_SECONDS = 10
# A shell or `env` exits with this code, and prints one of these lines, if it cannot find a program.
_NOT_FOUND_CODE = 127
_NOT_FOUND = re.compile(r"(?m): ['\u2018]?([\w./+-]+)['\u2019]?: (?:(?:command )?not found|No such file or directory)$")


class Unstartable(Failure):
    pass


@dataclass(frozen=True)
class Outcome:
    code: int
    # This is what the command printed, without the middle if that was very much.
    tail: str
    refused_hosts: Sequence[str] = ()

    @property
    def output(self) -> str:
        return _start_and_end(self.tail)

    @property
    def ending(self) -> str:
        if self.code < 0:
            return f"was killed ({signal.strsignal(-self.code)})"
        if self.code == _NOT_FOUND_CODE and (missing := _NOT_FOUND.findall(self.tail[-2000:])):
            return f"exited {self.code}, since `{missing[-1]}` is not installed or not on the PATH"
        return f"exited {self.code}{_refusal(self.refused_hosts)}"


@dataclass(frozen=True)
class Supervisor:
    """Runs commands in one folder, all within one time limit."""

    folder: Path
    env: Mapping[str, str]
    log: Log
    timeout: float
    # The tag marks every descendant, so that they can be found even if the guardian is killed.
    tag: str
    wanted: Callable[[], bool] = lambda: True
    # These lock descriptors stay held for as long as a command lives.
    locks: Sequence[int] = ()
    started: float = field(default_factory=time.monotonic)
    sandbox: Sandbox = field(default_factory=Sandbox)

    @property
    def seconds_left(self) -> float:
        return self.started + self.timeout - time.monotonic()

    def restarted(self) -> "Supervisor":
        """Return a copy whose time limit starts now."""
        return replace(self, started=time.monotonic())

    def within(self, sandbox: Sandbox) -> "Supervisor":
        """Return a copy that runs its commands in another sandbox."""
        return replace(self, sandbox=sandbox)

    def ensure_wanted(self, what: str) -> None:
        """Raise Failure if the work was stopped or is out of time. Call it during work that is not a command."""
        if not self.wanted():
            raise Failure("stopped", cause=Cause.STOPPED)
        if self.seconds_left <= 0:
            raise Failure(f"{what} timed out after {format_duration(self.timeout)}")

    def shell(self, what: str, command: str) -> str:
        """Run a shell command that must succeed."""
        label = f"{what} `{one_line(command, 120)}`"
        self.log.say(f"[papabot] {what}: {command}")
        outcome = self.run(label, ["/bin/sh", "-c", "--", command])
        if outcome.code:
            raise Failure(f"{label} {outcome.ending}", outcome.output)
        return outcome.output

    def run(
        self,
        what: str,
        argv: Sequence[str],
        *,
        stdin: Path | Input | None = None,
        env: Mapping[str, str] | None = None,
        read: Callable[[str, bool], None] | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """Run a command. Raises Failure if it cannot start, runs out of time or is no longer wanted.

        If `read` is given, it gets each line in place of the log, with whether the line is from stderr. It may raise
        to stop the command. The outcome then holds only stderr. `tick` is called four times a second, and may raise
        too. Both may send more to the command, if `stdin` is an Input.
        """
        sandbox = self.sandbox
        # The variables that the caller passes are never withheld.
        env = {**sandbox.environment(self.env), **(env or {}), "PWD": str(self.folder), TAG_VARIABLE: self.tag}
        ours, theirs = socket.socketpair()
        with ours, theirs, sandbox.launch(argv, env) as launch:
            command = launch.argv
            with theirs, (stdin if isinstance(stdin, Path) else Path(os.devnull)).open("rb") as source:
                guardian = subprocess.Popen(
                    [*_GUARDIAN, str(theirs.fileno()), str(self.seconds_left), *command],
                    cwd=self.folder,
                    env=env,
                    stdin=subprocess.PIPE if isinstance(stdin, Input) else source,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if read else subprocess.STDOUT,
                    pass_fds=[theirs.fileno(), *self.locks],
                    start_new_session=True,
                )
            with guardian:
                try:
                    answer, tail = self._follow(guardian, ours, stdin, read, tick)
                finally:
                    _ask_to_stop(ours)
            if not answer or sys.platform != "linux":
                end_tagged(self.tag)
        refusal = _refusal(launch.refused_hosts)
        if launch.refused_hosts:
            self.log.say(f"[papabot] the sandbox refused {listed(launch.refused_hosts)}")
        text = printable(tail.decode(errors="replace")).strip()
        output = _start_and_end(text)
        word, _, detail = answer.partition(" ")
        if word == "unstartable":
            raise Unstartable(f"{what} cannot start: {command[0]}: {detail}")
        # A shutdown signals the command along with us; its death is then not its own doing.
        if answer != "exit 0" and not self.wanted():
            raise Failure("stopped", output, Cause.STOPPED)
        if word == "exit":
            if int(detail) and (reason := sandbox.start_error(argv[0], env, text)):
                raise Unstartable(f"{what} cannot start: {reason}")
            return self._outcome(what, int(detail), text, launch.refused_hosts)
        if word == "timeout" or self.seconds_left <= 0:
            raise Failure(f"{what} timed out after {format_duration(self.timeout)}{refusal}", output)
        raise Failure(f"{what} was killed", output)

    def _outcome(self, what: str, code: int, text: str, refused_hosts: Sequence[str]) -> Outcome:
        """Build the outcome of a command that exited. If the sandbox may have made it fail, say what to change."""
        if code and (advice := self.sandbox.explain(text[-FEEDBACK_CHARACTERS:], refused_hosts)):
            self.log.say(f"[papabot] {advice}")
            text += f"\n[papabot] {advice}"
        return Outcome(self.sandbox.exit_code(code), text, refused_hosts)

    def _follow(
        self,
        guardian: "subprocess.Popen[bytes]",
        channel: socket.socket,
        stdin: Path | Input | None,
        read: Callable[[str, bool], None] | None,
        tick: Callable[[], None],
    ) -> tuple[str, bytes]:
        pipes = {pipe.fileno(): pipe is guardian.stderr for pipe in (guardian.stdout, guardian.stderr) if pipe}
        lines = {fd: _splitter(read, is_error) for fd, is_error in pipes.items()} if read else {}
        if guardian.stdin:
            os.set_blocking(guardian.stdin.fileno(), False)
        answer: str | None = None
        tail, next_poll = b"", time.monotonic() + _TICK_SECONDS
        # After the guardian answers, drain the pipes without waiting, since an escaped process may keep them open.
        last_reads = 32
        with selectors.DefaultSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            for descriptor in pipes:
                selector.register(descriptor, selectors.EVENT_READ)
            while last_reads and selector.get_map():
                last_reads -= answer is not None
                has_unsent = isinstance(stdin, Input) and guardian.stdin and stdin.flush(guardian.stdin)
                seconds = _WRITE_AGAIN_SECONDS if has_unsent else _TICK_SECONDS
                for source, _ in selector.select(seconds if answer is None else 0):
                    data = os.read(source.fd, 65536)
                    if source.fileobj is channel or not data:
                        selector.unregister(source.fileobj)
                    if source.fileobj is channel:
                        answer = data.decode()
                        continue
                    if pipes[source.fd] or not read:
                        tail += data
                        tail = tail[:_END_BYTES] + tail[_END_BYTES:][-_END_BYTES:]
                    if read:
                        lines[source.fd].feed(data)
                    elif data:
                        self.log.write(data)
                if answer is None and time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + _TICK_SECONDS
                    if not self.wanted():
                        _ask_to_stop(channel)
                    else:
                        tick()
                    if self.seconds_left < -_OVERTIME_SECONDS:
                        guardian.kill()
        return answer or "", tail


def _refusal(hosts: Sequence[str]) -> str:
    return f"; the sandbox had refused {listed(hosts)}" if hosts else ""


def _start_and_end(text: str) -> str:
    """Shorten a command's output. A compiler's first error is at its start, and a test runner's summary at its end."""
    if len(text) <= FEEDBACK_CHARACTERS:
        return text
    start, end = text[: FEEDBACK_CHARACTERS // 3], text[-FEEDBACK_CHARACTERS * 2 // 3 :]
    # The start is cut at the end of a line, since the filter would not recognise half of a secret.
    return "\n".join([*start.split("\n")[:-1], "[the middle is left out]", end])


def _splitter(read: Callable[[str, bool], None], is_error: bool) -> LineSplitter:
    return LineSplitter(lambda line: read(line, is_error))


def _ask_to_stop(channel: socket.socket) -> None:
    with suppress(OSError):
        channel.shutdown(socket.SHUT_WR)


def end_tagged(tag: str) -> None:
    """Kill whatever descends from commands with this tag. psutil guards against a reused pid."""
    import psutil

    for _ in range(20):
        found = []
        for process in psutil.process_iter():
            # On macOS, psutil raises SystemError for a process that exits just then.
            with suppress(psutil.Error, OSError, SystemError):
                if process.environ().get(TAG_VARIABLE) == tag:
                    process.kill()
                    found.append(process)
        if not found:
            return
        time.sleep(0.02)
