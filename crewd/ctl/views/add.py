"""What `add` says of a repo: its settings, and what will be collected."""

import os
import time

from msgspec import structs

from crewd.collect.forecast import Outlook
from crewd.config.roots import Roots
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import terminal
from crewd.ctl.terminal import quoted, short
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import plan

_ALSO_MANAGED = {"agents": "and the folders of known agent tools", "all": "and every other linked worktree"}
_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "frees the dependencies of"}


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


def forecast(settings: RepoSettings, outlooks: list[Outlook]) -> list[str]:
    roots = Roots(settings)
    paths = [outlook.facts.worktree.path for outlook in outlooks]
    items = [str(len(paths))]
    if outside := sorted({short(os.path.dirname(path)) for path in paths if not roots.manages(path)}):
        command = f"crewctl add {quoted(settings.path)} --manage all"
        items.append(f"those in {text.some(outside)} are left alone; `{command}` manages them")

    next_sweep = "the next sweep" if settings.gc.auto else "`crewctl force-gc`"
    later_sweep = "a sweep" if settings.gc.auto else next_sweep
    sentences = []
    for path, outlook in zip(paths, outlooks, strict=True):
        decision = outlook.decision
        if decision.action:
            sentences.append(f"{next_sweep} {_VERBS[decision.action]} {short(path)}")
        elif decision.upcoming:
            left = text.span((decision.due or 0) - time.time())
            sentences.append(f"{later_sweep} {_VERBS[decision.upcoming]} {short(path)} if it stays idle for {left}")
    sentences.append("`crewctl restore PATH` undoes that" if sentences else f"{next_sweep} collects nothing")
    return row("worktrees", *items) + [line for words in sentences for line in terminal.paragraph(words, "  ", 4)]
