"""Reads `.gitlab-ci.yml`, with the local files that it includes."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from papabot.onboarding.ci.job import RELEASE_NAME, Job, Script, strings, text
from papabot.onboarding.folder import Folder, Tagged, items, table

_PIPELINE = ".gitlab-ci.yml"
_NOT_A_PUSH = re.compile(r"\$CI_COMMIT_TAG(?! *== *null)|== *['\"](schedule|web)")
# Anchors and references can form a cycle, so only this many values of one key are followed.
_MAX_VALUES = 1000


def jobs(top: Folder) -> Iterator[Job]:
    """Yield the jobs that judge a push or a merge request. Of a matrix, only the first variant is read."""
    pipeline = _with_includes(top, _PIPELINE, set())
    defaults = {key: pipeline[key] for key in ("before_script", "services") if key in pipeline}
    for name in pipeline:
        job = defaults | table(pipeline, "default") | _extended(pipeline, name, set())
        is_release = job.keys() & {"environment", "release"} or RELEASE_NAME.search(f"{name} {text(job.get('stage'))}")
        if "script" not in job or text(name).startswith(".") or is_release or not _runs_on_push(pipeline, job):
            continue
        variables = strings(pipeline.get("variables")) | strings(job.get("variables"))
        for row in items(table(job, "parallel").get("matrix"))[:1]:
            variables |= strings({key: next(_values(pipeline, value), "") for key, value in table(row).items()})
        lines = _values(pipeline, [job.get("before_script"), job["script"]])
        script = Script("\n".join(map(text, lines)), ".", variables, is_usable=job.get("allow_failure") != "true")
        yield Job(_PIPELINE, [script], has_services=bool(job.get("services")))


def _runs_on_push(pipeline: dict[str, Any], job: dict[str, Any]) -> bool:
    only = set(map(text, _values(pipeline, table(job, "only").get("refs", job.get("only")))))
    if job.get("when") == "manual" or (only and only <= {"tags", "schedules", "web"}):
        return False
    rules = [table(rule) for rule in _values(pipeline, job.get("rules"))]
    automatic = [rule for rule in rules if rule.get("when") not in ("never", "manual")]
    return not rules or any(not _NOT_A_PUSH.search(text(rule.get("if"))) for rule in automatic)


def _with_includes(top: Folder, file: str, seen: set[str]) -> dict[str, Any]:
    seen.add(file)
    own, included = top.yaml(file), dict[str, Any]()
    for entry in _values({}, own.get("include")):
        pattern = text(table(entry).get("local", entry)).removeprefix("/").removeprefix("./")
        for name in top.matching(r".*\.ya?ml"):
            if fnmatchcase(name, pattern) and name not in seen:
                included = _merged(included, _with_includes(top, name, seen))
    return _merged(included, own)


def _extended(pipeline: dict[str, Any], name: str, seen: set[str]) -> dict[str, Any]:
    seen.add(name)
    own, inherited = table(pipeline, name), dict[str, Any]()
    for parent in map(text, _values(pipeline, own.get("extends"))):
        if parent not in seen:
            inherited = _merged(inherited, _extended(pipeline, parent, seen))
    return _merged(inherited, own)


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge the tables that both have, such as `variables`. Any other value replaces the earlier one."""
    return base | {key: table(base, key) | value if isinstance(value, dict) else value for key, value in own.items()}


def _values(pipeline: dict[str, Any], value: object) -> Iterator[object]:
    """Yield a value, or those of nested lists, with each `!reference` resolved."""
    pending = [value]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, Tagged) and value:
            *tables, key = map(text, value)
            pending.append(table(pipeline, *tables).get(key))
        elif isinstance(value, list):
            pending += reversed(value)
        elif value is not None:
            yield value
