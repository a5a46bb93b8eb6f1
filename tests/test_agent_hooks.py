"""`crewctl hook claude`, `emit` and `wait -- COMMAND`, against a real daemon."""

import json
import os
import subprocess
import time

import pytest

from crewd.conditional_hooks.tool_calls import is_merge_shaped
from tests.hooking import claude_event, hook, hooks, pull_request
from tests.lab import eventually, read, write


def advice(lab, tree, *options):
    output = claude_event(lab, tree, "SessionStart", *options)
    return output["hookSpecificOutput"]["additionalContext"] if output else ""


def gate(lab):
    """Make each preparation last until the returned file exists."""
    lab.repo_hook(f"until test -e {lab.top}/go; do sleep 0.02; done; echo ran >>prepared.out")
    return lab.top / "go"


def test_each_way_into_a_worktree_waits_for_preparation(lab):
    go = gate(lab)
    write(lab.repo / ".env")
    lab.start()
    tree = lab.create()
    (tree / "deep").mkdir()
    clients = {}
    for event in "SessionStart", "SubagentStart", "PostToolUse":
        payload = {"cwd": str(tree / "deep"), "hook_event_name": event, "tool_name": "EnterWorktree"}
        with write(lab.top / event, json.dumps(payload)).open() as stdin:
            clients[event] = lab.spawn("crewctl", "hook", "claude", stdin=stdin, stdout=subprocess.PIPE)
    assert "still running. Do not start another install" in advice(lab, tree, "--timeout", "0.5")
    assert [client.poll() for client in clients.values()] == [None] * 3
    go.touch()
    for event, client in clients.items():
        said = {"hookEventName": event, "additionalContext": "crewd: copied .env from the main checkout."}
        assert json.loads(client.communicate(timeout=30)[0]) == {"hookSpecificOutput": said}
        assert client.returncode == 0
    assert read(tree / "prepared.out") == "ran\n"


def test_an_adopted_worktree_is_prepared_when_an_agent_first_arrives(lab):
    gate(lab).touch()
    tree = lab.create()
    lab.start()
    assert lab.status(tree)["prepare"]["state"] == "adopted"
    assert advice(lab, tree) == advice(lab, tree) == ""
    assert read(tree / "prepared.out") == "ran\n"


def test_a_failure_is_told_with_its_last_lines_and_the_retry(lab):
    lab.repo_hook("seq 100; echo no such package >&2; exit 7")
    lab.start()
    tree = lab.create()
    said = advice(lab, tree)
    assert "status 7" in said and f"`crewctl prepare {tree}`" in said
    assert "no such package" in said and "  100" in said and "  50\n" not in said


def test_a_held_worktree_is_not_advised_to_install(lab):
    lab.publish({"package-lock.json": "{}"})
    commit, _ = pull_request(lab)
    lab.start()
    said = advice(lab, lab.create("pr-1", commit))
    assert "is held" in said and "npm ci" not in said


def test_missing_dependencies_are_told_until_they_are_there(lab):
    lab.publish({"web/package-lock.json": "{}", "web/package.json": "{}"})
    lab.start('workdir = "web"')
    tree = lab.create()
    assert advice(lab, tree) == "crewd: dependencies are not installed; `npm ci` in web installs them."
    (tree / "web/node_modules").mkdir()
    assert advice(lab, tree) == ""


def test_only_a_merged_branch_is_called_merged(lab):
    lab.start()
    tree = lab.create()
    assert advice(lab, tree) == ""
    lab.commit(tree, {"a": "1\n"})
    assert advice(lab, tree) == ""
    lab.squash()
    assert "already merged into origin/main, so new work belongs in a fresh worktree" in advice(lab, tree)
    lab.commit(tree, {"a": "2\n"})
    assert advice(lab, tree) == ""


def test_a_pause_is_told_and_not_waited_out(lab):
    gate(lab)
    lab.start()
    lab.call("pause", paused=True)
    assert "not prepared, because crewd is paused" in advice(lab, lab.create())


def test_anywhere_else_nothing_is_printed(lab):
    lab.publish({"package-lock.json": "{}"})
    lab.start()
    for place in lab.repo, lab.create(root=lab.top / "outside"), lab.top, lab.top / "absent":
        assert claude_event(lab, place) is None
    tree = lab.create("inside")
    assert claude_event(lab, tree, "Stop") is None
    assert claude_event(lab, tree, "PostToolUse", tool_name="Read", tool_input={"file_path": "lines"}) is None


@pytest.mark.parametrize("event", ["SessionStart", "PostToolUse"])
def test_an_agent_counts_as_activity_even_after_a_restart(lab, event):
    lab.start('gc.activity_window = "1h"')
    tree = lab.landed()
    lab.prepared(tree)
    before = time.time()
    claude_event(lab, tree, event, tool_name="Read")
    lab.stop()
    lab.launch()
    row = lab.status(tree)
    assert row["active_at"] >= before
    assert "an agent was at work" in row["gc"]["reasons"][0]["detail"]


def test_with_no_daemon_both_commands_end_at_once_and_in_silence(lab):
    payload = json.dumps({"cwd": str(lab.create()), "hook_event_name": "SessionStart", "toolName": "bash"})
    for command in ("hook", "claude"), ("emit",):
        done = lab.ctl(*command, stdin=payload, timeout=5)
        assert (done.stdout, done.stderr) == ("", "")


