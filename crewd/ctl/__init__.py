"""crewctl, the client."""
