"""Parses papabot.toml. Every key has a default."""

import glob
import re
import shlex
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, ByteSize, ConfigDict, Field, TypeAdapter, ValidationError

from papabot.core.errors import Invalid
from papabot.core.model import Argument, Arguments, BlankIsNone, Count, FrozenModel, Keyword, OneOrMany, explain
from papabot.core.names import ExecutorName, Name
from papabot.core.patterns import below_folder, ensure_no_slip, path_matcher
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.text import invisible_character, nearest
from papabot.core.times import Duration, PositiveDuration
from papabot.core.usage import Usage

SETTINGS_FILE = "papabot.toml"
ROLES_FOLDER = "papabot-roles"
BOARD = "papabot-tasks"
SCRATCH = ".papabot"
ARCHIVES = "papabot-archives"
# These are the folders that papabot fills, as opposed to the user.
OWN_FOLDERS = (BOARD, SCRATCH, ARCHIVES)
# These say how later work is done and judged, so no task may change them.
ALWAYS_PROTECTED = (SETTINGS_FILE, f"{ROLES_FOLDER}/")


def _inside(pattern: str) -> str:
    if ".." in PurePosixPath(pattern).parts or not pattern.strip("./"):
        raise ValueError("should be a path inside the project")
    return pattern.removeprefix(".") if pattern.startswith("./") else pattern


def _pattern(pattern: str) -> str:
    # The library that reads patterns is slow to import, and nothing else can be wrong with one.
    if pattern == "!" or re.search(r"[\[\\]", pattern):
        try:
            path_matcher((pattern,))
        except (ValueError, re.error):
            raise ValueError("should be a pattern as in .gitignore") from None
    return _inside(pattern)


def _guarding(patterns: tuple[str, ...]) -> tuple[str, ...]:
    # Taken as a file's name, such a word would turn the guard off in silence.
    if any(word != "@default" and re.fullmatch(r"(?i)\W?defaults?", word) for word in patterns):
        raise ValueError('should have "@default" for the usual patterns')
    return patterns


def _plain_path(path: str) -> str:
    if re.search(r"[$*]|^~[^/]", path):
        raise ValueError("should be a path without variables or wildcards, in which ~/ stands for your home folder")
    return path


def _variable(name: str) -> str:
    if re.search(r"[$*=\s]", name):
        raise ValueError("should be the whole name of a variable, and nothing else")
    return name


def _host(name: str) -> str:
    if not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*|[\da-fA-F]*(:[\da-fA-F]*){2,}", name, re.ASCII):
        raise ValueError('should be a host without a scheme or a port, such as "pypi.org" or "*.npmjs.org"')
    return name.lower()


def _folder(path: str) -> str:
    return PurePosixPath(_inside(path)).as_posix().strip("/") if path.strip("./") or ".." in path else ""


def _expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"should be a regular expression ({error})") from None
    return pattern


def _url(text: str) -> str:
    if not re.match(r"https?://[^\s/]", text):
        raise ValueError("should start with http:// or https://")
    return text


def _stages(roles: tuple[str, ...]) -> tuple[str, ...]:
    if DEV not in roles or REQUIREMENT in roles or len(set(roles)) < len(roles):
        raise ValueError('should have "dev", no role twice, and no "requirement"')
    if "review" in roles[: roles.index(DEV)]:
        raise ValueError('should have "review" after "dev"')
    return roles


def _size(value: object) -> int:
    with suppress(ValidationError):
        # A small bare number was surely meant as megabytes.
        if (size := int(TypeAdapter(ByteSize).validate_python(value))) >= 1000:
            return size
    raise ValueError('should be a size of at least 1 kB with its unit, such as "50 MB"')


