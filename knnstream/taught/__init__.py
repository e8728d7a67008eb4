"""The taught model: neighbour votes and category vectors, and how sure they make it."""
