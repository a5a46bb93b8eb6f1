"""The preparation contract: which hook, with what environment and files, and for whose code."""

import json
import signal
import socket

import pytest

from crewd.store.hook_log import Redactor
from tests.lab import eventually, is_running, read, write


def layer(name):
    return f"hooks.prepare_worktree = 'echo {name} >> hook.out'"


def ran(lab, name="w", *start):
    assert lab.prepared(tree := lab.create(name, *start)) == "ready", lab.ctl("logs", tree).stdout
    return read(tree / "hook.out")


def reconfigure(lab, *entry, **settings):
    lab.configure(*entry, **settings)
    assert "result" in lab.call("reload")


def test_which_hook_wins(lab):
    lab.publish({"package.json": '{"scripts": {"preinstall": "touch hook.out"}}'})
    lab.start()
    assert ran(lab, "none") == ""
    reconfigure(lab, defaults=[layer("default")])
    assert ran(lab, "default") == "default\n"
    reconfigure(lab, layer("repo"), "unsandboxed_" + layer("host"), defaults=[layer("default")])
    lab.publish({".groundcrew/config.json": '\ufeff{"version": 1,\r\n "other": 1}'})
    assert ran(lab, "repo") == "host\nrepo\n"
    lab.repo_hook("echo committed >> hook.out; cat >> hook.out")
    assert ran(lab, "committed") == "host\ncommitted\n"
    plan = lab.json("prepare", "--dry-run", lab.repo / ".claude/worktrees/committed")
    assert [(step["layer"], step["runner"]) for step in plan["commands"]] == [("host", "none"), ("committed", "none")]


def test_the_hook_runs_in_the_workdir(lab):
    lab.repo_hook("pwd > ../hook.out", "app")
    lab.start('workdir = "app"')
    assert ran(lab) == f"{lab.repo}/.claude/worktrees/w/app\n"


def test_an_invalid_committed_file_runs_nothing_and_is_named(lab):
    causes = {
        '{"version": 1,}': "not valid JSON",
        "[]": "JSON object",
        '{"version": true}': "version",
        '{"version": 1, "hooks": null}': "hooks must be",
        '{"version": 1, "hooks": {"prepareWorktree": " "}}': "not blank",
        '{"version": 1, "unsandboxedHooks": {}}': "unsandboxedHooks",
        '{"version": 1, "hooks": {"unsandboxedHooks": null}}': "unsandboxedHooks",
        '{"version": 1}'.encode("utf-16"): "UTF-8",
        "[" * 100_000: "nested deeper",
        " " * 2_000_000: "larger than",
    }
    lab.start(layer("repo"), "unsandboxed_" + layer("host"))
    for number, (content, cause) in enumerate(causes.items()):
        lab.commit(lab.repo, {".groundcrew/config.json": content})
        tree = lab.create(f"w{number}")
        result = lab.call("wait", path=tree)["result"]
        assert (result["state"], (tree / "hook.out").exists()) == ("failed", False)
        assert cause in result["detail"] and ".groundcrew/config.json" in result["detail"]


def test_the_environment_is_an_allow_list_and_secrets_stay_out_of_logs(lab):
    lab.env |= {"NPM_TOKEN": "from-the-daemon", "ANTHROPIC_API_KEY": "agent", "MINE": "agent", "OTHER": "1", "X_A": "1"}
    write(lab.crewd_home / "secrets.env", "\ufeff# note\r\nexport BUF_TOKEN='from the file'\r\n").chmod(0o600)
    write(lab.repo / ".env", "DB_PASSWORD=from-the-env-file\n")
    lab.start(
        'pre_launch_env = ["MINE"]',
        'prepare.env = ["X_*", "MINE", "ANTHROPIC_API_KEY"]',
        "unsandboxed_hooks.prepare_worktree = 'env > host.out'",
        "hooks.prepare_worktree = 'env | tee hook.out; cat .env'",
    )
    ran(lab)
    tree = lab.repo / ".claude/worktrees/w"
    for name in "host.out", "hook.out":
        env = dict(line.split("=", 1) for line in read(tree / name).splitlines())
        assert (env["NPM_TOKEN"], env["BUF_TOKEN"], env["X_A"]) == ("from-the-daemon", "from the file", "1")
        assert (env["CREWD_REPO"], env["CREWD_WORKTREE"], env["CREWD_BRANCH"]) == (str(lab.repo), str(tree), "w")
        assert not {"ANTHROPIC_API_KEY", "MINE", "OTHER"} & env.keys()
    logs = "".join(read(file) for file in (lab.crewd_home / "state").rglob("*") if file.is_file())
    assert "NPM_TOKEN=[secret]" in logs and "from-the-" not in logs and "from the file" not in logs


