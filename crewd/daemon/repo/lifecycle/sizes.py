"""When to measure worktrees, and saying what could be freed when the disk runs low."""

from crewd.collect import decide
from crewd.daemon.jobs.sizes import Measure
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Tree
from crewd.daemon.repo.turn import Turn
from crewd.messages import text

_AT_MOST_EVERY = 60
_LOW_DISK = "the disk is nearly full"


def outdate(turn: Turn, id: str) -> None:
    turn.change_record(id, measured_at=0)
    turn.wish("measure")


def after_inspection(turn: Turn, snapshot: Snapshot, *, disk_is_low: bool) -> None:
    turn.wish("measure")
    trees = turn.state.trees.values()
    if not disk_is_low:
        turn.set_warning(_LOW_DISK, "")
    elif _LOW_DISK not in turn.state.warnings and all(tree.record.size is not None for tree in trees):
        decisions = ((tree, snapshot.decision(tree, turn.world, decide.USUAL_CLEAN)) for tree in trees)
        if size := sum(tree.record.size or 0 for tree, decision in decisions if decision.action or decision.upcoming):
            turn.set_warning(_LOW_DISK, f"`crewctl clean` would free {text.size(size)}")


def start_jobs(turn: Turn) -> None:
    state, asked = turn.state, bool(turn.state.wanted.get("measure"))
    if asked and any(not job.asked for job in turn.running(Measure)):
        turn.cancelled.append("measure")  # it uses one core, and the next carries on with all of them
    # Somebody may be waiting for these, and nobody for sizes that were not asked for.
    if not turn.may_start("measure") or (not asked and state.running.keys() & {"read", "inspect", *state.trees}):
        return
    trees = tuple(tree for tree in state.trees.values() if asked or _is_outdated(turn, tree))
    if trees or asked:
        turn.start("measure", Measure(trees, asked, _measured))
    else:
        del state.wanted["measure"]


def _is_outdated(turn: Turn, tree: Tree) -> bool:
    has_changed = tree.facts is not None and tree.changed_at >= tree.record.measured_at
    return has_changed and abs(turn.world.now - tree.record.measured_at) > _AT_MOST_EVERY


def _measured(turn: Turn, sizes: dict[str, int], began_at: float) -> None:
    for id in sizes.keys() & turn.state.trees.keys():
        # A size from the middle of an install is better than none, but it does not count as current.
        is_current = max(turn.state.trees[id].dependencies_needed_at, turn.state.trees[id].stripped_at) <= began_at
        turn.change_record(id, size=sizes[id], measured_at=began_at if is_current else 0)
