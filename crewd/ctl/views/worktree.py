"""One worktree in words: its name, its state, and what happens to it next."""

from __future__ import annotations

import os
import re
import time

from crewd.ctl import terminal
from crewd.messages import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crewd.ctl.terminal import Span
    from crewd.wire.replies import Candidate, Reason, Swept, Why, Worktree

_COLOURS = {
    **dict.fromkeys(("ready", "merged"), "green"),
    **dict.fromkeys(("queued", "running"), "cyan"),
    **dict.fromkeys(("held", "stale", "unknown"), "yellow"),
    **dict.fromkeys(("adopted", "skipped", "empty", "-"), "dim"),
    "failed": "red",
}
_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "frees deps"}
_DONE = {"collect": "Collected", "shelve": "Shelved", "strip": "Freed the dependencies of"}
_WOULD = {"collect": "Would collect", "shelve": "Would shelve", "strip": "Would free the dependencies of"}
_BRIEFLY = {"unmanaged": "outside the roots", "pinned": "pinned", "paused": "paused", "preparing": "hook running"}
_WAITS_FOR = {"unmerged": "waits for a merge", "empty": "waits for a commit"}


def names(trees: Sequence[Worktree | Candidate]) -> dict[str, str]:
    """By path: the branch or, for a detached worktree, enough of its path's end to tell it from the others."""
    found = {tree["path"]: tree["branch"] or "" for tree in trees}
    unnamed = [tree for tree in trees if not tree["branch"]]
    # Some tools give every worktree the repo's own name, in a folder of its own.
    taken = {*found.values(), *(os.path.basename(tree["repo"]) for tree in trees)}
    depth = 0
    while unnamed:
        depth += 1
        by_end: dict[str, list[Worktree | Candidate]] = {}
        for tree in unnamed:
            by_end.setdefault("/".join(tree["path"].split("/")[-depth:]), []).append(tree)
        unnamed = []
        for end, sharing in by_end.items():
            if end.startswith("/") or (len(sharing) == 1 and end not in taken):
                found[sharing[0]["path"]] = end
            else:
                unnamed += sharing
    return found


