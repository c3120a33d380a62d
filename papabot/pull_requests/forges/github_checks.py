"""Reads the state of a commit's CI from GitHub's check runs, check suites and statuses."""

from collections.abc import Sequence
from typing import Any

from papabot.pull_requests.forges.interface import CheckState, CiCheck
from papabot.pull_requests.forges.transport import Transport

PAGE = 100
MORE = "pageInfo { hasNextPage endCursor }"
_WORKFLOW = "workflowRun { event workflow { name } }"
CONTEXTS = f"""{MORE} nodes {{
  ... on StatusContext {{ context state description targetUrl }}
  ... on CheckRun {{ databaseId name status conclusion title detailsUrl checkSuite {{ {_WORKFLOW} }} }}
}}"""
OF_COMMIT = f"""oid statusCheckRollup {{ contexts(first: {PAGE}) {{ {CONTEXTS} }} }}
  checkSuites(last: {PAGE}) {{ nodes {{ databaseId status conclusion url {_WORKFLOW} }} }}"""
_STATES = {
    **dict.fromkeys(("SUCCESS", "NEUTRAL"), CheckState.PASSED),
    **dict.fromkeys(("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE"), CheckState.FAILED),
    # A job that awaits a person's approval is WAITING, and has no conclusion.
    **dict.fromkeys(("CANCELLED", "ACTION_REQUIRED", "STALE", "WAITING"), CheckState.STOPPED),
    "SKIPPED": CheckState.SKIPPED,
}


def from_graphql(repo: str, contexts: Sequence[Any], suites: Sequence[Any]) -> list[CiCheck]:
    """Return the newest run of each check, and the workflows of which those runs do not tell all."""
    runs = {(_workflow(node.get("checkSuite")), _name(node)): node for node in _oldest_first(contexts)}
    by_workflow: dict[tuple[str, str] | None, list[CiCheck]] = {}
    for (workflow, name), node in runs.items():
        check = CiCheck(
            name=name,
            state=_state(node),
            description=node.get("description") or node.get("title") or "",
            url=node.get("targetUrl") or node.get("detailsUrl") or "",
            # In GitHub Actions, a check run's id is its job's.
            log_path=_log_path(repo, node["databaseId"]) if workflow else None,
        )
        by_workflow.setdefault(workflow, []).append(check)
    # Other apps get a suite for every commit, which stays queued for ever if they have nothing to run.
    for workflow, suite in {_workflow(suite): suite for suite in _oldest_first(suites)}.items():
        if workflow:
            jobs = by_workflow.get(workflow, [])
            by_workflow[workflow] = _with_workflow(jobs, workflow[0], _state(suite), suite.get("url") or "")
    return [check for checks in by_workflow.values() for check in checks]


def from_rest(http: Transport, repo: str, commit: str) -> list[CiCheck] | None:
    """Return what a token that may not read check runs can see: the jobs of GitHub Actions, and statuses.

    Without any of those it returns None, since another app's check runs may exist.
    """
    runs = (http.get_optional(f"{repo}/actions/runs", head_sha=commit, per_page=PAGE) or {}).get("workflow_runs", ())
    checks = []
    for run in {(run["name"], run["event"]): run for run in sorted(runs, key=lambda run: run["id"])}.values():
        found = http.get_optional(f"{repo}/actions/runs/{int(run['id'])}/jobs", per_page=PAGE) or {}
        jobs = [
            CiCheck(name=job["name"], state=_state(job), url=job["html_url"] or "", log_path=_log_path(repo, job["id"]))
            for job in found.get("jobs", ())
        ]
        checks += _with_workflow(jobs, run["name"] or "a workflow", _state(run), run["html_url"])
    for status in (http.get_optional(f"{repo}/commits/{commit}/status", per_page=PAGE) or {}).get("statuses", ()):
        texts = {"name": status["context"], "description": status["description"], "url": status["target_url"]}
        checks.append(
            CiCheck.model_validate({key: text or "" for key, text in texts.items()} | {"state": _state(status)})
        )
    return checks or None


def _with_workflow(jobs: list[CiCheck], name: str, state: CheckState, url: str) -> list[CiCheck]:
    """Add a check for the workflow itself if it has no job, as when it cannot start, or if more jobs are to come."""
    has_ended_well = all(job.state in (CheckState.PASSED, CheckState.SKIPPED) for job in jobs)
    if jobs and not (has_ended_well and state in (CheckState.RUNNING, CheckState.STOPPED)):
        return jobs
    description = "the workflow could not start, so its file may be invalid" if state is CheckState.FAILED else ""
    return [*jobs, CiCheck(name=name, state=state, description=description, url=url)]


def _oldest_first(nodes: Sequence[Any]) -> list[Any]:
    # A job that was run again is listed once for each run, and the newest has the highest id.
    return sorted(nodes, key=lambda node: node.get("databaseId") or 0)


def _workflow(suite: Any) -> tuple[str, str] | None:
    run = suite and suite.get("workflowRun")
    return (run["workflow"]["name"], run["event"]) if run else None


def _name(node: Any) -> str:
    return str(node.get("context") or node["name"])


def _state(node: Any) -> CheckState:
    return _STATES.get((node.get("state") or node["conclusion"] or node["status"] or "").upper(), CheckState.RUNNING)


def _log_path(repo: str, job: int) -> str:
    return f"{repo}/actions/jobs/{int(job)}/logs"
