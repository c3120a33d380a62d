"""The Python API for conversations."""

import re
import subprocess
import sys
import threading

import pytest
from harness import ROOT
from model_server import use_model

from papabot.conversations import Failure, Hub, loop, member, said, sequential
from papabot.core.usage import Usage


class Scripted:
    def __init__(self, speak):
        self.speak, self.prompts = speak, []

    def reply(self, request, site):
        self.prompts.append(request.content)
        site.meter.add(Usage(cost=1))
        return request.answer(self.speak(request, site))


def adding(letter):
    return member(letter, Scripted(lambda request, _: request.task.input + letter))


def test_sequential():
    first = said(">")
    replies = sequential([adding("a"), adding("b")], first)
    assert [reply.content for reply in replies] == [">a", ">ab"]
    assert [reply.parent_id for reply in replies] == [first.message_id, replies[0].message_id]


def test_a_loop_ends_at_its_condition_its_cap_or_its_cost_limit():
    def run(**options):
        return loop([adding("a"), adding("b")], said(">"), **options)[-1].content

    assert run(until=lambda reply: len(reply.content) == 4) == ">aba"
    assert run(until=lambda _: False, rounds=2) == ">abab"
    with pytest.raises(Failure, match="cost_limit"):
        run(until=lambda _: False, rounds=99)


def test_in_a_hub_everyone_hears_everything_and_may_pass():
    quiet = Scripted(lambda *_: "PASS")
    hub = Hub([member("echo", Scripted(lambda request, _: f"heard {request.task.input}"))])
    assert [reply.content for reply in hub.say(said("one"))] == ["heard one"]
    hub.join(member("quiet", quiet, window=3))
    assert [reply.content for reply in hub.say(said("two"))] == ["heard two"]
    assert re.findall(r"(?m)^\w+: .*", quiet.prompts[-1]) == ["echo: heard one", "user: two", "echo: heard two"]


def test_replies_are_concurrent_up_to_the_limit():
    pair, speaking, counts = threading.Barrier(2, timeout=30), set(), []

    def speak(request, _):
        speaking.add(request.to_agent)
        pair.wait()
        counts.append(len(speaking))
        pair.wait()
        speaking.remove(request.to_agent)
        return "PASS"

    Hub([member(name, Scripted(speak)) for name in "abcd"], max_concurrent=2).say(said("Hello"))
    assert counts == [2] * 4


def test_a_messages_type_is_validated_and_media_arrive_as_files():
    for content, kind in [
        ("a cat", "image"),
        ("data:image/png;base64,AA==", "audio"),
        ("{", "tool_result"),
        ("", "video"),
    ]:
        with pytest.raises(ValueError):
            said(content, type=kind)
    looking = Scripted(lambda _, site: next(site.worktree.glob("*.png")).read_text())
    assert sequential([member("eye", looking)], said("data:image/png;base64,Y2F0", type="image"))[0].content == "cat"


def test_the_support_desk_example(ws, server):
    strong = f'[models.strong]\nprovider = "openai-compatible"\nname = "strong"\nbase_url = "{server.url}/v1"'
    use_model(ws, server, strong)

    def script(request):
        name = re.search(r"You are ([\w-]+),", request.text)[1]
        waiting = request.body["model"] == "strong" and "intent: " not in request.text
        return "PASS" if waiting or f"\n{name}: " in request.text else f"scripted, as {request.body['model']}"

    server.script = script
    argv = [sys.executable, ROOT / "examples/conversations/support_desk.py", "m", "strong", "It leaks"]
    assert subprocess.check_output(argv, cwd=ws.root, text=True).splitlines() == [
        "reception: scripted, as scripted",
        "intent: scripted, as scripted",
        "after-sales: scripted, as strong",
        "recommendation: scripted, as strong",
    ]


def test_a_remark_is_taken_as_it_is():
    words = 'The order: {"summary": "refund", "verdict": "guilty"}'
    assert sequential([member("a", Scripted(lambda *_: words))], said("Well?"))[0].content == words
