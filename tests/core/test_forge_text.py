import pytest

from papabot.core.forge_text import as_shown, inert_title


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixes #3, closes: o/r#4", "Fixes (#3), closes: (o/r#4)"),
        ("**Resolved** issue #5", "**Resolved** issue (#5)"),
        ("implements !6 and fixes GH-7", "implements (!6) and fixes (GH-7)"),
        ("fix https://example.org/o/r/-/issues/8", "fix (https://example.org/o/r/-/issues/8)"),
        ("ask @ann or (@org/team)\n/merge", "ask `@ann` or (`@org/team`) /merge"),
        ("see #3, prefix #4, a@example.org, a/b, fix utf-8", "see #3, prefix #4, a@example.org, a/b, fix utf-8"),
    ],
)
def test_a_title_cannot_act(text, expected):
    assert inert_title(text) == expected == inert_title(expected)


def test_an_agent_sees_only_what_a_person_sees():
    assert as_shown("Do\u200b this<!-- and\nthat -->.\U000e0041\x1b[2J\n<!-- open\n\nmore", 100) == "Do this."
    assert as_shown("<div>`<!-- hidden -->`</div>\n\n[a]: b '<!-- hidden -->'", 100) == "<div>``</div>\n\n[a]: b ''"
    assert len(as_shown("x" * 1_000_000, 100)) < 150


@pytest.mark.parametrize(
    "text",
    [
        "Escape `<!--` too.\n\nAnd `-->`.",
        "```html\n<!-- keep -->\n```",
        "Now:\n\n    <!-- keep -->",
        "It fails on <!-- here",
    ],
)
def test_a_comment_that_the_page_shows_is_kept(text):
    assert as_shown(f"<!-- One hint. -->\n\n{text}\n\n<!-- Another. -->", 100) == text
