"""Finds what a project's setup and checks need from outside the sandbox."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from papabot.onboarding.folder import Folder, items, table
from papabot.onboarding.toolchains.python_environment import declared_text

_MANIFESTS = ("package.json", "Cargo.toml", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts", "mix.exs")
_DOCKER_LIBRARIES = re.compile(r"testcontainers|dockertest|pytest[-_]docker")
_DATABASE_SOCKETS = {
    "PostgreSQL": (r'psycopg|asyncpg|"pg"|jackc/pgx|lib/pq|postgres', "/tmp/.s.PGSQL.5432"),
    "MySQL": (r"mysql", "/tmp/mysql.sock"),
}
_PUBLIC_NPM = r"https?://registry\.(npmjs\.org|yarnpkg\.com)"


class SandboxException(NamedTuple):
    # This is the key of the [sandbox] table.
    key: Literal["writable", "readable", "env"]
    value: str
    reason: str


def find_exceptions(folder: Folder) -> list[SandboxException]:
    """Return the exceptions that the project's files call for. Paths that this machine lacks are left out."""
    manifests = declared_text(folder) + folder.text(*_MANIFESTS)
    found = [*_docker(folder, manifests), *_npm_registries(folder), *_python_indexes(folder), *_other_sources(folder)]
    for name, (client, socket) in _DATABASE_SOCKETS.items():
        if re.search(client, manifests):
            found.append(SandboxException("writable", socket, f"the tests may use the local {name} server"))
    if re.search(r"ssh://|git@[\w.-]+:", _dependency_sources(folder)):
        reason = "a dependency is fetched over SSH"
        found += [SandboxException("env", "SSH_AUTH_SOCK", reason)]
        found += [SandboxException("readable", f"~/.ssh/{name}", reason) for name in ("config", "known_hosts")]
    present = (one for one in found if one.key == "env" or Path(one.value).expanduser().exists())
    return list({(one.key, one.value): one for one in present}.values())


def _docker(folder: Folder, manifests: str) -> Iterator[SandboxException]:
    scripts = table(folder.json("package.json"), "scripts")
    test_commands = [str(scripts.get(name)) for name in ("pretest", "test")]
    test_commands += re.findall(r"(?m)^(?:test|check)\s*:.*(?:\n\t.*)*", folder.text("Makefile"))
    if _DOCKER_LIBRARIES.search(manifests) or re.search(r"\bdocker\b", " ".join(test_commands)):
        reason = "the tests use Docker, through which a command can reach the whole machine"
        host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
        if host.startswith("unix://"):
            yield SandboxException("writable", host.removeprefix("unix://"), reason)
        yield SandboxException("readable", "~/.docker", reason)


def _npm_registries(folder: Folder) -> Iterator[SandboxException]:
    reason = "packages come from a private npm registry"
    settings = "\n".join(outer.text(".npmrc", ".yarnrc.yml") for outer in folder.upwards())
    settings = re.sub(r"(?m)^\s*[#;].*", "", settings)
    # A token for the public registry is there to publish with, which no agent should do.
    private = re.findall(rf"(?im)registry(?:server)?\s*[=:]\s*['\"]?(?!{_PUBLIC_NPM})http", settings)
    if private:
        yield SandboxException("readable", "~/.npmrc", reason)
        lines = (line for line in settings.split("\n") if "registry.npmjs.org" not in line)
        yield from (SandboxException("env", name, reason) for name in re.findall(r"\$\{(\w+)", "\n".join(lines)))


def _python_indexes(folder: Folder) -> Iterator[SandboxException]:
    reason = "packages come from a private Python index"
    tool = table(folder.toml("pyproject.toml"), "tool")
    prefixes = [
        template.format(re.sub(r"\W", "_", str(index["name"])).upper())
        for template, indexes in (
            ("UV_INDEX_{}_", table(tool, "uv").get("index")),
            ("POETRY_HTTP_BASIC_{}_", table(tool, "poetry").get("source")),
        )
        for index in map(table, items(indexes))
        if "name" in index and not re.search(r"pypi\.org|pytorch\.org", str(index.get("url", "pypi.org")))
    ]
    private_index = r"(?m)^(?:-i|--(?:extra-)?index-url)[ =]+(?!\S*(?:pypi|pytorch)\.org)(\S+)"
    urls = re.findall(private_index, declared_text(folder))
    names = [prefix + part for prefix in prefixes for part in ("USERNAME", "PASSWORD")]
    yield from (SandboxException("env", name, reason) for name in names + re.findall(r"\$\{(\w+)", " ".join(urls)))
    if prefixes or urls:
        yield SandboxException("readable", "~/.netrc", reason)


def _other_sources(folder: Folder) -> Iterator[SandboxException]:
    for registry in table(folder.toml(".cargo/config.toml"), "registries"):
        reason = "crates come from a private registry"
        yield SandboxException("env", f"CARGO_REGISTRIES_{registry.upper().replace('-', '_')}_TOKEN", reason)
        yield SandboxException("readable", "~/.cargo/credentials.toml", reason)
    private_modules = [prefix.strip("*") for prefix in os.environ.get("GOPRIVATE", "").split(",") if prefix.strip("*")]
    required = folder.text("go.mod").partition("require")[2]
    if any(prefix in required for prefix in private_modules):
        yield SandboxException("readable", "~/.netrc", "Go modules come from a private host")


def _dependency_sources(folder: Folder) -> str:
    """Return the text that says where dependencies come from. A manifest's own `repository` address is left out."""
    package, cargo = folder.json("package.json"), folder.toml("Cargo.toml")
    tables = [package.get("dependencies"), package.get("devDependencies"), cargo.get("dependencies")]
    tables += [table(cargo, "workspace").get("dependencies"), table(folder.toml("pyproject.toml"), "tool", "uv")]
    return " ".join([str(tables), *re.findall(r"(?m)^[^#\n]*git\+ssh://", declared_text(folder))])
