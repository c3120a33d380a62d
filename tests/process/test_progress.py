"""A long loop shows a bar, but only on a terminal."""

import io

import pytest

from papabot.process import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet", "shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_only_a_long_loop_on_a_terminal_has_a_bar(monkeypatch, stream, quiet, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr("sys.stderr", errors := stream())
    assert list(progress.with_progress(range(5), "Counting")) == [0, 1, 2, 3, 4]
    assert "Counting" in errors.getvalue() if shown else not errors.getvalue()
