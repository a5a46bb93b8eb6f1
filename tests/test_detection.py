"""Installs worked out from lockfiles, and their spares. Real package managers are in `test_installers.py`."""

import json
import sys
import threading
import time

import pytest

from crewd.config.schema import Defaults, Prepare, RepoSettings
from crewd.git.base import Base
from crewd.git.status import Tracked
from crewd.model import Repo
from crewd.prepare import detect, duplicate, plan, relocate
from crewd.prepare.demand import Demand
from crewd.prepare.stock import Stock
from crewd.processes import process
from crewd.system import opened
from tests.lab import eventually, read, write
from tests.sandboxes import detail, ready, script, spares

NPM = "package.json package-lock.json"
PROGRAMS = "npm pnpm yarn bun uv poetry go cargo bundle composer corepack"
STAND_IN_NPM = """
echo "$1" >>"$HOME/runs"
if [ "$1" = ci ]; then
  rm -rf node_modules; mkdir node_modules; cp package-lock.json node_modules/lock; pwd >node_modules/where
  if [ -e schema ]; then cp schema node_modules/generated; fi
fi
if grep -q postinstall package.json; then cat lines >>node_modules/own; fi
"""


@pytest.fixture
def detected(tmp_path, monkeypatch):
    def planned(names, contents=None, workdir="", programs=PROGRAMS):
        tree, files = tmp_path / "tree", dict.fromkeys(names.split(), "{}") | (contents or {})
        for program in programs.split():
            script(tmp_path / "bin" / program, "")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        for name, content in files.items():
            write(tree / name, content)
        settings = RepoSettings(path=str(tree), workdir=workdir, prepare=Prepare(detect=True))
        return plan.plan(str(tree), settings, Defaults(), [Tracked(name, "100644", "0", "H") for name in files])

    return planned


@pytest.mark.parametrize(
    ("names", "contents", "command"),
    [
        (NPM, {}, "npm ci"),
        (f"{NPM} pnpm-lock.yaml", {}, "pnpm install --frozen-lockfile"),
        (f"{NPM} pnpm-lock.yaml", {"package.json": '\ufeff{"packageManager":\r\n"npm@11"}'}, "npm ci"),
        ("package.json yarn.lock", {}, "yarn install --frozen-lockfile"),
        ("package.json", {"yarn.lock": "# yarn\r\n\r\n__metadata:\r\n"}, "yarn install --immutable"),
        ("", {"yarn.lock": "\n__metadata:", "package.json": '{"packageManager": "yarn@4"}'}, "corepack yarn install"),
        ("package.json bun.lockb", {}, "bun install --frozen-lockfile"),
        ("pyproject.toml uv.lock", {}, "uv sync --frozen"),
        ("pyproject.toml poetry.lock", {}, "poetry install"),
        ("go.mod go.sum", {}, "go mod download"),
        ("Cargo.toml Cargo.lock", {}, "cargo fetch --locked"),
        ("Gemfile Gemfile.lock", {}, "{ test -e .bundle/config"),
        ("composer.json composer.lock", {}, "composer install"),
    ],
)
def test_each_lockfile_gives_its_frozen_install(detected, names, contents, command):
    hook = detected(names, contents).hook
    assert hook.layer == "detected" and hook.command.startswith(command)


@pytest.mark.parametrize(
    "root",
    [
        {"package.json": '{"workspaces": ["packages/*"]}'},
        {"pnpm-workspace.yaml": "packages:\r\n- 'packages/**' # all\r\n"},
        {"pnpm-workspace.yaml": "packages: [apps/*, packages/*]"},
    ],
)
def test_a_monorepo_installs_its_projects_but_not_its_fixtures_or_members(detected, root):
    folders = "web", "packages/member", "tests/fixture", "examples/basic", "docs", ".github/action"
    names = " ".join(f"{folder}/{name}" for folder in folders for name in NPM.split())
    found = detected(f"{NPM} {names} api/pyproject.toml api/uv.lock stray/yarn.lock", root)
    assert [(one.folder, one.manager.program) for one in found.installs] == [("", "npm"), ("api", "uv"), ("web", "npm")]


def test_a_workdir_gets_its_workspaces_install_and_not_its_siblings(detected):
    found = detected(f"{NPM} apps/web/package.json apps/api/go.mod apps/api/go.sum", workdir="apps/web")
    assert found.hook.command == "(cd ./../.. && npm ci)"


def test_a_missing_program_is_named_and_stops_no_other(detected):
    found = detected(f"{NPM} Gemfile Gemfile.lock", programs="npm")
    assert found.hook.command == "npm ci" and "bundle is not on crewd's PATH" in found.left_out[0]


def test_only_so_many_installs_are_detected(detected):
    found = detected(" ".join(f"p{n}/{name}" for n in range(detect.MOST_INSTALLS + 2) for name in NPM.split()))
    assert len(found.installs) == detect.MOST_INSTALLS and len(found.left_out) == 2


def project(lab, manifest=None, files=None):
    lab.env["PATH"] = f"{script(lab.top / 'bin/npm', STAND_IN_NPM).parent}:{lab.env['PATH']}"
    lab.publish({"package.json": json.dumps(manifest or {}), "package-lock.json": "1\n", **(files or {})})
    lab.start("prepare.detect = true", "prepare.warm_min_free_gb = 0")


def stocked(lab):
    eventually(lambda: (found := spares(lab)) and (found["ready"] == found["wanted"] > 1 or found["detail"]))
    assert spares(lab)["detail"] == ""


