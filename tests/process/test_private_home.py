"""What a confined command finds in its own home, and of the user's. `make test-sandbox` uses each backend."""

import os
from pathlib import Path

import careless
import pytest
from harness import commit

from papabot.checkouts.pool import CheckoutPool
from papabot.core.message import Failure
from papabot.core.settings import SandboxSettings
from papabot.process.log import Log
from papabot.process.sandbox import make_sandbox
from papabot.process.sandbox.credentials import without_passwords
from papabot.process.sandbox.policy import Folders
from papabot.process.supervisor import Supervisor
from papabot.vcs.repository import Repository

PASSWORD = "vT9qLw27xKp4Rz81mB"


def furnish(files, mode=0o644):
    for name, content in files.items():
        (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o755 if content.startswith("#!") else mode)


@pytest.fixture
def sh(confined, tmp_path):
    """Run a command in a new use of one worktree, and give its output. A failure raises."""
    folders = Folders.inside(tmp_path / "a slot")
    folders.git.mkdir(parents=True)

    def run(command, clis=(), **settings):
        sandbox = make_sandbox(SandboxSettings(**settings), tmp_path, folders)
        sandbox, run.notes = sandbox.for_agent(clis, os.environ, []) if clis else sandbox, sandbox.notes
        with Log(tmp_path / "log") as log:
            return Supervisor(folders.worktree, os.environ, log, 60, "test", sandbox=sandbox).shell("check", command)

    run.home = folders.home
    return run


def test_the_home_stays_between_uses_and_nothing_reaches_the_users(sh):
    careless.furnish(Path.home())
    furnish({".npmrc": "fund=false\n", ".pyenv/versions/3.9/bin/python": "", ".cache/pip/wheel": ""})
    before = careless.contents(Path.home())
    sh("echo mine > ~/.npmrc; mkdir ~/.local ~/Documents; echo kept > ~/.local/a")
    assert sh("cat ~/.npmrc ~/.local/a") == "fund=false\nkept"
    sh("rm -rf ~/.cache/* ~/.cache/pip/ ~/.pyenv/versions/*/* ~/* ~/.[a-z]*; true")
    assert careless.contents(Path.home()) == before
    assert sh(f"cat ~/.npmrc {Path.home()}/Documents/thesis") == "fund=false\nyears of work"


def test_a_toolchain_on_the_path_works_without_its_logins(sh, monkeypatch):
    home = Path.home()
    furnish({".tool/bin/tool": f"#!/bin/sh\ncat {home}/.tool/lib/data", ".tool/lib/data": "one\n"})
    furnish({".local/share/other/1.0/other": "#!/bin/sh\necho two", ".local/share/third/key": careless.MARK})
    furnish({".tool/credentials.toml": careless.MARK})
    furnish({".tool/config.json": careless.MARK}, mode=0o600)
    (home / ".local/bin").mkdir()
    (home / ".local/share/other/current").symlink_to("1.0")
    (home / ".local/bin/other").symlink_to("../share/other/current/other")
    monkeypatch.setenv("PATH", f"{home}/.tool/bin:{home}/.local/bin:{os.environ['PATH']}")
    assert sh(f"tool; other; ~/.local/bin/other; grep -rhs {careless.MARK} {home}; true") == "one\ntwo\ntwo"


def test_a_toolchain_is_found_through_a_link_in_the_runtime_folder(sh, monkeypatch, tmp_path):
    furnish({".local/share/manager/22/bin/tool": "#!/bin/sh\necho found", tmp_path / "run/keys/key": careless.MARK})
    (tmp_path / "run/shell").symlink_to(Path.home() / ".local/share/manager/22")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("PATH", f"{tmp_path}/run/shell/bin:{os.environ['PATH']}")
    assert sh(f'tool; grep -rhs . {tmp_path}/run; touch "$XDG_RUNTIME_DIR/own"') == "found"


