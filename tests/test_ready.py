"""A ready worktree works as if it had been set up by hand: its checkout, copies, submodules and install."""

import json
import os

import pytest

from crewd.config.schema import RepoSettings
from crewd.model import Repo
from crewd.prepare import env_files, file_search, withheld
from crewd.prepare.env_files import Selection
from tests.lab import eventually, read, write
from tests.sandboxes import detail, each_runner, ready, setting, start  # noqa: F401


def preparation(lab, tree):
    return lab.status(tree)["prepare"]


def selected(lab):
    repo = Repo(str(lab.repo), str(lab.repo / ".git"))
    return env_files.select(repo, RepoSettings(path=repo.path), repo.path, repo.common)


def advice(lab, tree):
    event = json.dumps({"hook_event_name": "SessionStart", "cwd": str(tree), "session_id": "s"})
    return lab.ctl("hook", "claude", stdin=event).stdout


# Checkouts


@pytest.mark.parametrize("first_stage", ["git checkout -q HEAD -- .gitignore", "git read-tree HEAD", "git reset -q"])
def test_a_checkout_in_stages_is_prepared_after_the_last(lab, first_stage):
    lab.repo_hook("cp lines hook.out")
    lab.start()
    tree = lab.create("w", "--no-checkout")
    lab.sh(first_stage, tree)
    assert lab.call("wait", path=tree, timeout=0.3)["result"]["state"] == "queued"
    lab.git("checkout", "-q", "HEAD", "--", ".", cwd=tree)
    assert lab.prepared(tree) == "ready" and read(tree / "hook.out")


def test_a_sparse_checkout_gets_the_committed_hook(lab):
    lab.repo_hook("cp lines hook.out")
    lab.start()
    tree = lab.create("w", "--no-checkout")
    lab.sh("git sparse-checkout set --cone src; git checkout -q HEAD", tree)
    assert lab.prepared(tree) == "ready" and read(tree / "hook.out")
    assert not (tree / ".groundcrew").exists()


# Copies


def test_links_arrive_and_the_hook_can_read_through_them(lab, runner):
    lab.publish({"app/.env.example": "", "api/f": "", "web/f": ""})
    (lab.repo / ".env").symlink_to(os.path.relpath(write(lab.home / "private/app", "A=1\n"), lab.repo))
    write(lab.repo / ".env.local", "B=2\n")
    (lab.repo / "app/.env").symlink_to(lab.repo / ".env.local")
    (lab.repo / "api/.env").symlink_to("nowhere")
    write(lab.repo / "web/.env.mine")
    (lab.repo / "web/.env").symlink_to(write(lab.home / ".aws/credentials", "C=3\n"))
    start(lab, runner, "cat .env app/.env web/.env >hook.out; true", "sandbox.network = false")
    tree = ready(lab)
    assert read(tree / "hook.out") == "A=1\nB=2\n"
    assert (tree / ".env").resolve() == lab.home / "private/app"
    assert (tree / "app/.env").resolve() == tree / ".env.local"
    unignored, dangling = preparation(lab, tree)["left_out"]
    assert unignored.startswith("web/.env.mine (git does not ignore it") and dangling.endswith("leads nowhere)")
    assert "api/.env (it is a link" in advice(lab, tree)


def test_a_bare_layout_copies_from_the_base_branchs_worktree(lab):
    top = lab.home / "project"
    lab.git("clone", "-q", "--bare", lab.origin, top / ".bare")
    write(top / ".git", "gitdir: ./.bare\n")
    lab.repo = top
    lab.git("worktree", "add", "-q", "main", "main")
    write(top / "main/.env", "A=1\n")
    lab.start(setting("worktree_roots", [top]))
    assert read(ready(lab, root=top) / ".env") == "A=1\n"


