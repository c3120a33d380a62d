"""A supervised command can be talked to while it runs."""

import os

import pytest

from papabot.process import streams
from papabot.process.log import Log
from papabot.process.streams import Input, LineSplitter
from papabot.process.supervisor import Supervisor


@pytest.fixture
def supervisor(tmp_path):
    with Log(tmp_path / "log") as log:
        yield Supervisor(tmp_path, dict(os.environ), log, 60, tmp_path.name)


def test_a_command_is_answered_line_by_line_even_if_a_line_outgrows_the_pipe(supervisor):
    stdin, heard, long = Input(), [], "é" * 500_000

    def read(line, _):
        heard.append(line)
        if line == long:
            stdin.send("bye")
            stdin.close()

    stdin.send(long)
    assert supervisor.run("cat", ["cat"], stdin=stdin, read=read).code == 0
    assert list(filter(None, heard)) == [long, "bye"]


def test_a_command_that_never_reads_cannot_block_its_supervisor(supervisor):
    def tick():
        raise TimeoutError

    (stdin := Input()).send("x" * 1_000_000)
    with pytest.raises(TimeoutError):
        supervisor.run("sleep", ["sleep", "60"], stdin=stdin, tick=tick)
    assert supervisor.run("false", ["false"], stdin=stdin).code == 1


def test_only_the_start_of_an_endless_line_is_kept(monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_BYTES", 1000)
    lines = []
    splitter = LineSplitter(lines.append)
    for data in (b"a\nb", *[b"b" * 600] * 5, b"\nc", b""):
        splitter.feed(data)
    assert lines[::2] == ["a", "c"] and len(lines[1]) < 300 and "too long" in lines[1]
