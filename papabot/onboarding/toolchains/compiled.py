"""Guesses the checks of Rust and Go projects. Their tools fetch and build by themselves, so there is no setup."""

import re

from papabot.onboarding.toolchains.folder import Folder, table
from papabot.onboarding.toolchains.guess import Guess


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
