"""Which refs count as the base."""

from msgspec import Struct

from crewd.git.reader import Reader
from crewd.model import Repo

COPIES = "refs/crewd/remotes"
_USUAL_NAMES = ("main", "master", "trunk")


class Base(Struct, frozen=True):
    label: str
    remotes: dict[str, str]
    """The repo's own remotes, each with its default branch where that is known."""
    branches: frozenset[str]
    refs: tuple[str, ...]
    """Every ref that would count, whether it exists or not."""
    tips: dict[str, str]

    @property
    def commits(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.tips.values())))


def own_remotes(reader: Reader) -> list[str]:
    """`upstream` and `origin`; failing those, the only remote. Any other may be a contributor's fork."""
    names = [key[7:-4] for key in reader.config if key.startswith("remote.") and key.endswith(".url")]
    if usual := sorted({"upstream", "origin"}.intersection(names), reverse=True):
        return usual
    tracked = [reader.config.get(f"branch.{branch}.remote") for branch in _USUAL_NAMES]
    return names if len(names) == 1 else [name for name in names if name in tracked]


def find(repo: Repo, reader: Reader, configured: str) -> Base:
    remotes = own_remotes(reader)
    remote, _, rest = configured.partition("/")
    if rest and f"remote.{remote}.url" in reader.config:
        remotes, configured = [remote], rest
    defaults = {name: configured or _default_of(name, reader) for name in remotes}
    names = [name for name in defaults.values() if name] or [configured or _guess(repo, reader, remotes)]
    refs = [f"{place}/{name}/{defaults[name] or names[0]}" for name in remotes for place in ("refs/remotes", COPIES)]
    refs += [f"refs/heads/{name}" for name in dict.fromkeys(names)]
    tips = {ref: commit for ref in refs if (commit := reader.resolve(ref))}
    label = next(iter(tips), names[0]).removeprefix(f"{COPIES}/").removeprefix("refs/remotes/")
    return Base(label.removeprefix("refs/heads/"), defaults, frozenset(names), tuple(refs), tips)


def _default_of(remote: str, reader: Reader) -> str:
    for prefix in f"{COPIES}/{remote}/", f"refs/remotes/{remote}/":
        if (target := reader.symbolic(f"{prefix}HEAD")) and target.startswith(prefix):
            return target.removeprefix(prefix)
    return ""


def _guess(repo: Repo, reader: Reader, remotes: list[str]) -> str:
    current = (reader.symbolic("HEAD") or "").removeprefix("refs/heads/")
    usual = [*_USUAL_NAMES, reader.config.get("init.defaultbranch", "")]
    # A bare repo's HEAD is its default branch; a checkout's is only where its user happens to be.
    trusted = reader.config.get("core.bare") == "true" or current in usual
    places = ["refs/heads", *(f"refs/remotes/{remote}" for remote in remotes)]
    candidates = [current] * trusted + usual + [current]
    return next((name for name in candidates if name and any(reader.resolve(f"{p}/{name}") for p in places)), "main")
