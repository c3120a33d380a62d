"""Guesses a project's setup and checks from its manifests and its CI.

To support another toolchain in projects whose CI names no test command, add a row to TOOLCHAINS.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from papabot.onboarding.ci import Ci, CiTests
from papabot.onboarding.ci.shell import Command
from papabot.onboarding.folder import Folder
from papabot.onboarding.toolchains import compiled, node, python
from papabot.onboarding.toolchains.guess import Guess, in_folder

# A manifest in one of these folders does not belong to a part of the product.
_NOT_A_PART = re.compile(
    r"(^|/)(\.[^/]*|docs?|examples?|samples?|demos?|bench\w*|fuzz|tests?|testdata|fixtures|templates?|vendor|"
    r"third[_-]party|node_modules|website)(/|$)"
)
_MAX_PART_DEPTH = 2
# CI installs gems for the whole machine, which the sandbox forbids. In a worktree, only `bundle exec` finds them.
_INSTALL_GEMS = "{ bundle check || { bundle config set --local path vendor/bundle && bundle install --quiet; }; }"
_RUBY = re.compile(r"^(bundle exec |(?=rake|rspec|ruby|bin/rails))(.*)")


class Toolchain(NamedTuple):
    # A folder uses the toolchain if one of its files has a name that matches this regular expression.
    manifests: str
    guess: Callable[[Folder], Guess]


def _fixed(test: str, *, wrapper: str = "", setup: str = "", keep: str = "") -> Callable[[Folder], Guess]:
    """Make the guess of a toolchain whose commands never vary, but for a wrapper script in place of its program."""

    def guess(folder: Folder) -> Guess:
        program, arguments = test.split(" ", 1)
        if folder.has(wrapper):
            return Guess(tests=[f"./{wrapper} {arguments}"], keep=keep.split())
        return Guess(
            setup=[setup] if setup else [], setup_inputs=None, tests=[test], keep=keep.split(), tools=[program]
        )

    return guess


def _recipe(program: str, file: str) -> Callable[[Folder], Guess]:
    """Make the guess of a task runner, which is its `test` or `check` recipe."""

    def guess(folder: Folder) -> Guess:
        text = folder.text(*folder.matching(file))
        names = [name for name in ("test", "tests", "check") if re.search(rf"(?m)^{name}\s*:(?!=)", text)]
        return Guess(tests=[f"{program} {name}" for name in names[:1]], tools=[program])

    return guess


TOOLCHAINS = (
    Toolchain(r"pyproject\.toml|setup\.(py|cfg)|requirements[\w.-]*\.txt|manage\.py|Pipfile", python.guess),
    Toolchain(r"package\.json", node.guess),
    Toolchain(r"Cargo\.toml", compiled.cargo),
    Toolchain(r"go\.(mod|work)", compiled.go),
    Toolchain(r"CMakeLists\.txt", compiled.cmake),
    Toolchain(r"pom\.xml", _fixed("mvn --batch-mode --quiet verify", wrapper="mvnw")),
    Toolchain(r"(build|settings)\.gradle(\.kts)?", _fixed("gradle --no-daemon check", wrapper="gradlew")),
    Toolchain(r"[^/]+\.slnx?", _fixed("dotnet test")),
    Toolchain(r"mix\.exs", _fixed("mix test", setup="mix deps.get", keep="/deps /_build")),
    Toolchain(r"Package\.swift", _fixed("swift test", keep="/.build")),
)
# These are asked in order, and only while no test has been found.
FALLBACKS: tuple[Callable[[Folder], Guess], ...] = (
    _recipe("make", "Makefile|GNUmakefile|makefile"),
    _recipe("just", "[jJ]ustfile"),
    # Python needs no manifest.
    python.guess,
    # This comes last, since a script that is given the tests may only write or count them.
    lambda folder: _copy(folder, Ci.read(folder).scripts_given_tests()),
)
# Only CI can say how a project with one of these is tested, whatever other toolchains it has.
_OTHER_MANIFESTS = r"Gemfile|composer\.json"


def detect(folder: Folder) -> Guess:
    """Guess from the folder's own manifests, and from those of parts such as `backend/` that they do not cover."""
    found, has_own_tests = Guess(), False
    for toolchain in TOOLCHAINS:
        own = toolchain.guess(folder) if folder.matching(toolchain.manifests) else Guess()
        has_own_tests |= bool(own.tests)
        if own.checks:
            found.include(own)
        if not own.tests:
            for name in _parts(folder, toolchain):
                if (part := toolchain.guess(folder.inner(name))).tests:
                    found.include(part, name)
    ci = Ci.read(folder)
    # Python needs no manifest, and its guess also installs the pytest that CI runs.
    if not found.tests and ci.runs("pytest|tox|nox") and (guess := python.guess(folder)).tests:
        found.include(guess)
    # The tests of a part, such as the bindings of a C library, say little about the rest.
    is_untested = not has_own_tests and folder.has("CMakeLists.txt", "meson.build", "configure.ac")
    if not found.tests or is_untested or folder.matching(_OTHER_MANIFESTS):
        found.include(_copy(folder, ci.tests_besides(found.checks)))
    for fallback in FALLBACKS:
        if not found.tests and (guess := fallback(folder)).tests:
            found.include(guess)
    # A project's own command, which `init` asks for, will need its packages.
    if not found.checks and folder.has("package.json"):
        found.include(node.guess(folder))
    return found


