"""The conditional-hooks format, trust, and what a hook can reach, through a real daemon."""

import codecs
import json
import shutil
import threading
import time

import pytest

from crewd.conditional_hooks import fire, format, patterns
from crewd.config.schema import Settings
from tests.hooking import hook, hooks, pull_request, tool_call
from tests.lab import eventually, is_running, read, write


def fired(lab, *args, **params):
    return [section[1 : section.index("]")] for section in tool_call(lab, *args, **params)["append"]]


def report(lab):
    return lab.call("conditional_hooks", path=lab.repo)["result"]


def project_file(lab):
    return lab.repo / ".crewd/conditional-hooks.json"


def test_nothing_is_built_in(lab):
    lab.start()
    assert tool_call(lab, "gh pr merge") == {"append": [], "print": [], "warnings": []}
    assert [source["status"] for source in report(lab)["sources"]] == ["missing", "missing"]


def test_when(lab):
    hooks(
        lab,
        hook("any", "echo ."),
        hook("edit", "echo .", when={"toolName": {"regex": "^Edit$"}}),
        hook("merge", "echo .", when={"toolName": {"regex": r"(^|\.)bash$"}, "command": {"regex": r"\bmerge(?!-)"}}),
        hook("marked", "echo .", when={"repoContains": "tools/marker"}),
    )
    lab.start()
    assert fired(lab, "git merge x", tool="functions.bash") == ["any", "merge"]
    assert fired(lab, "git merge-base") == fired(lab, "git merge x", tool="Bash") == ["any"]
    assert fired(lab, None, tool="Edit") == ["edit"]
    assert fired(lab, None, tool="Read") == []
    tree = lab.create()
    write(tree / "tools/marker")
    assert fired(lab, cwd=tree / "tools") == ["any", "marked"]
    assert fired(lab) == fired(lab, cwd=lab.top) == ["any"]


def test_a_failed_call_fires_only_hooks_that_ask_for_it(lab):
    hooks(lab, hook("a", "echo ."), hook("b", "echo .", runOnError=True), hook("c", "echo .", run={"runOnError": True}))
    lab.start()
    assert fired(lab, failed=True) == ["b", "c"]


def test_run(lab):
    quiet = {"appendToToolResult": False}
    hooks(
        lab,
        hook("root", "pwd", run={"cwd": "repoRoot"}),
        hook("Here", "pwd; echo not-this >&2"),
        hook("printed", "echo one; echo; echo two", run=quiet | {"print": True}),
        hook("late", "echo shown", "tool_execution_end", run=quiet),
        hook("mute", "echo unseen", run=quiet),
        hook("fails", "echo unseen; echo broke >&2; exit 3"),
        hook("forgiven", "echo unseen; exit 3", run={"ignoreFailure": True}),
        hook("variables", 'echo "$CREWD_EVENT $CREWD_REPO $CREWD_WORKTREE $CREWD_BRANCH"'),
    )
    lab.start()
    tree = lab.create("a$(id)")
    (tree / "sub").mkdir()
    assert tool_call(lab, cwd=tree / "sub") == {
        "append": [f"[Here]\n{tree}/sub", f"[root]\n{tree}", f"[variables]\ntool_result {lab.repo} {tree} a$(id)"],
        "print": ["[late]\nshown", "[printed]\none\n\ntwo"],
        "warnings": ['conditional hook "fails" exited with status 3: broke'],
    }


def test_a_timeout_ends_the_whole_hook_and_a_flood_is_cut(lab):
    slow = hook("slow", "sleep 60 & echo $! >pid.out; wait", run={"timeout": 1000})
    hooks(lab, slow, hook("flood", "yes | head -c 5000000"))
    lab.start()
    said = tool_call(lab)
    assert said["warnings"] == ['conditional hook "slow" timed out after 1s']
    assert not is_running(read(lab.repo / "pid.out"))
    assert len(said["append"][0]) < 8100 and said["append"][0].endswith("[cut at 8,000 bytes]")


@pytest.mark.parametrize("run", [{}, {"timeout": 0}, {"timeout": None}])
def test_a_hook_with_no_timeout_gets_the_default(run, monkeypatch):
    monkeypatch.setattr(fire, "DEFAULT_SECONDS", 0.1)
    parsed, _ = format.parse(json.dumps({"hooks": [hook("a", "sleep 30", run=run)]}).encode(), "file")
    firing = fire.fire(parsed["a"], fire.Occasion("tool_result", "/", None, {}), Settings(), threading.Event())
    assert firing.failure.startswith("timed out")


def test_a_hook_whose_folder_has_gone_is_known_not_to_have_started(tmp_path):
    parsed, _ = format.parse(json.dumps({"hooks": [hook("a", "no-such-program")]}).encode(), "file")
    for folder, started in (tmp_path, True), (tmp_path / "gone", False):
        occasion = fire.Occasion("worktree_merged", str(folder), None, {})
        firing = fire.fire(parsed["a"], occasion, Settings(), threading.Event())
        assert firing.failure and firing.started is started


