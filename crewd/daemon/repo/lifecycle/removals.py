"""Carrying out a decision: the teardown, then the strip or the removal, and calling one off."""

from msgspec import structs

from crewd.collect import decide
from crewd.collect.recheck import Decided, Refused
from crewd.collect.trash import Entry
from crewd.daemon.jobs.remove import Act
from crewd.daemon.repo.lifecycle import sizes
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.turn import Turn
from crewd.messages.errors import CrewdError
from crewd.model import Reason, hook_variables
from crewd.store.records import Record


def begin(turn: Turn, decided: Decided) -> None:
    id, torn_down_at = decided.worktree.id, decided.standing.teardown_ended_at
    active_at = decide.last_activity(decided.facts, decided.standing).at
    needs_teardown = decided.action != "strip" and (not torn_down_at or active_at > torn_down_at)
    if needs_teardown and turn.announce("worktree_removing", turn.state.trees[id].variables(turn.state.settings.path)):
        turn.change_record(id, active_before_teardown=active_at)
        turn.change_tree(id, operation="tearing down")
        return
    turn.change_tree(id, operation="stripping" if decided.action == "strip" else "removing")
    turn.state.moved_paths.add(decided.worktree.path)
    turn.start(id, Act(decided, _strip_began), _act_ended)


def call_off(turn: Turn, *ids: str) -> None:
    """What a strip or removal was decided on no longer holds. Its last check will refuse."""
    turn.cancelled += (id for id in ids if isinstance(turn.state.running.get(id), Act))


def nothing_is_moving(snapshot: Snapshot) -> bool:
    return not any(isinstance(job, Act) for job in snapshot.running.values())


def _strip_began(turn: Turn, id: str) -> None:
    """Sent before anything is moved, so that after a crash the record does not say `ready`."""
    tree = turn.state.trees.get(id)
    if tree and tree.record.phase in ("adopted", "ready", "failed", "skipped"):
        turn.change_record(id, phase="stripped", detail="its dependency folders were freed")


def _act_ended(turn: Turn, job: Act, result: Entry | int | CrewdError | None) -> None:
    state, id, path = turn.state, job.decided.worktree.id, job.decided.worktree.path
    turn.wish("read")
    if isinstance(result, Entry):
        state.entries[result.id] = result
        state.just_removed += (result,)
        turn.wish("tidy")
        what = "worktree collected" if result.action == "collect" else "worktree shelved"
        turn.info(what, worktree=path, trash=result.id)
        turn.set_warning("cannot collect", "")
        if tree := state.trees.pop(id, None):
            worktree_gone(turn, id, tree.record, announce=True)
        return
    facts = structs.replace(job.decided.facts, has_caches=False)
    if isinstance(result, CrewdError):
        reasons = result.reasons if isinstance(result, Refused) else (Reason("unknown", str(result)),)
        facts = structs.replace(job.decided.facts, guards=reasons)
        if job.decided.action != "strip":
            turn.wish("recover")  # putting it back may itself have been cut short
        if not isinstance(result, Refused):
            turn.set_warning("cannot collect", f"{path}: {result}")
    if id in state.trees:
        turn.change_tree(id, operation=None, facts=facts)
    if isinstance(result, int) and id in state.trees:
        turn.remember(freed=state.memory.freed + result)
        turn.info("worktree stripped", worktree=path)
        turn.change_tree(id, stripped_at=turn.world.now)
        sizes.outdate(turn, id)


def worktree_gone(turn: Turn, id: str, record: Record, *, announce: bool) -> None:
    """Its pin stays: the same worktree may yet come back from a backup."""
    turn.state.memory = turn.state.memory.with_task(record.branch or "", None)
    turn.info("worktree gone", worktree=record.path)
    if announce:
        variables = hook_variables(turn.state.settings.path, record.path, record.branch, id, record.port)
        turn.announce("worktree_removed", variables)
