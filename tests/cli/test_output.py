"""What people and agents wrote is printed as text, on a terminal and in a pipe."""

import io
import json

import pytest

from papabot.cli.output import Styled, line, print_json, rich_text, show_lines, table
from papabot.reports.graph import branches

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


@pytest.mark.parametrize("text", ["日本 \x1b\x9b\u202e", "not UTF-8: \udce9"])
def test_json_is_ascii_and_reads_back_unchanged(capsys, text):
    print_json(value := {"text": text, "items": [1.5, None, 10**30, {}]})
    assert capsys.readouterr().out == json.dumps(value, indent=2) + "\n"


def test_a_long_thread_is_not_indented_without_end():
    rows = list(branches({number - 1 if number else None: [number] for number in range(500)}))
    assert [number for number, _, _ in rows] == list(range(500))
    assert max(len(prefix) for _, prefix, _ in rows) < 70
