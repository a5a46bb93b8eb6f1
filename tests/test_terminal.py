"""What people see."""

import os
import pty
import select
import shutil

import pytest
from rich.cells import cell_len

from tests.lab import eventually, write


def on_a_terminal(lab, *argv, until=None, **env):
    controller, terminal = pty.openpty()
    child = lab.spawn(
        "crewctl", *argv, stdin=terminal, stdout=terminal, stderr=terminal, env=lab.env | {"TERM": "xterm"} | env
    )
    seen = bytearray()

    def done():
        ended = child.poll() is not None
        while select.select([controller], [], [], 0)[0]:
            seen.extend(os.read(controller, 65536))
        return until(seen.decode()) if until else ended

    try:
        eventually(done)
    finally:
        child.terminate()
        os.close(controller)
        os.close(terminal)
    return seen.decode()


def test_status_says_what_happens_next_in_80_plain_columns(lab):
    lab.landed("done")
    dirty = lab.landed("日本語-" + "very-long-" * 9)
    for name in "abc":
        write(dirty / name)
    lab.commit(lab.create("open"), {"a": "1\n"})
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


def test_status_watch_stays_live(lab):
    lab.start()

    def saw_the_new_worktree(seen):
        if "no worktrees" in seen and not (lab.repo / ".claude").exists():
            lab.create("arrival")
        return "arrival" in seen

    assert "1 worktree" in on_a_terminal(
        lab, "status", "--watch", until=lambda s: saw_the_new_worktree(s) and "1 worktree" in s
    )


def test_wait_shows_the_hooks_progress(lab):
    lab.start(f'hooks.prepare_worktree = "echo step $((6*7)); while ! test -e {lab.top}/go; do sleep 0.05; done"')

    def finished(seen):
        if "step 42" in seen:
            write(lab.top / "go")
        return ": ready" in seen

    assert "step 42" in on_a_terminal(lab, "wait", lab.create(), until=finished)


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
    for argv in ["status", "--json"], ["hook", "claude"]:
        imports = lab.ctl(*argv, stdin="{}", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "crewd.ctl.client" in names and not names & {"argparse", "msgspec", "rich", "pygit2", "psutil", "socket"}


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
