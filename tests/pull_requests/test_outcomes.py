"""Work in a pull request is shown as being there, until that is merged or closed. The agent is scripted."""

from forge_hosts.fixtures import on


def place(ws, number=1):
    return ws("show", number, "--json").json["place"]


@on("gitlab")
def test_work_is_in_its_pull_request_until_that_is_merged(ws, host, team):
    team.add("Say hello", "--group", "hello")
    team.add("Say more", "--group", "hello")
    out, (pull,) = team.run().out, host.pulls()
    assert "Finished 2 tasks" in out and "Landed" not in out and "landed as" not in out
    assert place(ws) == "unmerged" and f"in #{pull.number}" in ws("list").out
    report = ws("report").out
    assert "0 tasks landed, 2 not merged" in report and "## Risks" in report and "## Landed" not in report
    assert report.index(f"### `#{pull.number}` {pull.title}") < report.index("**Say more**")
    shown = ws("show", 1).out
    assert "no CI so far" in shown and "committed to papabot/hello as" in shown and "landed" not in shown

    host.merge(pull.number, "squash")
    team.run()
    assert place(ws) == "merged" and f"merged in #{pull.number}" in ws("list").out
    assert f"app #{pull.number}  merged" in ws("status").out
    report = ws("report").out
    assert "2 tasks landed, nothing needs you" in report and "## Risks" not in report


@on("gitlab")
def test_the_work_of_a_closed_pull_request_does_not_look_merged(ws, host, team):
    pull = team.opened()
    host.set_state(pull.number, "closed")
    team.run()
    assert place(ws) == "closed" and f"not merged; #{pull.number} has ended" in ws("list").out
    ws("prs", "--again", "hello")
    team.run()
    assert place(ws) == "unmerged" and f"in #{host.pulls()[-1].number}" in ws("list").out
    host.set_state(host.pulls()[-1].number, "closed")
    team.run()
    ws("prs", "--drop", "hello")
    assert place(ws) == "dropped" and "0 tasks landed" in ws("report").out


@on("gitlab")
def test_a_revert_of_merged_work_is_done_only_when_it_is_merged_too(ws, host, team):
    host.merge(team.opened().number, "merge")
    team.run()
    ws("revert", 1, "--yes")
    team.run()
    assert (place(ws, 2), ws("show", 1, "--json").json["reverted_by"]) == ("unmerged", None)
    host.merge(host.pulls()[-1].number, "merge")
    team.run()
    assert ws("show", 1, "--json").json["reverted_by"] == "app/002"


@on("gitlab")
def test_unmerged_or_dropped_work_is_never_said_to_have_landed(ws, host, team):
    team.add("First", "--group", "hello")
    team.add("Second", "--group", "hello", "--after", "1")
    told = team.run().out + ws("tell", 1, "More", code=1).err
    preview = ws("revert", 1, "--yes").out
    (pull,) = host.pulls()
    assert "land" not in told and "landed" not in preview and preview.count(f"in #{pull.number}") == 2
    ws("cancel", 3)
    host.set_state(pull.number, "closed")
    team.run()
    ws("prs", "--drop", "hello")
    report = ws("report").out
    assert "## Landed" not in report and report.count("dropped") == 2
    assert "was dropped" in ws("revert", 1, "--yes", code=1).err
