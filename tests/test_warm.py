"""Warm spares give what the hook would have made, or are not used. Real installers are in `test_installers.py`."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from crewd.prepare import relocate
from crewd.prepare.relocate import Marks, Unusable
from tests.lab import eventually, read, write
from tests.sandboxes import detail, each_runner, ready, setting, spares, start  # noqa: F401

INSTALL = "mkdir -p node_modules && cp lines node_modules/built"
FROM_SPARE = "from a warm spare"


def warm(lab, command=INSTALL, *entry, runner="none", count=1):
    start(lab, runner, command, "prepare.warm = true", "prepare.warm_min_free_gb = 0", *entry)
    stocked(lab, count)


def stocked(lab, count=1):
    eventually(lambda: (found := spares(lab)) and (found["ready"] == count or found["detail"]))
    assert spares(lab)["ready"] == count, spares(lab)


def trouble(lab):
    return eventually(lambda: (spares(lab) or {}).get("detail"))


def only_while(file):
    """A command that fails in a spare once `file` has gone, so that no new spare can be built."""
    return f"case $PWD in */spares/*) test -e {file}; esac"


def builds(lab):
    return lab.ctl("logs", "-n", "1000").stdout.count("spare ready")


def on_disk(lab):
    return list((lab.crewd_home / "state/spares").iterdir())


def branch_with(lab, files):
    """A commit that the base does not have."""
    lab.git("switch", "-q", "--detach")
    lab.commit(lab.repo, files)
    commit = lab.git("rev-parse", "HEAD")
    lab.git("switch", "-q", "main")
    return commit


def test_a_spare_is_built_in_the_sandbox_at_low_priority_and_refilled(lab, runner):
    secret = write(lab.home / ".ssh/key", "private")
    warm(lab, f"{INSTALL}; nice >nice.out; cat {secret} >stolen.out; git status --short >git.out", runner=runner)
    first = ready(lab, "first")
    assert detail(lab, first) == FROM_SPARE
    assert [read(first / name) for name in ("nice.out", "stolen.out", "git.out")] == ["19\n", "", ""]
    write(first / "node_modules/built", "edited")
    stocked(lab)
    second = ready(lab, "second")
    assert detail(lab, second) == FROM_SPARE
    assert read(second / "node_modules/built") == read(second / "lines")


def test_spares_show_in_status_and_leave_no_mark_on_the_repo(lab):
    before = lab.git("for-each-ref"), lab.git("worktree", "list")
    warm(lab, INSTALL, "gc.fetch = false")
    assert spares(lab).items() > {"ready": 1, "wanted": 1, "detail": ""}.items() and spares(lab)["size"] > 0
    assert "spare" in lab.ctl("status").stdout
    assert (lab.git("for-each-ref"), lab.git("worktree", "list")) == before
    assert lab.json("status")["worktrees"] == []


def test_paths_in_the_output_point_at_the_new_worktree(lab):
    tool = "printf '#!%s/node_modules/sh\\necho %s\\n' $PWD ${PWD##*/} >node_modules/tool; chmod 555 node_modules/tool"
    links = "ln -s /bin/sh node_modules/sh; ln -s $PWD/lines node_modules/link"
    bytecode = "mkdir node_modules/__pycache__; printf '\\0%s' $PWD >node_modules/__pycache__/a.pyc"
    warm(lab, f"{INSTALL}; {tool}; {links}; {bytecode}; mkdir -p tmp/pids")
    tree = ready(lab, "fix")
    assert detail(lab, tree) == FROM_SPARE
    assert lab.sh("node_modules/tool", tree) == "fix"
    assert (tree / "node_modules/tool").stat().st_mode & 0o777 == 0o555
    assert (tree / "node_modules/link").readlink() == tree / "lines"
    assert not (tree / "node_modules/__pycache__/a.pyc").exists()
    assert (tree / "tmp/pids").is_dir()


def test_hard_links_to_a_cache_stay_and_the_cache_is_not_rewritten(lab):
    cached = write(lab.home / "cached", "shared")
    named = f"pwd >{lab.home}/named-$$; ln {lab.home}/named-$$ node_modules/named"
    warm(lab, f"mkdir node_modules; ln {cached} node_modules/file; {named}")
    tree = ready(lab)
    assert detail(lab, tree) == FROM_SPARE and (tree / "node_modules/file").samefile(cached)
    assert read(tree / "node_modules/named") == f"{tree}\n"
    assert not any(str(tree) in read(file) for file in lab.home.glob("named-*"))


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("printf '\\0%s' $PWD >made.out", "the binary file made.out"),
        ("echo more >>lines; : >made.out", "does not ignore: lines"),
        ("echo more >>.env; : >made.out", "changes a copied file"),
        ("echo $CREWD_PORT >made.out", "uses CREWD_PORT"),
        ("echo $(($(printenv CREWD_'PORT') + 1)) >made.out", "holds the worktree's port"),
        ("git rev-parse --abbrev-ref HEAD >made.out", "holds the worktree's branch"),
        ("echo $(git branch --show-current) >made.out", "asks git for the worktree's branch"),
        ("realpath --relative-to=. ~ >made.out", "a relative path that leads out"),
        ("case $PWD in */spares/*) exit 3; esac; : >made.out", "exited with status 3"),
    ],
    ids=["binary", "tracked", "copied", "variable", "port", "branch", "current-branch", "relative", "failure"],
)
def test_where_a_spare_cannot_be_right_the_hook_runs_and_the_reason_is_given(lab, command, reason):
    write(lab.repo / ".env")
    start(lab, "none", command, "prepare.warm = true", "prepare.warm_min_free_gb = 0")
    assert reason in trouble(lab)
    tree = ready(lab)
    assert reason in detail(lab, tree)
    assert (tree / "made.out").exists()
    assert on_disk(lab) == []


@pytest.mark.parametrize(
    "content",
    ["{tree_escaped}", "{tree_quoted}", "../{name}/x", "{name_upper}", "{folder}", "{id}", "{padding}{branch}"],
)
def test_a_mark_that_cannot_be_rewritten_is_found(tmp_path, content):
    marks = Marks.make("c" * 40)
    tree = tmp_path / marks.folder / marks.name
    forms = {"tree_escaped": str(tree).replace("/", "\\/"), "tree_quoted": str(tree).replace("/", "%2F")}
    forms |= {"name": marks.name, "name_upper": marks.name.upper(), "folder": tree.parent, "id": marks.id}
    write(tree / "out", content.format(**forms, branch=marks.branch, padding="x" * ((1 << 22) - 5)))
    with pytest.raises(Unusable, match="holds the worktree's"):
        relocate.scan(str(tree), str(tree), marks)


def test_a_link_to_the_main_checkout_does_not_cost_it_its_env_file(lab, runner):
    lab.publish({".gitignore": ".claude/\nlocal\n"})
    original = write(lab.repo / "local/.env")
    command = "rm -r local && ln -s $CREWD_REPO/local local"
    start(lab, runner, command, "prepare.warm = true", "prepare.warm_min_free_gb = 0")
    assert "changes a copied file" in trouble(lab)
    assert original.exists()


def test_a_link_out_of_the_worktree_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("../shared")
    with pytest.raises(Unusable, match="leads out"):
        relocate.scan(str(tmp_path), str(tmp_path), Marks.make("c" * 40))


@pytest.mark.parametrize(("name", "reason"), [("it's", "need quoting"), ("x" * 230, "too long")], ids=["quote", "long"])
def test_an_awkward_path_gets_the_hook_and_the_spare_is_kept(lab, name, reason):
    warm(lab, 'echo "#!$PWD/sh" >made.out')
    tree = ready(lab, name)
    assert reason in detail(lab, tree)
    assert read(tree / "made.out") == f"#!{tree}/sh\n"
    assert detail(lab, ready(lab)) == FROM_SPARE


@pytest.mark.parametrize("command", ["git rev-parse --short HEAD", "git rev-list --count HEAD"])
def test_output_that_depends_on_the_commit_fits_no_other(lab, command):
    other = branch_with(lab, {})
    warm(lab, f"{command} >made.out")
    for tree, expected in (ready(lab, "other", other), "commit"), (ready(lab, "same"), FROM_SPARE):
        assert expected in detail(lab, tree)
        assert read(tree / "made.out").strip() == lab.sh(command, tree)


def test_other_inputs_or_another_command_get_the_hook(lab):
    own_hook = '{"version": 1, "hooks": {"prepareWorktree": "touch own.out"}}'
    edited, hooked = branch_with(lab, {"lines": "new\n"}), branch_with(lab, {".groundcrew/config.json": own_hook})
    warm(lab)
    tree = ready(lab, "edited", edited)
    assert "other inputs" in detail(lab, tree) and read(tree / "node_modules/built") == "new\n"
    tree = ready(lab, "hooked", hooked)
    assert "other command" in detail(lab, tree) and not (tree / "node_modules").exists()


def test_a_changed_env_file_gets_the_hook(lab):
    write(lab.repo / ".env", "A=1\n")
    warm(lab, "cp .env made.out")
    tree = ready(lab, "same")
    assert (detail(lab, tree), read(tree / ".env")) == (FROM_SPARE, "A=1\n")
    stocked(lab)
    write(lab.repo / ".env", "A=2\n")
    assert read(ready(lab, "changed") / "made.out") == "A=2\n"


@pytest.mark.parametrize("changed", ["workdir", "runner", "environment"])
def test_changed_settings_get_the_hook(lab, need, changed):
    need(changed != "runner" or shutil.which("bwrap"), "bubblewrap")
    lab.publish({"api/lines": "api\n"})
    lab.env["FLAVOUR"] = "mint"
    command = f"{only_while(write(lab.top / 'open'))} && {INSTALL}"
    warm(lab, command)
    (lab.top / "open").unlink()
    entry = {
        "workdir": 'workdir = "api"',
        "runner": 'runner = "bubblewrap"',
        "environment": 'prepare.env = ["FLAVOUR"]',
    }
    lab.configure(setting("hooks.prepare_worktree", command), "prepare.warm = true", entry[changed])
    lab.call("reload")
    tree = ready(lab)
    assert "no spare was used" in detail(lab, tree)
    assert read(tree / ("api" if changed == "workdir" else ".") / "node_modules/built")


def test_narrowed_inputs_survive_other_changes_and_warm_after_always_runs(lab):
    source, lock = branch_with(lab, {"schema": "2\n"}), branch_with(lab, {"schema": "3\n", "lines": "new\n"})
    ignore = branch_with(lab, {"schema": "4\n", ".gitignore": "*.out\n"})
    after = setting("prepare.warm_after", "test -d node_modules && cp schema generated.out")
    warm(lab, INSTALL, 'prepare.warm_inputs = ["**/lines"]', after)
    trees = [ready(lab, name, commit) for name, commit in (("lock", lock), ("ignore", ignore), ("source", source))]
    assert [detail(lab, tree) == FROM_SPARE for tree in trees] == [False, False, True]
    assert [read(tree / "generated.out") for tree in trees] == ["3\n", "4\n", "2\n"]


def test_inputs_that_match_nothing_mean_the_whole_tree(lab):
    edited = branch_with(lab, {"lines": "new\n"})
    warm(lab, INSTALL, 'prepare.warm_inputs = ["typo.lock"]')
    assert read(ready(lab, "w", edited) / "node_modules/built") == "new\n"


def test_output_for_a_folder_that_the_worktree_lacks_is_not_moved(lab):
    lab.publish({"pkg/file": "x\n"})
    without = branch_with(lab, {"pkg/file": None})
    warm(lab, "test ! -d pkg || touch pkg/made.out", 'prepare.warm_inputs = ["lines"]')
    tree = ready(lab, "w", without)
    assert "pkg is not a folder" in detail(lab, tree) and not (tree / "pkg").exists()


@pytest.mark.parametrize(
    ("host", "used"),
    [("touch host.out", True), ("echo host >lines", False), ("mkdir node_modules; touch node_modules/host", False)],
    ids=["unrelated", "input", "output"],
)
def test_a_host_hook_always_runs_and_its_work_counts(lab, host, used):
    warm(lab, INSTALL, setting("unsandboxed_hooks.prepare_worktree", f"{host}; pwd >>{lab.top}/host"))
    tree = ready(lab)
    assert (detail(lab, tree) == FROM_SPARE) == used
    assert read(lab.top / "host") == f"{tree}\n"
    assert read(tree / "node_modules/built") == read(tree / "lines")


def test_a_burst_uses_every_spare_and_the_rest_get_the_hook(lab):
    warm(lab, f"{only_while(write(lab.top / 'open'))} && pwd >where.out", "prepare.warm_spares = 3", count=3)
    (lab.top / "open").unlink()
    trees = [lab.create(f"w{number}") for number in range(4)]
    assert [lab.prepared(tree) for tree in trees] == ["ready"] * 4
    assert [read(tree / "where.out") for tree in trees] == [f"{tree}\n" for tree in trees]
    assert sum(detail(lab, tree) == FROM_SPARE for tree in trees) == 3


def test_the_free_space_floor_drops_spares_and_stops_builds(lab):
    warm(lab)
    lab.configure(setting("hooks.prepare_worktree", INSTALL), "prepare.warm = true", "prepare.warm_min_free_gb = 1e9")
    lab.call("reload")
    eventually(lambda: "GB is free" in spares(lab)["detail"] and not on_disk(lab))
    assert "GB is free" in detail(lab, ready(lab))


def test_spares_follow_the_base_at_a_bounded_rate(lab):
    warm(lab)
    for number in 2, 3:
        lab.publish({"lines": f"{number}\n"})
        eventually(lambda number=number: builds(lab) == number)
    lab.publish({"lines": "4\n"})
    eventually(lambda: "delayed" in spares(lab)["detail"])
    assert read(ready(lab) / "node_modules/built") == "4\n"
    assert builds(lab) == 3


def test_spares_go_when_warm_is_turned_off_or_the_daemon_restarts(lab):
    warm(lab)
    (old,) = on_disk(lab)
    lab.daemon.kill()
    lab.daemon.wait()
    warm(lab)
    eventually(lambda: not old.exists())
    lab.configure()
    lab.call("reload")
    eventually(lambda: not on_disk(lab))
    assert spares(lab) is None


def test_spares_follow_worktrees_to_another_filesystem(lab, need, request, runner):
    need(os.path.isdir("/dev/shm") and os.stat("/dev/shm").st_dev != lab.top.stat().st_dev, "a second filesystem")
    root = Path(tempfile.mkdtemp(dir="/dev/shm"))
    request.addfinalizer(lambda: (lab.close(), shutil.rmtree(root)))
    warm(lab, INSTALL, setting("worktree_roots", [root]), runner=runner)
    assert detail(lab, ready(lab, "far", root=root)) == FROM_SPARE
    stocked(lab)
    assert "another filesystem" in detail(lab, ready(lab, "near"))
    eventually(lambda: on_disk(lab) and spares(lab)["ready"])
    assert detail(lab, ready(lab, "near-again")) == FROM_SPARE


def test_a_reftable_repo_gets_spares(make_lab, need, runner):
    version = tuple(map(int, make_lab().git("version").split()[2].split(".")[:2]))
    need(version >= (2, 45), "git 2.45 or later")
    lab = make_lab("--ref-format=reftable")
    warm(lab, f"git status && {INSTALL}", runner=runner)
    assert detail(lab, ready(lab)) == FROM_SPARE
