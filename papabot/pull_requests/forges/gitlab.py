"""GitLab, through its REST API."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from papabot.core.times import parse_instant
from papabot.pull_requests.forges.interface import (
    Access,
    Account,
    CheckState,
    CiCheck,
    Comment,
    Forge,
    Issue,
    Protection,
    PullRequestView,
    Review,
    Thread,
    Topic,
    changed_texts,
    in_order,
)
from papabot.pull_requests.forges.transport import Transport, parses_replies

_PAGE = 100
_DEVELOPER = 30
_DRAFT_PREFIX = re.compile(r"(?i)^(?:\s*(?:Draft:|\[Draft\]|\(Draft\)))+\s*")
_STATES = {
    "success": CheckState.PASSED,
    "failed": CheckState.FAILED,
    "canceled": CheckState.STOPPED,
    "manual": CheckState.STOPPED,
    "skipped": CheckState.SKIPPED,
}
# A pipeline that waits for a manual or a delayed job has that status, even if another job has failed.
_MAY_HAVE_FAILED = ("failed", "manual", "scheduled")
_DEEPEST_CHILD_PIPELINE = 3
# GitLab publishes a review's notes, and then records its verdict in a system note within this time.
_REVIEW_SECONDS = 30
# A job that fails for one of these reasons lacked a working runner, so the code is not at fault.
_RUNNER_TROUBLE = re.compile(
    r"runner_(?:system|unsupported|external|interrupted)|no_matching_runner|stuck_|no_updates_|ci_quota"
    r"|(?:api|scheduler|data_integrity|job_router)_failure"
)


class GitLab(Forge):
    head_ref = "refs/merge-requests/{number}/head"

    def __init__(self, transport: Transport, repository: str) -> None:
        self._http = transport
        self._path = f"/projects/{quote(repository, safe='')}"

    @cached_property
    def _project(self) -> str:
        """Return the project's address by its id, since GitLab refuses writes to the old path of a moved project."""
        return f"/projects/{int(self._http.get(self._path)['id'])}"

    @parses_replies
    def access(self) -> Access:
        user, project = self._http.get("/user"), self._http.get(self._path)
        return Access(
            login=user["username"],
            may_push=self._is_developer(user["id"]),
            repository=project["path_with_namespace"],
        )

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._project}/repository/branches/{quote(branch, safe='')}")
        return Protection(is_protected=found["protected"])

    @parses_replies
    def account(self, login: str) -> Account:
        user = next(iter(self._http.get("/users", username=login)), None) if login else None
        if not (user and self._is_developer(user["id"])):
            return Account()
        # A service account may have any name, and only the reply about one user tells it from a person.
        return Account(may_write=True, is_bot=self._http.get(f"/users/{int(user['id'])}").get("bot", False))

    @parses_replies
    def issues(self, label: str) -> list[Issue]:
        found = self._http.pages(f"{self._project}/issues", state="opened", labels=label, per_page=_PAGE)
        # To the filter, "Any" and "None" are not labels. A pull request would publish a confidential issue.
        return [_issue(i) for i in found if label.lower() in map(str.lower, i["labels"]) and not i["confidential"]]

    @parses_replies
    def issue(self, number: int) -> Issue | None:
        found = self._http.get_optional(f"{self._project}/issues/{number}")
        return _issue(found) if found and not found["confidential"] else None

    @parses_replies
    def blockers(self, issue: int) -> list[str]:
        links = self._http.get_optional(f"{self._project}/issues/{issue}/links") or ()
        return [link["web_url"] for link in links if link["link_type"] == "is_blocked_by" and link["state"] == "opened"]

    @parses_replies
    def find(self, branch: str) -> int | None:
        found = self._http.pages(f"{self._project}/merge_requests", state="all", source_branch=branch, per_page=_PAGE)
        return max((int(m["iid"]) for m in found if m["source_project_id"] == m["target_project_id"]), default=None)

    @parses_replies
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> int:
        fields = {"source_branch": branch, "target_branch": base, "title": _title(title, draft), "description": body}
        return int(self._http.send("POST", f"{self._project}/merge_requests", fields)["iid"])

    @parses_replies
    def look(self, numbers: Sequence[int]) -> dict[int, PullRequestView]:
        found = self._http.get_each(f"{self._project}/merge_requests", numbers, per_page=1)
        return {number: self._view(request) for number, request in found.items()}

    @parses_replies
    def checks(self, commit: str) -> list[CiCheck] | None:
        pipelines = self._http.get_optional(f"{self._project}/pipelines", sha=commit, per_page=1)
        return None if pipelines is None else [check for one in pipelines for check in self._pipeline_checks(one)]

    @parses_replies
    def describe(self, view: PullRequestView, title: str, body: str) -> None:
        changed = changed_texts(view, title, body)
        fields = {"title": _title(title, view.draft)} if "title" in changed else {}
        self._http.send("PUT", self._path_of(view), fields | ({"description": body} if "body" in changed else {}))

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        self._http.send("PUT", self._path_of(view), {"title": _title(view.title, draft)})

    @parses_replies
    def comments(self, topic: Topic) -> list[Comment]:
        found, verdicts = list[Comment](), []
        for discussion in self._http.pages(f"{self._path_of(topic)}/discussions", per_page=_PAGE):
            thread, notes = _thread(discussion), discussion["notes"]
            # An answer to an internal note would be public.
            found += [_comment(note, thread) for note in notes if not note["system"] and not note.get("internal")]
            verdicts += [note for note in notes if note["system"] and note["body"] == "requested changes"]
        found = in_order(found)
        asking = {id_ for verdict in verdicts for id_ in _notes_of_review(verdict, found)}
        return [comment.replace(asks_for_changes=comment.id in asking) for comment in found]

    @parses_replies
    def post(self, topic: Topic, text: str, thread: Thread | None = None) -> None:
        place = f"/discussions/{quote(thread.id, safe='')}" if thread else ""
        self._http.send("POST", f"{self._path_of(topic)}{place}/notes", {"body": text})

    @parses_replies
    def edit(self, issue: Issue, comment: Comment, text: str) -> None:
        self._http.send("PUT", f"{self._path_of(issue)}/notes/{int(comment.id.removeprefix('note-'))}", {"body": text})

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        return self._http.tail(check.log_path) if check.log_path else ""

    def _path_of(self, topic: Topic) -> str:
        return f"{self._project}/{'issues' if isinstance(topic, Issue) else 'merge_requests'}/{topic.number}"

    def _is_developer(self, user: int) -> bool:
        member = self._http.get_optional(f"{self._project}/members/all/{int(user)}")
        return bool(member and member["access_level"] >= _DEVELOPER)

    def _view(self, request: Any) -> PullRequestView:
        is_merged = request["state"] == "merged"
        view = PullRequestView(
            number=request["iid"],
            url=request["web_url"],
            # A request is "locked" while it is being merged.
            is_open=request["state"] not in ("merged", "closed"),
            is_merged=is_merged,
            title=_title(request["title"], draft=False),
            body=request["description"] or "",
            draft=request["draft"],
            base=request["target_branch"],
            head=request["sha"],
            # A fast-forward has neither, and after an automatic rebase `sha` is not the commit that was merged.
            merge_commit=request["merge_commit_sha"] or request["squash_commit_sha"] if is_merged else None,
            must_update=request.get("detailed_merge_status") == "need_rebase",
            comments_version=_version(request),
        )
        return view.replace(checks=self._head_checks(request), review=self._decision(request)) if view.is_open else view

    def _decision(self, request: Any) -> Review | None:
        if request.get("detailed_merge_status") == "requested_changes":
            return "changes_requested"
        approvals = self._http.get_optional(f"{self._project}/merge_requests/{int(request['iid'])}/approvals")
        return "approved" if approvals and approvals["approved_by"] and not approvals.get("approvals_left") else None

    def _head_checks(self, request: Any) -> list[CiCheck] | None:
        # GitLab leaves the key out if the token may not read pipelines.
        if "head_pipeline" not in request:
            return None
        pipeline = request["head_pipeline"]
        return self._pipeline_checks(pipeline) if pipeline and self._tests_head(pipeline, request["sha"]) else []

    def _pipeline_checks(self, pipeline: Any) -> list[CiCheck]:
        """Return the pipeline's failed jobs, or else one check for the whole of it."""
        failed = self._failed_jobs(pipeline) if pipeline["status"] in _MAY_HAVE_FAILED else []
        # An outside status or a broken configuration fails without a failed job.
        state, errors = _STATES.get(pipeline["status"], CheckState.RUNNING), pipeline.get("yaml_errors") or ""
        return failed or [CiCheck(name="pipeline", state=state, description=errors, url=pipeline["web_url"])]

    def _failed_jobs(self, pipeline: Any, depth: int = 0) -> list[CiCheck]:
        """Return the failed jobs of a pipeline and of those that it has triggered, which may be another project's."""
        project = f"/projects/{int(pipeline['project_id'])}" if "project_id" in pipeline else self._project

        def failed(kind: str) -> list[Any]:
            path = f"{project}/pipelines/{int(pipeline['id'])}/{kind}"
            found = self._http.get_optional(path, scope="failed", per_page=_PAGE) or ()
            return [job for job in found if not job["allow_failure"]]

        checks = [_failed_job(job).replace(log_path=f"{project}/jobs/{int(job['id'])}/trace") for job in failed("jobs")]
        for bridge in failed("bridges") if depth < _DEEPEST_CHILD_PIPELINE else ():
            child = bridge["downstream_pipeline"]
            checks += (child and self._failed_jobs(child, depth + 1)) or [_failed_job(bridge)]
        return checks

    def _tests_head(self, pipeline: Any, head: str | None) -> bool:
        """Whether the pipeline is for the newest commit. One for merged results runs on a merge of that commit."""
        if pipeline["sha"] == head:
            return True
        commit = self._http.get_optional(f"{self._project}/repository/commits/{quote(pipeline['sha'], safe='')}")
        return bool(commit and head in commit["parent_ids"])


