"""Builds an agent's prompt. The rules, the task and a person's notes are given whole; the rest is cut to a budget."""

import shlex
from collections.abc import Iterable, Mapping

from papabot.checkouts.work import Resumed
from papabot.core.markdown import fenced
from papabot.core.message import Context, Message, Metadata, Subject
from papabot.core.settings import ALWAYS_PROTECTED
from papabot.core.text import abridged, printable
from papabot.scheduling.desk import Assignment
from papabot.secrets.redaction import Filter
from papabot.tasks.history import COORDINATOR
from papabot.tasks.state import GuardReview
from papabot.vcs.changes import is_lock_file
from papabot.vcs.review_diff import DIFF_BUDGET

# The budgets are in characters.
SUMMARY_BUDGET = 4_000
LANDED_BUDGET = 8_000
FEEDBACK_BUDGET = 8_000

JSON_ANSWER = (
    "End your reply with one JSON object on a line of its own "
    "(or write it to $PAPABOT_RESULT_FILE, if that is set):\n\n"
)
_UNATTENDED = "Nobody is watching, so do not wait for a go-ahead. Make small decisions yourself."
_NOTES = '"notes" are for the person who reads the report: what you could not run, or a doubt. Usually there are none.'
_PROPOSALS = (
    'To propose work outside this task, such as a bug that you saw elsewhere, add "tasks": [{"task": "A commit '
    'subject", "description": "What and why"}], at most 8, but not for a matter of taste or for what this task needs.'
)
_SPLIT = (
    'Only if this task is far too big for one commit, change nothing and give its parts as "tasks" (with '
    '"depends_on": [1] for a part that needs the first), which then wait for a person.'
)
_QUESTION = 'Only if you cannot go on without an answer, say what you found and end with {"question": "..."} instead.'
# No example is itself a valid verdict, so an agent that merely echoes its prompt approves nothing.
_VERDICT = JSON_ANSWER + (
    '{"verdict": "approve or revise", "summary": "...", "risk": "low, medium or high", '
    '"findings": [{"file": "...", "line": 1, "change": "what to change, and why"}], "notes": []}\n\n'
    "With revise, the developer gets your findings. With approve, give none. If the risk is not low, the person is "
    f"shown your summary as a warning, so say there what could go wrong. {_NOTES}\n\n{_PROPOSALS}"
)
_RESULT = JSON_ANSWER + '{"summary": "...", "notes": []}\n\n'
_FIRST_SUMMARY = (
    '"summary" becomes the body of the commit, under the task\'s title. In a few plain sentences, say what the whole '
    "change does and why, as you would to the project's maintainer, and not what steps you took. "
    'If the project\'s commits follow a convention that the title does not, add "message": the whole commit message.'
)
_LATER_SUMMARY = (
    '"summary" says what you changed in this attempt. The summary under "Earlier work" stays the body of the commit. '
    'Only if that is no longer true of the whole change, add "new_summary" to replace it.'
)
_NEW_MESSAGE = (
    'Add "message" with a whole commit message that the hook accepts: a subject, an empty line and a body. '
    "The files need no change."
)
_ANSWER = 'End with your answer. If only a person can decide, end with {"question": "..."} instead.'
_REQUEST = "This task is one part of the request below. Do only that part, within all that the request demands."
_USER_NOTES = "The work must follow these. Where one differs from the task or from an earlier note, the later holds."
_RED_HEAD = (
    "This failure was there before you started. Nothing can land until it is gone, so fix its cause as well if you "
    "can. Do not weaken a test to get past it."
)
_UNLANDED = (
    "The work of these tasks is in your files, committed, but it has not landed and may still change. Build on it. "
    "Leave its faults to its own task, and name them in your notes: only this task's own changes will land with it."
)
_UNLANDED_FOR_JUDGE = (
    "The work of these tasks is in the files, committed, but it has not landed and is judged apart. This task cannot "
    "mend its faults, so ask for no revision over them, and name them in your notes."
)
_PREDECESSOR_CHANGES = (
    "The earlier work was built on unlanded work of other tasks, which has since changed as below. Your files have "
    "that change already. Make this task's work fit it, and do not undo it. A conflict may show lines or whole files "
    "that the change took away, and those must not come back as part of this task."
)
_SETUP_FAILURE = (
    "The project's setup fails on these files, although it passes on the bare branch. So only the branch's "
    "dependencies are installed, and the checks cannot pass until it works."
)
_SETUP = "This command has prepared the worktree, and runs before the checks. Run it again if the dependencies change."
_PLACEHOLDERS = (
    "A text of the form [redacted:KIND:ID] stands for something that looked like a secret, and was taken out of this "
    "prompt. That may have been a mere example, such as a password in a sample URL. Work that has such a placeholder "
    "in a file cannot land. Make up a harmless value for an example, and read a real secret from the environment. "
    "Only a placeholder of the kind `address` may be written as it is, since the address is put back."
)
_LOCK_FILES = (
    "Do not merge a lock file by hand, and do not run a tool on its markers, since some then drop every pin and still "
    "exit 0. Resolve the manifest, take the branch's copy, and lock again with the project's tool:"
)


