"""One module for each crewctl command, or pair of commands."""
