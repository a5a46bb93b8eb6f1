"""`setup.toml`: what `crewctl setup` turned on. Everything in `config.toml` wins over it."""

import contextlib
import os

import msgspec
import tomli_w
from msgspec import Struct

from crewd.config import tables
from crewd.config.schema import Defaults, Names
from crewd.files import documents, paths

_HEADER = "# Written by `crewctl setup`, and deleted by `crewctl setup --undo`. Your own settings go in config.toml.\n"


class Setup(Struct, frozen=True):
    discover: bool = False
    repos: Names = ()
    """The repos in the plan. They count as discovered."""
    installed: Names = ()
    """What `crewctl install` had not installed before, and so what an undo takes out."""
    defaults: tables.Table = {}


def file() -> str:
    return paths.config("setup.toml")


def read() -> Setup:
    setup = tables.read_versioned(file())
    defaults = setup.pop("defaults", {})
    tables.convert({"defaults": defaults}, _WithDefaults, file())
    return msgspec.structs.replace(tables.convert(setup, Setup, file()), defaults=defaults)


class _WithDefaults(Struct):
    defaults: Defaults = Defaults()


def write(setup: Setup) -> None:
    content = tomli_w.dumps({"version": tables.VERSION, **msgspec.to_builtins(setup)})
    documents.write_whole(file(), (_HEADER + content).encode())


def delete() -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(file())


def exists() -> bool:
    return os.path.lexists(file())
