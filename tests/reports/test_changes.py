"""`diff` shows a running attempt and a whole group."""

from harness import git


def test_a_running_attempt_is_shown_as_it_stands_without_copied_files(ws):
    gate = ws.gate()
    (ws.repo / "local.ini").write_text("mine\n")
    ws.agent(f"echo half > work; {gate.command}; git status --short > seen", '[projects.app]\ncopy = ["local.ini"]')
    ws.task()
    daemon = ws.start("run")
    gate.reached()
    shown = ws("diff", 1, "--json").json
    assert (shown["source"], [file["path"] for file in shown["files"]]) == ("live", ["work"])
    assert "+half" in ws("diff", 1).out
    gate.open()
    assert daemon.wait(60) == 0 and "?? work" in git(ws.repo, "show", "main:seen")


def test_a_group_is_shown_without_what_landed_between_its_tasks(ws):
    ws.task("seq 20 > list", group="feature")
    ws.task("sed -i.bak 1s/.*/foreign/ list; rm list.bak; echo x > other", after=1)
    ws.task("echo last >> list", after=2, group="feature")
    assert "no saved changes" in ws("diff", "feature").err
    ws("run")
    patch = ws("diff", "feature").out
    assert "+1\n" in patch and "+last\n" in patch and "foreign" not in patch and "other" not in patch
    assert "There are: feature" in ws("diff", "featur", code=2).err


def test_the_json_of_a_long_patch_holds_all_of_it(ws):
    ws.task("seq 40000 | sed 's/$/ é/' > a; printf 'caf\\351' > b")
    ws.work()
    shown = ws("diff", 1, "--json").json
    assert "".join(f"+{number} é\n" for number in range(1, 40001)) in shown["diff"] and shown["complete"]
    assert shown["diff"].endswith("+caf\udce9\n\\ No newline at end of file")


def test_a_group_may_be_named_by_a_number(ws):
    ws.task("touch a", group="2024")
    ws("run")
    assert ws("diff", 2024).out == ws("diff", 1).out != ""
