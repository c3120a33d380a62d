"""Every view can be drawn. It needs no browser, so `make test` notices a template that uses a name that has gone."""

import re

from api_client import Api
from browsing import asking
from teams import APPROVE, REVISE, result, team


def test_every_link_leads_to_a_view(ws):
    proposing = result({"summary": "Did it.", "message": "Do it", "notes": ["Untried"], "tasks": [{"task": "More"}]})
    dev = f"case $PAPABOT_TASK_ID in 001) touch a; {proposing};; 004) {asking('Why?')};; *) touch $$;; esac"
    review = f"case $PAPABOT_TASK_ID in 003) {result(REVISE)};; *) {result(APPROVE)};; esac"
    team(ws, project='approval = "manual"\nmax_rounds = 1', dev=dev, review=review)
    ws.task(group="blog", group_title="A blog"), ws.task(group="blog", after=1), ws.task(), ws.task()
    ws.task("touch b"), ws.task(after=4, description={"objective": "Later", "requirements": ["One"]})
    ws("run", code=None), ws("approve", 5), ws.sweep()
    ws("claim", ws("add", "By hand", "--json").json["id"], "--as", "visitor")
    api, queue, seen = Api(ws), ["/"], {"/"}
    while queue:
        links = set(re.findall(r'href="(/[^"#]*)', api(queue.pop()).decode())) - seen
        seen |= links
        queue += links
    assert {"/groups/blog", "/tasks/app/005", "/tasks/app/006/edit", "/graph?task=app/006", "/new", "/health"} <= seen