def test_what_is_too_large_or_not_for_copying_is_named_and_the_rest_is_copied(lab, monkeypatch):
    monkeypatch.setattr(file_search, "MAX_FILES", 5)
    lab.publish({".worktreeinclude": "dist/\nscratch/\nnode_modules/\n"})
    for name in ".env", "scratch/cert", "node_modules/a/b", *(f"dist/{n}" for n in range(6)):
        write(lab.repo / name)
    selection = selected(lab)
    assert selection.files == [".env", "scratch/cert"]
    assert [line.partition(" (")[0] for line in selection.left_out] == ["node_modules", "dist"]


def test_a_file_that_cannot_be_read_stops_no_other(lab, monkeypatch):
    for name in ".env", ".env.local":
        write(lab.repo / name)
    selection, real_open = selected(lab), os.open

    def deny(name, *args, **options):  # modes do not stop root
        if name == ".env":
            raise PermissionError(13, "Permission denied")
        return real_open(name, *args, **options)

    (tree := lab.top / "tree").mkdir()
    monkeypatch.setattr(os, "open", deny)
    assert env_files.copy(selection, str(tree)) == ([".env.local"], [".env (Permission denied)"])


def test_production_settings_are_not_copied_but_are_pointed_out(lab):
    lab.publish({".gitignore": ".env*\n.npmrc\n*.log\n"})
    for name in ".env.development", ".env.test.local", ".env.production", ".npmrc", "debug.log":
        write(lab.repo / name)
    assert selected(lab).files == [".env.development", ".env.test.local"]
    repo = Repo(str(lab.repo), str(lab.repo / ".git"))
    assert env_files.not_copied(repo, RepoSettings(path=repo.path)) == [".env.production", ".npmrc"]


@pytest.mark.parametrize("runner", ["landlock"], indirect=True)
def test_a_hook_with_an_open_network_never_sees_env_files(lab, runner):
    write(lab.repo / ".env", "SECRET=made-up")
    start(lab, runner, "cat .env >>seen.out; test -f .env || echo EXAMPLE=1 >.env; echo PORT=1 >>.env")
    tree = ready(lab)
    assert read(tree / ".env") == "SECRET=made-up\nPORT=1\n"
    write(tree / ".env", "SECRET=edited\n")
    lab.ctl("prepare", tree)
    assert read(tree / ".env") == "SECRET=edited\nPORT=1\n"
    assert "SECRET" not in read(tree / "seen.out")


def test_an_edited_env_file_is_kept_when_the_hook_writes_its_own(tmp_path):
    tree, aside = tmp_path / "tree", tmp_path / "aside"
    selection = Selection(str(write(tmp_path / "main/.env", "A=1\n").parent), [".env"])
    write(tree / ".env", "A=edited\n")
    withheld.take_out(selection, str(tree), str(aside))
    write(tree / ".env", "A=hook\n")
    (line,) = withheld.put_back(selection, str(tree), str(aside))
    assert str(aside / ".env") in line and read(aside / ".env") == "A=edited\n"


# Links to the main checkout's dependencies


@pytest.mark.parametrize("installs", [True, False])
def test_no_hook_goes_through_a_link_to_the_main_checkouts_dependencies(lab, installs):
    package = write(lab.repo / "node_modules/package")
    write(lab.repo / ".claude/settings.json", '{"worktree": {"symlinkDirectories": ["node_modules"]}}')
    write(lab.repo / ".env")
    start(lab, "none", "rm -f node_modules/*" + "; mkdir -p node_modules" * installs)
    tree = lab.create()
    eventually((tree / ".env").exists)  # Claude Code makes its link a moment after the checkout
    (tree / "node_modules").symlink_to(package.parent)
    assert lab.prepared(tree) == "ready" and package.exists()
    assert (tree / "node_modules").is_symlink() != installs


# Submodules


def with_submodules(lab):
    """`lib`, which holds `inner`. The main checkout has both, and lacks `optional`."""
    for name in "inner", "lib":
        lab.git("init", "-q", "-b", "main", lab.top / name)
        lab.commit(lab.top / name, {"file": f"{name}\n"})
    lab.sh(f"git submodule -q add {lab.top}/inner; git commit -qm inner", lab.top / "lib")
    lab.sh(f"git submodule -q add {lab.top}/lib; git submodule -q add {lab.top}/inner optional")
    lab.publish()
    lab.sh("git submodule -q update --init --recursive; git submodule -q deinit optional")


