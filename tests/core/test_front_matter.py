"""Front matter is read however it was saved, and a review never silently becomes a role that edits."""

import pytest

from papabot.core.errors import Invalid
from papabot.core.roles import parse_role
from papabot.operations.importers import backlog

SAVED_AS = {
    "plain": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "trailing space": lambda text: text.replace("\n", " \t\u00a0\n"),
    "blank lines first": lambda text: "\n \n" + text,
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
    "comment": lambda text: text.replace("---\n", "---\n# note:\n", 1),
    "closed with dots": lambda text: text.replace("\n---\n", "\n...\n", 1),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_roles_and_backlog_tasks_are_read_however_they_were_saved(save, tmp_path):
    role = parse_role("security", save("---\nedits: false\n---\nLook closely.\n").encode())
    assert (role.edits, role.text) == (False, "Look closely.")
    (tmp_path / "tasks").mkdir()
    task = "---\nid: task-3\ntitle: Fix #12\n# why\ndependencies:\n  - task-1\n# and\n  - task-2\n---\nText.\n"
    (tmp_path / "tasks/task-3.md").write_bytes(save(task).encode())
    (row,) = backlog.read(tmp_path).rows
    assert (row.id, row.title, row.blockers, row.parts) == ("3", "Fix #12", ["1", "2"], {"objective": "Text."})


@pytest.mark.parametrize(
    ("front_matter", "edits"),
    [
        ("edits: no", False),
        ("Edits:FALSE", False),
        ("edits :\t'false'", False),
        ("edits: off  # it only reads", False),
        ("{edits: false}", False),
        ("edits: yes", True),
        ("# nothing yet", True),
        ("", True),
    ],
)
def test_the_spellings_of_edits(front_matter, edits):
    assert parse_role("security", f"---\n{front_matter}\n---\nLook.".encode()).edits is edits


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\nedits: false\nLook.", "never closed"),
        ("---\nedit: false\n---\nLook.", "cannot be read"),
        ("---\nedits: maybe\n---\nLook.", "cannot be read"),
        ("---\nedits: [\n---\nLook.", "cannot be read"),
        ("---\nedits: false\nedits: true\n---\nLook.", "cannot be read"),
        ("edits: false\n---\nLook.", "not in its front matter"),
        ("# Security\n---\nedits: false\n---\nLook.", "not in its front matter"),
        ("+++\nedits = false\n+++\nLook.", "not in its front matter"),
        ("\u2014\nedits: no # review\n\u2014\nLook.", "not in its front matter"),
        ("---\nedits: false\n---\n", "no prompt"),
    ],
)
def test_a_doubtful_role_file_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_role("security", text.encode())


def test_a_prompt_may_have_rules_and_speak_of_edits():
    prompt = "Write docs.\n\n---\n\nEdits: no more than ten lines."
    role = parse_role("docs", prompt.encode())
    assert (role.edits, role.text) == (True, prompt)