def _forgejo_is_gitea(value: object) -> object:
    return "gitea" if value == "forgejo" else value


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Patterns = Annotated[tuple[Annotated[Argument, AfterValidator(_pattern)], ...], OneOrMany]
Paths = Annotated[tuple[Annotated[Argument, AfterValidator(_plain_path)], ...], OneOrMany]
RoleName = Annotated[Name, Keyword]
Pipeline = Annotated[tuple[RoleName, ...], OneOrMany, AfterValidator(_stages)]
ForgeKind = Literal["github", "gitlab", "gitea"]
Size = Annotated[int, BeforeValidator(_size)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Expressions = Annotated[tuple[Annotated[Argument, AfterValidator(_expression)], ...], OneOrMany]


class SettingsModel(FrozenModel):
    model_config = ConfigDict(extra="forbid", validate_by_name=False, serialize_by_alias=False)


class Limits(SettingsModel):
    """Holds the keys that a project may override."""

    timeout: PositiveDuration = 30 * 60
    stall_after: PositiveDuration = 10 * 60
    cooldown: Duration = 5 * 60
    cooldown_mode: Annotated[Literal["adaptive", "fixed"], Keyword] = "adaptive"
    max_attempts: Count = 3
    max_rounds: Count = 3
    token_limit: Count = 5_000_000
    cost_limit: Dollars = 10.0
    early_start: bool = True
    parallel_checks: Count = 4
    pause_after: Count = 3
    max_file_size: Size = 50_000_000


class ProjectSettings(Limits):
    """Holds a project's table."""

    path: Argument | None = None
    # If the project is one folder of the repository at `path`, this is that folder.
    folder: Annotated[str, AfterValidator(_folder)] = ""
    branch: Argument | None = None
    remote: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] | None = None
    checks: Arguments = ()
    setup: Annotated[Argument | None, BlankIsNone] = None
    setup_inputs: Patterns | None = None
    copy_: Patterns = Field(default=(), alias="copy")
    keep: Patterns = (".venv", "node_modules")
    protect: Patterns = ()
    guard: Annotated[Patterns, AfterValidator(_guarding)] = ("@default",)
    enforced_rules: Arguments = ()
    pipeline: Pipeline = (DEV,)
    approval: Annotated[Literal["auto", "manual"], Keyword] = "auto"
    signoff: bool = False
    pull_requests: bool = False
    max_pull_requests: Count = 10
    issue_label: Annotated[Argument | None, BlankIsNone] = None
    forge: Annotated[ForgeKind | None, BeforeValidator(_forgejo_is_gitea), Keyword] = None
    forge_url: Annotated[str, AfterValidator(_url)] | None = None
    forge_token_env: Argument | None = None
    forge_poll: PositiveDuration = 60

    def from_top(self) -> Self:
        """Return the settings with their patterns rewritten to count from the top of the repository."""
        if not self.folder:
            return self
        names = [name for name in ("keep", "protect", "guard", "setup_inputs") if getattr(self, name)]
        patterns = {name: below_folder(self.folder, getattr(self, name)) for name in names}
        return self.replace(copy_=[f"{glob.escape(self.folder)}/{p.lstrip('/')}" for p in self.copy_], **patterns)


class FilterSettings(SettingsModel):
    enabled: bool = True
    patterns: Expressions = ()
    allow: Expressions = ()


class TaskSettings(ProjectSettings):
    """Holds the rules of one task: its project's table, overridden by the task's own keys."""

    model_config = ConfigDict(validate_by_name=True)

    once: bool = False
    allow_empty: bool = False
    # The task comes from people on a forge, so a summary with no change is an answer to them.
    may_answer: bool = False
    # Whether an agent is to take over if the work of the task's command fails the checks.
    repair: bool = False
    filter: FilterSettings = Field(default_factory=FilterSettings)


class ExecutorSettings(SettingsModel):
    agent: Argument | None = None
    roles: Annotated[tuple[RoleName, ...], OneOrMany] = ()
    cooldown: Duration | None = None


class RoleSettings(SettingsModel):
    agent: Argument | None = None


class Priced(SettingsModel):
    """Holds prices, in USD for a million tokens."""

    input_price: Price | None = None
    output_price: Price | None = None
    cache_read_price: Price | None = None

    def price(self, usage: Usage) -> float | None:
        if self.input_price is None or self.output_price is None:
            return None
        reading = self.input_price if self.cache_read_price is None else self.cache_read_price
        prices = usage.input_tokens * self.input_price + usage.output_tokens * self.output_price
        return (prices + usage.cache_read_tokens * reading) / 1e6


