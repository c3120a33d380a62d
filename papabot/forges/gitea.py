"""Gitea and Forgejo, through their REST API."""

import re
from collections.abc import Sequence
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
    expecting_invalid,
)
from papabot.forges.transport import ForgeRefusal, Transport, parses_replies

_PAGE = 50
_WRITING = ("write", "admin", "owner")
_DRAFT_PREFIX = re.compile(r"(?i)^(?:\s*(?:WIP:|\[WIP\]))+\s*")
_STATES = {"pending": CheckState.RUNNING, "failure": CheckState.FAILED, "error": CheckState.FAILED}
# The address of a status that Gitea Actions has set names the run.
_ACTIONS_URL = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class Gitea(Forge):
    def __init__(self, transport: Transport, repository: str) -> None:
        self._http = transport
        self._repo = f"/repos/{quote(repository)}"

    @parses_replies
    def access(self) -> Access:
        may_push = self._http.get(self._repo)["permissions"]["push"]
        return Access(login=self._http.get("/user")["login"], may_push=may_push)

    def try_writing(self, base: str) -> None:
        super().try_writing(base)
        # Comments need a scope of their own.
        with expecting_invalid():
            self._http.send("POST", f"{self._repo}/issues/0/comments", {"body": ""})

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._repo}/branches/{quote(branch)}")
        required = found["status_check_contexts"] if found["enable_status_check"] else None
        return Protection(is_protected=found["protected"], required_checks=required or ())

    @parses_replies
    def may_write(self, login: str) -> bool:
        if found := self._http.get_optional(f"{self._repo}/collaborators/{quote(login, safe='')}/permission"):
            return found["permission"] in _WRITING
        # Only an administrator may ask about others. The assignees are the writers, and the members of all teams.
        if all(user["login"] != login for user in self._http.get(f"{self._repo}/assignees")):
            return False
        teams = self._http.get_optional(f"{self._repo}/teams") or ()
        if any((team["units_map"] or {}).get("repo.code", team["permission"]) not in _WRITING for team in teams):
            cause = "the repository has a team that may only read, and Gitea tells only administrators who may write"
            raise ForgeRefusal(f"{cause}; make the token's account an administrator of the repository")
        return True

    @parses_replies
    def issues(self, label: str) -> list[Issue]:
        found = self._http.pages(f"{self._repo}/issues", type="issues", state="open", labels=label, limit=_PAGE)
        return [
            Issue(number=i["number"], url=i["html_url"], author=i["user"]["login"], title=i["title"], body=i["body"])
            for i in found
            # For a label that does not exist, Gitea lists every issue.
            if any(own["name"].lower() == label.lower() for own in i["labels"])
        ]

    @parses_replies
    def blockers(self, issue: int) -> list[str]:
        found = self._http.get_optional(f"{self._repo}/issues/{issue}/dependencies", limit=_PAGE) or ()
        return [blocker["html_url"] for blocker in found if blocker["state"] == "open"]

    @parses_replies
    def find(self, branch: str) -> int | None:
        # Gitea cannot filter by branch. The list has the newest first, and a crash is recovered long before a
        # closed pull request is this far down.
        for state, most in (("open", None), ("closed", 4 * _PAGE)):
            for count, pull in enumerate(self._http.pages(f"{self._repo}/pulls", state=state, limit=_PAGE), 1):
                # `ref` changes when the branch is deleted, and `label` does not.
                if pull["head"]["label"] == branch and pull["head"]["repo_id"] == pull["base"]["repo_id"]:
                    return int(pull["number"])
                if count == most:
                    break
        return None

    @parses_replies
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> int:
        fields = {"head": branch, "base": base, "title": _title(title, draft), "body": body}
        return int(self._http.send("POST", f"{self._repo}/pulls", fields)["number"])

    @parses_replies
    def look(self, numbers: Sequence[int]) -> dict[int, PullRequestView]:
        found = {number: self._http.get_optional(f"{self._repo}/pulls/{number}") for number in numbers}
        if not all(found.values()):
            # This raises if it is the repository that cannot be seen.
            self._http.get(f"{self._repo}/pulls", limit=1)
        return {number: self._view(pull) for number, pull in found.items() if pull}

    @parses_replies
    def set_body(self, view: PullRequestView, body: str) -> None:
        self._http.send("PATCH", f"{self._repo}/pulls/{view.number}", {"body": body})

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        self._http.send("PATCH", f"{self._repo}/pulls/{view.number}", {"title": _title(view.title, draft)})

    @parses_replies
    def comments(self, number: int) -> list[Comment]:
        found = [_comment("comment", item) for item in self._http.get(f"{self._repo}/issues/{number}/comments")]
        for review in self._reviews(number):
            is_settled = review["state"] == "APPROVED" or review["dismissed"]
            found.append(_comment("review", review).replace(is_settled=is_settled))
            path = f"{self._repo}/pulls/{number}/reviews/{review['id']}/comments"
            for item in self._http.get(path) if review["comments_count"] else ():
                place = {"path": item["path"], "line": item["position"] or item["original_position"] or None}
                found.append(_comment("line", item).replace(**place, is_settled=is_settled or bool(item["resolver"])))
        return [comment for comment in found if comment.body]

    @parses_replies
    def comment(self, view: PullRequestView, text: str) -> None:
        self._http.send("POST", f"{self._repo}/issues/{view.number}/comments", {"body": text})

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        if not (place := _ACTIONS_URL.search(check.url)):
            return ""
        # A status has only the job's web address, and the log needs its id.
        failed = self._http.get_optional(f"{self._repo}/actions/jobs", status="failure", limit=_PAGE) or {}
        job = next((job for job in failed.get("jobs") or () if job["html_url"].endswith(place[0])), None)
        return self._http.tail(f"{self._repo}/actions/jobs/{int(job['id'])}/logs") if job else ""

    def _view(self, pull: Any) -> PullRequestView:
        state = "merged" if pull["merged"] else pull["state"]
        view = PullRequestView(
            number=pull["number"],
            url=pull["html_url"],
            state=state,
            title=_title(pull["title"], draft=False),
            body=pull["body"] or "",
            draft=bool(_DRAFT_PREFIX.match(pull["title"])),
            head=pull["head"]["sha"],
            merge_commit=pull["merge_commit_sha"] if pull["merged"] else None,
        )
        if state != "open":
            return view
        return view.replace(checks=self._checks(pull["head"]["sha"]), review=self._decision(view.number))

    def _checks(self, commit: str) -> list[CiCheck] | None:
        try:
            statuses = list(self._http.pages(f"{self._repo}/commits/{commit}/statuses", limit=_PAGE))
        except ForgeRefusal as error:
            if error.status == 403:
                return None
            raise
        newest = {status["context"]: status for status in sorted(statuses, key=lambda status: status["id"])}
        return [_check(status) for status in newest.values()]

    def _reviews(self, number: int) -> list[Any]:
        reviews = self._http.pages(f"{self._repo}/pulls/{number}/reviews", limit=_PAGE)
        return [review for review in reviews if review["state"] in ("APPROVED", "REQUEST_CHANGES", "COMMENT")]

    def _decision(self, number: int) -> Review | None:
        counted = (r for r in self._reviews(number) if r["official"] and not r["dismissed"] and r["state"] != "COMMENT")
        states = {_login(review): review["state"] for review in counted}.values()
        return "changes_requested" if "REQUEST_CHANGES" in states else "approved" if states else None


def _title(title: str, draft: bool) -> str:
    return ("WIP: " if draft else "") + _DRAFT_PREFIX.sub("", title)


def _login(item: Any) -> str:
    return str(item["user"]["login"]) if item["user"] else ""


def _comment(kind: str, item: Any) -> Comment:
    return Comment(id=f"{kind}-{item['id']}", author=_login(item), body=item["body"])


def _check(status: Any) -> CiCheck:
    description = status["description"] or ""
    # Gitea Actions reports a cancelled job as a failure, in these words.
    state = CheckState.STOPPED if description == "Has been cancelled" else _STATES.get(status["status"])
    return CiCheck(
        name=status["context"], state=state or CheckState.PASSED, description=description, url=status["target_url"]
    )