def test_a_hook_fires_once_for_a_call(lab):
    when = {"command": {"regex": "merge"}}
    hooks(lab, hook("both", "echo .", when=when), hook("second", "echo .", "tool_execution_end", when=when))
    lab.start()
    assert fired(lab, "merge", id="1", events=["tool_result"]) == ["both"]
    assert fired(lab, None, id="1", events=["tool_execution_end"]) == ["second"]
    assert fired(lab, "merge", id="1") == []
    assert fired(lab, "merge", id="2") == ["both", "second"]
    assert fired(lab, "merge again", id="2") == ["both", "second"]
    assert fired(lab, "merge", id="") == fired(lab, "merge", id="") == ["both", "second"]


def test_a_trusted_project_adds_overrides_and_disables(lab):
    hooks(lab, *(hook(name, "echo global") for name in ("kept", "off", "replaced")))
    own = hook("added", "echo own"), {"name": "off", "enabled": False}, hook("replaced", "echo own")
    hooks(lab, *own, file=project_file(lab))
    lab.start()
    assert fired(lab) == ["kept", "off", "replaced"]
    assert report(lab)["sources"][1]["status"] == "untrusted"
    assert "added: echo own" in lab.ctl("trust").stdout
    assert tool_call(lab)["append"] == ["[added]\nown", "[kept]\nglobal", "[replaced]\nown"]
    shown = [line.split(None, 1) for line in lab.ctl("conditional-hooks").stdout.splitlines()]
    assert shown[3:] == [["active", "added, kept, replaced"], ["disabled", "off"]]
    lab.ctl("untrust")
    assert fired(lab) == ["kept", "off", "replaced"]


def test_trust_pins_the_content_of_the_main_checkout(lab):
    hooks(lab, hook("own", "echo trusted"), file=project_file(lab))
    lab.publish()
    lab.ctl("trust")
    lab.start()
    tree = lab.create()
    hooks(lab, hook("own", "echo edited"), file=tree / ".crewd/conditional-hooks.json")
    assert tool_call(lab, cwd=tree)["append"] == ["[own]\ntrusted"]
    hooks(lab, hook("own", "echo edited"), file=project_file(lab))
    assert fired(lab) == []
    assert report(lab)["sources"][1]["status"] == "suspended"
    assert "has changed since it was trusted" in lab.call("status")["result"]["warnings"][0]
    lab.ctl("trust")
    assert tool_call(lab)["append"] == ["[own]\nedited"]
    assert fired(lab, cwd=lab.new_repo("second")) == []


def test_settings_can_point_at_the_files_of_pi(lab):
    hooks(lab, hook("unused", "echo ."))
    hooks(lab, hook("global", "echo ."), file=lab.home / ".pi/agent/conditional-hooks.json")
    hooks(lab, hook("project", "echo ."), file=lab.repo / ".pi/conditional-hooks.json")
    files = 'global_file = "~/.pi/agent/conditional-hooks.json"', 'project_file = ".pi/conditional-hooks.json"'
    lab.start(top=["[conditional_hooks]", *files])
    assert fired(lab) == ["global"]
    lab.ctl("trust")
    assert fired(lab) == ["global", "project"]


def test_a_broken_file_is_a_warning_until_it_is_mended(lab):
    file = write(lab.crewd_home / "conditional-hooks.json", "{")
    lab.start()
    broken = '{"hooks": [],}', '// note\n{"hooks": []}', "[]", '{"hooks": {}}', b"\xff", "[" * 99_999, " " * 2_000_000
    for content in broken:
        write(file, content)
        assert fired(lab) == []
        assert report(lab)["sources"][0]["status"] == "invalid"
        assert str(file) in lab.call("status")["result"]["warnings"][0]
    write(file, codecs.BOM_UTF8 + json.dumps({"hooks": [hook("a", "echo é")]}, indent="\r\n").encode())
    assert tool_call(lab)["append"] == ["[a]\né"]
    assert report(lab)["warnings"] == []


@pytest.mark.parametrize(
    ("fields", "warning", "enabled"),
    [
        ({"when": {"command": {"regex": "("}}}, "when.command.regex is not valid", False),
        ({"when": {"toolName": {"regex": "(a{999}){999}"}}}, "when.toolName.regex is not valid", False),
        ({"when": {"toolName": "bash"}}, "when.toolName", False),
        ({"enabled": "false"}, "enabled", False),
        ({"run": {}}, "no run.command", False),
        ({"run": {"command": "x", "timeout": "1m"}}, "run.timeout", False),
        ({"run": {"command": "x\0"}}, "run.command", False),
        ({"events": ["tool_result", "worktree_remove"]}, "did you mean worktree_removed?", True),
        ({"events": []}, "never fires", True),
        ({"enable": False}, "unknown key enable", True),
        ({"when": {"command": {"regexp": "x"}}}, "unknown key when.command.regexp", True),
        ({"when": {"command": {"regex": "\bgit"}}}, "a word boundary is \\\\b", True),
        ({"run": {"command": "x", "cwd": "/tmp"}}, "run.cwd", True),
    ],
)
def test_a_faulty_hook_is_named_and_spares_the_others(fields, warning, enabled):
    sound = hook("sound", "x", description="a remark", when={"repoContains": None})
    parsed, [said] = format.parse(json.dumps({"hooks": [hook("odd", "x") | fields, sound]}).encode(), "file")
    assert said.startswith('file: hook "odd" ') and warning in said
    assert [item.definition.enabled for item in parsed.values()] == [enabled, True]


