"""No figure that an agent gives for its usage can fail its work. The agents here are scripted stand-ins."""

import asyncio
import gzip

import httpx2
import pytest
from model_server import Write, in_turn, use_model
from stand_ins import stand_in

from papabot.agents.llm.http_client import new_client
from papabot.core.agent_result import parse_result
from papabot.core.usage import Usage


def landed_at_once(ws):
    ws.task(max_attempts=1, timeout="30s")
    ws("run", "-j", 1)
    assert ws.landed() == ["app/001"]
    return ws.entry(1).state


@pytest.mark.parametrize(
    ("given", "read"),
    [
        *(({"input_tokens": 5, "cost": cost}, Usage(input_tokens=5)) for cost in ("n/a", "", -1, [], 1e300, None)),
        ({"input_tokens": "5", "cost": "0.25", "cls": 1}, Usage(input_tokens=5, cost=0.25)),
        ({"input_tokens": "many", "cost": 2}, Usage(cost=2)),
        ({"input_tokens": 10**400, "output_tokens": 7}, Usage(output_tokens=7, partial=True)),
        ("n/a", None),
    ],
)
def test_the_figures_that_can_be_read_are_kept(given, read):
    assert parse_result({"usage": given}).usage == read


@pytest.mark.parametrize("cost", ['"n/a"', "NaN"])
def test_a_command(ws, cost):
    document = f'{{"summary": "Done.", "usage": {{"input_tokens": 5, "cost": {cost}}}}}'
    ws.agent(f"touch a; echo '{document}' > $PAPABOT_RESULT_FILE")
    state = landed_at_once(ws)
    assert (state.summary, state.usage) == ("Done.", Usage(input_tokens=5))


@pytest.mark.parametrize(
    ("preset", "body", "tokens"),
    [
        ("claude", 'done(total_cost_usd="n/a", usage={"output_tokens": 5}), sys.stdin.read()', 5),
        ("claude", 'done(usage={"input_tokens": "n/a"}), sys.stdin.read()', 0),
        ("acp", 'text("Done."), update("usage_update", used=5, cost={"amount": "n/a"}), end(usage="n/a")', 5),
    ],
)
def test_a_coding_cli(ws, preset, body, tokens):
    stand_in(ws, preset, f"work(), {body}")
    state = landed_at_once(ws)
    assert (state.summary, state.usage.tokens, state.usage.cost) == ("Done.", tokens, None)


COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens", "input_tokens", "output_tokens", "promptTokenCount")


@pytest.mark.parametrize(
    "usage",
    [dict.fromkeys(COUNTS, "n/a"), *(pytest.param(u, marks=pytest.mark.slow) for u in ("n/a", dict.fromkeys(COUNTS)))],
)
@pytest.mark.parametrize(
    ("provider", "path"), [("openai-compatible", "/v1"), ("openai", "/v1"), ("anthropic", ""), ("gemini", "")]
)
def test_a_models_tokens_are_then_estimated(ws, server, provider, path, usage):
    use_model(ws, server, provider=provider, path=path)
    server.script, server.usage = in_turn(Write("a", ""), "Done."), usage
    assert landed_at_once(ws).usage.tokens > 0


def test_a_models_answer_may_be_compressed():
    async def ask():
        body = httpx2.ByteStream(gzip.compress(b'{"usage": {"input_tokens": "n/a", "output_tokens": 3}}'))
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, stream=body))
        async with httpx2.AsyncClient(transport=transport, event_hooks=new_client().event_hooks) as client:
            return (await client.post("http://model.test")).json()

    assert asyncio.run(ask()) == {"usage": {"input_tokens": 0, "output_tokens": 3}}
