"""The plan, as words and as JSON."""

import collections

import msgspec

from crewd.ctl import terminal
from crewd.ctl.install import service
from crewd.ctl.install.agents import AGENTS
from crewd.ctl.setup.plan import SERVICE, Plan, PlannedRepo, PlannedWorktree
from crewd.ctl.terminal import short
from crewd.files import paths
from crewd.messages import text

_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "strips"}


def as_json(plan: Plan) -> dict[str, object]:
    repos = msgspec.to_builtins(plan.repos)
    return {"repos": repos, "removed": plan.removed, "installs": plan.installs, "warnings": plan.warnings}


def lines(plan: Plan) -> list[str]:
    shown = [line for repo in plan.repos for line in (*_repo(repo), "")]
    if not plan.repos:
        shown += terminal.paragraph("No repo was found yet. `crewctl setup DIR` also searches a folder for repos.")
    shown += _totals(plan)
    shown += ["", "Setup will", *_changes(plan)]
    for warning in [*plan.warnings, *_overruled(plan)]:
        shown += terminal.paragraph(warning, "warning: ", 2)
    return shown


def title(name: str) -> str:
    """Of something that `crewctl install` takes."""
    if name == SERVICE:
        return f"the service ({short(service.MANAGER.file())})"
    return f"{AGENTS[name].title}'s hook ({short(AGENTS[name].hooks.file())})"


def _total(worktrees: list[PlannedWorktree]) -> str:
    return f"{text.count(len(worktrees), 'worktree')} ({text.size(sum(tree.size for tree in worktrees))})"


def _row(label: str, *items: str) -> list[str]:
    return terminal.labelled(label, items, room=12)


def _repo(repo: PlannedRepo) -> list[str]:
    shown = [short(repo.path), *_row("trouble", *repo.troubles)]
    if repo.hook:
        shown += _row("install", repo.hook.command + ("" if repo.hook.layer == "detected" else " (its own hook)"))
    elif not repo.troubles:
        shown += _row("install", "none detected")
    if repo.not_copied:
        shown += _row("not copied", text.some(repo.not_copied, 8))
    if repo.worktrees:
        makers = collections.Counter(
            (tree.tool or "in its roots") if tree.managed else "elsewhere, left alone" for tree in repo.worktrees
        )
        size = text.size(sum(tree.size for tree in repo.worktrees))
        shown += _row("worktrees", f"{size}: " + "; ".join(f"{count} {maker}" for maker, count in makers.most_common()))
    for action, verb in _VERBS.items():
        going = [tree for tree in repo.worktrees if tree.action == action]
        shown += _row(verb, *(_going(tree, automatic=repo.automatic) for tree in going))
    return shown + _row("if merged", *(short(tree.path) for tree in repo.worktrees if tree.collected_if_merged))


def _going(tree: PlannedWorktree, *, automatic: bool) -> str:
    notes = ["its dependencies" if tree.action == "strip" else text.size(tree.size)]
    if tree.wait:
        notes.append(f"after {text.span(tree.wait)} more idle")
    if not automatic:
        notes.append("at `crewctl force-gc`")
    return f"{short(tree.path)} ({', '.join(notes)})"


def _totals(plan: Plan) -> list[str]:
    trees = [tree for repo in plan.repos for tree in repo.worktrees]
    going = [tree for tree in trees if tree.action in ("collect", "shelve")]
    sentences = []
    if plan.repos:
        sentences.append(f"{text.count(len(plan.repos), 'repo')}, with {_total(trees) if trees else 'no worktree'}.")
        undoable = f"{_total(going)} would go into the trash, from where `crewctl restore` brings one back."
        sentences.append(undoable if going else "Nothing would be collected now.")
    if any(tree.collected_if_merged for tree in trees):
        sentences.append('Those under "if merged" go too if a fetch shows that they have been merged.')
    if any(repo.not_copied for repo in plan.repos):
        sentences.append("To have a file copied, name it in the repo's .worktreeinclude.")
    if plan.removed:
        sentences.append(f"Left out since `crewctl remove`: {', '.join(map(short, plan.removed))}.")
    return terminal.paragraph(" ".join(sentences)) if sentences else []


def _changes(plan: Plan) -> list[str]:
    settings = (
        "watch these repos and any that your agents use later, manage the worktrees in agent tools' folders, "
        "install dependencies from lockfiles, and free those of a worktree that is idle for 7 days "
        f"({short(paths.config('setup.toml'))})"
    )
    changes = ["test crewd on a scratch repo", settings, *(f"install {title(name)}" for name in plan.installs)]
    shown = [line for change in changes for line in terminal.paragraph(change, "  - ")]
    if any(repo.discovered for repo in plan.repos):
        shown += terminal.paragraph("A repo's install gets your build secrets only once you `crewctl add` it.")
    return shown


def _overruled(plan: Plan) -> list[str]:
    settings = plan.config.settings
    in_force = {
        "discover": settings.discover,
        "manage": settings.defaults.manage != "roots",
        "prepare.detect": settings.defaults.prepare.detect,
    }
    off = [key for key, on in in_force.items() if not on]
    return [f"{short(paths.config('config.toml'))} keeps {', '.join(off)} off, and wins over setup"] if off else []
