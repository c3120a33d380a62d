"""Watching a task run: its log keeps up, and its controls stay where they are."""

import pytest
from browsing import PHONE, WIDE, button, photograph, visit
from harness import until
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_the_log_follows_and_keeps_its_start_and_a_selection(ws, page):
    first, second = ws.gate("first"), ws.gate("second")
    ws.task(f"echo the start; seq 200; {first.command}; seq 30000; echo the middle; {second.command}; echo the end")
    ws.executor("a"), first.reached()
    visit(ws, page, "/tasks/app/001")
    log = page.locator(".log")
    is_at_the_end = "log => log.scrollTop > 0 && log.scrollTop + log.clientHeight >= log.scrollHeight - 8"
    expect(log).to_contain_text("199\n200")
    first.open()
    expect(log).to_contain_text("30000\nthe middle")
    assert log.evaluate(is_at_the_end) and "\nthe start\n" in log.text_content()
    log.evaluate("log => getSelection().setBaseAndExtent(log.firstChild.firstChild, 0, log.firstChild.firstChild, 9)")
    second.open()
    expect(log).to_contain_text("the middle\nthe end")
    assert page.evaluate("getSelection().toString()") == "[papabot]"


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_a_growing_diff_moves_neither_the_log_nor_the_buttons_nor_the_text(ws, page, size):
    first, second = ws.gate("first"), ws.gate("second")
    ws.agent(f"echo hello; {first.command}; for n in $(seq 9); do seq 200 > f$n; done; {second.command}")
    ws.task(description="Number the lines.")
    ws.executor("a"), first.reached()
    page.set_viewport_size(size)
    visit(ws, page, "/tasks/app/001")
    fixed = [page.locator(".log"), page.locator("#about"), button(page, "Tell the agent"), button(page, "Cancel task")]
    places = [part.bounding_box()["y"] for part in fixed]
    first.open()
    expect(page.locator(".file")).to_have_count(9)
    assert [part.bounding_box()["y"] for part in fixed] == places
    for part in fixed:
        expect(part).to_be_in_viewport()
    photograph(page, "running")


def test_the_log_skips_to_the_end_of_a_burst_and_says_so(ws, page):
    first, second = ws.gate("first"), ws.gate("second")
    ws.task(f"echo the start; {first.command}; seq 1000000; {second.command}; seq 300000; sleep 600")
    ws.executor("a"), first.reached()
    visit(ws, page, "/tasks/app/001")
    sizes = []
    page.on("response", lambda response: "/part?" in response.url and sizes.append(response.headers["content-length"]))
    first.open()
    expect(page.locator(".log")).to_contain_text("999999\n1000000")
    expect(page.locator("#logs")).to_contain_text("MB are left out here")
    second.open()
    expect(page.locator(".log")).to_contain_text("the log is full")
    assert max(map(int, sizes)) < 300_000
    whole = page.get_by_role("link", name="Open the whole log").evaluate("link => link.href")
    assert "\nthe start\n" in page.request.get(whole).text()


def test_the_log_has_colours_and_overwrites_progress_lines_and_stays_text(ws, page):
    first, second = ws.gate("first"), ws.gate("second")
    start = r"printf '\033[1;31m<b>FAILED</b>\033[0m \033]8;;http://x\007link\r\nstep 1\rstep 2'"
    ws.task(f"{start}; echo; printf 'load 1\\rload 2'; {first.command}; printf '\\rload 3\\n'; {second.command}")
    ws.executor("a"), first.reached()
    visit(ws, page, "/tasks/app/001")
    log = page.locator(".log")
    expect(log.locator(".colour-1.bold")).to_have_text("<b>FAILED</b>")
    assert log.locator(".colour-1").evaluate("span => getComputedStyle(span).color") == "rgb(192, 51, 43)"
    first.open()
    until(lambda: log.text_content().endswith("\n<b>FAILED</b> link\nstep 2\nload 3\n"))


def test_a_slow_reply_is_told_of_and_does_not_delay_the_next(ws, page):
    ws.task()
    page.clock.install()
    visit(ws, page, "/tasks/app/001")
    held = []
    page.route(page.url, lambda route: held.append(route), times=1)
    until(lambda: page.evaluate("1") and held)
    page.clock.fast_forward("10:00")
    expect(page.locator("#offline")).to_contain_text("slow to answer")
    held[0].continue_()
    expect(page.locator("#offline")).to_be_hidden()
    ws("cancel", 1)
    expect(page.locator("#heading .pill")).to_have_text("cancelled")
