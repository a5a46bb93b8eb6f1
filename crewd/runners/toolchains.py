"""The installations behind the programs on PATH."""

import contextlib
import os
from collections.abc import Iterator

from crewd.files import folders
from crewd.runners import known_paths

_SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_PARTS = ("lib", "libexec", "include", "share", "pyvenv.cfg", "versions", "plugins", "version", "ssl")
_NOT_CONDAS = ("envs", "condarc", "condarc.d")


def on_path(search_path: str) -> Iterator[str]:
    for folder in dict.fromkeys(search_path.split(":")):
        if os.path.isabs(folder) and folder not in _SYSTEM_FOLDERS:
            yield folder
            with contextlib.suppress(OSError):
                yield from _behind(os.path.realpath(folder))


def _behind(folder: str) -> Iterator[str]:
    links = (entry for entry in folders.listing(folder).values() if entry.is_symlink())
    targets = {os.path.normpath(os.path.join(folder, os.readlink(link))) for link in links}
    # Programs only: a link to a folder could open up anything.
    programs = [path for path in targets if not known_paths.is_system(path) and os.path.isfile(path)]
    yield from programs
    for bin_folder in {folder, *map(os.path.realpath, set(map(os.path.dirname, programs)))}:
        yield from _installation(bin_folder)


def _installation(bin_folder: str) -> Iterator[str]:
    above, is_package, _ = f"{bin_folder}/".partition("/node_modules/")
    if is_package:
        yield f"{above}/node_modules"
    prefix, name = os.path.split(bin_folder)
    # `~/.local/share` and `~/share` hold the user's data, not a toolchain's.
    if name in ("bin", "condabin", "shims") and prefix not in (known_paths.at_home(".local"), known_paths.at_home(".")):
        yield bin_folder
        python = os.path.dirname(os.path.realpath(f"{bin_folder}/python"))
        if os.path.isfile(f"{prefix}/pyvenv.cfg") and not os.path.isfile(f"{python}/../pyvenv.cfg"):
            yield from _installation(python)  # a virtualenv has only a link to its Python
        if os.path.isdir(f"{prefix}/conda-meta"):
            # Conda's packages put files anywhere in it. Its settings may hold tokens, and `envs` has other projects'.
            yield from (f"{prefix}/{name}" for name in os.listdir(prefix) if name[0] != "." and name not in _NOT_CONDAS)
        elif os.path.isdir(f"{prefix}/lib") or os.path.isdir(f"{prefix}/libexec"):
            yield from (f"{prefix}/{part}" for part in _PARTS)
