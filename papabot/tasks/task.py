"""The keys of a task file, and their validation."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from papabot.core.errors import BadInput, Invalid
from papabot.core.group_names import StoredGroup
from papabot.core.model import Argument, Arguments, BlankIsNone, Count, FrozenModel, Keyword, OneOrMany, explain
from papabot.core.names import CommitId, Key, Name, Number, Reference
from papabot.core.patterns import ensure_no_slip
from papabot.core.settings import Dollars, Patterns, Pipeline
from papabot.core.strict_json import parse_object, render
from papabot.core.text import nearest, one_line
from papabot.core.times import PositiveDuration
from papabot.tasks.history import FINISHED, Status, Transition

# People write these for a real key, but they are too different from it for a spelling match.
_MISNOMERS = {"dependencies": "depends_on", "predecessors": "depends_on"}
# Near misses of these keys are allowed: words such as "story" resemble them, and no safeguard depends on them.
_HARMLESS = {"history", "status", "task", "task_id", "project", "group", "generated_for", "reverts_commit", "repair"}


def _title(value: object) -> object:
    return one_line(value) if isinstance(value, str) else value


def _archived_is_approved(value: object) -> object:
    return Status.APPROVED if value == "completed" else value


class GeneratedFor(FrozenModel):
    """Says why papabot has written a task itself. For any other task it is empty."""

    issue: int | None = None
    # A follow-up names its pull request, and the comments or the CI run that it answers.
    pull_request: int | None = None
    answers: tuple[str, ...] = ()
    is_for_ci: bool = False
    # The commit of the project's branch that the task merges into its group's.
    merge: CommitId | None = None
    # The commit that the task brings over from an earlier branch of its group.
    cherry_pick: CommitId | None = None
    # The commit at which the branch was red, if the task is to repair that.
    repair: CommitId | None = None
    # The task whose agent has proposed this one.
    proposed_by: str | None = None
    # With a merge: the commits of `run` tasks whose files it takes from the base, since it runs their commands again.
    reruns: tuple[CommitId, ...] = ()


class Task(FrozenModel):
    task_id: Number
    task: Annotated[str, Field(min_length=1), BeforeValidator(_title)]
    project: Name
    status: Annotated[Status | None, BeforeValidator(_archived_is_approved), Keyword, BlankIsNone] = None
    executor: Annotated[Name | None, BlankIsNone] = None
    description: Any = None
    run: Annotated[Argument | None, BlankIsNone] = None
    # Any other value is left alone, because a board may hold this key from a time when it was free for any use.
    repair: Annotated[bool, BeforeValidator(lambda value: value in (True, "true"))] = False
    once: bool = False
    allow_empty: bool = False
    checks: Arguments = ()
    protect: Patterns = ()
    enforced_rules: Arguments = ()
    depends_on: Annotated[tuple[Reference, ...], OneOrMany] = ()
    group: StoredGroup = None
    reverts_commit: CommitId | None = None
    priority: int = 0
    timeout: PositiveDuration | None = None
    max_attempts: Count | None = None
    pipeline: Pipeline | None = None
    max_rounds: Count | None = None
    token_limit: Count | None = None
    cost_limit: Dollars | None = None
    early_start: bool | None = None
    generated_for: GeneratedFor = GeneratedFor.model_construct()
    history: Annotated[tuple[Transition, ...], OneOrMany] = ()

    @property
    def key(self) -> Key:
        return Key(self.project, self.task_id)

    @property
    def title(self) -> str:
        return self.task

    @property
    def text(self) -> str:
        """Return the description as Markdown, whichever shape it was written in."""
        if not isinstance(self.description, dict):
            return _paragraph(self.description)
        parts = ((key.replace("_", " ").capitalize(), _paragraph(v)) for key, v in self.description.items())
        return "\n\n".join(f"### {heading}\n{body}" for heading, body in parts if body)


def _paragraph(value: object) -> str:
    if isinstance(value, list):
        return "\n".join("- " + _paragraph(item).removeprefix("- ") for item in value)
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return json.dumps(value, ensure_ascii=False)


def parse_task(document: Mapping[str, Any]) -> Task:
    known = Task.model_fields.keys()
    if "approval" in document:
        raise Invalid('"approval" is a setting of the project', "Move it under [projects.NAME] in papabot.toml")
    for key in sorted(document.keys() - known):
        if meant := _meant_by(key):
            raise Invalid(f'"{key}" looks like a misspelling of "{meant}"', f'Rename it to "{meant}"')
    try:
        # A null means the same as a missing key.
        task = Task.model_validate({key: value for key, value in document.items() if value is not None})
    except ValidationError as error:
        finding = error.errors()[0]
        raise Invalid(explain(finding), "Add it" if finding["type"] == "missing" else "Correct it") from None
    # A finished task has nothing left to protect, and its dependants must still be able to read it.
    if task.status not in FINISHED:
        ensure_no_slip('"protect"', task.protect, takes_exceptions=False)
    return task


# Most files on a board have the same few extra keys, and a spelling match costs more than reading a file.
@lru_cache(maxsize=256)
def _meant_by(key: str) -> str | None:
    known = {name.replace("_", ""): name for name in Task.model_fields}
    bare = re.sub(r"[\s_-]", "", key.lower())
    safeguards = (short for short, name in known.items() if name not in _HARMLESS)
    return known.get(bare) or _MISNOMERS.get(bare) or known.get(nearest(bare, safeguards, 0.82) or "")


def validate_task(document: dict[str, Any]) -> Task:
    """Return the task that a file with these keys would be read as. Raises BadInput if it could not be read."""
    try:
        content = render(document)
    except UnicodeError:
        raise BadInput("the task is not valid UTF-8 text") from None
    except ValueError:
        raise BadInput("the task holds NaN or Infinity. Write that value as text") from None
    return parse_task(parse_object(content))
