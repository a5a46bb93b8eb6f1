"""A throwaway stand-in for the repo's shared git directory, with its own config and hooks.

husky, lefthook and pre-commit fail unless they can write those. What they write here is dropped with the hook's scratch
folder, and the worktree goes on using the clone's own.
"""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

from crewd.files import folders, paths
from crewd.runners import tokens, tool_config
from crewd.runners.request import Request

_SHARED = ("objects", "refs", "reftable", "logs", "lfs/objects", "modules", "worktrees")
_COPIED = ("HEAD", "packed-refs", "shallow", "info/exclude", "info/attributes", "info/sparse-checkout")
_HOOKS_PATH = re.compile(r"^\s*hooksPath\s*=", re.M | re.I)
# GIT_COMMON_DIR cannot be set for the whole hook: it would also apply to each repo that an install clones.
_WRAPPER = """#!/bin/sh
git={git} view={view} admin={admin}
asks_about_this_repo() {{
  count=$# is_value= found=
  for word do
    if [ "$is_value" ]; then is_value=; else
      case $word in
        -C|-c|--git-dir|--work-tree) is_value=1;;
        -*) ;;
        config|rev-parse|lfs|submodule) found=$word; break;;
        *) break;;
      esac
    fi
    set -- "$@" "$word"
  done
  shift $count
  [ "$found" ] && [ "$(GIT_COMMON_DIR=$view "$git" "$@" rev-parse --absolute-git-dir 2>/dev/null)" = "$admin" ]
}}
if asks_about_this_repo "$@"; then
  case "$found: $* " in
    submodule:*" --remote "*) ;;
    # These write each submodule's config, even when all are as they should be.
    submodule:*" update "*|submodule:*" init "*|submodule:*" sync "*)
      states=$("$git" -C {tree} submodule status --recursive) && ! printf %s "$states" | grep -q '^[-+U]' && exit 0;;
    submodule:*) ;;
    *) export GIT_COMMON_DIR="$view";;
  esac
fi
exec "$git" "$@"
"""


def _place(request: Request, git_dir: str) -> str:
    return f"{request.scratch}/git-{paths.digest(git_dir)}"


def make(request: Request, git_dir: str) -> tuple[str, list[str]]:
    """Returns the view's folder, and the names in `git_dir` that the caller must show in it, read-only."""
    view = _place(request, git_dir)
    for name in "hooks", "info", "lfs":
        paths.make_private(f"{view}/{name}")
    # The shared directory's index is the main checkout's; a submodule's is its own.
    for name in _COPIED if git_dir == request.common else (*_COPIED, "index"):
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(f"{git_dir}/{name}", f"{view}/{name}")
    for name in "config", "config.worktree":
        if os.path.exists(file := f"{git_dir}/{name}"):
            Path(view, name).write_bytes(os.fsencode(tool_config.cleaned(request, file)))
    return view, [name for name in _SHARED if os.path.isdir(f"{git_dir}/{name}")]


def through_wrapper(request: Request) -> dict[str, str]:
    """For runners that cannot mount the view: the variables that put a `git` which uses it first on PATH."""
    search_path = request.env.get("PATH", "")
    if not (git := shutil.which("git", path=search_path)):
        return {}
    view, shared = make(request, request.common)
    for name in shared:
        os.symlink(f"{request.common}/{name}", f"{view}/{name}")
    wrapper = Path(paths.make_private(f"{request.scratch}/bin"), "git")
    values = {"git": git, "view": view, "admin": request.admin, "tree": request.tree}
    script = _WRAPPER.format_map({name: shlex.quote(value) for name, value in values.items()})
    wrapper.write_bytes(os.fsencode(script))
    wrapper.chmod(0o700)
    return {"PATH": f"{wrapper.parent}:{search_path}"}


def set_up_missing_hooks(request: Request) -> bool:
    """Whether the hook installed git hooks, and the clone has none like them."""
    view = _place(request, request.common)
    if _HOOKS_PATH.search(tokens.read(f"{request.common}/config")):
        return False
    installed = set()
    with contextlib.suppress(OSError):
        installed = {os.path.basename(file) for file in folders.children(f"{view}/hooks")}
    lacking = any(not os.path.exists(f"{request.common}/hooks/{name}") for name in installed)
    return lacking or bool(_HOOKS_PATH.search(tokens.read(f"{view}/config")))
