"""An ordinary night, and the other measures of waste. The agents are shell scripts that sleep in place of a model."""

import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from boards import commit, report, workspace

STEP_SECONDS = 2
APPROVE = """echo '{"verdict": "approve"}'"""
# It adds the task's line at the top of a file, and resolves a conflict there by keeping both sides.
ADD_LINE = """
add_line() {
    { grep -qx "$n" $1 || echo "$n"; grep -v '^[<=>]' $1; } > .new && mv .new $1
}
"""


@dataclass
class Task:
    seconds: float
    after: list[int]
    files: list[str]
    fails_once: bool


def count(ws, word):
    """Return a command that records one run of something."""
    return f"echo {word} >> {ws.root}/counts"


def counts(ws):
    file = ws.root / "counts"
    return Counter(file.read_text().split() if file.exists() else [])


def set_up(ws, dev, *, check="true", review=None, setup=None, top=""):
    commit(ws.repo, {"CHANGELOG.md": "Start\n", "source.py": "start\n", "lock": ""})
    project = f"checks = ['{count(ws, 'check')}; {check}']\n"
    project += 'pipeline = ["dev", "review"]\n' if review else ""
    project += f"setup = '{count(ws, 'setup')}; {setup}'\nsetup_inputs = ['lock']\n" if setup else ""
    script = f"{count(ws, 'agent')}\nn=$PAPABOT_TASK_ID\n{ADD_LINE}"
    script += f"if test $PAPABOT_ROLE = review; then {review or ':'}; {APPROVE}; exit; fi\n{dev}\n"
    ws.agent(script, f"{top}\n[projects.app]\n{project}")


def run(ws, jobs=8, code=0):
    """Run the board to its end, and return the seconds that it took."""
    started = time.perf_counter()
    daemon = ws.start("run", "-j", str(jobs))
    assert daemon.wait() == code, daemon.log.read_text()
    return time.perf_counter() - started


def draw_night(seed, shared_source):
    chance, numbers = random.Random(seed), range(1, 33)
    changelog, failing = chance.sample(numbers, 13), chance.sample(numbers, 4)
    source = chance.sample(numbers, 16)
    return {
        n: Task(
            seconds=round(chance.uniform(3, 9), 2),
            after=chance.sample(range(1, n), min(n - 1, chance.randint(0, 2))),
            files=["CHANGELOG.md"] * (n in changelog) + ["source.py"] * (shared_source and n in source),
            fails_once=n in failing,
        )
        for n in numbers
    }


def time_make(tasks, *, with_retries):
    """Time `make -j8` on the graph, with each dev, check and review step once, or with those that must be repeated."""

    def seconds(task):
        return (task.seconds + STEP_SECONDS) * (1 + (with_retries and task.fails_once)) + STEP_SECONDS

    rules = "".join(
        f"t{n}: {' '.join(f't{before}' for before in task.after)}\n\t@sleep {seconds(task)}\n"
        for n, task in tasks.items()
    )
    makefile, started = f"all: {' '.join(f't{n}' for n in tasks)}\n{rules}", time.perf_counter()
    subprocess.run(["make", "-j8", "-f", "-"], input=makefile, text=True, check=True, env={"PATH": os.environ["PATH"]})
    return time.perf_counter() - started


