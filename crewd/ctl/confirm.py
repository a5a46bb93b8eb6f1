"""Asking before a change."""

import sys

from crewd.messages.errors import CrewdError, UsageError


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def offer(question: str) -> bool:
    """Whether the user says yes. With no terminal, nobody is asked."""
    if not can_ask():
        return False
    sys.stdout.flush()
    # On stderr, so that the question is seen when the output goes to a pipe.
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


def require_terminal() -> None:
    if not can_ask():
        sys.stdout.flush()
        raise UsageError("nothing was changed, because there is no terminal to ask on", "add --yes to go ahead")


def require(question: str, *, yes: bool) -> None:
    """Return only if the change may go ahead. `yes` is the command's `--yes`."""
    if yes:
        return
    require_terminal()
    if not offer(question):
        raise CrewdError("nothing was changed")
