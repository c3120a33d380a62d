"""Each transition of a task, as a table: the state before, what happens, and what must hold afterwards."""

import pytest
from pydantic import ValidationError
from states import HEAD, NOW, WORK, handed_in, moved, reply, run, running

from papabot.core.errors import Refused
from papabot.core.message import Cause, Failure, Metadata
from papabot.core.settings import TaskSettings
from papabot.core.usage import Usage
from papabot.tasks import lifecycle, spend
from papabot.tasks.decisions import Decision, awaited, is_allowed, offered, request_status
from papabot.tasks.history import Status
from papabot.tasks.pipeline import next_stage
from papabot.tasks.state import AWAITING_APPROVAL, FinishedWork, GuardReview, Passed, TaskState, Work
from papabot.vcs.work_rules import MergeConflict

PIPELINE = ("dev", "review")
PLAIN, REVIEWED = TaskSettings(), TaskSettings(pipeline=PIPELINE)
ONCE = TaskSettings(once=True)
NEW, RUNNING, FINISHED = TaskState(), running(), handed_in()
BEFORE_REVIEW = handed_in(pipeline=PIPELINE)
IN_REVIEW = running(BEFORE_REVIEW, "review")
ASKED = lifecycle.ask(RUNNING, "Which port?", "a", NOW)
BEING_ANSWERED = running(lifecycle.refer(ASKED, NOW), "requirement")
GUARD = GuardReview(digest="d", feedback="it fails")
DEAR = {"budget_usage": Usage(cost=1e6)}


def submit(state, message=None, rules=PLAIN, commit=WORK):
    return lifecycle.submit(state, commit, message or reply(), NOW, rules)


def fail(state, cause, rules=PLAIN, paths=()):
    return lifecycle.fail(state, cause, "It broke\nand more", "a", NOW, rules, paths)


def request(state, status, note=""):
    return request_status(state, Status(status), "user", note, NOW)


REVIEWED_WORK = submit(IN_REVIEW, reply(verdict="approve"), REVIEWED)
RESOLVING = running(fail(REVIEWED_WORK, Cause.CONFLICT, REVIEWED, ["a.py"]))
PASSED = Passed(at=NOW)
# An earlier release leaves these: work in success/ whose review is still to come, and a try on a red branch.
UNCONFIRMED = lifecycle.move(BEFORE_REVIEW, Status.SUCCESS, "checks", "a", "", NOW)


def trying(state):
    finished = FinishedWork.model_validate(state, from_attributes=True)
    return running(moved("pending", lifecycle.back_to_dev(state))).replace(before_try=finished)


def reject(state, failure, **facts):
    return lifecycle.reject(state, failure, NOW, REVIEWED, **facts)


SETUP_FAILED = fail(RUNNING, Cause.SETUP)
LANDED = lifecycle.land(FINISHED.replace(checked=True), WORK, NOW)

