import shutil

import pytest
from harness import commit, git, until
from teams import lines, prompt, team

from papabot.checkouts.checkout import open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.core.message import Failure
from papabot.core.names import Key
from papabot.core.settings import ProjectSettings
from papabot.scheduling.desk import AttemptId
from papabot.vcs.repository import Repository


class Slot:
    """One worktree whose setup installs each word of the file `deps`, and makes an ignored and an untracked file."""

    def __init__(self, ws):
        self.ws, self.log = ws, ws.root / "log"
        self.head = commit(ws.repo, {"deps": "a b", ".gitignore": "*.so\n"})
        install = "mkdir -p .venv gen; for d in $(cat deps); do touch .venv/$d; done; touch 'x [1].so' gen/made"
        self.rules = ProjectSettings(setup=f"{install}; echo ran; test ! -e broken", setup_inputs=("deps",))
        self.pool = CheckoutPool.of(ws.board())

    def prepare(self, files=None, **options):
        """Return whether setup ran."""
        self.head = commit(self.ws.repo, files) if files else self.head
        self.log.unlink(missing_ok=True)
        attempt, repository = AttemptId(key=Key("app", 1), attempt=1), Repository(self.ws.repo)
        with open_checkout(self.pool, "a", repository, attempt, self.rules, log_path=self.log) as (checkout, runner):
            self.path = checkout.path
            checkout.prepare(self.head, self.rules, runner, **options)
        return "\nran\n" in self.log.read_text()

    @property
    def installed(self):
        return sorted(file.name for file in (self.path / ".venv").iterdir())


@pytest.fixture
def slot(ws):
    made = Slot(ws)
    assert made.prepare()
    return made


def test_setup_is_skipped_and_only_what_it_made_is_kept(slot):
    (slot.path / "gen/left-by-an-agent").touch()
    (slot.path / "other.so").touch()
    assert not slot.prepare({"README": "changed"})
    assert slot.installed == ["a", "b"]
    assert [file.name for file in (*slot.path.glob("*.so"), *slot.path.glob("gen/*"))] == ["x [1].so", "made"]


def test_a_dropped_dependency_is_gone(slot):
    assert slot.prepare({"deps": "a"})
    assert slot.installed == ["a"]


def test_setup_runs_again_when_its_result_cannot_be_trusted(slot):
    shutil.rmtree(slot.path / ".venv")
    assert slot.prepare()
    (slot.path / "deps").write_text("an agent has uninstalled them")
    assert slot.prepare()
    (slot.path / "gen/made").write_text("edited")
    assert slot.prepare()
    slot.rules = slot.rules.replace(setup=slot.rules.setup + " # changed")
    assert slot.prepare()
    (slot.path / ".venv/stray").touch()
    assert slot.prepare(fresh=True)
    assert slot.installed == ["a", "b"]
    assert not slot.prepare()


def test_a_failed_setup_is_never_reused(slot):
    for files in ({"deps": "c", "broken": ""}, None):
        with pytest.raises(Failure):
            slot.prepare(files)


def test_without_inputs_setup_always_runs_and_a_changed_manifest_wipes(slot):
    slot.rules = slot.rules.replace(setup_inputs=None)
    assert slot.prepare()
    assert slot.prepare({"deps": "a"})
    assert slot.installed == ["a", "b"]
    assert slot.prepare({"requirements-dev.txt": ""})
    assert slot.installed == ["a"]


@pytest.mark.slow
def test_the_checks_worktree_is_set_up_while_the_agent_works(ws):
    gate, runs = ws.gate(), ws.root / "runs"
    project = f'setup = "basename $PWD >> {runs}"\nsetup_inputs = ["deps"]\nchecks = ["true"]'
    ws.agent(f"{gate.command}; touch work", f"[projects.app]\n{project}")
    ws.task()
    daemon, log = ws.start("run"), ws.root / ".papabot/logs/app/setup.log"
    until(lambda: log.exists() and "the checks passed" in log.read_text())
    gate.open()
    assert daemon.wait(60) == 0 and [name.split("-")[0] for name in runs.read_text().split()] == ["executor", "checks"]


@pytest.mark.parametrize("inputs", ["", 'setup_inputs = ["deps"]'])
def test_setup_runs_on_the_earlier_work_and_what_it_makes_is_not_work(ws, inputs):
    commit(ws.repo, {"deps": "a\n"})
    dev = "test $PAPABOT_ATTEMPT = 2 || { echo b >> deps; exit 1; }"
    dev += f"; cp installed {ws.root}; git status --short > {ws.root}/status"
    team(ws, ["dev"], project=f'setup = "cp deps installed"\n{inputs}', dev=dev)
    ws.task()
    ws("run", "-j", 1)
    assert lines(ws, "installed") == ["a", "b"] and " M deps" in lines(ws, "status")
    assert git(ws.repo, "show", "--format=", "--name-only") == "deps"


def test_an_agent_starts_and_is_told_if_its_own_work_breaks_the_setup(ws):
    dev = "if test -e bad; then mv bad good; else touch bad; exit 1; fi"
    team(ws, ["dev"], project='setup = "! ls bad"', dev=dev)
    ws.task()
    ws("run")
    assert "## Setup fails" in prompt(ws, 2) and git(ws.repo, "show", "--format=", "--name-only") == "good"


def test_worktrees_are_set_up_while_the_first_agent_works(ws):
    gate = ws.gate()
    project = f'setup = "pwd >> {ws.root}/setups"\nsetup_inputs = ["deps"]\nchecks = ["true"]'
    team(ws, ["dev"], "parallel_checks = 2", project, dev=f"{gate.command}; touch $PAPABOT_TASK_ID")
    ws.task(), ws.task(after=1)
    daemon = ws.start("run", "-j", "3")
    # Two tasks can use no more than two of the three executors.
    until(lambda: len(lines(ws, "setups")) == 4)
    gate.open()
    assert daemon.wait(60) == 0 and len(set(lines(ws, "setups"))) == len(lines(ws, "setups")) <= 5
