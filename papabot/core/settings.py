"""papabot.toml. Every key has a default."""

import shlex
import tomllib
from pathlib import PurePosixPath
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from papabot.core.errors import Invalid
from papabot.core.model import Argument, Arguments, BlankIsNone, Count, Keyword, Model, OneOrMany, explain
from papabot.core.names import Name
from papabot.core.text import nearest
from papabot.core.times import Duration, PositiveDuration

SETTINGS_FILE = "papabot.toml"


def _inside(pattern: str) -> str:
    if ".." in PurePosixPath(pattern).parts or not pattern.strip("./"):
        raise ValueError("should be a path inside the project")
    return pattern.removeprefix(".") if pattern.startswith("./") else pattern


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Patterns = Annotated[tuple[Annotated[Argument, AfterValidator(_inside)], ...], OneOrMany]


class Table(Model):
    model_config = ConfigDict(extra="forbid")


class Limits(Table):
    """The keys that a project may override."""

    timeout: PositiveDuration = 30 * 60
    cooldown: Duration = 5 * 60
    cooldown_mode: Annotated[Literal["adaptive", "fixed"], Keyword] = "adaptive"
    max_attempts: Count = 3
    parallel_checks: Count = 4
    pause_after: Count = 3


class Rules(Limits):
    """A project's table. With a task's own keys laid over it, the rules for that task."""

    path: Argument | None = None
    branch: Argument | None = None
    checks: Arguments = ()
    setup: Annotated[Argument | None, BlankIsNone] = None
    copy_: Patterns = Field(default=(), alias="copy")
    keep: Patterns = (".venv", "node_modules")
    protect: Patterns = ()
    enforced_rules: Arguments = ()
    approval: Annotated[Literal["auto", "manual"], Keyword] = "auto"


class ExecutorSettings(Table):
    agent: Argument | None = None
    cooldown: Duration | None = None


class AgentSettings(Table):
    command: Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_words)]
    max_concurrent: Count | None = None


class Settings(Limits):
    heartbeat: PositiveDuration = 3 * 60
    archive_after: Duration = 24 * 3600
    agent: Argument | None = None
    projects: dict[Name, Rules] = Field(default_factory=dict)
    executors: dict[Name, ExecutorSettings] = Field(default_factory=dict)
    agents: dict[Name, AgentSettings] = Field(default_factory=dict)

    def project(self, name: str) -> Rules:
        own = self.projects.get(name) or Rules()
        return own.but(
            **{key: getattr(self, key) for key in Limits.model_fields.keys() - own.model_fields_set}
        )

    def executor(self, name: str) -> ExecutorSettings:
        return self.executors.get(name) or ExecutorSettings()


def parse_settings(raw: bytes) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(raw.decode("utf-8-sig")))
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"it is not valid TOML: {error}", "Correct that line; text needs quotes") from None
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the better clue.
        finding = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        if finding["type"] == "extra_forbidden":
            raise _unknown_key([str(part) for part in finding["loc"]]) from None
        choices = finding.get("ctx", {}).get("expected", "").split("'")[1::2]
        meant = nearest(str(finding["input"]), choices)
        raise Invalid(explain(finding), f'Did you mean "{meant}"?' if meant else "Correct it") from None


def _keys(table: type[Table]) -> list[str]:
    return [field.alias or name for name, field in table.model_fields.items()]


def _unknown_key(path: list[str]) -> Invalid:
    table: type[Table] = Settings
    if len(path) > 1:
        table = get_args(Settings.model_fields[path[0]].annotation)[1]
    key = path[-1]
    if key in _keys(Settings):
        fix = "Move it to the top of the file, above every [table]"
    elif key in _keys(Rules):
        fix = "Move it under [projects.NAME]"
    elif meant := nearest(key.lower(), _keys(table)):
        fix = f'Did you mean "{meant}"?'
    else:
        fix = f"The keys here are: {', '.join(_keys(table))}"
    return Invalid(f'unknown key "{".".join(path)}"', fix)
