"""Conditional hooks: the user's own commands, hung on events."""
