import pytest
from trees import Trees

from papabot.vcs.changelogs import merge_changelog
from papabot.vcs.conflicts import ConflictKind, SideNames, marked_paths, only_resolves
from papabot.vcs.merge import merge
from papabot.vcs.trees import File


@pytest.fixture
def trees(tmp_path):
    return Trees(tmp_path / "repo")


def merge_files(trees, base, head, work):
    parent = trees.commit(base)
    return merge(trees.repository, trees.commit(base | work, parent), trees.commit(base | head, parent))


def kinds(merged):
    return {path: conflict.kind for path, conflict in merged.conflicts.items()}


@pytest.mark.parametrize("name", ["CHANGELOG.md", "docs/changes.rst", "AUTHORS"])
def test_both_sides_entries_of_a_changelog_are_kept(trees, name):
    trees.repository.git("config", "merge.conflictStyle", "diff3")
    head, work = ({name: f"# Log\n## Next\n- {entry}\n## 1.0\n"} for entry in "ab")
    merged = merge_files(trees, {name: "# Log\n## 1.0\n"}, head, work)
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
    assert merge_changelog(trees.repository.git, log(""), *sides) == log(both)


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
    assert merge_changelog(trees.repository.git, original, head, work) == both


ENTRIES = "".join(f"- {number}\n" for number in range(9))
RELEASES = {
    "beside the new heading": (
        "## Unreleased\n\n- one\n\n",
        "## Unreleased\n\n## 1.1\n\n- one\n- two\n\n",
        "## Unreleased\n\n- one\n- mine\n\n",
        "## Unreleased\n\n- mine\n\n## 1.1\n\n- one\n- two\n\n",
    ),
    "where git sees no conflict": (
        f"## Unreleased\n{ENTRIES}",
        f"## Unreleased\n- theirs\n## 1.1\n{ENTRIES}",
        f"## Unreleased\n{ENTRIES}- mine\n  goes on\n",
        f"## Unreleased\n- theirs\n- mine\n  goes on\n## 1.1\n{ENTRIES}",
    ),
    "with a subsection": (
        f"## [Unreleased]\n\n### Added\n\n{ENTRIES}\n",
        f"## [Unreleased]\n\n## [1.1]\n\n### Added\n\n{ENTRIES}\n",
        f"## [Unreleased]\n\n### Added\n\n{ENTRIES}- mine\n\n",
        f"## [Unreleased]\n\n### Added\n\n- mine\n\n## [1.1]\n\n### Added\n\n{ENTRIES}\n",
    ),
    "with the words of an old entry": (
        f"## Unreleased\n- Fixes\n{ENTRIES}",
        f"## Unreleased\n## 1.1\n- Fixes\n{ENTRIES}",
        f"## Unreleased\n- Fixes\n{ENTRIES}- Fixes\n",
        f"## Unreleased\n- Fixes\n## 1.1\n- Fixes\n{ENTRIES}",
    ),
    "underlined": (
        f"Next\n----\n\n{ENTRIES}\n",
        f"Next\n----\n\n1.1\n---\n\n{ENTRIES}\n",
        f"Next\n----\n\n{ENTRIES}- mine\n\n",
        f"Next\n----\n\n- mine\n\n1.1\n---\n\n{ENTRIES}\n",
    ),
    "in plain text": (
        f"Unreleased\n{ENTRIES}",
        f"Unreleased\nVersion 1.1\n{ENTRIES}",
        f"Unreleased\n{ENTRIES}- mine\n",
        f"Unreleased\n- mine\nVersion 1.1\n{ENTRIES}",
    ),
}


def changelog(text, ending="\n"):
    return {"CHANGELOG.md": f"# Log\n{text}## 1.0\n- old\n".replace("\n", ending)}


@pytest.mark.parametrize(("original", "released", "added", "both"), RELEASES.values(), ids=RELEASES)
def test_a_release_does_not_take_a_new_entry_along(trees, original, released, added, both):
    for ending, sides in (("\n", (released, added)), ("\r\n", (added, released))):
        merged = merge_files(trees, *(changelog(text, ending) for text in (original, *sides)))
        assert not merged.conflicts and trees.files(merged.tree) == changelog(both, ending)


