"""What a sweep would do to a repo, worked out with no daemon."""

import threading
import time

from msgspec import Struct, structs

from crewd.collect import standing as standings
from crewd.collect.decide import USUAL_CLEAN, Decision, Facts, Standing, decide
from crewd.collect.observe import Observer, guards_for
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.git import fetch, registry
from crewd.git.view import read_view
from crewd.model import Merge, Repo
from crewd.store import pins, records

_PEEK_SECONDS = 10


class Outlook(Struct, frozen=True):
    facts: Facts
    decision: Decision
    collected_if_merged: bool
    """It is pushed, so a fetch may show that it has merged, and nothing else keeps it."""
    cleanable: bool
    """A sweep leaves it, but `crewctl clean` would offer it."""


def of_repo(repo: Repo, settings: RepoSettings, config: Config, *, peek: bool = False) -> list[Outlook]:
    """`peek` asks the remotes first, as the daemon will. That moves no ref, but does bring objects in."""
    if not registry.admins(repo):
        return []
    view, known = read_view(repo, settings.base), (records.load(settings.path) or records.Memory()).worktrees
    holds, gc, outlooks = pins.current(), settings.gc, []
    would_fetch = gc.fetch and pins.PAUSE not in holds
    of_the_repo = standings.of_repo(config, paused=pins.PAUSE in holds)
    if peek and would_fetch:
        view = structs.replace(view, base=fetch.peek(repo, view.base, _PEEK_SECONDS, threading.Event()))
    for facts in Observer(repo).look(view, guards_for(view, settings), known):
        id, now = facts.worktree.id, time.time()
        # Without the record's phase: a preparation only puts the action off.
        guards = of_the_repo + standings.of_pin(facts.worktree.path, pinned=id in holds)
        standing = Standing(tuple(guards), agent_seen=known[id].agent_seen if id in known else 0)
        decision = decide(facts, standing, gc, now)
        may_have_merged = would_fetch and not peek and facts.merge.state == "unmerged" and facts.unpushed == 0
        if_merged = decide(structs.replace(facts, merge=Merge("merged")), standing, gc, now)
        stays = "collect" not in (decision.action, decision.upcoming) and decision.action != "shelve"
        outlooks.append(
            Outlook(
                facts,
                decision,
                collected_if_merged=may_have_merged and "collect" in (if_merged.action, if_merged.upcoming),
                cleanable=stays and decide(facts, standing, gc, now, USUAL_CLEAN).action is not None,
            )
        )
    return sorted(outlooks, key=lambda outlook: outlook.facts.worktree.path)
