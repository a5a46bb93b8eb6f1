"""The threads that watch, schedule and serve."""
