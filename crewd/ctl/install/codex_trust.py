"""Codex skips a hook in silence until its user has trusted it. crewd only looks at that trust, and never grants it."""

import hashlib
import json
import os

from crewd.ctl.install.hook_files import InSettings
from crewd.tools import codex, their_files


def step_needed(hooks: InSettings) -> str:
    """What the user has yet to do, if anything."""
    states = their_files.table(codex.home("config.toml"), "hooks", "state")
    files = hooks.path(), os.path.join(os.path.realpath(codex.home()), "hooks.json"), hooks.file()
    for group_number, number, group in hooks.find("SessionStart"):
        # The digest that Codex's `hooks/list` reports. Asking for it would start a server that writes to ~/.codex.
        identity = group | {"event_name": "session_start", "hooks": [{"async": False} | group["hooks"][number]]}
        canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        digest = "sha256:" + hashlib.sha256(canonical.encode(errors="replace")).hexdigest()
        for file in files:
            state = states.get(f"{file}:session_start:{group_number}:{number}")
            if isinstance(state, dict) and state.get("trusted_hash") == digest and state.get("enabled", True):
                return ""
    return "Codex skips crewd's hook until you trust it: start `codex`, type /hooks, and trust the SessionStart hook."
