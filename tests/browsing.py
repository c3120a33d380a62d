"""Short ways to drive the page in a browser."""

import json

from api_client import Api
from harness import ROOT

MANUAL = '[projects.app]\napproval = "manual"\nchecks = ["true"]'
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 760}


def visit(ws, page, path="/"):
    api = Api(ws, token=None)
    page.request.get(api.link, max_redirects=0)
    page.goto(api.url + path)
    return api


def follow(link):
    """Click a link, and wait for the script of the view that it leads to."""
    link.click()
    link.page.wait_for_load_state()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def asking(question):
    return f"printf %s '{json.dumps({'question': question})}' > $PAPABOT_RESULT_FILE"


def wait_for_an_update(page):
    """The second request starts only once the answer to the first has been applied."""
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.url == page.url)


def confirming(page, accept=True):
    """Answer the next question that the page asks. Return the list that its text is put in."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept() if accept else dialog.dismiss()))
    return asked


def photograph(page, name, **options):
    """Leave a picture in build/screenshots. A view that is wider than the window fails the test."""
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} overflows"
    page.screenshot(path=ROOT / f"build/screenshots/{name}-{width}.png", animations="disabled", **options)