@pytest.mark.parametrize("attributes", ["", "CHANGELOG.md merge=union\n"])
@pytest.mark.parametrize(("released", "added"), [("## 1.1\n", "- mine\n"), ("## Unreleased\n## 1.1\n", "  goes on\n")])
def test_a_line_that_cannot_stay_under_its_heading_is_a_conflict(trees, released, added, attributes):
    base = changelog(f"## Unreleased\n{ENTRIES}") | {".gitattributes": attributes}
    merged = merge_files(trees, base, changelog(released + ENTRIES), changelog(f"## Unreleased\n{ENTRIES}{added}"))
    assert kinds(merged) == {"CHANGELOG.md": ConflictKind.LINES}
    assert marked_paths(trees.repository, merged.tree) == ["CHANGELOG.md"]
    marked = f"=======\n{added}>>>>>>> this task (papabot) (these lines were written under # Log > ## Unreleased;"
    assert marked in trees.files(merged.tree)["CHANGELOG.md"]


def test_a_release_merges_with_a_change_to_an_older_one(trees):
    texts = (f"## {name}\n{ENTRIES}## 1.0.1\n- {word}\n" for name in ("Next", "1.1") for word in ("tpyo", "typo"))
    original, corrected, released, both = map(changelog, texts)
    merged = merge_files(trees, original, released, corrected)
    assert not merged.conflicts and trees.files(merged.tree) == both


def test_a_changelog_without_a_last_line_break_merges_beside_a_real_conflict(trees):
    merged = merge_files(trees, {"NEWS": "x"}, *({"NEWS": f"x\n{entry}", "history.py": entry} for entry in "ab"))
    assert kinds(merged) == {"history.py": ConflictKind.LINES} and trees.files(merged.tree)["NEWS"] == "x\na\nb"


def test_a_changelog_conflicts_where_a_side_rewrites_a_line(trees):
    merged = merge_files(trees, {"NEWS": "Next\n"}, {"NEWS": "1.0\n"}, {"NEWS": "Next\n- b\n"})
    assert kinds(merged) == {"NEWS": ConflictKind.LINES}


def test_the_heads_merge_drivers_count_and_the_checkouts_do_not(trees):
    checkout = trees.repository.path
    (checkout / ".gitattributes").write_text("plain merge=union\n")
    (checkout / "driver.sh").write_text('echo driven > "$1"')
    trees.repository.git("config", "merge.own.driver", "sh driver.sh %A")
    base = {"sub/.gitattributes": "list merge=union\n", ".gitattributes": "own merge=own\n"}
    sides = [dict.fromkeys(("sub/list", "plain", "own"), f"{side}\n") for side in "ab"]
    merged = merge_files(trees, base, *sides)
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
    merged = merge_files(trees, {"f": LINES}, head, work)
    assert kinds(merged) == {"f": kind} and marked_paths(trees.repository, merged.tree) == ["f"]
    shown = trees.files(merged.tree)["f"].split("=======\n")
    for text, side, file in zip(
        shown, (head, work), (merged.conflicts["f"].head, merged.conflicts["f"].work), strict=True
    ):
        assert {bytes: file and f"git cat-file blob {file.id}", str: side["f"]}.get(type(side["f"]), "delete") in text
    for resolution in (merged.tree, trees.tree(trees.files(merged.tree) | work)):
        assert not only_resolves(trees.repository, merged.tree, resolution)


def test_a_file_that_both_sides_renamed_has_markers_under_each_name(trees):
    merged = merge_files(trees, {"f": LINES}, {"f": None, "a": LINES}, {"f": None, "b": LINES})
    assert marked_paths(trees.repository, merged.tree) == ["a", "b"]


def test_only_a_change_within_the_hunks_is_a_mere_resolution(trees):
    def text(first, second):
        return f"top\n{first}{LINES}{second}end\n"

    base = {"f": text("x\n", "y\n"), "other": ""}
    conflicted = merge_files(trees, base, {"f": text("a\n", "a\n")}, {"f": text("b\n", "b\n")}).tree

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
    executable = trees.repository.edit_tree(work, {"f": File("100755", git("rev-parse", f"{work}:f"))})
    work = trees.repository.commit(executable, base, "Work")
    tree = merge(trees.repository, work, head, SideNames("main", "app/002 Split at \\1")).tree
    assert trees.files(tree)["f"] == (
        "<<<<<<< main (papabot)\na\n||||||| before either change\nx\n"
        "=======\nb\n>>>>>>> app/002 Split at \\1 (papabot)\n"
    )
    assert marked_paths(trees.repository, tree) == ["f"] and git("ls-tree", tree).startswith("100755")
