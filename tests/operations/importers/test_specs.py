"""`papabot import` of a spec tool's tasks.md. The files are invented, with the quirks of real ones."""

import json

import pytest
from harness import commit

SPEC_KIT = """\
---
description: "Task list"
---

# Tasks: Recipes

## Format: `[ID] [P?] [Story] Description`

<!--
- [ ] T000 A sample from the template
-->

## Phase 1: Setup

- [X] T001 Make the package

## Phase 2: Foundational (for US1 and US2)

- [x] T002 Add the shelf
- [ ] T003 Add the index

**Checkpoint**: The base is there
---

- [ ] T004 Add the log

## Phase 3: User Story 1 - Save a recipe (Priority: P1) 🎯 MVP

**Goal**: Nothing is forgotten

### Tests for User Story 1

- [ ] T005 [P] [US1] Test saving

### Implementation for User Story 1

- [ ] T006 [US1] Save it (depends on T003)

## Phase 4: User Story 2 - Find a recipe (Priority: P2)

- [ ] T007 [US2] Search

## Phase 5: User Story 3 - Share a recipe (Priority: P3)

- [ ] T008 [US3] Send it (depends on T006)

## Phase 6: Polish

- [ ] T009 Tidy up

## Parallel Example

```bash
# Launch these together:
```
"""
OPENSPEC = """\
## 1. Model

- [ ] 1.1 Add the field
    * [ ] 1.1.1 With a default

## 2. Storage

- [x] 2.1 Write it

## 3. Screen

* [ ] 3.1 Show it, as [x](x.md) says
"""
KIRO = """\
# Implementation Plan

## Tasks

- [ ] 1. Add the timer
  - [x] 1.1 Count down
  - [-] 1.2 Ring
    - _Requirements: 1.1_

- [ ] 2. Checkpoint - Ensure all tests pass

- [ ] 3. Add presets
  - [x] 3.1 Store them
  - [ ]* 3.2 Write property tests

- [ ] 4. Add sounds
- [ ] 4.1 Pick one

- [ ] 5. Add colours
  - [ ] 5.10 Pick one

- [ ] 6. Wire it together

## Notes

- Tasks marked with `*` are optional
"""


def imported(ws, path):
    """Imports twice, and gives the tasks by title, each with the titles that it comes after."""
    report = ws("import", path, "--json").json
    assert ws("import", path, "--json").json["added"] == []
    ws("validate")
    tasks = ws("list", "--json").json
    titles = {task["id"]: task["task"].partition(": ")[2] for task in tasks}
    return {titles[t["id"]]: t | {"after": sorted(map(titles.get, t["predecessors"]))} for t in tasks}, report


def order(tasks):
    return {title: task["after"] for title, task in tasks.items() if task["status"] == "pending"}


@pytest.mark.parametrize("named", ["", "specs", "specs/001-recipes", "specs/001-recipes/tasks.md"])
def test_spec_kit_stories_go_side_by_side(ws, named):
    commit(ws.repo, {"specs/001-recipes/tasks.md": SPEC_KIT, "specs/001-recipes/plan.md": "", "tasks.md": "- [ ] No"})
    tasks, report = imported(ws, ws.repo / named)
    base = "Foundational (for US1 and US2)"
    assert order(tasks) == {
        base: [],
        "Save a recipe": [base],
        "Find a recipe": [base],
        "Share a recipe": ["Save a recipe"],
        "Polish": ["Find a recipe", "Share a recipe"],
    }
    story = tasks["Save a recipe"]
    assert all(text in story["description"]["requirements"] for text in ("T005", "T006", "Nothing is forgotten"))
    assert "Leave specs/001-recipes/tasks.md and its boxes" in story["description"]["objective"]
    assert story["description"]["spec"] == "- specs/001-recipes/plan.md" and not story.get("allow_empty")
    assert "T004" in tasks[base]["description"]["requirements"] and tasks["Setup"]["status"] == "approved"
    assert {task["group"] for task in tasks.values()} == {"001-recipes"}
    assert (report["tracker"], report["assumed"]) == ("spec-kit", [])
    assert "comment that starts on line 9" in report["skipped"][0]["reason"]
    assert ws("import", ws.repo, "--json").json["added"] == []


