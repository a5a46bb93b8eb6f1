"""One command of a preparation, with the right view of the env files. Worktrees and spares share this."""

import contextlib
import os

from msgspec import structs

from crewd.files import documents, paths
from crewd.messages.errors import CrewdError
from crewd.prepare import env_files, environment, withheld
from crewd.prepare.env_files import Selection
from crewd.prepare.execute import Result, Site, env_files_must_wait, run_step
from crewd.prepare.plan import Step
from crewd.runners import grants, known_paths


def variables(site: Site, cwd: str) -> dict[str, str]:
    """Poetry and Pipenv would keep a virtualenv for each path, far from it and for good. Both find a `.venv`."""
    inside = {"PIPENV_VENV_IN_PROJECT": "1"}
    if not _poetry_ignores_venv(cwd):
        inside["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
    return inside | environment.for_hook(site.settings)


def _poetry_ignores_venv(cwd: str) -> bool:
    users = map(known_paths.at_home, ("{config}/pypoetry", "Library/Application Support/pypoetry"))
    for file in f"{cwd}/poetry.toml", *(f"{folder}/config.toml" for folder in users):
        with contextlib.suppress(CrewdError):
            settings = b"".join((documents.read_bytes(file) or b"").split())
            if b"in-project=" in settings:
                return b"in-project=false" in settings
    return False


def run(site: Site, step: Step, cwd: str, env: dict[str, str], selection: Selection, aside: str) -> Result:
    """`aside` is a private folder for the env files, should they have to wait."""
    if not env_files_must_wait(step, site.settings):
        return run_step(granting(site, read=_readable(selection)), step, cwd, env)
    try:
        withheld.take_out(selection, site.tree, aside)
        if os.path.isdir(aside):
            site.log.note("the copied files come after the hook, since this runner cannot limit its network")
        return run_step(site, step, cwd, env)
    finally:
        withheld.put_back(selection, site.tree, aside)


def _readable(selection: Selection) -> tuple[str, ...]:
    linked = env_files.linked_files(selection)
    secrets = grants.secret_places() if linked else []
    return tuple(file for file in linked if not any(paths.within(os.path.realpath(file), place) for place in secrets))


def granting(site: Site, *, read: tuple[str, ...] = (), write: tuple[str, ...] = ()) -> Site:
    sandbox = site.settings.sandbox
    sandbox = structs.replace(sandbox, read=sandbox.read + read, write=sandbox.write + write)
    return structs.replace(site, settings=structs.replace(site.settings, sandbox=sandbox))
