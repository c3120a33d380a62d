"""Tells `doctor` whether a project's head passes its checks, and whether the sandbox is in the way."""

import os
from typing import Literal

from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.checks.run_checks import CheckJob, no_task, run_checks
from papabot.core.check_results import CheckResult
from papabot.core.errors import BadInput
from papabot.core.settings import SandboxSettings
from papabot.core.text import listed
from papabot.onboarding.folder import Folder
from papabot.onboarding.sandbox_exceptions import find_exceptions
from papabot.onboarding.sandbox_needs import openings_needed
from papabot.process.sandbox import ADVICE_OPENING, withheld_variables
from papabot.process.sandbox.advice import NESTED_SANDBOX
from papabot.process.sandbox.backends import choose_backend
from papabot.workspace.projects import Project

Level = Literal["ok", "note", "fault"]


def examine_sandbox(settings: SandboxSettings) -> tuple[Level, str]:
    try:
        choice = choose_backend(settings)
    except BadInput as error:
        return "fault", _with_cause(str(error))
    if choice.backend is None:
        return "note", f"agents and checks are not confined, since {_with_cause(choice.advice or 'it is turned off')}"
    withheld = withheld_variables(settings)
    note = (
        f'. It withholds {listed(withheld, len(withheld))}, unless "env" under [sandbox] names one' if withheld else ""
    )
    return "ok", f"{choice.backend.name} confines agents, setup, hooks and checks{note}"


def _with_cause(problem: str) -> str:
    cause = "Such a refusal is usual inside a container or another sandbox, such as a coding CLI's"
    return f"{problem}. {cause}" if NESTED_SANDBOX.search(problem) else problem


def check_head(board: Board, project: Project, head: str) -> tuple[Level, str]:
    """Run the checks on the head. If they fail in the sandbox, see whether the same step passes outside it."""
    repository, pool = project.repository, CheckoutPool.of(board)
    rules, hook = board.settings.project(project.name), repository.hook("pre-commit")
    path = board.workspace.scratch / "logs" / project.name / "doctor.log"
    path.unlink(missing_ok=True)
    tree, attempt_id = repository.tree(head), no_task(project.name)
    job = CheckJob(repository, head, tree, head, rules, attempt_id, hook=hook, fresh=True, log_path=path)
    result = run_checks(pool, job)
    if result.failed is None:
        return "ok", f"setup and checks pass on {project.branch}"
    problem = f"on {project.branch} as it is, {result.failed.failure}"
    if not result.confined:
        return "fault", f"{problem}. See {path}"
    step, unconfined = result.failed, run_checks(pool, job, confined=False)

    def gets_past(run: CheckResult) -> bool:
        return run.passed or run.has_passed(step.digest)

    def passes(sandbox: SandboxSettings) -> bool:
        opened = CheckoutPool(board.workspace, lambda: board.settings.replace(sandbox=sandbox))
        return gets_past(run_checks(opened, job))

    if unconfined.failed and unconfined.failed.digest == step.digest:
        return "fault", f"{problem}, and it fails without the sandbox too. See {path}"
    other = f" Without the sandbox, {unconfined.failed.failure}." if unconfined.failed else ""
    if not gets_past(unconfined):
        return "fault", f"{problem}.{other} See {path}"
    cure = openings_needed(board.settings.sandbox, passes) or _cure(result.feedback, project, board.settings.sandbox)
    return "fault", f"{problem}, but it passes without the sandbox. To let it pass inside, {cure}.{other} See {path}"


def _cure(output: str, project: Project, settings: SandboxSettings) -> str:
    """Name the settings to change, from the failure's output or else from the project's files."""
    _, is_explained, advice = output.rpartition(f"{ADVICE_OPENING} If so, ")
    if is_explained:
        return advice.removesuffix(".")
    repository = project.repository
    found = find_exceptions(Folder(repository.path, frozenset(repository.git.paths("ls-files", "-z"))))
    missing = [one for one in found if one.value not in getattr(settings, one.key)]
    steps = [f'add {one.value} to "{one.key}"' for one in missing if one.key != "env" or one.value in os.environ]
    usual = 'add what it writes to "writable", the logins that it reads to "readable", or its tokens to "env"'
    return f"{', and '.join(steps) or usual} under [sandbox] in papabot.toml"
