"""`status --watch`, against a real daemon."""

import asyncio
import subprocess
import time

import pytest

from crewd.ctl import client
from crewd.ctl.watch.app import Watch
from tests.lab import read, write
from tests.terminal import Terminal


class Driver:
    def __init__(self, app, pilot):
        self.app, self.press, self._pilot = app, pilot.press, pilot

    def names(self):
        return [row.name for row in self.app.listing.listed]

    def page(self):
        return str(self.app.screen.body.content) if hasattr(self.app.screen, "body") else ""

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "the condition never came true"
            await self._pilot.pause(0.02)


@pytest.fixture
def drive(lab, monkeypatch):
    for name in "HOME", "CREWD_HOME":
        monkeypatch.setenv(name, lab.env[name])

    async def run(script):
        app = Watch(client.call("status", refresh=True))
        async with app.run_test(size=(80, 24)) as pilot:
            await script(Driver(app, pilot))

    return lambda script: asyncio.run(run(script))


def test_it_filters_sorts_and_keeps_the_cursor_on_its_worktree(lab, drive):
    lab.landed("landed")
    lab.commit(lab.create("open"), {"a": "1\n"})
    write(lab.create("zebra") / "scratch/blob", b"x" * 500_000)
    lab.start()
    lab.json("clean", "--dry-run", "--older-than", "0s")  # it measures

    async def script(user):
        await user.press("slash", *"merged", "enter")
        assert user.names() == ["landed"]
        await user.press("escape", "s")
        assert user.names()[0] == "zebra" == user.app.listing.current.name
        await user.press(*"ssss", "end")
        lab.create("arrival")
        await user.until(lambda: user.names() == ["arrival", "landed", "open", "zebra"])
        assert user.app.listing.current.name == "zebra"

    drive(script)


def test_its_keys_explain_pin_prepare_retire_and_restore(lab, drive):
    lab.start(f"hooks.prepare_worktree = 'echo \"[/bold] step $((6*7))\"; echo run >>{lab.top}/runs'")
    first, second, third = trees = [lab.create(name) for name in "abc"]
    assert [lab.prepared(tree) for tree in trees] == ["ready"] * 3
    write(first / "[red]notes")

    async def script(user):
        await user.press("enter")
        await user.until(lambda: "1 uncommitted file: [red]notes" in user.page())
        await user.press("escape", "l")
        await user.until(lambda: "[/bold] step 42" in user.page())
        await user.press("q", "space", "space", "d", "n")
        assert first.exists()
        await user.press("d", "y")
        await user.until(lambda: user.names() == ["c"] and "Collected" in user.page())
        assert not first.exists() and not second.exists()
        await user.press("escape", "p")
        await user.until(lambda: "pinned" in lab.reasons(third))
        await user.press("r", "y")
        await user.until(lambda: read(lab.top / "runs").count("run") == 4)
        await user.press("t")
        await user.until(lambda: user.names() == ["a", "b"])
        await user.press("u")
        await user.until(lambda: user.names() == ["b"])
        assert read(first / "[red]notes") == "x\n"

    drive(script)


def test_on_a_terminal_it_outlives_the_daemon_and_q_quits(lab):
    lab.create("first")
    lab.start()
    with Terminal(lab, "status", "--watch") as terminal:
        terminal.until("first")
        lab.stop()
        terminal.until("this is its last report")
        terminal.type("q")
        assert terminal.exit_code() == 0


def test_in_a_pipe_it_prints_each_change(lab):
    lab.start()
    with lab.spawn("crewctl", "status", "--watch", stdout=subprocess.PIPE, text=True) as watching:
        assert any("no worktrees" in line for line in watching.stdout)
        lab.create("arrival")
        assert any("arrival" in line for line in watching.stdout)
        watching.terminate()