def left_to_ci(folder: Folder, guess: Guess) -> list[str]:
    """Return the commands that CI runs to judge a change, and that the guess has no counterpart of."""
    commands = Ci.read(folder).besides([*guess.setup, *guess.checks])
    return list(dict.fromkeys(in_folder(command.folder, command.text) for command in commands))


def _copy(folder: Folder, job: CiTests | None) -> Guess:
    """Make a guess of the test commands that only CI names, with the steps that prepare for them."""
    if job is None:
        return Guess()
    found = Guess(copied_from=job.file)

    steps = [*job.preparation, *job.tests]
    if folder.has("Gemfile") and any(_RUBY.match(command.text) for command in steps):
        found.include(Guess(setup=[_INSTALL_GEMS], setup_inputs=None, keep=["/.bundle", "/vendor/bundle"]))
    # CI usually leaves this step to an action.
    if folder.has("composer.json"):
        found.include(Guess(setup=["composer install --no-interaction"], setup_inputs=None, keep=["/vendor"]))

    def line(command: Command) -> str:
        text = _RUBY.sub(r"bundle exec \2", command.text) if folder.has("Gemfile") else command.text
        return replace(command, text=text).with_variables

    for command in job.preparation:
        found.include(Guess(setup=[line(command)], setup_inputs=None), command.folder)
    found.tests = list(dict.fromkeys(in_folder(command.folder, line(command)) for command in job.tests))
    programs = (command.text.partition(" ")[0] for command in steps)
    found.tools = list(dict.fromkeys(program for program in programs if re.fullmatch(r"[\w.+-]+", program)))
    return found


def has_manifest(folder: Folder) -> bool:
    """Say whether the folder could be a project of its own. One that holds only tests or docs is not."""
    is_part = not _NOT_A_PART.search(folder.path.name)
    # Each folder of a CMake project has a CMakeLists.txt, so that file does not count.
    manifests = [toolchain.manifests for toolchain in TOOLCHAINS if toolchain.guess is not compiled.cmake]
    return is_part and any(map(folder.matching, ["Makefile", _OTHER_MANIFESTS, *manifests]))


def _parts(folder: Folder, toolchain: Toolchain) -> list[str]:
    """Return the outermost folders inside this one that have a manifest of the toolchain."""
    manifests = folder.matching(rf"([^/]+/){{1,{_MAX_PART_DEPTH}}}({toolchain.manifests})")
    parents = {PurePosixPath(name).parent for name in manifests}
    outermost = (str(parent) for parent in parents if parents.isdisjoint(parent.parents))
    return sorted(name for name in outermost if not _NOT_A_PART.search(name))
