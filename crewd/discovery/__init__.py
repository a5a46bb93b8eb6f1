"""Finding the repos that agents use, from the traces that their tools leave."""