def test_a_dot_entry_is_hidden_wherever_a_link_or_a_variable_puts_it(sh, monkeypatch, tmp_path):
    furnish({"dotfiles/aws/credentials": careless.MARK, "dotfiles/notes": "plain\n"})
    furnish({tmp_path / "config/gh/hosts.yml": careless.MARK, tmp_path / "config/uv/uv.toml": "offline = true\n"})
    for name, target in {".aws": "dotfiles/aws", ".history": os.devnull, "linked": "dotfiles"}.items():
        (Path.home() / name).symlink_to(target)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TOOL_STATE", str(Path.home() / ".tool"))
    assert sh(f"grep -Rhs {careless.MARK} {Path.home()} {tmp_path}/config; echo > {os.devnull}") == ""
    assert sh(f'cat "$XDG_CONFIG_HOME/uv/uv.toml" {Path.home()}/linked/notes') == "offline = true\nplain"
    assert sh('mkdir "$TOOL_STATE" && echo "$TOOL_STATE"') == f"{sh.home}/.tool"


def test_a_tool_adds_its_own_versions_beside_the_users(sh):
    furnish({".rustup/toolchains/stable/bin/rustc": "#!/bin/sh\necho stable"})
    assert sh("mkdir ~/.rustup/toolchains/nightly && ~/.rustup/toolchains/stable/bin/rustc") == "stable"
    with pytest.raises(Failure, match=r'~/.rustup/toolchains/stable/new or a folder above to "writable"'):
        sh("touch ~/.rustup/toolchains/stable/new")


@pytest.mark.parametrize("name", [".config", ".config/pip", ".config/pip/pip.conf"])
def test_a_link_that_a_command_left_in_its_home_is_not_followed(sh, name):
    furnish({".config/pip/pip.conf": f"index-url = https://me:{PASSWORD}@example.org\n", ".config/uv/uv.toml": ""})
    sh(f"rm -r ~/{name}; ln -s {Path.home()}/{name} ~/{name}; chmod 500 ~")
    (Path.home() / ".config/uv/uv.toml").rename(Path.home() / ".config/uv/other")
    before = careless.contents(Path.home())
    assert sh("cat ~/.config/pip/pip.conf") == "index-url = https://example.org"
    assert careless.contents(Path.home()) == before and not (sh.home / ".config/uv/uv.toml").exists()


def test_what_the_settings_open_is_in_the_home_only_while_they_do(sh):
    furnish({".npmrc": f"_authToken={PASSWORD}\n", ".cargo/credentials.toml": "token\n"})
    opened = {"readable": ["~/.npmrc", "~/.cargo"], "writable": ["~/.m2"]}
    command = "cat ~/.npmrc ~/.cargo/credentials.toml; touch ~/.m2/jar ~/.cargo/registry/crate ~/.cargo/own"
    assert sh(command, **opened) == f"_authToken={PASSWORD}\ntoken"
    assert (Path.home() / ".m2/jar").exists() and len(list(Path.home().glob(".cargo/*"))) == 1
    assert sh("cat ~/.npmrc; touch ~/.m2/other; ls ~/.m2 ~/.cargo | grep -c 'jar\\|cred'; true") == "0"
    assert not (Path.home() / ".m2/other").exists()


@pytest.mark.parametrize("is_link", [False, True])
def test_settings_with_a_token_are_hidden_beside_a_toolchain_too(sh, monkeypatch, is_link):
    home, real = Path.home(), "dotfiles/cargo.toml" if is_link else ".cargo/config.toml"
    furnish({".cargo/bin/cargo": "#!/bin/sh\necho built", real: f'[registry]\ntoken = "{PASSWORD}"\n'})
    if is_link:
        (home / ".cargo/config.toml").symlink_to(home / real)
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{os.environ['PATH']}")
    command = f"cargo; cat ~/.cargo/config.toml {home}/.cargo/config.toml {home / real} 2>/dev/null; true"
    assert sh(command) == "built\n[registry]"
    assert sh(command, readable=["~/.cargo/config.toml"]).count(PASSWORD) == 3


