"""crewd's own events: once for each transition, in order, whatever happens to the daemon."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from crewd.conditional_hooks.format import EVENTS
from tests.hooking import hook, hooks, pull_request, tool_call
from tests.lab import eventually, read, write

OF_WORKTREES = [event for event in EVENTS if event.startswith("worktree_")]
LIFE = ["created", "prepared", "merged", "removing", "removed"]


def listen(lab, *others, events=OF_WORKTREES):
    line = f'echo "${{CREWD_EVENT#worktree_}} $CREWD_BRANCH" >>{lab.top}/events'
    hooks(lab, hook("listener", line, *events), *others)


def heard(lab, branch="w"):
    return [
        event
        for event, _, whose in (line.partition(" ") for line in read(lab.top / "events").splitlines())
        if whose == branch
    ]


def settle(lab):
    """Sweep, and return once every event so far has been delivered."""
    lab.call("status", refresh=True)
    eventually(lambda: not any(json.loads(read(file))["outbox"] for file in lab.crewd_home.glob("state/repos/*.json")))


def restart(lab, number=signal.SIGTERM):
    lab.stop(number)
    lab.launch()


def waiting_for(file):
    return f"until test -e {file}; do sleep 0.02; done"


@pytest.mark.parametrize("restarts", [False, True])
def test_each_transition_is_announced_once(lab, restarts):
    def expect(events):
        settle(lab)
        if restarts:
            restart(lab, signal.SIGKILL)
        settle(lab)
        assert heard(lab) == events

    listen(lab)
    lab.start()
    tree = lab.create()
    lab.prepared(tree)
    lab.commit(tree, {"a": "1\n"})
    expect(LIFE[:2])
    lab.squash()
    expect(LIFE[:3])
    assert [row["path"] for row in lab.gc()["collected"]] == [str(tree)]
    expect(LIFE)
    lab.ctl("restore", tree)
    lab.prepared(tree)
    expect([*LIFE, "restored", "prepared"])


def test_what_hooks_are_told_and_where_they_run(lab):
    script = "import json, os; print(json.dumps(dict(os.environ, cwd=os.getcwd())))"
    hooks(lab, hook("dump", f"{sys.executable} -c '{script}' >{lab.top}/$CREWD_EVENT", *OF_WORKTREES))
    lab.start()
    tree = lab.create()
    lab.prepared(tree)
    lab.commit(tree, {"a": "1\n"})
    lab.squash()
    row = lab.status(tree)
    lab.gc()
    settle(lab)
    told = {event: json.loads(read(lab.top / f"worktree_{event}")) for event in LIFE}
    for event, env in told.items():
        names = ["CREWD_REPO", "CREWD_WORKTREE", "CREWD_BRANCH", "CREWD_WORKTREE_ID", "CREWD_PORT"]
        assert [env[name] for name in names] == [str(lab.repo), str(tree), "w", row["id"], str(row["port"])]
        assert env["cwd"] == str(lab.repo if event == "removed" else tree)
    assert told["prepared"]["CREWD_PREPARE_STATE"] == "ready"
    assert told["merged"]["CREWD_MERGE_COMMIT"] == lab.git("rev-parse", "main")


def test_the_branch_is_the_one_that_the_checkout_ended_on(lab):
    listen(lab)
    lab.start()
    tree = lab.repo / ".claude/worktrees/w"
    lab.git("worktree", "add", "-q", "--detach", "--no-checkout", tree)
    assert lab.status(tree)["branch"] is None
    lab.git("branch", "w")
    lab.git("symbolic-ref", "HEAD", "refs/heads/w", cwd=tree)
    lab.git("reset", "-q", "--hard", cwd=tree)
    eventually(lambda: "prepared" in read(lab.top / "events"))
    assert heard(lab) == LIFE[:2]


def test_new_work_that_lands_is_a_second_merge(lab):
    listen(lab, events=["worktree_merged"])
    tree = lab.landed()
    lab.start()
    lab.publish({"unrelated": "1\n"})
    lab.commit(tree, {"more": "1\n"})
    settle(lab)
    assert heard(lab) == ["merged"]
    lab.squash()
    settle(lab)
    assert heard(lab) == ["merged"] * 2


def test_base_updated_is_once_for_each_new_commit(lab):
    listen(lab, events=["base_updated"])
    lab.commit(lab.create(), {"a": "1\n"})
    lab.start()
    settle(lab)
    assert heard(lab, "") == []
    lab.elsewhere("git commit -q --allow-empty -m theirs; git push -q")
    settle(lab)
    lab.git("pull", "-q", "origin", "main")
    restart(lab)
    settle(lab)
    assert heard(lab, "") == ["base_updated"]
    lab.stop()
    lab.publish()
    lab.launch()
    settle(lab)
    assert heard(lab, "") == ["base_updated"] * 2


def test_removal_by_another_tool_is_announced_even_if_the_daemon_was_down(lab):
    listen(lab)
    lab.start()
    trees = [lab.create("up"), lab.create("down"), lab.create("unmanaged", root=lab.top / "outside")]
    assert [lab.prepared(tree) for tree in trees[:2]] == ["ready"] * 2
    lab.git("worktree", "remove", trees[0])
    eventually(lambda: "removed" in heard(lab, "up"))
    settle(lab)
    lab.stop()
    for tree in trees[1:]:
        lab.git("worktree", "remove", tree)
    lab.launch()
    settle(lab)
    assert heard(lab, "up") == heard(lab, "down") == ["created", "prepared", "removed"]
    assert heard(lab, "unmanaged") == []


def test_a_hook_cut_short_by_a_crash_runs_again_and_the_finished_ones_do_not(lab):
    slow = f"echo began >>{lab.top}/slow; {waiting_for(lab.top / 'go')}; echo ended >>{lab.top}/slow"
    listen(lab, hook("slow", slow, "worktree_removing"))
    tree = lab.landed()
    lab.start("gc.auto = true")
    eventually(lambda: read(lab.top / "slow"))
    restart(lab, signal.SIGKILL)
    eventually(lambda: read(lab.top / "slow") == "began\nbegan\n")
    assert tree.exists() and "preparing" in lab.reasons(tree)
    write(lab.top / "go")
    eventually(lambda: "removed" in heard(lab))
    assert heard(lab) == LIFE[2:]
    assert read(lab.top / "slow") == "began\nbegan\nended\n"


def test_what_a_teardown_writes_is_not_activity(lab):
    listen(lab, hook("teardown", "date >>teardown.log; git status; exit 1", "worktree_removing"))
    tree = lab.landed()
    lab.start("gc.auto = true", 'gc.activity_window = "2s"')
    eventually(lambda: "removed" in heard(lab))
    assert heard(lab) == LIFE[2:]
    lab.ctl("restore", tree)
    assert len(read(tree / "teardown.log").splitlines()) == 1


def test_a_teardown_that_leaves_work_behind_keeps_the_worktree_and_is_not_repeated(lab):
    listen(lab, hook("teardown", "touch dump.sql", "worktree_removing"))
    tree = lab.landed()
    lab.start()
    assert lab.gc()["collected"] == [] and lab.reasons(tree) == {"dirty"}
    lab.gc()
    assert heard(lab) == ["merged", "removing"]


def test_a_pin_calls_off_a_teardown_that_has_not_begun(lab):
    listen(lab, hook("ahead", f"touch {lab.top}/began; {waiting_for(lab.top / 'go')}", "worktree_removing"))
    tree = lab.landed()
    lab.start("gc.auto = true")
    eventually((lab.top / "began").exists)
    lab.call("pin", path=tree, pinned=True)
    write(lab.top / "go")
    settle(lab)
    assert heard(lab) == ["merged"]
    lab.call("pin", path=tree, pinned=False)
    assert eventually(lambda: heard(lab) == LIFE[2:])


def test_a_hook_can_call_force_gc(lab):
    listen(lab, hook("sweep", f"crewctl force-gc && echo $CREWD_EVENT >>{lab.top}/swept", *OF_WORKTREES))
    tree = lab.landed()
    lab.start("gc.auto = true")
    eventually(lambda: "worktree_removed" in read(lab.top / "swept"))
    assert heard(lab) == LIFE[2:] and not tree.exists()
    assert read(lab.top / "swept").split() == [f"worktree_{event}" for event in LIFE[2:]]


def test_events_wait_out_a_pause(lab):
    listen(lab)
    tree = lab.create()
    lab.start()
    lab.call("pause", paused=True)
    lab.git("worktree", "remove", tree)
    assert lab.status(tree) is None and heard(lab) == []
    lab.call("pause", paused=False)
    assert eventually(lambda: heard(lab)) == ["removed"]


def run_script_on_every_event(lab):
    listen(lab, hook("script", './script; "$CREWD_WORKTREE/script"', *EVENTS))


def test_no_event_runs_the_script_of_a_held_worktree(lab):
    commit, mark = pull_request(lab)
    run_script_on_every_event(lab)
    lab.start()
    tree = lab.create("w", commit)
    assert lab.prepared(tree) == "held"
    lab.elsewhere(
        "git fetch -q origin refs/pull/1/head; git merge -q --squash FETCH_HEAD; git commit -qm pr; git push -q"
    )
    assert lab.gc()["collected"]
    lab.ctl("restore", tree)
    assert lab.prepared(tree) == "held"
    settle(lab)
    assert heard(lab) == ["removed"] and not mark.exists()


@pytest.mark.parametrize("how", ["replaced", "unregistered"])
def test_a_late_event_does_not_reach_what_is_now_at_that_path(lab, how):
    commit, mark = pull_request(lab)
    run_script_on_every_event(lab)
    lab.start()
    tree = lab.create()
    lab.prepared(tree)
    settle(lab)
    lab.stop()
    if how == "replaced":
        lab.git("worktree", "remove", tree)
        lab.git("worktree", "add", "-q", "--detach", tree, commit)
    else:
        lab.git("checkout", "-q", commit, cwd=tree)
        lab.sh(f"rm {tree}/.git; git worktree prune")
    lab.launch()
    settle(lab)
    assert heard(lab) == ["created", "prepared", "removed"] and not mark.exists()


def test_the_recipes_in_the_docs_work(lab):
    page = (Path(__file__).parent.parent / "docs/conditional-hooks.md").read_text()
    blocks = re.findall(r"```json\n(.*?)```", page.partition("## Recipes")[2], re.S)
    hooks(lab, *(definition for block in blocks for definition in json.loads(block)["hooks"]))
    for stand_in in lab.top / "bin/docker", lab.top / "bin/notify-send", lab.repo / "scripts/after-merge":
        write(stand_in, f'#!/bin/sh\necho "${{0##*/}} $*" | tee -a {lab.top}/calls\n').chmod(0o755)
    lab.env["PATH"] = f"{lab.top}/bin:{lab.env['PATH']}"
    lab.publish()
    tree = lab.landed()
    lab.start()
    id = lab.status(tree)["id"]
    settle(lab)
    assert tool_call(lab, "git merge-base a b")["append"] == []
    assert tool_call(lab, "gh pr merge 1", tool="Bash")["append"] == ["[after-merge]\nafter-merge"]
    lab.gc()
    assert read(lab.top / "calls").splitlines() == [
        "notify-send crewd w is merged",
        "after-merge ",
        f"docker compose -p wt-{id} down --volumes",
    ]
