"""The daemon: a controller for each repo, the jobs that they start, and the socket."""
