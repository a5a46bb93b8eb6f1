"""Writing conditional hooks, and sending the events that agents send."""

import json
import os

from tests.lab import write

TOOL_EVENTS = ["tool_result", "tool_execution_end"]


def hook(name, command, *events, run=None, **fields):
    run = {"command": command, "appendToToolResult": True} | (run or {})
    return {"name": name, "events": list(events) or TOOL_EVENTS, "run": run} | fields


def hooks(lab, *definitions, file=None):
    draft = write(lab.top / "hooks.draft", json.dumps({"hooks": definitions}))
    file = file or lab.crewd_home / "conditional-hooks.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    return draft.replace(file)


def tool_call(lab, command="ls", cwd=None, **params):
    """What the hooks said about one call."""
    params = {"tool": "bash", "id": os.urandom(4).hex()} | params
    return lab.call("tool_called", path=cwd or lab.repo, command=command, **params)["result"]


def claude_event(lab, cwd, event="SessionStart", *options, **fields):
    """What `crewctl hook claude` printed, parsed; None if it printed nothing."""
    payload = {"session_id": "s", "cwd": str(cwd), "hook_event_name": event} | fields
    done = lab.ctl("hook", "claude", *options, stdin=json.dumps(payload))
    assert done.stderr == ""
    return json.loads(done.stdout) if done.stdout else None


def pull_request(lab):
    """Fetch a stranger's commit, in which `./script` leaves a mark. Returns the commit and where the mark would be."""
    mark = lab.top / "stranger-ran"
    lab.elsewhere(
        f"printf '#!/bin/sh\\ntouch {mark}\\n' >script; chmod +x script; mkdir -p sub; cp -p script sub/; git add .; "
        "git commit -qm 'a stranger'; git push -q origin HEAD:refs/pull/1/head"
    )
    lab.git("fetch", "-q", "origin", "refs/pull/1/head")
    return lab.git("rev-parse", "FETCH_HEAD"), mark
