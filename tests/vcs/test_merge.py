import pytest
from trees import Trees

from papabot.vcs.changelogs import merge_changelog
from papabot.vcs.conflicts import ConflictKind, SideNames, marked_paths
from papabot.vcs.merge import only_resolves
from papabot.vcs.trees import File, edit_tree


@pytest.fixture
def trees(tmp_path):
    return Trees(tmp_path / "repo")


def merge(trees, base, head, work):
    parent = trees.commit(base)
    return trees.repository.merge(trees.commit(base | work, parent), trees.commit(base | head, parent))


def kinds(merged):
    return {path: conflict.kind for path, conflict in merged.conflicts.items()}


@pytest.mark.parametrize("name", ["CHANGELOG.md", "docs/changes.rst", "AUTHORS"])
def test_both_sides_entries_of_a_changelog_are_kept(trees, name):
    trees.repository.git("config", "merge.conflictStyle", "diff3")
    head, work = ({name: f"# Log\n## Next\n- {entry}\n## 1.0\n"} for entry in "ab")
    merged = merge(trees, {name: "# Log\n## 1.0\n"}, head, work)
    assert not merged.conflicts and trees.files(merged.tree)[name] == "# Log\n## Next\n- a\n- b\n## 1.0\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("entry", "both"),
    [
        (
            "- {}\n```\ncode\n```\n**Breaking.**\n",
            "- a\n```\ncode\n```\n**Breaking.**\n- b\n```\ncode\n```\n**Breaking.**\n",
        ),
        ("```\n{}\n```\n", "```\na\n```\n```\nb\n```\n"),
        ("## Next\n\n### Added\n\n- {}\n\n", "## Next\n\n### Added\n\n- a\n- b\n\n"),
        ("Next\n====\n\n* {}\n\n", "Next\n====\n\n* a\n* b\n\n"),
        ("## Next\n\nAbout {}.\n\n", "## Next\n\nAbout a.\n\nAbout b.\n\n"),
        ("## {}\n\n- Fixes\n\n", "## a\n\n- Fixes\n\n## b\n\n- Fixes\n\n"),
    ],
)
def test_two_entries_share_their_headings_and_no_other_line(trees, entry, both, ending):
    def log(entries):
        return f"# Log\n\n{entries}## 1.0\n\n- First\n".replace("\n", ending).encode()

    sides = (log(entry.format(name)) for name in "ab")
    assert merge_changelog(trees.repository.git, "NEWS.md", log(""), *sides) == log(both)


@pytest.mark.parametrize(
    ("head", "work", "both"),
    [
        ("## Next\n- a\n\n### Fixed\n- f\n", "## Next\n- b\n", "## Next\n- a\n- b\n\n### Fixed\n- f\n"),
        ("### Fixed\n- f\n", "- b\n", "- b\n### Fixed\n- f\n"),
        ("- a\n```\n## code\n```\n", "- b\n", "- a\n```\n## code\n```\n- b\n"),
    ],
)
def test_each_entry_stays_below_its_own_heading(trees, head, work, both):
    original, head, work, both = (f"# Log\n{entries}## 1.0\n".encode() for entries in ("", head, work, both))
    assert merge_changelog(trees.repository.git, "NEWS.md", original, head, work) == both


def test_a_changelog_without_a_last_line_break_merges_beside_a_real_conflict(trees):
    merged = merge(trees, {"NEWS": "x"}, *({"NEWS": f"x\n{entry}", "history.py": entry} for entry in "ab"))
    assert kinds(merged) == {"history.py": ConflictKind.LINES} and trees.files(merged.tree)["NEWS"] == "x\na\nb"


def test_a_changelog_conflicts_where_a_side_rewrites_a_line(trees):
    merged = merge(trees, {"NEWS": "Next\n"}, {"NEWS": "1.0\n"}, {"NEWS": "Next\n- b\n"})
    assert kinds(merged) == {"NEWS": ConflictKind.LINES}


