"""Learning tasks, which hold all that the search needs to know about a kind of target."""
