"""Reads the workflows of GitHub, Gitea and Forgejo, which share one format."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import PurePosixPath
from typing import Any

from papabot.onboarding.ci.job import RELEASE_NAME, Job, Script, strings, text
from papabot.onboarding.folder import Folder, items, table

_WORKFLOWS = r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml"
_PROPOSALS = {"pull_request", "pull_request_target", "merge_group"}
_EXPRESSION = re.compile(r"\$\{\{\s*([\w.-]+)\s*\}\}")
_ONLY_ELSEWHERE = re.compile(
    r"(?i)(?<!!)(startsWith|contains)\([^)]*'(refs/tags|windows)|== *'(windows|release|tag|schedule)|failure\(\)"
)
_CHECKING_ACTION = re.compile(
    r"(?i)(?!.*(setup|install|report|result)).*(lint|test|check(?!out)|pre-commit|ruff|black)"
)
_MAX_VARIANTS = 32

# This maps the names in `${{ }}`, such as `matrix.os`, to their values.
_Values = Mapping[str, str]


def jobs(top: Folder) -> Iterator[Job]:
    """Yield the jobs that judge a push or a pull request, once for each variant of their matrix."""
    for file in top.matching(_WORKFLOWS):
        workflow = top.yaml(file)
        triggers = workflow.get("on")
        events = set(map(text, [triggers, *items(triggers), *table(triggers)]))
        filters = table(triggers, "push").keys()
        is_for_tags = filters & {"tags", "tags-ignore"} and not filters & {"branches", "branches-ignore"}
        is_release = RELEASE_NAME.search(f"{PurePosixPath(file).stem} {text(workflow.get('name'))}")
        if events & _PROPOSALS or ("push" in events and not is_for_tags and not is_release):
            yield from _workflow_jobs(top, file, {}, ())


def _workflow_jobs(top: Folder, file: str, inputs: _Values, callers: tuple[str, ...]) -> Iterator[Job]:
    workflow = top.yaml(file)
    inputs = _inputs(table(workflow, "on", "workflow_call"), inputs)
    for name, value in table(workflow, "jobs").items():
        job = table(value)
        is_release = "environment" in job or RELEASE_NAME.search(f"{name} {text(job.get('name'))}")
        if is_release or _ONLY_ELSEWHERE.search(text(job.get("if"))):
            continue
        called = text(job.get("uses"))
        for variant in _variants(table(job, "strategy", "matrix")):
            values = {**inputs, **variant}
            if called.startswith("./"):
                if called[2:] not in (*callers, file):
                    yield from _workflow_jobs(top, called[2:], _filled(job.get("with"), values), (*callers, file))
            elif called:
                yield Job(file, [Script(called, is_usable=False)])
            elif "windows" not in _fill(text(job.get("runs-on")), values).lower():
                defaults = strings(table(workflow, "defaults", "run")) | strings(table(job, "defaults", "run"))
                variables = _filled(workflow.get("env"), values) | _filled(job.get("env"), values)
                steps = [defaults | table(step) for step in items(job.get("steps"))]
                scripts = list(_scripts(top, steps, values, variables, ()))
                if _fill(text(job.get("continue-on-error")), values) == "true":
                    scripts = [replace(script, is_usable=False) for script in scripts]
                yield Job(file, scripts, has_services="services" in job)


def _scripts(
    top: Folder, steps: list[Any], values: _Values, outer_variables: _Values, callers: tuple[str, ...]
) -> Iterator[Script]:
    for step in map(table, steps):
        variables = {**outer_variables, **_filled(step.get("env"), values)}
        known = {**values, **{f"env.{name}": value for name, value in variables.items()}}
        keys, arguments = _filled(step, known), _filled(step.get("with"), known)
        action = keys.get("uses", "").partition("@")[0]
        if _ONLY_ELSEWHERE.search(keys.get("if", "")):
            continue
        if "run" in keys and re.match(r"(ba)?sh\b", keys.get("shell", "sh")):
            is_usable = keys.get("continue-on-error") != "true" and not re.search(
                r"(?i)deploy|publish", keys.get("name", "")
            )
            yield Script(keys["run"], keys.get("working-directory", "."), variables, is_usable, "if" in keys)
        elif action.startswith("./") and action not in callers:
            own = top.yaml(str(PurePosixPath(action, "action.yml"))) or top.yaml(
                str(PurePosixPath(action, "action.yaml"))
            )
            inner_steps = items(table(own, "runs").get("steps"))
            yield from _scripts(top, inner_steps, _inputs(own, arguments), variables, (*callers, action))
        elif _CHECKING_ACTION.match(action):
            yield Script(action, is_usable=False)


def _variants(matrix: dict[str, Any]) -> list[dict[str, str]]:
    """Return the values of each variant of a matrix. One that is computed while CI runs gives no values."""
    axes = {key: value for key, value in matrix.items() if key not in ("include", "exclude") and items(value)}
    rows = islice(product(*axes.values()), _MAX_VARIANTS) if axes else ()
    variants = [_matrix_values(dict(zip(axes, row, strict=True))) for row in rows]
    excluded = [_matrix_values(row) for row in items(matrix.get("exclude"))]
    variants = [variant for variant in variants if not any(row.items() <= variant.items() for row in excluded)]
    originals = [(dict(variant), variant) for variant in variants]
    for row in map(_matrix_values, items(matrix.get("include"))):
        # An included row extends each variant whose own values it does not contradict, or else is a new variant.
        fitting = [variant for own, variant in originals if all(own.get(key, row[key]) == row[key] for key in row)]
        for variant in fitting:
            variant.update(row)
        variants += [] if fitting else [row]
    # A key that only other variants have stands for nothing.
    absent = {key: "" for variant in variants for key in variant}
    return [absent | variant for variant in variants[:_MAX_VARIANTS]] or [{}]


def _matrix_values(row: object) -> dict[str, str]:
    nested = {f"{key}.{name}": item for key, value in table(row).items() for name, item in strings(value).items()}
    return {f"matrix.{key}": value for key, value in (strings(row) | nested).items()}


def _inputs(declarations: dict[str, Any], given: _Values) -> dict[str, str]:
    defaults = {name: text(table(value).get("default")) for name, value in table(declarations, "inputs").items()}
    return {f"inputs.{name}": value for name, value in {**defaults, **given}.items()}


def _filled(entries: object, values: _Values) -> dict[str, str]:
    return {key: _fill(value, values) for key, value in strings(entries).items()}


def _fill(template: str, values: _Values) -> str:
    """Replace each `${{ name }}` whose value is known. The others stay, and keep their command from being used."""
    return _EXPRESSION.sub(lambda found: values.get(found[1], found[0]), template)
