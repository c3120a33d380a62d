"""A pattern with a slip is refused wherever it is written, and `protect` means the same to all who ask."""

import json

import pytest
from trees import Trees

from papabot.core.errors import Invalid
from papabot.core.patterns import protected_paths
from papabot.core.settings import parse_settings
from papabot.tasks.task import parse_task

SLIPS = {
    "several": ["docs/, qa/", "a.py,b.py", "docs;qa", "docs|qa", "docs/ qa/", "*.md *.txt", "docs\nqa", "docs # mine"],
    "like several": ["[docs/]", '["docs"]'],
    "braces": ["*.{js,ts}"],
    "white space": [" docs/", "docs/ ", "docs/\n"],
    "no-break space": ["docs/\N{NO-BREAK SPACE}"],
    "quotes": ["'docs/'"],
    "backslash": ["docs\\api", "docs\\*.md", "docs\\\\api"],
    "outside": ["~/app/docs", "$HOME/docs", "C:/app/docs"],
    "regular expression": ["^docs/", "docs/.*$"],
    "part": ["docs//api", "docs/./api"],
    "brackets": ["app/[id]/page.tsx", "pages/[...slug].js"],
}
SOUND = ["My Docs/", "./docs", "*.[ch]", "[Mm]akefile", "v[0-9]/", r"app/\[id\]/", "routes/$id.tsx", "{{name}}/", "a?b"]


def settings(key, patterns):
    return parse_settings(f"[projects.app]\n{key} = {json.dumps(patterns)}".encode())


def task(**keys):
    return parse_task({"task_id": 1, "task": "One", "project": "app"} | keys)


@pytest.mark.parametrize(("cause", "pattern"), [(cause, p) for cause, patterns in SLIPS.items() for p in patterns])
def test_a_slip_is_refused_in_every_key(cause, pattern):
    for key in ("protect", "guard", "keep", "copy", "setup_inputs"):
        with pytest.raises(Invalid) as caught:
            settings(key, pattern)
        assert f'"{key}" of [projects.app]' in caught.value.cause and cause in caught.value.cause
    with pytest.raises(Invalid, match=cause):
        task(protect=["README", pattern])


def test_sound_patterns_are_accepted():
    assert len(settings("protect", SOUND).project("app").protect) == len(task(protect=SOUND).protect) == len(SOUND)


def test_an_exception_is_refused_where_it_would_do_nothing():
    assert settings("guard", ["docs/", "!docs/a"])
    for key in ("protect", "copy"):
        with pytest.raises(Invalid, match="is an exception"):
            settings(key, ["docs/", "!docs/a"])
    assert protected_paths(["a.py"], ["*.py", "!a.py"]) == ["a.py"]


def test_a_finished_task_with_a_slip_stays_readable():
    assert task(protect="docs/, qa/", status="approved").protect == ("docs/, qa/",)


@pytest.mark.parametrize(
    ("pattern", "covered"),
    [
        ("docs/", {"docs/a.md", "docs/api/b.md", "web/docs", "odd\nname/docs/c"}),
        ("/docs", {"docs/a.md", "docs/api/b.md"}),
        ("docs/*", {"docs/a.md", "docs/api/b.md"}),
        ("docs/*.md", {"docs/a.md"}),
        ("#notes", {"#notes"}),
    ],
)
def test_what_a_protect_pattern_covers(tmp_path, pattern, covered):
    paths = ["#notes", "docs/a.md", "docs/api/b.md", "docs.txt", "odd\nname/docs/c", "web/docs"]
    trees = Trees(tmp_path / "repo")
    changed = trees.repository.changed("main", trees.tree({json.dumps(path): "" for path in paths}))
    assert set(protected_paths(paths, [pattern])) == set(protected_paths(changed, [pattern])) == covered
