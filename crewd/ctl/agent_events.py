"""`hook claude` and `emit`: an agent's event on stdin. Whatever goes wrong, the agent carries on."""

from __future__ import annotations

import json
import os
import sys

from crewd.ctl import client
from crewd.messages.errors import NoDaemonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PAYLOAD_BYTES = 64_000_000
_MAX_COMMAND = 300_000
_MAX_CONTEXT = 10_000
_CLAUDE_GIVES_UP = 600


def _payload() -> dict[str, Any]:
    content = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    if len(content) > MAX_PAYLOAD_BYTES:
        raise ValueError("the event is larger than the limit of 64 MB")
    payload = json.loads(content.decode("utf-8-sig", "surrogateescape"))
    if not isinstance(payload, dict):
        raise ValueError("the event is not a JSON object")
    return payload


def _tool_called(cwd: str, tool: object, id: object, arguments: object, **more: object) -> Any:
    given = (
        {key: value for key, value in arguments.items() if isinstance(value, str)}
        if isinstance(arguments, dict)
        else {}
    )
    path = os.path.abspath(os.path.join(cwd, given.get("cwd", "")))
    command = given.get("command", "")[:_MAX_COMMAND] or None
    about = {"path": path, "tool": tool or "", "id": str(id or ""), "command": command}
    return client.call("tool_called", _CLAUDE_GIVES_UP - 10, **about, **more)


def _shrug(error: Exception) -> int:
    if not isinstance(error, NoDaemonError):
        from crewd.messages import text

        print(f"crewctl: event ignored: {text.printable(str(error))[:300]}", file=sys.stderr)
    return 0


def claude(timeout: float = _CLAUDE_GIVES_UP - 30) -> int:
    try:
        payload = _payload()
        event, tool, cwd = payload.get("hook_event_name"), payload.get("tool_name"), payload.get("cwd") or os.getcwd()
        context, shown = [], []
        if event in ("SessionStart", "SubagentStart") or (event, tool) == ("PostToolUse", "EnterWorktree"):
            context += client.call("arrive", timeout + 20, path=os.path.abspath(cwd), timeout=timeout)["advice"]
        if event in ("PostToolUse", "PostToolUseFailure"):
            failed = event == "PostToolUseFailure"
            said = _tool_called(cwd, tool, payload.get("tool_use_id"), payload.get("tool_input"), failed=failed)
            context += said["append"]
            shown += said["print"] + said["warnings"]
    except Exception as error:
        return _shrug(error)
    output: dict[str, object] = {"systemMessage": "\n".join(shown)[:_MAX_CONTEXT]} if shown else {}
    if context:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": "\n".join(context)[:_MAX_CONTEXT]}
    if output:
        print(json.dumps(output))
    return 0


def emit(as_json: bool) -> int:
    """The payload is one of Pi's tool events, with `cwd` added."""
    try:
        payload = _payload()
        arguments = payload.get("input") or payload.get("args") or payload.get("tool_input")
        kind = payload.get("type") or payload.get("event") or "tool_result"
        events = kind if isinstance(kind, list) else [kind]
        about = (payload.get("cwd") or os.getcwd(), payload.get("toolName"), payload.get("toolCallId"), arguments)
        said = _tool_called(*about, events=events, failed=payload.get("isError") is True)
    except Exception as error:
        return _shrug(error)
    if as_json:
        print(json.dumps(said))
        return 0
    for section in dict.fromkeys(said["append"] + said["print"]):
        print(section)
    for warning in said["warnings"]:
        print(f"crewctl: {warning}", file=sys.stderr)
    return 0
