"""One repo: its state, the pure transitions on that state, and the controller that applies them."""
