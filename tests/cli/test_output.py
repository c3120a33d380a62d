"""What people and agents wrote is printed as text, on a terminal and in a pipe."""

import io

import pytest

from papabot.cli.output import Styled, line, rich_text, show_lines, table

TITLE = "[red]x[/nope] :smile: \\[ 日本"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "no_color", "coloured"), [(Terminal, "", True), (Terminal, "1", False), (io.StringIO, "", False)]
)
def test_only_our_own_styles_reach_the_terminal(monkeypatch, stream, no_color, coloured):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr("sys.stdout", out := stream())
    long = "word " * 100
    show_lines([line(Styled(TITLE, "green"), "\t\x1b[2J", long), "\x1b]0;title\x07plain"])
    expected = f"\x1b[32m{TITLE}\x1b[0m" if coloured else TITLE
    assert out.getvalue() == f"{expected}\t{long}\nplain\n"


def test_a_table_aligns_wide_characters_and_has_no_trailing_space(capsys):
    show_lines(table([["日本", "a", ""], ["x", "two\nlines", "end"], ["", "", ""]], " "))
    assert capsys.readouterr().out == " 日本  a\n x     two lines  end\n\n"


def test_the_live_display_reads_no_markup():
    text = rich_text([line(TITLE), line(Styled(TITLE, "bold"))])
    assert text.plain.splitlines() == [TITLE, TITLE]
    assert [span.style for span in text.spans if span.style] == ["bold"]
