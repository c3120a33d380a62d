"""The diff that an agent reads."""

from harness import commit, git

from papabot.vcs.repository import Repository
from papabot.vcs.review_diff import review_diff


def diff_of(ws, files, **options):
    commit(ws.repo, files)
    return review_diff(Repository(ws.repo).git, "HEAD^", "HEAD", **options)


def test_generated_files_are_only_listed_and_work_cannot_mark_its_own(ws):
    marks = "api/** linguist-generated\nown.min.js -linguist-generated\n"
    commit(ws.repo, {".gitattributes": marks})
    files = {name: f"text of {name}\n" for name in ("api/client.ts", "app.min.js", "own.min.js", "sly.py")}
    diff = diff_of(ws, files | {".gitattributes": f"{marks}sly.py linguist-generated\n"})
    assert [name for name in files if f"+text of {name}" in diff] == ["own.min.js", "sly.py"]
    assert "added api/client.ts (+1 -0): generated, not shown" in diff


def test_large_files_share_what_the_small_ones_leave_of_the_budget(ws):
    diff = diff_of(ws, {"a": "first\n" * 9000, "m": "small\n" * 100, "z": "last\n" * 9000}, budget=5000)
    assert 4500 < len(diff) <= 5000 and diff.count("+small") == 100
    assert diff.count("+first") > 200 and diff.count("+last") > 200


def test_each_patch_stays_with_its_file_whatever_the_change(ws):
    commit(ws.repo, {"a": "file\n", "b": "moved\n" * 9, "c": "mode\n", "d.lock": "pin\n"})
    (ws.repo / "a").unlink(), (ws.repo / "a").symlink_to("README"), (ws.repo / "b").rename(ws.repo / "b\n2")
    (ws.repo / "c").chmod(0o755), (ws.repo / "c.png").write_bytes(b"\0\xff")
    git(ws.repo, "add", "--all")
    git(ws.repo, "update-index", "--add", "--cacheinfo", f"160000,{git(ws.repo, 'rev-parse', 'HEAD')},c.sub")
    diff = diff_of(ws, {"d.lock": "new pin\n", "e": "diff --git a/x b/x\n"})
    assert "renamed b -> b 2" in diff and "added c.png (binary)" in diff and "new pin" not in diff
    assert "+README" in diff and "+Subproject commit" in diff and diff.endswith("+diff --git a/x b/x\n")