CASES = {
    "a claim": (RUNNING, {"status": "running", "attempt": 1, "stage": "dev", "worker": "a"}),
    "the last stage hands in": (FINISHED, {"status": "success", "work": Work(attempt=1, commit=WORK)}),
    "no change is still work": (submit(RUNNING, commit=None), {"work": Work(attempt=1, commit=None)}),
    "another stage follows": (BEFORE_REVIEW, {"status": "pending", "stage": "review", "stages_done": ("dev",)}),
    "unless the money is gone": (
        submit(RUNNING.replace(**DEAR), rules=REVIEWED),
        {"status": "escalated", "cause": "budget"},
    ),
    "an approval": (REVIEWED_WORK, {"status": "success", "reviewers": ("a (review)",), "author": "a"}),
    "an approval of guarded changes": (
        submit(IN_REVIEW.replace(guard_review=GUARD), reply(verdict="approve", guard="d"), REVIEWED),
        {"guard_approval": "d", "guard_review": None},
    ),
    "a revision": (
        submit(IN_REVIEW, reply("Shorter", verdict="revise"), REVIEWED),
        {"status": "pending", "stage": "dev", "rounds": 1, "findings": "Shorter", "failures": 0},
    ),
    "one revision too many": (
        submit(IN_REVIEW.replace(rounds=9), reply(verdict="revise"), REVIEWED),
        {"status": "escalated", "cause": "max_rounds"},
    ),
    "a question": (submit(RUNNING, reply("Why?", question=True)), {"status": "escalated", "question": "Why?"}),
    "an agent answers it": (submit(BEING_ANSWERED, reply("80")), {"status": "pending", "question": ""}),
    "or cannot": (fail(BEING_ANSWERED, Cause.FAILED), {"status": "escalated", "failures": 0, "referrals": 2}),
    "a person answers it": (lifecycle.answer(ASKED, "80", NOW, PLAIN), {"status": "pending", "cause": "answered"}),
    "which does not repeat a deploy": (lifecycle.answer(ASKED, "80", NOW, ONCE), {"cause": "once"}),
    "a failure": (fail(RUNNING, Cause.FAILED), {"status": "failed", "failures": 1, "note": "It broke"}),
    "a failed review stays a review": (fail(IN_REVIEW, Cause.FAILED), {"stage": "review"}),
    "unfit work goes back to dev": (
        fail(IN_REVIEW, Cause.BROKEN_RULE),
        {"stage": "dev", "stages_done": (), "failures": 1},
    ),
    "a retry": (lifecycle.retry(fail(RUNNING, Cause.FAILED), NOW, PLAIN), {"status": "pending", "cause": "retry"}),
    "the last one": (
        lifecycle.retry(fail(RUNNING.replace(failures=2), Cause.FAILED), NOW, PLAIN),
        {"status": "escalated", "cause": "max_attempts"},
    ),
    "none for a once task": (lifecycle.retry(fail(RUNNING, Cause.FAILED), NOW, ONCE), {"cause": "once"}),
    "a stop costs nothing": (fail(RUNNING, Cause.STOPPED), {"status": "pending", "failures": 0, "hold": None}),
    "an agent that cannot start": (fail(RUNNING, Cause.UNAVAILABLE), {"status": "pending", "hold": "unavailable"}),
    "a limit": (fail(RUNNING, Cause.BUDGET), {"status": "escalated", "cause": "budget"}),
    "a bug in papabot": (fail(RUNNING, Cause.BUG), {"status": "escalated", "failures": 0}),
    "work passes before its review": (
        lifecycle.pass_checks(BEFORE_REVIEW.replace(feedback="old"), PASSED, None, NOW, REVIEWED),
        {"status": "pending", "stage": "review", "passed": PASSED, "feedback": ""},
    ),
    "an edit takes that back": (running(BEFORE_REVIEW.replace(passed=PASSED), "test"), {"passed": None}),
    "or it fails": (
        reject(BEFORE_REVIEW, Failure("It broke")),
        {"status": "failed", "stage": "dev", "stages_done": (), "failures": 1},
    ),
    "which is free after a predecessor's change": (
        reject(FINISHED, Failure("It broke"), has_predecessor_changed=True),
        {"status": "pending", "cause": "predecessor_changed", "failures": 0, "feedback": "It broke"},
    ),
    "or it conflicts": (
        reject(BEFORE_REVIEW, MergeConflict(["a"])),
        {"status": "pending", "cause": "conflict", "stage": "dev", "failures": 0, "conflict_paths": ("a",)},
    ),
    "the head's tests call for a review": (
        lifecycle.pass_checks(FINISHED, PASSED, GUARD, NOW, PLAIN),
        {"status": "pending", "stage": "review", "guard_review": GUARD},
    ),
    "which may be the next stage anyway": (
        lifecycle.pass_checks(BEFORE_REVIEW, PASSED, GUARD, NOW, REVIEWED),
        {"stage": "review", "stages_done": ("dev",), "guard_review": GUARD, "cause": "stage_done"},
    ),
    "an upgrade takes work with stages left out of success/": (
        lifecycle.upgraded(UNCONFIRMED, NOW),
        {"status": "pending", "stage": "review", "stages_done": ("dev",), "needs_upgrade": False},
    ),
    "and a try on a red branch back to its finished work": (
        lifecycle.upgraded(trying(FINISHED), NOW),
        {"status": "success", "failures": 0, "work": Work(attempt=2, commit=WORK), "needs_upgrade": False},
    ),
    "which is then still reviewed": (
        lifecycle.upgraded(trying(UNCONFIRMED), NOW),
        {"status": "pending", "stage": "review", "work": Work(attempt=2, commit=WORK)},
    ),
    "a failed setup waits for the head's check": (SETUP_FAILED, {"status": "pending", "hold": "setup"}),
    "it is free if it fails there too": (
        lifecycle.judge_setup_failure(SETUP_FAILED, True, NOW, PLAIN),
        {"hold": None, "setup_failures": 0},
    ),
    "and else the first time": (
        lifecycle.judge_setup_failure(SETUP_FAILED, False, NOW, PLAIN),
        {"status": "pending", "setup_failures": 1},
    ),
    "but not the second": (
        lifecycle.judge_setup_failure(SETUP_FAILED.replace(setup_failures=1), False, NOW, PLAIN),
        {"status": "failed", "failures": 1},
    ),
    "a conflict": (fail(FINISHED, Cause.CONFLICT, paths=["a"]), {"failures": 0, "conflict_paths": ("a",)}),
    "one too many": (fail(FINISHED.replace(conflicts=10), Cause.CONFLICT), {"cause": "max_conflicts"}),
    "a mere resolution keeps the review and the summary": (
        submit(RESOLVING, reply("Resolved", only_resolved=True), REVIEWED),
        {"status": "success", "reviewers": ("a (review)",), "summary": "Done"},
    ),
    "any other change is reviewed again": (submit(RESOLVING, rules=REVIEWED), {"stage": "review", "reviewers": ()}),
    "lost work": (lifecycle.lose_work(FINISHED, "gone", NOW), {"status": "escalated", "cause": "missing_work"}),
    "a landing": (LANDED, {"status": "approved", "landed": WORK, "may_have_work": False}),
    "an empty one": (lifecycle.land(FINISHED, None, NOW), {"note": "nothing to land, unchecked"}),
    "work that is set aside": (lifecycle.set_aside(FINISHED), {"work": None, "keep_refs_through": 1}),
    "a person's retry resets the counters": (
        request(fail(RUNNING, Cause.FAILED).replace(rounds=2, **DEAR), "pending"),
        {"failures": 0, "rounds": 0, "budget_usage": None},
    ),
    "its note answers a question": (request(ASKED, "pending", "80"), {"question": "", "status": "pending"}),
    "or sends the task back to dev": (request(BEFORE_REVIEW, "pending", "Shorter"), {"stage": "dev"}),
    "approved work is still checked": (request(BEFORE_REVIEW, "approved"), {"status": "success", "approval": True}),
    "a task with none is taken as done": (request(NEW, "approved"), {"status": "approved", "checked": False}),
    "a move to running/ is a claim": (request(NEW, "running"), {"attempt": 1, "worker": "user"}),
    "so is one straight to success/": (request(NEW, "success"), {"status": "success", "attempt": 1}),
    "a landed task moved to success/": (request(LANDED, "success"), {"approval": True}),
    "a move to failed/": (request(RUNNING, "failed"), {"failures": 1}),
    "a cancellation closes the question": (request(ASKED, "cancelled"), {"status": "cancelled", "question": ""}),
    "an escalation keeps it": (request(BEING_ANSWERED, "escalated"), {"question": "Which port?"}),
}


