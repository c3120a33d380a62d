"""GitHub and GitHub Enterprise. Pull requests go through GraphQL, where one request covers them all."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from papabot.core.text import one_line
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
from papabot.forges.transport import ForgeError, ForgeRefusal, Transport, parses_replies

_PAGE = 100
_PULLS_PER_QUERY = 25
_MORE = "pageInfo { hasNextPage endCursor }"
_CONTEXTS = f"""{_MORE} nodes {{
  ... on StatusContext {{ context state description targetUrl }}
  ... on CheckRun {{
    databaseId name conclusion title detailsUrl
    checkSuite {{ workflowRun {{ event workflow {{ name }} }} }}
  }}
}}"""
_PULL = f"""
  id number url state title body isDraft headRefOid mergeCommit {{ oid }} mergeStateStatus reviewDecision updatedAt
  comments {{ totalCount }} reviews(states: [COMMENTED, CHANGES_REQUESTED, APPROVED]) {{ totalCount }}
  latestOpinionatedReviews(first: {_PAGE}, writersOnly: true) {{ nodes {{ state }} }}
  commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{ contexts(first: {_PAGE}) {{ {_CONTEXTS} }} }} }} }} }}
"""
_TEXT = "id author { __typename login } body"
_THREAD = f"""isResolved path line originalLine
  comments(last: {_PAGE}) {{ nodes {{ {_TEXT} state pullRequestReview {{ state }} }} }}"""
_STATES = {
    **dict.fromkeys(("SUCCESS", "NEUTRAL", "SKIPPED"), CheckState.PASSED),
    **dict.fromkeys(("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE"), CheckState.FAILED),
    **dict.fromkeys(("CANCELLED", "ACTION_REQUIRED", "STALE"), CheckState.STOPPED),
}
# GraphQL's kinds of refusal, each with the status that REST would give.
_REFUSALS = {"FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404, "UNPROCESSABLE": 422}
_SETTLED_REVIEWS = ("APPROVED", "DISMISSED")


class GitHub(Forge):
    def __init__(self, transport: Transport, repository: str) -> None:
        self._http = transport
        self._repo = f"/repos/{quote(repository)}"
        self._owner, _, self._name = repository.partition("/")
        # GitHub Enterprise Server has REST at /api/v3 and GraphQL at /api/graphql.
        self._graphql_url = transport.api_url.removesuffix("/v3") + "/graphql"

    @parses_replies
    def access(self) -> Access:
        may_push = self._http.get(self._repo).get("permissions", {}).get("push", False)
        # An app's token has no user.
        user = self._http.get_optional("/user")
        return Access(login=user["login"] if user else "an app", may_push=may_push or not user)

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._repo}/branches/{quote(branch, safe='')}")
        required = list(found["protection"].get("required_status_checks", {}).get("contexts", ()))
        rules = self._http.get_optional(f"{self._repo}/rules/branches/{quote(branch, safe='')}", per_page=_PAGE) or ()
        for rule in rules:
            if rule["type"] == "required_status_checks":
                required += [check["context"] for check in rule["parameters"]["required_status_checks"]]
        return Protection(
            is_protected=found["protected"] or bool(rules), required_checks=tuple(dict.fromkeys(required))
        )

    @parses_replies
    def may_write(self, login: str) -> bool:
        if not login:
            return False
        try:
            found = self._http.get(f"{self._repo}/collaborators/{quote(login, safe='')}/permission")
        except ForgeRefusal as error:
            if error.status == 404:
                return False
            raise
        return found["permission"] in ("admin", "write")

    @parses_replies
    def issues(self, label: str) -> list[Issue]:
        found = self._http.pages(f"{self._repo}/issues", state="open", labels=label, per_page=_PAGE)
        return [
            Issue(
                number=issue["number"],
                url=issue["html_url"],
                author=issue["user"]["login"] if issue["user"] else "",
                title=issue["title"],
                body=issue.get("body") or "",
            )
            for issue in found
            if "pull_request" not in issue
        ]

    @parses_replies
    def blockers(self, issue: int) -> list[str]:
        found = self._http.get_optional(f"{self._repo}/issues/{issue}/dependencies/blocked_by", per_page=_PAGE) or ()
        return [blocker["html_url"] for blocker in found if blocker["state"] == "open"]

    @parses_replies
    def find(self, branch: str) -> int | None:
        fields = f"pullRequests(headRefName: $branch, last: {_PAGE}) {{ nodes {{ number isCrossRepository }} }}"
        found = self._query(fields, branch=branch)["pullRequests"]["nodes"]
        return max((int(pull["number"]) for pull in found if not pull["isCrossRepository"]), default=None)

    @parses_replies
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> int:
        fields = {"headRefName": branch, "baseRefName": base, "title": title, "body": body, "draft": draft}
        try:
            made = self._mutate(
                "createPullRequest", "pullRequest { number }", repositoryId=self._query("id")["id"], **fields
            )
        except ForgeRefusal as error:
            if draft and _lacks_drafts(error):
                return self.open(branch, base, title, body, draft=False)
            raise
        return int(made["pullRequest"]["number"])

    @parses_replies
    def look(self, numbers: Sequence[int]) -> dict[int, PullRequestView]:
        views = {}
        for start in range(0, len(numbers), _PULLS_PER_QUERY):
            batch = numbers[start : start + _PULLS_PER_QUERY]
            fields = " ".join(f"pull{number}: pullRequest(number: {number}) {{ {_PULL} }}" for number in batch)
            data, errors = self._partial_query(fields, {})
            # A fine-grained token may be refused the checks alone.
            refused = {error["path"][1] for error in errors if "commits" in error.get("path", ())}
            if others := [e for e in errors if "commits" not in e.get("path", ()) and e.get("type") != "NOT_FOUND"]:
                raise self._failure(others)
            for alias, pull in data.items():
                if pull:
                    view = _view(pull)
                    views[view.number] = view.replace(checks=None if alias in refused else self._checks(pull))
        return views

    @parses_replies
    def set_body(self, view: PullRequestView, body: str) -> None:
        self._mutate("updatePullRequest", pullRequestId=view.node_id, body=body)

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        try:
            self._mutate(mutation, pullRequestId=view.node_id)
        except ForgeRefusal as error:
            if not _lacks_drafts(error):
                raise

    @parses_replies
    def comments(self, number: int) -> list[Comment]:
        found = [_comment(item) for item in self._nodes(number, "comments", _TEXT)]
        for review in self._nodes(number, "reviews", f"{_TEXT} state"):
            if review["state"] != "PENDING":
                found.append(_comment(review).replace(is_settled=review["state"] in _SETTLED_REVIEWS))
        for thread in self._nodes(number, "reviewThreads", _THREAD):
            place = {"path": thread["path"], "line": thread["line"] or thread["originalLine"]}
            for item in thread["comments"]["nodes"]:
                is_settled = thread["isResolved"] or (item["pullRequestReview"] or {}).get("state") in _SETTLED_REVIEWS
                if item["state"] != "PENDING":
                    found.append(_comment(item).replace(**place, is_settled=is_settled))
        return [comment for comment in found if comment.body]

    @parses_replies
    def comment(self, view: PullRequestView, text: str) -> None:
        self._mutate("addComment", subjectId=view.node_id, body=text)

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        log = self._http.tail(f"{self._repo}/actions/jobs/{check.job}/logs") if check.job else ""
        # The job's clean-up follows the failure, and would crowd it out.
        before, mark, after = log.rpartition("##[error]")
        return before + mark + after.partition("\n")[0] if mark else log

    def _checks(self, pull: Any) -> list[CiCheck]:
        commit = next((node["commit"] for node in pull["commits"]["nodes"]), None)
        if not commit or commit["oid"] != pull["headRefOid"] or not commit["statusCheckRollup"]:
            return []
        page = commit["statusCheckRollup"]["contexts"]
        nodes = list(page["nodes"])
        while page["pageInfo"]["hasNextPage"] and page["nodes"]:
            rollup = f"statusCheckRollup {{ contexts(first: {_PAGE}, after: $after) {{ {_CONTEXTS} }} }}"
            fields = f"object(expression: $commit) {{ ... on Commit {{ {rollup} }} }}"
            found = self._query(fields, commit=commit["oid"], after=page["pageInfo"]["endCursor"])
            page = found["object"]["statusCheckRollup"]["contexts"]
            nodes += page["nodes"]
        # A job that was run again is listed once for each run, and the newest has the highest id.
        newest = {_identity(node): node for node in sorted(nodes, key=lambda node: node.get("databaseId") or 0)}
        return [_check(node) for node in newest.values()]

    def _nodes(self, number: int, connection: str, fields: str) -> Iterator[Any]:
        """Yield the items of one of a pull request's lists."""
        after = None
        while True:
            listing = f"{connection}(first: {_PAGE}, after: $after) {{ {_MORE} nodes {{ {fields} }} }}"
            page = self._query(f"pullRequest(number: {number}) {{ {listing} }}", after=after)["pullRequest"][connection]
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"] or page["pageInfo"]["endCursor"] == after:
                return
            after = page["pageInfo"]["endCursor"]

    def _query(self, fields: str, **variables: str | None) -> Any:
        """Return these fields of the repository."""
        data, errors = self._partial_query(fields, variables)
        if errors:
            raise self._failure(errors)
        return data

    def _partial_query(self, fields: str, variables: dict[str, str | None]) -> tuple[Any, list[Any]]:
        variables = {"owner": self._owner, "name": self._name, **variables}
        declared = ", ".join(f"${name}: String{'' if name == 'after' else '!'}" for name in variables)
        query = f"query({declared}) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"
        reply = self._http.send("POST", self._graphql_url, {"query": query, "variables": variables})
        data, errors = (reply.get("data") or {}).get("repository"), reply.get("errors") or []
        if data is None:
            raise self._failure(errors)
        return data, errors

    def _mutate(self, mutation: str, fields: str = "clientMutationId", **values: object) -> Any:
        kind = f"{mutation[0].upper()}{mutation[1:]}Input"
        query = f"mutation($input: {kind}!) {{ {mutation}(input: $input) {{ {fields} }} }}"
        reply = self._http.send("POST", self._graphql_url, {"query": query, "variables": {"input": values}})
        if reply.get("errors"):
            raise self._failure(reply["errors"])
        return reply["data"][mutation]

    def _failure(self, errors: Sequence[Any]) -> ForgeError:
        """Explain the errors of a GraphQL reply, which come with the status 200."""
        kind, said = errors[0].get("type") or "", one_line(errors[0]["message"], 200)
        # The limit on making content has no kind of its own.
        if kind.startswith("RATE_LIMIT") or "submitted too quickly" in said:
            return self._http.rate_limited()
        if status := _REFUSALS.get(kind):
            action = next(iter(errors[0].get("path") or ()), "a query")
            cure = "" if status == 422 else f"; {self._http.rights_advice}"
            return ForgeRefusal(f"GitHub refused {one_line(action, 50)}: {said}{cure}", status)
        return ForgeError(f"GitHub failed: {said}")


