"""What the tests of runners and spares share."""

import json
import sys

import pytest

from crewd.runners import choice
from tests.lab import read, write


@pytest.fixture(name="runner", params=["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"])
def each_runner(request, need):
    need(not choice.obstacle(request.param), request.param)
    return request.param


def setting(key, value):
    return f"{key} = {json.dumps(value, default=str)}"


def start(lab, runner, command, *entry):
    lab.start(setting("runner", runner), setting("hooks.prepare_worktree", command), *entry)


def script(path, body, interpreter="/bin/sh"):
    write(path, f"#!{interpreter}\n{body}\n").chmod(0o755)
    return path


def ready(lab, name="w", *start_point, **options):
    """A new worktree, once it has been prepared."""
    tree = lab.create(name, *start_point, **options)
    assert lab.prepared(tree) == "ready", lab.ctl("logs", tree).stdout
    return tree


def detail(lab, tree):
    return lab.status(tree, refresh=False)["prepare"]["detail"]


def spares(lab):
    return lab.call("status")["result"]["repos"][0]["spares"]


def trials(commands):
    """A hook that tries each command, and notes the names of those that succeed."""
    lines = (f"if ({command}) </dev/null; then echo {name} >>passed.out; fi" for name, command in commands.items())
    return "\n".join([": >passed.out", *lines])


def passed(tree):
    return set(read(tree / "passed.out").split())