def test_openspec_goes_as_written_and_leaves_the_archive(ws):
    changes = "openspec/changes"
    commit(ws.repo, {f"{changes}/Add Tags/tasks.md": OPENSPEC, f"{changes}/archive/old/tasks.md": "- [ ] 1.1 Old"})
    tasks, _ = imported(ws, ws.repo)
    assert order(tasks) == {"Model": [], "Screen": ["Model"]} and len(tasks) == 3
    assert "1.1.1" in tasks["Model"]["description"]["requirements"] and tasks["Model"]["group"] == "add-tags"


@pytest.mark.parametrize(
    ("waves", "sounds", "colours", "last"),
    [
        (None, ["Add the timer"], ["Add sounds"], ["Add colours"]),
        ([["1.1", "1.2"], ["4.1", "5.10"]], ["Add the timer"], ["Add the timer"], ["Add colours", "Add sounds"]),
        ([["1.2"], ["5.10"], ["4.1"]], ["Add colours", "Add the timer"], ["Add the timer"], None),
        (7, ["Add the timer"], ["Add sounds"], ["Add colours"]),
    ],
)
def test_kiro_parents_follow_the_waves(ws, waves, sounds, colours, last):
    graph = [{"id": n, "tasks": tasks} for n, tasks in enumerate(waves)] if isinstance(waves, list) else waves
    text = KIRO + (f"\n```json\n{json.dumps({'waves': graph})}\n```\n" if waves else "")
    commit(ws.repo, {".kiro/specs/timer/tasks.md": text})
    tasks, report = imported(ws, ws.repo)
    assert (tasks["Add sounds"]["after"], tasks["Add colours"]["after"]) == (sounds, colours)
    assert last in (None, tasks["Wire it together"]["after"])
    assert "2. Checkpoint" in tasks["Add the timer"]["description"]["requirements"] and len(tasks) == 5
    assert tasks["Add presets"]["status"] == "escalated" and "optional" in report["held"][0]["reason"]
    assert bool(report["skipped"]) == (waves == 7)


def test_a_phase_that_is_put_in_later_is_the_only_one_added(ws):
    commit(ws.repo, {"openspec/changes/tags/tasks.md": OPENSPEC})
    ws("import", ws.repo)
    later = OPENSPEC.replace("## 3. Screen", "## 3. Rules\n\n- [ ] 3.1 Refuse twins\n\n## 4. Screen")
    commit(ws.repo, {"openspec/changes/tags/tasks.md": later})
    tasks, report = imported(ws, ws.repo)
    assert [task["task"] for task in report["added"]] == ["tags: Rules"] and tasks["Rules"]["after"] == ["Model"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("## 3. Screen", "\x1b[1m## 3. Screen\x1b[0m"),
        lambda text: "".join(f"    {line}\t\n" for line in text.splitlines()),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: text.replace("[ ]", "[]").replace("## ", "### "),
        lambda text: text.replace("## 1. Model", "1\\. Model\n---").replace("## 3. Screen", "##3. Screen"),
    ],
)
def test_a_file_as_people_save_it(ws, tmp_path, saved):
    (file := tmp_path / "tasks.md").write_bytes(saved(OPENSPEC).encode())
    tasks, report = imported(ws, file)
    assert order(tasks) == {"Model": [], "Screen": ["Model"]}
    assert "before you run" in report["assumed"][0]["reason"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OPENSPEC.encode("utf-16"), "not valid UTF-8"),
        (b"# Tasks\n\nNone yet.\n", "no boxes"),
        (f"```markdown\n{OPENSPEC}".encode(), "code block that starts on line 1"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(ws, tmp_path, content, cause):
    (file := tmp_path / "tasks.md").write_bytes(content)
    error = ws("import", file, code=2).err
    assert cause in error and "tasks.md" in error and ws("list", "--json").json == []


def test_a_tracker_beside_specs_is_imported_alone(ws):
    tracker = json.dumps({"tasks": [{"id": 1, "title": "One"}]})
    commit(ws.repo, {".taskmaster/tasks/tasks.json": tracker, ".kiro/specs/timer/tasks.md": KIRO})
    report = ws("import", ws.repo, "--json").json
    assert [task["task"] for task in report["added"]] == ["One"] and ".kiro/specs" in report["skipped"][0]["row"]
