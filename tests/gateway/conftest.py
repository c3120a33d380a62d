import shutil

import pytest


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def page(chromium):
    """A browser tab. A script's error, an alert or a request to another host fails the test."""
    page, troubles = chromium.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(120_000)
    # The browser logs every refusal as a failure to load, and tests cause refusals on purpose.
    page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and troubles.append(m.text))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: dialog.type == "confirm" or troubles.append(dialog.message))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or troubles.append(request.url))
    yield page
    page.close()
    assert troubles == []