@pytest.mark.parametrize("cut", range(20))
def test_a_secret_split_across_reads_is_still_hidden(cut):
    redactor, output = Redactor(["abcabd", "abc-longer"]), b"abcabcabd abc-longer ab"
    assert redactor.feed(output[:cut]) + redactor.feed(output[cut:], last=True) == b"abc[secret] [secret] ab"


def test_ids_and_ports_are_distinct_free_and_stable(lab):
    lab.start("hooks.prepare_worktree = 'echo $CREWD_WORKTREE_ID $CREWD_PORT > hook.out'")
    given = [ran(lab, name).split() for name in "abc"]
    assert len({id for id, _ in given}) == len({int(port) // 10 for _, port in given}) == 3
    with socket.socket() as server:
        server.bind(("127.0.0.1", int(given[0][1])))
        lab.stop()
        lab.launch()
        lab.ctl("prepare", tree := lab.repo / ".claude/worktrees/a")
    assert read(tree / "hook.out").split() == given[0]


def test_opting_out_skips_every_layer_but_not_the_env_files(lab):
    write(lab.repo / ".env")
    lab.start(layer("repo"), "unsandboxed_" + layer("host"), 'prepare.skip_branches = ["docs/*"]')
    lab.ctl("task", "label", "--label", "bug", "--label", "groundcrew-skip-prepare")
    lab.ctl("task", "issue", "--from", "-", stdin='{"id": "ENG-1", "worktreePreparation": "skip"}')
    linear = {"data": {"issue": {"id": "1", "labels": {"nodes": [{"name": "groundcrew-skip-prepare"}]}}}}
    lab.ctl("task", "linear", "--from", write(lab.top / "issue.json", json.dumps(linear)))
    lab.ctl("task", "near", "--label", "Groundcrew-Skip-Prepare")
    for name in "label", "issue", "linear", "docs/typo":
        assert lab.prepared(tree := lab.create(name)) == "skipped"
        assert ((tree / "hook.out").exists(), (tree / ".env").exists()) == (False, True)
        assert "prepareWorktree skipped" in lab.ctl("prepare", tree, "--dry-run").stdout
    assert ran(lab, "near") == "host\nrepo\n"


def test_which_files_are_copied(lab):
    lab.publish({".worktreeinclude": "\ufeffscratch/\r\ndraft\r\n!scratch/skip\r\n", "app/f": "", "linked/f": ""})
    lab.git("switch", "-qc", "odd")
    lab.sh(f"git rm -qr linked; ln -s {lab.home} linked; echo tracked >.env.local; git add -f .env.local")
    lab.commit(lab.repo, {".gitignore": read(lab.repo / ".gitignore") + "!app/x/.env\n"})
    lab.git("switch", "-q", "main")
    copied = [".env", "app/.env.local", "scratch/deep/cert"]
    left = ["node_modules/x/.env", "scratch/node_modules/x", "scratch/skip", "draft", "app/.env.example", "app/x/.env"]
    for name in [*copied, *left, ".env.local", "linked/.env", "clone/.env"]:
        write(lab.repo / name).chmod(0o640)
    lab.git("init", "-q", "clone")
    lab.start()
    lab.git("worktree", "add", "-q", tree := lab.repo / ".claude/worktrees/w", "odd")
    assert lab.call("wait", path=tree)["result"]["copied"] == copied
    assert {(tree / name).stat().st_mode & 0o777 for name in copied} == {0o640}
    assert (read(tree / ".env.local"), (lab.home / ".env").exists()) == ("tracked\n", False)
    write(tree / ".env", "edited\n")
    lab.ctl("prepare", tree)
    assert (read(tree / ".env"), lab.git("status", "--porcelain", cwd=tree)) == ("edited\n", "")


STRANGERS = {
    "fetched by number": "git fetch -q origin refs/pull/7/head:theirs",
    "fetched beside the branches": (
        "git fetch -q origin refs/pull/7/head:refs/remotes/origin/7; git branch theirs origin/7"
    ),
    "fetched by a refspec": (
        "git config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/origin/pr/*'; git fetch -q; "
        "git branch theirs origin/pr/7; git reflog expire --expire=now refs/remotes/origin/pr/7"
    ),
    "a fork's remote": "git remote add fork ../../../other; git fetch -q fork; git branch theirs fork/main",
    "with own work on top": (
        "git fetch -q origin refs/pull/7/head; git switch -qc theirs FETCH_HEAD; git commit --allow-empty -m mine"
    ),
    "pulled into the local base": "git pull -q origin refs/pull/7/head; git branch theirs",
}


@pytest.mark.parametrize("route", STRANGERS)
def test_someone_elses_commits_are_held_until_released(lab, route):
    write(lab.repo / ".env")
    lab.elsewhere("touch theirs; git add -A; git commit -qm pr; git push -q origin HEAD:refs/pull/7/head")
    lab.start(layer("repo"), "unsandboxed_" + layer("host"))
    lab.sh(STRANGERS[route])
    assert lab.prepared(tree := lab.create("w", "refs/heads/theirs")) == "held"
    assert ((tree / "hook.out").exists(), (tree / ".env").exists()) == (False, False)
    lab.ctl("prepare", tree)
    assert (read(tree / "hook.out"), (tree / ".env").exists()) == ("host\nrepo\n", True)


def test_own_commits_and_colleagues_branches_are_not_held(lab):
    lab.elsewhere("git commit -q --allow-empty -m theirs; git push -q origin HEAD:colleague")
    lab.git("fetch", "-q")
    rebased = lab.create("rebased", root=lab.home)
    lab.commit(rebased, {"a": "1\n"})
    lab.commit(rebased, {"b": "1\n"})
    lab.commit(lab.repo, {"unpushed": "1\n"})
    lab.git("rebase", "-q", "main", cwd=rebased)
    lab.git("worktree", "remove", rebased)
    lab.start(layer("repo"))
    assert [ran(lab, f"w{n}", start) for n, start in enumerate(["main", "origin/colleague", "rebased"])] == [
        "repo\n"
    ] * 3


FOREVER = "hooks.prepare_worktree = '(setsid sleep 99 & echo $! >> {0}/pids); echo $$ >> {0}/pids; exec sleep 99'"


def started(lab, count):
    return eventually(lambda: (pids := read(lab.top / "pids").split())[count - 1 :] and pids)


def test_a_timeout_ends_the_whole_process_tree(lab):
    lab.start('prepare.timeout = "1s"', FOREVER.format(lab.top))
    assert "timed out" in lab.call("wait", path=lab.create())["result"]["detail"]
    assert not any(map(is_running, started(lab, 2)))


def test_a_worktree_that_vanishes_stops_its_hook(lab):
    lab.start(FOREVER.format(lab.top))
    tree = lab.create()
    pids = started(lab, 2)
    lab.git("worktree", "remove", "--force", tree)
    eventually(lambda: not any(map(is_running, pids)))
    assert not tree.exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_hook_cut_short_runs_again_and_never_twice_at_once(lab, number):
    overlap = f"for p in $(cat {lab.top}/pids); do kill -0 $p && touch overlap.out; done"
    lab.start(
        f"""hooks.prepare_worktree = 'trap "" TERM; {overlap}; echo $$ >> {lab.top}/pids; test -e go.out || sleep 99'"""
    )
    tree = lab.create()
    started(lab, 1)
    write(tree / "go.out")
    lab.stop(number)
    lab.launch()
    assert lab.prepared(tree) == "ready"
    assert (len(started(lab, 2)), (tree / "overlap.out").exists()) == (2, False)


def test_hooks_run_in_a_bounded_pool_with_capped_logs(lab):
    gate = f"echo $$ >> {lab.top}/pids; while ! test -e {lab.top}/go; do sleep 0.05; done"
    lab.start(f"hooks.prepare_worktree = '{gate}; yes | head -c 5000000; echo the end'", top=["max_hooks = 2"])
    trees = [lab.create(name) for name in "abcd"]
    started(lab, 2)
    assert sorted(lab.status(tree)["prepare"]["state"] for tree in trees) == ["queued", "queued", "running", "running"]
    write(lab.top / "go")
    assert {lab.prepared(tree) for tree in trees} == {"ready"}
    assert max(file.stat().st_size for file in (lab.crewd_home / "state/logs/hooks").iterdir()) < 1_100_000
    assert "the end" in lab.ctl("logs", trees[0]).stdout


def test_switches_in_the_daemons_environment(lab):
    write(lab.repo / "scratch/cert")
    lab.env |= {"AGENTIC_WORKTREE_BOOTSTRAP_CMD": "echo env > hook.out", "AGENTIC_WORKTREE_ENV_GLOBS": "x:**/cert"}
    lab.start(defaults=[layer("default")])
    assert (ran(lab), (lab.repo / ".claude/worktrees/w/scratch/cert").exists()) == ("env\n", True)
    lab.stop()
    lab.env["WORKTREE_BOOTSTRAP"] = "0"
    lab.launch()
    assert lab.prepared(tree := lab.create("off")) == "skipped"
    assert not (tree / "scratch").exists()


def test_a_dry_run_names_what_is_left_out(lab):
    (lab.repo / ".env").symlink_to("nowhere")
    lab.start()
    assert "skip  .env (it is a link that leads nowhere)" in lab.ctl("prepare", "--dry-run", lab.create()).stdout
