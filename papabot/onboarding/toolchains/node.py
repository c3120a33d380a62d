"""Guesses the setup and checks of a JavaScript or TypeScript project."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from papabot.onboarding.ci import Ci
from papabot.onboarding.folder import Folder, items, matching_folders, table
from papabot.onboarding.toolchains.guess import Guess, in_folder, with_local_packages


class _Manager(NamedTuple):
    program: str
    lock_files: tuple[str, ...]
    install_locked: str
    # Without a tracked lock file, the project does not want one.
    install_unlocked: str
    # This runs a program of an installed package.
    execute: str
    # This runs a script in every member of a workspace that has it. Yarn 1 has no such command.
    run_in_members: str | None


_NPM_FLAGS = "--prefer-offline --no-audit --no-fund"
_PNPM = _Manager(
    "pnpm", ("pnpm-lock.yaml",), "install --frozen-lockfile", "install --no-lockfile", "pnpm exec", "pnpm -r run {}"
)
_YARN = _Manager("yarn", ("yarn.lock",), "install --frozen-lockfile", "install --no-lockfile", "yarn run", None)
_MODERN_YARN = _Manager(
    "yarn", ("yarn.lock",), "install --immutable", "install", "yarn run", "yarn workspaces foreach --all -t run {}"
)
_BUN = _Manager(
    "bun",
    ("bun.lock", "bun.lockb"),
    "install --frozen-lockfile",
    "install --no-save",
    "bun run",
    "bun run --filter '*' {}",
)
_NPM = _Manager(
    "npm",
    ("package-lock.json", "npm-shrinkwrap.json"),
    f"ci {_NPM_FLAGS}",
    f"install --no-package-lock {_NPM_FLAGS}",
    "npx --no-install",
    "npm run {} --workspaces --if-present",
)
_MANAGERS = (_PNPM, _YARN, _BUN, _NPM)
_INSTALL_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pnpm-workspace.yaml", ".pnpmfile.cjs")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepublish", "prepare")
# These install scripts read no source file.
_HARMLESS = re.compile(r"(npx )?(-y )?(husky( install)?|simple-git-hooks|lefthook install|only-allow \w+)")
# `npm init` writes a test script that only fails. The others would change files or never end.
_NOT_A_CHECK = re.compile(r"no test specified|--fix\b(?!-)|--write\b|--watch(All)?(?![\w=])")
_TEST_SCRIPTS = ("test", "test:unit", "test:ci")
# A script that CI runs is taken for a linter if its name has one of these words.
_CHECKING_SCRIPT = re.compile(r"lint|check|(?<![a-z])types?(?![a-z])|format|fmt|prettier|knip|tsc")
# Such a name needs no quoting, in the shell or in a regular expression.
_SCRIPT_NAME = re.compile(r"\w[\w:-]*")


class _Linter(NamedTuple):
    # The first of these scripts that the project has is used.
    scripts: tuple[str, ...]
    # Without a script, the command runs if the project depends on this package and has a file that matches `config`.
    package: str = ""
    config: str = ""
    command: str = ""


_LINTERS = (
    _Linter(("lint", "lint:check"), "eslint", r"eslint\.config\.\w+|\.eslintrc(\.\w+)?", "eslint ."),
    _Linter(
        ("format:check", "check:format", "fmt:check", "prettier:check"), "@biomejs/biome", r"biome\.jsonc?", "biome ci"
    ),
    _Linter(
        ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types", "tsc"),
        "typescript",
        r"tsconfig\.json",
        "tsc --noEmit",
    ),
)


def guess(folder: Folder) -> Guess:
    package = folder.json("package.json")
    # A member of a workspace is installed from the workspace's lock file.
    root = next((outer for outer in folder.upwards() if _is_member(outer, folder)), folder)
    manager = _manager(root)
    members = {name: folder.json(f"{name}/package.json") for name in _members(folder)}
    locks = [name for name in manager.lock_files if root.has(name)]
    install = f"{manager.program} {manager.install_locked if locks else manager.install_unlocked}"
    found = Guess(setup=[install], setup_inputs=None, tools=[manager.program])
    if root is not folder:
        found.setup = [f"(cd {'/'.join('..' for _ in folder.path.relative_to(root.path).parts)} && {install})"]
    elif not folder.has("binding.gyp") and not any(map(_builds_on_install, [package, *members.values()])):
        inputs = ["package.json", *(f"/{name}" for name in (*locks, *filter(folder.has, _INSTALL_SETTINGS)))]
        inputs += ["/patches"] if folder.matching("patches/.*") else []
        found.setup_inputs = with_local_packages(inputs, _file_dependencies({".": package} | members))

    def commands(names: tuple[str, ...]) -> list[str]:
        """Return the commands for the first of these scripts that the package has, or else that its members have."""
        # Many test runners keep watching for changes unless CI is set.
        for name in names:
            if name in _checks(package):
                return [f"CI=1 {manager.program} run {name}"]
        for name in names:
            if able := [path for path, member in members.items() if name in _checks(member)]:
                everywhere = len(able) == sum(name in table(member, "scripts") for member in members.values())
                if manager.run_in_members and everywhere:
                    return [f"CI=1 {manager.run_in_members.format(name)}"]
                return [in_folder(path, f"CI=1 {manager.program} run {name}") for path in able]
        return []

    ci = Ci.read(folder)
    in_ci = [name for name in sorted(_checks(package)) if _SCRIPT_NAME.fullmatch(name) and ci.runs(f"npm {name}")]
    found.tests = commands((*(name for name in _TEST_SCRIPTS if name in in_ci), *_TEST_SCRIPTS))
    # Tests import a package by its entry point, which may exist only after a build.
    if any(_entry_is_built(folder.inner(name), member) for name, member in ({".": package} | members).items()):
        found.linters += [] if _test_runs(package, "build") else commands(("build",))
    dependencies = table(package, "dependencies") | table(package, "devDependencies")
    for linter in _LINTERS:
        if _test_runs(package, *_checks(package).intersection(linter.scripts), linter.command.split()[0]):
            continue
        configured = linter.package in dependencies and folder.matching(linter.config)
        found.linters += commands(linter.scripts) or ([f"{manager.execute} {linter.command}"] if configured else [])
    for name in filter(_CHECKING_SCRIPT.search, in_ci):
        added = [command for command in commands((name,)) if command not in found.checks]
        if added and not _test_runs(package, name) and (file := ci.file_to_copy(f"npm {name}")):
            found.include(Guess(linters=added, copied_from=file))
    return found


def _manager(root: Folder) -> _Manager:
    name, _, version = str(root.json("package.json").get("packageManager")).partition("@")
    named = (manager for manager in _MANAGERS if manager.program == name)
    locked = (manager for manager in _MANAGERS if root.has(*manager.lock_files))
    manager = next(named, None) or next(locked, _PNPM if root.has("pnpm-workspace.yaml") else _NPM)
    is_modern = root.has(".yarnrc.yml") or version.partition(".")[0] not in ("", "1")
    return _MODERN_YARN if manager is _YARN and is_modern else manager


def _members(folder: Folder) -> list[str]:
    """Return the folders of a workspace's members."""
    declared = folder.json("package.json").get("workspaces")
    globs = items(declared) or items(table(declared).get("packages"))
    globs = items(folder.yaml("pnpm-workspace.yaml").get("packages")) or globs
    packages = [str(PurePosixPath(name).parent) for name in folder.matching(r".+/package\.json")] if globs else []
    return matching_folders(packages, [str(glob) for glob in globs])


