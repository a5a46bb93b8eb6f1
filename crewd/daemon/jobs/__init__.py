"""The slow work. A job takes a frozen order, runs in a pool, and returns a result for its controller."""
