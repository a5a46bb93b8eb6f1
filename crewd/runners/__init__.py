"""Runners turn a hook's command into a process to start, in a sandbox or not."""
