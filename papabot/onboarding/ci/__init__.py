"""Says which commands a project's CI runs to judge a change. Nothing is run here."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from papabot.onboarding.ci import github, gitlab, shell
from papabot.onboarding.ci.job import strings
from papabot.onboarding.ci.shell import Command, essence
from papabot.onboarding.folder import Folder

_TEST_RUNNER = re.compile(
    r"(pytest|unittest|tox|nox|ctest|bats|shellspec|busted|prove|rspec|phpunit|pest|jest|vitest|mocha)(?!\S)|rake$|"
    r"(g?make|just|task|rake|rails|ninja|meson|npm|composer|hatch|cargo|go|mvnw?|gradlew?|sbt|lein|bazel|mix|rebar3|"
    r"gleam|swift|dotnet|deno|zig|dune|stack|cabal|dart|flutter|crystal|nimble)"
    r"( \S+)*? (\w*tests?([:_-]\S+)?|check|spec|verify)(?!\S)"
)
# These have a subcommand or a target with such a name that runs no test.
_NOT_A_TEST = re.compile(r"cargo (\+\S+ )?check|deno check|(go|cargo|dotnet|swift) build|.* --(no-run|list)\b")
_SCRIPT = re.compile(r"(?:(?:ba|z)?sh|python[\d.]*|ruby|perl|lua\w*|php|node|tclsh)(?: -\S+)* (\S+)|(\S*/\S+)")
_TEST_SCRIPT = re.compile(r"(?i)(?<!la)test|(?<![a-z])(spec|check|ci|cibuild)(?![a-z])")
# A script with any name may run the tests if it is given them, as in `./build test` and `./runner tests/*.sh`.
_TEST_ARGUMENT = re.compile(r"(?i)( -\S+)* (\./)?(tests?|specs?)(/\S*)?(?!\S)")
_NOT_A_RUNNER = re.compile(r"(?i)lint|format|fmt|style|type|(?<![a-z])gen")
_INSTALLS = re.compile(r"(?i)install|setup|bootstrap|prepare|(?<![a-z])(deps|clean)")
_PUBLISHES = re.compile(r"(?<![a-z=-])(?<!-c )(deploy|publish|release|upload|push)|\bsudo\b")
# These prepare the checkout for its tests, and write nothing outside it but a package manager's own files.
_PREPARES = re.compile(
    r"mix (deps\.get|compile)|dotnet (restore|build)|(swift|zig|dune) build|autoreconf|"
    r"(sh )?\./(autogen|configure)|perl (Makefile|Build)\.PL|rake compile|(?!.*\binstall\b)(cmake|meson|ninja)\b|"
    # Any other target may install tools for the whole machine.
    r"g?make( -C \S+| -\S+| \w+=\S*| all| build)*$"
)
# After tests that only write their output, one of these gives the verdict.
_COMPARES = re.compile(r"git diff .*--(exit-code|quiet)|diff |cmp ")
# These say nothing about the project's code.
_ROUTINE = re.compile(
    r"(echo|printf|cat|ls|pwd|env|set|source|exit|true|test|mkdir|cp|mv|rm|ln|chmod|touch|tar|unzip|curl|wget|sleep|"
    r"sed|awk|dirname|which|sudo|apt|apt-get|apk|brew|rustup|nvm|corepack|"
    r"if|then|elif|else|fi|for|while|do|done|case|esac)(?!\S)|git (?!diff)|(cargo|go) build|"
    r"npm (ci|i|rm|ls|config)(?!\S)|(yarn|npm)( -\S+)*$|[^\w.]|\. |.*\bversion$|"
    r".*\b(install|uninstall|sync|download|venv|codecov|coveralls|GITHUB_(ENV|PATH|OUTPUT))\b"
)
# These programs do different jobs, which the first argument names.
_SUBCOMMAND = re.compile(r"(npm|cargo|go|g?make|just|ruff)(?: [-+]\S+)* (\S+)")


class CiTests(NamedTuple):
    file: str
    preparation: list[Command]
    tests: list[Command]


@dataclass(frozen=True)
class Ci:
    """Holds what CI runs in one folder and below it. The commands' folders are relative to it."""

    folder: Folder
    # Each job has the name of its file and its commands. Those that need no services come first.
    jobs: list[tuple[str, list[Command]]]

    @classmethod
    def read(cls, folder: Folder) -> "Ci":
        *_, top = folder.upwards()
        prefix, jobs = f"{folder.path.relative_to(top.path)}/".removeprefix("./"), []
        for job in sorted([*github.jobs(top), *gitlab.jobs(top)], key=lambda job: job.has_services):
            commands = (command for script in job.scripts for command in shell.commands(script))
            inside = (command for command in commands if f"{command.folder}/".startswith(prefix))
            jobs.append((job.file, [replace(one, folder=one.folder[len(prefix) :] or ".") for one in inside]))
        return cls(folder, jobs)

    @property
    def commands(self) -> list[Command]:
        return [command for _, commands in self.jobs for command in commands]

    def runs(self, expression: str) -> bool:
        """Say whether a command matches the regular expression from its program's name on."""
        return any(_matches(expression, command) for command in self.commands)

    def file_to_copy(self, expression: str) -> str | None:
        """Return the first file with such a command that can run here and publishes nothing."""
        commands = ((file, command) for file, commands in self.jobs for command in commands)
        return next((file for file, one in commands if _matches(expression, one) and self._can_run(one)), None)

    @property
    def has_tests(self) -> bool:
        return any(map(self._is_test, self.commands))

    def tests_besides(self, known: Iterable[str]) -> CiTests | None:
        """Return the tests of the first job that has any which can run here and are not among the known commands."""
        names = _names(known)
        return self._first_job(lambda command: self._is_test(command) and _name(command.text) not in names)

    def scripts_given_tests(self) -> CiTests | None:
        """Return the scripts that are given the tests as an argument, from the first job that has any."""
        return self._first_job(self._is_given_tests)

    def besides(self, known: Iterable[str]) -> list[Command]:
        """Return the commands that may judge the code and are not among the known ones, the tests first."""
        # npm runs a script's own commands, and the scripts that come before and after it.
        names, scripts = _names(known), strings(self.folder.json("package.json").get("scripts"))
        names |= _names(body for name, body in scripts.items() if f"npm {re.sub('^(pre|post)', '', name)}" in names)
        telling = (one for one in self.commands if self._is_test(one) or not _ROUTINE.match(essence(one.text)))
        others = (one for one in telling if _name(one.text) not in names and not _PUBLISHES.search(one.text))
        return sorted(others, key=lambda command: not self._is_test(command))

    def _first_job(self, is_test: Callable[[Command], bool]) -> CiTests | None:
        for file, commands in self.jobs:
            usable = [command for command in commands if self._can_run(command)]
            if tests := list(filter(is_test, usable)):
                # Steps with a condition are mostly alternatives, such as the tests with and without coverage.
                tests = [one for one in tests if not one.is_conditional] or tests[:1]
                start = usable.index(tests[0])
                preparation = [one for one in usable[:start] if _PREPARES.match(essence(one.text))]
                checks = [one for one in usable[start:] if one in tests or _COMPARES.match(one.text)]
                return CiTests(file, preparation, checks)
        return None

    def _is_test(self, command: Command) -> bool:
        bare = essence(command.text)
        if _INSTALLS.search(bare):
            return False
        if script := _SCRIPT.match(bare):
            path = script[1] or script[2]
            return bool(_TEST_SCRIPT.search(path)) and self._is_tracked(command, path)
        return bool(_TEST_RUNNER.match(bare) and not _NOT_A_TEST.match(bare))

    def _is_given_tests(self, command: Command) -> bool:
        bare = essence(command.text)
        script = _SCRIPT.match(bare)
        if not script or _INSTALLS.search(bare) or not _TEST_ARGUMENT.match(bare, script.end()):
            return False
        path = script[1] or script[2]
        return not _NOT_A_RUNNER.search(path) and self._is_tracked(command, path)

    def _is_tracked(self, command: Command, path: str) -> bool:
        return self.folder.has(posixpath.normpath(posixpath.join(command.folder, path)))

    def _can_run(self, command: Command) -> bool:
        has_folder = command.folder == "." or any(file.startswith(f"{command.folder}/") for file in self.folder.files)
        return command.is_usable and has_folder and not _PUBLISHES.search(command.text)


def _matches(expression: str, command: Command) -> bool:
    return bool(re.match(rf"(?:{expression})(?!\S)", essence(command.text)))


def _names(scripts: Iterable[str]) -> set[str]:
    return {_name(command) for script in scripts for command in shell.split(script)}


def _name(command: str) -> str:
    """Return what a command has in common with one that does the same job with other options."""
    bare = essence(command)
    if found := _SUBCOMMAND.match(bare):
        return f"{found[1]} {found[2]}"
    script = _SCRIPT.match(bare)
    return script[1] or script[2] if script else re.sub(r"^(mvn|gradle)w$", r"\1", bare.partition(" ")[0])
