"""Every tool that crewd knows, and what they mean for one worktree. `docs/agents.md` lists them."""

import os

from crewd.files import paths
from crewd.tools import (
    claude,
    claude_squad,
    codex,
    conductor,
    copilot,
    cursor,
    gemini,
    gtr,
    opencode,
    orca,
    superset,
    t3,
    vscode,
    windsurf,
    worktrunk,
)
from crewd.tools.root import Root
from crewd.tools.tool import Tool

TOOLS = (
    claude.TOOL,
    codex.TOOL,
    gemini.TOOL,
    copilot.TOOL,
    vscode.TOOL,
    opencode.TOOL,
    cursor.TOOL,
    conductor.TOOL,
    windsurf.TOOL,
    superset.TOOL,
    t3.TOOL,
    orca.TOOL,
    claude_squad.TOOL,
    gtr.TOOL,
    worktrunk.TOOL,
)


def root_of(tool: Tool, repo: str) -> Root:
    if tool.central_folder:
        return Root(tool.central_folder(), repo, may_be_glob=False)
    return Root(tool.repo_root, repo)


def _makers(worktree: str, repo: str) -> list[tuple[Tool, Root]]:
    """The tools that may have made it: those with the nearest root. Two tools can share one."""
    holders = [(tool, root) for tool in TOOLS if (root := root_of(tool, repo)).holds(worktree)]
    nearest = max((len(root.folder) for _, root in holders), default=0)
    return [(tool, root) for tool, root in holders if len(root.folder) == nearest]


def tool_of(worktree: str, repo: str) -> Tool | None:
    return next((tool for tool, _ in _makers(worktree, repo)), None)


def prepared_by(worktree: str, repo: str) -> Tool | None:
    """The tool that runs a set-up of its own in this worktree, which a hook would race."""
    for tool, _ in _makers(worktree, repo):
        if tool.has_setup and (tool.has_setup(worktree) or tool.has_setup(repo)):
            return tool
    return None


def branch_needed_by(worktree: str, repo: str) -> Tool | None:
    """The tool that would make this worktree again from its branch, once it has gone."""
    return next((tool for tool, _ in _makers(worktree, repo) if tool.needs_branch), None)


def parents_to_tidy(worktree: str, repo: str) -> list[str]:
    """The folders that a tool made to hold this worktree, innermost first. Only an empty one may be deleted."""
    makers = _makers(worktree, repo)
    if not makers:
        return []
    tool, root = makers[0]
    parents = []
    folder = os.path.dirname(worktree)
    while folder != root.folder:
        parents.append(folder)
        folder = os.path.dirname(folder)
    if tool.repo_root and not root.is_glob and not paths.within(root.folder, repo):
        parents.append(root.folder)  # it would be litter beside the repo
    return parents
