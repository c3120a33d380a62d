"""Guesses the checks of Rust, Go and CMake projects. Their tools fetch and build by themselves, so need no setup."""

import re

from papabot.onboarding.ci import Ci
from papabot.onboarding.folder import Folder, table
from papabot.onboarding.toolchains.guess import Guess

_CMAKE_BUILD = "cmake-build"
_TEST_SWITCH = r"((?:\w*(?:BUILD|ENABLE|WITH)_|[a-z\d]+_)?(?:UNIT_?)?TEST(?:S|ING)?)"


def cargo(folder: Folder) -> Guess:
    manifest = folder.toml("Cargo.toml")
    # Without the flag, a workspace that is also a package tests only that package.
    scope = " --workspace" if "workspace" in manifest else ""
    found = Guess(tests=[f"cargo test{scope} --quiet"], keep=["/target"], tools=["cargo"])
    if folder.has("rustfmt.toml", ".rustfmt.toml") or re.search(r"cargo (\+\S+ )?fmt", folder.automation):
        found.linters.append(f"cargo fmt{' --all' if scope else ''} --check")
    configures_clippy = table(manifest, "lints", "clippy") or table(manifest, "workspace", "lints", "clippy")
    if configures_clippy or folder.has("clippy.toml", ".clippy.toml") or "clippy" in folder.automation:
        strict = re.search(r"(-D|--deny)[ =]?warnings", folder.automation)
        found.linters.append(f"cargo clippy{scope} --quiet{' -- -D warnings' if strict else ''}")
    return found


def go(folder: Folder) -> Guess:
    # At the top of a workspace, ./... leaves out the modules. Go is asked for them, so that a new one counts too.
    packages = "$(go list -m -f '{{.Path}}/...')" if folder.has("go.work") else "./..."
    found = Guess(linters=[f"go vet {packages}"], tests=[f"go test {packages}"], tools=["go"])
    if folder.has("go.mod") and folder.matching(r"\.golangci\.(ya?ml|toml|json)"):
        found.linters.append("golangci-lint run")
    return found


def cmake(folder: Folder) -> Guess:
    lists = re.sub(r"#.*", "", folder.text(*folder.matching(r"([^/]+/)?CMakeLists\.txt")))
    is_project = re.search(r"(?im)^\s*project *\(", folder.text("CMakeLists.txt"))
    if not is_project or not re.search(r"(?i)enable_testing *\(|include *\( *CTest", lists):
        return Guess()
    # Many projects offer CMake only to those who embed them, and test with something else.
    ci = Ci.read(folder)
    has_other_tests = ci.has_tests or folder.has("Package.swift", "Cargo.toml", "go.mod")
    if has_other_tests and not (ci.runs("ctest") or (ci.runs("cmake") and ci.runs(r"(make|ninja) (test|check)"))):
        return Guess()
    switches = re.findall(rf"(?i)\boption *\(\s*{_TEST_SWITCH}\s", lists)
    # A switch need not be declared as an option, and then only CI names it.
    in_ci = "\n".join(command.text for command in ci.commands)
    switches += re.findall(rf"(?i) -D ?{_TEST_SWITCH}(?::BOOL)?=[\"']?(?:1|on|true|yes)\b", in_ci)
    options = "".join(f" -D{name}=ON" for name in dict.fromkeys(switches) if not re.search(r"(?i)no_|skip|disa", name))
    build = f"cmake -S . -B {_CMAKE_BUILD}{options} && cmake --build {_CMAKE_BUILD}"
    test = f"ctest --test-dir {_CMAKE_BUILD} --output-on-failure --no-tests=error"
    return Guess(tests=[f"{build} && {test}"], keep=[f"/{_CMAKE_BUILD}"], tools=["cmake"])
