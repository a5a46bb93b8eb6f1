"""Preparing worktrees, and hearing that someone needs one."""

from crewd.daemon.jobs.prepare import Prepare
from crewd.daemon.repo.lifecycle import removals, sizes
from crewd.daemon.repo.turn import Turn
from crewd.messages.errors import CrewdError
from crewd.prepare.preparation import Outcome
from crewd.store.records import TO_PREPARE

_SAVE_ACTIVITY_EVERY = 60


def request(turn: Turn, id: str, vouched_for: str | None) -> None:
    """The user asks for it by name, so not even a pause holds it up."""
    tree = turn.state.trees.get(id)
    if tree and tree.record.phase != "running":
        turn.change_record(id, phase="requested", detail="", released=vouched_for or tree.record.released)
        removals.call_off(turn, id)


def need(turn: Turn, id: str, *, by_agent: bool, reinstall: bool) -> None:
    """Someone is about to work there, so its dependencies must stay, or come back."""
    if id not in turn.state.trees:
        return
    record = turn.change_tree(id, dependencies_needed_at=turn.world.now).record
    stripping = turn.state.trees[id].operation == "stripping" and record.phase != "held"  # maybe past its last check
    wanted = (by_agent and record.phase == "adopted") or (reinstall and record.phase in ("ready", "adopted", "failed"))
    if record.managed and (record.phase == "stripped" or stripping or (wanted and not turn.world.paused)):
        turn.change_record(id, phase="queued", detail="")
    removals.call_off(turn, id)


def agent_acted(turn: Turn, id: str) -> None:
    if id in turn.state.trees:
        tree = turn.change_tree(id, agent_seen=turn.world.now)
        if abs(turn.world.now - tree.record.agent_seen) >= _SAVE_ACTIVITY_EVERY:
            turn.change_record(id, agent_seen=turn.world.now)
        removals.call_off(turn, id)


def set_task(turn: Turn, branch: str, skip: bool) -> None:
    turn.state.memory = turn.state.memory.with_task(branch, skip)


def start_jobs(turn: Turn) -> None:
    state, phases = turn.state, ("requested",) if turn.world.paused else TO_PREPARE
    for id, tree in state.trees.items():
        is_due = tree.record.phase in phases and not tree.operation and id not in state.running
        if is_due and state.view and state.watched and tree.worktree.fault not in ("missing", "symlink"):
            job = Prepare(state.view.repo, turn.change_tree(id, operation="preparing"), _admitted, _hook_began)
            turn.start(id, job, _preparation_ended)


def _admitted(turn: Turn, id: str, branch: str | None, port: int) -> None:
    """Its code has proved to be the user's own. The record's branch can date from before git wrote HEAD."""
    if id in turn.state.trees:
        tree = turn.change_record(id, branch=branch, port=port)
        if "worktree_created" not in tree.record.announced:
            turn.change_record(id, announced=("worktree_created", *tree.record.announced))
            turn.announce("worktree_created", tree.variables(turn.state.settings.path))


def _hook_began(turn: Turn, id: str) -> None:
    tree = turn.state.trees.get(id)
    if tree and tree.record.phase != "running":
        turn.change_record(id, phase="running")
        turn.info("preparation started", worktree=tree.record.path)


def _preparation_ended(turn: Turn, job: Prepare, result: Outcome | CrewdError | None) -> None:
    """With no result, it was cancelled or the checkout was not whole, and it is tried again."""
    id, state = job.tree.worktree.id, turn.state
    if id not in state.trees:
        return
    tree = turn.change_tree(id, operation=None, dependencies_needed_at=turn.world.now)
    if tree.record.phase == "requested" and job.tree.record.phase != "requested":
        return  # the user asked while this one was starting, and may have vouched for more
    if result is None:
        if tree.record.phase == "running":
            turn.change_record(id, phase="queued")
            turn.info("preparation stopped", worktree=tree.record.path)
        return
    outcome = Outcome("failed", str(result)) if isinstance(result, CrewdError) else result
    copied = outcome.copied or tree.record.copied
    turn.change_record(id, phase=outcome.state, detail=outcome.detail, copied=copied, left_out=outcome.left_out)
    report = turn.warning if outcome.state in ("failed", "held") else turn.info
    report(f"preparation {outcome.state}", worktree=tree.record.path, detail=outcome.detail)
    if outcome.state != "held":
        turn.announce("worktree_prepared", tree.variables(state.settings.path) | {"CREWD_PREPARE_STATE": outcome.state})
    sizes.outdate(turn, id)
    turn.timers.append((0.2, "sweep"))
    turn.wish("refill")
