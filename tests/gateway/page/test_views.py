"""The views of the whole board."""

import pytest
from browsing import button, follow, photograph, visit
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_the_figures_and_the_first_need_are_on_the_first_screen(ws, page):
    ws.settings("pause_after = 9")
    for number in range(4):
        ws.task(f"touch {number}"), ws.task("false", max_attempts=1)
    ws("run", code=None)
    visit(ws, page)
    for width, height in ((1280, 800), (390, 760)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator("#figures b")).to_have_text(["4", "4", "1", "4", "$0"])
        expect(page.locator("#needs article").first).to_be_in_viewport()


def test_the_graph_of_a_large_board_shows_what_blocks_a_task(ws, page):
    ws.project("api")
    ws.task(project="api", task="Schema"), ws.task(project="api", task="Endpoint", after=1)
    for _ in range(2000):
        ws.task()
    ws.task(task="Show the invoice total", depends_on=["api/002"])
    api = visit(ws, page, "/graph?q=TOTAL+show")
    titles = [
        "api/001 Schema; needs an agent for the dev role, and papabot.toml names none",
        "api/002 Endpoint; after 001; an earlier task needs an agent",
        "app/2001 Show the invoice total; after api/002; an earlier task needs an agent",
    ]
    expect(page.locator(".graph title")).to_have_text(titles)
    expect(page.locator(".graph path")).to_have_count(2)
    page.locator(".graph .found").click()
    follow(page.get_by_role("link", name="Show it in the graph"))
    expect(page).to_have_url(f"{api.url}/graph?task=app/2001")
    expect(page.locator(".graph title")).to_have_text(titles)


def test_a_pause_a_stopped_coordinator_and_a_restarted_server_are_shown(ws, page):
    ws.task("false", max_attempts=1)
    ws("run", code=None), ws("pause")
    api = visit(ws, page, "/board")
    expect(page.locator("#coordinator")).to_have_text("Coordinator stopped")
    expect(page.locator("#warnings")).to_contain_text("No coordinator is running")
    button(page, "Resume").click()
    expect(button(page, "Resume")).to_have_count(0)
    assert not ws.board().is_paused
    ws.close()
    expect(page.locator("#offline")).to_contain_text("does not answer")
    ws.start("serve", "--port", api.url.rpartition(":")[2])
    expect(page.locator("#offline")).to_contain_text("Open the new link")


def test_an_unknown_address_gets_a_page(ws, page):
    api = visit(ws, page)
    for path in ("/nowhere", "/static/none.css", "/tasks/app/009", "/tasks/app/001/approve", "/tasks/app/1/logs/x"):
        assert page.goto(api.url + path).status >= 400
        expect(page.get_by_role("link", name="Back to the overview")).to_be_visible()


def test_a_red_branch_is_shown_with_its_output(ws, page):
    ws.settings('[projects.app]\nchecks = ["echo the database is $((1 + 1)) days down; false"]')
    ws.task("touch a")
    ws("run", code=None)
    visit(ws, page)
    page.locator("#red-app summary").click()
    expect(page.get_by_text("the database is 2 days down")).to_be_visible()


def test_the_graph_shows_the_root_cause_of_a_long_chain(ws, page):
    ws.task(task="Migrate the schema")
    ws("ask", 1, "Which database?")
    for number in range(1, 300):
        ws.task(after=number)
    visit(ws, page, "/graph?task=app/300")
    expect(page.locator("#causes")).to_contain_text("Migrate the schema")
    expect(page.locator(".graph a")).to_have_count(4)
    expect(page.locator(".graph .between")).to_have_text("+296")
    for task in ("app/001", "app/300"):
        expect(page.locator(".graph a", has_text=task).locator("rect").first).to_be_in_viewport(ratio=1)
    photograph(page, "long-chain")


def test_a_search_ignores_accents_and_a_period_is_understood_or_explained(ws, page):
    ws.task(task="Open the Café"), ws.task(task="Close the cafe"), ws.task(task="Other")
    api = visit(ws, page, "/board?q=cafe")
    expect(page.locator(".ticket")).to_have_count(2)
    page.goto(f"{api.url}/board?q=CAFÉ")
    expect(page.locator(".ticket")).to_have_count(2)
    page.goto(f"{api.url}/report?since=1w")
    expect(page.locator("#unfinished li")).to_have_count(3)
    page.get_by_label("Period").fill("a while")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="such as 12h, 3d or 1w")).to_be_visible()
    expect(page.get_by_label("Period")).to_have_value("a while")


def test_markup_and_control_characters_stay_text_in_every_view(ws, page):
    text = "<img src=x onerror=alert(1)>\x1b[31m\u202eevil"
    ws.task("true #\u202e", task=text, description=text, group="feature", group_title=text, checks=["true #\u202e"])
    ws.task(group="feature")
    ws("ask", 2, text)
    api = visit(ws, page, "/tasks/app/001")
    expect(page.locator("#about code mark")).to_have_text(["<U+202E>"] * 2)
    for path in ("", "board", "graph", "report", "groups/feature", "tasks/app/001", "tasks/app/001/edit"):
        html = page.request.get(f"{api.url}/{path}").text()
        assert "onerror=alert(1)&gt;evil" in html, path
        assert not any(part in html for part in ("<img src=x", "\x1b", "\u202e")), path