def request_for(
    assignment: Assignment, secrets: Filter, resumed: Resumed | None = None, guides: str = "", setup_failure: str = ""
) -> Message:
    """Return the request for an attempt, with placeholders for its secrets."""
    role, guard = assignment.role, _guard_review(assignment)
    prompt = secrets(_prompt(assignment, resumed or Resumed(), guides, setup_failure))
    ending = {
        "Placeholders": _PLACEHOLDERS if secrets.mentions(prompt) else "",
        "Output": _output(assignment, is_judge=role.is_asked_for_verdict or guard is not None),
    }
    return Message(
        parent_id=assignment.plan,
        msg_type="task",
        from_agent=COORDINATOR,
        to_agent=assignment.executor,
        task=Subject(name=assignment.title, input=assignment.run or ""),
        content=f"{prompt}\n{compose(ending)}",
        context=Context(ref=str(assignment.attempt_id.key), token_limit=assignment.rules.token_limit),
        enforced_rules=assignment.rules.enforced_rules,
        metadata=Metadata(
            attempt=assignment.attempt_id.attempt,
            role=role.name,
            role_version=role.version,
            agent=assignment.agent,
            base=assignment.base,
            commit=assignment.earlier_work,
            guard=guard.digest if guard else None,
        ),
        timeout=assignment.rules.timeout,
    ).filtered(secrets)


def _guard_review(assignment: Assignment) -> GuardReview | None:
    return assignment.guard_review if assignment.role.builds_on_dev else None


def _prompt(assignment: Assignment, resumed: Resumed, guides: str, setup_failure: str) -> str:
    rules, role, guard = assignment.rules, assignment.role, _guard_review(assignment)
    on_unlanded = _UNLANDED_FOR_JUDGE if role.is_asked_for_verdict else _UNLANDED
    unlanded = assignment.unlanded and f"{on_unlanded}\n\n{abridged(bullets(assignment.unlanded), LANDED_BUDGET)}"
    changes = assignment.earlier_work and _fenced(assignment.predecessor_changes, DIFF_BUDGET)
    red_head = assignment.red_head and f"{_RED_HEAD}\n\n{_fenced(assignment.red_head, FEEDBACK_BUDGET)}"
    return compose(
        {
            "Enforced rules": bullets(rules.enforced_rules),
            "Role": f"{role.text}\n\n{_UNATTENDED}",
            "The project's conventions": guides,
            f"Task: {assignment.title}": assignment.text or assignment.title,
            "Command that does the task": assignment.run,
            "The request that it came from": assignment.request and f"{_REQUEST}\n\n{_quoted(assignment.request)}",
            "The planner's remarks": _quoted(abridged(assignment.planner_remarks, SUMMARY_BUDGET)),
            "Folder": rules.folder and f"The project is {rules.folder}/ of this repository. Commands start there.",
            "Setup": rules.setup and f"{_SETUP}\n\n{fenced(rules.setup)}",
            "Checks that must pass": _checks(assignment),
            "Paths that must not change": bullets(path for path in rules.protect if path not in ALWAYS_PROTECTED),
            "Already landed": abridged(bullets(assignment.predecessors), LANDED_BUDGET),
            "Not landed yet": unlanded or "",
            "Left to other tasks": _other_tasks(assignment),
            "Earlier work": _earlier_work(assignment),
            "Earlier attempts": bullets(assignment.attempts) if role.develops else "",
            "What it builds on has changed": changes and f"{_PREDECESSOR_CHANGES}\n\n{changes}",
            "Conflicts to resolve": _conflicts(resumed) if role.develops else "",
            "The changes so far": resumed.diff and fenced(printable(resumed.diff).strip("\n")),
            "It changes what the checks demand": _guard_section(guard) if guard else None,
            "The branch was failing before this task": red_head if role.develops else "",
            "Setup fails": setup_failure and f"{_SETUP_FAILURE}\n\n{_fenced(setup_failure, FEEDBACK_BUDGET)}",
            "The last revision that was asked for": abridged(assignment.findings, FEEDBACK_BUDGET),
            "What went wrong last time": _failure(assignment),
            "Notes and answers": assignment.user_notes and f"{_USER_NOTES}\n\n{assignment.user_notes}",
            "The question for you": _paragraphs(assignment.question, assignment.question and assignment.reasoning),
        }
    )


