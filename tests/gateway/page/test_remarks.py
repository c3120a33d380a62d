"""Remarks on lines of a diff go to the agent together, with file and line."""

import pytest
from browsing import MANUAL, button, confirming, photograph, visit, wait_for_an_update
from harness import commit
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


@pytest.fixture
def reviewing(ws, page):
    commit(ws.repo, {"list": "one\ntwo\n"})
    ws.agent("printf 'one\\n%s\\n' $PAPABOT_ATTEMPT > list; echo pinned > uv.lock", MANUAL)
    ws.task()
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")


def test_remarks_are_made_by_keyboard_survive_a_reload_and_use_no_attempt(ws, page, reviewing):
    button(page, "Request changes").click()
    expect(page.locator(".refusal")).to_contain_text("say what should change")
    page.locator(".diff").focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Keep this.")
    page.locator("summary", has_text="uv.lock").click()
    page.locator(".added", has_text="pinned").locator("i").click()
    page.keyboard.type("Why?")
    photograph(page, "remarks")
    page.reload()
    expect(page.get_by_label("Remark on list, removed line 2")).to_have_value("Keep this.")
    asked = confirming(page, accept=False)
    button(page, "Approve").click()
    assert "will not be sent" in asked[0] and not ws.entry(1).state.approval
    button(page, "Request changes (2 remarks)").click()
    expect(page.locator("#notice")).to_contain_text("goes back to the developer")
    prompt = ws("show", 1, "--prompt").out
    assert "list:2 (a removed line)\n> two\nKeep this.\n\nuv.lock:1\n> pinned\nWhy?" in prompt
    assert ws.entry(1).state.failures == 0
    expect(page.locator("#unsent")).to_be_hidden()


def test_a_remark_does_not_move_to_other_work(ws, page, reviewing):
    page.locator(".added i").click()
    page.keyboard.type("Spell it out.")
    ws("retry", 1), ws("run", code=None)
    button(page, "Request changes (1 remark)").click()
    expect(page.locator(".refusal")).to_contain_text("in list. Look again: use “Show it as it is now”.")
    expect(page.locator(".remark textarea")).to_have_value("Spell it out.")
    button(page, "Show it as it is now").click()
    expect(page.locator(".remark")).to_have_count(0)
    expect(page.locator("#unsent")).to_contain_text("Remark on list, line 2: Spell it out.")
    photograph(page, "unsent")


def test_a_remark_stays_while_its_file_does_and_a_note_alone_goes_to_the_whole_group(ws, page):
    ws.agent("echo $PAPABOT_TASK_ID $PAPABOT_ATTEMPT > file-$PAPABOT_TASK_ID", MANUAL)
    ws.task(group="feature"), ws.task(group="feature")
    ws("run", code=None)
    visit(ws, page, "/groups/feature")
    for number in ("001", "002"):
        page.locator(".added", has_text=number).locator("i").click()
        page.keyboard.type(f"About {number}.")
    ws("retry", 1), ws("run", code=None)
    button(page, "Show it as it is now").click()
    expect(page.locator("#unsent q")).to_have_text(["About 001."])
    expect(page.get_by_label("Remark on file-002, line 1")).to_have_value("About 002.")
    button(page, "Remove").click()
    button(page, "Put it in the box").click()
    button(page, "Request changes").click()
    expect(page.locator("#notice")).to_contain_text("app/002")
    assert all("About 001." in ws("show", number, "--prompt").out for number in (1, 2))


def test_a_remark_keeps_the_focus_while_other_work_lands(ws, page):
    ws.agent("echo one > work", MANUAL)
    ws.task(group="feature")
    ws("run", code=None)
    visit(ws, page, "/groups/feature")
    page.locator(".added i").click()
    page.keyboard.type("Spell it")
    commit(ws.repo, {"other": "x\n"})
    wait_for_an_update(page), wait_for_an_update(page)
    page.keyboard.type(" out.")
    assert page.locator(".remark textarea").input_value() == "Spell it out."
