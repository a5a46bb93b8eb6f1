"""What `add` says of a repo: its settings, and what will be collected."""

import os
import time
from typing import NamedTuple

from msgspec import structs

from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import terminal
from crewd.ctl.terminal import quoted, short
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import plan
from crewd.wire.replies import Action

_ALSO_MANAGED = {"agents": "and the folders of known agent tools", "all": "and every other linked worktree"}
_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "frees the dependencies of"}


class Fate(NamedTuple):
    path: str
    managed: bool
    action: Action | None
    due: float | None
    if_merged: bool = False
    """It goes only if a fetch shows that it has merged."""


def row(label: str, *items: str) -> list[str]:
    return terminal.labelled(label, items, room=11)


def settings_of(settings: RepoSettings, defaults: Defaults) -> list[str]:
    roots = [", ".join(map(short, settings.roots()))]
    if settings.manage in _ALSO_MANAGED:
        roots.append(_ALSO_MANAGED[settings.manage])
    lines = row("roots", *roots) + row("hook", *_hook(settings, defaults))
    sandbox = settings.sandbox
    for label, granted in ("hosts", sandbox.hosts), ("may read", sandbox.read), ("may write", sandbox.write):
        if granted:
            lines += row(label, ", ".join(granted))
    return lines


def _hook(settings: RepoSettings, defaults: Defaults) -> list[str]:
    detecting = structs.replace(settings, prepare=structs.replace(settings.prepare, detect=True))
    try:
        repo = locate.repo_at(settings.path)
        if hook := plan.hook_of(repo, settings, defaults):
            return [f"{hook.command} ({hook.layer})"]
        detected = plan.hook_of(repo, detecting, defaults)
    except CrewdError as error:
        return [str(error)]
    lines = ["none, so nothing is installed"]
    if detected:
        lines.append(f"`crewctl add {quoted(settings.path)} --detect` makes it `{detected.command}`")
    return lines


def worktrees(settings: RepoSettings, fates: list[Fate]) -> list[str]:
    items = [str(len(fates))]
    if outside := sorted({short(os.path.dirname(fate.path)) for fate in fates if not fate.managed}):
        command = f"crewctl add {quoted(settings.path)} --manage all"
        items.append(f"those in {text.some(outside)} are left alone; `{command}` manages them")
    return row("worktrees", *items)


def forecast(settings: RepoSettings, fates: list[Fate], gone: list[str]) -> list[str]:
    sentences = [f"the first sweep collected {short(path)}" for path in gone]
    for fate in fates:
        if fate.action and fate.path not in gone:
            sentences.append(_sentence(fate, fate.action, settings.gc.auto))
    if sentences:
        sentences.append("`crewctl restore PATH` undoes that")
    else:
        sentences.append(f"{'the next sweep' if settings.gc.auto else '`crewctl force-gc`'} collects nothing")
    return [line for sentence in sentences for line in terminal.paragraph(sentence, "  ", 4)]


def _sentence(fate: Fate, action: Action, auto: bool) -> str:
    left = (fate.due or 0) - time.time()
    condition = ""
    if fate.if_merged:
        condition = " if a fetch shows that it has merged"
    elif left > 0:
        condition = f" if it stays idle for {text.span(left)}"
    sweep = "a sweep" if condition else "the next sweep"
    return f"{sweep if auto else '`crewctl force-gc`'} {_VERBS[action]} {short(fate.path)}{condition}"
