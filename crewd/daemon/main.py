"""The `crewd` command."""

import argparse
import functools
import os
import sys
import time

from crewd import __version__, system
from crewd.config.runner_names import RUNNER_NAMES
from crewd.daemon.runtime.signals import Signals
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import CrewdError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crewd",
        description="Watch the configured repos and those named, in the foreground: prepare each new worktree, "
        "and collect the merged ones. `crewctl install` runs this as a service.",
        epilog="example: crewd ~/dev/app --prepare 'npm ci'",
    )
    parser.add_argument("repos", nargs="*", metavar="REPO", help="a repo, or any folder in one")
    parser.add_argument("--prepare", metavar="COMMAND", help="the hook for the repos named")
    parser.add_argument("--runner", choices=RUNNER_NAMES, help="the runner for the repos named")
    parser.add_argument("--quiet", action="store_true", help="log to the log files only, not to stderr too")
    parser.add_argument("--version", action="version", version=f"crewd {__version__}")
    return parser


def main() -> int:
    paths.insist_on_utf8()
    started = time.time()
    signals = Signals()
    try:
        _run(_parser().parse_args(), started, signals)
    except CrewdError as error:
        print(f"crewd: {text.printable(str(error))}", file=sys.stderr)
        return error.exit_code
    sys.stderr.flush()
    os._exit(0)  # not waiting for a deletion or a proof to end: the next start carries on


def _run(arguments: argparse.Namespace, started: float, signals: Signals) -> None:
    from crewd.config import load, tables
    from crewd.git import locate
    from crewd.wire.listener import listen

    named = [locate.repo_around(path).path for path in arguments.repos]
    read_config = functools.partial(load.load, named, tables.from_flags(arguments.prepare, arguments.runner))
    read_config()  # bad settings end it here, before anything is touched
    listener = listen()  # before the slow imports, so that an early client waits and is not turned away

    from crewd.daemon import service
    from crewd.git import command
    from crewd.store import log
    from crewd.system.service import allow_more_open_files

    command.checked_version()
    paths.settle_in()
    allow_more_open_files()
    system.shrink_heap()
    sys.setswitchinterval(0.001)  # `status` must not queue behind a sweep
    log.start(quiet=arguments.quiet)
    service.run(read_config, started, listener, signals)
