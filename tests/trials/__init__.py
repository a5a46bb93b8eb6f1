"""Trials of unattended use. Each has a quick form; CREWD_TRIALS=long runs the long ones."""

import os

LONG = os.environ.get("CREWD_TRIALS") == "long"
