"""Starts a real `papabot serve`, and makes requests to it."""

import http.client
import json
import os
import re

from harness import until

TOKEN = "a-token-for-the-tests"


class Api:
    def __init__(self, ws, token=TOKEN):
        daemon = ws.start("serve", "--port", "0", env=os.environ | ({"PAPABOT_TOKEN": token} if token else {}))
        self.link = until(lambda: re.search(r"http\S+", daemon.log.read_text()))[0]
        self.url, self.log = self.link.partition("/?")[0], daemon.log

    def __call__(self, path, body=None, code=200, **headers):
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"} | headers
        headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
        connection.request(
            "GET" if body is None else "POST", path, json.dumps(body) if isinstance(body, dict) else body, headers
        )
        self.response = connection.getresponse()
        content = self.response.read()
        connection.close()
        assert code in (None, self.response.status), content
        return json.loads(content) if content and "json" in self.response.getheader("content-type", "") else content
