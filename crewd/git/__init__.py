"""Reading repos, and proving what has merged."""
