"""`papabot import`. The trackers' files here are invented, with the quirks of real ones."""

import json

import pytest


def imported(ws, path):
    """Imports twice, and gives the tasks by their old id."""
    dry = ws("import", path, "--dry-run", "--json").json
    assert ws("list", "--json").json == []
    report = ws("import", path, "--json").json
    assert [task["id"] for task in report["added"]] == [task["id"] for task in dry["added"]]
    assert ws("import", path, "--json").json["added"] == []
    ws("validate")
    tasks = ws("list", "--json").json
    assert not any(task.get("run") or task.get("checks") for task in tasks)
    old = {task["id"]: task["source"].partition(":")[2] for task in tasks}
    by_old = {old[task["id"]]: task | {"after": sorted(map(old.get, task["predecessors"]))} for task in tasks}
    return by_old, {row["row"]: row["reason"] for row in report["skipped"] + report["dropped_links"] + report["held"]}


def test_task_master(ws, tmp_path):
    subtasks = [
        {"id": 1, "title": "Form", "status": "done"},
        {"id": "2", "title": "Submit", "status": "pending", "dependencies": [1, "3.1"], "acceptanceCriteria": "Posts"},
        {"id": 2, "title": "Twin", "status": "pending"},
    ]
    login = {"id": 2, "title": "登录", "details": "How", "testStrategy": "rm -rf x", "run": "x", "priority": "high"}
    master = [
        login | {"status": "in-progress", "dependencies": ["1"], "subtasks": subtasks},
        {"id": "1", "title": "Set up", "status": "completed", "dependencies": [99]},
        {
            "id": 3,
            "title": "Later",
            "status": "deferred",
            "subtasks": [{"id": 1, "title": "Part", "status": "pending"}],
        },
        {"id": 4, "status": "pending"},
        {"title": "No id"},
    ]
    other = [{"id": 1, "title": "A", "dependencies": [2]}, {"id": 2, "title": "B", "dependencies": [1]}]
    (path := tmp_path / "old/.taskmaster/tasks/tasks.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"master": {"tasks": master, "metadata": {}}, "spike": other}), "utf-8-sig")
    tasks, reasons = imported(ws, tmp_path / "old")
    assert {name: task["status"] for name, task in tasks.items() if task["status"] != "pending"} == {
        **dict.fromkeys(("master/1", "master/2.1"), "approved"),
        **dict.fromkeys(("master/3", "master/3.1"), "escalated"),
    }
    assert tasks["master/2.2"]["after"] == ["master/1", "master/2.1", "master/3.1"]
    assert tasks["master/2"]["after"] == ["master/1", "master/2.1", "master/2.2", "master/2.2#2"]
    assert (tasks["master/2"]["task"], tasks["master/2.2"]["priority"]) == ("登录", 1)
    assert tasks["master/2.2"]["description"] == {"acceptance_criteria": "Posts", "part_of": "登录"}
    assert len(tasks["spike/1"]["after"] + tasks["spike/2"]["after"]) == 1
    assert all(word in str(reasons) for word in ("no title", "no id", "master/99 is not a task", "cycle"))


def test_an_untagged_file_and_a_parent_with_nothing_left_to_do(ws, tmp_path):
    path = tmp_path / "tasks.json"
    path.write_text(json.dumps({"tasks": [{"id": 1, "title": "Whole", "subtasks": [{"id": 1, "title": "Part"}]}]}))
    imported(ws, path)
    ws.agent("touch work")
    ws("run")
    assert ws.landed() == ["app/001"]


def test_beads(ws, tmp_path):
    def issue(name, *links, **keys):
        links = [{"issue_id": f"my-app-{name}", "depends_on_id": f"my-app-{b}", "type": kind} for kind, b in links]
        return json.dumps({"id": f"my-app-{name}", "title": name, "priority": 2, "dependencies": links} | keys)

    lines = [
        issue("e.1", ("parent-child", "e"), ("blocks", "b"), ("related", "c"), priority=0, comments=[{"text": "Hi"}]),
        issue("e", issue_type="epic", _type="issue", acceptance_criteria="All\u2028done"),
        issue("b", status="closed"),
        issue("c", ("discovered-from", "e"), ("blocks", "gone"), status="a-custom-one"),
        issue("d", ("conditional-blocks", "c")),
        issue("gone", status="tombstone"),
        json.dumps({"_type": "memory", "key": "k", "value": "v"}),
        '{"id": "torn',
    ]
    (tmp_path / ".beads").mkdir()
    (path := tmp_path / ".beads/issues.jsonl").write_text("\r\n".join(lines))
    tasks, reasons = imported(ws, tmp_path / ".beads")
    assert {name[7:]: (task["status"], [b[7:] for b in task["after"]]) for name, task in tasks.items()} == {
        "e.1": ("pending", ["b"]),
        "e": ("pending", ["e.1"]),
        "b": ("approved", []),
        "c": ("pending", []),
        "d": ("escalated", []),
    }
    assert tasks["my-app-e.1"]["priority"] == 2 and tasks["my-app-e.1"]["description"]["comments"] == "- Hi"
    assert reasons.keys() == {"my-app-gone", "line 7", "line 8", "my-app-c", "my-app-d"}
    path.write_text("\n".join([*lines, issue("new", ("blocks", "c"))]))
    ws("import", path)
    assert ws("show", 6, "--json").json["predecessors"] == [tasks["my-app-c"]["id"]]


def test_nothing_open_arrives_as_done_and_nothing_held_back_as_ready(ws, tmp_path):
    def blocked_by(name):
        return [{"depends_on_id": name, "type": "blocks"}]

    rows = {
        "grandchild": {"parent": "child"},
        "child": {"parent": "epic"},
        "epic": {"dependencies": blocked_by("free")},
        "leftover": {"parent": "closed"},
        "closed": {"status": "closed"},
        "gated": {"dependencies": blocked_by("gate")},
        "gate": {"issue_type": "gate"},
        "later": {"defer_until": "2999-01-01T00:00:00Z"},
        "stuck": {"status": "blocked"},
        "free": {},
    }
    (path := tmp_path / "issues.jsonl").write_text(
        "\n".join(json.dumps({"id": n, "title": n} | k) for n, k in rows.items())
    )
    tasks, reasons = imported(ws, path)
    assert [name for name, task in tasks.items() if task["ready"] or task["status"] == "approved"] == ["free", "closed"]
    assert reasons.keys() == {"leftover", "gated", "gate", "later", "stuck"}
    path.write_text(json.dumps({"id": "free", "title": "Of another tracker"}))
    assert "another title" in ws("import", path).out


def test_backlog_md(ws, tmp_path):
    marked = (
        "## Description\n\n<!-- SECTION:DESCRIPTION:BEGIN -->\nText.\n<!-- SECTION:DESCRIPTION:END -->\n\n"
        "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 It is refused\n<!-- AC:END -->\n"
    )
    files = {
        "tasks/back-2 - Login.md": ("BACK-2", "Login: the form", "To do", "assignee: @someone\npriority: high\n"
                                    "onStatusChange: touch ran\ndependencies:\n\n  - task-1\n  - BACK-77", marked),
        "tasks/nested/back-2.10.md": ("BACK-2.10", "'It''s a part'", "In-Progress", "parent_task_id: back-2", "Plain."),
        "tasks/back-3.md": ("BACK-3", "No", "Won't Do", "dependencies: [BACK-2, back-1]", ""),
        "completed/back-1.md": ("BACK-1", "First", "Shipped", "dependencies: []", ""),
        "completed/back-3.md": ("BACK-3", "Fix #12 [again]", "Done", "dependencies: task-1, task-2", "```\n## x\n```"),
        "drafts/draft-1.md": ("DRAFT-1", "Idea", "Draft", "labels: []", ""),
        "archive/tasks/back-9.md": ("BACK-9", "Old", "To Do", "labels: []", ""),
    }  # fmt: skip
    for name, (number, title, status, more, body) in files.items():
        (path := tmp_path / "old/planning" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\nid: {number}\ntitle: {title}\nstatus: {status}\n{more}\n---\n\n{body}", newline="\r\n")
    (tmp_path / "old/planning/tasks/readme.md").write_text("# Notes")
    (tmp_path / "old/backlog.config.yml").write_text('backlog_directory: "planning"\n')
    tasks, reasons = imported(ws, tmp_path / "old")
    assert {name: (task["task"], task["status"], task["after"]) for name, task in tasks.items()} == {
        "1": ("First", "approved", []),
        "2": ("Login: the form", "pending", ["1", "2.10"]),
        "2.10": ("It's a part", "pending", ["1"]),
        "3#2": ("Fix #12 [again]", "approved", ["1", "2"]),
        "3": ("No", "cancelled", ["1", "2"]),
        "draft-1": ("Idea", "escalated", []),
    }
    assert tasks["2"]["description"] == {"objective": "Text.", "acceptance_criteria": "- It is refused"}
    assert "touch ran" not in str(tasks) and tasks["2"]["priority"] == 1
    assert reasons.keys() == {"tasks/readme.md", "archive/tasks/back-9.md", "2", "2.10"}
    assert tasks["3#2"]["description"] == {"objective": "```\n## x\n```"}


@pytest.mark.parametrize(("name", "cause"), [("tasks.json", "not valid JSON"), ("notes.txt", "nothing to import")])
def test_something_else_is_refused(ws, tmp_path, name, cause):
    (tmp_path / name).write_text("{")
    assert cause in ws("import", tmp_path / name, code=2).err


def backlog_task(root, folder, title, created=None, more="", number=1):
    (path := root / "backlog" / folder / f"task-{number} - {title}.md").parent.mkdir(parents=True, exist_ok=True)
    date = f"created_date: '{created}'\n" if created else ""
    path.write_text(f"---\nid: task-{number}\ntitle: {title}\n{date}{more}\n---\n")
    return path


@pytest.mark.parametrize(
    ("old_goes_to", "old_date", "new_date", "titles"),
    [
        ("completed", None, None, ["Old", "New", "Next"]),
        ("archive/tasks", "2026-01-02", "2026-01-02", ["Old", "New", "Next"]),
        (None, "2026-01-02", "2026-03-04", ["Old", "New", "Next"]),
        # With the same time of creation, or with none, the task may only have been renamed.
        (None, "2026-01-02", "2026-01-02", ["Old", "Next"]),
        (None, None, None, ["Old", "Next"]),
    ],
)
def test_a_reused_id(ws, tmp_path, old_goes_to, old_date, new_date, titles):
    old = backlog_task(tmp_path, "tasks", "Old", old_date)
    ws("import", tmp_path / "backlog")
    old.unlink()
    if old_goes_to:
        backlog_task(tmp_path, old_goes_to, "Old", old_date)
    backlog_task(tmp_path, "tasks", "New", new_date)
    backlog_task(tmp_path, "tasks", "Next", more="dependencies: [task-1]", number=2)
    ws("import", tmp_path / "backlog")
    assert ws("import", tmp_path / "backlog", "--json").json["added"] == []
    tasks = ws("list", "--json").json
    assert [task["task"] for task in tasks] == titles
    assert tasks[-1]["predecessors"] == [tasks[-2]["id"]]
    assert len({task["source"] for task in tasks}) == len(tasks)


@pytest.mark.parametrize("name", ["issues.json", "issues.jsonl", "export.txt"])
def test_beads_as_an_array(ws, tmp_path, name):
    issues = [
        {"id": "s-1", "issue_type": "epic", "labels": ["needs-design", "ui"], "priority": "1"},
        {"id": "s-1.1", "priority": "P0", "dependencies": [{"depends_on_id": "s-1", "type": "blocks"}]},
        {"id": "s-2", "priority": "soon", "dependencies": [{"id": "s-1", "dependency_type": "blocks"}]},
        {"id": "s-3", "status": "tombstone"},
        {"id": "s-4", "dependency_count": 1},
    ]
    (path := tmp_path / name).write_text(json.dumps([issue | {"title": "T"} for issue in issues], indent=2))
    assert 'priority "soon"' in ws("import", path, "--dry-run").out
    tasks, reasons = imported(ws, path)
    assert {name: (task["status"], task["after"], task.get("priority", 0)) for name, task in tasks.items()} == {
        "s-1": ("pending", ["s-1.1"], 1),
        "s-1.1": ("pending", [], 2),
        "s-2": ("pending", ["s-1"], 0),
        "s-4": ("escalated", [], 0),
    }
    assert tasks["s-1"]["description"]["labels"] == "needs-design, ui"
    assert "is its epic" in reasons["s-1.1"]


def test_a_subtask_that_the_tracker_puts_after_its_parent_stays_there(ws, tmp_path):
    backlog_task(tmp_path, "tasks", "Parent", more="labels:\n  - api")
    backlog_task(tmp_path, "tasks", "After", more="dependencies: [task-1]", number="1.1")
    backlog_task(tmp_path, "tasks", "Later still", more="dependencies: [task-1.1]", number="1.2")
    backlog_task(tmp_path, "tasks", "Before", number="1.3")
    tasks, reasons = imported(ws, tmp_path / "backlog")
    assert {name: task["after"] for name, task in tasks.items()} == {
        "1": ["1.3"],
        "1.1": ["1"],
        "1.2": ["1.1"],
        "1.3": [],
    }
    assert "1.2 would close a cycle" in reasons["1"] and tasks["1"]["description"]["labels"] == "api"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("issues.jsonl", "", "it is empty"),
        ("issues.jsonl", "id,title\n1,A\n", "line 1: it is not a JSON object"),
        ("tasks.json", '{"tasks": [{"id": 1, "name": "A"}]}', "it has no title"),
        ("backlog/tasks/a.md", "# A\n", "no front matter"),
    ],
)
def test_it_fails_if_no_task_could_be_read(ws, tmp_path, name, text, cause):
    (path := tmp_path / "old" / name).parent.mkdir(parents=True)
    path.write_text(text)
    assert cause in ws("import", tmp_path / "old", code=2).err


