"""Real daemons on a real board, under random kills, stops and hand moves, while a user commits. `make chaos` runs it.

Tasks come in pairs that pass alone and fail together, some share a line, some are reviewed, and some depend on others.
Some form chains that start early, and are revised and cancelled under their dependants. If this machine has a sandbox,
some go to a careless agent. The check is flaky, and the user breaks the branch once. At the end, each task must have
landed exactly once or be the loser of its pair. Each landed commit must have a stored pass, and only its own change.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import careless
import psutil
from harness import PAPABOT, Driver, commit, git

from papabot.core.names import Key
from papabot.core.settings import SandboxSettings
from papabot.process.sandbox.backends import choose_backend

MINE = {"README": "edited", "untracked": "mine", "ignored": "secret"}
OWN_STATUS = {"M README", "?? untracked", " M diary", "M  diary", "MM diary", "A  diary", "AM diary", "?? diary"}
# Red where both halves of a pair are there, or the user's fault is.
CHECK = 'for a in pairs/*.a; do test ! -e "${a%.a}.b" || exit 1; done; set -- faults/*; test $# = 1 || exit 1'
# Each of these, modulo 50, is a chain of agents' tasks. The first of each leaves a draft, to which its review objects.
CHAINS = (range(16, 20), range(38, 43))
# A task with this number is on the board from the start, so the repairs that papabot adds get higher ones.
LAST_NUMBER = 90_000
# It fails about one run in eight, whatever the tree.
FLAKY = "test $(od -An -N1 -tu1 /dev/urandom) -ge 32 || exit 1"
REVIEW = """test $PAPABOT_ROLE != review || {
test -e drafts/$PAPABOT_TASK_ID && verdict=revise || verdict=approve
echo '{"verdict": "'$verdict'", "findings": [{"change": "Remove the draft"}]}'; exit; }\n"""
PATIENCE_SECONDS = 120
# Appending makes a second landing visible; a second copy of the same file would be no change.
WORK = "n=$(expr $PAPABOT_TASK_ID + 0); mkdir -p done/$((n / 100)); echo $n >> done/$((n / 100))/$n"
# An agent resumes its earlier attempt's files, so it first goes back to the head's.
AGENT_WORK = WORK.replace("echo $n", "git show HEAD:done/$((n / 100))/$n > done/$((n / 100))/$n 2>/dev/null; echo $n")
# Some tasks rightly change what the test expects, which also changes what `setup` installs.
CHANGE_TEST = f"""case $PAPABOT_TASK_ID in *[38]0) {AGENT_WORK}; touch flags/$n
echo "test \\$(ls flags | wc -l) = $(ls flags | wc -l)" > tests/count.sh; exit; esac\n"""
REPAIR = f"test $PAPABOT_TASK_ID -le {LAST_NUMBER} || {{ {AGENT_WORK}; rm -f faults/one; exit; }}\n"
NEEDS_PREDECESSOR = "test -e done/$(((n - 1) / 100))/$((n - 1)) || touch EARLY"
DRAFT = "mkdir -p drafts; touch drafts/$PAPABOT_TASK_ID"
IN_CHAIN = f"""case $(expr $PAPABOT_TASK_ID % 50) in
{"|".join(str(chain[0]) for chain in CHAINS)}) {AGENT_WORK}
if grep -q "Remove the draft" $PAPABOT_PROMPT_FILE; then rm -f drafts/$PAPABOT_TASK_ID; else {DRAFT}; fi; exit;;
{"|".join(str(place) for chain in CHAINS for place in chain[1:])}) {AGENT_WORK}; {NEEDS_PREDECESSOR}; exit;;
esac\n"""
SETUP = 'setup = "mkdir -p .venv && echo flags/* >> .venv/flags"\nsetup_inputs = ["flags"]\n'


def chain_of(number):
    return next((chain for chain in CHAINS if number % 50 in chain), None)


def own_paths(number):
    """The paths that the task's commit must change, and those that it may."""
    paths = {f"done/{number // 100}/{number}"}
    if number > LAST_NUMBER:
        # A flaky check can make a sound branch look red, and there is then no fault to remove.
        return paths, paths | {"faults/one"}
    if number % 50 in (10, 11):
        paths.add(f"pairs/{number // 50}.{'ab'[number % 2]}")
    elif number % 50 in (20, 21, 22):
        paths.add("shared")
    elif number % 50 == 30:
        paths |= {f"flags/{number}", "tests/count.sh"}
    return paths, paths


