"""Confines the commands that run in a worktree: what they may write, read, reach and find in their environment."""

import logging
import os
import re
import secrets
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from papabot.core.settings import SandboxSettings
from papabot.core.text import listed
from papabot.process.environment import OWN_VARIABLES
from papabot.process.sandbox import advice, locations
from papabot.process.sandbox.advice import ADVICE_OPENING
from papabot.process.sandbox.backends import Backend, choose_backend, mode_of
from papabot.process.sandbox.cli_folders import opened_to
from papabot.process.sandbox.credentials import withheld_variables
from papabot.process.sandbox.network import Network
from papabot.process.sandbox.policy import Access, Folders, Policy, real
from papabot.process.sandbox.private_home import PrivateHome
from papabot.process.sandbox.rules import paths_in, showing_programs, with_rules
from papabot.process.sandbox.user_home import Name, UserHome

__all__ = ["ADVICE_OPENING", "Sandbox", "announce_sandbox", "describe_sandbox", "make_sandbox", "withheld_variables"]

log = logging.getLogger(__name__)
# This variable lists further writable folders, for paths that belong to one machine and not in shared settings.
WRITABLE_VARIABLE = "PAPABOT_SANDBOX_WRITABLE"
# Through a hard link from a shared cache, an edit in one worktree would change the packages of the others.
_COPYING = {
    "UV_LINK_MODE": "copy",
    "pnpm_config_package_import_method": "clone-or-copy",
    "CONDA_ALWAYS_COPY": "true",
    "MAMBA_ALWAYS_COPY": "true",
}