@pytest.mark.parametrize(("state", "expected"), CASES.values(), ids=CASES)
def test_the_state_after(state, expected):
    found = {name: getattr(state, name) for name in expected}
    assert found | ({"hold": state.hold.cause} if found.get("hold") else {}) == expected
    lifecycle.check_transition(NEW, state)
    assert TaskState.model_validate_json(state.model_dump_json(by_alias=True)).status is state.status


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        (FINISHED, RUNNING, "changed meanwhile"),
        (NEW, lifecycle.land(NEW, WORK, NOW), "cannot go from pending to approved"),
        (RUNNING, RUNNING.replace(status=Status.SUCCESS), "without a transition"),
    ],
)
def test_a_write_that_is_no_allowed_transition_is_refused(old, new, refusal):
    with pytest.raises(Refused, match=refusal):
        lifecycle.check_transition(old, new)


@pytest.mark.parametrize("change", [{"failurs": 3}, {"status": "nonsense"}, {"failures": "many"}])
def test_an_update_is_validated(change):
    with pytest.raises((TypeError, ValueError, ValidationError)):
        NEW.replace(**change)


@pytest.mark.parametrize(
    ("pipeline", "stage", "done", "expected"),
    [
        ("dev test review", "", "", "dev"),
        ("design dev", "", "", "design"),
        ("dev test review", "dev", "dev", "test"),
        ("dev test review", "review", "dev test review", None),
        ("design dev review", "dev", "", "dev"),
        ("dev review", "test", "dev", "review"),
        ("dev", "review", "dev", None),
        ("dev review", "design", "", "dev"),
    ],
)
def test_the_next_stage(pipeline, stage, done, expected):
    assert next_stage(pipeline.split(), stage, done.split()) == expected