@pytest.mark.parametrize(
    ("blocker", "status"),
    [
        ('{"id": "a-1", "title": "Torn", "sta', "escalated"),
        ('{"id": "a-1", "status": "open"}', "escalated"),
        ('{"id": "a-1", "title": "Deleted", "status": "tombstone"}', "pending"),
    ],
)
def test_a_task_whose_blocker_cannot_be_read_is_not_ready(ws, tmp_path, blocker, status):
    waiting = {"id": "a-2", "title": "Next", "dependencies": [{"depends_on_id": "a-1", "type": "blocks"}]}
    (path := tmp_path / "issues.jsonl").write_text(f"{blocker}\n{json.dumps(waiting)}\n")
    ws("import", path)
    assert [task["status"] for task in ws("list", "--json").json] == [status]


def test_task_masters_ids_written_as_decimals(ws, tmp_path):
    subtasks = [{"id": number, "title": "Part"} for number in (1, 10)]
    tasks = [{"id": 1, "title": "A", "subtasks": subtasks}, {"id": 2.0, "title": "B", "dependencies": ["LINK"]}]
    (path := tmp_path / "tasks.json").write_text(json.dumps({"tasks": tasks}).replace('"LINK"', "1.10"))
    assert imported(ws, path)[0]["master/2"]["after"] == ["master/1.10"]