@dataclass(frozen=True)
class Launch:
    """Holds the confined form of one command."""

    argv: list[str]
    # These are the hosts that it has tried to reach in vain.
    refused_hosts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sandbox:
    """Confines the commands of one use of a worktree. With no backend, it can only withhold variables."""

    settings: SandboxSettings = field(default_factory=SandboxSettings)
    backend: Backend | None = None
    policy: Policy | None = None
    home: PrivateHome | None = None
    # Without this, the network is open.
    network: Network | None = None
    # These variables are left out of every command's environment.
    withheld: frozenset[str] = frozenset()
    # These variables are added to it.
    added: Mapping[str, str] = field(default_factory=dict)
    # These are the coding CLIs whose folders are open, and the home in which the agent's variables place them.
    clis: tuple[Sequence[str], UserHome] | None = None
    # These say what commands have met with that belongs in the report. All copies of a sandbox share the list.
    notes: list[str] = field(default_factory=list)

    @property
    def is_active(self) -> bool:
        return self.backend is not None

    @property
    def name(self) -> str:
        return self.backend.name if self.backend else "none"

    def for_agent(self, clis: Sequence[str], env: Mapping[str, str], servers: Iterable[str]) -> "Sandbox":
        """Return the sandbox with the folders of these coding CLIs open, and the servers with these URLs."""
        return replace(self, clis=(clis, UserHome(env)), network=self.network and self.network.with_urls(servers))

    def withholding(self, names: Iterable[str]) -> "Sandbox":
        """Return the sandbox with these variables withheld too, unless the settings name them."""
        return replace(self, withheld=self.withheld.union(names).difference(self.settings.env))

    def passing(self, names: Iterable[str]) -> "Sandbox":
        """Return the sandbox with these variables no longer withheld."""
        return replace(self, withheld=self.withheld.difference(names))

    def lifted(self) -> "Sandbox":
        """Return no sandbox at all, for a command that has the user's home but needs what `setup` has installed."""
        installed = self.home.installed() if self.home else {}
        return Sandbox(added=installed and installed | _COPYING)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.withheld} | dict(self.added)
        if any(name.startswith("GIT_CONFIG_") for name in self.withheld):
            # git stops if one of the settings that this variable counts is missing.
            kept.pop("GIT_CONFIG_COUNT", None)
        if self.policy is None:
            return kept
        kept |= {"TMPDIR": str(self.policy.folders.tmp), **_COPYING}
        if self.home:
            # A CLI may derive the name of its login in a keychain from the path of its folder.
            unchanged = (*self.settings.env, *(locations.CLI_VARIABLES if self.clis else ()))
            kept |= self.home.variables(kept, self.policy, unchanged)
        return kept | self.network.variables(kept) if self.network else kept

    @contextmanager
    def launch(self, argv: Sequence[str], env: Mapping[str, str]) -> Iterator[Launch]:
        """Yield the confined form of a command, which must have ended by the end of the block."""
        if self.backend is None or self.policy is None:
            yield Launch(list(argv))
            return
        # The command's own program and files stay visible, and so do those that an agent's variables add.
        changed = {key: value for key, value in env.items() if value != os.environ.get(key)}
        named = [*(Path(word) for word in argv if word.startswith("/")), *paths_in(changed, ("PATH", "PYTHONPATH"))]
        user = self.home.user if self.home else UserHome(os.environ)
        policy, refused, inside = showing_programs(self.policy, user, named), list[str](), list[str]()
        with ExitStack() as stack:
            if self.clis:
                has_mounts = self.backend.has_mounts
                opened = opened_to(*self.clis, self.home, policy, has_mounts=has_mounts, note=self.notes.append)
                policy = stack.enter_context(opened)
            if self.network:
                # asyncio is slow to import.
                from papabot.process.sandbox.proxy import Proxy

                stack.callback(self._note_refused, refused)
                channel = policy.folders.tmp / secrets.token_hex(4)
                inside = stack.enter_context(Proxy(self.network, refused).serving(channel))
            yield Launch([*self.backend.prefix(policy), *inside, *argv], refused)

    def prefix(self, programs: Sequence[Path], readable: Sequence[Path], writable: Path | None) -> list[str]:
        """Return the arguments that confine a command which another program starts, and with it its environment.

        `writable` takes the place of the worktree. A closed network stays closed to it altogether.
        """
        assert self.backend and self.policy
        user = self.home.user if self.home else UserHome(os.environ)
        policy = showing_programs(self.policy, user, programs).showing_in_tmp(readable)
        policy = policy.granting(
            Access.READ, [p for p in readable if policy.hidden_by(real(p)) and real(p) != user.path]
        )
        if writable:
            folders = replace(policy.folders, worktree=writable, git=readable[-1])
            policy = replace(policy.granting(Access.WRITE, [writable]), folders=folders)
        env = replace(self, network=None).environment(os.environ)
        removed = (word for name in os.environ if name not in env or name in OWN_VARIABLES for word in ("-u", name))
        changed = (f"{name}={value}" for name, value in env.items() if value != os.environ.get(name))
        return ["env", *removed, *changed, *self.backend.prefix(policy)]

    def _note_refused(self, hosts: list[str]) -> None:
        if hosts:
            self.notes.append(f'the sandbox refused {listed(sorted(hosts), 10)}; "hosts" under [sandbox] opens a host')

    def exit_code(self, code: int) -> int:
        """Return the code as it would be without the sandbox, where death by a signal is negative."""
        is_signal = self.backend and self.backend.reports_signals_as_codes and 0 < code - 128 <= signal.SIGSYS
        return 128 - code if is_signal else code

    def start_error(self, program: str, env: Mapping[str, str], output: str) -> str | None:
        """Return why the backend could not start the program, if that is what a failed command's output says."""
        label = self.backend and self.backend.error_label
        if not (label and self.policy and output.startswith(label) and "\n" not in output):
            return None
        reason = output.removeprefix(label).removeprefix("execvp ")
        if re.search(rf"(^|'){re.escape(program)}[:']", reason):
            return reason
        # A command's own bubblewrap fails in the same words as ours, so ours is tried once more by itself.
        with self.launch(["/bin/sh", "-c", ":"], env) as trial:
            folder = self.policy.folders.worktree
            done = subprocess.run(trial.argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        return reason if done.returncode else None

    def explain(self, output: str, refused_hosts: Sequence[str] = ()) -> str | None:
        """Return which setting to change, if a failed command's output suggests that the sandbox was in its way."""
        needs = advice.variables_needed(output, self.withheld)
        needs += advice.network_needed(output, refused_hosts, self.network.ports) if self.network else []
        needs += advice.mode_needed(output) if self.backend and self.backend.has_mounts else []
        needs += advice.paths_needed(output, self.policy, self.home) if self.policy else []
        return advice.advice(needs)


def make_sandbox(
    settings: SandboxSettings,
    root: Path,
    folders: Folders,
    protected: Sequence[Path] = (),
    git_files: Mapping[str, str] = {},
) -> Sandbox:
    """Build the sandbox for a worktree, and bring its home up to date. No command may be running there.

    The settings' paths are relative to `root`. It and the `protected` paths are readable wherever they lie.
    `git_files` has the texts of git's settings in the home. Raises BadInput if a backend is demanded and none works.
    """
    backend = choose_backend(settings).backend
    withheld = frozenset(withheld_variables(settings))
    if backend is None:
        return Sandbox(settings, withheld=withheld)
    readable, writable = (
        [Path(os.path.normpath(root / os.path.expanduser(path))) for path in paths]  # noqa: PTH111
        for paths in (settings.readable, _writable(settings))
    )
    # A name with a suffix is a file or a socket. A folder in its place would keep its server from starting.
    for folder in (*(path for path in writable if not path.suffix), folders.scratch, folders.tmp):
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    network = None if settings.hosts is None else Network(frozenset(settings.hosts), frozenset(settings.ports))
    user = UserHome(os.environ)
    home = PrivateHome(folders.home, user, [*settings.env, *settings.readable]) if backend.opens("home") else None
    borrowed = []
    if home:
        borrowed = home.borrow()
        for name, text in git_files.items():
            home.add_settings(Name(name), text)
        if backend.opens("caches"):
            home.share(folders.caches, has_network=network is None)
        for path in (*readable, *writable):
            home.open(path, is_writable=path in writable)
        home.write()
        if not backend.has_mounts:
            # A tool that looks in the worktree's parent folders finds these by name, and stops if it cannot read them.
            copied = (name for name, has_lost_password in home.settings.items() if not has_lost_password)
            borrowed += [user.source(name) for name in copied if str(name) not in git_files]
    policy = with_rules(
        Policy(folders, has_network=network is None),
        user,
        needed=[root, folders.git, *protected, *borrowed],
        readable=readable,
        writable=writable,
        passed_variables=settings.env,
    )
    # The original of a copy that has lost its password may lie in a toolchain, or behind a link in a plain folder.
    with_passwords = [name for name, has_lost_password in home.settings.items() if has_lost_password] if home else []
    originals = {real(user.source(name)) for name in with_passwords} - {real(path) for path in (*readable, *writable)}
    policy = policy.granting(Access.HIDDEN, originals)
    return Sandbox(settings, backend, policy, home, network, withheld)


def announce_sandbox(settings: SandboxSettings) -> None:
    """Warn if no backend works, and name the withheld variables. Raises BadInput if the settings demand a backend."""
    if reason := choose_backend(settings).advice:
        log.warning("agents and checks are not confined, since %s", reason)
    if names := withheld_variables(settings):
        log.warning(
            'the sandbox withholds %s. An agent keeps its own provider\'s, and "env" under [sandbox] passes one on',
            listed(names, len(names)),
        )


def describe_sandbox(settings: SandboxSettings) -> str:
    """Return a text that changes with the backend, and with every setting that opens something to a command."""
    backend = choose_backend(settings).backend
    return ascii((backend and backend.name, mode_of(settings) == "off", _writable(settings), settings))


def _writable(settings: SandboxSettings) -> list[str]:
    return [*settings.writable, *filter(None, os.environ.get(WRITABLE_VARIABLE, "").split(os.pathsep))]
