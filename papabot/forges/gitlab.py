"""GitLab, through its REST API."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from papabot.forges.interface import (
    Access,
    CheckState,
    CiCheck,
    Comment,
    Forge,
    Issue,
    Protection,
    PullRequestView,
    Review,
)
from papabot.forges.transport import Transport, parses_replies

_PAGE = 100
_DEVELOPER = 30
_DRAFT_PREFIX = re.compile(r"(?i)^(?:\s*(?:Draft:|\[Draft\]|\(Draft\)))+\s*")
# The accounts behind access tokens are members too, but what they post is a tool's output.
_BOT = re.compile(r"(?:project|group)_\d+_bot|service_account_")
_STATES = {
    "success": CheckState.PASSED,
    "failed": CheckState.FAILED,
    "canceled": CheckState.STOPPED,
    "manual": CheckState.STOPPED,
}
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
        user = self._http.get("/user")
        return Access(login=user["username"], may_push=self._is_developer(user["id"]))

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._project}/repository/branches/{quote(branch, safe='')}")
        return Protection(is_protected=found["protected"])

    @parses_replies
    def may_write(self, login: str) -> bool:
        if not login or _BOT.match(login):
            return False
        return any(self._is_developer(user["id"]) for user in self._http.get("/users", username=login))

    @parses_replies
    def issues(self, label: str) -> list[Issue]:
        found = self._http.pages(f"{self._project}/issues", state="opened", labels=label, per_page=_PAGE)
        return [
            Issue(
                number=issue["iid"],
                url=issue["web_url"],
                author=issue["author"]["username"],
                title=issue["title"],
                body=issue["description"] or "",
            )
            for issue in found
            # To the filter, "Any" and "None" are not labels. A pull request would publish a confidential issue.
            if label.lower() in map(str.lower, issue["labels"]) and not issue["confidential"]
        ]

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
        found = {number: self._http.get_optional(f"{self._project}/merge_requests/{number}") for number in numbers}
        if not all(found.values()):
            # This raises if it is the project that cannot be seen.
            self._http.get(f"{self._project}/merge_requests", per_page=1)
        return {number: self._view(request) for number, request in found.items() if request}

    @parses_replies
    def set_body(self, view: PullRequestView, body: str) -> None:
        self._http.send("PUT", f"{self._project}/merge_requests/{view.number}", {"description": body})

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        self._http.send("PUT", f"{self._project}/merge_requests/{view.number}", {"title": _title(view.title, draft)})

    @parses_replies
    def comments(self, number: int) -> list[Comment]:
        discussions = self._http.pages(f"{self._project}/merge_requests/{number}/discussions", per_page=_PAGE)
        notes = (note for discussion in discussions for note in discussion["notes"])
        # An answer to an internal note would be public.
        return [_comment(note) for note in notes if not note["system"] and not note.get("internal")]

    @parses_replies
    def comment(self, view: PullRequestView, text: str) -> None:
        self._http.send("POST", f"{self._project}/merge_requests/{view.number}/notes", {"body": text})

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        return self._http.tail(f"{self._project}/jobs/{check.job}/trace") if check.job else ""

    def _is_developer(self, user: int) -> bool:
        member = self._http.get_optional(f"{self._project}/members/all/{int(user)}")
        return bool(member and member["access_level"] >= _DEVELOPER)

    def _view(self, request: Any) -> PullRequestView:
        # A request is "locked" while it is being merged.
        state = request["state"] if request["state"] in ("merged", "closed") else "open"
        # A fast-forward makes neither a merge commit nor a squashed one.
        merge_commit = request["merge_commit_sha"] or request["squash_commit_sha"] or request["sha"]
        view = PullRequestView(
            number=request["iid"],
            url=request["web_url"],
            state=state,
            title=_title(request["title"], draft=False),
            body=request["description"] or "",
            draft=request["draft"],
            head=request["sha"],
            merge_commit=merge_commit if state == "merged" else None,
            must_update=request.get("detailed_merge_status") == "need_rebase",
            comments_version=f"{request['updated_at']} {request['user_notes_count']}",
        )
        return view.replace(checks=self._checks(request), review=self._decision(request)) if state == "open" else view

    def _decision(self, request: Any) -> Review | None:
        if request.get("detailed_merge_status") == "requested_changes":
            return "changes_requested"
        approvals = self._http.get_optional(f"{self._project}/merge_requests/{int(request['iid'])}/approvals")
        return "approved" if approvals and approvals["approved_by"] and not approvals.get("approvals_left") else None

    def _checks(self, request: Any) -> list[CiCheck] | None:
        # GitLab leaves the key out if the token may not read pipelines.
        if "head_pipeline" not in request:
            return None
        pipeline = request["head_pipeline"]
        if not pipeline or pipeline["status"] == "skipped" or not self._tests_head(pipeline, request["sha"]):
            return []
        state = _STATES.get(pipeline["status"], CheckState.RUNNING)
        whole = CiCheck(name="pipeline", state=state, url=pipeline["web_url"])
        if state is not CheckState.FAILED:
            return [whole]
        jobs = self._http.pages(f"{self._project}/pipelines/{int(pipeline['id'])}/jobs", scope="failed", per_page=_PAGE)
        failed = [_failed_job(job) for job in jobs if not job["allow_failure"]]
        # A child pipeline, an outside status or a broken configuration fails without a failed job.
        return failed or [whole.replace(description=pipeline.get("yaml_errors") or "")]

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
    return CiCheck(name=job["name"], state=state, description=reason, url=job["web_url"], job=job["id"])


def _comment(note: Any) -> Comment:
    position = note.get("position") or {}
    return Comment(
        id=f"note-{note['id']}",
        author=note["author"]["username"],
        body=note["body"],
        path=position.get("new_path") or position.get("old_path"),
        line=position.get("new_line") or position.get("old_line"),
        is_settled=bool(note.get("resolved")),
    )