def _lacks_drafts(error: ForgeRefusal) -> bool:
    """Whether the error says that the repository's plan has no drafts. It has no code of its own."""
    return "draft pull requests are not supported" in str(error).lower()


def _view(pull: Any) -> PullRequestView:
    return PullRequestView.model_validate(
        {
            "number": pull["number"],
            "node_id": pull["id"],
            "url": pull["url"],
            "state": pull["state"].lower(),
            "title": pull["title"],
            "body": pull["body"],
            "draft": pull["isDraft"],
            "head": pull["headRefOid"],
            "merge_commit": pull["mergeCommit"] and pull["mergeCommit"]["oid"],
            "must_update": pull["mergeStateStatus"] == "BEHIND",
            "review": _decision(pull),
            "comments_version": f"{pull['updatedAt']} {pull['comments']['totalCount']} {pull['reviews']['totalCount']}",
        }
    )


def _decision(pull: Any) -> Review | None:
    # GitHub gives a decision only where the branch requires a review.
    reviews = (pull["latestOpinionatedReviews"] or {}).get("nodes") or ()
    states = {pull["reviewDecision"]} if pull["reviewDecision"] else {review["state"] for review in reviews}
    return "changes_requested" if "CHANGES_REQUESTED" in states else "approved" if "APPROVED" in states else None


def _comment(item: Any) -> Comment:
    # GraphQL leaves "[bot]" off an app's name, so it could pass for a person who has the same one.
    is_person = item["author"] and item["author"]["__typename"] != "Bot"
    return Comment(id=item["id"], author=item["author"]["login"] if is_person else "", body=item["body"])


def _workflow_run(node: Any) -> Any:
    return (node.get("checkSuite") or {}).get("workflowRun")


def _identity(node: Any) -> tuple[str, ...]:
    run = _workflow_run(node)
    return (node.get("context") or node["name"], *((run["workflow"]["name"], run["event"]) if run else ()))


def _check(node: Any) -> CiCheck:
    return CiCheck(
        name=_identity(node)[0],
        state=_STATES.get(node.get("state") or node["conclusion"], CheckState.RUNNING),
        description=node.get("description") or node.get("title") or "",
        url=node.get("targetUrl") or node.get("detailsUrl") or "",
        # In GitHub Actions, a check run's id is its job's.
        job=node["databaseId"] if _workflow_run(node) else None,
    )
