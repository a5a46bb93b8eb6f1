"""`hook` and `emit`: an agent's event on stdin. Whatever goes wrong, the agent carries on."""

from __future__ import annotations

import json
import os
import sys

from crewd.ctl import client
from crewd.files import paths
from crewd.messages.errors import NoDaemonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PAYLOAD_BYTES = 64_000_000
_MAX_COMMAND = 300_000
_MAX_CONTEXT = 10_000
GIVES_UP_AFTER = 600
"""The seconds that each agent is told to allow its hook."""
_STARTS = "SessionStart", "SubagentStart"
_PROMPTS = "UserPromptSubmit", "BeforeAgent"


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
    return client.call("tool_called", GIVES_UP_AFTER - 10, **about, **more)


def _shrug(error: Exception) -> int:
    if not isinstance(error, NoDaemonError):
        from crewd.messages import text

        print(f"crewctl: event ignored: {text.printable(str(error))[:300]}", file=sys.stderr)
    return 0


def hook(agent: str, timeout: float = GIVES_UP_AFTER - 30) -> int:
    """The agents' payloads and replies follow Claude's, but for Copilot's."""
    try:
        payload = _payload()
        event = "SessionStart" if agent == "copilot" else payload.get("hook_event_name")
        tool, cwd = payload.get("tool_name"), payload.get("cwd") or os.getcwd()
        context, shown = [], []
        if event in _STARTS + _PROMPTS or (event, tool) == ("PostToolUse", "EnterWorktree"):
            context += _arrive(agent, payload, os.path.abspath(cwd), timeout, prompt=event in _PROMPTS)
        if event in ("PostToolUse", "PostToolUseFailure"):
            failed = event == "PostToolUseFailure"
            said = _tool_called(cwd, tool, payload.get("tool_use_id"), payload.get("tool_input"), failed=failed)
            context += said["append"]
            shown += said["print"] + said["warnings"]
    except Exception as error:
        return _shrug(error)
    output: dict[str, object] = {"systemMessage": "\n".join(shown)[:_MAX_CONTEXT]} if shown else {}
    if context:
        advice = {"additionalContext": "\n".join(context)[:_MAX_CONTEXT]}
        output |= advice if agent == "copilot" else {"hookSpecificOutput": {"hookEventName": event, **advice}}
    if output:
        print(json.dumps(output))
    return 0


def _arrive(agent: str, payload: dict[str, Any], folder: str, timeout: float, *, prompt: bool) -> list[str]:
    session = str(payload.get("session_id") or payload.get("sessionId") or "")[:200]
    advice = []
    if payload.get("source") == "resume" and session:
        from crewd.tools import claude, copilot  # slow to import, and only needed here

        if agent == "claude":
            folder = claude.resumed_folder(session) or folder
        elif agent == "copilot":
            advice = _how_to_go_back(copilot.resumed_folder(session), folder)
    arrived = client.call("arrive", timeout + 20, path=folder, timeout=timeout, session=session, prompt=prompt)
    return advice + arrived["advice"]


def _how_to_go_back(left: str | None, folder: str) -> list[str]:
    """Copilot has already settled in another folder by the time that its hook runs."""
    if not left or os.path.exists(left):
        return []
    import shlex

    from crewd.messages import text

    for entry in client.call("trash")["entries"]:
        if paths.within(left, entry["path"]):
            said = (
                f"crewd: this session's worktree {entry['path']} was collected, and the session is now in {folder}. "
                f"Do not carry on its work here. Tell the user: `crewctl restore {shlex.quote(entry['path'])}` "
                f"brings it back, and `/cwd {left}` then returns to it."
            )
            return [text.printable(said)]
    return []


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
