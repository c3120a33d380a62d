"""Guesses a project's setup and checks from its files.

To support another toolchain, add a row to TOOLCHAINS.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from papabot.onboarding.toolchains import compiled, node, python
from papabot.onboarding.toolchains.folder import Folder
from papabot.onboarding.toolchains.guess import Guess

# A manifest in one of these folders does not belong to a part of the product.
_NOT_A_PART = re.compile(
    r"(^|/)(\.[^/]*|docs?|examples?|samples?|demos?|bench\w*|fuzz|tests?|testdata|fixtures|templates?|vendor|"
    r"third[_-]party|node_modules|website)(/|$)"
)
_MAX_PART_DEPTH = 2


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
    Toolchain(r"pom\.xml", _fixed("mvn --batch-mode --quiet verify", wrapper="mvnw")),
    Toolchain(r"(build|settings)\.gradle(\.kts)?", _fixed("gradle --no-daemon check", wrapper="gradlew")),
    Toolchain(r"[^/]+\.slnx?", _fixed("dotnet test")),
    Toolchain(r"mix\.exs", _fixed("mix test", setup="mix deps.get", keep="/deps /_build")),
    Toolchain(r"Package\.swift", _fixed("swift test", keep="/.build")),
)
# These are asked in order, and only while no test has been found.
FALLBACKS = (
    _recipe("make", "Makefile|GNUmakefile|makefile"),
    _recipe("just", "[jJ]ustfile"),
    # Python needs no manifest.
    python.guess,
)


def detect(folder: Folder) -> Guess:
    """Guess from the folder's own manifests, and from those of parts such as `backend/` that they do not cover."""
    found = Guess()
    for toolchain in TOOLCHAINS:
        own = toolchain.guess(folder) if folder.matching(toolchain.manifests) else Guess()
        if own.checks:
            found.include(own)
        if not own.tests:
            for name in _parts(folder, toolchain):
                if (part := toolchain.guess(folder.inner(name))).tests:
                    found.include(part, name)
    for fallback in FALLBACKS:
        if not found.tests and (guess := fallback(folder)).tests:
            found.include(guess)
    # A project's own command, which `init` asks for, will need its packages.
    if not found.checks and folder.has("package.json"):
        found.include(node.guess(folder))
    return found


def has_manifest(folder: Folder) -> bool:
    """Say whether the folder could be a project of its own. One that holds only tests or docs is not."""
    is_part = not _NOT_A_PART.search(folder.path.name)
    return is_part and (folder.has("Makefile") or any(folder.matching(toolchain.manifests) for toolchain in TOOLCHAINS))


def _parts(folder: Folder, toolchain: Toolchain) -> list[str]:
    """Return the outermost folders inside this one that have a manifest of the toolchain."""
    manifests = folder.matching(rf"([^/]+/){{1,{_MAX_PART_DEPTH}}}({toolchain.manifests})")
    parents = {PurePosixPath(name).parent for name in manifests}
    outermost = (str(parent) for parent in parents if parents.isdisjoint(parent.parents))
    return sorted(name for name in outermost if not _NOT_A_PART.search(name))