def fitted(name: str, room: int) -> str:
    """A long name loses its folders first, since branches share them: `feature/`, or their author's name."""
    if terminal.cells(name) > room:
        name = re.sub(r"(?<!\S)\S+/", "…/", name)
    return terminal.fit(name, room, keep_end=room // 4)


def preparation(tree: Worktree) -> Span:
    state: str = tree["prepare"]["state"]
    if not tree["managed"]:
        state = "-"
    elif state == "ready" and tree["prepare"]["stale"]:
        state = "stale"
    return state, _COLOURS[state]


def merge(tree: Worktree) -> Span:
    return tree["merge"]["state"], _COLOURS.get(tree["merge"]["state"], "")


def size(amount: int | None) -> str:
    return "-" if amount is None else text.size(amount)


def idle(tree: Worktree | Candidate) -> str:
    return text.span(time.time() - tree["active_at"])


def work(tree: Worktree | Candidate) -> list[str]:
    """What exists on this machine alone."""
    counts = (tree["uncommitted"], "uncommitted"), (tree["unpushed"], "unpushed")
    return [f"{number} {kind}" for number, kind in counts if number]


def upcoming(tree: Worktree, auto: bool) -> str:
    """What happens once its time has come, if nothing else stands in the way."""
    action = tree["gc"]["action"]
    if action is None:
        return ""
    left = (tree["gc"]["due"] or 0) - time.time()
    if auto:
        return f"{_VERBS[action]} in {text.span(left)}" if left > 0 else f"{_VERBS[action]} now"
    verb = "force-gc frees deps" if action == "strip" else "force-gc takes it"
    return f"{verb} in {text.span(left)}" if left > 0 else verb


def notes(tree: Worktree, auto: bool) -> list[Span]:
    """Short phrases, the most important first."""
    reasons = {reason["code"]: reason["detail"] for reason in tree["gc"]["reasons"]}
    guards = [code for code in reasons if code not in ("recent", "dirty", *_WAITS_FOR)]
    found: list[Span] = []
    if tree["gc"]["action"]:
        found.append((upcoming(tree, auto), "green"))
    elif tree["prepare"]["state"] == "running":
        found.append(("being prepared", "cyan"))
    elif guards:
        code = "unmanaged" if "unmanaged" in guards else guards[0]
        brief = _BRIEFLY.get(code) or reasons[code].partition(": ")[0]
        found.append((f"kept: {brief}", "dim" if code in _BRIEFLY else "yellow"))
    unsaved = work(tree)
    if "dirty" in reasons and not found and tree["merge"]["state"] == "merged":
        found.append((f"kept: {reasons['dirty'].partition(': ')[0]}", "yellow"))
        unsaved = [phrase for phrase in unsaved if "uncommitted" not in phrase]
    found += [(phrase, "yellow") for phrase in unsaved]
    if not tree["branch"]:
        found.append((f"detached at {(tree['head'] or '')[:7]}", "dim"))
    return found or [(_WAITS_FOR.get(tree["merge"]["state"], ""), "dim")]


def reason(kept_for: Reason) -> str:
    code, detail = kept_for["code"], kept_for["detail"]
    return detail if detail.startswith(code) else f"{code}: {detail}"


def advice(tree: Worktree) -> str:
    """What to do about a preparation that needs the user."""
    path = terminal.quoted(tree["path"])
    return {
        "failed": f"`crewctl logs {path}` shows the hook's output",
        "held": f"read its code, then run `crewctl prepare {path}`",
        "stale": f"`crewctl wait {path}` installs again",
    }.get(preparation(tree)[0], "")


def explanation(tree: Why) -> list[str]:
    """Everything that is known of it."""
    verdict, prepare = tree["merge"], tree["prepare"]
    evidence = [f"{verdict['state']}: {verdict['detail']}"]
    if verdict["state"] == "merged":
        evidence = [f"merged into {tree['base']} by {verdict['method']}: {verdict['detail']}"]
        evidence.append(f"landed in {verdict['commit']}")
    prepared = [f"{prepare['state']}: {prepare['detail']}" if prepare["detail"] else prepare["state"]]
    if prepare["stale"]:
        prepared.append(f"stale: {text.some(prepare['stale'])} changed after the install")
    if advice(tree):
        prepared.append(advice(tree))
    sections = {
        "branch": [f"{tree['branch'] or 'detached'} at {(tree['head'] or 'no commit')[:12]}"],
        "size": [] if tree["size"] is None else [size(tree["size"])],
        "work": [", ".join(work(tree))] if work(tree) else [],
        "prepare": prepared,
        "left out": prepare["left_out"],
        "merge": evidence,
        "kept": [reason(kept_for) for kept_for in tree["gc"]["reasons"]],
        "next": [upcoming(tree, tree["auto"]) or "it stays until the reasons above are gone"],
    }
    lines = [terminal.short(tree["path"])]
    for label, items in sections.items():
        lines += terminal.labelled(label, items)
    return lines


def kept(tree: Worktree) -> list[str]:
    lines = [f"Kept {terminal.short(tree['path'])}"]
    for kept_for in tree["gc"]["reasons"]:
        lines += terminal.paragraph(reason(kept_for), "  ", 4)
    return lines


def collected(tree: Swept, *, dry_run: bool = False) -> list[str]:
    action, verdict = tree["done"] or "collect", tree["merge"]
    facts = [f"{verdict['method']} in {verdict['commit'][:10]}" if verdict["commit"] else verdict["state"]]
    if tree["size"] and action != "strip":
        facts.append(size(tree["size"]))
    if tree["uncommitted"] and action != "strip":
        facts.append(f"the trash keeps its {text.count(tree['uncommitted'], 'uncommitted file')}")
    if action == "shelve" and tree["branch"]:
        facts.append(f"the branch {tree['branch']} stays")
    if tree["trash"]:
        facts.append(f"undo with `crewctl restore {tree['trash']}`")
    title = f"{(_WOULD if dry_run else _DONE)[action]} {terminal.short(tree['path'])}"
    return [title, *terminal.paragraph("; ".join(facts), "  ")]