@pytest.mark.parametrize(
    ("state", "allowed", "waits_for", "offers"),
    [
        (NEW, "approve retry cancel", "", "cancel"),
        (RUNNING, "retry cancel", "", "cancel"),
        (FINISHED.replace(hold=AWAITING_APPROVAL), "approve reject retry cancel", "approve reject cancel", None),
        (ASKED, "reply approve retry cancel", "reply cancel", None),
        (CASES["the last one"][0], "approve retry cancel", "retry approve cancel", None),
        (CASES["one revision too many"][0], "approve retry cancel", "approve retry cancel", None),
        (moved("cancelled"), "approve retry cancel", "", "retry"),
        (LANDED, "retry", "", ""),
    ],
)
def test_what_a_person_may_decide(state, allowed, waits_for, offers):
    assert [decision for decision in Decision if is_allowed(state, decision)] == allowed.split()
    assert awaited(state) == waits_for.split()
    assert offered(state) == (waits_for if offers is None else offers).split()


def test_an_attempt_is_paid_for_once():
    facts = Metadata(usage=Usage(cost=2), filtered={"key": 1})
    paid = spend.charge(RUNNING, 1, facts)
    assert (paid.usage.cost, paid.filtered) == (2, 1) and spend.charge(paid, 1, facts) == paid


def test_only_the_latest_check_results_are_stored_and_without_their_output():
    stored = lifecycle.with_checks(NEW, [run(at=at, output="long") for at in range(9)]).check_results
    assert [(result.started_at, result.output, result.base) for result in stored] == [
        (n, "", HEAD) for n in range(3, 9)
    ]


def test_how_attempts_count_for_their_executor():
    failed = running(lifecycle.retry(fail(RUNNING, Cause.FAILED), NOW, PLAIN))
    state = lifecycle.land(submit(running(fail(failed, Cause.STOPPED))), WORK, NOW)
    assert [attempt.succeeded for attempt in state.attempts] == [False, None, True]


def test_only_new_texts_are_redacted():
    old = fail(RUNNING, Cause.FAILED)
    new = fail(running(lifecycle.retry(old, NOW, PLAIN)), Cause.UNAVAILABLE).replace(summary="s", guard_review=GUARD)
    clean = new.redacted(old, lambda _: "history", lambda _: "prompt")
    assert (clean.summary, clean.hold.detail, clean.guard_review.feedback) == ("prompt",) * 3
    assert clean.note == "history" and (clean.feedback, clean.history[:2]) == (old.feedback, old.history)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ({"status": "success", "waiting": "awaits your approval"}, "approval"),
        ({"status": "success", "waiting": "your local changes are in the way"}, "error"),
        ({"status": "pending", "waiting": "agent x cannot start"}, "unavailable"),
        ({"status": "running", "waiting": "git push failed"}, "delivery"),
    ],
)
def test_a_state_of_the_first_release_is_read(stored, cause):
    state = TaskState.model_validate(stored | {"attempt": 2, "work": WORK})
    assert (state.hold.cause, state.work) == (cause, Work(attempt=2, commit=WORK))
