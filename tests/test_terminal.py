"""What people see."""

import os
import re
import shutil

import pytest
from rich.cells import cell_len

from crewd.messages import text
from tests.lab import eventually, write
from tests.terminal import Terminal


def on_a_terminal(lab, *argv, **env):
    with Terminal(lab, *argv, **env) as terminal:
        terminal.exit_code()
        return terminal.output()


def test_status_says_what_happens_next_in_80_plain_columns(lab):
    lab.landed("done")
    dirty = lab.landed("日本語-" + "very-long-" * 9)
    for name in "abc":
        write(dirty / name)
    lab.commit(lab.create("open"), {"a": "1\n"})
    lab.git("push", "-q", "origin", "open")
    lab.start("gc.auto = true", 'gc.activity_window = "12m"')
    shown = lab.ctl("status").stdout
    for words in (
        "collects in 12m",
        "kept: 3 uncommitted files",
        "waits for a merge",
        "3 worktrees, 2 merged, 1 to collect",
    ):
        assert words in shown
    assert max(map(cell_len, shown.splitlines())) <= 80 and "\x1b" not in shown
    assert "\x1b[32m" in on_a_terminal(lab, "status")
    assert "\x1b" not in on_a_terminal(lab, "status", NO_COLOR="1")


def test_status_shows_unsaved_work_and_sizes_and_tells_detached_worktrees_apart(lab):
    write(lab.create("begun") / "plan", os.urandom(300_000))
    lab.commit(lab.create("local"), {"a": "1\n"})
    for folder in "ab12", "cd34":
        lab.git("worktree", "add", "-q", "--detach", lab.home / folder / "repo")
    lab.start()
    eventually(lambda: all(tree["size"] is not None for tree in lab.json("status")["worktrees"]))
    shown = lab.ctl("status", "--refresh").stdout
    assert re.search(r"begun .* empty +3\d\d kB .* 1 uncommitted\n", shown) and re.search(
        "local .* 1 unpushed\n", shown
    )
    assert "ab12/repo" in shown and lab.json("why", "cd34/repo")["path"] == str(lab.home / "cd34/repo")


def test_status_shows_a_stale_install_and_its_advice_works(lab):
    lab.publish({"package-lock.json": "1\n"})
    lab.start('hooks.prepare_worktree = "cp package-lock.json installed.out"')
    lab.prepared(tree := lab.create("with-space", root=lab.repo / ".claude/worktrees/a b"))
    lab.publish({"package-lock.json": "2\n"})
    lab.git("merge", "-q", "main", cwd=tree)
    shown = lab.ctl("status", "--refresh").stdout
    assert re.search("with-space +stale", shown) and "package-lock.json changed" in shown
    lab.sh(re.search("`(crewctl wait .*)`", shown)[1])
    assert (tree / "installed.out").read_text() == "2\n"


def test_wait_shows_the_hooks_progress(lab):
    lab.start(f'hooks.prepare_worktree = "echo step $((6*7)); while ! test -e {lab.top}/go; do sleep 0.05; done"')
    with Terminal(lab, "wait", lab.create()) as terminal:
        terminal.until("step 42")
        write(lab.top / "go")
        assert terminal.exit_code() == 0 and ": ready" in terminal.output()


def test_wait_gives_its_command_the_worktrees_variables(lab):
    lab.start()
    tree = lab.create()
    said = lab.ctl("wait", "--", "sh", "-c", "echo $CREWD_WORKTREE $CREWD_BRANCH $CREWD_PORT", cwd=tree).stdout
    assert said.split() == [str(tree), "w", str(lab.status(tree)["port"])]


@pytest.mark.parametrize("name", ["a b", "it's `é`", "tab\t\\'\x1b", "byte\udcff"])
def test_a_word_in_advice_reaches_the_shell_as_it_was(lab, name):
    word = text.shell_word(name)
    assert word.isprintable() and lab.run("bash", "-c", f"printf %s {word}").stdout == name


def test_logs_fit_a_terminal_and_keep_to_one_line_an_event_in_a_pipe(lab):
    lab.landed("a-branch-with-quite-a-long-name")
    lab.start()
    lab.gc()
    lab.stop()
    shown = on_a_terminal(lab, "logs")
    assert "~/dev/repo/.claude/worktrees/a-branch" in shown and max(map(cell_len, shown.splitlines())) <= 80
    assert len(lab.ctl("logs").stdout.splitlines()) == len(lab.ctl("logs", "--json").stdout.splitlines())


def test_force_gc_and_why_explain_themselves(lab):
    gone, dirty = lab.landed("gone"), lab.landed("dirty")
    write(dirty / "notes")
    lab.start()
    why = lab.ctl("why", cwd=dirty).stdout
    assert "by squash" in why and f"landed in {lab.git('rev-parse', 'main')}" in why
    said = lab.ctl("gc").stdout
    assert "1 uncommitted file: notes" in said and f"crewctl restore {lab.trash()[0]['id']}" in said
    assert "crewctl restore" in lab.ctl("why", gone, check=False).stderr


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("bash", 'source {}; COMP_WORDS=(crewctl force); COMP_CWORD=1; _shtab_crewctl; echo "${{COMPREPLY[@]}}"'),
        ("zsh", "zsh -n {0} && grep -o force-gc {0}"),
        ("fish", "source {}; complete -C 'crewctl force'"),
    ],
)
def test_completions(lab, need, shell, script):
    need(shutil.which(shell), shell)
    file = write(lab.top / "completions", lab.ctl("completions", shell).stdout)
    assert "force-gc" in lab.run(shell, "-c", script.format(file)).stdout


def test_the_hot_path_imports_nothing_heavy(lab):
    lab.start()
    heavy = {"argparse", "msgspec", "rich", "textual", "pygit2", "psutil", "socket", "typing"}
    for argv in ["status", "--json"], ["status"], ["wait", lab.create()], ["wait", "--", "true"], ["hook", "claude"]:
        imports = lab.ctl(*argv, stdin="{}", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "crewd.ctl.client" in names and not names & heavy


def test_a_branch_name_stands_for_its_worktree(lab):
    first, theirs = lab.repo, lab.landed("fix/login")
    lab.new_repo("second")
    ours = lab.landed("fix/login")
    lab.start(repos=[first, lab.repo])
    assert lab.json("why", "fix/login")["path"] == str(ours)
    assert "give the path" in lab.ctl("why", "fix/login", cwd=lab.home, check=False).stderr
    lab.ctl("gc", "fix/login")
    assert (ours.exists(), theirs.exists()) == (False, True)
    assert lab.json("restore", "fix/login")["path"] == str(ours)