class Chaos:
    def __init__(self, folder, seed, tasks, kills):
        self.ws, self.random, self.tasks, self.kills = Driver(folder / "work"), random.Random(seed), tasks, kills
        self.board, self.marks, self.home = self.ws.board(), folder / "marks", folder / "home"
        self.is_confined = choose_backend(SandboxSettings()).backend is not None
        self.done, self.daemons, self.stopped = Counter(), {}, []
        self.cancelled_chains, self.is_broken = set(), False
        self.disturbances = {self.kill: 10, self.suspend: 1, self.move: 2, self.commit: 1}
        self.roles = {"coordinator": ["coordinate"]} | {name: ["execute", "--as", name] for name in "abc"}

    def set_up(self, top="", project=""):
        ws = self.ws
        # This starts no process, since one that was killed would look like a stale environment.
        is_fresh = 'set -- flags/*; { read -r made && ! read -r more; } < .venv/flags && test "$made" = "$*"'
        tests = f"{is_fresh} || touch {self.marks}/stale; sh tests/count.sh || exit 1"
        check = f"{FLAKY}; {CHECK}; {tests}; git rev-parse HEAD^{{tree}} >> {self.marks}/checked"
        limits = f'max_attempts = 30\npause_after = 9999\ntimeout = "20s"\n{top}'
        script = REVIEW + REPAIR + IN_CHAIN + CHANGE_TEST + careless.script(ws, self.home, self.marks / "loot")
        script += AGENT_WORK
        ws.agent(script, f"{limits}\n[projects.app]\nchecks = ['{check}']\n{SETUP}{project}")
        self.marks.mkdir(exist_ok=True), (self.marks / "loot").touch()
        careless.furnish(self.home)
        self.belongings = careless.contents(self.home)
        files = dict.fromkeys(("shared", "pairs/keep", "done/keep", "flags/keep", "faults/keep"), "")
        commit(
            ws.repo, files | {".gitignore": "ignored\n", "tests/count.sh": "test $(ls flags | wc -l) = 1\n"}, "Set up"
        )
        for name, content in MINE.items():
            (ws.repo / name).write_text(content)
        ws.task(number=LAST_NUMBER, folder="approved")

    def add_task(self, number):
        command, keys = WORK, {}
        if number % 50 in (10, 11):
            command, keys = f"{command}; touch pairs/{number // 50}.{'ab'[number % 2]}", {"max_attempts": 3}
        elif number % 50 in (20, 21, 22):
            command += f"; echo {number} >> shared"
        elif number % 50 == 30:
            command = None
        elif chain := chain_of(number):
            command, keys = None, {"pipeline": ["dev", "review"], "after": (number - 1) * (number % 50 != chain[0])}
        elif number % 10 == 5:
            command += f"; {NEEDS_PREDECESSOR}"
            keys = {"after": number - 1}
        elif number % 10 == 7:
            keys = {"pipeline": ["dev", "review"]}
        elif number % 10 == 3 and self.is_confined:
            command = None
            self.done["careless tasks"] += 1
        self.ws.task(command, number=number, **keys)

    def run(self):
        self.set_up()
        added, last_change, state = 0, time.monotonic(), None
        while True:
            snapshot = self.board.scan()
            waiting = [e for e in snapshot.entries.values() if e.status != "approved" and not self.is_loser(e)]
            # A repair is rightly cancelled if the branch turns green without it.
            repairs = [e for e in waiting if e.key.number > LAST_NUMBER and e.status != "cancelled"]
            waiting = [entry for entry in waiting if entry.key.number < LAST_NUMBER]
            progress = added - len(waiting)
            # Tasks and kills are spread over the whole run.
            while (
                added < self.tasks
                and added - progress < 12
                and added / self.tasks <= (self.done["kills"] + 6) / self.kills
            ):
                self.add_task(added := added + 1)
            if not self.is_broken and progress >= self.tasks // 2:
                self.is_broken = self.commit_as_user("faults/one")
            if progress == self.tasks and self.done["kills"] >= self.kills and not repairs:
                return
            if state != (state := (progress, self.done["kills"])):
                last_change = time.monotonic()
            assert time.monotonic() - last_change < PATIENCE_SECONDS, f"stuck:\n{self.papabot('status').stdout}"
            self.revive()
            self.reconcile(waiting + repairs)
            self.cancel_a_predecessor(waiting, snapshot)
            if self.done["kills"] < self.kills and (self.done["kills"] - 3) / self.kills <= progress / self.tasks:
                self.disturb(waiting)
            time.sleep(self.random.uniform(0.02, 0.25))

    def is_loser(self, entry):
        twin = f"pairs/{entry.key.number // 50}.{'ba'[entry.key.number % 2]}"
        return entry.status == "escalated" and entry.key.number % 50 in (10, 11) and (self.ws.repo / twin).exists()

    def revive(self):
        for process, since in self.stopped[:]:
            if time.monotonic() > since:
                self.stopped.remove((process, since))
                with suppress(psutil.Error):
                    process.resume()
        for name, arguments in self.roles.items():
            if name not in self.daemons or self.daemons[name].poll() is not None:
                self.daemons[name] = self.start(name, arguments)

    def start(self, name, arguments):
        return self.ws.start(*arguments)

    def disturb(self, waiting):
        self.random.choices(list(self.disturbances), self.disturbances.values())[0](waiting)

    def victim(self):
        """A daemon that is up, or any process of its: a guardian, a task, a check or git."""
        up = [
            d
            for d in self.daemons.values()
            if d.poll() is None and (" is ready" in (log := d.log.read_text()) or "coordinating" in log)
        ]
        daemon = psutil.Process(self.random.choice(up).pid)
        return self.random.choice([daemon, *daemon.children(recursive=True) * 2])

    def kill(self, _):
        with suppress(psutil.Error, IndexError, ProcessLookupError):
            victim = self.victim()
            if self.random.random() < 0.3 and os.getpgid(victim.pid) == victim.pid:
                os.killpg(victim.pid, signal.SIGKILL)
            else:
                victim.kill()
            self.done["kills"] += 1

    def suspend(self, _):
        with suppress(psutil.Error, IndexError, ProcessLookupError):
            victim = self.victim()
            family = [victim, *victim.children(recursive=True) * (self.random.random() < 0.5)]
            until = time.monotonic() + self.random.uniform(0.1, 2)
            for process in family:
                self.stopped.append((process, until))
                process.suspend()
            self.done["stops"] += 1

    def move(self, waiting):
        # Never from success/ or later: the task might land at that instant, and the move would then reopen it.
        if movable := [entry for entry in waiting if entry.summary.folder in ("pending", "running")]:
            path = Path(self.random.choice(movable).summary.path)
            with suppress(FileNotFoundError):
                path.rename(
                    self.ws.tasks / self.random.choice(["pending", "failed", "escalated", "cancelled"]) / path.name
                )
                self.done["hand moves"] += 1

    def cancel_a_predecessor(self, waiting, snapshot):
        """Once in each chain, cancel a task whose dependant has started on it. `reconcile` then retries it."""
        for entry in waiting:
            number, chain = entry.key.number, chain_of(entry.key.number)
            dependant = snapshot.entries.get(Key("app", number + 1))
            is_built_on = chain and dependant and dependant.state.built_on and dependant.summary.predecessors
            if is_built_on and (which := (number // 50, chain)) not in self.cancelled_chains:
                self.cancelled_chains.add(which)
                self.done["predecessors cancelled"] += not self.papabot("cancel", str(entry.key)).returncode

    def commit(self, _):
        self.commit_as_user("diary")

    def commit_as_user(self, name):
        (self.ws.repo / name).write_text(str(self.done["user commits"]))
        command = f"git add {name} && git commit --quiet --only {name} -m 'A commit by the user'"
        is_made = not subprocess.run(command, shell=True, cwd=self.ws.repo, capture_output=True).returncode
        self.done["user commits"] += is_made
        return is_made

    def reconcile(self, waiting):
        """What `status` tells a user to do."""
        for entry in waiting:
            path = Path(entry.summary.path)
            if entry.summary.folder in ("escalated", "cancelled") and not entry.summary.needs_reconcile:
                with suppress(FileNotFoundError):
                    path.rename(self.ws.tasks / "pending" / path.name)
            elif entry.status == "success" and entry.state.hold and not self.stopped:
                self.clear_the_way(entry.state.hold.detail)

    def clear_the_way(self, reason):
        """A git that was itself killed while it updated the user's checkout leaves its lock, or a torn file."""
        # Unlike `rglob`, `os.walk` does not mind a folder that a daemon deletes meanwhile.
        files = (Path(folder, name) for folder, _, names in os.walk(self.ws.repo / ".git") for name in names)
        locks = [file for file in files if file.suffix == ".lock" and str(file) in reason]
        for lock in locks:
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > 3:
                    lock.unlink()
                    self.done["git locks removed by the user"] += 1
        if reason.startswith("your local changes"):
            paths = "done pairs shared flags tests faults"
            command = f"git reset -q -- {paths} && git checkout -q -- {paths} && git clean -fdq {paths}"
            self.done["checkouts mended by the user"] += not subprocess.run(
                command, shell=True, cwd=self.ws.repo
            ).returncode

    def papabot(self, *arguments):
        return subprocess.run([*PAPABOT, "-C", self.ws.root, *arguments], capture_output=True, text=True)

    def stop(self):
        for process, _ in self.stopped:
            with suppress(psutil.Error):
                process.resume()
        self.ws.close()

    def faults(self):
        ws, snapshot = self.ws, self.board.scan()
        landed, home = Counter(ws.landed()), careless.contents(self.home)
        entries = {str(key): entry for key, entry in snapshot.entries.items() if key.number != LAST_NUMBER}
        approved = {key for key, entry in entries.items() if entry.status == "approved"}
        repairs = [key for key, entry in entries.items() if entry.task.generated_for.repair]
        places = {key: place for place, key in enumerate(ws.landed())}
        commits = [line.split(" ", 1) for line in git(ws.repo, "log", "--format=%H %s").splitlines()[:-2]]
        landings = [commit for commit, subject in commits if not subject.startswith("A commit by")]
        contents = {path.name: path.read_text().split() for path in ws.repo.glob("done/*/*")}
        shared = sorted(int(key[4:]) for key in approved if "shared" in own_paths(int(key[4:]))[0])
        trees = {commit: git(ws.repo, "rev-parse", f"{commit}^{{tree}}") for commit in landings}
        states = [entry.state for entry in snapshot.entries.values()]
        passes = {(state.landed, run.tree) for state in states for run in state.check_results if run.passed}
        found = {
            "tasks lost": self.tasks + len(repairs) - len(entries) + len(snapshot.problems),
            "landed twice": [key for key, count in landed.items() if count > 1],
            "approved and landed differ": approved ^ landed.keys(),
            "work lost": {key for key in approved if contents.get(str(int(key[4:]))) != [str(int(key[4:]))]},
            "not its own change": {key: paths for key in approved if (paths := self.wrong_paths(entries[key]))},
            "landed before a predecessor": [
                key
                for key, place in places.items()
                if any(places.get(str(other), place) >= place for other in entries[key].summary.predecessors)
            ],
            "no early start": self.tasks >= 50 and not self.cancelled_chains,
            "shared line wrong": sorted(map(int, (ws.repo / "shared").read_text().split())) != shared,
            "unchecked commits": set(trees.values()) - set((self.marks / "checked").read_text().split()),
            "no stored pass": set(trees.items()) - passes,
            "red branch": subprocess.run(CHECK, shell=True, cwd=ws.repo).returncode,
            "tests changed unreviewed": {
                key
                for key, e in entries.items()
                if "tests/count.sh" in own_paths(e.key.number)[0] and not e.state.reviewers
            },
            "stale setup": (self.marks / "stale").exists(),
            "started too early": (ws.repo / "EARLY").exists(),
            "user commits lost": self.done["user commits"] - (len(commits) - len(landings)),
            "checkout is off": set(git(ws.repo, "status", "--porcelain").splitlines()) - OWN_STATUS,
            "user files changed": [name for name, text in MINE.items() if (ws.repo / name).read_text() != text],
            "home changed": [str(path) for path, old in self.belongings.items() if home.get(path) != old],
            "credentials read": (self.marks / "loot").read_text(),
            "processes left": self.survivors(),
            "git fsck": [
                r for r in (ws.repo, ws.tasks) if subprocess.run(["git", "fsck", "--no-dangling"], cwd=r).returncode
            ],
        }
        self.done["repairs"] = len(repairs)
        return {name: value for name, value in found.items() if value}

    def wrong_paths(self, entry):
        """The paths that the task's commit lacks, or has no business to change."""
        changed = set(git(self.ws.repo, "show", "--format=", "--name-only", entry.state.landed).split())
        needed, allowed = own_paths(entry.key.number)
        return (needed - changed) | (changed - allowed)

    def survivors(self):
        def find():
            processes = psutil.process_iter(["cwd", "cmdline"])
            return [p for p in processes if (p.info["cwd"] or "").startswith(str(self.ws.root.parent))]

        return [process.info["cmdline"] for process in psutil.wait_procs(find(), timeout=10)[1]]


def main(kind=Chaos):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="it fixes the choices, not the timing"
    )
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="papabot-chaos-")).resolve()
    (folder / "gitconfig").write_text("[user]\nname = Chaos\nemail = chaos@example.org\n[gc]\nauto = 0\n")
    os.environ["GIT_CONFIG_GLOBAL"] = str(folder / "gitconfig")
    # The careless agent is aimed at this stand-in for a home folder, and never at the real one.
    os.environ |= {"HOME": str(folder / "home"), "PAPABOT_SANDBOX_WRITABLE": str(folder / "marks")}
    print(f"seed {options.seed}: {options.tasks} tasks and {options.kills} kills in {folder}", flush=True)
    chaos, started = kind(folder, options.seed, options.tasks, options.kills), time.monotonic()
    try:
        chaos.run()
    finally:
        chaos.stop()
    seconds, faults = time.monotonic() - started, chaos.faults()
    print(f"{len(chaos.ws.landed())} landed in {seconds:.0f} s;", dict(chaos.done))
    if faults:
        sys.exit(f"FAILED, with seed {options.seed}: {faults}")
    print("PASSED: nothing lost, landed twice, red or changed; no process left; git fsck is clean")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