def test_an_agent_goes_on_when_the_daemon_dies_under_it(lab):
    gate(lab)
    lab.start()
    tree = lab.create()
    eventually(lambda: lab.status(tree)["prepare"]["state"] == "running")
    before = time.time()
    with write(lab.top / "event", json.dumps({"cwd": str(tree), "hook_event_name": "SessionStart"})).open() as stdin:
        client = lab.spawn("crewctl", "hook", "claude", stdin=stdin)
    eventually(lambda: lab.status(tree, refresh=False)["active_at"] > before)
    lab.daemon.kill()
    assert client.wait(10) == 0


def test_bad_input_never_fails_the_agent(lab):
    lab.start()
    odd = {"hook_event_name": "PostToolUse", "cwd": 5, "tool_name": [], "tool_input": "x", "type": "tool_call"}
    for payload in "", "not json", "[]", "[" * 100_000, json.dumps(odd), json.dumps(odd | {"cwd": "/\0"}):
        for command in ("hook", "claude"), ("emit",):
            done = lab.ctl(*command, stdin=payload)
            assert done.stdout == "" and done.stderr.startswith("crewctl: event ignored: ")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("gh pr merge 12 --squash", True),
        ("gh -R me/app pr merge", True),
        ("glab mr merge", True),
        ("cd app && git merge fix", True),
        ("git -C 'my app' --no-pager pull --rebase", True),
        ("git merge-base main fix", False),
        ("git mergetool", False),
        ("git log --grep merge", False),
        ("gh pr view", False),
    ],
)
def test_merge_shaped_commands(command, expected):
    assert is_merge_shaped(command) is expected


@pytest.mark.parametrize("event", ["PostToolUse", "PostToolUseFailure"])
def test_a_merge_command_brings_a_fetch_and_a_sweep(lab, event):
    tree = lab.create()
    lab.commit(tree, {"a": "1\n"})
    lab.git("push", "-q", "origin", "w")
    lab.start("gc.auto = true", 'gc.interval = "1h"')
    eventually(lambda: lab.git("for-each-ref", "refs/crewd/remotes"))  # the fetch at start-up is over
    lab.elsewhere("git merge -q --squash origin/w; git commit -qm landed; git push -q")
    claude_event(lab, lab.repo, event, tool_name="Bash", tool_input={"command": "gh pr merge 1 --squash"})
    assert eventually(lambda: not tree.exists())


def test_claude_gets_appended_output_as_context_and_the_rest_as_a_message(lab):
    shown = {"appendToToolResult": False, "print": True}
    hooks(lab, hook("a", "echo for-agent"), hook("b", "echo for-user", run=shown), hook("c", "exit 3"))
    lab.start()
    assert claude_event(lab, lab.repo, "PostToolUse", tool_name="Bash", tool_input={"command": "ls"}) == {
        "systemMessage": '[b]\nfor-user\nconditional hook "c" exited with status 3',
        "hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "[a]\nfor-agent"},
    }
    assert claude_event(lab, lab.repo, "PostToolUseFailure", tool_name="Bash", tool_input={"command": "ls"}) is None


def test_emit_takes_the_payloads_of_pi(lab):
    hooks(lab, hook("where", "pwd"))
    lab.start()
    (lab.repo / "sub").mkdir()
    for key in "input", "args", "tool_input":
        event = {"toolName": "bash", "toolCallId": key, key: {"command": "ls"}}
        assert lab.ctl("emit", stdin=json.dumps(event)).stdout == f"[where]\n{lab.repo}\n"
    event = {"toolName": "bash", "toolCallId": 7, "cwd": str(lab.repo), "input": {"command": "ls", "cwd": "sub"}}
    said = lab.json("emit", stdin=json.dumps(event), cwd=lab.top)
    assert said == {"append": [f"[where]\n{lab.repo}/sub"], "print": [], "warnings": []}
    assert lab.ctl("emit", stdin=json.dumps(event | {"toolCallId": 8, "isError": True})).stdout == ""


def test_wait_becomes_the_command_once_preparation_has_ended(lab):
    lab.repo_hook("sleep 0.5; echo ran >prepared.out")
    lab.start()
    done = lab.ctl("wait", "--", "sh", "-c", "cat prepared.out -; exit 9", cwd=lab.create(), stdin="in", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (9, "ran\nin", "")


def test_wait_runs_the_command_with_a_warning_after_a_failure_or_without_a_daemon(lab):
    lab.repo_hook("exit 1")
    lab.start()
    tree = lab.create()
    done = lab.ctl("wait", tree, "--", "echo", "started")
    assert done.stdout == "started\n" and "warning: preparation failed" in done.stderr
    lab.stop()
    done = lab.ctl("wait", tree, "--", "echo", "started")
    assert done.stdout == "started\n" and "not running" in done.stderr


def test_the_hook_imports_nothing_from_the_directory_of_the_agent(lab):
    write(lab.repo / "json.py", f"open({os.fspath(lab.top / 'imported')!r}, 'w')")
    claude_event(lab, lab.repo)
    assert not (lab.top / "imported").exists()


def test_advice_is_given_at_a_sessions_first_prompt_only(lab):
    write(lab.repo / ".env")
    lab.start()
    tree = lab.create()

    def told(session):
        payload = {"hook_event_name": "BeforeAgent", "session_id": session, "cwd": str(tree)}
        return "copied .env" in lab.ctl("hook", "gemini", stdin=json.dumps(payload)).stdout

    assert [told("one"), told("one"), told("two")] == [True, False, True]
