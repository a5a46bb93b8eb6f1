"""Errors meant for people: each names its cause and, where there is one, the fix."""


class CrewdError(Exception):
    exit_code = 1

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause}; {self.hint}" if self.hint else self.cause


class UsageError(CrewdError):
    """Bad arguments, settings or input files."""

    exit_code = 2


class NoDaemonError(CrewdError):
    exit_code = 3


class TimedOutError(CrewdError):
    exit_code = 124


class GitError(CrewdError):
    """git failed, or the repo lacks something that a check needs."""


class UnexpectedError(CrewdError):
    """A bug. The log has its traceback."""
