"""Gitea and Forgejo, through their REST API."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from papabot.core.forge_text import MARK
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
    expecting_invalid,
    in_order,
)
from papabot.pull_requests.forges.transport import ForgeRefusal, Transport, parses_replies

_PAGE = 50
_WRITING = ("write", "admin", "owner")
_DRAFT_PREFIX = re.compile(r"(?i)^(?:\s*(?:WIP:|\[WIP\]))+\s*")
_STATES = {
    "pending": CheckState.RUNNING,
    "failure": CheckState.FAILED,
    "error": CheckState.FAILED,
    "skipped": CheckState.SKIPPED,
}
# Gitea Actions reports a cancelled job as a failure, and a skipped one as a success before 1.25, in these words.
_STATES_BY_WORDS = {"Has been cancelled": CheckState.STOPPED, "Has been skipped": CheckState.SKIPPED}
_MERGES_WITHOUT_REBASE = ("allow_merge_commits", "allow_squash_merge", "allow_fast_forward_only_merge")
# The address of a status that Gitea Actions has set names the run.
_ACTIONS_URL = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class Gitea(Forge):
    def __init__(self, transport: Transport, repository: str) -> None:
        self._http = transport
        self._repo = f"/repos/{quote(repository)}"

    @parses_replies
    def access(self) -> Access:
        found = self._http.get(self._repo)
        return Access(
            login=self._http.get("/user")["login"],
            may_push=found["permissions"]["push"],
            repository=found["full_name"],
        )

    def try_writing(self, base: str) -> None:
        super().try_writing(base)
        # Comments need a scope of their own.
        with expecting_invalid():
            self._http.send("POST", f"{self._repo}/issues/0/comments", {"body": ""})

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._repo}/branches/{quote(branch)}")
        required = found["status_check_contexts"] if found["enable_status_check"] else None
        repository = self._http.get(self._repo)
        only_rebases = not any(map(repository.get, _MERGES_WITHOUT_REBASE))
        return Protection(is_protected=found["protected"], required_checks=required or (), only_rebases=only_rebases)

    @parses_replies
    def account(self, login: str) -> Account:
        # Gitea's API does not say which accounts are bots. That of Gitea Actions is no collaborator.
        return Account(may_write=self._may_write(login))

    def _may_write(self, login: str) -> bool:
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
        # For a label that does not exist, Gitea lists every issue.
        return [_issue(i) for i in found if any(own["name"].lower() == label.lower() for own in i["labels"])]

    @parses_replies
    def issue(self, number: int) -> Issue | None:
        found = self._http.get_optional(f"{self._repo}/issues/{number}")
        return _issue(found) if found else None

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
        found = self._http.get_each(f"{self._repo}/pulls", numbers, limit=1)
        return {number: self._view(pull) for number, pull in found.items()}

    @parses_replies
    def checks(self, commit: str) -> list[CiCheck] | None:
        try:
            statuses = list(self._http.pages(f"{self._repo}/commits/{commit}/statuses", limit=_PAGE))
        except ForgeRefusal as error:
            if error.status == 403:
                return None
            raise
        newest = {status["context"]: status for status in sorted(statuses, key=lambda status: status["id"])}
        return [_check(status) for status in newest.values()]

    @parses_replies
    def describe(self, view: PullRequestView, title: str, body: str) -> None:
        fields = changed_texts(view, title, body)
        fields |= {"title": _title(title, view.draft)} if "title" in fields else {}
        self._http.send("PATCH", f"{self._repo}/pulls/{view.number}", fields)

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        self._http.send("PATCH", f"{self._repo}/pulls/{view.number}", {"title": _title(view.title, draft)})

    @parses_replies
    def comments(self, topic: Topic) -> list[Comment]:
        found = [_comment("comment", item) for item in self._http.get(f"{self._repo}/issues/{topic.number}/comments")]
        on_lines = []
        for review in self._reviews(topic.number) if isinstance(topic, PullRequestView) else ():
            verdict = {
                "is_settled": review["state"] == "APPROVED" or review["dismissed"],
                "asks_for_changes": review["state"] == "REQUEST_CHANGES",
            }
            found.append(_comment("review", review).replace(**verdict, is_review=True))
            path = f"{self._repo}/pulls/{topic.number}/reviews/{review['id']}/comments"
            items, places = self._http.get(path) if review["comments_count"] else (), set()
            for item in sorted(items, key=lambda item: item["id"]):
                # Gitea files a reply from the browser under the review that it answers, whose verdict is not its own.
                comment = _comment("line", item)
                on_lines.append((item, comment if _place(item) in places else comment.replace(**verdict)))
                places.add(_place(item))
        return in_order([*found, *_in_threads(on_lines)])

    @parses_replies
    def post(self, topic: Topic, text: str, thread: Thread | None = None) -> None:
        # A reply is a review with one comment on the same line. It would also publish the account's unfinished review.
        if thread and not self._has_unfinished_review(topic.number):
            side = "old_position" if thread.is_on_old_side else "new_position"
            review = {"event": "COMMENT", "comments": [{"path": thread.path, side: thread.line, "body": text}]}
            self._http.send("POST", f"{self._repo}/pulls/{topic.number}/reviews", review)
        else:
            self._http.send("POST", f"{self._repo}/issues/{topic.number}/comments", {"body": text})

    @parses_replies
    def edit(self, issue: Issue, comment: Comment, text: str) -> None:
        number = int(comment.id.removeprefix("comment-"))
        self._http.send("PATCH", f"{self._repo}/issues/comments/{number}", {"body": text})

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        if not (place := _ACTIONS_URL.search(check.url)):
            return ""
        # A status has only the job's web address, and the log needs its id.
        failed = self._http.get_optional(f"{self._repo}/actions/jobs", status="failure", limit=_PAGE) or {}
        job = next((job for job in failed.get("jobs") or () if job["html_url"].endswith(place[0])), None)
        return self._http.tail(f"{self._repo}/actions/jobs/{int(job['id'])}/logs") if job else ""

    def _view(self, pull: Any) -> PullRequestView:
        view = PullRequestView(
            number=pull["number"],
            url=pull["html_url"],
            is_open=pull["state"] == "open",
            is_merged=pull["merged"],
            title=_title(pull["title"], draft=False),
            body=pull["body"] or "",
            draft=bool(_DRAFT_PREFIX.match(pull["title"])),
            base=pull["base"]["ref"],
            head=pull["head"]["sha"],
            merge_commit=pull["merge_commit_sha"] if pull["merged"] else None,
        )
        if not view.is_open:
            return view
        return view.replace(checks=self.checks(pull["head"]["sha"]), review=self._decision(view.number))

    def _has_unfinished_review(self, number: int) -> bool:
        reviews = self._http.pages(f"{self._repo}/pulls/{number}/reviews", limit=_PAGE)
        authors = [_login(review) for review in reviews if review["state"] == "PENDING"]
        return bool(authors) and self._http.get("/user")["login"] in authors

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


def _issue(issue: Any) -> Issue:
    return Issue(
        number=issue["number"],
        url=issue["html_url"],
        author=_login(issue),
        title=issue["title"],
        body=issue["body"],
        is_open=issue["state"] == "open",
        comments_version=f"{issue['updated_at']} {issue['comments']}",
    )


def _comment(kind: str, item: Any) -> Comment:
    at = item["submitted_at" if kind == "review" else "created_at"]
    return Comment(id=f"{kind}-{item['id']}", author=_login(item), body=item["body"], at=at)


def _place(item: Any) -> tuple[object, ...]:
    return item["path"], item["position"], item["original_position"]


def _in_threads(on_lines: Sequence[tuple[Any, Comment]]) -> list[Comment]:
    """Give the comments on lines their threads, which Gitea's API does not name.

    A thread is a line as one commit wrote it. papabot's reply may come after it has changed that line.
    """
    by_commit: dict[tuple[object, ...], Thread] = {}
    latest: dict[tuple[object, ...], Thread] = {}
    found, resolved = [], set()
    for item, comment in sorted(on_lines, key=lambda pair: pair[0]["id"]):
        place = _place(item)
        earlier = latest.get(place) if comment.body.startswith(MARK) else by_commit.get((*place, item["commit_id"]))
        thread = earlier or Thread(
            id=comment.id,
            path=item["path"],
            line=item["position"] or item["original_position"] or None,
            is_on_old_side=not item["position"],
            hunk=item["diff_hunk"],
        )
        latest[place] = by_commit[*place, item["commit_id"]] = thread
        # Only the first comment of a thread says that it is resolved.
        resolved |= {thread.id} if item["resolver"] else set()
        found.append(comment.replace(thread=thread, is_settled=comment.is_settled or thread.id in resolved))
    return found


def _check(status: Any) -> CiCheck:
    description = status["description"] or ""
    state = _STATES_BY_WORDS.get(description) or _STATES.get(status["status"], CheckState.PASSED)
    return CiCheck(name=status["context"], state=state, description=description, url=status["target_url"])
