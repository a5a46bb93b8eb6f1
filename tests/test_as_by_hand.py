"""A sandboxed install gives what it would by hand, or says what the sandbox kept from it."""

import re
import shlex
import sys

import pytest

from tests.lab import read, write
from tests.sandboxes import detail, each_runner, passed, ready, script, setting, start, trials  # noqa: F401

INSTALL_GIT_HOOKS = """set -e
echo planted >"$(git rev-parse --git-path hooks)/pre-push"
echo planted >"$(git -C . rev-parse --git-common-dir)/hooks/pre-commit"
git config core.hooksPath .own/_
test "$(git config core.hooksPath)" = .own/_
"""


def test_an_installer_of_git_hooks_succeeds_and_changes_nothing_shared(lab, runner):
    script(lab.repo / ".git/hooks/pre-commit", "exit 1")
    config = read(lab.repo / ".git/config")
    other_repo = 'git init -q "$TMPDIR/dep"; cd "$TMPDIR/dep"; git config a.b c; grep "b = c" .git/config'
    start(lab, runner, INSTALL_GIT_HOOKS + other_repo)
    tree = ready(lab)
    assert read(lab.repo / ".git/config") == config and not (lab.repo / ".git/hooks/pre-push").exists()
    assert "planted" not in read(lab.repo / ".git/hooks/pre-commit")
    assert lab.run("git", "commit", "--allow-empty", "-m", "blocked", cwd=tree, check=False).returncode
    assert "this clone lacks the git hooks" in detail(lab, tree)
    lab.git("config", "core.hooksPath", ".")
    assert "lacks" not in detail(lab, ready(lab, "set-up"))


def test_a_hook_may_update_submodules_that_are_already_there(lab, runner):
    app, library = lab.repo, lab.new_repo("library")
    lab.repo = app
    lab.git("submodule", "-q", "add", library, "lib")
    lab.publish()
    start(lab, runner, "git submodule update --init --recursive && git -C lib status && test -s lib/lines")
    ready(lab)


def test_hard_links_join_the_caches_and_the_worktree_and_nothing_else(lab, runner):
    entry = write(lab.home / ".npm/deep/entry")
    protected = [write(lab.home / ".nvm/node"), write(lab.home / "letter"), lab.repo / ".git/HEAD"]
    commands = {"absolute": f"ln {entry} $PWD/absolute.out", "relative": "cd ~/.npm && ln deep/entry $OLDPWD/b.out"}
    commands |= {str(file): f"ln {file} {file.name}.out" for file in protected}
    commands["dots"] = "ln ~/.npm/../letter dots.out"
    commands["through-a-link"] = "ln -s ~ ~/.npm/home && ln ~/.npm/home/letter linked.out"
    commands["followed"] = "ln -s ~/letter ~/.npm/letter && ln -L ~/.npm/letter followed.out"
    commands["outwards"] = "ln lines ~/.nvm/planted"
    if runner == "bubblewrap":
        commands["dot-git"] = "ln .git ~/.npm/dot-git"
    start(lab, runner, trials(commands))
    assert passed(ready(lab)) == {"absolute", "relative"}
    assert [file.stat().st_nlink for file in (entry, *protected)] == [3, 1, 1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="only bubblewrap makes links for a hook")
@pytest.mark.parametrize("runner", ["bubblewrap"], indirect=True)
def test_a_wide_grant_gives_no_second_name_to_a_protected_file(lab, runner):
    start(lab, runner, trials({"git": f"ln {lab.repo}/.git/worktrees/w/HEAD head.out"}), 'sandbox.write = ["~/dev"]')
    assert passed(ready(lab)) == set()


def test_a_conda_environment_is_whole_and_corepack_keeps_its_settings(lab, runner):
    conda = lab.home / "miniforge"
    parts = [write(conda / name) for name in ("conda-meta/history", "etc/tool.conf", "x86_64-conda-linux-gnu/sysroot")]
    script(conda / "bin/tool", f"cat {' '.join(map(str, parts))}")
    lab.env |= {"PATH": f"{conda}/bin:{lab.env['PATH']}", "COREPACK_ENABLE_STRICT": "0", "COREPACK_NPM_TOKEN": "x"}
    commands = {"tool": "tool", "condarc": f"cat {write(conda / '.condarc')}"}
    commands |= {name: f"printenv COREPACK_{name}" for name in ("ENABLE_STRICT", "NPM_TOKEN")}
    start(lab, runner, trials(commands))
    assert passed(ready(lab)) == {"tool", "ENABLE_STRICT"}


@pytest.mark.parametrize(
    "command",
    [
        'cat "$HOME/my data/file"',
        "cat ../../../scratch/fixture",
        "grep -qs x ~/.gradle/entry",
        "touch ~/.gradle/new",
        "mkdir ~/.nvm/new",
    ],
)
def test_a_failure_names_the_command_that_grants_what_was_denied(lab, runner, command):
    for file in (
        lab.home / "my data/file",
        lab.repo / "scratch/fixture",
        lab.home / ".gradle/entry",
        lab.home / ".nvm/x",
    ):
        write(file)
    start(lab, runner, command)
    tree = lab.create()
    assert lab.prepared(tree) == "failed"
    lab.sh(re.search(r"sandbox .* `(.*)`", detail(lab, tree))[1])
    ready(lab, "granted")


def test_what_the_home_directory_did_not_keep_is_named(lab, runner):
    start(lab, runner, "mkdir -p ~/.cache/tool && head -c 200000 /dev/zero >~/.cache/tool/browser")
    (lab.home / ".cache").mkdir(exist_ok=True)
    tree = lab.create()
    lab.prepared(tree)
    lab.sh(re.search(r"sandbox .* `(.*)`", detail(lab, tree))[1])
    ready(lab, "granted")
    assert (lab.home / ".cache/tool/browser").exists()


def test_the_sandbox_is_blamed_only_when_it_is_to_blame_and_credentials_are_not_offered(lab, runner):
    key = shlex.quote(str(write(lab.home / ".ssh/id")))
    start(lab, runner, f"case $CREWD_BRANCH in own) cat ~/absent /etc/absent absent;; *) cat {key};; esac")
    own, prying = lab.create("own"), lab.create("prying")
    assert lab.prepared(own) == lab.prepared(prying) == "failed"
    assert "the sandbox" not in detail(lab, own)
    assert "may hold credentials" in detail(lab, prying) and "--read" not in detail(lab, prying)


def test_pnpm_is_told_of_a_store_that_does_not_exist_yet(lab, runner):
    lab.env["PATH"] = f"{script(lab.top / 'bin/pnpm', 'true').parent}:{lab.env['PATH']}"
    start(lab, runner, "cp $XDG_CONFIG_HOME/pnpm/rc rc.out")
    assert f"store-dir={lab.home}/" in read(ready(lab) / "rc.out")


def test_the_users_pinned_pnpm_is_not_downloaded_again_nor_changed(lab, runner):
    lab.env["PNPM_HOME"] = str(lab.home / "pnpm")
    script(lab.home / "pnpm/.tools/pnpm/9.0.0/bin/pnpm", "true")
    program = "$PNPM_HOME/.tools/pnpm/9.0.0/bin/pnpm"
    start(lab, runner, trials({"run": program, "edit": f"echo >>{program}", "add": "mkdir $PNPM_HOME/.tools/pnpm/8"}))
    assert passed(ready(lab)) == {"run", "add"}
