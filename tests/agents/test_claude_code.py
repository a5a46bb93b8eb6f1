import json
import shutil

import pytest

from tests.hooking import hook, hooks
from tests.lab import eventually, read, write

pytestmark = pytest.mark.agents
COPIED = "crewd: copied .env from the main checkout."


@pytest.fixture
def claude(lab, need, converse):
    need(shutil.which("claude"), "Claude Code on PATH")
    write(lab.repo / ".env", "A=1\n")
    lab.repo_hook("sleep 4; touch prepared.out")
    lab.start("gc.auto = true", 'gc.interval = "1s"')
    lab.ctl("install", "claude")

    def run(*options, turns):
        allowed = ["--permission-mode", "default", "--allowedTools", "Bash,Agent,EnterWorktree"]
        return converse("claude", "-p", "the-task", *options, *allowed, turns=turns)

    return run


def bash(command):
    return {"name": "Bash", "input": {"command": command}}


def test_it_waits_for_its_worktree_which_is_collected_once_merged(lab, claude):
    work = bash("echo 1 >feature && git add feature && git commit -qm feature")
    first, _ = claude("--worktree", "fix", turns={"the-task": [work]})
    tree = lab.repo / ".claude/worktrees/fix"
    assert first["files"] == [str(tree / "prepared.out")]
    assert COPIED in json.dumps(first["messages"])
    assert read(lab.repo / ".git/worktrees/fix/locked").startswith("claude session fix (pid ")
    assert lab.reasons(tree) == {"unmerged"}
    lab.squash("worktree-fix")
    eventually(lambda: not tree.exists())
    assert [entry["path"] for entry in eventually(lab.trash)] == [str(tree)]


def test_an_isolated_subagent_waits_for_its_worktree(claude):
    task = {"description": "errand", "prompt": "the-errand", "isolation": "worktree", "run_in_background": False}
    requests = claude(turns={"the-task": [{"name": "Agent", "input": task}], "the-errand": []})
    first = next(request for request in requests if request["prompt"] == "the-errand")
    assert len(first["files"]) == 1 and "/agent-" in first["files"][0]
    assert COPIED in json.dumps(first["messages"])
    assert "crewd:" not in json.dumps(requests[0]["messages"])


def test_entering_a_worktree_waits_for_it(lab, claude):
    _, second = claude(turns={"the-task": [{"name": "EnterWorktree", "input": {"name": "later"}}]})
    assert second["files"] == [str(lab.repo / ".claude/worktrees/later/prepared.out")]
    assert COPIED in json.dumps(second["messages"])


def test_conditional_hooks_speak_after_calls_that_succeed_or_fail(lab, claude):
    hooks(
        lab,
        hook("merged", "echo ran >>ran.out; echo swept-up", when={"command": {"regex": "git merge"}}),
        hook("failed", "echo it-broke", when={"command": {"regex": "git nonsense"}}, runOnError=True),
    )
    _, second, third = claude(turns={"the-task": [bash("git merge main"), bash("git nonsense")]})
    assert "swept-up" in json.dumps(second["messages"])
    assert "it-broke" in json.dumps(third["messages"])
    assert read(lab.repo / "ran.out") == "ran\n"


def test_a_resumed_session_gets_its_worktree_back_and_waits_for_it(lab, claude):
    session = "4e81a896-11e8-4619-a8cf-fda111727599"
    [first] = claude("--worktree", "fix", "--session-id", session, turns={"the-task": []})
    assert json.dumps(first["messages"]).count(COPIED) == 1
    tree = lab.repo / ".claude/worktrees/fix"
    (tree / "prepared.out").unlink()
    lab.ctl("done", tree)
    [request] = claude("--resume", session, turns={"the-task": []})
    assert request["files"] == [str(tree / "prepared.out")]
    assert "had been collected, and is restored" in json.dumps(request["messages"])
    assert "pinned" not in lab.reasons(tree)
