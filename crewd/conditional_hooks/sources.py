"""Which conditional hooks are in force: the user's own, and a trusted project's."""

import functools
import os

from msgspec import Struct

from crewd.conditional_hooks import format
from crewd.conditional_hooks.format import Hook
from crewd.config import trust
from crewd.config.load import Config
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import UsageError
from crewd.wire import replies


class HookSet(Struct):
    sources: list[replies.HookSource] = []
    hooks: dict[str, Hook] = {}
    warnings: list[str] = []

    def active(self, *events: str) -> list[Hook]:
        """In the order that they run. With `events`, only those that listen for one of them."""
        ordered = (self.hooks[name] for name in sorted(self.hooks, key=lambda name: (name.casefold(), name)))
        enabled = (hook for hook in ordered if hook.definition.enabled)
        return [hook for hook in enabled if not events or not set(events).isdisjoint(hook.definition.events)]

    def describe(self) -> replies.ConditionalHooks:
        active = [hook.definition.name for hook in self.active()]
        return {
            "sources": self.sources,
            "active": active,
            "disabled": sorted(self.hooks.keys() - set(active)),
            "warnings": self.warnings,
        }


_parse = functools.lru_cache(256)(format.parse)


def load(config: Config, repo_path: str | None) -> HookSet:
    """Read afresh each time, so that what runs is what the trusted digest was taken from."""
    files = config.settings.conditional_hooks
    loaded = HookSet()
    _add(loaded, "global", paths.config(os.path.expanduser(files.global_file or "conditional-hooks.json")), None)
    if repo_path:
        _add(loaded, "project", os.path.join(repo_path, files.project_file), config.trusted_hooks.get(repo_path, ""))
    return loaded


def _add(loaded: HookSet, label: str, file: str, trusted: str | None) -> None:
    names: list[str] = []
    try:
        content = documents.read_bytes(file)
        if content is None:
            status = "missing"
        elif trusted == "":
            status = "untrusted"
        elif trusted is not None and trusted != trust.digest(content):
            status = "suspended"
            again = f"crewctl trust {text.shell_word(os.path.dirname(file))}"
            loaded.warnings.append(f"{file} has changed since it was trusted; read it, then run `{again}` again")
        else:
            hooks, warnings = _parse(content, file)
            loaded.hooks |= hooks
            loaded.warnings += warnings
            slow = (name for name, hook in hooks.items() if hook.was_slow.is_set())
            loaded.warnings += (f'{file}: hook "{name}" has been passed over: its regex is too slow' for name in slow)
            status, names = "loaded", list(hooks)
    except UsageError as error:
        status = "invalid"
        loaded.warnings.append(str(error))
    loaded.sources.append({"label": label, "path": file, "status": status, "hooks": names})
