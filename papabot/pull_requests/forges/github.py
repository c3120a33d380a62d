"""GitHub and GitHub Enterprise. Pull requests go through GraphQL, where one request covers them all."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from papabot.core.text import one_line
from papabot.pull_requests.forges import github_checks
from papabot.pull_requests.forges.github_checks import CONTEXTS, MORE, PAGE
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
from papabot.pull_requests.forges.transport import ForgeError, ForgeRefusal, Transport, parses_replies

_PULLS_PER_QUERY = 25
_APP = "[bot]"
# The last of these events tells whether the merge queue has refused the pull request as it is now.
_QUEUE_EVENTS = """
  ADDED_TO_MERGE_QUEUE_EVENT, REMOVED_FROM_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT
"""
_PULL = f"""
  id number url state title body isDraft baseRefName headRefOid mergeCommit {{ oid }} mergeStateStatus isInMergeQueue
  reviewDecision updatedAt
  comments {{ totalCount }} reviews(states: [COMMENTED, CHANGES_REQUESTED, APPROVED]) {{ totalCount }}
  latestOpinionatedReviews(first: {PAGE}, writersOnly: true) {{ nodes {{ state }} }}
  commits(last: 1) {{ nodes {{ commit {{ {github_checks.OF_COMMIT} }} }} }}
  timelineItems(last: 1, itemTypes: [{_QUEUE_EVENTS}]) {{
    nodes {{ ... on RemovedFromMergeQueueEvent {{ reason beforeCommit {{ {github_checks.OF_COMMIT} }} }} }}
  }}
