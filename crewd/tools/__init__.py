"""The other tools that make worktrees: a module for each, and `table.py` to ask them all."""
