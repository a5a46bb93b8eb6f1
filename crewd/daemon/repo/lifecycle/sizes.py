"""When to measure worktrees, and saying what could be freed when the disk runs low."""

from crewd.collect import decide
from crewd.daemon.repo.orders import Act, Failure, Inspect, Measure, Prepare, Read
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
    state = turn.state
    in_the_background = "measure" not in state.askers
    if "measure" not in state.wanted or (in_the_background and turn.is_running(Read, Inspect, Prepare, Act)):
        return  # nobody waits for sizes, and somebody may be waiting for those
    running = state.running.get("measure")
    if isinstance(running, Measure) and not running.askers and not in_the_background:
        turn.cancelled.append("measure")  # it uses one core, and the next carries on with all of them
    if turn.take_wish("measure"):
        trees = [tree for tree in state.trees.values() if not in_the_background or _is_outdated(turn, tree)]
        if trees or not in_the_background:
            turn.start(Measure("measure", turn.snapshot(), tuple(trees), state.askers.pop("measure", ())))


def _is_outdated(turn: Turn, tree: Tree) -> bool:
    measured_at = tree.record.measured_at
    has_changed = tree.facts is not None and tree.changed_at >= measured_at
    return has_changed and abs(turn.world.now - measured_at) > _AT_MOST_EVERY


def measured(turn: Turn, sizes: dict[str, int], began_at: float) -> None:
    for id in sizes.keys() & turn.state.trees.keys():
        # A size from the middle of an install is better than none, but it does not count as current.
        is_current = max(turn.state.trees[id].dependencies_needed_at, turn.state.trees[id].stripped_at) <= began_at
        turn.change_record(id, size=sizes[id], measured_at=began_at if is_current else 0)


def measuring_ended(turn: Turn, order: Measure, result: Failure | None) -> None:
    turn.set_warning("cannot measure sizes", str(result or ""))
    turn.answers += ((asker, None) for asker in order.askers)