def test_submodules_come_from_the_main_checkout_without_its_own_branches(lab, runner):
    with_submodules(lab)
    lab.git("branch", "private", cwd=lab.repo / "lib")
    (lab.top / "lib").rename(lab.top / "away")
    start(lab, runner, "cat lib/file lib/inner/file >hook.out")
    tree = ready(lab)
    assert read(tree / "hook.out") == "lib\ninner\n" and not any((tree / "optional").iterdir())
    assert lab.git("status", "--porcelain", cwd=tree) == ""
    assert "private" not in (branches := lab.git("branch", "-a", cwd=tree / "lib")) and "origin/main" in branches
    assert lab.git("remote", "get-url", "origin", cwd=tree / "lib") == str(lab.top / "lib")
    lab.git("submodule", "update", "--recursive", cwd=tree)
    lab.commit(tree, {"work": "1\n"})
    lab.squash()
    assert len(lab.gc()["collected"]) == 1
    lab.ctl("restore", tree)
    assert read(tree / "lib/inner/file") == "inner\n"


def test_a_submodules_missing_commit_is_fetched_or_named(lab):
    with_submodules(lab)
    lab.commit(lab.top / "lib", {"file": "newer\n"})
    lab.git("update-index", "--cacheinfo", f"160000,{lab.git('rev-parse', 'HEAD', cwd=lab.top / 'lib')},lib")
    lab.git("commit", "-qm", "newer")
    start(lab, "none", "true")
    assert read(ready(lab) / "lib/file") == "newer\n"
    (lab.top / "lib").rename(lab.top / "away")
    (line,) = preparation(lab, ready(lab, "offline"))["left_out"]
    assert line.startswith("lib (") and "git submodule update --init" in line


def test_submodules_can_be_turned_off(lab):
    with_submodules(lab)
    start(lab, "none", "true", "prepare.submodules = false")
    assert not any((ready(lab) / "lib").iterdir())


# Stale installs


def test_a_new_lockfile_is_shown_and_wait_installs_it(lab):
    lab.publish({"package-lock.json": "1\n", "tests/fixtures/package-lock.json": "1\n"})
    start(lab, "none", "cat package-lock.json >>hook.out")
    tree = ready(lab)
    lab.publish({"package-lock.json": "2\n", "tests/fixtures/package-lock.json": "2\n"})
    lab.git("merge", "-q", "main", cwd=tree)
    assert preparation(lab, tree)["stale"] == ["package-lock.json"]
    assert [lab.prepared(tree), lab.prepared(tree)] == ["ready", "ready"]
    assert read(tree / "hook.out") == "1\n2\n" and preparation(lab, tree)["stale"] == []


def test_a_new_lockfile_gives_a_failed_install_another_try(lab):
    lab.publish({"package-lock.json": "broken\n"})
    start(lab, "none", "echo ran >>hook.out; grep -q mended package-lock.json")
    tree = lab.create()
    assert [lab.prepared(tree), lab.prepared(tree)] == ["failed", "failed"]
    lab.commit(tree, {"package-lock.json": "mended\n"})
    assert (lab.prepared(tree), read(tree / "hook.out")) == ("ready", "ran\nran\n")


@pytest.mark.parametrize(
    ("ref", "told"), [("refs/heads/main", "crewctl prepare"), ("refs/pull/7/head", "ask the user")]
)
def test_an_agent_at_work_is_told_of_a_new_lockfile_instead(lab, ref, told):
    lab.publish({"package-lock.json": "1\n"})
    start(lab, "none", "cp package-lock.json hook.out")
    tree = ready(lab)
    assert advice(lab, tree) == ""
    lab.elsewhere(f"echo 2 >package-lock.json; git commit -qam lock; git push -q origin HEAD:{ref}")
    lab.git("pull", "-q", "origin", ref, cwd=tree)
    assert told in advice(lab, tree) and read(tree / "hook.out") == "1\n"
