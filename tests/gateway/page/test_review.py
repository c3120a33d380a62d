"""Reviewing work: what is shown is what is decided, and what the page says of it is true."""

import pytest
from browsing import MANUAL, button, confirming, follow, visit, wait_for_an_update
from harness import until
from playwright.sync_api import expect
from teams import result

pytestmark = pytest.mark.browser


def test_work_that_has_changed_is_neither_swapped_in_nor_approved(ws, page):
    ws.agent("if test -e seen; then touch unseen; else touch seen; fi", MANUAL)
    ws.task()
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    ws("retry", 1), ws("run", code=None)
    expect(page.locator("#stale")).to_contain_text("The work has changed")
    expect(page.locator(".path")).to_have_text(["seen"])
    button(page, "Approve").click()
    expect(page.locator(".refusal")).to_contain_text("has changed since you looked, in unseen")
    assert not ws.entry(1).state.approval

    button(page, "Show it as it is now").click()
    expect(page.locator(".path")).to_have_text(["seen", "unseen"])
    button(page, "Approve").click()
    expect(page.locator("#notice")).to_contain_text("app/001: approved")
    ws.sweep()
    assert ws.landed() == ["app/001"]


def test_a_stale_retry_does_not_reopen_a_landed_task(ws, page):
    ws.task("touch a; false", max_attempts=1)
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    ws("approve", 1), ws.sweep()
    expect(page.locator("#stale")).to_contain_text("moved on")
    button(page, "Retry").click()
    expect(page.locator(".refusal")).to_contain_text("it is now approved")
    assert ws.state(1) == "approved"


def test_cards_hold_still_and_a_double_click_approves_one_task(ws, page):
    ws.settings(MANUAL)
    for name in "abc":
        ws.task(f"touch {name}")
    ws("run", "-j", 1, code=None)
    visit(ws, page)
    cards = page.locator("article")
    expect(cards).to_have_count(3)
    expect(button(page, "Approve")).to_have_count(0)
    cards.nth(1).hover()
    place, title = cards.nth(1).bounding_box(), cards.nth(1).locator(".name").inner_text()
    ws("cancel", cards.nth(0).locator(".id").inner_text())
    expect(cards.nth(0)).to_have_attribute("inert", "")
    assert (cards.nth(1).bounding_box(), cards.nth(1).locator(".name").inner_text()) == (place, title)
    page.mouse.move(0, 0)
    expect(cards).to_have_count(2)

    follow(cards.first.get_by_role("link", name="Review"))
    button(page, "Approve").dblclick(delay=200)
    expect(page.locator("#notice")).to_contain_text(f"{title.split()[0]}: approved")
    expect(page.locator("#notice")).to_be_focused()
    ws.sweep()
    assert ws.landed() == [title.split()[0]]


def test_a_click_meant_for_another_button_does_not_approve(ws, page):
    ws.agent("touch work", MANUAL)
    ws.task()
    visit(ws, page, "/tasks/app/001")
    expect(button(page, "Tell the agent")).to_be_visible()
    # This holds the moment in which Approve appears, however slow the machine is.
    page.evaluate("addEventListener('animationstart', event => event.target.getAnimations()[0]?.pause())")
    ws("run", code=None)
    approve = button(page, "Approve")
    until(lambda: approve.evaluate("button => button.getAnimations()[0]?.playState") == "paused")
    place = approve.bounding_box()
    page.mouse.click(place["x"] + 9, place["y"] + 9)
    wait_for_an_update(page)
    assert not ws.entry(1).state.approval
    approve.evaluate("button => button.getAnimations()[0].finish()")
    approve.click()
    expect(page.locator("#notice")).to_contain_text("app/001: approved")


def test_the_commit_message_and_the_notes_are_shown_and_the_report_leads_to_the_group(ws, page):
    ws.agent(f"touch work; {result({'summary': 'Adds it.', 'message': 'feat: work'})}", MANUAL)
    ws.task(group="blog"), ws.task("true", group="blog", after=1, task="Later")
    ws("tell", 1, "Use tabs"), ws("run", code=None)
    api = visit(ws, page, "/tasks/app/001")
    expect(page.locator("#message")).to_contain_text("feat: work")
    expect(page.locator("#notes")).to_have_text("Use tabs")
    expect(page.locator(".gist").first).to_have_text("Use tabs")
    ws("approve", 1), ws.sweep()
    page.goto(f"{api.url}/report")
    follow(page.get_by_role("link", name="blog"))
    expect(page.locator("h1")).to_have_text("blog")
    expect(page.locator("#tasks")).to_contain_text("Later")


def test_every_file_is_listed_and_nothing_in_it_is_hidden(ws, page):
    ws.settings(MANUAL)
    ws.task(
        "seq 200000 > huge; seq 3 > uv.lock; mkdir 'x b'; echo last > 'x b/z';"
        r"printf 'a\342\200\250-b\r+c\342\200\256d\n' > tricky"
    )
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    expect(page.locator(".file .path")).to_have_text(["huge", "tricky", "uv.lock", "x b/z"])
    huge, tricky, lock, last = page.locator(".file").all()
    expect(huge.locator("summary")).to_contain_text("+200,000")
    expect(tricky.locator(".added")).to_have_text(["+a<U+2028>-b<U+000D>+c<U+202E>d"])
    expect(last.locator(".added")).to_have_text(["+last"])
    expect(lock.locator(".added")).to_have_count(0)
    lock.locator("summary").click()
    expect(lock.locator(".added")).to_have_text(["+1", "+2", "+3"])
    wait_for_an_update(page)
    expect(lock.locator(".added")).to_have_count(3)
    huge.locator("summary").click()
    whole = huge.get_by_role("link", name="Open all of it as text").evaluate("link => link.href")
    assert page.request.get(whole).text().endswith("+200000\n")


def test_a_failed_task_with_no_work_is_marked_as_done_only_after_a_warning(ws, page):
    ws.task("false", max_attempts=1), ws.task("true", after=1)
    ws("run", code=None)
    api = visit(ws, page, "/tasks/app/001")
    expect(button(page, "Approve")).to_have_count(0)
    questions = confirming(page, accept=False)
    button(page, "Mark as done").click()
    assert "nothing lands. app/002 can then start" in questions[0] and ws.state(1) == "escalated"
    confirming(page)
    button(page, "Mark as done").click()
    expect(page.locator("#notice")).to_contain_text("nothing lands")
    assert ws.state(1) == "approved"
    page.goto(api.url)
    expect(page.locator("#landed")).to_contain_text("Nothing has landed")


def test_the_keyboard_focus_on_a_file_is_visible(ws, page):
    ws.settings(MANUAL)
    ws.task("seq 3 > numbers")
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    file, summary = page.locator(".file"), page.locator(".file summary")
    before = file.screenshot()
    page.keyboard.press("Tab"), summary.focus()
    assert file.screenshot() != before
    # The file clips whatever lies outside it.
    assert summary.evaluate("summary => parseFloat(getComputedStyle(summary).outlineOffset)") <= -2
