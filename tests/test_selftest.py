"""The self-test passes, and fails at the right step when the scratch daemon is broken."""

import json
import os

import psutil
import pytest

from tests.lab import write

STEPS = ["machine", "start", "watch", "copy", "confine", "occupy", "prove", "collect", "restore"]
PRELUDE = """
import os, pathlib, sys

def configure(old, new):
    file = pathlib.Path(os.environ["CREWD_HOME"], "config.toml")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))

if any(os.path.basename(word) == "crewd" for word in sys.orig_argv[:2]):
    """
FAULTS = {
    "start": "configure('auto = false', 'auto = 7')",
    "watch": "from watchdog.observers import api; api.EventEmitter.queue_event = lambda *_: None",
    "copy": "configure('[repos.gc]', '[repos.prepare]\\ncopy = []\\n[repos.gc]')",
    "confine": "configure('runner = \"auto\"', 'runner = \"none\"')",
    "confine, for writes": "configure('runner = \"auto\"', 'runner = \"none\"'); configure('cat ', 'true ')",
    "occupy": "from crewd import system; system.paths_in_use = lambda: ()",
    "prove": "from crewd.git import content; content.Contents.holds = lambda *_: False",
    "prove, without a fetch": "configure('auto = false', 'auto = false\\nfetch = false')",
    "collect": "configure('auto = false', 'auto = false\\nprotect = [\"w\"]')",
    "restore": (
        "sys.addaudithook(lambda event, args: event == 'os.rename' and str(args[1]).endswith('.claude/worktrees/w') "
        "and [file.unlink() for file in pathlib.Path(args[0]).glob('notes.local')])"
    ),
}


def self_test(lab, **env):
    (scratch := lab.top / "tmp").mkdir()
    before = sorted([*lab.home.rglob("*"), *lab.crewd_home.rglob("*")])
    done = lab.ctl("doctor", "--self-test", "--json", check=False, env={"TMPDIR": str(scratch)} | env)
    assert sorted([*lab.home.rglob("*"), *lab.crewd_home.rglob("*")]) == before and not os.listdir(scratch)
    homes = [(process.info["environ"] or {}).get("HOME", "") for process in psutil.process_iter(["environ"])]
    assert not any(home.startswith(str(scratch)) for home in homes)
    return done.returncode, json.loads(done.stdout)["checks"]


def test_it_passes_whatever_the_users_environment_says(lab):
    code, checks = self_test(lab, WORKTREE_GC="0", GIT_DIR=str(lab.origin), XDG_STATE_HOME=str(lab.home / "state"))
    assert (code, [(check["check"], check["level"]) for check in checks]) == (0, [(step, "ok") for step in STEPS])


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails_at_what_is_broken(lab, fault):
    write(lab.top / "fault/sitecustomize.py", PRELUDE + FAULTS[fault])
    code, checks = self_test(lab, PYTHONPATH=str(lab.top / "fault"))
    failed = next((check["check"] for check in checks if check["level"] == "fail"), None)
    assert (code, failed) == (1, fault.partition(",")[0]), checks