def _title(title: str, draft: bool) -> str:
    return ("Draft: " if draft else "") + _DRAFT_PREFIX.sub("", title)


def _failed_job(job: Any) -> CiCheck:
    reason = job.get("failure_reason") or ""
    state = CheckState.STOPPED if _RUNNER_TROUBLE.match(reason) else CheckState.FAILED
    return CiCheck(name=job["name"], state=state, description=reason, url=job["web_url"])


def _version(topic: Any) -> str:
    return f"{topic['updated_at']} {topic['user_notes_count']}"


def _issue(issue: Any) -> Issue:
    return Issue(
        number=issue["iid"],
        url=issue["web_url"],
        author=issue["author"]["username"],
        title=issue["title"],
        body=issue["description"] or "",
        is_open=issue["state"] == "opened",
        comments_version=_version(issue),
    )


def _thread(discussion: Any) -> Thread | None:
    if not (position := next((note.get("position") for note in discussion["notes"]), None)):
        return None
    is_old = bool(position.get("old_line") and not position.get("new_line"))
    return Thread(
        id=discussion["id"],
        path=position["old_path" if is_old else "new_path"],
        line=position.get("old_line" if is_old else "new_line"),
        is_on_old_side=is_old,
        commit=position.get("base_sha" if is_old else "head_sha"),
    )


def _comment(note: Any, thread: Thread | None) -> Comment:
    return Comment(
        id=f"note-{note['id']}",
        author=note["author"]["username"],
        body=note["body"],
        at=note["created_at"],
        thread=thread,
        is_settled=bool(note.get("resolved")),
    )


def _notes_of_review(verdict: Any, comments: Sequence[Comment]) -> list[str]:
    """Return the ids of the comments that came with a verdict, or else that of its author's last one before it."""
    at = parse_instant(verdict["created_at"])
    before = [comment for comment in comments if comment.author == verdict["author"]["username"] and comment.at <= at]
    return [c.id for c in before if c.at >= at - _REVIEW_SECONDS] or [c.id for c in before[-1:]]