@pytest.mark.parametrize(
    ("pattern", "subject", "expected"),
    [
        (r"merge$", "merge\n", False),
        (r"(?<word>a+)-\k<word>", "aa-aa", True),
        (r"(?<=git\s+)merge", "git  merge", True),
        (r"a[^]b", "a\nb", True),
        (r"a[]", "a", False),
        (r"^a{,2}$", "a{,2}", True),
        (r"^\w$", "é", False),
        (r"\Agit", "Agit", True),
        (r"^[[:alpha:]]$", "a]", True),
        (r"\${HOME}", "${HOME}", True),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, subject, expected):
    assert patterns.compile(pattern)(subject) is expected


def test_a_slow_regex_is_passed_over_with_a_warning(lab):
    hooks(lab, hook("a", "echo .", when={"command": {"regex": r"^(a|aa)+\1$"}}), hook("b", "echo ."))
    lab.start()
    began = time.monotonic()
    said = tool_call(lab, "a" * 200 + "!")
    assert time.monotonic() - began < 10
    assert said["append"] == ["[b]\n."] and "too slow" in said["warnings"][0]
    lab.call("reload")
    assert 'hook "a" has been passed over' in report(lab)["warnings"][0]
    hooks(lab, hook("a", "echo ."))
    assert report(lab)["warnings"] == []


def test_the_credentials_of_agents_reach_no_hook(lab):
    dump = f"env >>{lab.top}/env; echo $NPM_TOKEN"
    hooks(lab, hook("dump", dump, "tool_result", "worktree_created", run={"print": True}))
    first = lab.repo
    lab.configure('pre_launch_env = ["OF_REPO"]', defaults=['pre_launch_env = ["OF_ALL"]'])
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY", "OF_REPO", "OF_ALL"], "k3y")
    lab.launch(env=lab.env | keys | {"PLAIN": "passes", "NPM_TOKEN": "build-secret"})
    lab.create()
    eventually(lambda: "conditional hook ran" in lab.ctl("logs").stdout)
    for place in first, lab.top:
        assert tool_call(lab, cwd=place)["append"] == ["[dump]\n[secret]"]
    assert read(lab.top / "env").count("PLAIN=passes") == 3
    assert "k3y" not in read(lab.top / "env")
    assert "build-secret" not in lab.ctl("logs").stdout


def script_hooks(lab):
    when = {"repoContains": "script"}
    hooks(
        lab,
        hook("here", "./script"),
        hook("root", "./script", when=when, run={"cwd": "repoRoot"}),
        hook("variable", '"$CREWD_WORKTREE/script"'),
    )


def test_a_held_worktree_gets_no_script_run_until_it_is_released(lab):
    commit, mark = pull_request(lab)
    script_hooks(lab)
    lab.start()
    tree = lab.create("pr-1", commit)
    (lab.repo / "link").symlink_to(tree)
    assert "someone else's commits" in tool_call(lab, cwd=tree)["warnings"][0]
    assert lab.prepared(tree) == "held"
    lab.git("init", "-q", tree / "sub")
    for place in tree, tree / "sub", lab.repo / "link", lab.repo / "link/sub":
        assert tool_call(lab, cwd=place)["warnings"]
    shutil.move(tree / ".git", lab.top / "dot-git")  # it now passes for a folder of the main checkout
    assert tool_call(lab, cwd=tree)["warnings"]
    assert not mark.exists()
    shutil.move(lab.top / "dot-git", tree / ".git")
    lab.ctl("prepare", tree)
    assert tool_call(lab, cwd=tree)["warnings"] == []
    assert mark.exists()


def test_a_strangers_commit_stops_hooks_in_any_worktree(lab):
    commit, mark = pull_request(lab)
    script_hooks(lab)
    trees = [lab.create("adopted"), lab.create("unmanaged", root=lab.top / "outside")]
    lab.start()
    trees.append(lab.create("ready"))
    assert lab.prepared(trees[-1]) == "ready"
    for tree in trees:
        lab.git("checkout", "-q", commit, cwd=tree)
    lab.commit(trees[-1], {"mine": "on top\n"})
    lab.new_repo("unwatched")
    trees.append(lab.create("pr-1", pull_request(lab)[0]))
    for tree in trees:
        assert ["someone else's commits" in warning for warning in tool_call(lab, cwd=tree)["warnings"]] == [True] * 3
    assert not mark.exists()
