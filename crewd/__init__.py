"""crewd prepares new git worktrees and collects the merged ones."""

__version__ = "0.2.0"
