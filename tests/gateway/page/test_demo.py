"""The page, in a real browser. `make test-page` runs this, and leaves screenshots in build/screenshots."""

import json
import subprocess

import pytest
from api_client import Api
from browsing import PHONE, WIDE, follow, photograph
from harness import PAPABOT, until
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
HOSTILE = "Show <script>alert(1)</script> in a title as text"
ASKING = json.dumps({"question": "Should drafts be listed too, or only published articles?"})


def photograph_all(page, url, views):
    for name, path in views.items():
        for size, scheme in ((PHONE, "dark"), (WIDE, "light")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            page.goto(url + path)
            photograph(page, name, full_page=True)


def test_watch_the_demo_then_approve_and_answer(ws, page, tmp_path, installing):
    ws.root = tmp_path / "demo"
    ws.tasks = ws.root / "papabot-tasks"
    with subprocess.Popen([*PAPABOT, "demo", ws.root], env=installing, stdout=subprocess.DEVNULL) as demo:
        until((ws.tasks / "heartbeat.json").exists)
        api = Api(ws, token=None)
        page.goto(api.link)
        expect(page.locator("[id^=active-]").first).to_be_visible()
        # The demo installs packages, which can take minutes on a loaded machine.
        expect(page.locator("[id^=landed-]").nth(6)).to_be_visible(timeout=600_000)
    assert demo.returncode == 0
    expect(page.locator("[id^=landed-]")).to_have_count(10)

    assert all(row["mean_wait_seconds"] < 3600 for row in ws("stats", "--json").json["projects"].values())

    follow(page.get_by_role("link", name="Add the new article form"))
    expect(page.locator(".diff .added", has_text="form.title.data.strip()")).to_be_visible()
    page.wait_for_load_state()
    for _ in range(4):
        page.keyboard.press("j")
    expect(page.locator(".timeline details[open]")).to_contain_text("Strip the spaces around the title")

    gate = ws.gate()
    agent = ws.script("asker.sh", f"grep Answer: > answer || echo '{ASKING}' > $PAPABOT_RESULT_FILE")
    ws.project("site")
    ws.settings(
        f'agent = "a"\n[agents.a]\ncommand = ["{agent}"]\n[projects.site]\napproval = "manual"\nchecks = ["true"]'
    )
    ws.task("echo '<b>text</b>' > titles", project="site", task="Shorten the page titles")
    ws.task(project="site", task="Add an RSS feed")
    ws.task(f"echo building the index; {gate.command}; echo all built", project="site", task="Rebuild the search index")
    ws.task("true", project="site", after="2+3", task=HOSTILE)
    ws.coordinator(), ws.executor("executor-a"), ws.executor("executor-b")
    page.goto(api.url)
    expect(page.locator("#needs article")).to_have_count(2)
    views = {
        "overview": "/",
        "report": "/report",
        "board": "/board",
        "graph": "/graph",
        "health": "/health",
        "task": "/tasks/simple-blog/005",
        "review": "/tasks/site/001",
    }
    expect(page.locator("#waiting")).to_contain_text(HOSTILE)
    expect(page.locator("#active")).to_contain_text("its command")
    # docs/page.png is a copy of this picture.
    photograph(page, "readme")
    photograph_all(page, api.url, views)

    page.goto(f"{api.url}/tasks/site/003")
    expect(page.locator(".log")).to_contain_text("building the index")
    gate.open()
    expect(page.locator(".log")).to_contain_text("the checks passed")

    page.goto(api.url)
    answer = page.get_by_label("Your answer")
    answer.fill("Only published")
    ws("approve", "site/3")
    expect(page.locator('[id="landed-site/003"]')).to_be_visible()
    expect(answer).to_be_focused()
    page.keyboard.press("Tab"), page.keyboard.press("Enter")
    for number in ("001", "002"):
        follow(page.locator("article:not([inert])", has_text=f"site/{number}").get_by_role("link", name="Review"))
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#heading .pill")).to_have_text("landed")
        page.goto(api.url)
    expect(page.locator('[id="landed-site/001"]')).to_be_visible()
    assert (ws.root / "papabot-projects/site/answer").read_text() == "Answer: Only published\n"
