"""Scripts that stand in for Claude Code and for an ACP agent. Each test gives the body that says what one does."""

import json
import sys
import textwrap

_COMMON = """
import json, os, pathlib, sys, time
root, task = pathlib.Path(os.environ["MARKS"]), os.environ.get("PAPABOT_TASK_ID")
def mark(name, value=1):
    with (root / name).open("a+") as file:
        print(json.dumps(value), file=file, flush=True)
        file.seek(0)
        return len(file.readlines())
def say(**event): print(json.dumps(event), flush=True)
def work(name="work"): pathlib.Path(name + task).write_text("x")
def hang(): time.sleep(600)
"""

CLAUDE = """
if sys.argv[1:] == ["auth", "status"]:
    say(authMethod="claude.ai" if (root / "login").exists() else "none")
    sys.exit()
def hear(): return json.loads(sys.stdin.readline())["message"]["content"]
resumed = sys.argv[sys.argv.index("--resume") + 1] if "--resume" in sys.argv else None
call = mark("calls", {"task": task, "prompt": hear(), "resumed": resumed})
key = "ANTHROPIC_API_KEY" if os.environ.get("ANTHROPIC_API_KEY") else "none"
say(type="system", subtype="init", session_id=resumed or f"session-{call}", apiKeySource=key)
def spend():
    # At this model's list price, a reply costs a dollar.
    content = [{"type": "tool_use", "id": "tool", "name": "Read", "input": {}}]
    message = {"id": str(mark("dollars")), "model": "claude-opus-4-5", "usage": {"output_tokens": 40_000}}
    say(type="assistant", message=message | {"content": content})
    say(type="user", message={"content": [{"tool_use_id": "tool"}]})
def done(text="Done.", **more): say(type="result", result=text, **more)
def fail(text):
    done(text, is_error=True)
    sys.exit(1)
"""

ACP = """
def send(**message): say(jsonrpc="2.0", **message)
def hear(): return json.loads(sys.stdin.readline())
def update(kind, /, **more): send(method="session/update", params={"update": {"sessionUpdate": kind, **more}})
def text(words): update("agent_message_chunk", content={"type": "text", "text": words})
def end(reason="end_turn", **more): send(id=request["id"], result={"stopReason": reason, **more})
def ask(method, **params):
    send(id=request["id"], method=method, params=params)
    return hear()
steers = (root / "steers").exists()
send(id=hear()["id"], result={"protocolVersion": 1, "_meta": {"steering": {"supported": steers}}})
if (opening := hear())["method"] != "session/new":
    send(id=opening["id"], error={"code": -32002, "message": "Session not found"})
    sys.exit()
send(id=opening["id"], result={"sessionId": "one"})
request = hear()
call = mark("calls", request["params"]["prompt"][0]["text"])
"""


def stand_in(ws, preset, body, top="", table=""):
    """Make the script the default agent, and return a function that reads the marks it leaves under a name."""
    (marks := ws.root.parent / "marks").mkdir(exist_ok=True)
    script = ws.root / "stand_in.py"
    script.write_text(_COMMON + {"claude": CLAUDE, "acp": ACP}[preset] + textwrap.dedent(body))
    command = json.dumps([sys.executable, "-S", str(script)])
    agent = f'[agents.x]\npreset = "{preset}"\ncommand = {command}\nenv.MARKS = "{marks}"\n{table}'
    ws.settings(f'agent = "x"\n{top}\n{agent}')

    def read(name):
        lines = (marks / name).read_text().split("\n")[:-1] if (marks / name).exists() else []
        return [json.loads(line) for line in lines]

    read.folder = marks
    return read
