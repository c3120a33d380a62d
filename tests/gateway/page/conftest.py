import shutil
from contextlib import contextmanager

import pytest
from browsing import PHONE, WIDE

_PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@contextmanager
def tab(chromium, **options):
    """A script's error, an alert or a request to another host fails the test."""
    context, troubles = chromium.new_context(**options), []
    page = context.new_page()
    context.set_default_timeout(_PATIENCE_MS)
    # The browser logs every refusal as a failure to load, and tests cause refusals on purpose.
    page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and troubles.append(m.text))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: dialog.type == "confirm" or troubles.append(dialog.message))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or troubles.append(request.url))
    yield page
    context.close()
    assert troubles == []


@pytest.fixture
def page(chromium):
    with tab(chromium, viewport=WIDE) as page:
        yield page


@pytest.fixture
def phone(chromium):
    with tab(chromium, viewport=PHONE, has_touch=True, is_mobile=True, color_scheme="dark") as page:
        yield page