def _checks(assignment: Assignment) -> str:
    advice = "Run them before you end, and fix what your work breaks." if assignment.role.develops else ""
    return _paragraphs(bullets(assignment.rules.checks), advice) if assignment.rules.checks else ""


def _other_tasks(assignment: Assignment) -> str:
    return _paragraphs(
        assignment.beside and f"Beside this one:\n{bullets(assignment.beside)}",
        assignment.later and f"After this one:\n{bullets(assignment.later)}",
    )


def _earlier_work(assignment: Assignment) -> str:
    is_resumed = assignment.earlier_work and assignment.role.develops
    return _paragraphs(
        is_resumed and "The earlier work on this task is in the files, uncommitted. Carry on from it.",
        assignment.summary and f"Its summary:\n{_quoted(abridged(assignment.summary, SUMMARY_BUDGET))}",
        assignment.commit_message
        and f"Its commit message:\n{_quoted(abridged(assignment.commit_message, SUMMARY_BUDGET))}",
        assignment.update and f"What the last attempt changed:\n{_quoted(abridged(assignment.update, SUMMARY_BUDGET))}",
        assignment.concerns
        and f"These notes are in the report already:\n{abridged(bullets(assignment.concerns), SUMMARY_BUDGET)}",
    )


def _conflicts(resumed: Resumed) -> str:
    if not resumed.conflicts:
        return ""
    lock_files = [shlex.join(["git", "checkout", "HEAD", "--", f":/{p}"]) for p in resumed.conflicts if is_lock_file(p)]
    return _paragraphs(
        f"The work conflicts with what it now builds on. Resolve, leaving no markers:\n{bullets(resumed.conflicts)}",
        lock_files and f"{_LOCK_FILES}\n{bullets(lock_files)}",
        resumed.collided_with
        and f"The other side comes from these commits. Keep what they do:\n{bullets(resumed.collided_with)}",
    )


def _failure(assignment: Assignment) -> str:
    # The log is on the board's machine, which need not be this one.
    has_log = assignment.feedback and assignment.log and assignment.log.is_file()
    return _paragraphs(_fenced(assignment.feedback, FEEDBACK_BUDGET), has_log and f"The whole log: {assignment.log}")


def _guard_section(guard: GuardReview) -> str:
    diff = _fenced(guard.diff, DIFF_BUDGET)
    if not guard.feedback:
        return (
            f"The work changes how the checks are run, and all later work will be judged that way:\n\n{diff}\n\n"
            "Approve only if the task calls for these changes, and the checks would still catch what they catch now."
        )
    return (
        "The work passes the checks only with these changes to the tests or to how they are run:\n\n"
        f"{diff}\n\nWithout them:\n\n{_fenced(guard.feedback, FEEDBACK_BUDGET)}\n\n"
        "Approve only if the task calls for these changes. If they merely hide a failure, ask for a revision."
    )


def _output(assignment: Assignment, *, is_judge: bool) -> str:
    if assignment.role.answers:
        return _ANSWER
    if is_judge:
        return _VERDICT
    if not assignment.role.develops:
        summary = ""
    elif assignment.message_refused:
        summary = _NEW_MESSAGE
    elif assignment.summary:
        summary = _LATER_SUMMARY + (' With it, give a new "message" too.' if assignment.commit_message else "")
    else:
        summary = _FIRST_SUMMARY
    proposals = f"{_PROPOSALS} {_SPLIT}" if assignment.role.develops else _PROPOSALS
    return _RESULT + _paragraphs(summary, _NOTES, proposals, _QUESTION)


def _paragraphs(*parts: object) -> str:
    return "\n\n".join(str(part) for part in parts if part)


def _quoted(text: str) -> str:
    """Mark a text as a quotation, so that its own headings are not taken for those of the prompt."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _fenced(text: str, budget: int) -> str:
    """Put a diff or a command's output in a code block, which nothing in it can end."""
    text = abridged(printable(text), budget).strip("\n")
    return text and fenced(text)


def compose(sections: Mapping[str, str | None]) -> str:
    return printable("\n\n".join(f"## {heading}\n\n{body}" for heading, body in sections.items() if body) + "\n")


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