def test_the_heads_merge_drivers_count_and_the_checkouts_do_not(trees):
    checkout = trees.repository.path
    (checkout / ".gitattributes").write_text("plain merge=union\n")
    (checkout / "driver.sh").write_text('echo driven > "$1"')
    trees.repository.git("config", "merge.own.driver", "sh driver.sh %A")
    base = {"sub/.gitattributes": "list merge=union\n", ".gitattributes": "own merge=own\n"}
    sides = [dict.fromkeys(("sub/list", "plain", "own"), f"{side}\n") for side in "ab"]
    merged = merge(trees, base, *sides)
    files = trees.files(merged.tree)
    assert (list(merged.conflicts), files["sub/list"], files["own"]) == (["plain"], "a\nb\n", "driven\n")


LINES = "".join(f"{number}\n" for number in range(9))
UNMARKED = {
    "binary": ({"f": b"\0head"}, {"f": b"\0work"}, ConflictKind.WHOLE_FILE),
    "-merge": ({"f": "head\n" + LINES, ".gitattributes": "f -merge"}, {"f": LINES + "work\n"}, ConflictKind.WHOLE_FILE),
    "deleted on the branch": ({"f": None}, {"f": "work\n"}, ConflictKind.ONE_SIDE),
    "deleted by the work": ({"f": "head\n"}, {"f": None}, ConflictKind.ONE_SIDE),
}


@pytest.mark.parametrize(("head", "work", "kind"), UNMARKED.values(), ids=UNMARKED)
def test_a_conflict_without_markers_is_known_and_shows_both_sides(trees, head, work, kind):
    merged = merge(trees, {"f": LINES}, head, work)
    assert kinds(merged) == {"f": kind} and marked_paths(trees.repository, merged.tree) == ["f"]
    shown = trees.files(merged.tree)["f"].split("=======\n")
    for text, side, file in zip(
        shown, (head, work), (merged.conflicts["f"].head, merged.conflicts["f"].work), strict=True
    ):
        assert {bytes: file and f"git cat-file blob {file.id}", str: side["f"]}.get(type(side["f"]), "delete") in text
    for resolution in (merged.tree, trees.tree(trees.files(merged.tree) | work)):
        assert not only_resolves(trees.repository, merged.tree, resolution)


def test_a_file_that_both_sides_renamed_has_markers_under_each_name(trees):
    merged = merge(trees, {"f": LINES}, {"f": None, "a": LINES}, {"f": None, "b": LINES})
    assert marked_paths(trees.repository, merged.tree) == ["a", "b"]


def test_only_a_change_within_the_hunks_is_a_mere_resolution(trees):
    def text(first, second):
        return f"top\n{first}{LINES}{second}end\n"

    base = {"f": text("x\n", "y\n"), "other": ""}
    conflicted = merge(trees, base, {"f": text("a\n", "a\n")}, {"f": text("b\n", "b\n")}).tree

    def resolves(content, **more):
        return only_resolves(trees.repository, conflicted, trees.tree(base | {"f": content} | more))

    good = text("a\nb\n", "")
    assert resolves(good)
    assert not resolves(good, other="changed") and not resolves(good, new="") and not resolves(None)
    assert not resolves(trees.files(conflicted)["f"])
    for old, new in (("top", "Top"), ("4\n", ""), ("end\n", "end\nmore\n"), ("0\n", "# 0\n"), ("end", "# end")):
        assert not resolves(good.replace(old, new)), new


def test_markers_name_the_sides_and_the_file_keeps_its_new_mode(trees):
    trees.repository.git("config", "merge.conflictStyle", "diff3")
    base = trees.commit({"f": "x\n"})
    head, work = trees.commit({"f": "a\n"}, base), trees.commit({"f": "b\n"}, base)
    git = trees.repository.git
    executable = edit_tree(git, work, {"f": File("100755", git("rev-parse", f"{work}:f"))})
    work = trees.repository.commit(executable, base, "Work")
    tree = trees.repository.merge(work, head, SideNames("main", "app/002 Split at \\1")).tree
    assert trees.files(tree)["f"] == (
        "<<<<<<< main (papabot)\na\n||||||| before either change\nx\n"
        "=======\nb\n>>>>>>> app/002 Split at \\1 (papabot)\n"
    )
    assert marked_paths(trees.repository, tree) == ["f"] and git("ls-tree", tree).startswith("100755")
