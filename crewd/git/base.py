"""Which refs count as the base. Where crewd's copy and the user's remote-tracking branch differ, the newer decides."""

import re
import time

from msgspec import Struct

from crewd.git import sightings
from crewd.git.reader import Reader
from crewd.git.sightings import Sighting
from crewd.model import Repo

COPIES = "refs/crewd/remotes"
_USUAL_NAMES = ("main", "master", "trunk")
_OTHER_NAMES = ("develop", "development", "dev", "next", "stable", "staging", "production", "prod", "release", "maint")
_RELEASE_LINE = re.compile(r"(releases?|stable)/.*|release-v?[0-9].*|v?[0-9].*\.x")


class Base(Struct, frozen=True):
    label: str
    remotes: dict[str, tuple[str, ...]]
    """The repo's own remotes, each with its branches that count."""
    branches: frozenset[str]
    refs: tuple[str, ...]
    """Every ref that would count, whether it exists or not."""
    tips: dict[str, str]
    configured: str = ""
    tracked: bool = False
    """Whether it has a remote-tracking branch, even one that is out of date and so is not among the tips."""

    @property
    def commits(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.tips.values())))

    @property
    def local(self) -> dict[str, str]:
        return {ref: commit for ref, commit in self.tips.items() if ref.startswith("refs/heads/")}

    @property
    def published(self) -> tuple[str, ...]:
        return tuple(sorted({commit for ref, commit in self.tips.items() if not ref.startswith("refs/heads/")}))


def is_long_lived(branch: str) -> bool:
    return branch in (*_USUAL_NAMES, *_OTHER_NAMES, "gh-pages") or bool(_RELEASE_LINE.fullmatch(branch))


def own_remotes(reader: Reader) -> list[str]:
    """`upstream` and `origin`; failing those, the only remote. Any other may be a contributor's fork."""
    names = [key[7:-4] for key in reader.config if key.startswith("remote.") and key.endswith(".url")]
    if usual := sorted({"upstream", "origin"}.intersection(names), reverse=True):
        return usual
    tracked = [reader.config.get(f"branch.{branch}.remote") for branch in _USUAL_NAMES]
    return names if len(names) == 1 else [name for name in names if name in tracked]


def named_by(reader: Reader, configured: str) -> tuple[list[str], str]:
    """The remotes and the branch that the `base` setting stands for. No branch means each remote's default."""
    remote, _, rest = configured.partition("/")
    if rest and f"remote.{remote}.url" in reader.config:
        return [remote], rest
    return own_remotes(reader), configured


def find(repo: Repo, reader: Reader, configured: str, seen: dict[str, Sighting] | None = None) -> Base:
    """`seen` takes the place of what crewd's fetches have stored."""
    remotes, branch = named_by(reader, configured)
    seen = {name: last_sighting(repo, reader, name) for name in remotes} | (seen or {})
    defaults = {name: (branch,) if branch else defaults_of(reader, name, seen[name]) for name in remotes}
    names = [name for found in defaults.values() for name in found] or [branch or _guess(reader, remotes)]
    branches = {remote: found or (names[0],) for remote, found in defaults.items()}
    refs: list[str] = []
    tips: dict[str, str] = {}
    tracked = False
    for remote, found in branches.items():
        for name in found:
            refs += f"refs/remotes/{remote}/{name}", f"{COPIES}/{remote}/{name}"
            tracking = reader.resolve(refs[-2])
            tracked = tracked or tracking is not None
            tips |= _current_tips(repo, remote, name, tracking, seen[remote])
    for name in dict.fromkeys(names):
        refs.append(f"refs/heads/{name}")
        if commit := reader.resolve(refs[-1]):
            tips[refs[-1]] = commit
    label = next(iter(tips), names[0]).removeprefix(f"{COPIES}/").removeprefix("refs/remotes/")
    return Base(label.removeprefix("refs/heads/"), branches, frozenset(names), tuple(refs), tips, configured, tracked)


def last_sighting(repo: Repo, reader: Reader, remote: str) -> Sighting:
    """A blank one if the remote has a new address, or a fresh clone has taken the repo's place."""
    url = reader.config[f"remote.{remote}.url"]
    seen = sightings.load(repo).get(remote)
    if seen and seen.url == url and all(reader.resolve(f"{COPIES}/{remote}/{name}") for name in seen.copies):
        return seen
    return Sighting(url)


def _current_tips(repo: Repo, remote: str, branch: str, tracking: str | None, seen: Sighting) -> dict[str, str]:
    users = {f"refs/remotes/{remote}/{branch}": tracking} if tracking else {}
    copy = seen.copies.get(branch)
    if copy is None or tracking not in (copy.tracking, copy.commit):
        return users
    differs = tracking and tracking != copy.commit
    if differs and sightings.users_news(repo, remote, branch, tracking or "", seen.at) - copy.postdated:
        return users
    ours = {f"{COPIES}/{remote}/{branch}": copy.commit}
    return ours if copy.rewritten and tracking != copy.commit else users | ours


def confirmed_since(repo: Repo, reader: Reader, base: Base, since: float) -> set[str]:
    """The tips that are local, or that a fetch by crewd or by the user has found on the remote after `since`."""
    confirmed, now = set(base.local.values()), time.time()
    for remote, branches in base.remotes.items():
        seen = last_sighting(repo, reader, remote)
        for branch in branches:
            if since < seen.at <= now and (commit := base.tips.get(f"{COPIES}/{remote}/{branch}")):
                confirmed.add(commit)
            commit = base.tips.get(f"refs/remotes/{remote}/{branch}")
            if commit and any(at <= now for at in sightings.users_fetches(repo, branch, commit, since)):
                confirmed.add(commit)
    return confirmed


def users_default(reader: Reader, remote: str) -> str:
    prefix = f"refs/remotes/{remote}/"
    target = reader.symbolic(f"{prefix}HEAD") or ""
    return target.removeprefix(prefix) if target.startswith(prefix) else ""


def defaults_of(reader: Reader, remote: str, seen: Sighting) -> tuple[str, ...]:
    users = users_default(reader, remote)
    if users and users != seen.users_default:
        return (users,)  # set since crewd last asked
    return tuple(name for name in dict.fromkeys([users, seen.default]) if name and name != seen.former_default)


def _guess(reader: Reader, remotes: list[str]) -> str:
    current = (reader.symbolic("HEAD") or "").removeprefix("refs/heads/")
    usual = [*_USUAL_NAMES, reader.config.get("init.defaultbranch", "")]
    places = ["refs/heads/", *(f"refs/remotes/{remote}/" for remote in remotes)]

    def first_that_exists(*names: str) -> str | None:
        return next((name for name in names if name and any(reader.resolve(place + name) for place in places)), None)

    # A bare repo's HEAD is its default branch; a checkout's is only where its user happens to be.
    trusted = current if reader.config.get("core.bare") == "true" or current in usual else ""
    if name := first_that_exists(trusted, *usual, *_OTHER_NAMES):
        return name
    if not _RELEASE_LINE.fullmatch(current):
        names = [ref.removeprefix(place) for ref in reader.names() for place in places if ref.startswith(place)]
        current = max(filter(_RELEASE_LINE.fullmatch, names), default=current)
    return first_that_exists(current) or "main"
