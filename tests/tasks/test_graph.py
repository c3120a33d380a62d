"""Readiness, claim order, flaws of the graph, plans, and the feed of transitions."""

from pathlib import Path

import pytest
from states import NOW, WORK, entry, handed_in, key, moved, running, snapshot

from papabot.core.errors import BadInput, NotFound, Problem, Refused
from papabot.tasks import lifecycle
from papabot.tasks.history import Status
from papabot.tasks.plan import plan_document, read_plan
from papabot.tasks.snapshot import SnapshotBuilder
from papabot.tasks.transition_feed import TransitionFeed

LANDED = lifecycle.land(handed_in(), WORK, NOW)
BROKEN = Problem(Path("file"), "it is broken", "Mend it")


def after(number, *before, **keys):
    return entry(number, depends_on=list(before), **keys)


@pytest.mark.parametrize(
    ("entries", "order"),
    [
        ([entry(2), entry(1)], [1, 2]),
        ([entry(1), entry(2, priority=1)], [2, 1]),
        ([entry(1), entry(2), after(3, 2)], [2, 1]),
        ([entry(1, LANDED), after(2, 1)], [2]),
        ([entry(1, LANDED, folder="pending"), after(2, 1)], []),
        ([entry(1, handed_in()), after(2, 1)], []),
        ([entry(1, moved("cancelled")), after(2, 1)], []),
    ],
)
def test_the_ready_tasks_in_claim_order(entries, order):
    assert [item.key.number for item in snapshot(*entries).ready] == order


@pytest.mark.parametrize(
    ("entries", "flaws"),
    [
        ([entry(1), after(2, 1)], {}),
        ([entry(1), after(2, 1, 9)], {2: "unknown predecessor app/009"}),
        ([after(1, 2), after(2, 1), after(3, 2)], dict.fromkeys([1, 2], "dependency cycle")),
    ],
)
def test_tasks_that_can_never_start(entries, flaws):
    found = snapshot(*entries)
    assert {k.number: problem.cause.partition(":")[0] for k, problem in found.graph_problems.items()} == flaws
    assert len(found.problems) == len(flaws)


def test_a_snapshot_follows_changes_and_keeps_its_graph_while_it_can():
    builder = SnapshotBuilder()
    for item in (entry(1), after(2, 1)):
        builder.put(item.key, item)
    first = builder.snapshot()
    builder.put(key(1), entry(1, running()))
    assert builder.snapshot().having(Status.RUNNING) == [builder.entry(key(1))]
    builder.put(key(1), entry(1, LANDED))
    assert builder.snapshot().graph is first.graph and list(builder.snapshot().ready_keys) == [key(2)]
    assert builder.snapshot().counts["approved"] == 1 and list(first.ready_keys) == [key(1)]
    builder.put(key(1), None, LANDED)
    assert builder.snapshot().is_ready(builder.entry(key(2))) and not builder.snapshot().problems
    builder.put(key(1), None, running())
    assert builder.snapshot().needs_reconcile == {key(1)}
    (
        builder.put(key(1), None, None, BROKEN),
        builder.set_problems(key(1), [BROKEN]),
        builder.set_problems(key(1), [BROKEN]),
    )
    assert builder.snapshot().problems == [BROKEN] and builder.snapshot().find("1") == key(1)


def test_finding_a_task_by_what_a_person_types():
    builder = SnapshotBuilder()
    builder.put(key(1), entry(1)), builder.put(key(1)._replace(project="web"), None, None, BROKEN)
    assert builder.snapshot().find("app/1") == key(1)
    for text, error, words in [("1", BadInput, "ambiguous"), ("2", NotFound, "no task"), ("x", BadInput, '"x"')]:
        with pytest.raises(error, match=words):
            builder.snapshot().find(text)


def test_each_transition_is_reported_once():
    feed = TransitionFeed(since=NOW - 50.5)
    assert [str(event) for event in feed.read(snapshot(entry(1, handed_in())))] == [
        "app/001 running -> success (a) Done"
    ]
    landed = snapshot(entry(1, LANDED))
    assert [event.step.status for event in feed.read(landed)] == ["approved"] and feed.read(landed) == []


def test_a_plan_is_read_in_order_and_only_a_person_may_add_commands():
    items = [{"id": "02", "title": "B", "after": "1", "run": "deploy"}, {"id": 1, "name": "A", "objective": "Do"}]
    tasks, dropped = read_plan(items)
    assert [(task.title, task.after) for task in tasks] == [("A", []), ("B", ["1"])] and dropped == ["run"]
    assert read_plan(plan_document(tasks)["tasks"])[0][1].after == ["1"]
    assert read_plan(items, by_person=True)[0][1].keys["run"] == "deploy"


@pytest.mark.parametrize(
    ("items", "refusal"),
    [
        ([], "no tasks"),
        ([{"task": "A"}] * 101, "the limit is 100"),
        (["A"], "not an object"),
        ([{"task": " "}], "no title"),
        ([{"id": 1, "task": "A"}] * 2, "the same id"),
        ([{"task": "A", "after": [7]}], "not one of the tasks"),
        ([{"task": "A", "after": [2]}, {"task": "B", "after": [1]}], "cycle"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(items, refusal):
    with pytest.raises(Refused, match=refusal):
        read_plan(items)
