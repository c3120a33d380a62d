"""One feature, from its request to a revert, with the page alone. Shell scripts stand in for the agents."""

import json

import pytest
from browsing import button, confirming, follow, photograph, visit
from harness import commit, git
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
TITLES = ["Add a colour theme setting", "Add the dark style sheet", "Mention dark mode in the README"]
PLAN = {
    "title": "Add a dark mode",
    "summary": "I assumed that the theme is chosen for the whole site, and not by each reader.",
    "tasks": [
        {
            "task_id": 1,
            "task": TITLES[0],
            "description": {"objective": "The site has a theme.", "requirements": ["It is light or dark."]},
            "checks": ["test -e theme.py"],
        },
        {"task_id": 2, "task": TITLES[1], "description": "Keep the contrast of links.", "depends_on": [1]},
        {"task_id": 3, "task": TITLES[2], "description": "One sentence will do.", "depends_on": [1]},
    ],
}
AGENT = r"""
    prompt=$(cat); echo "$prompt" > {root}/prompt-$PAPABOT_TASK_ID
    summary() {{ echo "{{\"summary\": \"$1\"}}" > $PAPABOT_RESULT_FILE; }}
    case $PAPABOT_ROLE-$PAPABOT_TASK_ID-$prompt in
    requirement-*) cp {root}/plan.json $PAPABOT_RESULT_FILE;;
    dev-001-*"Default to light"*) sed -i.old 's/, "dark")$/, "light")/' theme.py; rm theme.py.old;;
    dev-001-*) printf 'Reading the settings \033[32mok\033[0m\n'; {gate}
        printf 'import os\n\n\ndef theme():\n    return os.environ.get("THEME", "dark")\n' > theme.py
        summary "Reads the theme from THEME.";;
    dev-002-*"Too dark"*) printf 'body {{\n  background: #16181d;\n  color: #e4e8ed;\n}}\n' > dark.css;;
    dev-002-*) printf 'body {{\n  background: #000;\n  color: #e4e8ed;\n}}\n' > dark.css; summary "Adds dark.css.";;
    dev-003-*) echo 'Set THEME=dark for a dark site.' >> README; summary "Says how to turn it on.";;
    esac
"""


@pytest.mark.parametrize("device", ["page", "phone"])
def test_plan_watch_remark_approve_and_revert(ws, request, device):
    page, gate = request.getfixturevalue(device), ws.gate()
    commit(ws.repo, {"README": "A small blog.\n"})
    (ws.root / "plan.json").write_text(json.dumps(PLAN))
    ws.agent(AGENT.format(root=ws.root, gate=gate.command), '[projects.app]\napproval = "manual"\nchecks = ["true"]')
    ws.start("coordinate"), ws.start("execute", "--as", "executor-a"), ws.start("execute", "--as", "executor-b")
    visit(ws, page)

    follow(page.get_by_role("link", name="New work"))
    page.get_by_label("What do you want?").fill("Readers ask for a dark mode.")
    photograph(page, "new")
    button(page, "Make a plan").click()
    expect(page.locator(".planned .name")).to_contain_text(TITLES)
    expect(page.locator("#planned")).to_contain_text("1 proposed check will be left out")
    photograph(page, "plan")
    button(page, "Accept the plan").click()
    expect(page.locator("#notice")).to_have_text("Added app/001, app/002, app/003.")
    assert not ws.entry(1).task.checks

    follow(page.get_by_role("link", name=TITLES[0]))
    expect(page.locator(".log")).to_contain_text("Reading the settings ok")
    expect(page.locator("#heading")).to_contain_text("dev agent at work")
    gate.open()
    follow(page.get_by_role("link", name="Overview"))
    expect(page.locator("#needs")).to_contain_text("3 tasks await your approval")
    follow(page.locator("#needs").get_by_role("link", name="Review").last)

    for code, remark in (('"THEME", "dark"', "Default to light."), ("#000", "Too dark.")):
        line = page.locator(".diff .added", has_text=code)
        line.tap() if device == "phone" else line.locator("i").click()
        page.keyboard.type(remark)
    photograph(page, "group")
    button(page, "Request changes (2 remarks)").click()
    expect(page.locator(".remark")).to_have_count(0)
    follow(page.get_by_role("link", name="Overview"))
    expect(page.locator("#needs")).to_contain_text("3 tasks await your approval")
    told = [(ws.root / f"prompt-00{number}").read_text() for number in (1, 2)]
    assert 'theme.py:5\n> return os.environ.get("THEME", "dark")\nDefault to light.' in told[0]
    assert "dark.css:2\n> background: #000;\nToo dark." in told[1] and "Too dark" not in told[0]

    follow(page.locator("#needs").get_by_role("link", name="Review").last)
    expect(page.locator("#diff")).to_contain_text("#16181d")
    button(page, "Approve 3 tasks").click()
    expect(page.locator("#tasks .pill")).to_have_text(["landed"] * 3)
    assert '"light"' in git(ws.repo, "show", "main:theme.py")

    follow(page.get_by_role("link", name=TITLES[2]))
    page.get_by_label("A reason to revert it").fill("The manual says that already.")
    confirming(page)
    button(page, "Revert").click()
    expect(page.locator("h1")).to_contain_text("Revert")
    expect(page.locator(".diff .removed")).to_contain_text("Set THEME=dark")
    expect(button(page, "Approve")).to_be_visible()
    photograph(page, "revert")
    button(page, "Approve").click()
    expect(page.locator("#heading .pill")).to_have_text("landed")
    assert git(ws.repo, "show", "main:README") == "A small blog."
