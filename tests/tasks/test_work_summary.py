"""What is kept of an agent's words and session, and what a person is told of them."""

import pytest
from states import NOW, handed_in, moved, reply, running

from papabot.core.agent_result import AgentResult
from papabot.core.agent_session import SavedSession
from papabot.core.message import Cause
from papabot.core.settings import TaskSettings
from papabot.tasks import decisions, lifecycle, work_summary
from papabot.tasks.history import Status
from papabot.tasks.risks import RiskKind, risks_of
from papabot.tasks.sessions import resumable_session, with_session
from papabot.tasks.state import Concern, GuardReview, TaskState

RULES = TaskSettings()


@pytest.mark.parametrize(
    ("before", "result", "summary", "update"),
    [
        ("", AgentResult(summary="Adds x"), "Adds x", ""),
        ("", AgentResult(), "The reply", ""),
        ("Adds x", AgentResult(summary="Fixed a typo"), "Adds x", "Fixed a typo"),
        ("Adds x", AgentResult(summary="Renamed it", new_summary="Adds y"), "Adds y", "Renamed it"),
    ],
)
def test_a_later_attempt_replaces_the_summary_only_on_purpose(before, result, summary, update):
    state = work_summary.with_summary(TaskState(summary=before), result, "The reply")
    assert (state.summary, state.update) == (summary, update)


LANDED = moved("approved", cause="landed").replace(landed="c" * 40, checked=True)


def reviewed(state=LANDED, **result):
    return work_summary.with_concerns(
        state, "review", AgentResult(verdict="approve", summary="Touches auth", **result), ""
    )


RISKS = {
    "nothing": (LANDED, None, ""),
    "a low risk": (reviewed(risk="Low."), None, ""),
    "a high risk": (reviewed(risk="High"), RiskKind.REVIEW, "approved with high risk: Touches auth"),
    "a number": (reviewed(risk=0.7), RiskKind.REVIEW, "0.7 risk"),
    "one that a later review withdrew": (reviewed(reviewed(risk="high"), risk="low"), None, ""),
    "a note": (reviewed(notes=["No type checker"]), RiskKind.NOTE, "No type checker"),
    "a finding beside an approval": (reviewed(findings=["Rename x"]), RiskKind.NOTE, "Rename x"),
    "reviewed tests": (LANDED.replace(changed_tests=("t.py",), guard_approval="d"), RiskKind.CHANGED_TESTS, "a review"),
    "tests that a person approved": (LANDED.replace(changed_tests=("t.py",)), RiskKind.CHANGED_TESTS, "a person"),
    "tests that await that": (
        handed_in().replace(guard_review=GuardReview(digest="d", feedback="")),
        RiskKind.CHANGED_TESTS,
        "nobody has approved",
    ),
    "removed tests": (LANDED.replace(removed_tests=("t.py",)), RiskKind.CHANGED_TESTS, "removes tests from t.py"),
    "a flaky check": (LANDED.replace(flaky=("make test",)), RiskKind.FLAKY, "`make test` failed"),
    "no checks": (LANDED.replace(checked=False), RiskKind.UNCHECKED, "no checks"),
    "no work": (moved("approved"), RiskKind.UNCHECKED, "marked as done"),
}


@pytest.mark.parametrize(("state", "kind", "words"), RISKS.values(), ids=RISKS)
def test_what_counts_as_a_risk(state, kind, words):
    found = list(risks_of(state))
    assert [each for each, _ in found] == ([kind] if kind else []) and all(words in text for _, text in found)


def test_many_notes_do_not_push_a_reviews_risk_out():
    state = reviewed(LANDED.replace(concerns=[Concern(role="dev", text=str(n)) for n in range(30)]), risk="high")
    assert len(state.concerns) == 20 and state.concerns[0].risk == "high"


SESSION = SavedSession(id="s", agent="claude", attempt=1, worktree="w", base="b")


@pytest.mark.parametrize(
    ("role", "ending", "is_kept"),
    [
        ("dev", {}, True),
        ("review", {}, False),
        ("review", {"question": True}, True),
        ("dev", {"cause": Cause.STOPPED}, True),
        ("dev", {"cause": Cause.RATE_LIMIT}, True),
        ("dev", {"cause": Cause.FAILED}, False),
    ],
)
def test_which_sessions_are_kept(role, ending, is_kept):
    assert (role in with_session(running(role=role), reply(session=SESSION, **ending)).sessions) == is_kept


def sent_back(cause):
    return lifecycle.fail(handed_in().replace(sessions={"dev": SESSION}), cause, "It broke", "a", NOW, RULES)


@pytest.mark.parametrize(
    ("state", "agent", "expected"),
    [
        (sent_back(Cause.BROKEN_RULE), "claude", SESSION),
        (running(sent_back(Cause.BROKEN_RULE), "review"), "claude", SESSION),
        (sent_back(Cause.BROKEN_RULE), "codex", None),
        (sent_back(Cause.CONFLICT), "claude", None),
        (moved("pending", sent_back(Cause.BROKEN_RULE)), "claude", None),
        (running(sent_back(Cause.BROKEN_RULE), agent="codex"), "claude", None),
    ],
)
def test_when_a_session_is_resumed(state, agent, expected):
    assert resumable_session(state, "dev", agent) == expected


def test_the_first_refusal_of_a_commit_message_uses_no_attempt():
    first = lifecycle.refuse_message(handed_in(), "Too long", NOW, RULES, has_agent=True)
    second = lifecycle.refuse_message(handed_in(first), "Still too long", NOW, RULES, has_agent=True)
    assert [(state.status, state.failures) for state in (first, second)] == [(Status.PENDING, 0), (Status.FAILED, 1)]


def test_a_command_whose_title_is_refused_waits_for_a_new_one():
    refused = lifecycle.refuse_message(handed_in(), "Too long", NOW, RULES, has_agent=False)
    retitled = decisions.retitle(refused.replace(commit_message="Old\n\nBody"), "fix: short", NOW)
    assert (refused.status, retitled.status, retitled.commit_message) == (
        Status.ESCALATED,
        Status.SUCCESS,
        "fix: short\n\nBody",
    )


def test_a_persons_change_of_mind_uses_no_attempt_and_withdraws_the_approval():
    state = decisions.send_back(handed_in().replace(approval=True), "Make it blue", NOW)
    assert (state.status, state.failures, state.rounds, state.approval) == (Status.PENDING, 0, 0, False)
