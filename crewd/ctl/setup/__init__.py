"""`crewctl setup`: its plan, and how that is shown."""
