"""What a person types survives, and stays with the question or the work that it was typed for."""

import pytest
from browsing import MANUAL, asking, button, follow, visit, wait_for_an_update
from harness import git
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_question_keeps_its_lines_and_the_focus_stays_by_it(ws, page):
    ws.agent(f"grep Answer: > answer || {asking('Which one?' + chr(10) + '1. Red' + chr(10) + '2. Blue')}")
    ws.task()
    ws("run", code=None)
    visit(ws, page)
    assert page.locator("article .lines").inner_text() == "Which one?\n1. Red\n2. Blue"
    page.get_by_label("Your answer").fill("Blue")
    page.keyboard.press("Tab"), page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("app/001: it has your answer")
    expect(page.locator("#notice")).to_be_focused()
    ws("run")
    assert git(ws.repo, "show", "main:answer") == "Answer: Blue"


def test_a_note_survives_a_refusal_and_a_reload_and_reaches_the_next_prompts(ws, page):
    ws.agent("echo $$ >> work", MANUAL)
    ws.task()
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    note = page.get_by_label("A note for the agent")
    note.fill("Use tabs\nand no spaces")
    page.route("**/reject", lambda route: route.abort(), times=1)
    button(page, "Request changes").click()
    expect(page.locator(".refusal")).to_contain_text("Not done: The server does not answer")
    expect(note).to_have_value("Use tabs\nand no spaces")
    page.reload()
    expect(note).to_have_value("Use tabs\nand no spaces")
    button(page, "Request changes").click()
    expect(button(page, "Tell the agent")).to_be_visible()
    expect(note).to_have_value("")
    expect(page.locator("#unsent")).to_be_hidden()
    assert "Use tabs\nand no spaces" in ws("show", 1, "--prompt").out


@pytest.mark.parametrize("path", ["/", "/tasks/app/001"])
def test_an_unsent_answer_does_not_move_to_the_next_question(ws, page, path):
    ws.task()
    ws("ask", 1, "May I add a column?")
    visit(ws, page, path)
    page.get_by_label("Your answer").fill("Yes, go ahead")
    ws("reply", 1, "No"), ws("ask", 1, "May I drop the users table?")
    if path != "/":
        button(page, "Show it as it is now").click()
    for _ in ("live", "reloaded"):
        expect(page.locator("main")).to_contain_text("May I drop the users table?")
        expect(page.get_by_label("Your answer").first).to_have_value("")
        expect(page.locator("#unsent")).to_contain_text("Your answer to “May I add a column?”: Yes, go ahead")
        page.reload()
    button(page, "Discard").click()
    expect(page.locator("#unsent")).to_be_hidden()


def test_a_note_that_is_being_typed_keeps_its_box_when_the_work_arrives(ws, page):
    ws.agent("touch work", MANUAL)
    ws.task()
    visit(ws, page, "/tasks/app/001")
    note = page.get_by_label("A note for the agent")
    note.fill("Use tabs")
    ws("run", code=None)
    expect(page.locator("#stale")).to_be_visible()
    expect(note).to_be_focused()
    button(page, "Show it as it is now").click()
    expect(button(page, "Approve")).to_be_visible()
    expect(note).to_have_value("")
    button(page, "Put it in the box").click()
    expect(note).to_have_value("Use tabs")


def test_back_brings_neither_an_answer_to_the_next_question_nor_a_task_that_was_added(ws, page):
    ws.task()
    ws("ask", 1, "May I add a column?")
    visit(ws, page, "/tasks/app/001")
    page.get_by_label("Your answer").press_sequentially("Yes")
    follow(page.get_by_role("link", name="New work"))
    page.get_by_label("Title").press_sequentially("Once")
    button(page, "Add the task").click()
    expect(page.locator("h1")).to_have_text("Once")
    ws("reply", 1, "No"), ws("ask", 1, "May I drop the users table?")
    for label in ("Title", "Your answer"):
        page.go_back()
        wait_for_an_update(page)
        assert page.get_by_label(label).input_value() == ""
    expect(page.locator("#unsent")).to_contain_text("Your answer to “May I add a column?”: Yes")
