"""Lists where toolchains and coding CLIs keep their files, and where credentials usually lie."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

# A location starts with `~`, or with a variable that has a default in this table or else may be unset.
_DEFAULTS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CARGO_HOME": "~/.cargo",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
    "PNPM_HOME": "$XDG_DATA_HOME/pnpm",
    "RUSTUP_HOME": "~/.rustup",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "VOLTA_HOME": "~/.volta",
}

# pip, uv, poetry, pre-commit, yarn, Go's builds, corepack and test browsers all use the cache folder, unless one of
# these variables moves them.
_CACHE = "$XDG_CACHE_HOME"
_MOVED_CACHES = (
    *("$PIP_CACHE_DIR", "$UV_CACHE_DIR", "$POETRY_CACHE_DIR", "$PRE_COMMIT_HOME", "$GOCACHE", "$GOMODCACHE"),
    *("$npm_config_cache", "$NPM_CONFIG_CACHE", "$YARN_CACHE_FOLDER", "$COREPACK_HOME", "$CARGO_TARGET_DIR"),
    *("$CCACHE_DIR", "$SCCACHE_DIR", "$PLAYWRIGHT_BROWSERS_PATH", "$PUPPETEER_CACHE_DIR", "$CYPRESS_CACHE_FOLDER"),
)
_MACOS_CACHES = ("~/Library/Caches", "~/Library/pnpm/store")
# Each of these programs downloads into further folders.
_DOWNLOADS = {
    "bun": ("~/.bun/install/cache",),
    "cargo": ("$CARGO_HOME/registry", "$CARGO_HOME/git"),
    "dotnet": ("~/.nuget/packages",),
    "go": ("$GOPATH/pkg",),
    # Projects usually bring their own mvnw or gradlew, so only Java itself may be installed.
    "java": ("~/.m2/repository", "~/.m2/wrapper", "$GRADLE_USER_HOME"),
    "mise": ("$XDG_DATA_HOME/mise", "$XDG_STATE_HOME/mise"),
    "npm": ("~/.npm",),
    "pnpm": ("$PNPM_HOME/store", "$PNPM_HOME/.tools", "$PNPM_HOME/package-manager-store", "$XDG_STATE_HOME/pnpm"),
    "rustup": ("$RUSTUP_HOME",),
    "uv": ("$UV_PYTHON_INSTALL_DIR",),
    "volta": ("$VOLTA_HOME/tools", "$VOLTA_HOME/tmp"),
    "yarn": ("~/.yarn/berry",),
}

# Each coding CLI keeps its login and its sessions in these folders. It renews a login by replacing the file, so the
# whole folder must be writable.
AGENT_STATE = {
    "aider": ("~/.aider",),
    "auggie": ("~/.augment",),
    "claude": ("$CLAUDE_CONFIG_DIR",),
    "codex": ("$CODEX_HOME",),
    "copilot": ("~/.copilot",),
    "cursor-agent": ("~/.cursor", "$XDG_CONFIG_HOME/cursor"),
    "gemini": ("~/.gemini",),
    "kimi": ("~/.kimi",),
    "opencode": ("$XDG_CONFIG_HOME/opencode", "$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode"),
    "qwen": ("~/.qwen",),
    "vibe-acp": ("~/.vibe",),
}
# These files can hold a key too, but their CLI needs only to read them.
AGENT_FILES = {"claude": ("~/.claude.json",)}

DOCKER = ("~/.docker", "/var/run/docker.sock")
_CREDENTIALS = (
    *("~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials"),
    *("$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/glab-cli", "$XDG_CONFIG_HOME/tea", "$XDG_CONFIG_HOME/hub"),
    *("~/.aws", "~/.azure", "$XDG_CONFIG_HOME/gcloud", "~/.kube", "~/.terraform.d/credentials.tfrc.json"),
    *("~/.oci", "~/.s3cfg", "~/.fly/config.yml", "~/.pulumi/credentials.json", "$XDG_DATA_HOME/com.vercel.cli"),
    *(f"$XDG_CONFIG_HOME/{name}" for name in ("doctl", "hcloud", "netlify", "rclone", "containers/auth.json")),
    *("~/.pypirc", "$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml", "~/.gem/credentials", "~/.pgpass"),
    *("~/.vault-token", "~/.password-store", "$XDG_CONFIG_HOME/op", "$XDG_DATA_HOME/keyrings"),
    # The runtime folder has the sockets of key agents, keyrings, the session bus and rootless containers.
    *("$XDG_RUNTIME_DIR", "/run/podman", *DOCKER),
)
NPMRC = "~/.npmrc"


def expand(locations: Iterable[str], env: Mapping[str, str]) -> list[Path]:
    """Return the paths of the locations, leaving out those whose variable is unset or not an absolute path."""
    paths = []
    for location in locations:
        start, _, rest = location.partition("/")
        if not start.startswith("$"):
            paths.append(Path(location).expanduser())
        elif (value := env.get(start[1:], "")).startswith("/"):
            # GOPATH is a list, and Go downloads into its first folder.
            paths.append(Path(value.partition(os.pathsep)[0], rest))
        elif default := _DEFAULTS.get(start[1:]):
            paths += expand([f"{default}/{rest}"], env)
    return paths


def caches(env: Mapping[str, str]) -> list[Path]:
    """Return the cache and download folders of the toolchains that are installed."""
    installed = [program for program in _DOWNLOADS if shutil.which(program, path=env.get("PATH"))]
    downloads = [location for program in installed for location in _DOWNLOADS[program]]
    on_macos = [folder for folder in expand(_MACOS_CACHES, env) if folder.is_dir()]
    return [*expand([_CACHE, *_MOVED_CACHES, *downloads], env), *on_macos]


def credentials(env: Mapping[str, str]) -> list[Path]:
    """Return the files and folders that hold logins, including those of every coding CLI."""
    of_agents = [location for table in (AGENT_STATE, AGENT_FILES) for found in table.values() for location in found]
    return expand([*_CREDENTIALS, *of_agents, *([NPMRC] if npmrc_has("_auth|_password") else [])], env)


def npmrc_has(key: str) -> bool:
    """Return whether the user's .npmrc sets a key that matches. It is hidden only if it holds a login."""
    with suppress(OSError):
        text = Path(NPMRC).expanduser().read_text("utf-8", "replace")
        return bool(re.search(rf"(?m)^[^#;=\n]*(?:{key})\w*\s*=", text))
    return False