def _is_member(outer: Folder, folder: Folder) -> bool:
    return outer is not folder and str(folder.path.relative_to(outer.path)) in _members(outer)


def _checks(package: dict[str, Any]) -> set[str]:
    """Return the names of the scripts that can serve as checks."""
    return {name for name, script in table(package, "scripts").items() if not _NOT_A_CHECK.search(str(script))}


def _test_runs(package: dict[str, Any], *names: str) -> bool:
    """Say whether the test script runs one of these scripts or programs already."""
    scripts = table(package, "scripts")
    words = re.findall(r"[\w:-]+", " ".join(str(scripts.get(name, "")) for name in ("pretest", "test", "posttest")))
    # A word that ends in a colon is what remains of a pattern, such as `test:*`.
    runs = any(name == word or (word.endswith(":") and name.startswith(word)) for name in names for word in words)
    return runs and "test" in _checks(package)


def _file_dependencies(packages: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Yield the path of each `file:` dependency of these packages, which most package managers copy."""
    for name, package in packages.items():
        for source in (table(package, "dependencies") | table(package, "devDependencies")).values():
            if str(source).startswith("file:"):
                yield posixpath.join(name, source.removeprefix("file:"))


def _builds_on_install(package: dict[str, Any]) -> bool:
    scripts = table(package, "scripts")
    return any(not _HARMLESS.fullmatch(str(scripts[name]).strip()) for name in _INSTALL_SCRIPTS if name in scripts)


def _entry_is_built(folder: Folder, package: dict[str, Any]) -> bool:
    entries = re.findall(r"[\w./-]+\.[cm]?js\b", str([package.get(key) for key in ("main", "module", "exports")]))
    return any(not folder.has(str(PurePosixPath(entry))) for entry in entries)
