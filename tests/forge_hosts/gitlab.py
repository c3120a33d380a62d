"""A double of GitLab, written from its API's documentation. No published schema checks it."""

from typing import ClassVar
from urllib.parse import unquote

from forge_hosts.double import WRITERS, Double

_USERS = {"bot": 1, "reviewer": 2, "visitor": 3, "boss": 4}
_P = "/api/v4/projects/7"
_M = rf"{_P}/merge_requests/(\d+)"
_MISSING = 404, {"message": "404 Not found"}


class GitLabDouble(Double):
    kind = "gitlab"
    head_ref = "refs/merge-requests/{}/head"
    refusal = "GitLab: You are not allowed to push code to protected branches on this project."
    routes: ClassVar = {
        ("GET", "/api/v4/user"): "_user",
        ("GET", "/api/v4/users"): "_users",
        ("GET", "/api/v4/projects/boss%2Fapp"): "_project",
        ("GET", rf"{_P}/members/all/(\d+)"): "_member",
        ("GET", rf"{_P}/repository/branches/(.+)"): "_branch",
        ("GET", f"{_P}/issues"): "_list_issues",
        ("GET", rf"{_P}/issues/(\d+)/links"): "_links",
        ("GET", f"{_P}/merge_requests"): "_list_requests",
        ("POST", f"{_P}/merge_requests"): "_create",
        ("GET", _M): "_show",
        ("PUT", _M): "_update",
        ("GET", f"{_M}/approvals"): "_approvals",
        ("GET", f"{_M}/discussions"): "_discussions",
        ("POST", f"{_M}/notes"): "_post_note",
        ("GET", rf"{_P}/pipelines/(\d+)/jobs"): "_jobs",
        ("GET", rf"{_P}/jobs/(\d+)/trace"): "_trace",
    }

    failure_reason = "script_failure"
    # GitLab gives a new merge request no head until it has worked out the difference.
    is_preparing = False

    def answer(self, method, target, headers, body):
        if method != "GET" and not self.may_post:
            return 403, {}, {"error": "insufficient_scope"}
        return super().answer(method, target, headers, body)

    def _user(self, call):
        return 200, {"id": 1, "username": "bot"}

    def _users(self, call):
        return 200, [{"id": id_, "username": name} for name, id_ in _USERS.items() if name == call.query["username"]]

    def _project(self, call):
        return 200, {"id": 7, "path_with_namespace": "boss/app"}

    def _member(self, call, user):
        name = next(name for name, id_ in _USERS.items() if id_ == int(user))
        return 200, {"username": name, "access_level": 30 if name in WRITERS else 20}

    def _branch(self, call, name):
        return (200, {"protected": name == "main"}) if self.tip(unquote(name)) else _MISSING

    def _issue_data(self, issue):
        return {
            "iid": issue.number,
            "web_url": f"{self.url}/boss/app/-/issues/{issue.number}",
            "state": "opened" if issue.open else "closed",
            "author": {"username": issue.by},
            "title": issue.title,
            "description": issue.body or None,
            "labels": list(issue.labels),
            "confidential": False,
        }

    def _list_issues(self, call):
        found = [issue for issue in reversed(self.issues) if issue.open and call.query["labels"] in issue.labels]
        return 200, self.page(call, list(map(self._issue_data, found)))

    def _links(self, call, number):
        return 200, [self._issue_data(issue) | {"link_type": "is_blocked_by"} for issue in self._issue(number).blockers]

    def _data(self, request):
        return {
            "iid": request.number,
            "web_url": f"{self.url}/boss/app/-/merge_requests/{request.number}",
            "state": "opened" if request.state == "open" else request.state,
            "title": request.title,
            "description": request.body or None,
            "draft": request.draft,
            "sha": None if self.is_preparing else self.head(request),
            "source_project_id": 8 if request.fork else 7,
            "target_project_id": 7,
            "merge_commit_sha": request.merge_commit,
            "squash_commit_sha": None,
            "detailed_merge_status": self._merge_status(request),
            "updated_at": f"2026-01-01T00:00:00.{request.changes:03d}Z",
            "user_notes_count": len(request.notes),
        }

    def _merge_status(self, request):
        if self._verdict(request) == "changes":
            return "requested_changes"
        return "need_rebase" if request.behind else "mergeable"

    def _verdict(self, request):
        verdicts = [note.verdict for note in request.notes if note.kind == "review" and note.by in WRITERS]
        return verdicts[-1] if verdicts else None

    def _list_requests(self, call):
        found = [r for r in reversed(self.requests) if call.query.get("source_branch") in (None, r.branch)]
        return 200, self.page(call, list(map(self._data, found)))

    def _create(self, call):
        branch, title = call.body["source_branch"], call.body["title"]
        if branch == call.body["target_branch"]:
            return 422, {"message": ["You can't use same project/branch for source and target"]}
        if any(request.branch == branch and request.state == "open" for request in self.pulls()):
            return 409, {"message": ["Another open merge request already exists for this source branch"]}
        base, body = call.body["target_branch"], call.body["description"]
        return 201, self._data(self.new_request(branch, base, title, body, title.startswith("Draft:")))

    def _show(self, call, number):
        if not (request := self.request(number)):
            return _MISSING
        return 200, self._data(request) | {"head_pipeline": self._pipeline(request)}

    def _update(self, call, number):
        request = self.request(number)
        request.title, request.body = call.body.get("title", request.title), call.body.get("description", request.body)
        request.draft = request.title.startswith("Draft:")
        return 200, self._data(request)

    def _approvals(self, call, number):
        return 200, {"approved_by": [{"user": {"id": 2}}] if self._verdict(self.request(number)) == "approve" else []}

    def _discussions(self, call, number):
        def data(note):
            # An approval is a system note, and has no text of the reviewer's.
            is_system = note.verdict == "approve"
            position = {"position": {"new_path": note.path, "new_line": note.line}} if note.path else {}
            body = "approved this merge request" if is_system else note.body
            return {"id": note.id, "author": {"username": note.by}, "body": body, "system": is_system, **position}

        notes = [note for note in self.request(number).notes if note.body]
        return 200, self.page(call, [{"notes": [data(note) | {"resolved": note.resolved}]} for note in notes])

    def _post_note(self, call, number):
        self.add_note(number, "bot", call.body["body"])
        return 201, {}

    def _newest_jobs(self, commit):
        return list({status.name: status for status in self.statuses if status.commit == commit}.values())

    def _pipeline(self, request):
        """Return the newest pipeline, which is that of an older commit until one starts for the head."""
        commits = [status.commit for status in self.statuses]
        if not commits:
            return None
        commit = self.head(request) if self.head(request) in commits else commits[-1]
        jobs = self._newest_jobs(commit)
        states = {job.state for job in jobs}
        status = "running" if "pending" in states else "failed" if "failure" in states else "success"
        return {"id": jobs[0].id, "sha": commit, "status": status, "web_url": f"{self.url}/pipelines/{jobs[0].id}"}

    def _jobs(self, call, pipeline):
        failed = (job for job in self._newest_jobs(self.statuses[int(pipeline) - 1].commit) if job.state == "failure")
        common = {"allow_failure": False, "failure_reason": self.failure_reason}
        return 200, self.page(call, [{"id": j.id, "name": j.name, "web_url": self.url, **common} for j in failed])

    def _trace(self, call, job):
        return 200, self.statuses[int(job) - 1].log