"""
_TEXT = "id author { __typename login } body createdAt"
_THREAD = f"""id isResolved path line originalLine
  comments(last: {PAGE}) {{ nodes {{ {_TEXT} diffHunk state pullRequestReview {{ state }} }} }}"""
_MERGE_METHODS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
# A fine-grained token may be refused these fields alone.
_CHECK_FIELDS = {"statusCheckRollup", "checkSuites"}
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
        found, scopes = self._http.get(self._repo), self._http.header(self._repo, "x-oauth-scopes")
        # An app's token has no user.
        user = self._http.get_optional("/user")
        return Access(
            login=user["login"] if user else "an app",
            may_push=found.get("permissions", {}).get("push", False) or not user,
            repository=found["full_name"],
            scopes=None if scopes is None else tuple(scopes.replace(",", " ").split()),
        )

    @parses_replies
    def protection(self, branch: str) -> Protection:
        found = self._http.get(f"{self._repo}/branches/{quote(branch, safe='')}")
        required = list(found["protection"].get("required_status_checks", {}).get("contexts", ()))
        rules = self._http.get_optional(f"{self._repo}/rules/branches/{quote(branch, safe='')}", per_page=PAGE) or ()
        repository = self._http.get(self._repo)
        methods = {method for method, key in _MERGE_METHODS.items() if repository.get(key, True)}
        if found["protection"].get("required_linear_history", {}).get("enabled"):
            methods -= {"merge"}
        for rule in rules:
            if rule["type"] == "required_status_checks":
                required += [check["context"] for check in rule["parameters"]["required_status_checks"]]
            elif rule["type"] == "pull_request":
                methods &= set(rule.get("parameters", {}).get("allowed_merge_methods", methods))
            elif rule["type"] == "required_linear_history":
                methods -= {"merge"}
        return Protection(
            is_protected=found["protected"] or bool(rules),
            required_checks=tuple(dict.fromkeys(required)),
            only_rebases=methods == {"rebase"},
        )

    @parses_replies
    def account(self, login: str) -> Account:
        if not login:
            return Account()
        if login.endswith(_APP):
            # An app can comment only where an administrator has installed it with the right to.
            return Account(may_write=True, is_bot=True)
        try:
            found = self._http.get(f"{self._repo}/collaborators/{quote(login, safe='')}/permission")
        except ForgeRefusal as error:
            if error.status == 404:
                return Account()
            raise
        return Account(may_write=found["permission"] in ("admin", "write"))

    @parses_replies
    def issues(self, label: str) -> list[Issue]:
        found = self._http.pages(f"{self._repo}/issues", state="open", labels=label, per_page=PAGE)
        return [_issue(issue) for issue in found if "pull_request" not in issue]

    @parses_replies
    def issue(self, number: int) -> Issue | None:
        found = self._http.get_optional(f"{self._repo}/issues/{number}")
        # A transferred issue is answered from its new repository, where the writers are others.
        is_here = found and found["repository_url"] == self._http.get(self._repo)["url"]
        return _issue(found) if is_here else None

    @parses_replies
    def blockers(self, issue: int) -> list[str]:
        found = self._http.get_optional(f"{self._repo}/issues/{issue}/dependencies/blocked_by", per_page=PAGE) or ()
        return [blocker["html_url"] for blocker in found if blocker["state"] == "open"]

    @parses_replies
    def find(self, branch: str) -> int | None:
        fields = f"pullRequests(headRefName: $branch, last: {PAGE}) {{ nodes {{ number isCrossRepository }} }}"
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
            data, refused = self._query_with_checks(fields)
            for alias, pull in data.items():
                if pull:
                    view = _view(pull)
                    checks = self._pull_checks(pull, alias in refused) if view.is_open else ()
                    views[view.number] = view.replace(checks=checks)
        return views

    @parses_replies
    def checks(self, commit: str) -> list[CiCheck] | None:
        fields = f"object(expression: $commit) {{ ... on Commit {{ {github_checks.OF_COMMIT} }} }}"
        data, refused = self._query_with_checks(fields, commit=commit)
        return self._commit_checks(data["object"], bool(refused)) if data["object"] else []

    @parses_replies
    def describe(self, view: PullRequestView, title: str, body: str) -> None:
        self._mutate(
            "updatePullRequest", "clientMutationId", pullRequestId=view.node_id, **changed_texts(view, title, body)
        )

    @parses_replies
    def set_draft(self, view: PullRequestView, draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        try:
            self._mutate(mutation, pullRequestId=view.node_id)
        except ForgeRefusal as error:
            if not _lacks_drafts(error):
                raise

    @parses_replies
    def comments(self, topic: Topic) -> list[Comment]:
        if isinstance(topic, Issue):
            # REST answers for free while nothing has changed.
            pages = self._http.pages(f"{self._repo}/issues/{topic.number}/comments", per_page=PAGE)
            return in_order(
                Comment(id=i["node_id"], author=_login(i), body=i.get("body") or "", at=i["created_at"]) for i in pages
            )
        found = [_comment(item) for item in self._nodes(topic.number, "comments", _TEXT)]
        for review in self._nodes(topic.number, "reviews", f"{_TEXT} state"):
            if review["state"] != "PENDING":
                found.append(_comment(review, review).replace(is_review=True))
        for node in self._nodes(topic.number, "reviewThreads", _THREAD):
            items = [item for item in node["comments"]["nodes"] if item["state"] != "PENDING"]
            hunk = items[0]["diffHunk"] if items else ""
            thread = Thread(id=node["id"], path=node["path"], line=node["line"] or node["originalLine"], hunk=hunk)
            for comment in (_comment(item, item["pullRequestReview"]) for item in items):
                found.append(comment.replace(thread=thread, is_settled=comment.is_settled or node["isResolved"]))
        return in_order(found)

    @parses_replies
    def post(self, topic: Topic, text: str, thread: Thread | None = None) -> None:
        if thread:
            self._mutate("addPullRequestReviewThreadReply", pullRequestReviewThreadId=thread.id, body=text)
        else:
            self._mutate("addComment", subjectId=topic.node_id, body=text)

    @parses_replies
    def edit(self, issue: Issue, comment: Comment, text: str) -> None:
        self._mutate("updateIssueComment", id=comment.id, body=text)

    @parses_replies
    def log_tail(self, check: CiCheck) -> str:
        log = self._http.tail(check.log_path) if check.log_path else ""
        # The job's clean-up follows the failure, and would crowd it out.
        before, mark, after = log.rpartition("##[error]")
        return before + mark + after.partition("\n")[0] if mark else log

    def _pull_checks(self, pull: Any, is_refused: bool) -> list[CiCheck] | None:
        """Return the checks of the head, and those for which the merge queue has refused it."""
        commit = next((node["commit"] for node in pull["commits"]["nodes"]), None)
        if not commit or commit["oid"] != pull["headRefOid"]:
            return []
        checks = self._commit_checks(commit, is_refused)
        removal = next((event for event in pull["timelineItems"]["nodes"] if "reason" in event), None)
        if not removal or pull["isInMergeQueue"] or (removal["reason"] or "").lower() in ("manual", "merged"):
            return checks
        tested = removal["beforeCommit"] and self._commit_checks(removal["beforeCommit"], is_refused)
        failed = [check for check in tested or () if check.state is CheckState.FAILED]
        other = CiCheck(name="the merge queue", state=CheckState.STOPPED, description=removal["reason"] or "")
        return [*(checks or ()), *(check.replace(is_from_queue=True) for check in failed or [other])]

    def _commit_checks(self, commit: Any, is_refused: bool) -> list[CiCheck] | None:
        if is_refused:
            return github_checks.from_rest(self._http, self._repo, commit["oid"])
        page = commit["statusCheckRollup"] and commit["statusCheckRollup"]["contexts"]
        nodes = list(page["nodes"]) if page else []
        while page and page["pageInfo"]["hasNextPage"] and page["nodes"]:
            rollup = f"statusCheckRollup {{ contexts(first: {PAGE}, after: $after) {{ {CONTEXTS} }} }}"
            fields = f"object(expression: $commit) {{ ... on Commit {{ {rollup} }} }}"
            found = self._query(fields, commit=commit["oid"], after=page["pageInfo"]["endCursor"])
            page = found["object"]["statusCheckRollup"]["contexts"]
            nodes += page["nodes"]
        return github_checks.from_graphql(self._repo, nodes, (commit["checkSuites"] or {}).get("nodes") or ())

    def _nodes(self, number: int, connection: str, fields: str) -> Iterator[Any]:
        """Yield the items of one of a pull request's lists."""
        after = None
        while True:
            listing = f"{connection}(first: {PAGE}, after: $after) {{ {MORE} nodes {{ {fields} }} }}"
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

    def _query_with_checks(self, fields: str, **variables: str | None) -> tuple[Any, set[str]]:
        """Return these fields of the repository, and the names of those whose checks the token may not read."""
        data, errors = self._partial_query(fields, variables)
        refused = [error for error in errors if not _CHECK_FIELDS.isdisjoint(error.get("path", ()))]
        if others := [error for error in errors if error not in refused and error.get("type") != "NOT_FOUND"]:
            raise self._failure(others)
        return data, {error["path"][1] for error in refused}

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
            "is_open": pull["state"] == "OPEN",
            "is_merged": pull["state"] == "MERGED",
            "base": pull["baseRefName"],
            "is_queued": pull["isInMergeQueue"],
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


def _login(item: Any) -> str:
    return str(item["user"]["login"]) if item["user"] else ""


def _issue(issue: Any) -> Issue:
    return Issue(
        number=issue["number"],
        node_id=issue["node_id"],
        url=issue["html_url"],
        author=_login(issue),
        title=issue["title"],
        body=issue.get("body") or "",
        is_open=issue["state"] == "open",
        comments_version=f"{issue['updated_at']} {issue['comments']}",
    )


def _comment(item: Any, review: Any = None) -> Comment:
    author, verdict = item["author"], review and review["state"]
    # GraphQL leaves "[bot]" off an app's name, so it could pass for a person who has the same one.
    login = author["login"] + (_APP if author["__typename"] == "Bot" else "") if author else ""
    return Comment(
        id=item["id"],
        author=login,
        body=item["body"],
        at=item["createdAt"],
        asks_for_changes=verdict == "CHANGES_REQUESTED",
        is_settled=verdict in _SETTLED_REVIEWS,
    )