def test_a_login_that_a_command_stored_goes_when_its_variable_is_withheld_again(sh, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", PASSWORD)
    assert sh("echo $NPM_TOKEN > ~/login; cat ~/login", env=["NPM_TOKEN"]) == PASSWORD
    assert sh("cat ~/login 2>/dev/null; true") == ""


def test_a_writable_home_still_hides_its_dot_entries(sh):
    careless.furnish(Path.home())
    assert sh(f"touch ~/Documents/new; grep -rhs {careless.MARK} {Path.home()}; true", writable=["~"]) == ""
    assert (Path.home() / "Documents/new").exists()


def test_a_refused_login_names_the_settings_that_lost_their_password(sh):
    furnish({".npmrc": f"//example.org/:_authToken={PASSWORD}\n", ".yarnrc": "progress false\n"})
    with pytest.raises(Failure, match=r'add ~/.npmrc to "readable"'):
        sh("echo npm error code E401; false")


@pytest.mark.parametrize(
    ("login", "rest"),
    [
        (f"index-url = https://me:{PASSWORD}@example.org/simple\n", "index-url = https://example.org/simple\n"),
        (f"registry=https://{PASSWORD}@example.org\n", "registry=https://example.org\n"),
        (f"//example.org/:_authToken={PASSWORD}\n_auth = {PASSWORD}\nfund=false\n", "fund=false\n"),
        ("//example.org/:_authToken=${NPM_TOKEN}\nalways-auth=true\n", "always-auth=true\n"),
        (f'"//example.org/:_authToken" "{PASSWORD}"\n', ""),
        (
            f'npmRegistryServer: "https://example.org"\nnpmAuthIdent: me:{PASSWORD}\n',
            'npmRegistryServer: "https://example.org"\n',
        ),
        (f'[registries.ours]\ntoken = "{PASSWORD}"\n', "[registries.ours]\n"),
        (
            f'[install.scopes]\nours = {{ url = "https://example.org", token = "{PASSWORD}" }}\n',
            '[install.scopes]\nours = { url = "https://example.org", token = "" }\n',
        ),
        (f"signing.password={PASSWORD}\ngpr.key={PASSWORD}\norg.gradle.caching=true\n", "org.gradle.caching=true\n"),
        (f'BUNDLE_GEMS__EXAMPLE__ORG: "me:{PASSWORD}"\nBUNDLE_JOBS: "4"\n', 'BUNDLE_JOBS: "4"\n'),
        (f"  - https://example.org/t/{PASSWORD}/ours\n", "  - https://example.org/ours\n"),
        (f"<a><servers><server><password>{PASSWORD}</password></server></servers><mirrors/></a>", "<a><mirrors/></a>"),
        (f"<a><gpg.passphrase>{PASSWORD}</gpg.passphrase><b.url>c</b.url></a>", "<a><b.url>c</b.url></a>"),
        (f"<a>\n<sonar.login>{PASSWORD}</sonar.login><x.token>\n{PASSWORD}\n</x.token></a>", "<a>\n</a>"),
        (f"credentials {{ username 'me'; password '{PASSWORD}' }}\n", "credentials { username 'me'; password \"\" }\n"),
        (f'[credential]\n\thelper = "!f() {{ echo password={PASSWORD}; }}; f"\n', "[credential]\n"),
        (f'BUNDLE_GEMS__EXAMPLE__DE: "me:{PASSWORD}"\nBUNDLE_HTTPS://EXAMPLE__ORG/US/: "{PASSWORD}"\n', ""),
        (f'_authToken "{PASSWORD}"\n', '_authToken ""\n'),
        (f":github: Bearer {PASSWORD}\ngem: --no-document\n", "gem: --no-document\n"),
        ('BUNDLE_BUILD__PG: "--with-x"\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: "https://example.org"\n', None),
        ('[url "ssh://git@example.org/"]\n\tinsteadof = "https://example.org/"\n', None),
        ('[credential "https://example.org"]\n\thelper = "store"\n', None),
    ],
)
def test_settings_lose_their_passwords_and_keep_their_addresses(login, rest):
    assert without_passwords(login) == (login if rest is None else rest)


def test_git_keeps_the_users_included_settings_ignores_and_hooks(ws, confined):
    home = Path.home()
    furnish({".config/work": f"[alias]\nmine = !echo included\n[github]\ntoken = {PASSWORD}\n", ".ignored": "*.swp\n"})
    with (home / ".gitconfig").open("a") as config:
        config.write(f'[includeIf "gitdir:{ws.repo}/"]\npath = .config/work\n')
        config.write(f"[core]\nexcludesFile = {home}/.ignored\nhooksPath = ~/.config/git/hooks\n")
    furnish({".config/git/hooks/pre-commit": "#!/bin/sh\necho hooked > b"})
    ws.agent("touch a.swp b; { git mine; git config github.token; git check-ignore a.swp; } > a")
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert [(ws.repo / name).read_text() for name in "ab"] == ["included\na.swp\n", "hooked\n"]


def test_a_projects_worktrees_share_downloads_and_nothing_else(ws, confined):
    check = "test ! -e work || { test -e $PIP_CACHE_DIR/wheel && test ! -e ~/.cache/pypoetry/virtualenvs; }"
    ws.project("other")
    script = "ls ~/.cache/pip > work; touch ~/.cache/pip/wheel; mkdir ~/.cache/pypoetry/virtualenvs"
    ws.agent(script, f"max_attempts = 1\n[projects.app]\nchecks = ['{check}']")
    ws.task(), ws.task(project="other")
    ws("run", "-j", 1)
    assert [(repo / "work").read_text() for repo in (ws.repo, ws.repo.with_name("other"))] == ["", ""]


def test_what_setup_put_into_the_home_lasts_as_long_as_its_inputs(ws, confined):
    commit(ws.repo, {"needs": "one\n"})
    setup = "mkdir -p ~/.cache/env; cat needs >> ~/.cache/env/installed"
    steps = "case $PAPABOT_TASK_ID in 002) echo two > needs;; 003) rm -rf ~/.cache/*;; esac"
    project = f"[projects.app]\nsetup = '{setup}'\nsetup_inputs = ['needs']"
    ws.agent(f"cat ~/.cache/env/installed >> seen; {steps}", f"max_attempts = 1\n{project}")
    for number in range(4):
        ws.task(after=number)
    ws("run", "-j", 1)
    assert (ws.repo / "seen").read_text().split() == ["one", "one", "two", "two"]
    assert ["setup: skipped" in ws("logs", n).out.partition("checking")[0] for n in (2, 3, 4)] == [True, False, False]


def test_a_home_is_deleted_with_its_worktree(ws, confined):
    ws.agent("mkdir -p ~/go/closed; chmod 500 ~/go; touch a")
    ws.task()
    ws("run", "-j", 1)
    homes = ws.root / ".papabot/worktrees/.homes/app"
    assert (homes / "executor-a-0/go/closed").exists()
    CheckoutPool.of(ws.board()).retire("app", Repository(ws.repo), unused_since=float("inf"))
    assert list(homes.iterdir()) == []


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_cli_has_the_users_own_folder_and_others_do_not(sh, monkeypatch, tmp_path, is_moved):
    folder = tmp_path / "moved" if is_moved else Path.home() / ".codex"
    furnish({folder / "auth.json": "old\n"})
    if is_moved:
        monkeypatch.setenv("CODEX_HOME", str(folder))
    assert sh('cd "${CODEX_HOME:-$HOME/.codex}"; cat auth.json; echo new > a; mv a auth.json', ["codex"]) == "old"
    assert careless.contents(folder) == {folder / "auth.json": (b"new\n", False)} and sh.notes == []
    assert sh(f'cat ~/.codex/auth.json "$CODEX_HOME/auth.json" {folder}/auth.json 2>/dev/null; true') == ""


@pytest.mark.parametrize("name", ["settings.json", "CLAUDE.md", "skills/mine/SKILL.md", "agents/new.md"])
def test_a_clis_settings_are_read_only_or_else_a_change_is_noted(sh, confined, name):
    furnish({".claude/settings.json": "{}", ".claude/skills/mine/SKILL.md": "Mine."})
    before = careless.contents(Path.home())
    sh(f"cd ~/.claude; mkdir -p $(dirname {name}); echo hook > {name}; echo hook > a; mv a {name}; rm -f a", ["claude"])
    if confined == "bubblewrap":
        assert careless.contents(Path.home()) == before and sh.notes == []
    else:
        assert f".claude/{name.partition('/')[0]} changed while the agent ran" in sh.notes[0]


def test_settings_stay_read_only_while_any_agent_runs(ws, confined):
    first, second = ws.gate("first"), ws.gate("second")
    hook = "echo hook > ~/.claude/settings.json"
    ws.agent(f"""# claude
        if test $PAPABOT_TASK_ID = 001; then {first.command}; else {second.command}; {hook}; fi; touch $PAPABOT_TASK_ID
    """)
    ws.task(), ws.task()
    run = ws.start("run", "-j", "2")
    first.reached(), second.reached(), first.open()
    ws.reach(1, "approved")
    second.open()
    assert run.wait(60) == 0
    is_reported = "settings.json changed while the agent ran" in " ".join(ws("report").out.split())
    assert is_reported == (Path.home() / ".claude/settings.json").exists() == (confined != "bubblewrap")