def test_one_failed_install_fails_the_worktree_but_not_the_others(lab):
    odd = "it's $(a) b"
    lab.env["PATH"] = f"{script(lab.top / 'tools/go', 'exit 1').parent}:{lab.env['PATH']}"
    project(lab, files={"go.mod": "", "go.sum": "", **{f"{odd}/{name}": "{}" for name in NPM.split()}})
    assert lab.prepared(tree := lab.create()) == "failed"
    assert read(tree / odd / "node_modules/where") == f"{tree / odd}\n"


def test_spares_begin_with_the_first_worktree_and_outlive_unrelated_commits(lab):
    project(lab)
    assert spares(lab) is None
    ready(lab, "first")
    stocked(lab)
    for number in range(4):
        lab.publish({"lines": f"{number}\n"})
    trees = [lab.create(f"w{number}") for number in range(6)]
    for tree in trees:
        assert (lab.prepared(tree), detail(lab, tree)) == ("ready", "from a warm spare")
        assert read(tree / "node_modules/where") == f"{tree}\n"
        assert (tree / "node_modules/lock").stat().st_nlink == 1
    assert read(lab.home / "runs") == "ci\nci\n"
    lab.publish({"package-lock.json": "2\n"})
    assert read(ready(lab, "new") / "node_modules/lock") == "2\n"


@pytest.mark.parametrize("file", [".tool-versions", ".local/share/mise/installs/node/24/bin/node", ".npmrc"])
def test_a_spare_does_not_outlive_a_switch_of_toolchain_or_settings(lab, file):
    project(lab)
    ready(lab, "first")
    stocked(lab)
    write(lab.home / file, "changed\n")
    assert "the spare has other tools" in lab.ctl("logs", ready(lab)).stdout


def test_spares_that_someone_deleted_are_made_again(lab):
    project(lab)
    ready(lab, "first")
    stocked(lab)
    (lab.crewd_home / "state/spares").rename(lab.top / "deleted")  # at once, since a refill may be looking
    assert read(ready(lab, "second") / "node_modules/lock") == "1\n"
    eventually(lambda: lab.ctl("logs").stdout.count("spare ready") > 1)
    stocked(lab)
    assert detail(lab, ready(lab)) == "from a warm spare"


def test_the_projects_own_scripts_see_only_the_worktrees_source(lab):
    project(lab, {"scripts": {"postinstall": "generate"}})
    ready(lab, "first")
    stocked(lab)
    lab.publish({"lines": "new\n"})
    tree = ready(lab)
    assert (detail(lab, tree), read(tree / "node_modules/own")) == ("from a warm spare", "new\n")


@pytest.mark.parametrize("changed", ["schema", "local/new"], ids=["read by a dependency", "local package"])
def test_a_spare_does_not_outlive_what_its_install_read(lab, changed):
    project(lab, {"dependencies": {"local": "file:local"}}, {"schema": "1\n", "local/package.json": "{}"})
    other = ready(lab, "first")
    lab.commit(other, {changed: "2\n"})
    stocked(lab)
    assert "that the install reads has changed" in lab.ctl("logs", ready(lab, "changed", "first")).stdout
    assert detail(lab, ready(lab, "same")) == "from a warm spare"


def test_a_file_that_was_opened_counts_even_if_its_access_time_stands_still(tmp_path, need):
    need(sys.platform == "linux", "inotify")
    files = [write(tmp_path / name).name for name in ("read", "opened", "left")]
    with opened.watch(str(tmp_path), files) as found:
        read(tmp_path / "read")
        (tmp_path / "opened").open().close()
    assert found == {"read", "opened"}


def test_a_repo_with_no_worktree_lately_gets_no_spares(lab):
    lab.publish({"package.json": "{}", "package-lock.json": "{}"})
    settings = RepoSettings(path=str(lab.repo), prepare=Prepare(detect=True))
    base = Base("main", {}, frozenset(["main"]), (), {"refs/heads/main": lab.git("rev-parse", "HEAD")})
    demand = Demand(
        Repo(settings.path, f"{settings.path}/.git"), settings, Defaults(), base, (), time.time() - 5 * 86400
    )
    stock = Stock(print)
    assert stock.refill(demand, threading.Event()) is None and stock.summary() is None


def test_a_refill_with_nothing_new_runs_no_git(lab, monkeypatch):
    settings = RepoSettings(path=str(lab.repo), prepare=Prepare(detect=True))
    base = Base("main", {}, frozenset(["main"]), (), {"refs/heads/main": lab.git("rev-parse", "HEAD")})
    demand = Demand(Repo(settings.path, f"{settings.path}/.git"), settings, Defaults(), base, (), now := time.time())
    stock, started, start = Stock(print), [], process.start
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(process, "start", lambda *args: started.append(args) or start(*args))
    stock.refill(demand, threading.Event())
    assert (first := len(started))
    stock.refill(demand, threading.Event())
    assert len(started) == first


def test_a_copy_shares_a_stores_files_and_no_others(tmp_path):
    spare, copy = tmp_path / "spare", tmp_path / "copy"
    write(spare / "bin/tool").chmod(0o755)
    (spare / "alias").hardlink_to(spare / "bin/tool")
    (spare / "stored").hardlink_to(write(tmp_path / "store/file"))
    (spare / "link").symlink_to("bin/tool")
    baked = relocate.scan(str(spare), str(spare), relocate.Marks.make("c" * 40))
    duplicate.duplicate(str(spare), str(copy), baked.own_inodes, threading.Event())
    assert (copy / "stored").samefile(tmp_path / "store/file")
    assert (copy / "link").samefile(copy / "alias") and not (copy / "alias").samefile(spare / "alias")
    old, new = (spare / "alias").stat(), (copy / "alias").stat()
    assert (old.st_mode, old.st_mtime_ns) == (new.st_mode, new.st_mtime_ns)
