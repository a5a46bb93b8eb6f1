"""Queues, watches, the schedule and signals. Nothing here knows about worktrees."""
