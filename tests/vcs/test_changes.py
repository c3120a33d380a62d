"""Every changed file is listed under its true name, and a patch is read only as far as it is wanted."""

import os
import tracemalloc

import pytest
from harness import commit, git

from papabot.core.visible import visible
from papabot.vcs.changes import Changes
from papabot.vcs.git import Git


def test_awkward_names_are_listed_and_each_has_its_own_patch(ws):
    commit(ws.repo, {"old": "a\nb\nc\n", "gone": "x\n"})
    names = ["a b/c b/d", ":colon", "tab\there", "line\nbreak", "*", os.fsdecode(b"caf\xe9"), "web/yarn.lock"]
    for number, name in enumerate(names):
        (ws.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (ws.repo / name).write_text(f"only {number}\n")
    (ws.repo / "picture").write_bytes(b"\0\1")
    (ws.repo / "old").rename(ws.repo / "new")
    (ws.repo / "gone").unlink()
    git(ws.repo, "add", "-A")
    changes = Changes(Git(ws.repo), "HEAD", git(ws.repo, "write-tree"))
    assert {f.path: (f.kind, f.added, f.removed) for f in changes.files} == dict.fromkeys(names, ("added", 1, 0)) | {
        "picture": ("added", 0, 0),
        "new": ("renamed", 0, 0),
        "gone": ("deleted", 0, 1),
    }
    assert [f.path for f in changes.files if f.is_binary or f.is_lock_file] == ["picture", "web/yarn.lock"]
    assert "rename from old" in changes.patch(changes.file("new")).text
    for number, name in enumerate(names):
        text = changes.patch(changes.file(name)).text
        assert f"+only {number}" in text and text.count("+only") == 1


def test_a_huge_patch_is_never_held_whole(ws):
    commit(ws.repo, {"huge": "a line of generated text\n" * 400_000, "small": "x\n"})
    changes = Changes(Git(ws.repo), "HEAD^", "HEAD")
    tracemalloc.start()
    counts, patch = [file.added for file in changes.files], changes.patch(changes.file("huge"), 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == [400_000, 1] and not patch.is_complete and patch.text.endswith("text\n") and peak < 1_000_000


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("é\t日\n", "é\t日\n"),
        ("a\rb\u2028", "a<U+000D>b<U+2028>"),
        ("\u202e\x1b[0m", "<U+202E><U+001B>[0m"),
        ("\udce9", "<E9>"),
    ],
)
def test_hidden_characters_are_spelled_out(text, shown):
    assert visible(text) == shown
