import json
import re
import shutil

import pytest

from tests.hooking import hook, hooks
from tests.lab import read, write

pytestmark = pytest.mark.agents
PI = ("pi", "--provider", "anthropic", "--model", "sonnet", "-p", "the-task")


@pytest.fixture(autouse=True)
def installed(lab, need):
    need(shutil.which("pi"), "Pi on PATH")
    lab.ctl("install", "pi")


def turns(*commands):
    return {"the-task": [{"name": "bash", "input": {"command": command}} for command in commands]}


def last_result(request):
    blocks = [block for message in request["messages"] for block in message["content"] if isinstance(block, dict)]
    return json.dumps([block["content"] for block in blocks if block["type"] == "tool_result"][-1])


def test_a_hook_fires_once_and_its_output_joins_the_tool_result(lab, converse):
    when = {"toolName": {"regex": "^bash$"}, "command": {"regex": r"\bgit\s+merge(?!-)"}}
    hooks(lab, hook("on-merge", "echo ran >>ran.out; echo swept-up", when=when))
    lab.start()
    _, second, third, fourth = converse(*PI, turns=turns("git merge main", "git merge-base main main", "git merge no"))
    assert "Already up to date" in last_result(second)
    assert last_result(second).count("[on-merge]\\nswept-up") == 1
    assert "swept-up" not in last_result(third) + last_result(fourth)
    assert read(lab.repo / "ran.out") == "ran\n"


def test_tool_calls_carry_on_when_the_daemon_is_down(converse):
    _, second = converse(*PI, turns=turns("echo unharmed"))
    assert "unharmed" in last_result(second)


def test_a_structured_result_survives_a_hooks_output(lab, converse):
    """Extensions run by name, so one before crewd's gives the result, and one after it shows what is left."""
    handlers = {
        "a": "({ structuredContent: { answer: 42 } })",
        "z": '({ content: [...event.content, { type: "text", text: `kept ${event.structuredContent?.answer}` }] })',
    }
    for name, result in handlers.items():
        source = f'export default (pi: any) => pi.on("tool_result", (event: any) => {result});'
        write(lab.home / f".pi/agent/extensions/{name}.ts", source)
    hooks(lab, hook("always", "echo swept-up"))
    lab.start()
    _, second = converse(*PI, turns=turns("true"))
    assert re.search("swept-up.*kept 42", last_result(second))
