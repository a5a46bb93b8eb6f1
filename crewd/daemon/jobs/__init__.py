"""The slow work. A job has frozen inputs, runs in the pool for its kind, and returns a result for its controller."""