def one_night(label, seed, *, shared_source=False, flaky=False, target="<= 1.2"):
    tasks, step = draw_night(seed, shared_source), f"sleep {STEP_SECONDS}"
    # make only sleeps, so it can be timed meanwhile.
    with workspace() as ws, ThreadPoolExecutor() as threads:
        once, retried = (threads.submit(time_make, tasks, with_retries=choice) for choice in (False, True))
        dev = "case $n in\n"
        for n, task in tasks.items():
            mistake = "test -e file$n || touch broken; " if task.fails_once else ""
            edits = "".join(f"add_line {file}; " for file in task.files)
            dev += f"{n:03d}) sleep {task.seconds}; rm -f broken; {mistake}{edits}touch file$n;;\n"
            ws.task(depends_on=task.after)
        flake = f" && test $(($(grep -c check {ws.root}/counts) % 3)) != 0" if flaky else ""
        check = f"true{flake}; ok=$?; {step}; test $ok = 0 -a ! -e broken"
        set_up(ws, f"{dev}esac", check=check, review=step, setup=step)
        seconds, runs = run(ws), counts(ws)
        assert len(ws.landed()) == len(tasks)
    needed = sum(2 + task.fails_once for task in tasks.values())
    report(f"{label}, seed {seed}, against `make -j8`", seconds, once.result(), target)
    report("The same, if `make` too repeats the failed dev steps and checks", seconds, retried.result(), "")
    report(f"Its agent runs, against those needed ({runs['check']} checks)", runs["agent"], needed, "", "")


def seeds():
    return [int(seed) for seed in os.environ.get("SEEDS", "101 102 103").split()]


def night():
    for seed in seeds():
        one_night("A night", seed)


def hard_nights():
    one_night("A night with half of the tasks on one spot of a file", seeds()[0], shared_source=True, target="")
    one_night("A night with a check that fails one time in three", seeds()[0], flaky=True, target="")


def agent_runs():
    def measure(label, tasks, most, dev, **settings):
        with workspace() as ws:
            set_up(ws, dev, **settings)
            for _ in range(tasks):
                ws.task()
            if "green" in settings.get("check", ""):
                run(ws, code=1)
                assert not list(ws.tasks.glob("escalated/*"))
                commit(ws.repo, {"green": ""})
            run(ws)
            assert len(ws.landed()) == tasks
            report(
                f"Agent runs for {label}, against the tasks", counts(ws)["agent"], tasks, f"<= {most / tasks:.3g}", ""
            )

    measure("tasks that each add a changelog line", 16, 16, "sleep 1; add_line CHANGELOG.md")
    measure("tasks on one spot of a source file", 16, 33, "sleep 1; add_line source.py")
    measure("tasks on a red branch that is then fixed", 20, 26, "sleep 1; touch file$n", check="test -e green")
    flaky = "test $(($(grep -c check $PAPABOT_WORKSPACE/counts) % 3)) != 0"
    measure("tasks whose check fails one time in three", 12, 12, "sleep 1; touch file$n", check=flaky)


def reviewed_chain(tasks=8):
    with workspace() as ws:
        set_up(ws, "touch file$n", review="true", setup="true")
        for number in range(tasks):
            ws.task(after=number)
        run(ws, jobs=2)
        worktrees = len(list(ws.repo.glob(".git/worktrees/*")))
        report("Checks of a reviewed chain, against its tasks", counts(ws)["check"], tasks, "<= 1", "")
        report("Its setups, against its worktrees", counts(ws)["setup"], worktrees, "<= 1", "")


def failing_train(tasks=24):
    for seed in seeds():
        failing = "|".join(f"{n:03d}" for n in random.Random(seed).sample(range(1, tasks + 1), tasks // 4))
        with workspace() as ws:
            dev = f"rm -f broken; case $n in {failing}) test -e file$n || touch broken;; esac; touch file$n"
            set_up(ws, dev, check=f"sleep {STEP_SECONDS}; test ! -e broken")
            for _ in range(tasks):
                ws.task()
            label = f"24 tasks, a quarter failing once, seed {seed}, against checking all 30 in turn"
            report(label, run(ws), STEP_SECONDS * (tasks + tasks // 4), "<= 0.45")


def git_processes(tasks=10):
    def total(count):
        with workspace() as ws:
            for number in range(count):
                ws.task(f"touch {number}", after=number)
            daemon = ws.start("--verbose", "run", "-j", "1")
            assert daemon.wait() == 0
            return sum(", exit " in line and " ms)" in line for line in daemon.log.read_text().splitlines())

    # The difference of two runs leaves out what starting and stopping cost.
    report("git processes of a chain, against its tasks", total(2 + tasks) - total(2), tasks, "<= 20", "")