class AgentSettings(Priced):
    preset: Annotated[Argument | None, Keyword] = None
    command: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    model: Argument | None = None
    args: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    env: dict[str, str] = Field(default_factory=dict)
    allow: Arguments = ()
    shell: bool = False
    bus: str | None = None
    max_concurrent: Count | None = None
    fallback: Argument | None = None
    retry_with: Argument | None = None
    stall_after: PositiveDuration | None = None
    options: dict[str, Any] = Field(default_factory=dict)


class ModelSettings(Priced):
    provider: Annotated[
        Literal["openai", "anthropic", "gemini", "deepseek", "qwen", "ollama", "openai-compatible"], Keyword
    ]
    name: Argument
    base_url: Annotated[str, AfterValidator(_url)] | None = None
    api_key_env: Argument | None = None
    fallback: Argument | None = None
    tools: Annotated[Literal["native", "json", "text"], Keyword] = "native"
    context_window: Count = 100_000
    max_tokens: Count = 8192
    temperature: float | None = None


Event = Literal["approved", "needs_you", "finished", "paused", "archived", "budget", "filtered", "pull_request"]


class Channel(SettingsModel):
    url: Argument | None = None
    url_env: Argument | None = None
    events: Annotated[tuple[Annotated[Event, Keyword], ...], OneOrMany] = get_args(Event)[1:]
    batch: Duration = 60


class GatewaySettings(SettingsModel):
    allow_commands: bool = False


SandboxMode = Literal["auto", "required", "off", "bubblewrap", "landlock"]


class SandboxSettings(SettingsModel):
    mode: Annotated[SandboxMode, Keyword] = "auto"
    writable: Paths = ()
    readable: Paths = ()
    env: Annotated[tuple[Annotated[Argument, AfterValidator(_variable)], ...], OneOrMany] = ()
    # Without this, the network is open.
    hosts: Annotated[tuple[Annotated[Argument, AfterValidator(_host)], ...], OneOrMany] | None = None
    # A command without privileges cannot listen on a lower port.
    ports: Annotated[tuple[Annotated[int, Field(ge=1024, le=65535)], ...], OneOrMany] = ()
    wrapper: Annotated[tuple[Argument, ...], BeforeValidator(_words)] = ()


class Settings(Limits):
    heartbeat: PositiveDuration = 3 * 60
    bus: str | None = None
    lease: PositiveDuration = 20
    archive_after: Duration = 24 * 3600
    # This is in USD, and 0 means no limit.
    daily_budget: Price = 100.0
    agent: Argument | None = None
    projects: dict[Name, ProjectSettings] = Field(default_factory=dict)
    executors: dict[ExecutorName, ExecutorSettings] = Field(default_factory=dict)
    agents: dict[Name, AgentSettings] = Field(default_factory=dict)
    roles: dict[RoleName, RoleSettings] = Field(default_factory=dict)
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    filter: FilterSettings = Field(default_factory=FilterSettings)
    notify: dict[Name, Channel] = Field(default_factory=dict)
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)

    def project(self, name: str) -> ProjectSettings:
        return self._projects_with_defaults[name if name in self.projects else ""]

    @cached_property
    def _projects_with_defaults(self) -> dict[str, ProjectSettings]:
        return {
            name: own.replace(
                **{key: getattr(self, key) for key in Limits.model_fields.keys() - own.model_fields_set}
            ).from_top()
            for name, own in (self.projects | {"": ProjectSettings()}).items()
        }

    @property
    def fallbacks(self) -> dict[str, str]:
        """Return, for each agent that has one, the agent that works while it is paused."""
        return {name: table.fallback for name, table in self.agents.items() if table.fallback}

    def role(self, name: str) -> RoleSettings:
        return self.roles.get(name) or RoleSettings()

    def executor(self, name: str) -> ExecutorSettings:
        return self.executors.get(name) or ExecutorSettings()


