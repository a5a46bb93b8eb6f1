"""Deciding what is finished, removing it, and undoing that."""
