"""A group's name is always safe in a branch's name."""

import pytest

from papabot.tasks.task import parse_task


@pytest.mark.parametrize(
    ("stored", "read"),
    [("a--b", "a--b"), ("Dark mode", "dark-mode"), ("../x", "x"), (7, "7"), (["a"], None), ("", None)],
)
def test_any_group_in_a_task_file_is_read(stored, read):
    assert parse_task({"task_id": 1, "task": "One", "project": "app", "group": stored}).group == read


def test_add_takes_only_a_valid_name(ws):
    ws("add", "One", "--group", "dark-mode")
    assert ws.entry(1).task.group == "dark-mode"
    assert "lower-case" in ws("add", "Two", "--group", "Dark mode", code=2).err
