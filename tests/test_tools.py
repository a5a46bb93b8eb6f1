"""Other tools' worktrees: which are managed, who prepares them, and their live sessions."""

import fcntl
import json
import os

import pytest

from crewd.collect import presence
from crewd.config.roots import Roots, refuse_home
from crewd.config.schema import RepoSettings
from crewd.messages.errors import UsageError
from crewd.tools import table
from tests.lab import write

PLACES = {
    "dev/app/.claude/worktrees/w": "Claude Code",
    ".codex/worktrees/ab12/app": "Codex",
    "dev/app/.gemini/worktrees/w": "Gemini CLI",
    "dev/app.worktrees/w": "Copilot",
    ".local/share/opencode/worktree/id/w": "OpenCode",
    ".cursor/worktrees/app/w": "Cursor",
    "conductor/workspaces/app/w": "Conductor",
    ".windsurf/worktrees/app/w": "Windsurf",
    ".superset/worktrees/id/feat/w": "Superset",
    ".t3/worktrees/app/w": "T3 Code",
    "orca/workspaces/app/w": "Orca",
    ".claude-squad/worktrees/w": "claude-squad",
    "dev/app-worktrees/w": "gtr",
    "dev/app.w": "worktrunk",
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Its name looks like a glob, which it must never be taken for."""
    monkeypatch.setattr(os, "environ", {"HOME": str(home := tmp_path.resolve() / "me [1]")})
    return home


def roots(home, *written, manage="roots", name="app"):
    return Roots(RepoSettings(path=f"{home}/dev/{name}", worktree_roots=written, manage=manage))


def test_manage_widens_from_the_roots_to_tools_to_everything(home):
    places = [*PLACES, "dev/other.w", "elsewhere/w"]

    def managed(manage):
        return [place for place in places if roots(home, manage=manage).manages(f"{home}/{place}")]

    assert (managed("roots"), managed("agents"), managed("all")) == (places[:1], list(PLACES), places)
    assert {place: table.tool_of(f"{home}/{place}", f"{home}/dev/app").name for place in PLACES} == PLACES


@pytest.mark.parametrize(
    ("root", "inside", "outside"),
    [
        ("~/dev/{repo}.*", ["dev/a[p]p.fix", "dev/a[p]p.feat/x"], ["dev/app.fix", "dev/a[p]p", "dev/x/a[p]p.fix"]),
        ("../{repo}-?", ["dev/a[p]p-1"], ["dev/a[p]p-12"]),
        ("~/t/*/trees", ["t/a/trees/w"], ["t/a/b/trees/w", "t/a"]),
        ("~/t/**/wt-[0-9]", ["t/wt-1", "t/a/b/wt-2"], ["t/a/wt-x"]),
        ("~/[old]", ["[old]/w"], ["o/w", "[old]"]),
        ("~/link/*", ["[old]/w"], ["link2/w"]),
    ],
)
def test_a_root_may_be_a_glob(home, root, inside, outside):
    (home / "[old]").mkdir(parents=True)
    (home / "link").symlink_to("[old]")
    assert [path for path in inside + outside if roots(home, root, name="a[p]p").manages(f"{home}/{path}")] == inside


def test_only_roots_that_cannot_be_shared_are_a_repos_own(home):
    found = roots(home, "~/trees", "~/trees/{repo}", "wt", "{repo}.*", manage="agents")
    assert found.own_folders == [f"{home}/dev/app/.claude/worktrees", f"{home}/trees/app", f"{home}/dev/app/wt"]
    assert found.to_watch([f"{home}/dev/app/wt/a", f"{home}/trees/b"]) == [f"{home}/dev/app/wt"]


def test_a_root_over_the_whole_home_is_refused(home):
    for root in "~", "~/", "/", "../..", "~/*", "~/**", "/*":
        with pytest.raises(UsageError, match="home directory"):
            refuse_home(root, f"{home}/dev/app")
    for root in "~/trees", "..", "~/{repo}.*":
        refuse_home(root, f"{home}/dev/app")


@pytest.mark.parametrize(
    ("place", "file", "with_setup", "without"),
    [
        (".codex/worktrees/a/w", ".codex/environments/e.toml", '[setup]\nscript = "make"', '[setup]\nscript = "\\n"'),
        (".cursor/worktrees/a/w", ".cursor/worktrees.json", '{"setup-worktree-unix": "s"}', '{"setup-worktree": []}'),
        ("conductor/workspaces/a/w", "conductor.json", '{"scripts": {"setup": "s"}}', '{"scripts": {"run": "s"}}'),
        ("conductor/workspaces/a/w", ".conductor/settings.toml", 'scripts.setup = "s"', "scripts = 1"),
        (".windsurf/worktrees/a/w", ".windsurf/hooks.json", '{"hooks": {"post_setup_worktree": [{}]}}', "[]"),
        (".superset/worktrees/a/w", ".superset/config.json", '{"setup": ["s"]}', "{"),
        (".t3/worktrees/a/w", "t3.json", '{"scripts": [{"runOnWorktreeCreate": true}]}', '{"scripts": []}'),
        ("orca/workspaces/a/w", "orca.yaml", "scripts:\n  setup: |\n    s\n", "scripts:\n  # setup: s\n"),
        ("dev/app.worktrees/w", ".vscode/tasks.json", '{"runOn": "worktreeCreated",}', '// "runOn": "worktreeCreated"'),
        ("dev/app.w", ".config/wt.toml", '[post-start]\ndeps = "s"', 'pre-merge = "s"'),
        ("dev/app-worktrees/w", ".gtrconfig", "[hooks]\n\tpostCreate = s\n", "[copy]\n\tinclude = .env\n"),
    ],
)
def test_a_tool_prepares_its_own_worktrees_only_where_the_repo_tells_it_to(home, place, file, with_setup, without):
    tree, repo = f"{home}/{place}", home / "dev/app"
    write(repo / file, without)
    assert table.prepared_by(tree, str(repo)) is None
    write(repo / file, "\ufeff" + with_setup.replace("\n", "\r\n"))
    assert table.prepared_by(tree, str(repo))
    assert table.prepared_by(f"{repo}/.claude/worktrees/w", str(repo)) is None


def test_what_a_removal_must_keep_and_may_tidy(home):
    repo = f"{home}/dev/app"
    needing = [place for place in PLACES if table.branch_needed_by(f"{home}/{place}", repo)]
    assert needing == ["dev/app.worktrees/w", ".t3/worktrees/app/w", ".claude-squad/worktrees/w"]
    for place, parents in {
        ".codex/worktrees/ab12/app": [".codex/worktrees/ab12"],
        "dev/app.worktrees/feat/w": ["dev/app.worktrees/feat", "dev/app.worktrees"],
        "dev/app/.claude/worktrees/w": [],
        "dev/app.w": [],
        "elsewhere/w": [],
    }.items():
        assert table.parents_to_tidy(f"{home}/{place}", repo) == [f"{home}/{parent}" for parent in parents]


@pytest.fixture
def tree(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)
    return lab.create(root=lab.home / "my trees")


def who(tree, **options):
    return [(one.kind, one.pid, one.name) for one in presence.everyone_in([str(tree)], **options).get(str(tree), [])]


@pytest.mark.parametrize("quote", [str, json.dumps, "'{}'".format, lambda path: ">-\n  " + path.replace(" ", "\n  ")])
def test_a_copilot_session_counts_while_its_process_lives(lab, tree, quote):
    copilot, session = lab.spawn("sleep", "60"), lab.home / ".copilot/session-state/s1"
    write(session / "workspace.yaml", f"id: s1\ncwd: {quote(f'{tree}/src')}\nbranch: w\n")
    write(session / f"inuse.{copilot.pid}.lock")
    assert (who(tree), who(lab.home / "other")) == ([("session", copilot.pid, "Copilot")], [])
    copilot.kill()
    copilot.wait()
    assert who(tree) == []


def test_a_codex_thread_counts_while_its_lock_is_held(lab, tree):
    elsewhere, lock = lab.create("other"), write(lab.home / ".codex/thread-writer-locks/t1.lock")
    write(lab.repo / ".git/worktrees/w/codex-thread.json", '{"version": 1, "ownerThreadId": "t1"}')
    records = [{"type": kind, "payload": {"cwd": str(elsewhere)}} for kind in ("session_meta", "turn_context")]
    records += [{"type": "message", "about": "turn_context", "text": "x" * 600_000}]
    write(lab.home / ".codex/sessions/2027/01/04/rollout-1-t1.jsonl", "\n".join(map(json.dumps, records)) + "\n{")
    assert who(tree) == who(elsewhere) == []
    with open(lock) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert [name for place in (tree, elsewhere) for _, _, name in who(place)] == ["Codex", "Codex"]
        assert who(lab.create("third")) == []


def test_processes_are_named_once_and_can_be_left_out(lab, tree):
    with open(tree / "lines") as file:
        first, second = lab.spawn("sleep", "60", cwd=tree, stdin=file), lab.spawn("sleep", "60", cwd=tree)
    assert sorted(who(tree)) == sorted([("process", first.pid, "sleep"), ("process", second.pid, "sleep")])
    assert who(tree, leave_out={first.pid}) == [("process", second.pid, "sleep")]
