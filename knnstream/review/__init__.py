"""Help for the people who label: what to label next, and which stored labels to look at again."""
