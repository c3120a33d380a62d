"""An agent's text is the body of a commit, and never one of its trailers."""

import subprocess

import pytest

from papabot.core.commit_message import compose_message, with_trailers


@pytest.mark.parametrize(
    ("summary", "message", "composed"),
    [
        ("", "", "Title"),
        ("Title.", "", "Title"),
        ("Why.\n\n\n\nHow.\x1b[0m", "", "Title\n\nWhy.\n\nHow."),
        ("Unused", "fix: it\nBecause.", "fix: it\n\nBecause."),
        ("- " + "word " * 16, "", "Title\n\n- " + "word " * 13 + "word\n  word word"),
        ("```\n" + "code " * 16 + "\n```", "", "Title\n\n```\n" + "code " * 15 + "code\n```"),
    ],
)
def test_a_message(summary, message, composed):
    assert compose_message("Title", summary, message) == composed


@pytest.mark.parametrize(
    "text",
    [
        "Papabot-Reviewer: someone",
        "Done.\n\npapabot-task : app/009\nSigned-off-by: A <a@example.org>",
        "Done.\u2028Co-authored-by: A <a@example.org>",
        "x" * 70 + " Papabot-Task: app/009",
        "Done.\n---\nMore",
        "Done.\n# ------------------------ >8 ------------------------\nMore",
    ],
)
def test_no_trailer_is_forged_or_hidden(text):
    for composed in (compose_message("Title", text), compose_message("", "", f"Title\n\n{text}")):
        message = with_trailers(composed, ["Papabot-Task: app/001"]) + "\n"
        parsed = subprocess.check_output(["git", "interpret-trailers", "--parse"], input=message, text=True)
        assert parsed == "Papabot-Task: app/001\n"


def test_a_trailer_that_the_project_wants_stays_one():
    assert with_trailers(compose_message("", "", "Title\n\nRefs: 12"), ["A: b"]) == "Title\n\nRefs: 12\nA: b"
