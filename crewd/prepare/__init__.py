"""Making a new worktree usable."""