def parse_settings(raw: bytes) -> Settings:
    try:
        settings = Settings.model_validate(parse_toml(raw))
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the better clue.
        finding = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        if finding["type"] == "extra_forbidden":
            raise _unknown_key([str(part) for part in finding["loc"]]) from None
        choices = finding.get("ctx", {}).get("expected", "").split("'")[1::2]
        meant = nearest(str(finding["input"]), choices)
        raise Invalid(explain(finding), f'Did you mean "{meant}"?' if meant else "Correct it") from None
    for name, project in settings.projects.items():
        _check_forge_keys(f"[projects.{name}]", project)
        _check_commands(f"[projects.{name}]", project)
        _check_patterns(f"[projects.{name}]", project)
    return settings


def _check_patterns(table: str, project: ProjectSettings) -> None:
    for key, patterns in {"protect": project.protect, "copy": project.copy_}.items():
        ensure_no_slip(f'"{key}" of {table}', patterns, takes_exceptions=False)
    for key, patterns in {
        "guard": project.guard,
        "keep": project.keep,
        "setup_inputs": project.setup_inputs or (),
    }.items():
        ensure_no_slip(f'"{key}" of {table}', patterns)


def _check_commands(table: str, project: ProjectSettings) -> None:
    """Refuse a pasted space that the shell would take for part of a word. Inside shell quotes, it may be meant."""
    for command in (project.setup or "", *project.checks):
        if invisible := invisible_character(re.sub(r"""'[^']*'|"[^"]*\"""", "", command)):
            raise Invalid(f"`{command}` in {table} holds {invisible}", "Replace it with a plain space")


def _check_forge_keys(table: str, project: ProjectSettings) -> None:
    if project.pull_requests and not project.remote:
        raise Invalid(f'{table} has "pull_requests" but no "remote"', 'Add remote = "origin"')
    if project.issue_label and "pull_requests" not in project.model_fields_set:
        raise Invalid(f'{table} has "issue_label" but no "pull_requests"', "Add pull_requests = true")
    # The message does not repeat the value, which may be the token itself.
    name = project.forge_token_env
    if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,30}", name):
        raise Invalid(f'"forge_token_env" of {table} is not the name of a variable', "Name one that holds the token")


def _keys(table: type[SettingsModel]) -> list[str]:
    return [field.alias or name for name, field in table.model_fields.items()]


def _unknown_key(path: list[str]) -> Invalid:
    table: type[SettingsModel] = Settings
    if len(path) > 1:
        kind: Any = Settings.model_fields[path[0]].annotation
        table = get_args(kind)[1] if get_args(kind) else kind
    key = path[-1]
    if key in _keys(Settings):
        fix = "Move it to the top of the file, above every [table]"
    elif key in _keys(ProjectSettings):
        fix = "Move it under [projects.NAME]"
    elif meant := nearest(key.lower(), _keys(table)):
        fix = f'Did you mean "{meant}"?'
    else:
        fix = f"The keys here are: {', '.join(_keys(table))}"
    return Invalid(f'unknown key "{".".join(path)}"', fix)


def parse_toml(raw: bytes) -> dict[str, Any]:
    """Parse a file. Raises Invalid."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _in_plain_words(str(error), text) from None


def _in_plain_words(message: str, text: str) -> Invalid:
    # Before Python 3.14, only the message says where the error is.
    if place := re.search(r"line (\d+), column (\d+)", message):
        line, column = int(place[1]), int(place[2])
        rest = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 :]
        where = f"line {line}, column {column}"
        if invisible := invisible_character(rest[:1]):
            return Invalid(f"{where}: {invisible}", "Replace it with a plain space")
        if rest.startswith(("\u201c", "\u201d", "\u2018", "\u2019")):
            return Invalid(f"{where}: a curly quote", 'Use straight quotes (")')
        if rest.startswith("```"):
            return Invalid(f"line {line}: a Markdown code fence", "Remove the ``` lines")
        if rest.startswith("\r"):
            return Invalid(f"{where}: a line ends with CR alone", "Save it with LF or CRLF line ends")
    return Invalid(f"it is not valid TOML: {message}", "Correct that line; text needs quotes")
