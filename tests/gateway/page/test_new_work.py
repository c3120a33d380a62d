"""Starting and shaping work: adding, planning, editing, and accepting a proposal."""

import pytest
from browsing import asking, button, confirming, follow, photograph, visit
from harness import is_alive, until
from playwright.sync_api import expect
from teams import PLAN, result

pytestmark = pytest.mark.browser
MARKUP = "<img src=x onerror=alert(1)>"


def test_a_refused_task_keeps_its_text_and_gets_advice_for_the_page(ws, page):
    ws.task()
    visit(ws, page, "/new")
    page.get_by_label("Title").fill(MARKUP)
    page.get_by_label("Description").fill("One\nTwo")
    page.get_by_label("After").fill("9")
    button(page, "Add the task").click()
    expect(page.locator(".refusal").last).to_contain_text("app/009")
    expect(page.locator(".refusal").last).not_to_contain_text("papabot")
    page.reload()
    expect(page.get_by_label("Description")).to_have_value("One\nTwo")
    page.get_by_label("After").fill("1")
    button(page, "Add the task").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#notice")).to_have_text("Added app/002.")
    task = ws("show", 2, "--json").json
    assert (task["description"], task["predecessors"]) == ("One\nTwo", ["app/001"])
    follow(page.get_by_role("link", name="New work"))
    expect(page.get_by_label("Title")).to_have_value("")


def test_commands_can_be_added_only_if_the_settings_allow_them(ws, page):
    api = visit(ws, page, "/new")
    expect(page.get_by_label("A command to run")).to_have_count(0)
    for field in ("run", "checks"):
        answer = page.request.post(f"{api.url}/tasks", form={"title": "T", field: "true"}, headers={"origin": api.url})
        assert answer.status == 403 and "allow_commands" in answer.text()
    ws.settings("[gateway]\nallow_commands = true")
    page.reload()
    page.get_by_label("Title").fill("Touch it")
    page.get_by_label("A command to run").fill("touch a")
    page.get_by_label("Further checks").fill("test -e a\ntrue")
    button(page, "Add the task").click()
    expect(page.locator("h1")).to_have_text("Touch it")
    assert (ws.entry(1).task.run, list(ws.entry(1).task.checks)) == ("touch a", ["test -e a", "true"])


def test_an_edit_changes_only_what_was_typed(ws, page):
    description = {"objective": "List them", "requirements": ["Newest first"]}
    ws.task(), ws.task(), ws.task(after=1, description=description)
    visit(ws, page, "/tasks/app/003")
    follow(page.get_by_role("link", name="Edit"))
    page.get_by_label("Title").fill("List articles")
    ws("edit", 3, "--priority", 5)
    page.get_by_label("No longer after app/001").check()
    page.get_by_label("Also after").fill("3")
    button(page, "Save").click()
    expect(page.locator(".refusal")).to_contain_text("cycle")
    photograph(page, "edit")
    page.get_by_label("Also after").fill("2")
    button(page, "Save").click()
    expect(page.locator("h1")).to_have_text("List articles")
    task = ws("show", 3, "--json").json
    assert (task["description"], task["priority"], task["predecessors"]) == (description, 5, ["app/002"])


def test_an_edit_does_not_overwrite_a_text_that_was_edited_elsewhere(ws, page):
    ws.task(description="First")
    visit(ws, page, "/tasks/app/001/edit")
    page.get_by_label("Description").fill("Mine")
    ws.edit(1, description="Theirs")
    button(page, "Save").click()
    expect(page.locator(".refusal")).to_contain_text("edited elsewhere")
    page.reload()
    expect(page.locator("#unsent")).to_contain_text("Your edit of app/001: Mine")
    expect(page.get_by_label("Description")).to_have_value("Theirs")
    page.get_by_label("Description").fill("Ours\n\n### Not a heading")
    button(page, "Save").click()
    expect(page.locator("#about")).to_contain_text("Ours ### Not a heading")


def test_a_planner_asks_fails_and_changes_its_plan(ws, page):
    shorter = {"tasks": [{"task_id": 1, "task": MARKUP}]}
    ws.agent(f"""
        case $(cat) in
        *"later: Shorter"*) {result(shorter)};;
        *"later: Break"*) echo out of ideas; exit 1;;
        *"Answer: Blue"*) {result(PLAN)};;
        *) {asking("Which colour?")};;
        esac
    """)
    api = visit(ws, page, "/new")
    page.get_by_label("What do you want?").fill("Paint it")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#question")).to_contain_text("Which colour?")
    page.goto(api.url)
    follow(page.get_by_role("link", name="Paint it"))
    page.get_by_label("Your answer").fill("Blue")
    button(page, "Reply").click()
    page.get_by_label("What should change?").fill("Break")
    button(page, "Accept the plan").click()
    expect(page.locator(".refusal")).to_contain_text("does not have the change that you typed")
    button(page, "Ask for changes").click()
    expect(page.locator("#failure")).to_contain_text("out of ideas")
    expect(page.locator(".planned")).to_contain_text("Write the work")

    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_label("What should change?").fill("Shorter")
    button(other, "Ask for changes").click()
    expect(other.locator(".planned")).to_contain_text(MARKUP)
    other.close()
    button(page, "Accept the plan").click()
    expect(page.locator(".refusal")).to_contain_text("the plan has changed since you looked")
    assert ws("list", "--json").json == []
    button(page, "Show it as it is now").click()
    expect(page.locator(".planned")).to_contain_text(MARKUP)
    button(page, "Accept the plan").click()
    expect(page.locator("#tasks .name")).to_have_text([f"app/001 {MARKUP}"])


def test_a_plan_can_be_dropped_while_the_planner_works(ws, page):
    gate = ws.gate()
    ws.agent(f"{gate.command}; {result(PLAN)}")
    visit(ws, page, "/new")
    page.get_by_label("What do you want?").fill("Paint it")
    button(page, "Make a plan").click()
    expect(page.locator("#heading .pill")).to_have_text("planning")
    [planner] = gate.reached()
    confirming(page)
    button(page, "Drop").click()
    expect(page.locator("#notice")).to_contain_text("Dropped the plan")
    expect(page.locator("#plans")).to_have_count(0)
    until(lambda: not is_alive(planner))


def test_proposals_are_accepted_or_dropped(ws, page):
    proposals = [{"task": "Fix the footer", "description": "It overlaps."}, {"task": "Rewrite it all"}]
    ws.agent(f"touch work; {result({'tasks': proposals})}")
    ws.task()
    ws("run", code=None)
    visit(ws, page)
    page.locator("article", has_text="It overlaps.").get_by_role("button", name="Accept").click()
    expect(page.locator("#notice")).to_contain_text("the proposal is accepted")
    page.locator("article", has_text="Rewrite it all").get_by_role("button", name="Drop").click()
    expect(page.locator("#notice")).to_contain_text("cancelled")
    assert (ws.state(2), ws.state(3)) == ("pending", "cancelled")
